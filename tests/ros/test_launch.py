"""The launch files, run by `ros2 launch`."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

pytest.importorskip("marine_perception_msgs", reason="the ROS packages are not built: run `make test`")
pytest.importorskip("ros2launch", reason="`ros2 launch` is not installed; the ROS wheels do not include it")

from ament_index_python import get_package_share_path
from marine_perception_msgs.msg import Tracks
from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from ros_harness import list_nodes

from marine_perception.simulation.bag import SimulatedSensors, write_bag
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import Rig
from marine_perception_ros.launch_options import get_config_directory

START_TIMEOUT_S = 240.0  # includes compiling the networks with an empty cache
INCLUDING_LAUNCH_FILE = """
<launch>
  <group>
    <push-ros-namespace namespace="usv2"/>
    <set_remap from="tracks" to="usv2_targets"/>
    <set_env name="OPENBLAS_NUM_THREADS" value="3"/>
    <include file="$(find-pkg-share marine_perception)/launch/full.launch.py"/>
  </group>
  <group>
    <push-ros-namespace namespace="other"/>
    <include file="$(find-pkg-share marine_perception)/launch/dehaze.launch.py"/>
  </group>
</launch>
"""


def start_launch(ros, *arguments):
    ros.start_process("launch", ["ros2", "launch", *map(str, arguments)])


def wait_for_launch_exit(ros):
    ros.wait_until(lambda: ros.processes["launch"].poll() is not None, START_TIMEOUT_S)
    return ros.processes.pop("launch").returncode


def wait_while_running(ros, condition):
    """Wait until `condition` is true, and fail as soon as a process exits with an error."""
    ros.wait_until(lambda: condition() or "process has died" in ros.read_log("launch"), START_TIMEOUT_S)
    assert "process has died" not in ros.read_log("launch")


def get_node_names(ros):
    names = {f"{namespace.rstrip('/')}/{name}" for name, namespace in ros.node.get_node_names_and_namespaces()}
    return {name for name in names if not name.startswith(("/harness", "/launch_ros"))}


def wait_for_node_names(ros, expected_names):
    wait_while_running(ros, lambda: get_node_names(ros) == expected_names)


def get_parameters(ros, node_name, names):
    response = ros.call_service(GetParameters, f"{node_name}/get_parameters", GetParameters.Request(names=list(names)))
    return dict(zip(names, map(parameter_value_to_python, response.values), strict=True))


def get_process_ids(ros, executable):
    pattern = rf"\[{executable}-\d+\]: process started with pid \[(\d+)\]"
    return [int(process_id) for process_id in re.findall(pattern, ros.read_log("launch"))]


def test_full_launch_demo_respawns_killed_node_and_exits_cleanly(ros):
    track_messages = ros.collect_messages(Tracks, "usv1/tracks")
    start_launch(ros, "marine_perception", "full.launch.py", "demo:=true", "namespace:=usv1")
    wait_while_running(ros, lambda: track_messages and track_messages[-1].tracks)
    os.kill(get_process_ids(ros, "fusion")[0], signal.SIGKILL)
    ros.wait_until(lambda: len(get_process_ids(ros, "fusion")) == 2)
    track_messages.clear()
    ros.wait_until(lambda: track_messages and track_messages[-1].tracks)
    assert ros.stop_nodes("launch") == {"launch": 0}
    log = ros.read_log("launch")
    clean_exits = set(re.findall(r"\[(\w+)-\d+\]: process has finished cleanly", log))
    assert clean_exits == {"check_parameters", "nmea", "fusion", "vision", "overlay", "player"}
    assert "Traceback" not in log


def test_full_launch_bag_is_played_once_and_nodes_keep_running(ros, tmp_path):
    sensors = SimulatedSensors(create_encounter_scenario(), Rig.from_image_size(640, 360, rate_hz=2))
    write_bag(tmp_path / "bag", sensors, 6)
    track_messages = ros.collect_messages(Tracks, "tracks")
    start_launch(ros, "marine_perception", "full.launch.py", f"bag:={tmp_path / 'bag'}")
    wait_while_running(ros, lambda: re.search(r"\[player-\d+\]: process has finished cleanly", ros.read_log("launch")))
    wait_for_node_names(ros, {"/nmea", "/fusion", "/vision", "/overlay"})
    assert len(get_process_ids(ros, "player")) == 1
    assert any(message.tracks for message in track_messages)


@pytest.mark.parametrize(("filename", "profile"), [("two_cameras.yaml", "fast"), ("default.yaml", "papers")])
def test_full_launch_nodes_and_parameters_match_harness_specs(ros, tmp_path, filename, profile):
    params_file = shutil.copy(get_config_directory() / filename, tmp_path / "my boat: #1.yaml")
    specs = list_nodes(profile, str(params_file))
    start_launch(ros, "marine_perception", "full.launch.py", f"params_file:={params_file}", f"profile:={profile}")
    wait_for_node_names(ros, {f"/{spec.name}" for spec in specs})
    for spec in specs:
        assert get_parameters(ros, spec.name, spec.parameters) == spec.parameters


@pytest.mark.parametrize("executable", ["dehaze", "detect", "wake", "scene"])
def test_single_node_launch_starts_only_that_node(ros, executable):
    start_launch(ros, "marine_perception", f"{executable}.launch.py", "namespace:=usv1")
    wait_for_node_names(ros, {f"/usv1/{executable}"})
    assert get_parameters(ros, f"usv1/{executable}", ["vision.profile"]) == {"vision.profile": "papers"}
    assert re.findall(r"\[(\w+)-\d+\]: process started", ros.read_log("launch")) == ["check_parameters", executable]


def test_included_launch_applies_group_namespace_remapping_and_environment(ros, tmp_path):
    path = tmp_path / "vessel.launch.xml"
    path.write_text(INCLUDING_LAUNCH_FILE)
    track_messages = ros.collect_messages(Tracks, "usv2/usv2_targets")
    start_launch(ros, path)
    wait_for_node_names(ros, {"/usv2/nmea", "/usv2/fusion", "/usv2/vision", "/usv2/overlay", "/other/dehaze"})
    ros.wait_until(lambda: track_messages)
    assert ros.node.count_publishers("usv2/tracks") == 0
    for executable, expected_count in (("fusion", b"3"), ("dehaze", os.environb.get(b"OPENBLAS_NUM_THREADS", b"1"))):
        environment = Path(f"/proc/{get_process_ids(ros, executable)[0]}/environ").read_bytes().split(b"\0")
        assert b"OPENBLAS_NUM_THREADS=" + expected_count in environment


def test_copied_launch_file_with_image_remapping_tracks_demo_with_camera(ros, tmp_path):
    text = (get_package_share_path("marine_perception") / "launch" / "full.launch.py").read_text()
    path = tmp_path / "vessel.launch.py"
    path.write_text(text.replace("remappings = []", 'remappings = [("camera/image_raw", "/mast/image")]'))
    track_messages = ros.collect_messages(Tracks, "tracks")
    start_launch(ros, path, "demo:=true")
    wait_while_running(
        ros, lambda: track_messages and any("camera" in track.sources for track in track_messages[-1].tracks)
    )
    assert ros.node.count_publishers("/mast/image/compressed") == 1


@pytest.mark.parametrize(
    ("argument", "expected_message"),
    [
        ("params_file:={directory}/invalid.yaml", "vision.min_score"),
        ("params_file:={directory}/missing.yaml", "missing.yaml"),
        ("profile:=quick", "'fast' or 'papers'"),
        ("bag:={directory}/missing.mcap", "missing.mcap"),
    ],
)
def test_full_launch_invalid_argument_fails_before_any_node_starts(ros, tmp_path, argument, expected_message):
    (tmp_path / "invalid.yaml").write_text("vision: {min_score: 4}")
    start_launch(ros, "marine_perception", "full.launch.py", argument.format(directory=tmp_path))
    assert wait_for_launch_exit(ros) == 1
    log = ros.read_log("launch")
    assert expected_message in log
    assert re.findall(r"\[(\w+)-\d+\]: process started", log) == ["check_parameters"]
    assert "Traceback" not in log


def test_single_node_launch_unreadable_bag_shuts_down(ros, tmp_path):
    bag_path = tmp_path / "broken.mcap"
    bag_path.write_text("not a bag")
    start_launch(ros, "marine_perception", "dehaze.launch.py", f"bag:={bag_path}")
    wait_for_launch_exit(ros)
    assert re.search(r"\[player-\d+\] error: .*broken\.mcap", ros.read_log("launch"))
