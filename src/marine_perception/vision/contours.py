"""Convert mask logits at stride 4 to polygons in source pixels."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.inference.backends.base import DENSE_STRIDE, Outputs
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.vision.detection import DetectionArray
from marine_perception.vision.results import Polygon

TARGET_SAMPLE_COUNT = 64  # along a mask's shorter side
MIN_UPSAMPLING = 2
MAX_UPSAMPLING = 4
TOLERANCE_CELLS = 0.08
MIN_PART_FRACTION = 0.05  # of the largest part's area


def extract_instance_polygons(
    outputs: Outputs, candidates: DetectionArray, index: int, frame: NetworkInput
) -> tuple[Polygon, ...]:
    """Return the polygons of one candidate's mask (coefficients · prototypes), cropped to its box."""
    box = candidates.boxes[index]
    rows, columns = get_cell_slices(box, frame)
    logits = outputs["prototypes"][rows, columns] @ outputs["coefficients"][candidates.anchor_indices[index]]
    return extract_polygons(logits, (columns.start, rows.start), box, frame)


def get_cell_slices(box: NDArray[np.float32], frame: NetworkInput) -> tuple[slice, slice]:
    """Return the rows and columns of the dense maps that interpolation needs inside a box in source pixels."""
    left, top, right, bottom = (box / np.tile(frame.to_source * DENSE_STRIDE, 2)).tolist()
    return (
        slice(max(0, math.floor(top - 0.5)), math.ceil(bottom + 0.5)),
        slice(max(0, math.floor(left - 0.5)), math.ceil(right + 0.5)),
    )


def extract_polygons(
    logits: NDArray[np.float32], first_cell: tuple[int, int], box: NDArray[np.float32], frame: NetworkInput
) -> tuple[Polygon, ...]:
    """Return the outer contours of the positive `logits`, clipped to `box`. `first_cell` is their column and row."""
    upsampling = min(MAX_UPSAMPLING, max(MIN_UPSAMPLING, TARGET_SAMPLE_COUNT // min(logits.shape)))
    upsampled = cv2.resize(logits, None, fx=upsampling, fy=upsampling, interpolation=cv2.INTER_LINEAR)
    contours, _ = cv2.findContours((upsampled > 0).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    refined_contours = [
        (_refine_to_zero_crossing(upsampled, contour[:, 0]) / upsampling + first_cell).astype(np.float32)
        for contour in contours
        if len(contour) > 2
    ]
    simplified_contours = [cv2.approxPolyDP(points, TOLERANCE_CELLS, True)[:, 0] for points in refined_contours]
    cell_px = frame.to_source * DENSE_STRIDE
    polygons = [(points * cell_px).clip(box[:2], box[2:]) for points in simplified_contours if len(points) > 2]
    areas = [cv2.contourArea(polygon) for polygon in polygons]
    min_area = MIN_PART_FRACTION * max(areas, default=0.0)
    return tuple(polygon for polygon, area in zip(polygons, areas, strict=True) if area > min_area)


def _refine_to_zero_crossing(logits: np.ndarray, points: np.ndarray) -> NDArray[np.float64]:
    """Move contour points, which are the last positive samples, to the zero crossing with one Newton step."""
    last_index = np.array(logits.shape[::-1]) - 1
    x, y = points.T
    left, up = np.maximum(points - 1, 0).T
    right, down = np.minimum(points + 1, last_index).T
    gradient = np.stack([logits[y, right] - logits[y, left], logits[down, x] - logits[up, x]], axis=1) / 2
    step = -gradient * (logits[y, x] / (np.square(gradient).sum(axis=1) + 1e-12))[:, None]
    border_direction = np.where(points == last_index, 1, 0) - np.where(points == 0, 1, 0)
    is_on_border = border_direction.any(axis=1, keepdims=True)
    return points + 0.5 + np.where(is_on_border, 0.5 * border_direction, step.clip(-1, 1))
