"""Measure the latency from capture to tracks through the nodes, with raw simulated frames, AIS and IMU over DDS."""

import argparse
import os
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from live import (
    SensorPublisher,
    TrackMonitor,
    format_latencies,
    generate_timed_messages,
    get_node_specs,
    read_resource_usage,
    restamp_messages,
)
from ros_harness import Harness
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image

from marine_perception.conversions.codec import build_message, serialize_message, to_time_message
from marine_perception.simulation.bag import SimulatedSensors
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import Rig
from marine_perception_ros.launch_options import get_config_directory

SIMULATED_IMU_HZ = 50
WARM_UP_FRAME_COUNT = 10


def simulate_messages(options):
    width, height = map(int, options.size.split("x"))
    scenario = create_encounter_scenario(vessel_count=options.vessels, visibility_m=options.visibility)
    sensors = SimulatedSensors(scenario, Rig.from_image_size(width, height, options.rate), use_raw_images=True)
    messages = list(generate_timed_messages(sensors, options.frames / options.rate + 0.07))
    repeats = [
        (time_s + step / options.imu_hz, topic, data)
        for time_s, topic, data in messages
        if topic == "/ins/imu"
        for step in range(1, options.imu_hz // SIMULATED_IMU_HZ)
    ]
    return sorted(messages + repeats, key=lambda item: item[0])


def measure_latencies(options, messages):
    """Return each frame's latency in seconds, the number of frames, and a status line for each node."""
    if not options.default_dds:
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(get_config_directory() / "fastdds.xml")
    with TemporaryDirectory() as log_directory, Harness(Path(log_directory), domain=11) as ros:
        ros.environment.pop("FASTRTPS_DEFAULT_PROFILES_FILE", None)
        return publish_and_measure(ros, options, messages)


def publish_and_measure(ros, options, messages):
    publisher = SensorPublisher(ros, use_raw_images=True, best_effort=options.best_effort)
    monitor = TrackMonitor(ros)
    if options.overlay:
        ros.subscribe(Image, "camera/overlay", id, 1)
    if options.clock_hz:
        clock = ros.node.create_publisher(Clock, "/clock", 1)

        def publish_clock():
            clock.publish(serialize_message(build_message("rosgraph_msgs/Clock", clock=to_time_message(time.time()))))

        ros.node.create_timer(1 / options.clock_hz, publish_clock)
    start_s = time.monotonic()
    node_specs = get_node_specs(options.profile, options.overlay)
    for spec in node_specs.values():
        ros.start_node(replace(spec, parameters=spec.parameters | {"use_sim_time": bool(options.clock_hz)}))
    for name in node_specs:
        ros.wait_for_cause(f"{name}: state", "active")
    status_lines = [f"all nodes active after {time.monotonic() - start_s:.1f} s"]
    ros.wait_until(publisher.has_subscribers)

    start_stamp = time.time() + 2 + sum(len(data) for *_, data in messages) / 2e8  # allows time to restamp them
    messages = list(restamp_messages(messages, start_stamp))
    frame_stamps = [stamp for stamp, topic, _ in messages if topic == publisher.image_topic][WARM_UP_FRAME_COUNT:]
    publisher.start_publishing(messages)
    ros.wait_until(lambda: time.time() > frame_stamps[0], 600)
    initial_cpu_s = {name: read_resource_usage(process)[0] for name, process in ros.processes.items()}
    ros.wait_until(lambda: not publisher.thread.is_alive(), 600)
    final_usages = {name: read_resource_usage(process) for name, process in ros.processes.items()}
    ros.spin_for(0.5)

    latencies_s = [latency_s for stamp, latency_s in monitor.latencies_s.items() if stamp > frame_stamps[0] - 1e-3]
    for name, (cpu_s, megabytes) in final_usages.items():
        cpu_fraction = (cpu_s - initial_cpu_s[name]) / (frame_stamps[-1] - frame_stamps[0])
        status_lines.append(f"{name:8} {cpu_fraction:5.0%} of a core {megabytes:5.0f} MB")
    for name, health in ros.health.items():
        if name.endswith((": load", ": networks")):
            status_lines.append(f"{name}: {health.message}")
    return latencies_s, len(frame_stamps), status_lines


def build_parser():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="1920x1080")
    parser.add_argument("--rate", type=float, default=10, help="frames per second")
    parser.add_argument("--frames", type=int, default=210, help="all are held in memory")
    parser.add_argument("--imu-hz", type=int, default=100, help="a multiple of 50")
    parser.add_argument("--clock-hz", type=float, default=0, help="publish /clock, and have the nodes follow it")
    parser.add_argument("--vessels", type=int, default=4)
    parser.add_argument("--visibility", type=float, default=40_000, help="in meters; under 1000 is fog")
    parser.add_argument("--profile", default="fast")
    parser.add_argument("--overlay", action="store_true", help="also subscribe to the overlay")
    parser.add_argument("--best-effort", action="store_true", help="the sensors' QoS")
    parser.add_argument("--default-dds", action="store_true", help="the sensors do not use config/fastdds.xml")
    return parser


def main():
    options = build_parser().parse_args()
    latencies_s, frame_count, status_lines = measure_latencies(options, simulate_messages(options))
    print(f"{len(latencies_s)} of {frame_count} frames gave tracks: {format_latencies(latencies_s)}")
    print(f"in the last quarter: {format_latencies(latencies_s[-len(latencies_s) // 4 :])}", *status_lines, sep="\n")


if __name__ == "__main__":
    main()
