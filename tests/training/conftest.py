import pytest

pytest.importorskip("torch")

import cv2
import numpy as np

from marine_perception.classes import SceneClass
from marine_perception.datasets.sample import LabeledObject, Sample


@pytest.fixture
def red_ship_sample(tmp_path):
    """Return a 320×192 sample with a red ship on blue water, whose horizon is at row 40."""
    image = np.full((192, 320, 3), (120, 60, 0), np.uint8)
    scene = np.full((192, 320), SceneClass.WATER, np.uint8)
    image[:40] = (200, 200, 0)
    scene[:40] = SceneClass.SKY
    image[80:120, 120:200] = (0, 0, 255)
    scene[80:120, 120:200] = SceneClass.SHIP
    cv2.imwrite(str(tmp_path / "a.png"), image)
    cv2.imwrite(str(tmp_path / "scene.png"), scene)
    hull = np.array([[120, 80], [200, 80], [200, 120], [120, 120]], np.float32)
    ship = LabeledObject("ship", (120, 80, 80, 40), (hull,))
    return Sample(tmp_path / "a.png", "a.png", 320, 192, [ship], {"ship"}, scene_mask=tmp_path / "scene.png")
