"""Geometry of the curved sea surface for an observer `height_m` above it.

A depression is the tangent of the angle below the observer's horizontal plane.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

OPTICAL_EARTH_RADIUS_M = 6_371_000 * 7 / 6  # the mean radius, enlarged to account for standard refraction


def compute_dip(height_m: float) -> float:
    """Return the depression of the sea horizon."""
    return math.sqrt(2 * height_m / OPTICAL_EARTH_RADIUS_M)


def compute_horizon_range_m(height_m: float) -> float:
    """Return the range of the sea horizon."""
    return compute_dip(height_m) * OPTICAL_EARTH_RADIUS_M


def compute_curvature_drop_m(range_m: ArrayLike) -> NDArray[np.float64]:
    """Return the apparent distance [...] of the sea surface below its tangent plane, at `range_m` [...]."""
    return np.square(range_m) / (2 * OPTICAL_EARTH_RADIUS_M)


def range_to_depression(range_m: ArrayLike, height_m: float) -> NDArray[np.float64]:
    """Return the depression [...] h/r + r/2R of a waterline at `range_m` [...], clipped to the horizon's range."""
    clipped_range_m = np.minimum(range_m, compute_horizon_range_m(height_m))
    return height_m / clipped_range_m + clipped_range_m / (2 * OPTICAL_EARTH_RADIUS_M)


def depression_to_range(depression: ArrayLike, height_m: float) -> NDArray[np.float64]:
    """Return the range [...], in meters, at which a ray of `depression` [...] meets the sea; NaN above the horizon."""
    dip = compute_dip(height_m)
    valid_depression = np.where(np.asarray(depression) >= dip, depression, np.nan)
    discriminant = np.maximum(valid_depression * valid_depression - dip**2, 0)
    return 2 * height_m / (valid_depression + np.sqrt(discriminant))
