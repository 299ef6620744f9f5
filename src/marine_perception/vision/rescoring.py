"""Lower the scores of detections that their context makes unlikely. Nothing is removed here."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import BUOY, SceneClass
from marine_perception.geometry.boxes import compute_areas, compute_intersections, compute_iou
from marine_perception.vision.detection import DetectionArray

SCORE_WEIGHT = 0.5
MIN_NESTED_FRACTION = 0.7  # of the smaller box's area, inside the larger box
MIN_NESTED_IOU = 0.2  # a much smaller box may be a boat in front of a ship
MIN_WATER_MARGIN_MASK_PX = 3
WATER_MARGIN_FRACTION = 0.25  # of the box's longer side


def downweight_nested_boxes(detections: DetectionArray) -> DetectionArray:
    """Downweight second boxes of one object, such as a hull without its mast, or a ship that is also a buoy."""
    areas = compute_areas(detections.boxes)
    intersections = compute_intersections(detections.boxes, detections.boxes)
    is_nested = intersections > MIN_NESTED_FRACTION * np.minimum(areas[:, None], areas)
    has_similar_size = compute_iou(detections.boxes, detections.boxes) > MIN_NESTED_IOU
    return _downweight_rows(detections, np.triu(is_nested & has_similar_size, 1).any(axis=0))


def downweight_buoys_off_water(
    detections: DetectionArray, scene: NDArray[np.uint8], frame_width: int
) -> DetectionArray:
    """Downweight buoys with no water around them, which are usually fenders or life rings."""
    is_buoy = detections.labels == BUOY
    is_off_water = np.zeros(len(detections), bool)
    is_off_water[is_buoy] = ~find_boxes_near_water(detections.boxes[is_buoy], scene, frame_width)
    return _downweight_rows(detections, is_off_water)


def find_boxes_near_water(boxes: NDArray[np.float32], scene: NDArray[np.uint8], frame_width: int) -> NDArray[np.bool_]:
    """Return whether `scene`, at any resolution, has water in or around each of `boxes` [N, 4] in source pixels."""
    boxes = boxes * np.float32(scene.shape[1] / frame_width)
    margins = np.maximum(MIN_WATER_MARGIN_MASK_PX, WATER_MARGIN_FRACTION * (boxes[:, 2:] - boxes[:, :2]).max(axis=1))
    regions = (boxes + margins[:, None] * np.array([-1, -1, 1, 1])).clip(0).astype(int).tolist()
    water = int(SceneClass.WATER)
    return np.array([water in scene[top : bottom + 1, left : right + 1] for left, top, right, bottom in regions], bool)


def _downweight_rows(detections: DetectionArray, is_selected: NDArray[np.bool_]) -> DetectionArray:
    scores = np.where(is_selected, SCORE_WEIGHT * detections.scores, detections.scores)
    return replace(detections, scores=scores).sort_by_score()
