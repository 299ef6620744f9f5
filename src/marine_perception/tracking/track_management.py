"""Delete timed-out and rejected tracks, merge duplicates, and limit the number of tracks."""

import numpy as np

from marine_perception.geometry.cpa import compute_cpa
from marine_perception.geometry.geodesy import ComplexArray, FloatArray
from marine_perception.tracking import imm
from marine_perception.tracking.association import solve_assignment
from marine_perception.tracking.risk import compute_risk_distance_m
from marine_perception.tracking.sensors.camera_prediction import MAX_CAMERA_RANGE_M, compute_apparent_size
from marine_perception.tracking.track_table import AIS, CAMERA, RADAR, Mask, Rows, TrackTable

# Tuning values for timeouts.
_SOURCE_TIMEOUT_S = np.array([20.0, 2.0, 8.0])  # by source; longer for AIS if the station reports less often
_STALE_AIS_INTERVAL_COUNT = 3
_LOST_AIS_INTERVAL_COUNT = 6
_MIN_AIS_DELETION_TIMEOUT_S = 120.0
_MAX_OCCLUSION_S = 120.0
_TENTATIVE_TIMEOUT_S = 3.0

# Tuning values for merging.
_MERGE_GATE = 13.3  # χ² with four degrees of freedom, at 99%
_LOST_ASSOCIATION_TIMEOUT_S = 3.0
_COARSE_GATE_RAD = 0.2
_COARSE_GATE_M = 100
_MIN_POSITION_SIGMA_M = 5
_MIN_VELOCITY_SIGMA_MPS = 0.3
_LOG_WIDTH_SIGMA = 0.45
_CLASS_MISMATCH_PENALTY = 6.0


def get_active_sources(table: TrackTable, rows: Rows, now: FloatArray | float) -> Mask:
    """Return which of SOURCES [N, 3] have updated each track within their timeout."""
    age_s = np.reshape(now, (-1, 1)) - table.update_stamp[rows]
    is_active = age_s <= _SOURCE_TIMEOUT_S
    is_active[:, AIS] |= age_s[:, AIS] <= _STALE_AIS_INTERVAL_COUNT * table.ais_interval_s[rows]
    return is_active


def delete_timed_out_tracks(table: TrackTable, now: float, coast_s: float) -> None:
    """Delete the tracks whose sources have all timed out. A confirmed track without AIS coasts for `coast_s`."""
    rows = table.get_active_rows()
    age_s = np.abs(now - table.update_stamp[rows])
    ais_timeout_s = np.maximum(_LOST_AIS_INTERVAL_COUNT * table.ais_interval_s[rows], _MIN_AIS_DELETION_TIMEOUT_S)
    sensor_age_s = np.minimum(age_s[:, CAMERA], age_s[:, RADAR])
    is_occluded = (now - table.occlusion_stamp[rows] < coast_s) & (sensor_age_s < _MAX_OCCLUSION_S)
    tentative_timeout_s = np.where(age_s[:, RADAR] < coast_s, _SOURCE_TIMEOUT_S[RADAR], _TENTATIVE_TIMEOUT_S)
    sensor_timeout_s = np.where(table.id[rows] > 0, coast_s, tentative_timeout_s)
    is_retained = (age_s[:, AIS] <= ais_timeout_s) | (sensor_age_s <= sensor_timeout_s) | is_occluded
    if not is_retained.all():
        table.delete_tracks(rows[~is_retained])


def delete_rejected_tracks(table: TrackTable) -> None:
    """Delete the tentative tracks whose score is below 0."""
    table.delete_tracks((table.is_active & (table.score < 0) & (table.mmsi < 0)).nonzero()[0])


def enforce_track_limit(
    table: TrackTable, max_tracks: int, now: float, own_state: tuple[complex, complex] | None
) -> int:
    """Delete the lowest-priority tracks beyond `max_tracks`, and return their number.

    Priority is collision risk if `own_state`, own ship's position and velocity, is given, and recency otherwise.
    """
    rows = table.get_active_rows()
    excess_count = len(rows) - max_tracks
    if excess_count <= 0:
        return 0
    if own_state is None:
        rank = now - table.update_stamp[rows].max(axis=1)
    else:
        offset = table.extrapolate_centers(rows, now) - own_state[0]
        rank = compute_risk_distance_m(np.abs(offset), *compute_cpa(offset, table.velocity[rows] - own_state[1]))
    # Tentative tracks compete for a quarter of the rows, so that a new, near target can still be confirmed.
    tentative = (~table.is_confirmed[rows]).nonzero()[0]
    max_tentative_count = max(max_tracks // 4, 1)
    rank[tentative[np.argsort(rank[tentative], kind="stable")[max_tentative_count:]]] = np.inf
    table.delete_tracks(rows[np.argsort(rank, kind="stable")[-excess_count:]])
    return excess_count


def merge_duplicate_tracks(
    table: TrackTable, now: float, own_state: tuple[complex, complex], is_georeferenced: bool
) -> None:
    """Merge each confirmed track without AIS with a consistent track that no sensor has updated since its creation.

    The other track is the same vessel's AIS track, or its track from before a gap. The lower id is kept.
    `own_state` is own ship's position and velocity. AIS tracks are candidates only if `is_georeferenced`.
    """
    rows = table.get_active_rows()
    rows = rows[(table.id[rows] > 0) & ~table.is_virtual[rows] & (is_georeferenced | (table.mmsi[rows] < 0))]
    sensor_rows = rows[(table.mmsi[rows] < 0) & table.is_confirmed[rows]]
    if not len(sensor_rows):
        return
    sensor_stamp = table.update_stamp[rows, CAMERA:].max(axis=1)
    offset = table.extrapolate_centers(rows, now) - own_state[0]
    is_candidate = (table.mmsi[rows] >= 0) | (sensor_stamp < table.creation_stamp[sensor_rows].max())
    is_candidate &= np.abs(offset) < 2 * MAX_CAMERA_RANGE_M
    rows = rows[is_candidate]
    sensor_stamp = sensor_stamp[is_candidate]
    offset = offset[is_candidate]

    sensor_offset = table.extrapolate_centers(sensor_rows, now) - own_state[0]
    separation_rad = np.abs(np.angle(sensor_offset[:, None] * np.conj(offset)))
    is_disjoint_in_time = sensor_stamp < table.creation_stamp[sensor_rows, None]
    # An AIS track that has lost its detections to another track, or shares them, is merged within half the gate.
    is_overlapping = separation_rad < table.width_rad[rows] / 3
    has_lost_association = (table.mmsi[rows] >= 0) & (
        (now - sensor_stamp > _LOST_ASSOCIATION_TIMEOUT_S) | is_overlapping
    )
    is_in_coarse_gate = separation_rad < _COARSE_GATE_RAD + _COARSE_GATE_M / (np.abs(offset) + 1)
    first, second = ((is_disjoint_in_time | has_lost_association) & is_in_coarse_gate).nonzero()
    if not len(first):
        return
    score = _score_track_pairs(table, sensor_rows[first], rows[second], now, own_state)
    pairs = solve_assignment(first, second, score - np.where(is_disjoint_in_time[first, second], 0.0, _MERGE_GATE / 2))
    for sensor_row, other_row in zip(sensor_rows[first[pairs]].tolist(), rows[second[pairs]].tolist(), strict=True):
        if not (table.is_active[sensor_row] and table.is_active[other_row]):
            continue
        if table.mmsi[other_row] >= 0:
            _merge_tracks(table, kept_row=other_row, deleted_row=sensor_row)
        else:
            _merge_tracks(table, kept_row=sensor_row, deleted_row=other_row)


def _score_track_pairs(
    table: TrackTable, first_rows: Rows, second_rows: Rows, now: float, own_state: tuple[complex, complex]
) -> FloatArray:
    """Return the gate minus each pair's squared Mahalanobis distance in log range, bearing, their rates and width."""
    rows, pair_indices = np.unique(np.append(first_rows, second_rows), return_inverse=True)
    estimate = table.compute_estimate(rows, now)
    offset: ComplexArray = estimate.position + table.center_offset[rows] - own_state[0]
    offset[np.abs(offset) < 1] = 1
    log_polar_rate = (estimate.velocity - own_state[1]) / offset
    covariance = imm.transform_covariance(estimate.covariance[:, :4, :4], 1 / offset, -log_polar_rate / offset)
    extent_sigma_m = np.hypot(table.center_sigma_m[rows], _MIN_POSITION_SIGMA_M + np.fmax(table.length_m[rows], 0) / 6)
    covariance[:, [0, 1], [0, 1]] += np.square(extent_sigma_m / np.abs(offset))[:, None]
    covariance[:, [2, 3], [2, 3]] += np.square(_MIN_VELOCITY_SIGMA_MPS / np.abs(offset))[:, None]

    first, second = pair_indices.reshape(2, -1)
    differences = np.log(offset[first] / offset[second]), log_polar_rate[first] - log_polar_rate[second]
    difference = np.stack(differences, axis=1).view(np.float64)
    pair_covariance = covariance[first] + covariance[second]
    squared_distance = (difference * np.linalg.solve(pair_covariance, difference[..., None])[..., 0]).sum(axis=1)
    hull_width_rad = compute_apparent_size(table, rows, offset)[0]
    width_rad = np.where(np.isnan(hull_width_rad), table.width_rad[rows], hull_width_rad)
    squared_distance += np.fmax(np.square(np.log(width_rad[first] / width_rad[second]) / _LOG_WIDTH_SIGMA), 0)
    squared_distance[table.buoy_score[first_rows] * table.buoy_score[second_rows] < 0] += _CLASS_MISMATCH_PENALTY
    return _MERGE_GATE - squared_distance


def _merge_tracks(table: TrackTable, kept_row: int, deleted_row: int) -> None:
    for column in (table.id, table.creation_stamp):
        column[kept_row] = min(column[kept_row], column[deleted_row])
    if table.mmsi[kept_row] >= 0:
        for column in (table.width_rad, table.buoy_score, table.radar_number):
            column[kept_row] = column[deleted_row]
    table.update_stamp[kept_row] = np.maximum(table.update_stamp[kept_row], table.update_stamp[deleted_row])
    table.alarm[kept_row] |= table.alarm[deleted_row]
    table.attributes[kept_row] = table.attributes[deleted_row] | table.attributes[kept_row]
    table.delete_tracks(np.array([deleted_row]))
