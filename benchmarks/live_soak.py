"""Soak-test the nodes in simulated traffic. Sensors drop out throughout; nodes are killed in the first third."""

import argparse
import itertools
import time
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

from marine_perception.simulation.bag import SimulatedSensors
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import Rig

DROPOUT_S = 8.0
STEADY_STATE_S = 12.0


def measure_time_to_cause(ros, name, *causes):
    start_s = time.monotonic()
    ros.health.pop(name, None)
    ros.wait_for_cause(name, *causes)
    return time.monotonic() - start_s


def interrupt_topic(ros, publisher, topic, name):
    """Interrupt `topic`. Return the seconds until diagnostic `name` reports the timeout, and until it recovers."""
    publisher.disabled_topics.add(topic)
    detection_s = measure_time_to_cause(ros, name, "silent")
    ros.spin_for(DROPOUT_S - detection_s)
    publisher.disabled_topics.clear()
    return detection_s, measure_time_to_cause(ros, name, "ok", "hazy", "glare")


def restart_node(ros, spec):
    """Kill the node and restart it after 1 s, as launch does. Return the seconds until it has recovered."""
    process = ros.processes.pop(spec.name)
    process.kill()
    process.wait()
    ros.spin_for(1)
    ros.start_node(spec)
    return (
        1
        + measure_time_to_cause(ros, f"{spec.name}: state", "active")
        + measure_time_to_cause(ros, "fusion: camera", "ok", "hazy")
    )


def run_soak_test(ros, duration_s):
    publisher = SensorPublisher(ros, use_raw_images=False)
    monitor = TrackMonitor(ros)
    node_specs = get_node_specs()
    for spec in node_specs.values():
        ros.start_node(spec)
    ros.wait_until(publisher.has_subscribers)
    sensors = SimulatedSensors(create_encounter_scenario(vessel_count=30), Rig.from_image_size(960, 540, rate_hz=5))
    start_stamp = time.time() + 2
    publisher.start_publishing(restamp_messages(generate_timed_messages(sensors, duration_s + 120), start_stamp))
    ros.spin_for(STEADY_STATE_S)
    dropouts = itertools.cycle([(publisher.image_topic, "camera"), ("/ins/imu", "attitude"), ("/gnss/fix", "gnss")])
    nodes_to_kill = itertools.cycle(node_specs.values())
    while (elapsed_s := time.time() - start_stamp) < duration_s:
        topic, name = next(dropouts)
        event = "{} timed out in {:.1f} s, recovered in {:.1f} s".format(
            name, *interrupt_topic(ros, publisher, topic, f"fusion: {name}")
        )
        if elapsed_s < duration_s / 3:
            spec = next(nodes_to_kill)
            event += f"; {spec.name} killed, recovered in {restart_node(ros, spec):.1f} s"
        monitor.latencies_s.clear()
        ros.spin_for(STEADY_STATE_S)
        memory = ", ".join(f"{node} {read_resource_usage(process)[1]:.0f}" for node, process in ros.processes.items())
        latencies = format_latencies(monitor.latencies_s.values())
        state = f"{len(monitor.latest_message.tracks)} tracks; {latencies}; MB: {memory}"
        print(f"{elapsed_s / 60:4.1f} min: {event}; {state}", flush=True)
    publisher.stop_publishing()
    print(f"tracks with a covariance that is not finite: {monitor.non_finite_count}; exit codes: {ros.stop_nodes()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    with TemporaryDirectory() as log_directory, Harness(Path(log_directory), domain=12) as ros:
        run_soak_test(ros, parser.parse_args().minutes * 60)


if __name__ == "__main__":
    main()
