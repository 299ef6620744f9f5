from math import atan, log, pi

import pytest
import torch
from pytest import approx

from marine_perception.networks.assignment import Assignment, assign_anchors
from marine_perception.networks.detection_head import build_anchor_points
from marine_perception.networks.detection_losses import (
    compute_class_loss,
    compute_dense_class_loss,
    compute_distribution_loss,
    compute_mask_loss,
    compute_target_weighted_mean,
)
from marine_perception.networks.iou import compute_ciou, compute_mpdiou, compute_paired_iou
from marine_perception.networks.scene_loss import SceneLoss

ANCHORS = build_anchor_points([torch.zeros(1, 1, 32 // stride, 32 // stride) for stride in (8, 16, 32)])  # 16 + 4 + 1


def compute_targets_by_anchor(true_boxes, predicted, probabilities=None, top_k=10):
    boxes = torch.tensor([100.0, 100, 101, 101]).repeat(1, 21, 1)
    logits = torch.zeros(1, 21, 1)
    for anchor_index, box in predicted.items():
        boxes[0, anchor_index] = torch.tensor(box)
    for anchor_index, probability in (probabilities or {}).items():
        logits[0, anchor_index] = log(probability / (1 - probability))
    true_box_tensor = torch.tensor([true_boxes]).float()
    classes = torch.zeros(1, len(true_boxes), dtype=torch.long)
    result = assign_anchors(ANCHORS, boxes, logits, true_box_tensor, classes, top_k, min_radius_px=4)
    return [
        dict(zip(anchor_indices[positive].tolist(), targets[positive].tolist(), strict=True))
        for anchor_indices, positive, targets in zip(*(tensor[0] for tensor in result), strict=True)
    ]


def create_single_assignment(anchor_index, target):
    return Assignment(torch.tensor([[[anchor_index]]]), torch.tensor([[[True]]]), torch.tensor([[[target]]]))


def test_iou_variants_match_definitions():
    square = torch.tensor([0.0, 0, 4, 4])
    rectangle = torch.tensor([2.0, 2, 10, 6])
    iou = 4 / (16 + 32 - 4)
    aspect = 4 / pi**2 * (atan(1) - atan(2)) ** 2
    assert compute_paired_iou(square, rectangle) == approx(iou)
    assert compute_ciou(square, rectangle) == approx(
        iou - (16 + 4) / (100 + 36) - aspect**2 / (1 - iou + aspect), abs=1e-6
    )
    assert compute_mpdiou(square, rectangle, 20, 10) == approx(iou - (4 + 4 + 36 + 4) / 500, abs=1e-6)


def test_assignment_targets_follow_alignment_metric():
    # Concentric squares, so CIoU is the ratio of areas: 0.64 and 0.81.
    predicted = {5: (6, 6, 22, 22), 6: (5, 5, 23, 23), 15: (4, 4, 24, 24)}
    (targets,) = compute_targets_by_anchor([(4, 4, 24, 24)], predicted, {5: 0.9, 6: 0.4}, top_k=2)
    assert targets == approx({6: 0.81, 5: 0.81 * (0.9**0.5 * 0.64**6) / (0.4**0.5 * 0.81**6)}, rel=1e-4)


def test_assignment_gives_contested_anchor_to_highest_iou():
    first, second = compute_targets_by_anchor([(0, 0, 20, 20), (2, 2, 24, 24)], {5: (2, 2, 23, 23)}, top_k=1)
    assert (list(first), list(second)) == ([], [5])
    assert [
        list(targets) for targets in compute_targets_by_anchor([(0, 0, 20, 20)] * 2, {5: (0, 0, 20, 20)}, top_k=1)
    ] == [[], [5]]


def test_assignment_gives_tiny_object_nearest_anchor():
    assert compute_targets_by_anchor([(13, 21, 17, 24)], {}) == [{9: 0.25}]


def test_class_loss_counts_only_annotated_or_positive_anchors(make_batch):
    batch = make_batch([(8, 8, 16, 16, 1)], height=32, width=32, slot_count=1)
    batch.is_annotated[:] = False
    batch.is_annotated[0, 0, :2] = True  # class 0, on the top row of the finest level
    logits = torch.full((1, 21, 3), log(0.2 / 0.8))
    positive = -0.6 * log(0.2) - 0.4 * log(0.8)
    assert compute_class_loss(logits, create_single_assignment(5, 0.6), batch) == approx(positive - (4 + 2) * log(0.8))


def test_target_weighted_mean_ignores_zero_targets():
    assignment = Assignment(None, None, torch.tensor([[[0.9, 0.6, 0.0]]]))
    assert compute_target_weighted_mean(torch.tensor([[[1.0, 2, 50]]]), assignment) == approx((0.9 + 1.2) / 1.5)


@pytest.mark.parametrize(
    ("position", "expected"),
    [(1.25, -0.75 * log(0.2) - 0.25 * log(0.3)), (-2, -log(0.1)), (9, -0.01 * log(0.3) - 0.99 * log(0.4))],
)
def test_distribution_loss_interpolates_between_bins(position, expected):
    logits = torch.tensor([0.1, 0.2, 0.3, 0.4]).log().expand(4, 4)
    assert compute_distribution_loss(logits, torch.full((4,), float(position))) == approx(expected)


def test_mask_loss_averages_inside_box_of_masked_objects(make_batch):
    batch = make_batch([(8, 8, 24, 16, 0)], height=32, width=32, slot_count=1)
    batch.instances[0, 2, 2:5] = 0  # five of the box's eight pixels remain
    arguments = (
        torch.full((1, 21, 1), 0.5),
        torch.full((1, 1, 8, 8), 2 * log(0.7 / 0.3)),
        create_single_assignment(5, 0.6),
    )
    assert compute_mask_loss(*arguments, batch) == approx((-5 * log(0.7) - 3 * log(0.3)) / 8)
    assert compute_mask_loss(*arguments, batch._replace(has_mask=~batch.has_mask)) == 0


def test_dense_class_loss_counts_only_annotated_or_wake_pixels(make_batch):
    batch = make_batch([(0, 0, 8, 8, 2), (16, 16, 24, 24, 0)], height=32, width=32)
    batch.is_annotated[0, 2, :4] = False  # 32 annotated negative pixels, and 4 wake pixels
    cross_entropy = (-4 * log(0.25) - 32 * log(0.75)) / 36
    dice = 1 - (2 * 1 + 1) / (9 + 4 + 1)
    assert compute_dense_class_loss(torch.full((1, 1, 8, 8), log(1 / 3)), 2, batch) == approx(cross_entropy + dice)


def test_scene_loss_weights_labeled_pixels_by_class():
    logits = torch.tensor([[[[0.8, 0.4, 0.01]], [[0.2, 0.6, 0.99]]]]).log()
    labels = torch.tensor([[[0, 1, 255]]], dtype=torch.uint8)
    loss = SceneLoss(["water", "ship"])
    loss.set_class_counts([980, 20])
    water_weight = 1 / (0.98 + 0.1)
    ship_weight = 1.5 / (0.02 + 0.1)
    cross_entropy = (-water_weight * log(0.8) - ship_weight * log(0.6)) / 2 / (0.98 * water_weight + 0.02 * ship_weight)
    assert loss(logits, labels) == approx(cross_entropy + 0.1 * (0.4**2 + 0.4**2))
    assert SceneLoss(["water", "ship"], is_weighted=False)(logits, labels) == approx(-(log(0.8) + log(0.6)) / 2)
