"""The lens distortion models of CameraInfo: radial-tangential (plumb_bob, rational_polynomial) and equidistant.

Normalized coordinates are pixels relative to the principal point, divided by the focal length.

The models are OpenCV's, but only radial-tangential undistortion calls it. `cv2.projectPoints` maps rays far outside the
field of view back into the image, and always computes a Jacobian. `cv2.fisheye` is limited to rays less than 90° from
the optical axis.
"""

import cv2
import numpy as np

from marine_perception.errors import InputError
from marine_perception.geometry.geodesy import FloatArray

_COEFFICIENT_COUNTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}
_UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-4)  # 200 iterations or 0.0001 px
_NEWTON_ITERATION_COUNT = 8
_ANGLE_STEP_RAD = 1e-6  # of the finite difference in the equidistant model
_RADIUS_STEP_FACTOR = 1.001  # of the finite difference in the radial-tangential model
_MIN_RADIUS = 1e-12  # avoids 0 / 0 on the optical axis


def validate_coefficients(model: str, coefficients: tuple[float, ...]) -> None:
    """Raise InputError if `model` is unknown, or if `coefficients` has a non-zero value that `model` does not use."""
    if model not in _COEFFICIENT_COUNTS:
        raise InputError(f"unknown distortion model {model!r}; expected one of {', '.join(_COEFFICIENT_COUNTS)}")
    max_count = _COEFFICIENT_COUNTS[model]
    if any(coefficients[max_count:]):
        raise InputError(f"{model} takes at most {max_count} distortion coefficients, got {len(coefficients)}")


def distort_radial_tangential(
    x: FloatArray, y: FloatArray, coefficients: tuple[float, ...]
) -> tuple[FloatArray, FloatArray]:
    """Distort the normalized coordinates `x` [...] and `y` [...]; NaN where the model is not monotonic."""
    k1, k2, p1, p2, k3, k4, k5, k6 = _pad_coefficients(coefficients, "rational_polynomial")

    def compute_radial_factor(r2: FloatArray) -> FloatArray:
        return (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))

    r2 = x * x + y * y
    factor = compute_radial_factor(r2)
    # Far from the optical axis the distorted radius decreases again, which would map those rays into the image.
    is_increasing = compute_radial_factor(r2 * _RADIUS_STEP_FACTOR**2) * _RADIUS_STEP_FACTOR > factor
    factor = np.where((factor > 0) & is_increasing, factor, np.nan)
    distorted_x = x * factor + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    distorted_y = y * factor + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
    return distorted_x, distorted_y


def undistort_radial_tangential(
    centered_px: FloatArray, fx: float, fy: float, coefficients: tuple[float, ...]
) -> FloatArray:
    """Return undistorted normalized coordinates [..., 2] of `centered_px` [..., 2], pixels from the principal point."""
    camera_matrix = np.diag([fx, fy, 1.0])
    padded_coefficients = np.array(_pad_coefficients(coefficients, "rational_polynomial"))
    undistorted = cv2.undistortPointsIter(
        centered_px.reshape(-1, 1, 2), camera_matrix, padded_coefficients, np.eye(3), np.eye(3), _UNDISTORT_CRITERIA
    )
    return np.asarray(undistorted, np.float64).reshape(centered_px.shape)


def project_equidistant(rays: FloatArray, coefficients: tuple[float, ...]) -> tuple[FloatArray, FloatArray]:
    """Return the normalized x [...] and y [...] of `rays` [..., 3]; NaN where the model is not monotonic."""
    radius = np.maximum(np.hypot(rays[..., 0], rays[..., 1]), _MIN_RADIUS)
    angle_rad = np.arctan2(radius, rays[..., 2])
    distorted_rad = _distort_angle(angle_rad, coefficients)
    is_increasing = _distort_angle(angle_rad + _ANGLE_STEP_RAD, coefficients) > distorted_rad
    scale = np.where(is_increasing, distorted_rad / radius, np.nan)
    return rays[..., 0] * scale, rays[..., 1] * scale


def unproject_equidistant(normalized: FloatArray, coefficients: tuple[float, ...]) -> FloatArray:
    """Return the unit rays [..., 3] of the coordinates `normalized` [..., 2], by Newton's method."""
    distorted_rad = np.maximum(np.hypot(normalized[..., 0], normalized[..., 1]), _MIN_RADIUS)
    angle_rad: FloatArray = distorted_rad
    for _ in range(_NEWTON_ITERATION_COUNT):
        current_rad = _distort_angle(angle_rad, coefficients)
        increment_rad = _distort_angle(angle_rad + _ANGLE_STEP_RAD, coefficients) - current_rad
        angle_rad = angle_rad - (current_rad - distorted_rad) * _ANGLE_STEP_RAD / increment_rad
    rays = np.empty((*normalized.shape[:-1], 3))
    rays[..., :2] = normalized * (np.sin(angle_rad) / distorted_rad)[..., None]
    rays[..., 2] = np.cos(angle_rad)
    return rays


def _distort_angle(angle_rad: FloatArray, coefficients: tuple[float, ...]) -> FloatArray:
    """Evaluate the equidistant model θ (1 + k1 θ² + k2 θ⁴ + k3 θ⁶ + k4 θ⁸)."""
    k1, k2, k3, k4 = _pad_coefficients(coefficients, "equidistant")
    squared = angle_rad * angle_rad
    return angle_rad * (1 + squared * (k1 + squared * (k2 + squared * (k3 + squared * k4))))


def _pad_coefficients(coefficients: tuple[float, ...], model: str) -> tuple[float, ...]:
    count = _COEFFICIENT_COUNTS[model]
    return (*coefficients, *[0.0] * count)[:count]
