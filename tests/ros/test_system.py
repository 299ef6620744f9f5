"""All nodes together, on simulated data."""

from dataclasses import asdict

import numpy as np
import pytest

pytest.importorskip("marine_perception_msgs", reason="the ROS packages are not built: run `make test`")

from marine_perception_msgs.msg import Detections, Tracks, Visibility, VisionResult, Wakes
from ros_harness import list_nodes
from sensor_msgs.msg import Image

from marine_perception import run
from marine_perception.config import load_config
from marine_perception.conversions.tracks import from_tracks_message
from marine_perception.inference.model_directory import BUNDLED_MODELS_DIRECTORY
from marine_perception.simulation.bag import SimulatedSensors, write_bag
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import Rig
from marine_perception.simulation.truth import TRUTH_FILENAME, read_rows, score_tracks
from marine_perception.vision.stages import NETWORKS
from marine_perception_ros.launch_options import get_config_directory

DEMO_PARAMS_FILE = get_config_directory() / "demo.yaml"
HAS_PAPERS_WEIGHTS = all((BUNDLED_MODELS_DIRECTORY / name).is_dir() for name in NETWORKS["papers"].values())
PLAYBACK_RATE = 0.5  # so that a loaded machine drops no frames
PLAYBACK_TIMEOUT_S = 120


@pytest.fixture(scope="module")
def bag_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("simulated") / "bag"
    write_bag(directory, SimulatedSensors(create_encounter_scenario(), Rig.from_image_size(rate_hz=5)), 12)
    return directory


def to_track_rows(track_messages):
    return [asdict(track) for message in track_messages for track in from_tracks_message(message).tracks]


def start_all_nodes(ros, **launch_arguments):
    specs = {spec.name: spec for spec in list_nodes(params_file=str(DEMO_PARAMS_FILE), **launch_arguments)}
    for spec in specs.values():
        ros_arguments = ["-p", f"rate:={PLAYBACK_RATE}"] if spec.name == "player" else []
        ros.start_node(spec, *ros_arguments)
    return specs


def test_bag_replay_tracks_match_ground_truth_and_offline_run(ros, bag_directory, tmp_path):
    track_messages = ros.collect_messages(Tracks, "tracks")
    start_all_nodes(ros, bag=str(bag_directory))
    ros.wait_until(lambda: ros.processes["player"].poll() is not None, PLAYBACK_TIMEOUT_S)

    truth = read_rows(bag_directory / TRUTH_FILENAME)
    live_score = score_tracks(to_track_rows(track_messages), truth)
    run([bag_directory], tmp_path / "out", config=load_config(DEMO_PARAMS_FILE), pictures=False)
    offline_score = score_tracks(read_rows(tmp_path / "out/tracks.jsonl"), truth)
    assert live_score.false_tracks <= offline_score.false_tracks + 1
    for target, offline_target in zip(live_score.targets, offline_score.targets, strict=True):
        assert target.tracked == pytest.approx(offline_target.tracked, abs=0.25), target
        if target.mmsi or target.name == "motor boat":  # only the camera detects the motor boat
            assert target.tracked > (0.75 if target.mmsi else 0.4), target
            assert target.right_mmsi and target.identities == 1, target
            assert target.position_error_m < max(15, 0.05 * target.range_m), target
            assert target.position_error_m == pytest.approx(offline_target.position_error_m, abs=5), target
    assert next(target for target in live_score.targets if target.name == "NORDLYS").alarmed


def test_overlay_demo_publishes_annotated_source_image(ros):
    pytest.importorskip("cv_bridge", reason="cv_bridge is not installed; the ROS wheels do not include it")
    pytest.importorskip("message_filters", reason="message_filters is not installed; the ROS wheels do not include it")
    overlays = ros.collect_messages(Image, "camera/overlay", 1)
    results = ros.collect_messages(VisionResult, "camera/results")
    start_all_nodes(ros, demo=True)
    ros.wait_until(lambda: len(overlays) > 2, PLAYBACK_TIMEOUT_S)
    overlay = overlays[-1]
    assert (overlay.width, overlay.encoding) == (1280, "bgr8")
    assert np.std(overlay.data) > 10
    ros.wait_until(lambda: overlay.header in [result.header for result in results])


@pytest.mark.skipif(not HAS_PAPERS_WEIGHTS, reason="the weights of the `papers` profile are not bundled")
def test_papers_profile_fusion_continues_when_vision_nodes_stop(ros):
    message_types = {"visibility": Visibility, "detections": Detections, "wakes": Wakes, "scene": Image}
    outputs = [ros.collect_messages(message_type, f"camera/{name}") for name, message_type in message_types.items()]
    track_messages = ros.collect_messages(Tracks, "tracks")
    results = ros.collect_messages(VisionResult, "camera/results")
    specs = start_all_nodes(ros, profile="papers", demo=True)
    ros.wait_until(lambda: all(outputs), PLAYBACK_TIMEOUT_S)

    assert not any(ros.stop_nodes("dehaze", "wake", "scene").values())
    results.clear()
    ros.wait_until(lambda: results and results[-1].has_detections and results[-1].has_visibility)
    ros.wait_for_cause("fusion: camera", "ok")

    ros.processes.pop("detect").kill()
    ros.wait_for_cause("fusion: camera", "silent")
    track_messages.clear()
    ros.wait_until(lambda: track_messages and any(track.sources == ["ais"] for track in track_messages[-1].tracks))

    ros.start_node(specs["detect"])
    ros.wait_for_cause("fusion: camera", "ok")
