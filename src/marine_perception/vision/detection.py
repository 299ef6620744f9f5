"""Decode a detection head's outputs into one box per object."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import BUOY
from marine_perception.geometry.boxes import compute_iou
from marine_perception.inference.backends.base import Outputs
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.vision.results import Box

NMS_IOU = 0.55
MIN_HULL_IOU = 0.5  # between a detection and the instance mask that gives its polygons
MIN_DECODED_SCORE = 0.001  # a lower score is noise, whatever vision.min_score is
MIN_SIDE_PX = 1.0


@dataclass(frozen=True)
class DetectionArray:
    """N detections as arrays, in order of descending score."""

    boxes: NDArray[np.float32]  # [N, 4] left, top, right, bottom in source pixels
    scores: NDArray[np.float32]
    labels: NDArray[np.str_]
    anchor_indices: NDArray[np.intp]  # the output row that holds each detection's mask coefficients

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: NDArray | slice) -> "DetectionArray":
        return DetectionArray(self.boxes[index], self.scores[index], self.labels[index], self.anchor_indices[index])

    def concatenate(self, other: "DetectionArray") -> "DetectionArray":
        """Return the detections of both arrays, sorted by score."""
        field_pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return DetectionArray(*map(np.concatenate, field_pairs)).sort_by_score()

    def sort_by_score(self) -> "DetectionArray":
        return self[np.argsort(-self.scores, kind="stable")]

    def clip_to_frame(self, width: int, height: int) -> "DetectionArray":
        """Clip the boxes to a frame of this size in pixels, and drop those that lie outside it."""
        boxes = self.boxes.clip(0, np.array([width, height, width, height], np.float32))
        return replace(self, boxes=boxes)[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= MIN_SIDE_PX]

    def get_fields(self, index: int) -> tuple[str, float, Box]:
        """Return one detection's label, score and box as x, y, width, height."""
        left, top, right, bottom = self.boxes[index].tolist()
        return str(self.labels[index]), float(self.scores[index]), (left, top, right - left, bottom - top)


def decode_detections(
    outputs: Outputs, frame: NetworkInput, classes: tuple[str, ...], min_score: float, suppress: bool
) -> DetectionArray:
    """Return each anchor and class that reaches `min_score`. With `suppress`, apply non-maximum suppression."""
    anchor_indices, class_indices = np.nonzero(outputs["scores"] >= max(min_score, MIN_DECODED_SCORE))
    detections = DetectionArray(
        boxes=outputs["boxes"][anchor_indices] * np.tile(frame.to_source, 2),
        scores=outputs["scores"][anchor_indices, class_indices],
        labels=np.array(classes)[class_indices],
        anchor_indices=anchor_indices,
    )
    detections = detections.sort_by_score().clip_to_frame(frame.source.shape[1], frame.source.shape[0])
    return _apply_nms(detections) if suppress and len(detections) > 1 else detections


def _apply_nms(detections: DetectionArray) -> DetectionArray:
    """Suppress within each class, since hulls overlap their wakes. A kept box is the weighted mean of its cluster."""
    _, class_indices = np.unique(detections.labels, return_inverse=True)
    offset_boxes = detections.boxes.astype(np.float64) + class_indices[:, None] * (detections.boxes.max() + 1.0)
    xywh_boxes = np.concatenate([offset_boxes[:, :2], offset_boxes[:, 2:] - offset_boxes[:, :2]], axis=1)
    kept_indices = np.sort(np.ravel(cv2.dnn.NMSBoxes(xywh_boxes.tolist(), detections.scores.tolist(), 0.0, NMS_IOU)))
    is_in_cluster = compute_iou(offset_boxes[kept_indices], offset_boxes) > NMS_IOU
    weights = np.where(is_in_cluster, np.square(detections.scores), 0)
    return replace(detections[kept_indices], boxes=weights @ detections.boxes / weights.sum(axis=1, keepdims=True))


def match_hulls(detections: DetectionArray, hulls: DetectionArray) -> list[int]:
    """Return, for each detection, the index of the hull with the highest IoU, or -1 for a buoy or no match."""
    if not len(hulls):
        return [-1] * len(detections)
    iou = compute_iou(detections.boxes, hulls.boxes)
    has_match = (iou.max(axis=1) >= MIN_HULL_IOU) & (detections.labels != BUOY)
    return np.where(has_match, iou.argmax(axis=1), -1).tolist()
