"""Constant-velocity Kalman filters for image boxes, vectorized over tracks.

A box is measured as center x, center y, log width and log height. The four coordinates are filtered independently,
so each has a 2x2 covariance, stored as three arrays.
"""

import numpy as np
from numpy.typing import NDArray

from marine_perception.vision.camera_motion import CameraMotion

FILTER_DTYPE = np.dtype(
    [(name, np.float64, 4) for name in ("value", "rate", "value_variance", "covariance", "rate_variance")]
)
CENTER = np.s_[..., :2]
LOG_SIZE = np.s_[..., 2:]

# Standard deviations. Those of the center are fractions of the box size along the same axis.
CENTER_MEASUREMENT_SIGMA = 0.12
LOG_SIZE_MEASUREMENT_SIGMA = 0.2
QUANTIZATION_SIGMA_PX = 1.0
INITIAL_RATE_SIGMA = np.array([4.0, 0.5, 0.4, 0.4])  # per second
RATE_NOISE_DENSITY = np.array([3.0, 0.5, 0.5, 0.5])  # per second, after one second
VALUE_NOISE_DENSITY = np.array([0.8, 0.4, 0.6, 0.6])  # after one second
# Perspective accelerates a passing object in the image: its rate changes by this fraction per box length traveled.
RELATIVE_RATE_NOISE = 0.8
RATE_TIME_CONSTANT_S = 2.0  # an unobserved rate decays, so that a coasting box does not diverge
CAMERA_MOTION_RELATIVE_SIGMA = 0.15  # a similarity transform approximates a rotation of a wide lens
# Image motion from an unmeasured yaw, and from unmeasured roll and pitch, in frame widths per second.
UNMEASURED_MOTION_SIGMA = np.array([0.08, 0.04])
MEASURED_MOTION_SIGMA = 0.01


def measure_boxes(boxes: NDArray[np.floating]) -> NDArray[np.float64]:
    """Convert [N, 4] left, top, right, bottom in pixels to [N, 4] measurements."""
    corners = boxes.astype(np.float64)
    return np.concatenate([(corners[:, :2] + corners[:, 2:]) / 2, np.log(corners[:, 2:] - corners[:, :2])], axis=1)


def initialize_filters(measurements: NDArray[np.float64]) -> np.ndarray:
    """Return one FILTER_DTYPE record, at rest, for each of the [N, 4] measurements."""
    filters = np.zeros(len(measurements), FILTER_DTYPE)
    filters["value"] = measurements
    filters["value_variance"] = _compute_measurement_variance(measurements)
    filters["rate_variance"] = np.square(INITIAL_RATE_SIGMA * _compute_noise_scale(measurements))
    return filters


def predict_filters(filters: np.ndarray, elapsed_s: float, motion: CameraMotion, frame_width: int) -> None:
    """Advance `filters` in place by `elapsed_s`, and move their centers with the distant scene."""
    value = filters["value"]
    rate = filters["rate"]
    scale = _compute_noise_scale(value)
    step = rate * elapsed_s
    value += step
    camera_shift = value[CENTER] @ motion.transform[:, :2].T + motion.transform[:, 2] - value[CENTER]
    value[CENTER] += camera_shift

    is_measured = motion.is_horizontal_measured, motion.is_vertical_measured
    camera_sigma = np.where(is_measured, MEASURED_MOTION_SIGMA, UNMEASURED_MOTION_SIGMA) * frame_width * elapsed_s
    value_noise = np.square(VALUE_NOISE_DENSITY * scale) * elapsed_s
    value_noise[CENTER] += np.square(camera_sigma) + np.square(CAMERA_MOTION_RELATIVE_SIGMA * camera_shift)
    rate_noise = np.square(RATE_NOISE_DENSITY * scale) * elapsed_s
    rate_noise += np.square(RELATIVE_RATE_NOISE * rate) * np.minimum(np.abs(step) / scale, 1)

    decay = np.exp(-elapsed_s / RATE_TIME_CONSTANT_S)
    rate_variance = filters["rate_variance"] + rate_noise / 2
    filters["value_variance"] += elapsed_s * (2 * filters["covariance"] + elapsed_s * rate_variance) + value_noise
    filters["covariance"] = decay * (filters["covariance"] + elapsed_s * rate_variance)
    filters["rate_variance"] = decay**2 * rate_variance + rate_noise / 2
    rate *= decay


def compare_measurements(
    filters: np.ndarray, measurements: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the [T, N, 4] squared normalized innovations, and the [T] log of each prediction's spread.

    The spread is the innovation's standard deviation over the measurement's, multiplied over the coordinates.
    """
    measurement_variance = _compute_measurement_variance(filters["value"])
    innovation_variance = filters["value_variance"] + measurement_variance
    squared_innovation = np.square(measurements - filters["value"][:, None]) / innovation_variance[:, None]
    return squared_innovation, np.log(innovation_variance / measurement_variance).sum(axis=1) / 2


def update_filters(filters: np.ndarray, indices: NDArray[np.intp], measurements: NDArray[np.float64]) -> None:
    """Correct `filters[indices]` in place with the [N, 4] `measurements`."""
    value = filters["value"][indices]
    value_variance = filters["value_variance"][indices]
    covariance = filters["covariance"][indices]
    innovation_variance = value_variance + _compute_measurement_variance(value)
    value_gain = value_variance / innovation_variance
    rate_gain = covariance / innovation_variance
    innovation = measurements - value
    filters["value"][indices] = value + value_gain * innovation
    filters["rate"][indices] += rate_gain * innovation
    filters["rate_variance"][indices] -= rate_gain * covariance
    filters["covariance"][indices] = (1 - value_gain) * covariance
    filters["value_variance"][indices] = (1 - value_gain) * value_variance


def _compute_noise_scale(values: NDArray[np.float64]) -> NDArray[np.float64]:
    scale = np.ones_like(values)
    scale[CENTER] = np.exp(values[LOG_SIZE])
    return scale


def _compute_measurement_variance(values: NDArray[np.float64]) -> NDArray[np.float64]:
    size_px = np.exp(values[LOG_SIZE])
    center_variance = np.square(CENTER_MEASUREMENT_SIGMA * size_px) + QUANTIZATION_SIGMA_PX**2
    log_size_variance = LOG_SIZE_MEASUREMENT_SIGMA**2 + np.square(QUANTIZATION_SIGMA_PX / size_px)
    return np.concatenate([center_variance, log_size_variance], axis=1)
