"""Expected pixels are computed here from a pinhole model and a spherical Earth, independently of `geometry`."""

import json
import math

import cv2
import numpy as np
import pytest

from marine_perception.classes import SceneClass
from marine_perception.datasets.dataset import load_dataset
from marine_perception.geometry.camera import Intrinsics, Mount, PosedCamera
from marine_perception.simulation.motion import Maneuver, Motion, WaveMotion
from marine_perception.simulation.rendering.renderer import Renderer
from marine_perception.simulation.scenario import FogBank, Scenario, Shore, Target, TargetType, Weather
from marine_perception.simulation.synthetic_dataset import write_synthetic_dataset

FOCAL_LENGTH_PX = 600.0
HEIGHT_M = 8.0
RADIUS_M = 6_371_000 * 7 / 6  # effective radius, with refraction
DIP = math.sqrt(2 * HEIGHT_M / RADIUS_M)


def render_scene(*targets, roll=0.0, pitch=0.0, size=(640, 360), time_s=0.0, **scenario_fields):
    """Render `targets` from a camera at the origin that points east."""
    intrinsics = Intrinsics(*size, FOCAL_LENGTH_PX, FOCAL_LENGTH_PX, (size[0] - 1) / 2, (size[1] - 1) / 2)
    camera = PosedCamera.from_body(intrinsics, Mount.from_angles((0, 0, HEIGHT_M), roll, pitch), np.zeros(3), np.eye(3))
    return Renderer(Scenario(Motion(0, 0), WaveMotion(), targets, **scenario_fields)).render(camera, time_s)


def test_render_rolled_camera_horizon_matches_pinhole_model():
    first_water_rows = (render_scene(roll=0.1).scene == SceneClass.WATER).argmax(axis=0)
    x_offsets = np.arange(640) + 0.5 - 320
    expected = 180 - x_offsets * math.tan(0.1) + DIP * np.hypot(FOCAL_LENGTH_PX, x_offsets)
    assert np.abs(first_water_rows - expected).max() < 0.6
    assert abs(np.mean(first_water_rows - expected)) < 0.1


def test_render_buoy_matches_bearing_and_range():
    scene = render_scene(Target("buoy", TargetType.BUOY, 2, 2, Motion(60, 15))).scene
    x, y, width, height = cv2.boundingRect((scene == SceneClass.BUOY).view(np.uint8))
    assert x + width / 2 == pytest.approx(320 - FOCAL_LENGTH_PX * 15 / 60, abs=0.6)
    assert y + height == pytest.approx(180 + FOCAL_LENGTH_PX * HEIGHT_M / 59, abs=0.7)


def test_render_shoreline_matches_range():
    scene = render_scene(shore=Shore(500, -1, 1, 40)).scene
    shoreline_row = np.flatnonzero(scene[:, 320] == SceneClass.OBSTACLE).max() + 1
    assert shoreline_row == pytest.approx(180 + FOCAL_LENGTH_PX * HEIGHT_M / 500, abs=0.6)


def test_render_hull_beyond_horizon_is_partly_occluded():
    scene = render_scene(Target("far", TargetType.CARGO, 1500, 200, Motion(25_000, 0, math.pi / 2))).scene
    assert np.flatnonzero((scene == SceneClass.SHIP).any(axis=1)).max() < 180 + FOCAL_LENGTH_PX * DIP


def test_render_turning_vessel_wake_follows_trajectory():
    motion = Motion(70, -30, math.pi / 2, 8, (Maneuver(0, 20, turn_rate_radps=-0.2),))
    (rendered,) = render_scene(Target("boat", TargetType.MOTORBOAT, 9, 3, motion), time_s=7.0).objects
    foam = np.zeros((360, 640))
    foam[rendered.wake.window] = rendered.wake.opacity

    def get_foam_density(east, north):
        return foam[int(180 + FOCAL_LENGTH_PX * HEIGHT_M / east), int(320 - FOCAL_LENGTH_PX * north / east)]

    state = motion.compute_state(7.0)
    assert get_foam_density(*motion.compute_state(2.0).position_m) > 0.3
    assert get_foam_density(*(state.position_m - 5 * state.velocity_mps)) < 0.1


def test_render_stationary_vessel_has_no_wake():
    assert render_scene(Target("moored", TargetType.TUG, 20, 7, Motion(100, 0))).objects[0].wake is None


def test_render_fog_bank_attenuates_only_targets_behind_it():
    ships = [Target(str(east), TargetType.TUG, 20, 7, Motion(east, 0)) for east in (200, 2000)]
    far_ship, near_ship = render_scene(*ships, weather=Weather(fog=FogBank(1000, 0, 200, 300))).objects
    assert far_ship.transmission == pytest.approx(
        math.exp(-3 * (200 * math.sqrt(math.pi) / 300 + 2000 / 40_000)), rel=0.02
    )
    assert near_ship.transmission > 0.98


@pytest.mark.parametrize(
    ("size", "pitch", "expected_class"), [((333, 217), 0.9, SceneClass.WATER), ((65, 131), -0.9, SceneClass.SKY)]
)
def test_render_odd_size_without_horizon_has_one_class(size, pitch, expected_class):
    rendering = render_scene(size=size, pitch=pitch)
    assert rendering.image.shape == (size[1], size[0], 3)
    assert (rendering.scene == expected_class).all()


def test_write_synthetic_dataset_annotations_match_scene_masks(tmp_path):
    write_synthetic_dataset(tmp_path, range(1003, 1006), 320, 192)
    samples = load_dataset([tmp_path], "train").samples
    assert len(samples) == 3

    coco = json.loads((tmp_path / "labels/objects_train.json").read_text())
    for annotation in coco["annotations"]:
        scene = cv2.imread(str(tmp_path / f"labels/scene_train/simulated/{1002 + annotation['image_id']:06}.png"), 0)
        x, y, width, height = annotation["bbox"]
        assert (scene[y : y + height, x : x + width] == annotation["category_id"] + 1).sum() > 0.5 * annotation["area"]
    assert sum(annotation["category_id"] == 1 for annotation in coco["annotations"]) >= 3
