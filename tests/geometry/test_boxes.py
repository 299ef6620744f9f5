import numpy as np
import pytest

from marine_perception.geometry.boxes import compute_iou, compute_xywh_iou


def test_compute_iou_returns_pairwise_matrix():
    first = np.array([[0.0, 0, 4, 2], [10, 10, 12, 12]])
    second = np.array([[0.0, 0, 4, 2], [2, 0, 6, 2], [4, 2, 5, 3]])
    assert compute_iou(first, second) == pytest.approx(np.array([[1, 1 / 3, 0], [0, 0, 0]]))


def test_compute_xywh_iou_uses_width_and_height():
    assert compute_xywh_iou((1, 5, 4, 2), (3, 5, 4, 2)) == pytest.approx(1 / 3)


def test_compute_xywh_iou_empty_boxes_returns_zero():
    assert compute_xywh_iou((1, 1, 0, 0), (1, 1, 0, 0)) == 0
