"""The camera measurement model: predict each track's bearing, depression, angular height and angular width."""

from typing import NamedTuple

import numpy as np

from marine_perception.geometry import sea_surface
from marine_perception.geometry.geodesy import ComplexArray, FloatArray
from marine_perception.tracking import imm
from marine_perception.tracking.sensors.camera_measurements import BEARING, DEPRESSION, LOG_SIZE, CameraMeasurements
from marine_perception.tracking.track_table import CAMERA, Rows, TrackTable

MAX_CAMERA_RANGE_M = 20_000.0

# Tuning values.
_MAX_LENGTH_TO_BEAM_RATIO = 8
_MIN_COURSE_SPEED_MPS = 0.5  # above this, the course substitutes for an unknown heading
_DEFAULT_ASPECT_RAD = 0.6
_WIDTH_TIMEOUT_S = 10
_RECENT_LOG_WIDTH_SIGMA = 0.25
_STALE_LOG_WIDTH_SIGMA = 0.5
_WIDTH_TO_DEPTH_RATIO = 5  # for a hull of unknown size; the depth is from its center to the visible waterline
_HULL_DEPTH_FRACTION = 0.7
_MAX_DEPTH_FRACTION = 0.7  # of the range
_BEARING_BIAS_WIDTH_FRACTION = 0.06
_MIN_DEPRESSION_BIAS_FRACTION = 0.03
_AIS_POSITION_SIGMA_M = 2
_AIS_POSITION_MARGIN_M = 3
_AIS_LOG_SIZE_SIGMA = 0.1  # a ship's silhouette changes as it turns
_MAX_BIAS_SIGMAS = 3


class MeasurementPrediction(NamedTuple):
    """The predicted camera measurement of each of N tracks."""

    values: FloatArray  # [N, 3] as in CameraMeasurements
    jacobian: FloatArray  # [N, 3, STATE_SIZE]
    variance: FloatArray  # [N, 3] from the state's covariance
    noise_variance: FloatArray  # [N, 3] from heave and the hull's shape
    width_rad: FloatArray  # [N] NaN if unknown
    log_width_sigma: FloatArray  # [N]
    max_width_rad: FloatArray  # [N]
    antenna_sigma_rad: FloatArray  # [N] of the AIS antenna's position on the hull
    excess_bias_rad: FloatArray  # [N] the bearing bias from the AIS position, beyond what the pose errors explain


def compute_apparent_size(table: TrackTable, rows: Rows, offset: ComplexArray) -> tuple[FloatArray, FloatArray]:
    """Return each hull's angular width (rad) and its half extent along the line of sight (m), NaN if unknown.

    `offset` [N] is from the observer to the hull's center, in meters.
    """
    length_m = table.length_m[rows]
    beam_m = np.fmax(table.beam_m[rows], length_m / _MAX_LENGTH_TO_BEAM_RATIO)
    velocity = table.velocity[rows]
    heading_rad = table.heading_rad[rows]
    uses_course = np.isnan(heading_rad) & (np.abs(velocity) > _MIN_COURSE_SPEED_MPS)
    aspect_rad = np.where(uses_course, np.angle(velocity), heading_rad) - np.angle(offset)
    aspect_rad[np.isnan(aspect_rad)] = _DEFAULT_ASPECT_RAD
    cosine = np.abs(np.cos(aspect_rad))
    sine = np.abs(np.sin(aspect_rad))
    width_m = np.hypot(length_m * sine, beam_m * cosine)
    depth_m = np.hypot(length_m * cosine, beam_m * sine) / 2
    return 2 * np.arctan2(width_m / 2, np.abs(offset)), depth_m


def predict_measurements(
    table: TrackTable, rows: Rows, estimate: imm.GaussianState, measurements: CameraMeasurements
) -> MeasurementPrediction:
    """Linearize the measurement model at `estimate`, the state of `rows`, for the camera pose in `measurements`."""
    noise = measurements.noise
    mean = estimate.mean
    track_count = len(rows)
    offset = estimate.position + table.center_offset[rows] - measurements.origin
    offset[np.abs(offset) < 1] = 1
    range_m = np.abs(offset)

    is_recent = measurements.stamp - table.update_stamp[rows, CAMERA] < _WIDTH_TIMEOUT_S
    width_rad = table.width_rad[rows]
    max_width_rad = width_rad
    depth_fraction = np.fmax(width_rad, 0) / _WIDTH_TO_DEPTH_RATIO  # the visible waterline is the hull's near side
    position_sigma_rad = np.zeros(track_count)
    has_ais = table.mmsi[rows] >= 0
    if has_ais.any():
        hull_width_rad, depth_m = compute_apparent_size(table, rows, offset)
        has_dimensions = np.isfinite(hull_width_rad)
        width_rad = np.where(has_dimensions & ~(is_recent & np.isfinite(width_rad)), hull_width_rad, width_rad)
        max_width_rad = np.fmax(hull_width_rad, width_rad)
        depth_fraction = np.where(has_dimensions, _HULL_DEPTH_FRACTION * depth_m / range_m, depth_fraction)
        position_sigma_m = np.hypot(table.center_sigma_m[rows], noise.position_m + _AIS_POSITION_SIGMA_M)
        position_sigma_rad = np.where(has_ais, position_sigma_m / range_m, 0.0)
    waterline_range_m = range_m * (1 - np.minimum(depth_fraction, _MAX_DEPTH_FRACTION))
    flat_depression = measurements.height_m / waterline_range_m

    # The bias states are in units of these standard deviations.
    target_bearing_sigma = np.hypot(_BEARING_BIAS_WIDTH_FRACTION * np.fmax(width_rad, 0), position_sigma_rad)
    bearing_bias_sigma = np.hypot(target_bearing_sigma, noise.bearing_bias_rad)
    target_depression_sigma = flat_depression * (_MIN_DEPRESSION_BIAS_FRACTION + depth_fraction + position_sigma_rad)
    depression_bias_sigma = np.hypot(target_depression_sigma, noise.tilt_bias_rad)
    bearing_bias_rad = bearing_bias_sigma * mean[:, imm.BEARING_BIAS]

    values = np.empty((track_count, 3))
    values[:, BEARING] = np.angle(offset) + bearing_bias_rad
    values[:, DEPRESSION] = sea_surface.range_to_depression(waterline_range_m, measurements.height_m)
    values[:, DEPRESSION] += depression_bias_sigma * mean[:, imm.DEPRESSION_BIAS]
    values[:, LOG_SIZE] = mean[:, imm.LOG_HEIGHT] - np.log(range_m)

    jacobian = np.zeros((track_count, 3, imm.STATE_SIZE))
    log_range_gradient = offset / (range_m * range_m)
    curvature_depression = waterline_range_m / (2 * sea_surface.OPTICAL_EARTH_RADIUS_M)
    position_gradients = imm.view_as_complex(jacobian)[..., 0]
    position_gradients[:, BEARING] = 1j * log_range_gradient
    position_gradients[:, DEPRESSION] = -log_range_gradient * np.maximum(flat_depression - curvature_depression, 0)
    position_gradients[:, LOG_SIZE] = -log_range_gradient
    jacobian[:, BEARING, imm.BEARING_BIAS] = bearing_bias_sigma
    jacobian[:, DEPRESSION, imm.DEPRESSION_BIAS] = depression_bias_sigma
    jacobian[:, LOG_SIZE, imm.LOG_HEIGHT] = 1

    noise_variance = np.zeros((track_count, 3))
    noise_variance[:, DEPRESSION] = np.square(noise.heave_m / waterline_range_m)
    noise_variance[:, LOG_SIZE] = np.square(depth_fraction) + np.where(has_ais, np.square(_AIS_LOG_SIZE_SIGMA), 0.0)
    pose_sigma_rad = np.hypot(noise.bearing_bias_rad, (noise.position_m + _AIS_POSITION_MARGIN_M) / range_m)
    return MeasurementPrediction(
        values=values,
        jacobian=jacobian,
        variance=((jacobian @ estimate.covariance) * jacobian).sum(axis=2),
        noise_variance=noise_variance,
        width_rad=width_rad,
        log_width_sigma=np.where(is_recent, _RECENT_LOG_WIDTH_SIGMA, _STALE_LOG_WIDTH_SIGMA),
        max_width_rad=max_width_rad,
        antenna_sigma_rad=table.center_sigma_m[rows] / range_m,
        excess_bias_rad=np.where(has_ais, np.abs(bearing_bias_rad) - _MAX_BIAS_SIGMAS * pose_sigma_rad, 0.0),
    )
