import cv2
import numpy as np
import pytest

from marine_perception.classes import UNLABELED, SceneClass
from marine_perception.vision.horizon import estimate_shoreline, estimate_visible_horizon, estimate_water_boundary

WIDTH, HEIGHT = 1920, 1080


def create_seascape(left_row, right_row, contrast=60):
    """Return an image with this horizon, and a scene mask whose horizon is 5 px too low."""
    horizon_rows = left_row + (right_row - left_row) * (np.arange(WIDTH) + 0.5) / WIDTH
    depth = np.arange(HEIGHT)[:, None] + 1 - horizon_rows
    image = cv2.cvtColor((180 - contrast * depth.clip(0, 1)).round().astype(np.uint8), cv2.COLOR_GRAY2BGR)
    return image, np.where(depth[3::6, 3::6] > 5, SceneClass.WATER, SceneClass.SKY).astype(np.uint8)


def compute_shoreline(scene):
    return estimate_shoreline(scene, estimate_water_boundary(scene, HEIGHT), HEIGHT)


@pytest.mark.parametrize("line", [(400.3, 400.3), (250.0, 590.0)])
def test_horizon_behind_a_ship_is_located_to_subpixel_accuracy(line):
    image, scene = create_seascape(*line)
    scene[30:120, 100:200] = SceneClass.SHIP
    image[180:720, 600:1200] = 30
    assert estimate_visible_horizon(scene, image) == pytest.approx(line, abs=0.5)
    assert estimate_water_boundary(scene, HEIGHT) == pytest.approx(line, abs=10)
    assert compute_shoreline(scene) == pytest.approx(np.linspace(*line, 9), abs=10)


def test_shore_gives_a_water_boundary_but_no_visible_horizon():
    image, scene = create_seascape(400, 400)
    scene[scene == SceneClass.SKY] = SceneClass.OBSTACLE
    assert estimate_visible_horizon(scene, image) is None
    assert estimate_water_boundary(scene, HEIGHT) == pytest.approx((400, 400), abs=10)


def test_fog_gives_no_visible_horizon():
    image, scene = create_seascape(400, 400, contrast=1)
    assert estimate_visible_horizon(scene, image) is None


def test_scene_without_water_gives_no_water_boundary():
    assert estimate_water_boundary(np.zeros((180, 320), np.uint8), HEIGHT) is None


def test_water_boundary_is_found_above_a_masked_rail():
    _, scene = create_seascape(400, 400)
    scene[71:80] = UNLABELED
    assert estimate_water_boundary(scene, HEIGHT) == pytest.approx((400, 400), abs=10)


def test_shoreline_follows_an_approaching_bank():
    _, scene = create_seascape(400, 400)
    for column in range(200, 320):
        scene[50 : 67 + (column - 200) // 10, column] = SceneClass.OBSTACLE
    shoreline = compute_shoreline(scene)
    assert shoreline[:5] == pytest.approx([400] * 5, abs=15)
    assert shoreline[-1] == pytest.approx(465, abs=15)
