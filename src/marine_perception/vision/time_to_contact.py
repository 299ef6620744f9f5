"""Time to contact from the growth of a box, vectorized over tracks.

The inverse of a box's width or height is proportional to range. At a constant closing speed it falls linearly and
reaches zero at contact, so the estimate is the zero crossing of an exponentially weighted least-squares line.
"""

import numpy as np
from numpy.typing import NDArray

# Weighted sums over past boxes, with t the time relative to now (s) and y the inverse width and height (1/px).
GROWTH_DTYPE = np.dtype([(name, np.float64, 2) for name in ("sum_1", "sum_t", "sum_tt", "sum_y", "sum_ty", "sum_yy")])

TIME_CONSTANT_S = 3.0
ERROR_CORRELATION_TIME_S = 0.3  # boxes closer in time than this are not independent samples
MIN_SAMPLE_COUNT = 4.0  # independent samples
MIN_RELATIVE_SIGMA = 0.02  # of a box side
MIN_SIGNIFICANCE = 3.0  # slope over its standard error
MAX_TIME_TO_CONTACT_S = 120.0


def advance_growth(growth: np.ndarray, elapsed_s: float) -> None:
    """Move the time origin of the GROWTH_DTYPE records forward by `elapsed_s` in place, and decay their weights."""
    growth["sum_tt"] += elapsed_s * (elapsed_s * growth["sum_1"] - 2 * growth["sum_t"])
    growth["sum_t"] -= elapsed_s * growth["sum_1"]
    growth["sum_ty"] -= elapsed_s * growth["sum_y"]
    decay = np.exp(-elapsed_s / TIME_CONSTANT_S)
    for name in GROWTH_DTYPE.names or ():
        growth[name] *= decay


def add_sizes(growth: np.ndarray, indices: NDArray[np.intp], sizes_px: NDArray[np.floating], period_s: float) -> None:
    """Add the current [N, 2] widths and heights to `growth[indices]`. `period_s` is the frame period."""
    weight = min(period_s / ERROR_CORRELATION_TIME_S, 1.0)
    inverse_size = 1 / sizes_px.astype(np.float64)
    growth["sum_1"][indices] += weight
    growth["sum_y"][indices] += weight * inverse_size
    growth["sum_yy"][indices] += weight * np.square(inverse_size)


def estimate_time_to_contact(growth: np.ndarray) -> NDArray[np.float64]:
    """Return [N] times to contact in seconds, or NaN unless both width and height grow significantly.

    A turn widens a box and roll heightens it, so the side that grows more slowly gives the estimate.
    """
    sample_count = growth["sum_1"]
    with np.errstate(divide="ignore", invalid="ignore"):
        mean_t = growth["sum_t"] / sample_count
        mean_y = growth["sum_y"] / sample_count
        variance_t = growth["sum_tt"] / sample_count - np.square(mean_t)
        slope = (growth["sum_ty"] / sample_count - mean_t * mean_y) / variance_t
        residual_variance = growth["sum_yy"] / sample_count - np.square(mean_y) - np.square(slope) * variance_t
        residual_variance = np.maximum(residual_variance, np.square(MIN_RELATIVE_SIGMA * mean_y))
        slope_sigma = np.sqrt(residual_variance / ((sample_count - 2) * variance_t))
        time_to_contact_s = (mean_t - mean_y / slope).max(axis=1)
        is_growing = ((sample_count >= MIN_SAMPLE_COUNT) & (slope < -MIN_SIGNIFICANCE * slope_sigma)).all(axis=1)
    is_valid = is_growing & (time_to_contact_s > 0) & (time_to_contact_s <= MAX_TIME_TO_CONTACT_S)
    return np.where(is_valid, time_to_contact_s, np.nan)
