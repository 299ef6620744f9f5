"""Partition and reconnect the network between the vision and fusion nodes. It requires root, iproute2 and nftables.

Run it under scripts/loopback-only.sh: the hosts are that namespace and a second, and reach no other network.
"""

import os
import subprocess
import time
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory

from live import (
    SensorPublisher,
    TrackMonitor,
    format_latencies,
    generate_timed_messages,
    get_node_specs,
    restamp_messages,
)
from marine_perception_msgs.msg import Coverage
from ros_harness import Harness

from marine_perception.simulation.bag import SimulatedSensors
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import Rig

PARTITIONS_S = 5, 30  # shorter and longer than DDS's 20 s lease
DROP_RULES = """table inet cut {
  chain arriving { type filter hook input priority 0; iifname "near" drop; }
  chain leaving { type filter hook output priority 0; oifname "near" drop; }
}"""


def run_shell(command, *wrapper):
    subprocess.run([*wrapper, "sh", "-ec", command], check=True)


def create_second_host():
    """Return a process in new network and mount namespaces, with its own /dev/shm, and the command that enters them."""
    setup = "mount -t tmpfs none /dev/shm && echo && exec cat"
    host = subprocess.Popen(["unshare", "--net", "--mount", "sh", "-c", setup], stdin=PIPE, stdout=PIPE)
    host.stdout.readline()
    nsenter_command = ["nsenter", "--net", "--mount", f"--target={host.pid}"]
    run_shell(f"ip link add near type veth peer name far netns {host.pid}")
    for number, (link, wrapper) in enumerate([("near", []), ("far", nsenter_command)], start=1):
        run_shell(f"ip address add 192.0.2.{number}/24 dev {link}; ip link set {link} up; ip link set lo up", *wrapper)
    return host, nsenter_command


def run_partitions(ros, nsenter_command):
    publisher = SensorPublisher(ros, use_raw_images=False)
    monitor = TrackMonitor(ros)
    coverage = ros.collect_messages(Coverage, "coverage")
    for spec in get_node_specs().values():
        ros.start_node(spec, wrapper=nsenter_command if spec.name == "vision" else ())
    ros.wait_until(publisher.has_subscribers)
    sensors = SimulatedSensors(create_encounter_scenario(), Rig.from_image_size(960, 540, rate_hz=5))
    publisher.start_publishing(restamp_messages(generate_timed_messages(sensors, 600), time.time() + 2))

    def wait_for_blind_state(is_blind):
        start_s = time.monotonic()
        ros.wait_until(lambda: coverage and all(sector.sight == "blind" for sector in coverage[-1].sectors) == is_blind)
        return time.monotonic() - start_s

    wait_for_blind_state(False)
    for partition_s in PARTITIONS_S:
        monitor.latencies_s.clear()
        ros.spin_for(10)
        print(f"connected: {format_latencies(monitor.latencies_s.values())}")
        subprocess.run(["nft", "-f", "-"], input=DROP_RULES, text=True, check=True)
        blind_s = wait_for_blind_state(True)
        ros.spin_for(partition_s - blind_s)
        ais_count = sum("ais" in track.sources and not track.stale for track in monitor.latest_message.tracks)
        run_shell("nft delete table inet cut")
        recovery_s = wait_for_blind_state(False)
        print(
            f"partitioned for {partition_s} s: blind after {blind_s:.1f} s, {ais_count} AIS tracks kept,"
            f" recovered after {recovery_s:.1f} s"
        )
    publisher.stop_publishing()
    print(f"exit codes: {ros.stop_nodes()}")


def main():
    if Path("/proc/net/route").read_text().count("\n") > 1:
        raise SystemExit("this namespace has a network route: run this under scripts/loopback-only.sh")
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET"
    os.environ.pop("ROS_LOCALHOST_ONLY", None)
    host, nsenter_command = create_second_host()
    with host, TemporaryDirectory() as log_directory, Harness(Path(log_directory), domain=13) as ros:
        run_partitions(ros, nsenter_command)


if __name__ == "__main__":
    main()
