from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from marine_perception.classes import SceneClass
from marine_perception.datasets.sample import LabeledObject, Sample
from marine_perception.training.labeling import detr_labeler
from marine_perception.training.labeling.detr_labeler import (
    find_unboxed_ship_regions,
    plan_shoreline_tiles,
    select_objects,
)

WATER_MASK = np.repeat(np.arange(200) >= 100, 400).reshape(200, 400)


class RedBoxDetector(torch.nn.Module):
    """A fake DETR with one query, which predicts the bounding box of the red pixels."""

    config = SimpleNamespace(label2id={"boat": 0})

    def forward(self, pixel_values):
        logits = torch.tensor([-9.0, 0.0]).repeat(len(pixel_values), 1, 1)
        boxes = torch.full((len(pixel_values), 1, 4), 0.1)
        for index, is_red in enumerate(pixel_values[:, 0] > 0):
            if is_red.any():
                points = is_red.nonzero().flip(1) / torch.tensor(is_red.shape[::-1])
                boxes[index, 0] = torch.cat([(points.amin(0) + points.amax(0)) / 2, points.amax(0) - points.amin(0)])
                logits[index, 0, 0] = 9
        return SimpleNamespace(logits=logits, pred_boxes=boxes)


@pytest.fixture
def labeler(monkeypatch):
    model_class = SimpleNamespace(from_pretrained=lambda *_, **__: RedBoxDetector())
    monkeypatch.setattr(detr_labeler, "DetrForObjectDetection", model_class)
    monkeypatch.setattr(detr_labeler, "select_device", lambda: (torch.device("cpu"), torch.float32))
    return detr_labeler.DetrLabeler(Path())


def select_crowd_flags(candidates, **labels):
    sample = Sample(Path("a.png"), "a.png", 400, 200, **labels)
    return [item.is_crowd for item in select_objects(sample, torch.tensor(candidates).reshape(-1, 5), WATER_MASK)]


@pytest.mark.parametrize(
    ("candidates", "expected_crowd_flags"),
    [
        pytest.param([], [], id="no candidates"),
        pytest.param([[20, 90, 60, 110, 0.95]], [False], id="high score on water"),
        pytest.param([[20, 90, 60, 110, 0.5]], [True], id="medium score"),
        pytest.param([[20, 90, 60, 110, 0.2]], [], id="low score"),
        pytest.param([[20, 20, 60, 40, 0.95]], [True], id="high score off water"),
        pytest.param([[20, 60, 300, 150, 0.7]], [], id="large box with medium score"),
        pytest.param([[20, 80, 100, 110, 0.95], [30, 85, 50, 105, 0.9]], [False], id="part of a vessel"),
    ],
)
def test_select_objects_in_unlabeled_image(candidates, expected_crowd_flags):
    assert select_crowd_flags(candidates) == expected_crowd_flags


@pytest.mark.parametrize(
    ("candidate", "expected_crowd_flags"),
    [
        pytest.param([200, 90, 240, 110, 0.99], [True], id="high score"),
        pytest.param([200, 90, 240, 110, 0.5], [], id="medium score"),
        pytest.param([25, 92, 40, 105, 0.99], [], id="inside a label"),
        pytest.param([10, 80, 90, 115, 0.99], [], id="around a label"),
    ],
)
def test_select_objects_in_labeled_image_adds_only_ignore_regions(candidate, expected_crowd_flags):
    objects = [LabeledObject("ferry", (20, 90, 40, 20))]
    assert select_crowd_flags([candidate], objects=objects, labeled_classes={"ferry"}) == expected_crowd_flags


def test_select_objects_drops_own_bow():
    assert select_crowd_flags([[150, 160, 250, 200, 0.99]], water_mask=Path("water.png")) == []


def test_plan_shoreline_tiles_overlap_along_far_edge_of_water():
    lefts, tops, rights, bottoms = np.array(plan_shoreline_tiles(WATER_MASK)).T
    assert (lefts[0], rights[-1]) == (0, 400)
    assert (lefts[1:] < rights[:-1]).all()
    assert ((tops < 100) & (bottoms > 100)).all()


def test_plan_shoreline_tiles_without_water_is_empty():
    assert plan_shoreline_tiles(np.zeros((200, 400), bool)) == []


def test_find_unboxed_ship_regions_returns_only_ships_outside_boxes():
    scene = np.full((50, 100), SceneClass.WATER, np.uint8)
    scene[10:20, 10:30] = SceneClass.SHIP
    scene[30:40, 60:80] = SceneClass.SHIP
    regions = find_unboxed_ship_regions(scene, [LabeledObject("ship", (11, 11, 18, 8))])
    assert regions == [LabeledObject("ship", (60, 30, 20, 10), is_crowd=True)]


def test_complete_labels_returns_one_box_in_image_coordinates(labeler, red_ship_sample):
    image = red_ship_sample.read_image()
    red_ship_sample.read_image = lambda: np.roll(image, -30, axis=1)  # off center, so that mirroring matters
    red_ship_sample.objects = []
    red_ship_sample.labeled_classes = set()
    vessels = [item.box for item in labeler.complete_labels(red_ship_sample) if not item.is_crowd]
    assert vessels == [pytest.approx((90, 80, 80, 40), abs=1.5)]


def test_complete_labels_adds_no_ignore_region_over_labeled_ship(labeler, red_ship_sample):
    assert labeler.complete_labels(red_ship_sample) == []
