"""Area, intersection and intersection over union (IoU) of axis-aligned boxes.

Boxes are arrays [N, 4] of left, top, right and bottom, unless a function says otherwise.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MIN_UNION_AREA = 1e-9  # keeps the IoU of two empty boxes at 0 instead of NaN


def xywh_to_xyxy(boxes: ArrayLike) -> NDArray[np.float64]:
    """Convert one box [4] or several [N, 4] from x, y, width, height to an array [N, 4] of left, top, right, bottom."""
    converted = np.array(boxes, np.float64).reshape(-1, 4)
    converted[:, 2:] += converted[:, :2]
    return converted


def compute_areas(boxes: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the area [N] of each of `boxes` [N, 4]."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def compute_intersections(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the intersection area [N, M] of each box of `first` [N, 4] with each box of `second` [M, 4]."""
    width = np.minimum(first[:, None, 2], second[:, 2]) - np.maximum(first[:, None, 0], second[:, 0])
    height = np.minimum(first[:, None, 3], second[:, 3]) - np.maximum(first[:, None, 1], second[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def compute_iou(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the IoU [N, M] of each box of `first` [N, 4] with each box of `second` [M, 4]."""
    intersections = compute_intersections(first, second)
    unions = compute_areas(first)[:, None] + compute_areas(second) - intersections
    return intersections / np.maximum(unions, _MIN_UNION_AREA)


def compute_xywh_iou(first: ArrayLike, second: ArrayLike) -> float:
    """Return the IoU of two single boxes [4], each given as x, y, width, height."""
    return float(compute_iou(xywh_to_xyxy(first), xywh_to_xyxy(second))[0, 0])
