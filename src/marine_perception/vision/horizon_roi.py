"""The horizon band: a strip along the far edge of the water, searched at a higher resolution than the whole frame."""

from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from marine_perception.geometry.boxes import compute_areas, compute_intersections, compute_iou
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.vision.detection import DetectionArray
from marine_perception.vision.rescoring import find_boxes_near_water

FRACTION_ABOVE = 0.5  # of the band's height, above its center line
TARGET_GAIN = 2.0  # band pixels per whole-frame network pixel, where native resolution gives fewer
MAX_ENLARGEMENT = 2.0  # band pixels per source pixel; the training strips are enlarged as much
MIN_GAIN = 1.4  # with less, the band is not worth its time
TOLERANCE_FRACTION = 1 / 8  # of the band's height: a center line that is nearer than this serves as well
TRUNCATION_MARGIN_PX = 3  # in the band: a box this near its top or bottom is truncated
SAME_OBJECT_IOU = 0.3
MAX_SMALL_SIDE_PX = 12  # in the whole frame's network input: the band gives the better box for a smaller object
UNCONFIRMED_WEIGHT = 0.5  # of a box that only the worse of the two passes for its size detects
MIN_PART_FRACTION = 0.6  # of a band box's area, inside a whole-frame box
MIN_CONTAINER_SCORE_RATIO = 0.5  # a whole-frame box with less of a band box's score does not explain it
PART_WEIGHT = 0.25


@dataclass(frozen=True)
class HorizonRoi:
    """A strip of the frame whose columns are shifted vertically until its center line is level."""

    view: NetworkInput
    top_rows: NDArray[np.float64]  # source rows of the strip's top, at evenly spaced columns from edge to edge

    @property
    def row_count(self) -> int:
        """The strip's height in source pixels."""
        return len(self.view.source)

    def interpolate_top(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the source row of the strip's top at source columns `x`."""
        return _interpolate_rows(self.top_rows, np.asarray(x), self.view.source.shape[1])

    def to_frame(self, detections: DetectionArray) -> DetectionArray:
        """Transform detections from the strip's coordinates to the frame's."""
        left, top, right, bottom = detections.boxes.T
        shift = self.interpolate_top((left + right) / 2)
        skew = np.abs(self.interpolate_top(right) - self.interpolate_top(left)) / 2
        boxes = np.stack([left, top + shift - skew / 2, right, bottom + shift + skew], axis=1)
        return replace(detections, boxes=boxes.astype(np.float32))

    def clip_boxes(self, boxes: NDArray[np.float32], margin_px: float = 0) -> NDArray[np.float32]:
        """Clip frame `boxes` [N, 4] to the strip's rows, less `margin_px` band pixels at the top and bottom."""
        top = self.interpolate_top((boxes[:, 0] + boxes[:, 2]) / 2)[:, None]
        margin = margin_px * self.view.to_source[1]
        clipped = boxes.copy()
        clipped[:, 1::2] = boxes[:, 1::2].clip(top + margin, top + self.row_count - margin)
        return clipped

    def find_contained(self, boxes: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Return whether each of the frame's `boxes` [N, 4] lies inside the strip, clear of its top and bottom."""
        return np.asarray((self.clip_boxes(boxes, TRUNCATION_MARGIN_PX) == boxes).all(axis=1))


def compute_roi_scale(frame: NetworkInput, max_width_px: int) -> float:
    """Return the band's pixels per source pixel: 1, but more for a small frame and less for a huge one."""
    scale = np.clip(TARGET_GAIN / frame.to_source[0], 1, MAX_ENLARGEMENT)
    return float(min(scale, max_width_px / frame.source.shape[1]))


def is_same_center_line(first: ArrayLike, second: ArrayLike, row_count: float) -> bool:
    """Return whether two center lines agree over most of the frame, for a band of `row_count` source rows."""
    columns = np.linspace(0, 1, 9)
    differences = np.abs(_interpolate_rows(first, columns, 1) - _interpolate_rows(second, columns, 1))
    return bool(np.sort(differences)[-3] <= TOLERANCE_FRACTION * row_count)


def extract_roi(frame: NetworkInput, center_rows: ArrayLike, height_px: int, max_width_px: int) -> HorizonRoi | None:
    """Cut the band along `center_rows`: two or more source rows, at evenly spaced columns from edge to edge.

    Return None if that line is out of view, or if the whole frame is already searched at nearly the band's resolution.
    """
    height, width = frame.source.shape[:2]
    scale = compute_roi_scale(frame, max_width_px)
    row_count = min(height, int(height_px / scale))
    top_rows = np.asarray(center_rows, np.float64) - FRACTION_ABOVE * row_count
    is_in_view = top_rows.min() < height and top_rows.max() > -(1 + FRACTION_ABOVE) * row_count
    if scale * frame.to_source[0] < MIN_GAIN or not is_in_view:
        return None
    if np.ptp(top_rows) < TOLERANCE_FRACTION * row_count:
        top = int(np.clip(round(top_rows.mean()), 0, height - row_count))
        strip = frame.source[top : top + row_count]
        return HorizonRoi(NetworkInput.from_scale(strip, scale), np.full(2, float(top)))
    segments = []
    columns = np.linspace(0, width, len(top_rows)).round().astype(int).tolist()
    for (left, right), (left_row, right_row) in zip(pairwise(columns), pairwise(top_rows), strict=True):
        shear = np.array([[1, 0, left], [(right_row - left_row) / (right - left), 1, left_row]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = (right - left, row_count)
        segments.append(cv2.warpAffine(frame.source, shear, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))
    return HorizonRoi(NetworkInput.from_scale(np.hstack(segments), scale), top_rows)


def merge_detections(
    whole: DetectionArray, band: DetectionArray, roi: HorizonRoi, frame: NetworkInput, scene: NDArray[np.uint8] | None
) -> DetectionArray:
    """Merge the detections of the whole frame and of the band, both in frame coordinates.

    An object in both keeps its higher score. It takes the band's box if that is not truncated, and the object is small
    or scores higher there. A band detection inside a larger one is a part of it, unless it is afloat in `scene`.
    """
    is_small = (whole.boxes[:, 2:] - whole.boxes[:, :2]).min(axis=1) < MAX_SMALL_SIDE_PX * frame.to_source[0]
    is_small &= roi.find_contained(whole.boxes)
    is_truncated = ~roi.find_contained(band.boxes)
    # The band shows only its own rows of a taller vessel, so a truncated box is compared with those rows.
    iou = np.where(
        is_truncated, compute_iou(roi.clip_boxes(whole.boxes), band.boxes), compute_iou(whole.boxes, band.boxes)
    )
    is_pair = (iou > SAME_OBJECT_IOU) & (whole.labels[:, None] == band.labels)
    is_pair = _keep_mutual_best(is_pair, iou * (whole.scores[:, None] + band.scores))
    whole_indices, band_indices = np.nonzero(is_pair)

    whole_scores = np.where(is_small, UNCONFIRMED_WEIGHT * whole.scores, whole.scores)
    paired_whole_scores = whole.scores[whole_indices]
    paired_band_scores = band.scores[band_indices]
    is_confirmed = paired_band_scores > UNCONFIRMED_WEIGHT * paired_whole_scores
    whole_scores[whole_indices[is_confirmed]] = np.maximum(paired_whole_scores, paired_band_scores)[is_confirmed]
    whole_boxes = whole.boxes.copy()
    is_band_better = (is_small[whole_indices] & is_confirmed) | (paired_band_scores > paired_whole_scores)
    uses_band_box = is_band_better & ~is_truncated[band_indices]
    whole_boxes[whole_indices[uses_band_box]] = band.boxes[band_indices[uses_band_box]]

    band_scores = np.where(is_truncated, UNCONFIRMED_WEIGHT * band.scores, band.scores)
    is_part = _find_parts(band, whole[~is_small])
    if scene is not None:
        is_afloat = find_boxes_near_water(band.boxes[is_part], scene, frame.source.shape[1])
        is_part[is_part] = ~is_afloat | is_truncated[is_part]
    band_scores[is_part] *= PART_WEIGHT
    unpaired = replace(band, scores=band_scores)[np.flatnonzero(~is_pair.any(axis=0))]
    return replace(whole, boxes=whole_boxes, scores=whole_scores).concatenate(unpaired)


def _keep_mutual_best(is_pair: NDArray[np.bool_], affinity: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Keep the pairs [N, M] that have the highest `affinity` of both their row and their column."""
    affinity = np.where(is_pair, affinity, 0)
    is_row_best = affinity == affinity.max(axis=1, initial=0, keepdims=True)
    return np.asarray(is_pair & is_row_best & (affinity == affinity.max(axis=0, initial=0)))


def _find_parts(band: DetectionArray, large: DetectionArray) -> NDArray[np.bool_]:
    is_inside = compute_intersections(large.boxes, band.boxes) > MIN_PART_FRACTION * compute_areas(band.boxes)
    return np.asarray((is_inside & (large.scores[:, None] > MIN_CONTAINER_SCORE_RATIO * band.scores)).any(axis=0))


def _interpolate_rows(rows: ArrayLike, x: NDArray[np.floating], width: float) -> NDArray[np.float64]:
    knot_rows = np.asarray(rows, np.float64)
    return np.interp(x, np.linspace(0, width, len(knot_rows)), knot_rows)
