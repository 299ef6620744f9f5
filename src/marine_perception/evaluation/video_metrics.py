"""Average precision and IDF1 of vessels in a video, against MOTChallenge ground truth with ignore regions."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import SHIP
from marine_perception.geometry.boxes import compute_areas, compute_intersections, compute_iou
from marine_perception.vision.results import Detection

IOU_THRESHOLD = 0.3
IGNORED_FRACTION = 0.5  # of a detection's area, inside an ignore region


@dataclass(frozen=True)
class FrameTruth:
    """The ground truth of one frame. Boxes are [N, 4] left, top, right, bottom in pixels."""

    boxes: NDArray[np.float64]
    object_ids: NDArray[np.int64]
    ignore_regions: NDArray[np.float64]


def read_mot_truth(path: Path, frame_count: int) -> list[FrameTruth]:
    """Read rows of frame (from 1), id, left, top, width, height, conf. Rows with conf 0 are ignore regions."""
    rows = np.loadtxt(path, delimiter=",", ndmin=2)
    boxes = convert_to_corners(rows[:, 2:6])
    is_object = rows[:, 6] > 0
    truths = []
    for frame_number in range(1, frame_count + 1):
        is_in_frame = rows[:, 0] == frame_number
        selected = is_in_frame & is_object
        truths.append(FrameTruth(boxes[selected], rows[selected, 1].astype(np.int64), boxes[is_in_frame & ~is_object]))
    return truths


def read_detections(path: Path) -> list[list[Detection]]:
    """Read each frame's detections, without polygons, from a frames.jsonl."""
    with path.open(encoding="utf-8") as lines:
        return [
            [
                Detection(row["label"], row["score"], tuple(row["box"]), track_id=row.get("track_id"))
                for row in json.loads(line)["detections"]
            ]
            for line in lines
        ]


def convert_to_corners(boxes: Sequence[Sequence[float]] | NDArray[np.floating]) -> NDArray[np.float64]:
    """Convert boxes from x, y, width, height to [N, 4] left, top, right, bottom."""
    corners = np.array(boxes, np.float64).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    return corners


def compute_average_precision(frames: Sequence[Sequence[Detection]], truths: Sequence[FrameTruth]) -> float:
    """Return the area under the interpolated precision-recall curve of the `ship` detections in `frames`.

    Detections are matched greedily by score. An unmatched detection on an ignore region is not counted.
    """
    outcomes = []  # score, and whether the detection is a true positive
    for detections, truth in zip(frames, truths, strict=True):
        ships = sorted(_select_ships(detections), key=lambda detection: -detection.score)
        boxes = convert_to_corners([ship.box for ship in ships])
        overlaps = compute_iou(boxes, truth.boxes)
        for index, is_ignored in enumerate(_find_ignored(boxes, truth)):
            is_match = overlaps[index].max(initial=0) >= IOU_THRESHOLD
            if is_match:
                overlaps[:, overlaps[index].argmax()] = 0
            if is_match or not is_ignored:
                outcomes.append((ships[index].score, is_match))
    object_count = sum(len(truth.boxes) for truth in truths)
    if not outcomes or not object_count:
        return 0.0
    is_true_positive = np.array([is_match for _, is_match in sorted(outcomes, key=lambda outcome: -outcome[0])])
    precision = np.cumsum(is_true_positive) / np.arange(1, len(outcomes) + 1)
    interpolated_precision = np.maximum.accumulate(precision[::-1])[::-1]
    return float(interpolated_precision[is_true_positive].sum() / object_count)


def select_tracked_ships(detections: Iterable[Detection], truth: FrameTruth) -> tuple[list[int], NDArray[np.floating]]:
    """Return the track ids of one frame's `ship` detections that count for IDF1, and their [objects, ships] IoU."""
    ships = [ship for ship in _select_ships(detections) if ship.track_id is not None]
    boxes = convert_to_corners([ship.box for ship in ships])
    overlaps = compute_iou(truth.boxes, boxes)
    is_counted = (overlaps.max(axis=0, initial=0) >= IOU_THRESHOLD) | ~_find_ignored(boxes, truth)
    return np.array([ship.track_id for ship in ships], np.int64)[is_counted].tolist(), overlaps[:, is_counted]


def _select_ships(detections: Iterable[Detection]) -> list[Detection]:
    return [detection for detection in detections if detection.label == SHIP]


def _find_ignored(boxes: NDArray[np.float64], truth: FrameTruth) -> NDArray[np.bool_]:
    is_inside = compute_intersections(boxes, truth.ignore_regions) >= IGNORED_FRACTION * compute_areas(boxes)[:, None]
    is_overlapping = compute_iou(boxes, truth.ignore_regions) >= IOU_THRESHOLD
    return np.asarray((is_inside | is_overlapping).any(axis=1))
