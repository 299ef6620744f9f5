"""Update, score and initiate tracks from the measurements of one camera frame."""

import numpy as np

from marine_perception.geometry import sea_surface
from marine_perception.geometry.geodesy import FloatArray
from marine_perception.geometry.rotations import wrap_angle
from marine_perception.tracking import imm
from marine_perception.tracking.association import Indices
from marine_perception.tracking.sensors.camera_association import Association, associate_measurements
from marine_perception.tracking.sensors.camera_measurements import BEARING, DEPRESSION, LOG_SIZE, CameraMeasurements
from marine_perception.tracking.sensors.camera_prediction import (
    MAX_CAMERA_RANGE_M,
    MeasurementPrediction,
    predict_measurements,
)
from marine_perception.tracking.track_table import CAMERA, NEVER, Mask, Rows, TrackTable

# Tuning values for the update. Errors of the network and from waves are correlated between frames.
_BEARING_CORRELATION_TIME_S = 0.3
_DEPRESSION_CORRELATION_TIME_S = 1.5
_SIZE_CORRELATION_TIME_S = 0.7
_MIN_UPDATE_PERIOD_S = 0.02
_WIDTH_TIME_CONSTANT_S = 1.5
_CLASS_SCORE_DECAY = 0.98  # per detection
_FOV_MARGIN_RAD = 0.15
_FOV_MARGIN_M = 20

# Tuning values for the track score.
_MAX_SCORE_STEP = 0.4
_MISS_COST_FRACTION = 0.4  # of a hit's increment, so a target detected in a third of the frames is retained
_MIN_INITIAL_SCORE = 0.1
_INITIAL_MISS_COUNT = 2.5  # that a new track survives, if the score step is below _LOW_RATE_SCORE_STEP
_LOW_RATE_SCORE_STEP = 0.3
_RELIABLE_SIZE_PX = 12.0  # a smaller target is often missed
_CLUSTER_HALF_EXTENT = np.array([0.08, 0.04])  # in bearing (rad) and depression
_CLUSTER_NEIGHBOR_WEIGHT = 30.0  # a neighbor of similar position counts as this many uniformly distributed boxes
_MIN_CLUSTER_BOX_COUNT = 4

# Priors for initiation.
_BUOY_HEIGHT_M = 1.8
_BUOY_LOG_HEIGHT_SIGMA = 0.6
_BUOY_SPEED_SIGMA_MPS = 1.5
_SHIP_HEIGHT_M = 4.5
_SHIP_LOG_HEIGHT_SIGMA = 0.8
_RELATIVE_SPEED_SIGMA_MPS = 6.0  # includes own ship's unknown speed
_DEPRESSION_SIGMA_FRACTION = 0.08
_MAX_ELEVATION_SIGMAS = 4  # of a waterline above the horizontal
_RANGE_GRID_M = np.geomspace(2.0, MAX_CAMERA_RANGE_M, 128)
_LOG_RANGE_GRID = np.log(_RANGE_GRID_M)


def update_tracks(
    table: TrackTable, measurements: CameraMeasurements, rows: Rows, confirm_s: float
) -> tuple[Rows, Indices]:
    """Update the candidate `rows` from `measurements`, and initiate tracks from the unassociated ones.

    `confirm_s` is the duration of continuous detections that confirms a track.
    Returns the rows that received a measurement, and the index of that measurement for each.
    """
    rows = _select_rows_in_view(table, measurements, rows)
    score_step = min(measurements.period_s / max(confirm_s, 1e-3), _MAX_SCORE_STEP)
    updated_rows = rows[:0]
    measurement_indices = rows[:0]
    if len(rows):
        state, lag_s = table.predict_states(rows, measurements.stamp)
        prediction = predict_measurements(
            table, rows, imm.retrodict_state(imm.combine_modes(state), lag_s), measurements
        )
        is_diverged = prediction.excess_bias_rad > table.width_rad[rows] / 2
        if is_diverged.any():
            _reset_camera_association(table, rows[is_diverged])
            return update_tracks(table, measurements, rows, confirm_s)
        association = associate_measurements(table, rows, prediction, measurements)
        updated_rows = rows[association.track_indices]
        measurement_indices = association.measurement_indices
        if len(updated_rows):
            _update_states(table, updated_rows, state, lag_s, prediction, association, measurements)
            _score_hits(table, updated_rows, association, measurements, score_step)
        if len(updated_rows) < len(rows):
            _score_misses(table, rows, prediction, association, measurements, score_step)

    if len(measurement_indices) < len(measurements.values):
        unassociated = _find_unassociated(measurements, measurement_indices)
        if len(unassociated):
            new_rows = _initiate_tracks(table, measurements, unassociated)
            miss_budget = _INITIAL_MISS_COUNT * _MISS_COST_FRACTION * score_step
            table.score[new_rows] = max(_MIN_INITIAL_SCORE, miss_budget if score_step < _LOW_RATE_SCORE_STEP else 0.0)
            updated_rows = np.append(updated_rows, new_rows)
            measurement_indices = np.append(measurement_indices, unassociated)
    _update_attributes(table, updated_rows, measurements, measurement_indices)
    return updated_rows, measurement_indices


def _select_rows_in_view(table: TrackTable, measurements: CameraMeasurements, rows: Rows) -> Rows:
    offset = table.extrapolate_centers(rows, measurements.stamp) - measurements.origin
    range_m = np.abs(offset)
    is_selected = ((range_m < MAX_CAMERA_RANGE_M) | (table.mmsi[rows] < 0)) & ~table.is_virtual[rows]
    margin_rad = _FOV_MARGIN_RAD + np.fmax(table.length_m[rows], _FOV_MARGIN_M) / (range_m + 1)
    margin_rad += np.fmax(table.width_rad[rows], 0) / 2
    off_axis_rad = np.abs(wrap_angle(np.angle(offset) - measurements.axis_rad))
    return rows[is_selected & (off_axis_rad < measurements.half_fov_rad + margin_rad)]


def _update_states(
    table: TrackTable,
    rows: Rows,
    state: imm.ImmState,
    lag_s: FloatArray,
    prediction: MeasurementPrediction,
    association: Association,
    measurements: CameraMeasurements,
) -> None:
    """Update the associated `rows`. `state`, `lag_s` and `prediction` cover all the candidate rows."""
    tracks = association.track_indices
    correlation_time_s = _BEARING_CORRELATION_TIME_S, _DEPRESSION_CORRELATION_TIME_S, _SIZE_CORRELATION_TIME_S
    period_s = np.maximum(np.abs(measurements.stamp - table.update_stamp[rows, CAMERA]), _MIN_UPDATE_PERIOD_S)
    variance = association.variance * np.maximum(correlation_time_s / period_s[:, None], 1)
    measurement = _build_filter_measurement(association.residual, prediction.jacobian[tracks], variance)
    observer = measurements.origin, measurements.velocity
    posterior = imm.update(state.select_tracks(tracks), measurement, lag_s[tracks], observer)
    table.set_state(rows, posterior, measurements.stamp + lag_s[tracks])


def _build_filter_measurement(residual: FloatArray, jacobian: FloatArray, variance: FloatArray) -> imm.Measurement:
    is_measured = np.isfinite(variance)
    return imm.Measurement(
        np.where(is_measured, residual, 0.0),
        np.where(is_measured[..., None], jacobian, 0.0),
        np.where(is_measured, variance, 1)[..., None] * np.eye(3),
    )


def _score_hits(
    table: TrackTable, rows: Rows, association: Association, measurements: CameraMeasurements, score_step: float
) -> None:
    indices = association.measurement_indices
    clutter_odds = _estimate_relative_clutter_density(measurements, indices) * np.exp(-association.log_ratio)
    increment = score_step * np.minimum(2 * measurements.scores[indices], 1) / (1 + clutter_odds)
    table.update_score(rows, increment)


def _estimate_relative_clutter_density(measurements: CameraMeasurements, indices: Indices) -> FloatArray | float:
    """Return the density of boxes around each of `indices` relative to the frame's mean. Sun glitter is clustered."""
    if len(measurements.values) < _MIN_CLUSTER_BOX_COUNT:
        return 1.0
    separation = wrap_angle(measurements.values[indices, None, :LOG_SIZE] - measurements.values[:, :LOG_SIZE])
    neighbor_count = (np.abs(separation) < _CLUSTER_HALF_EXTENT).all(axis=2).sum(axis=1) - 1
    return 1 + _CLUSTER_NEIGHBOR_WEIGHT * neighbor_count / (measurements.clutter_count + 0.5)


def _score_misses(
    table: TrackTable,
    rows: Rows,
    prediction: MeasurementPrediction,
    association: Association,
    measurements: CameraMeasurements,
    score_step: float,
) -> None:
    """Penalize the tracks in view that received no measurement, except confirmed ones behind another hull."""
    off_axis_rad = np.abs(wrap_angle(prediction.values[:, BEARING] - measurements.axis_rad))
    has_camera_history = table.update_stamp[rows, CAMERA] >= table.creation_stamp[rows]
    is_missed = (off_axis_rad < measurements.half_fov_rad) & has_camera_history
    is_missed[association.track_indices] = False
    is_occluded = _find_occluded(prediction, measurements, association.measurement_indices) & table.is_confirmed[rows]
    table.occlusion_stamp[rows[is_occluded & is_missed]] = measurements.stamp
    is_missed &= ~is_occluded

    # A small target, or poor visibility, reduces the penalty of a confirmed track only.
    is_confirmed = table.is_confirmed[rows[is_missed]]
    area_rad2 = np.exp(prediction.values[is_missed, LOG_SIZE]) * prediction.width_rad[is_missed]
    size_px = np.sqrt(area_rad2) / measurements.pixel_rad
    size_weight = np.where(is_confirmed, np.fmax(np.minimum(size_px / _RELIABLE_SIZE_PX, 1) ** 2, 0.0), 1.0)
    visibility_weight = np.where(is_confirmed, measurements.miss_weight, 1.0)
    table.update_score(rows[is_missed], -_MISS_COST_FRACTION * score_step * size_weight * visibility_weight)


def _find_occluded(prediction: MeasurementPrediction, measurements: CameraMeasurements, indices: Indices) -> Mask:
    """Return which tracks overlap one of the measurements `indices` in bearing, and are not nearer than it."""
    values = measurements.values[indices]
    overlap_rad = (measurements.width_rad[indices] + np.fmax(prediction.width_rad, 0)[:, None]) / 2
    is_overlapping = np.abs(wrap_angle(prediction.values[:, BEARING, None] - values[:, BEARING])) < overlap_rad
    max_depression = values[:, DEPRESSION] + 3 * measurements.sigmas[indices, DEPRESSION]
    return np.any(is_overlapping & (prediction.values[:, DEPRESSION, None] < max_depression), axis=1)


def _reset_camera_association(table: TrackTable, rows: Rows) -> None:
    """Discard the camera states of AIS tracks whose associated boxes belong to another, now diverging vessel."""
    table.set_state(rows, imm.reset_camera_states(table.get_state(rows)), table.stamp[rows])
    table.width_rad[rows] = np.nan
    table.update_stamp[rows, CAMERA] = NEVER
    for row in rows.tolist():
        table.attributes[row].pop("sighting", None)


def _find_unassociated(measurements: CameraMeasurements, associated: Indices) -> Indices:
    """Return the measurements that may initiate a track: below the horizontal, and not inside an associated box."""
    values = measurements.values
    sigmas = measurements.sigmas
    min_depression = -_MAX_ELEVATION_SIGMAS * np.hypot(sigmas[:, DEPRESSION], measurements.noise.tilt_bias_rad)
    is_candidate = np.isfinite(sigmas[:, DEPRESSION]) & (values[:, DEPRESSION] > min_depression)
    is_candidate[associated] = False
    candidates = is_candidate.nonzero()[0]
    separation_rad = np.abs(wrap_angle(values[candidates, BEARING, None] - values[associated, BEARING]))
    depression_difference = values[candidates, DEPRESSION, None] - values[associated, DEPRESSION]
    is_nested = separation_rad < measurements.width_rad[associated] / 2
    is_nested &= depression_difference < 2 * sigmas[associated, DEPRESSION]
    is_nested &= depression_difference > -np.exp(values[associated, LOG_SIZE])
    return candidates[~is_nested.any(axis=1)]


def _initiate_tracks(table: TrackTable, measurements: CameraMeasurements, indices: Indices) -> Rows:
    """Create a track for each of `indices`, at the posterior mean log range given its depression and a height prior."""
    values = measurements.values[indices]
    sigmas = measurements.sigmas[indices]
    is_buoy = measurements.buoy_sign[indices] > 0
    log_height = np.log(np.where(is_buoy, _BUOY_HEIGHT_M, _SHIP_HEIGHT_M))
    log_height_sigma = np.where(is_buoy, _BUOY_LOG_HEIGHT_SIGMA, _SHIP_LOG_HEIGHT_SIGMA)
    grid_depressions = sea_surface.range_to_depression(_RANGE_GRID_M, measurements.height_m)
    depression_variance = sigmas[:, DEPRESSION, None] ** 2 + measurements.noise.tilt_bias_rad**2
    depression_variance = depression_variance + (_DEPRESSION_SIGMA_FRACTION * grid_depressions) ** 2
    cost = (values[:, DEPRESSION, None] - grid_depressions) ** 2 / depression_variance
    cost += (((values[:, LOG_SIZE] - log_height)[:, None] + _LOG_RANGE_GRID) / log_height_sigma[:, None]) ** 2
    likelihood = np.exp((cost.min(axis=1, keepdims=True) - cost) / 2)
    range_m = np.exp(likelihood @ _LOG_RANGE_GRID / likelihood.sum(axis=1))

    direction = np.exp(1j * values[:, BEARING])
    ground_speed_sigma_mps = np.where(is_buoy, _BUOY_SPEED_SIGMA_MPS, imm.INITIAL_SPEED_SIGMA_MPS)
    prior = imm.initialize_state(
        measurements.origin + range_m * direction,
        imm.build_covariance(direction, range_m, range_m),
        _RELATIVE_SPEED_SIGMA_MPS if table.is_relative else ground_speed_sigma_mps,
    )
    prior.mean[..., imm.LOG_HEIGHT] = log_height[:, None]
    prior.covariance[..., imm.LOG_HEIGHT, imm.LOG_HEIGHT] = np.square(log_height_sigma)[:, None]
    rows = table.add_tracks(prior, measurements.stamp)
    table.width_rad[rows] = measurements.width_rad[indices]

    prediction = predict_measurements(table, rows, imm.combine_modes(prior), measurements)
    residual = values - prediction.values
    residual[:, BEARING] = 0
    variance = sigmas * sigmas + prediction.noise_variance
    variance[:, BEARING] += np.square(0.5 * measurements.truncated_side[indices] * measurements.width_rad[indices])
    measurement = _build_filter_measurement(residual, prediction.jacobian, variance)
    posterior = imm.update(prior, measurement, np.zeros(len(rows)), (measurements.origin, measurements.velocity))
    table.set_state(rows, posterior, measurements.stamp)
    return rows


def _update_attributes(table: TrackTable, rows: Rows, measurements: CameraMeasurements, indices: Indices) -> None:
    previous_width_rad = table.width_rad[rows]
    measured_width_rad = measurements.width_rad[indices]
    gain = np.minimum(np.abs(measurements.stamp - table.update_stamp[rows, CAMERA]) / _WIDTH_TIME_CONSTANT_S, 1)
    width_rad = np.where(
        measurements.truncated_side[indices] != 0,
        np.fmax(previous_width_rad, measured_width_rad),
        previous_width_rad + gain * (measured_width_rad - previous_width_rad),
    )
    table.width_rad[rows] = np.where(np.isnan(previous_width_rad), measured_width_rad, width_rad)
    class_increment = measurements.buoy_sign[indices] * measurements.scores[indices]
    table.buoy_score[rows] = _CLASS_SCORE_DECAY * table.buoy_score[rows] + class_increment
    table.update_stamp[rows, CAMERA] = np.maximum(table.update_stamp[rows, CAMERA], measurements.stamp)
    table.hit_count[rows] += 1
    if measurements.image_track_ids is not None:
        table.image_track_id[rows] = measurements.image_track_ids[indices]
