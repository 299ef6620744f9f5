"""Build `Wake` results: pair each wake's polygons with a ship, and measure its cues in the image."""

from collections.abc import Sequence

import numpy as np

from marine_perception.classes import BUOY
from marine_perception.vision.results import Detection, Polygon, Wake
from marine_perception.vision.wake_features import compute_wake_cues, pair_wakes

MAX_WAKES = 50


def build_wakes(
    scored_polygons: Sequence[tuple[float, tuple[Polygon, ...]]], detections: Sequence[Detection]
) -> tuple[Wake, ...]:
    """Return a `Wake` for each (score, polygons), with the index of its ship in `detections` if it has one."""
    if not scored_polygons:
        return ()
    ship_indices = [index for index, detection in enumerate(detections) if detection.label != BUOY]
    hull_indices = pair_wakes(
        [polygons for _, polygons in scored_polygons],
        [_get_hull_polygons(detections[index]) for index in ship_indices],
        np.outer([score for score, _ in scored_polygons], [detections[index].score for index in ship_indices]),
    )
    wakes = []
    for (score, polygons), hull_index in zip(scored_polygons, hull_indices, strict=True):
        ship_index = None if hull_index is None else ship_indices[hull_index]
        hull = None if ship_index is None else detections[ship_index].polygons
        wakes.append(Wake(score, polygons, ship_index, compute_wake_cues(polygons, hull, y_down=True)))
    return tuple(wakes)


def _get_hull_polygons(detection: Detection) -> tuple[Polygon, ...]:
    """Return the detection's polygons, or its box if it has none."""
    x, y, width, height = detection.box
    corners = [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]
    return detection.polygons or (np.array(corners, np.float32),)
