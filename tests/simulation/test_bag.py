from dataclasses import replace
from itertools import islice

import numpy as np
import pyais
import pymap3d
import pytest
from rosbags.highlevel import AnyReader
from typer.testing import CliRunner

from marine_perception.cli.app import build_app
from marine_perception.cli.simulate import execute_simulate
from marine_perception.errors import InputError
from marine_perception.simulation.bag import SimulatedSensors
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.motion import Maneuver, Motion
from marine_perception.simulation.rig import Rig
from marine_perception.simulation.transponders import generate_position_sentences
from marine_perception.simulation.truth import TRUTH_FILENAME, read_rows, score_tracks, write_truth

KNOT_MPS = 1852 / 3600


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    path = tmp_path_factory.mktemp("truth") / TRUTH_FILENAME
    write_truth(path, create_encounter_scenario(), Rig.from_image_size(), 20)
    return read_rows(path)


def convert_to_tracks(truth):
    names = list(dict.fromkeys(row["name"] for row in truth))
    return [{**row, "id": names.index(row["name"])} for row in truth]


@pytest.mark.parametrize(
    ("option", "image_topic"), [([], "/camera/image_raw/compressed"), (["--raw"], "/camera/image_raw")]
)
def test_simulate_writes_standard_ros2_bag(tmp_path, option, image_topic):
    arguments = ["simulate", "--out", str(tmp_path), "--duration", "3", "--size", "160X90", "--rate", "2", *option]
    assert CliRunner().invoke(build_app(), arguments).exit_code == 0
    with AnyReader([tmp_path]) as reader:
        counts = {connection.topic: connection.msgcount for connection in reader.connections}
        messages = [
            (connection.topic, stamp, reader.deserialize(data, connection.msgtype))
            for connection, stamp, data in reader.messages()
        ]
    assert counts == {
        "/tf_static": 1,
        "/ins/imu": 150,
        "/gnss/fix": 15,
        "/camera/camera_info": 6,
        image_topic: 6,
        "/nmea": 9,
    }
    ais_messages = pyais.IterMessages(message.sentence.encode() for topic, _, message in messages if topic == "/nmea")
    assert {report.decode().shipname for report in ais_messages if report.ais_id == 5} == {
        "NORDLYS",
        "HAVORN",
        "BALTIC TRADER",
    }


def test_generate_messages_is_determined_by_seed():
    first, repeated, other = (
        list(SimulatedSensors(create_encounter_scenario(seed), Rig.from_image_size(96, 64)).generate_messages(0.2))
        for seed in (1, 1, 2)
    )
    assert first == repeated
    assert first != other


@pytest.mark.parametrize(
    ("is_class_a", "speed_kn", "turn_rate", "interval_s"),
    [
        (True, 10, 0, 10),
        (True, 10, 0.01, 10 / 3),
        (True, 18, 0, 6),
        (True, 25, 0, 2),
        (False, 5, 0, 30),
        (False, 1, 0, 180),
    ],
)
def test_position_sentences_follow_itu_reporting_intervals(is_class_a, speed_kn, turn_rate, interval_s):
    scenario = create_encounter_scenario()
    target = replace(scenario.targets[0], motion=Motion(0, 0, 0, speed_kn * KNOT_MPS, (Maneuver(0, 1000, turn_rate),)))
    reports = list(islice(generate_position_sentences(scenario, target, replace(target.ais, is_class_a=is_class_a)), 3))
    assert np.diff([time_s for time_s, _ in reports]) == pytest.approx(interval_s)
    assert pyais.decode(reports[0][1]).speed == pytest.approx(speed_kn, abs=0.21)


def test_position_sentences_report_antenna_position_and_signed_turn_rate():
    scenario = create_encounter_scenario()
    cargo = replace(scenario.targets[3], motion=Motion(1000, 2000, 0, 0, (Maneuver(0, 10, 0.005),)))
    report = pyais.decode(next(generate_position_sentences(scenario, cargo, cargo.ais))[1])
    east, north, _ = pymap3d.geodetic2enu(report.lat, report.lon, 0, *scenario.origin_deg, 0)
    assert (east, north) == pytest.approx((1000 - 55, 2000), abs=5)
    assert report.turn == pytest.approx(-17, abs=1.5)


@pytest.mark.parametrize(
    "arguments", [{"size": "1280"}, {"size": "9000x9000"}, {"mount_error_deg": (0, 90, 0)}, {"rate_hz": float("nan")}]
)
def test_simulate_invalid_option_raises_with_its_name(tmp_path, arguments):
    with pytest.raises(InputError, match="--" + next(iter(arguments)).split("_")[0]):
        execute_simulate(tmp_path / "bag", **arguments)
    assert not (tmp_path / "bag").exists()


def test_simulate_non_empty_directory_raises(tmp_path):
    (tmp_path / "keep").touch()
    with pytest.raises(InputError, match="not an empty"):
        execute_simulate(tmp_path)


def test_encounter_scenario_has_close_crossing_and_turning_vessel_without_ais(truth):
    assert all(row["in_view"] for row in truth if row["stamp"] > truth[0]["stamp"] + 2)
    assert all(row["cpa_m"] < 60 for row in truth if row["name"] == "NORDLYS")
    boat = [row for row in truth if row["label"] == "ship" and row["mmsi"] is None]
    assert {row["state"] for row in boat} == {"course_keeping", "turning_starboard"}


def test_score_tracks_ground_truth_scores_perfectly(truth):
    score = score_tracks(convert_to_tracks(truth), truth)
    assert score.false_tracks == 0
    assert len(score.targets) == 5
    for target in score.targets:
        assert (target.tracked, target.identities, target.right_mmsi, target.position_error_m) == (1, 1, True, 0)


def test_score_tracks_detects_each_error_type(truth):
    tracks = convert_to_tracks(truth)
    middle_stamp = truth[0]["stamp"] + 10
    ferry, _, trawler, cargo, buoy = ([row for row in tracks if row["id"] == track_id] for track_id in range(5))
    corrupted_tracks = [
        *({**row, "id": 9 if row["stamp"] > middle_stamp else 0} for row in ferry),
        *({**row, "mmsi": 1} for row in trawler),
        *({**row, "latitude_deg": row["latitude_deg"] + 1e-4} for row in cargo),
        *({**row, "latitude_deg": 60.0} for row in buoy),
        {**buoy[0], "id": 20, "latitude_deg": None},
    ]
    score = score_tracks(corrupted_tracks, truth)
    assert score.targets[0].identities == 2
    assert score.targets[1].tracked == 0
    assert not score.targets[2].right_mmsi
    assert score.targets[3].position_error_m == pytest.approx(11.1, abs=0.1)
    assert (score.false_tracks, score.bearing_only_tracks) == (1, 1)


def test_score_tracks_no_tracks_scores_zero(truth):
    assert {target.tracked for target in score_tracks([], truth).targets} == {0}
