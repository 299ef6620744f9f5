"""Result files and a result bag from commit dbc1aa3 load completely."""

import json
import math
import runpy
import shutil
from pathlib import Path

import pytest
from rosbags.highlevel import AnyReader
from typer.testing import CliRunner

from marine_perception.cli.app import build_app
from marine_perception.config import Config
from marine_perception.conversions.codec import deserialize_message, load_typestore
from marine_perception.io.events import Frame
from marine_perception.io.readers.bag import Bag
from marine_perception.io.readers.inputs import open_inputs
from marine_perception.io.run_log import RunLog
from marine_perception.simulation.bag import SimulatedSensors, write_bag
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import Rig

UPGRADE_SCRIPT_PATH = Path(__file__).parents[2] / "scripts/upgrade_bag.py"


def test_evaluate_stored_results_reproduces_every_score(release_files, tmp_path):
    pytest.importorskip("torch")
    arguments = ["evaluate", release_files / "stills", "--results", release_files / "still_results", "--split", "train"]
    result = CliRunner().invoke(build_app(), [*map(str, arguments), "--out", str(tmp_path / "scores.json")])
    assert result.exit_code == 0, result.exception
    scores = json.loads((tmp_path / "scores.json").read_text())["results"]
    expected_scores = json.loads((release_files / "expected/scores.json").read_text())["results"]
    assert len(expected_scores) == 6
    for metric, expected in expected_scores.items():
        assert scores[metric] == pytest.approx(expected), metric


def assert_contains_stored_fields(actual, stored, path=""):
    """Compare a decoded value with its `stored` JSON. `actual` may have more fields, and NaN equals NaN."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            if not name.isupper():  # constants are not stored in a message
                assert_contains_stored_fields(getattr(actual, name), value, f"{path}.{name}")
    elif isinstance(stored, list):
        assert len(actual) == len(stored), path
        for actual_item, stored_item in zip(actual, stored, strict=True):
            assert_contains_stored_fields(actual_item, stored_item, path)
    else:
        assert actual == stored or (math.isnan(actual) and math.isnan(stored)), path


@pytest.fixture(scope="module")
def stored_messages(release_files):
    """The topic, receive time and fields of each message, as commit dbc1aa3 decoded them."""
    messages = json.loads((release_files / "expected/messages.json").read_text())
    assert any(fields["detections"] for topic, _, fields in messages if topic == "/camera/detections")
    assert any(fields["tracks"] for topic, _, fields in messages if topic == "/tracks")
    return messages


def test_bag_reader_decodes_every_field_of_every_message(release_files, stored_messages):
    with Bag(release_files / "trip_results/results") as bag:
        records = bag.read_records(bag.topics)
        messages = [[record.channel.topic, record.received_ns, bag.decode_record(record)] for record in records]
        assert not bag.warnings
    assert_contains_stored_fields(messages, stored_messages)


def test_upgraded_bag_decodes_with_current_definitions(release_files, stored_messages, tmp_path):
    runpy.run_path(UPGRADE_SCRIPT_PATH)["upgrade_bag"](release_files / "trip_results/results", tmp_path / "upgraded")
    with AnyReader([tmp_path / "upgraded"]) as reader:
        messages = [
            [connection.topic, received_ns, deserialize_message(data, connection.msgtype)]
            for connection, received_ns, data in reader.messages()
        ]
    assert_contains_stored_fields(messages, stored_messages)
    tracks = [track for topic, _, message in messages if topic == "/tracks" for track in message.tracks]
    assert all(math.isnan(track.relative_bearing_deg) for track in tracks)


def test_message_definitions_keep_every_stored_field_in_order(release_files):
    with AnyReader([release_files / "trip_results/results"]) as reader:
        stored_definitions = reader.typestore.fielddefs
    assert "marine_perception_msgs/msg/Detection" in stored_definitions
    for message_type, (stored_constants, stored_fields) in stored_definitions.items():
        constants, fields = load_typestore().fielddefs[message_type]
        assert [field for field in fields if field in stored_fields] == stored_fields, message_type
        assert set(stored_constants) <= set(constants), message_type


def test_sensor_bag_with_stored_result_topics_reads_every_frame(release_files, tmp_path):
    """`ros2 bag record --all` stores the sensors together with results in their old definitions."""
    sensors = SimulatedSensors(create_encounter_scenario(), Rig.from_image_size(96, 64, rate_hz=1))
    write_bag(tmp_path / "trip", sensors, duration_s=3)
    shutil.copy(release_files / "trip_results/results/results.mcap", tmp_path / "trip")
    with Bag(tmp_path / "trip") as bag:
        assert {"/camera/detections", "/tracks", "/gnss/fix"} <= bag.topics.keys()
    with open_inputs([tmp_path / "trip"], Config(), RunLog()) as inputs:
        assert sum(isinstance(event, Frame) for event in inputs.read_events()) == 3
