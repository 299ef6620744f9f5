"""Convert detection boxes to measurements of bearing, depression of the waterline and angular height."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import BUOY
from marine_perception.geometry.camera import PosedCamera
from marine_perception.geometry.geodesy import FloatArray
from marine_perception.geometry.rotations import wrap_angle
from marine_perception.vision.results import Box, Detection, FrameResult

BEARING, DEPRESSION, LOG_SIZE = range(3)

# Tuning values.
_BOX_SIGMA_FRACTION = 0.03  # of a box's own side
_BORDER_MARGIN_SIGMAS = 2.5  # a truncated box ends near the image border, not on it
_MAX_ROLL_TANGENT = 0.6
_MIN_UPRIGHT_WIDTH_FRACTION = 0.3
_MIN_UPRIGHT_HEIGHT_FRACTION = 0.2
_SUPERSTRUCTURE_SKEW_FRACTION = 0.75  # the superstructure is shorter than the hull, so roll raises its ends less


@dataclass(frozen=True)
class CameraNoiseModel:
    """Standard deviations of a camera's pose errors. A bias is constant over many frames, and noise is not."""

    bearing_bias_rad: float
    tilt_bias_rad: float
    bearing_noise_rad: float = 0.0
    tilt_noise_rad: float = 0.0
    heave_m: float = 0.0
    position_m: float = 0.0


@dataclass(frozen=True)
class PosedFrame:
    """A validated frame result and its camera pose."""

    stamp: float  # on own ship's clock
    frame: FrameResult
    camera: PosedCamera
    noise: CameraNoiseModel


class BoxMeasurements(NamedTuple):
    """The fields of CameraMeasurements that have one entry for each box."""

    values: FloatArray
    sigmas: FloatArray
    width_rad: FloatArray
    truncated_side: FloatArray
    scores: FloatArray
    buoy_sign: FloatArray


@dataclass(frozen=True, kw_only=True)
class CameraMeasurements:
    """The D measurements of one camera at one timestamp. Azimuths are counterclockwise from the map frame's east."""

    stamp: float
    period_s: float  # since this camera's previous frame
    origin: complex  # the camera's position
    velocity: complex
    height_m: float
    axis_rad: float  # azimuth of the optical axis
    half_fov_rad: float
    noise: CameraNoiseModel
    values: FloatArray  # [D, 3] azimuth, tangent of the depression angle, and logarithm of the angular height
    sigmas: FloatArray  # [D, 3] infinite for a value that was not measured
    width_rad: FloatArray  # [D] NaN if not measured
    truncated_side: FloatArray  # [D] 1 if the image border truncates the counterclockwise side, -1 the other, else 0
    scores: FloatArray  # [D]
    buoy_sign: FloatArray  # [D] 1 for a buoy, -1 for a ship, 0 if unknown
    pixel_rad: float = 1e-3
    clutter_count: float = 0.5  # expected false detections per frame
    miss_weight: float = 1.0  # of a missed detection, from 0 in the dark to 1
    image_track_ids: NDArray[np.int64] | None = None  # [D] 0 for none; None if association does not use them


def is_valid_box(box: Box) -> bool:
    """Return whether `box` is finite, with a positive width and height."""
    return math.isfinite(sum(box)) and min(box[2:]) > 0


def measure_boxes(
    camera: PosedCamera, detections: Sequence[Detection], noise: CameraNoiseModel, box_sigma_px: float
) -> BoxMeasurements:
    """Convert `detections` to angles. `box_sigma_px` is the standard deviation of a small box's edges."""
    records = [(*detection.box, detection.score, 1 if detection.label == BUOY else -1) for detection in detections]
    left, top, width, height, scores, buoy_sign = np.array(records, np.float64).reshape(-1, 6).T

    # Azimuth and depression at the box's center, one pixel to the right of it, and one pixel below it.
    pixels = np.empty((len(left), 3, 2))
    pixels[..., 0] = (left + width / 2)[:, None] + (0, 1, 0)
    pixels[..., 1] = (top + height / 2)[:, None] + (0, 0, 1)
    azimuths, depressions = camera.compute_directions(pixels)
    azimuth_per_x = np.abs(wrap_angle(azimuths[:, 1] - azimuths[:, 0]))
    depression_per_x, depression_per_y = np.abs(depressions[:, 1:] - depressions[:, :1]).T

    # Under roll, the axis-aligned box encloses a rotated rectangle. Recover that rectangle's sides.
    roll_tangent = np.minimum(depression_per_x / np.maximum(depression_per_y, 1e-12), _MAX_ROLL_TANGENT)
    upright_width = (width - height * roll_tangent) / (1 - roll_tangent * roll_tangent)
    upright_width = np.maximum(upright_width, _MIN_UPRIGHT_WIDTH_FRACTION * width)
    skew_px = upright_width * roll_tangent
    upright_height = np.maximum(height - _SUPERSTRUCTURE_SKEW_FRACTION * skew_px, _MIN_UPRIGHT_HEIGHT_FRACTION * height)
    squared_cosine = 1 / (1 + roll_tangent * roll_tangent)
    rad_per_row = depression_per_y / squared_cosine
    rad_per_column = azimuth_per_x / squared_cosine
    width_rad = upright_width * rad_per_column
    waterline_depression = depressions[:, 0] + (height - skew_px) / 2 * depression_per_y
    log_size = np.log(np.maximum(upright_height * rad_per_row, 1e-6))
    values = np.stack([azimuths[:, 0], waterline_depression, log_size], axis=1)

    x_sigma_px = np.hypot(box_sigma_px, _BOX_SIGMA_FRACTION * width)
    y_sigma_px = np.hypot(box_sigma_px, _BOX_SIGMA_FRACTION * height)
    is_at_left = left < _BORDER_MARGIN_SIGMAS * x_sigma_px
    is_at_right = left + width > camera.intrinsics.width - _BORDER_MARGIN_SIGMAS * x_sigma_px
    is_at_top = top < _BORDER_MARGIN_SIGMAS * y_sigma_px
    is_at_bottom = top + height > camera.intrinsics.height - _BORDER_MARGIN_SIGMAS * y_sigma_px
    is_at_side = is_at_left | is_at_right

    # The center is the mean of two edges, which gives the factor 0.7; the height is their difference, which gives 1.4.
    bearing_sigma = 0.7 * x_sigma_px * rad_per_column + np.where(is_at_left & is_at_right, 0.25 * width_rad, 0.0)
    depression_sigma = np.hypot(y_sigma_px, np.where(is_at_side, 0.5, 0.1) * skew_px) * rad_per_row
    depression_sigma += np.where(is_at_bottom, 0.5 * np.abs(waterline_depression), 0.0)
    log_size_sigma = np.hypot(1.4 * y_sigma_px, 0.25 * skew_px) / upright_height
    sigmas = np.empty_like(values)
    sigmas[:, BEARING] = np.hypot(bearing_sigma, noise.bearing_noise_rad)
    sigmas[:, DEPRESSION] = np.hypot(depression_sigma, noise.tilt_noise_rad)
    sigmas[:, LOG_SIZE] = np.where(is_at_side | is_at_top | is_at_bottom, np.inf, log_size_sigma)

    upright_sign = math.copysign(1, -camera.rotation[2, 1])
    truncated_side = (is_at_left.astype(np.float64) - is_at_right.astype(np.float64)) * upright_sign
    return BoxMeasurements(values, sigmas, width_rad, truncated_side, scores, buoy_sign)
