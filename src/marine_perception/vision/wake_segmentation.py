"""Extract wakes from a dense foam map: all foam components that touch one ship form that ship's wake."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import BUOY
from marine_perception.inference.backends.base import DENSE_STRIDE
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.vision.contours import extract_polygons, get_cell_slices
from marine_perception.vision.detection import DetectionArray
from marine_perception.vision.ego_mask import EgoMask
from marine_perception.vision.results import Polygon
from marine_perception.vision.wakes import MAX_WAKES

MIN_SHIP_SCORE = 0.25
MARGIN_IN_HULL_LENGTHS = 0.03
HALF_SCORE_CELL_COUNT = 20  # a wake of this many cells scores half its mean probability
WATERLINE_FOAM_FRACTION = 0.004  # of a hull's squared length; a stationary hull can have this much foam
UNPAIRED_WEIGHT = 0.3  # foam that touches no ship is usually a whitecap or glitter
DILATION_KERNEL = np.ones((3, 3), np.uint8)
BACKGROUND_LOGIT = -1


def extract_foam_wakes(
    logits: NDArray[np.float32],
    candidates: DetectionArray,
    frame: NetworkInput,
    min_score: float,
    ego_mask: EgoMask | None,
) -> Iterator[tuple[float, tuple[Polygon, ...]]]:
    """Yield (score, polygons) for each wake in the [H/4, W/4] foam `logits`, in descending order of score."""
    logits = logits[: -(-frame.height // DENSE_STRIDE), : -(-frame.width // DENSE_STRIDE)]
    if ego_mask:
        logits = np.where(ego_mask.resize(logits.shape), BACKGROUND_LOGIT, logits)
    is_foam = logits > 0
    component_count, labels = cv2.connectedComponents(cv2.dilate(is_foam.view(np.uint8), DILATION_KERNEL))
    if component_count == 1:
        return
    component_labels = np.asarray(labels, np.int32)

    # A wake takes the label of one of its components. Ships are assigned in descending order of length times score.
    wake_label_by_component = np.arange(component_count)
    has_ship = np.zeros(component_count, bool)
    waterline_cell_counts = np.zeros(component_count)
    ships = candidates[(candidates.labels != BUOY) & (candidates.scores >= MIN_SHIP_SCORE)]
    lengths_px = (ships.boxes[:, 2:] - ships.boxes[:, :2]).max(axis=1)
    for index in np.argsort(-lengths_px * ships.scores):
        margins_px = MARGIN_IN_HULL_LENGTHS * lengths_px[index] * np.array([-1, -1, 1, 1])
        window = get_cell_slices(ships.boxes[index] + margins_px, frame)
        touching = np.unique(component_labels[window][is_foam[window]])
        if len(unassigned := touching[~has_ship[touching]]):
            length_cells = lengths_px[index] / frame.to_source[0] / DENSE_STRIDE
            wake_label_by_component[unassigned] = unassigned[0]
            has_ship[unassigned] = True
            waterline_cell_counts[unassigned] = WATERLINE_FOAM_FRACTION * length_cells**2

    wake_labels = wake_label_by_component[component_labels]
    cell_counts = np.bincount(wake_labels[is_foam], minlength=component_count)
    probability_sums = np.bincount(wake_labels[is_foam], 1 / (1 + np.exp(-logits[is_foam])), component_count)
    scores = probability_sums / (cell_counts + HALF_SCORE_CELL_COUNT + waterline_cell_counts)
    scores = scores * np.where(has_ship, 1, UNPAIRED_WEIGHT)
    frame_box = np.array([0, 0, *frame.source.shape[1::-1]], np.float32)
    for label in np.argsort(-scores)[:MAX_WAKES]:
        if cell_counts[label] and scores[label] >= min_score:
            is_in_wake = wake_labels == label
            x, y, width, height = cv2.boundingRect(is_in_wake.view(np.uint8))
            wake_logits = np.where(is_in_wake, logits, np.minimum(logits, BACKGROUND_LOGIT))
            cropped_logits = wake_logits[y : y + height, x : x + width]
            yield float(scores[label]), extract_polygons(cropped_logits, (x, y), frame_box, frame)
