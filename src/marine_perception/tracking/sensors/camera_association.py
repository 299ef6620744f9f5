"""Gate camera measurements against tracks, score the pairs against clutter, and assign them."""

from typing import NamedTuple

import numpy as np

from marine_perception.geometry.geodesy import FloatArray
from marine_perception.geometry.rotations import wrap_angle
from marine_perception.tracking.association import Indices, solve_assignment
from marine_perception.tracking.sensors.camera_measurements import BEARING, DEPRESSION, CameraMeasurements
from marine_perception.tracking.sensors.camera_prediction import MeasurementPrediction
from marine_perception.tracking.track_table import CAMERA, Rows, TrackTable

# Tuning values.
_COARSE_GATE_SIGMAS = 4
_GATE = np.array([16.0, 30.0, np.inf])  # squared sigmas; a box's height is too noisy to reject a pair
# The logarithm of the extent of clutter in bearing (rad), depression and log size, each divided by √2π.
_LOG_CLUTTER_EXTENT = np.log(np.array([1.5, 0.05, 2.5]) / np.sqrt(2 * np.pi))
_MIN_CLUTTER_COUNT = 0.05
_CONTINUITY_TIMEOUT_S = 5.0
_OUTLIER_SQUARED_SIGMAS = 4
_AMBIGUOUS_LOG_RATIO = 2
# Terms of the log-likelihood ratio.
_CLASS_MISMATCH_PENALTY = 1.5
_CONFIRMED_BONUS = 1.0
_CONTINUOUS_BONUS = 4.0
_CONTINUOUS_TRUNCATED_BONUS = 8.0
_SAME_IMAGE_TRACK_BONUS = 10.0


class Association(NamedTuple):
    """The K assigned pairs."""

    track_indices: Indices  # [K] into the candidate rows
    measurement_indices: Indices  # [K]
    residual: FloatArray  # [K, 3]
    variance: FloatArray  # [K, 3] of the measurement; infinite for a value that was not measured
    log_ratio: FloatArray  # [K] log-likelihood ratio against clutter


def associate_measurements(
    table: TrackTable, rows: Rows, prediction: MeasurementPrediction, measurements: CameraMeasurements
) -> Association:
    """Assign `measurements` to the tracks `rows`, whose predicted measurements are `prediction`."""
    bearing_difference = wrap_angle(measurements.values[:, BEARING] - prediction.values[:, BEARING, None])
    box_margin_rad = np.fmax(measurements.width_rad, 0) / 2 + _COARSE_GATE_SIGMAS * measurements.sigmas[:, BEARING]
    track_margin_rad = _COARSE_GATE_SIGMAS * np.sqrt(prediction.variance[:, BEARING])
    track_margin_rad += np.fmax(prediction.max_width_rad, 0) / 2
    tracks, boxes = (np.abs(bearing_difference) < track_margin_rad[:, None] + box_margin_rad).nonzero()
    pair_rows = rows[tracks]

    width_rad = measurements.width_rad[boxes]
    truncated_side = measurements.truncated_side[boxes]
    is_truncated = truncated_side != 0
    expected_width_rad = np.where(is_truncated, prediction.max_width_rad[tracks], prediction.width_rad[tracks])
    # If the image border or another hull hides part of the target, the box's center is offset from the hull's.
    center_offset_rad = np.fmax(expected_width_rad - width_rad, 0) / 2
    residual = measurements.values[boxes] - prediction.values[tracks]
    residual[:, BEARING] = bearing_difference[tracks, boxes] + truncated_side * center_offset_rad
    truncation_sigma_rad = np.where(is_truncated, 0.25 * np.fmax(np.fmax(width_rad, expected_width_rad), 0), 0.0)
    variance = np.square(measurements.sigmas[boxes]) + prediction.noise_variance[tracks]
    variance[:, BEARING] += np.square(0.5 * center_offset_rad + truncation_sigma_rad)
    # The waterline of a truncated hull is measured far from its center.
    variance[:, DEPRESSION] += np.square(0.3 * truncated_side * center_offset_rad)

    # On acquisition, the box's width bounds the unknown position of the AIS antenna on the hull.
    is_acquisition = measurements.stamp - table.update_stamp[pair_rows, CAMERA] >= _CONTINUITY_TIMEOUT_S
    antenna_variance = np.fmax(np.square(prediction.antenna_sigma_rad[tracks]) - np.square(width_rad / 3), 0)
    antenna_variance = np.where(is_acquisition & ~is_truncated, antenna_variance, 0.0)
    innovation_variance = variance + prediction.variance[tracks]
    bearing_variance = innovation_variance[:, BEARING]
    min_bearing_variance = np.minimum(bearing_variance, variance[:, BEARING] + measurements.noise.bearing_bias_rad**2)
    innovation_variance[:, BEARING] = np.maximum(bearing_variance - antenna_variance, min_bearing_variance)

    squared_distance = residual * residual / innovation_variance
    log_peak_ratio = np.where(
        np.isfinite(innovation_variance), _LOG_CLUTTER_EXTENT - np.log(innovation_variance) / 2, 0
    )
    log_peak_ratio[:, DEPRESSION:] = np.maximum(log_peak_ratio[:, DEPRESSION:], 0)
    log_ratio = (log_peak_ratio - _compute_student_t_cost(squared_distance)).sum(axis=1)
    log_ratio -= np.log(measurements.clutter_count + _MIN_CLUTTER_COUNT)

    log_width_sigma = prediction.log_width_sigma[tracks] + measurements.sigmas[boxes, BEARING] / width_rad
    width_error = np.log(width_rad / expected_width_rad) / log_width_sigma
    width_error[is_truncated & (width_error < 1)] = np.nan
    log_ratio += np.where(np.isnan(width_error), 0, 1 - _compute_student_t_cost(width_error * width_error))
    log_ratio[measurements.buoy_sign[boxes] * table.buoy_score[pair_rows] < 0] -= _CLASS_MISMATCH_PENALTY

    is_confirmed = table.is_confirmed[pair_rows]
    continuity_bonus = np.where(is_truncated, _CONTINUOUS_TRUNCATED_BONUS, _CONTINUOUS_BONUS)
    bonus = np.where(is_confirmed, np.where(is_acquisition, _CONFIRMED_BONUS, continuity_bonus), 0.0)
    is_in_gate = (squared_distance < _GATE).all(axis=1)
    if measurements.image_track_ids is not None:
        image_track_ids = measurements.image_track_ids[boxes]
        is_same_object = (image_track_ids > 0) & (image_track_ids == table.image_track_id[pair_rows])
        log_ratio[is_same_object] = np.maximum(log_ratio[is_same_object], 0) + _SAME_IMAGE_TRACK_BONUS
        is_in_gate |= is_same_object
    pairs = solve_assignment(tracks, boxes, np.where(is_in_gate, log_ratio + bonus, 0))

    # A large innovation is more likely an outlier than a maneuver, so it is down-weighted.
    variance = variance[pairs] * np.maximum(squared_distance[pairs] / _OUTLIER_SQUARED_SIGMAS, 1)
    # So is a probable false detection, which would otherwise capture a confirmed track with a large covariance.
    clutter_weight = np.where(is_confirmed[pairs], np.exp(_AMBIGUOUS_LOG_RATIO - log_ratio[pairs]), 0.0)
    variance += prediction.variance[tracks[pairs]] * clutter_weight[:, None]
    return Association(tracks[pairs], boxes[pairs], residual[pairs], variance, log_ratio[pairs])


def _compute_student_t_cost(squared_distance: FloatArray) -> FloatArray:
    """Return the negative log-likelihood, up to a constant, of Student's t with 5 degrees of freedom."""
    return 3 * np.log1p(squared_distance / 5)
