"""Launch files read the node graph from the parameter file without the core, so both readers must agree."""

import subprocess

import pytest

pytest.importorskip("marine_perception_msgs", reason="the ROS packages are not built: run `make test`")

from ros_harness import get_executable_path

from marine_perception.config import load_config
from marine_perception.errors import InputError
from marine_perception.vision.stages import NETWORKS
from marine_perception_ros.launch_options import (
    PROFILE_EXECUTABLES,
    get_config_directory,
    get_node_environment,
    read_launch_options,
)

PARAMETER_FILES = {
    "empty": "",
    "comment": "# nothing\n",
    "empty_groups": "cameras:\nvision:\n",
    "empty_mapping": "cameras: {}\n",
    "nested": "cameras:\n  port: {height_m: 2}\n  bow:\n  stern: {}\nvision: {profile: papers}\n",
    "dotted": "cameras.bow.height_m: 2\ncameras.aft.height_m: 2\ncameras.bow.yaw_deg: 9\nvision.profile: papers\n",
    "ros_wrapper": "/**:\n  ros__parameters:\n    cameras: {bow: {height_m: 2}}\n    vision.profile: papers\n",
    "yaml_1_1_booleans": "cameras:\n  on: {height_m: 2}\n  no: {height_m: 2}\n",
    "merge_keys": "cameras:\n  <<: {bow: &mount {height_m: 2}}\n  aft: {<<: *mount}\nvision: {<<: {profile: papers}}\n",
    "nested_topic": "cameras:\n  mast/left: {height_m: 2}\n",
    "byte_order_mark": "\ufeffcameras:\r\n  bow: {height_m: 2}\r\n",
}


@pytest.mark.parametrize("text", PARAMETER_FILES.values(), ids=PARAMETER_FILES)
def test_read_launch_options_any_file_syntax_matches_load_config(tmp_path, text):
    path = tmp_path / "boat.yaml"
    path.write_text(text, encoding="utf-8")
    config = load_config(path)
    options = read_launch_options(str(path))
    assert options.cameras == tuple(config.cameras)
    assert options.profile == config.vision.profile


def test_profile_executables_cover_every_vision_profile():
    assert PROFILE_EXECUTABLES.keys() == NETWORKS.keys()


def test_read_launch_options_profile_argument_overrides_file(tmp_path):
    path = tmp_path / "boat.yaml"
    path.write_text("vision: {profile: papers}")
    assert read_launch_options(str(path), profile="fast").profile == "fast"


def test_read_launch_options_demo_selects_demo_file_and_sim_time():
    options = read_launch_options(demo=True)
    assert options.params_file == str(get_config_directory() / "demo.yaml")
    assert options.use_sim_time


def test_get_node_name_two_cameras_appends_camera_name():
    options = read_launch_options(str(get_config_directory() / "two_cameras.yaml"))
    assert [options.get_node_name("vision", camera) for camera in options.cameras] == [
        "vision_port",
        "vision_starboard",
    ]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"profile": "quick"}, "'fast' or 'papers'"),
        ({"bag": "/no/such/bag"}, "/no/such/bag"),
        ({"bag": ".", "demo": True}, "not both"),
    ],
)
def test_read_launch_options_invalid_argument_raises_input_error(arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_launch_options(**arguments)


def test_get_node_environment_variable_already_set_is_omitted(monkeypatch):
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", "vessel.xml")
    monkeypatch.delenv("MALLOC_MMAP_THRESHOLD_", raising=False)
    environment = get_node_environment("overlay")
    assert "FASTRTPS_DEFAULT_PROFILES_FILE" not in environment
    assert "MALLOC_MMAP_THRESHOLD_" in environment


@pytest.mark.parametrize(
    ("text", "expected_status", "expected_message"),
    [("vision: {min_score: 0.4}", 0, ""), ("vision: {min_score: 4}", 2, "vision.min_score"), (None, 2, "boat.yaml")],
)
def test_check_parameters_exit_status_reports_file_validity(tmp_path, text, expected_status, expected_message):
    path = tmp_path / "boat.yaml"
    if text is not None:
        path.write_text(text)
    process = subprocess.run([get_executable_path("check_parameters"), path], capture_output=True, text=True)
    assert process.returncode == expected_status
    assert expected_message in process.stderr
