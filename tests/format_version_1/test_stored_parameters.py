"""Parameter files, a calibration and the documented Python examples of commit dbc1aa3 work unchanged."""

import json
import runpy

import cv2
import pytest

from marine_perception.config import load_config
from marine_perception.inference.self_test import create_test_image
from marine_perception.simulation.bag import SimulatedSensors, write_bag
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import Rig


def test_load_config_keeps_every_stored_value(release_files):
    expected_json = (release_files / "expected/settings.json").read_text()
    expected_by_file = json.loads(expected_json.replace("{root}", str(release_files.resolve())))
    assert {"calibration/config.yaml", "parameters/default.yaml", "parameters/every_parameter.yaml"} < set(
        expected_by_file
    )
    for filename, expected in expected_by_file.items():
        settings = json.loads(json.dumps(load_config(release_files / filename).get_settings()))
        for name, expected_value in expected.items():
            if expected_value == {}:  # a group without values, such as a camera that is only named
                assert any(key.startswith(f"{name}.") for key in settings), (filename, name)
            else:
                assert settings[name] == expected_value, (filename, name)


def test_calibration_gives_simulated_mount(release_files):
    camera = load_config(release_files / "calibration/config.yaml").cameras["camera"]
    true_mount = Rig.from_image_size(mount_error_deg=(1.5, -2, 2)).mount
    assert camera.build_mount().position_m == pytest.approx(true_mount.position_m)
    assert camera.build_mount().rotation == pytest.approx(true_mount.rotation, abs=0.002)
    assert camera.time_offset_s == pytest.approx(0.25, abs=0.01)


def test_run_example_executes_unchanged(release_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bag(tmp_path / "trip", SimulatedSensors(create_encounter_scenario(), Rig.from_image_size(320, 180, 1)), 3)
    summary = runpy.run_path(release_files / "examples/python-api-0.py")["summary"]
    assert summary.frames == 3
    assert summary.tracks >= 3
    assert (tmp_path / "results/tracks.jsonl").stat().st_size > 0


def test_pipeline_example_executes_unchanged(release_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("frame.jpg", create_test_image().source)
    variables = runpy.run_path(release_files / "examples/python-api-1.py")
    assert variables["result"].detections is not None
    assert 316_000_001 in [track.mmsi for track in variables["picture"].tracks]
    assert variables["picture"].coverage
