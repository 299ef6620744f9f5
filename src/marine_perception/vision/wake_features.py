"""Measure hull and wake cues from polygons, in the image or projected onto the water."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from marine_perception.vision.results import WakeCues

Outline = Sequence[NDArray[np.floating]]  # the polygons of one hull or wake, each [points, 2]

MIN_ELONGATION = 0.3  # below this (sides within about 4:3) a shape is round, and has no axis
MAX_GAP_IN_HULL_LENGTHS = 0.5
MAX_GAP_SAMPLE_COUNT = 64


@dataclass(frozen=True)
class ShapeMoments:
    """The moments of an outline."""

    area: float
    centroid: NDArray[np.float64]
    axis_rad: float  # ½·atan2(2σxy, σxx − σyy); repeats every 180°
    elongation: float  # (λ₁ − λ₂) / (λ₁ + λ₂): 0 for a disc, 1 for a line
    length: float  # extent along the axis


def compute_shape_moments(outline: Outline) -> ShapeMoments:
    """Return the moments of the enclosed area. With no area, as for a waterline, return those of the points."""
    points = np.concatenate(outline).astype(np.float64)
    origin = points.mean(axis=0)  # OpenCV takes float32, which lacks the precision for map coordinates
    moments = [cv2.moments((polygon - origin).astype(np.float32)) for polygon in outline]
    area, *sums = (sum(m[key] for m in moments) for key in ("m00", "m10", "m01", "m20", "m11", "m02"))
    dx, dy = (points - origin).T
    if area > 1e-6 * float(np.mean(dx * dx + dy * dy)):
        x, y, xx, xy, yy = (value / area for value in sums)
    else:
        x, y, xx, xy, yy = 0.0, 0.0, float(np.mean(dx * dx)), float(np.mean(dx * dy)), float(np.mean(dy * dy))
    xx -= x * x
    xy -= x * y
    yy -= y * y
    axis = 0.5 * math.atan2(2 * xy, xx - yy)
    return ShapeMoments(
        area=area,
        centroid=origin + np.array([x, y]),
        axis_rad=axis,
        elongation=math.hypot(xx - yy, 2 * xy) / (xx + yy) if xx + yy > 0 else 0.0,
        length=float(np.ptp(dx * math.cos(axis) + dy * math.sin(axis))),
    )


def compute_wake_cues(wake: Outline, hull: Outline | None, *, y_down: bool) -> WakeCues:
    """Measure a wake against its hull, in the polygons' own unit.

    `y_down` is true in the image, whose handedness is the reverse of an east-north plane's.
    """
    wake_moments = compute_shape_moments(wake)
    if not hull:
        return WakeCues(wake_moments.length, wake_moments.area, None, None)
    hull_moments = compute_shape_moments(hull)
    deviation = None
    if min(wake_moments.elongation, hull_moments.elongation) >= MIN_ELONGATION:
        doubled_angle_rad = 2 * (hull_moments.axis_rad - wake_moments.axis_rad)
        deviation = 0.5 * math.atan2(math.sin(doubled_angle_rad), math.cos(doubled_angle_rad)) * (-1 if y_down else 1)
    return WakeCues(
        wake_moments.length,
        wake_moments.area,
        float(np.linalg.norm(hull_moments.centroid - wake_moments.centroid)),
        deviation,
    )


def compute_boundary_gap(first: Outline, second: Outline) -> float:
    """Return the minimum distance between two outlines; 0 where they overlap."""
    return max(0.0, min(_compute_signed_distance(first, second), _compute_signed_distance(second, first)))


def _compute_signed_distance(source: Outline, target: Outline) -> float:
    points = np.concatenate(source)
    samples = points[:: -(-len(points) // MAX_GAP_SAMPLE_COUNT)].tolist()
    polygons = [np.asarray(polygon, np.float32) for polygon in target]
    return -max(cv2.pointPolygonTest(polygon, point, True) for polygon in polygons for point in samples)


def pair_wakes(wakes: Sequence[Outline], hulls: Sequence[Outline], scores: NDArray[np.floating]) -> list[int | None]:
    """Return the index of each wake's hull, assigned one to one by boundary gap and gated by the hull's length.

    `scores` [wakes, hulls] weights each pair, so that high-scoring wakes and hulls are paired first.
    """
    pairs: list[int | None] = [None] * len(wakes)
    if not wakes or not hulls:
        return pairs
    wake_bounds = _compute_bounds(wakes)[:, None]
    hull_bounds = _compute_bounds(hulls)
    lengths = np.maximum((hull_bounds[:, 2:] - hull_bounds[:, :2]).max(axis=1), 1e-6)
    max_gaps = MAX_GAP_IN_HULL_LENGTHS * lengths
    box_gaps = np.maximum(wake_bounds[..., :2] - hull_bounds[:, 2:], hull_bounds[:, :2] - wake_bounds[..., 2:]).max(
        axis=2
    )
    affinity = np.zeros(box_gaps.shape)
    for wake, hull in np.argwhere(box_gaps < max_gaps):
        # A wake often touches several hulls; the longest of them is its most likely source.
        closeness = 1 - compute_boundary_gap(wakes[wake], hulls[hull]) / max_gaps[hull]
        affinity[wake, hull] = max(closeness, 0) * scores[wake, hull] * (1 + 0.1 * lengths[hull] / lengths.max())
    for wake, hull in zip(*linear_sum_assignment(affinity, maximize=True), strict=True):
        if affinity[wake, hull] > 0:
            pairs[wake] = int(hull)
    return pairs


def _compute_bounds(outlines: Sequence[Outline]) -> NDArray[np.float64]:
    points = [np.concatenate(outline) for outline in outlines]
    return np.array(
        [[*outline_points.min(axis=0), *outline_points.max(axis=0)] for outline_points in points], np.float64
    )
