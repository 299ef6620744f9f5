import numpy as np
import pytest

from marine_perception.classes import SceneClass
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.vision.detection import DetectionArray
from marine_perception.vision.rescoring import downweight_buoys_off_water, downweight_nested_boxes
from marine_perception.vision.wake_segmentation import extract_foam_wakes

FRAME = NetworkInput.from_longer_side(np.zeros((720, 1280, 3), np.uint8), 640)  # a cell is 8 source pixels


def candidates(*rows):
    labels, scores, boxes = zip(*rows, strict=True)
    return DetectionArray(np.array(boxes, np.float32), np.array(scores), np.array(labels), np.arange(len(rows)))


def test_foam_wakes_components_touching_ship_form_one_wake():
    logits = np.full((96, 160), -6, np.float32)
    logits[48:52, 70:110] = logits[48:52, 36:41] = logits[70:80, 10:40] = 6
    ship = candidates(("ship", 0.9, (320, 300, 560, 400)))
    ((score, outline),) = extract_foam_wakes(logits, ship, FRAME, 0.3, None)
    assert score == pytest.approx(180 / (180 + 20 + 0.004 * 30**2), abs=0.01)
    spans = sorted((polygon[:, 0].min(), polygon[:, 0].max()) for polygon in outline)
    assert np.ravel(spans) == pytest.approx([288, 328, 560, 880], abs=1)
    assert len(list(extract_foam_wakes(logits, ship, FRAME, 0.01, None))) == 2
    assert not list(extract_foam_wakes(np.full_like(logits, -6), ship, FRAME, 0, None))


def test_foam_wakes_small_patch_at_large_hull_is_no_wake():
    logits = np.full((96, 160), -6, np.float32)
    logits[48:51, 110:115] = 6
    small, large = (candidates(("ship", 0.9, (left, 300, 880, 400))) for left in (800, 80))
    assert [len(list(extract_foam_wakes(logits, ship, FRAME, 0.3, None))) for ship in (small, large)] == [1, 0]


def test_a_hull_inside_its_own_masted_box_is_doubted_but_a_boat_before_a_ship_is_not():
    found = candidates(
        ("ship", 0.9, (0, 0, 100, 100)), ("ship", 0.8, (0, 60, 100, 100)), ("ship", 0.7, (5, 90, 25, 99))
    )
    doubted = downweight_nested_boxes(found)
    assert (doubted.anchor_indices.tolist(), doubted.scores.tolist()) == ([0, 2, 1], [0.9, 0.7, 0.4])


def test_a_fender_is_doubted_but_no_ship_is_for_want_of_water():
    scene = np.full((180, 320), SceneClass.SHIP, np.uint8)
    scene[150:] = SceneClass.WATER
    found = candidates(
        ("buoy", 0.9, (40, 40, 60, 60)), ("ship", 0.8, (90, 40, 200, 60)), ("buoy", 0.7, (9, 580, 29, 600))
    )
    assert downweight_buoys_off_water(found, scene, 1280).scores.tolist() == [0.8, 0.7, 0.45]
