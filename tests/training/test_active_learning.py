import json
from types import SimpleNamespace

import pytest

from marine_perception.config import Config
from marine_perception.datasets.dataset import load_splits
from marine_perception.fusion.results import Sector, Sight
from marine_perception.simulation.bag import SimulatedSensors, write_bag
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import Rig
from marine_perception.training.active_learning import compute_uncertainty, find_missed_ais_ships, pick_frames


def create_track(mmsi, bearing_deg, range_m=500, sources=("ais",)):
    return SimpleNamespace(
        mmsi=mmsi, label="ship", sources=sources, stale=False, bearing_deg=bearing_deg, range_m=range_m
    )


def test_compute_uncertainty_peaks_at_threshold():
    assert compute_uncertainty([0.3, 0.3], 0.3) == pytest.approx(2)
    assert compute_uncertainty([0.95, 1.0], 0.3) < 0.01


def test_find_missed_ais_ships_returns_only_untracked_ships_in_coverage():
    fusion_result = SimpleNamespace(
        own_ship=SimpleNamespace(heading_deg=350),
        coverage=[Sector(0, 40, Sight.CLEAR, "ok", "bow", 1000), Sector(40, 360, Sight.BLIND, "no_camera", None, 0)],
        tracks=[
            create_track(1, 10),
            create_track(2, 10, sources=("ais", "camera")),
            create_track(3, 10, range_m=3000),
            create_track(4, 180),
        ],
    )
    assert find_missed_ais_ships(fusion_result, "bow") == [1]


def test_pick_frames_writes_dataset_with_one_frame_per_interval(tmp_path):
    sensors = SimulatedSensors(create_encounter_scenario(), Rig.from_image_size(640, 360, rate_hz=1))
    write_bag(tmp_path / "bag", sensors, 18)
    assert pick_frames([tmp_path / "bag"], tmp_path / "picked", 5, Config(), lambda _: None) == 5
    splits = load_splits([tmp_path / "picked"])
    assert {name: len(dataset.samples) for name, dataset in splits.items()} == {"train": 4, "val": 1}
    assert "ship" in splits["train"].object_classes
    reasons = [json.loads(path.read_text())["picked"] for path in (tmp_path / "picked").glob("*/*.json")]
    assert len({float(reason.split(" at ")[1].split()[0]) // 3 for reason in reasons}) == 5
