"""Update and initiate tracks from radar and lidar contacts."""

import cmath
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marine_perception.geometry.geodesy import ComplexArray, FloatArray
from marine_perception.geometry.rotations import compass_to_yaw
from marine_perception.navigation.reports import RadarContact
from marine_perception.tracking import imm
from marine_perception.tracking.association import Indices, solve_assignment
from marine_perception.tracking.parameters import FusionParameters
from marine_perception.tracking.pose import Pose
from marine_perception.tracking.track_table import RADAR, Mask, Rows, TrackTable

# Tuning values.
_GATE = 16.0  # squared Mahalanobis distance
_COARSE_GATE_SIGMAS = 4
_COARSE_GATE_SPEED_MPS = 25
_NEIGHBOR_COUNT = 4
_REPORTED_VELOCITY_SIGMA_MPS = 1.0
_CONFIRMATION_LOG_RATIO = 25.0  # the accumulated log-likelihood ratio that equals a track score of 1
_MIN_HIT_LOG_RATIO = 0.5
_CONFIRMED_BONUS = 4.0
_SAME_NUMBER_BONUS = 10.0
_MIN_CLUTTER_PER_M2 = 2e-6
_CLUTTER_RADIUS_M = 150.0
_CLUTTER_SCAN_COUNT = 12
_MULTIPATH_HALF_WIDTH_M = 25.0
_MAX_MULTIPATH_RANGE_M = 160.0  # only a near hull reflects strongly enough for a second return
_MIN_MULTIPATH_RANGE_RATIO = 1.6


@dataclass(frozen=True)
class RadarScan:
    """The contacts of one timestamp, in the map frame."""

    stamp: float
    origin: complex  # of the sensor
    points: ComplexArray  # [D]
    range_sigma_m: float
    bearing_sigma_rad: float
    extent_m: float = 3.0  # standard deviation of a contact's position on a hull
    detection_probability: float = 0.9
    max_range_m: float = 0.0  # within this, a track without a contact is missed; 0 if the scan is not a full sweep
    numbers: NDArray[np.int64] | None = None  # [D] a tracking radar's target numbers, -1 for none
    velocities: ComplexArray | None = None  # [D] over ground, NaN for none


def build_scan(contacts: Sequence[RadarContact], pose: Pose, parameters: FusionParameters) -> RadarScan | None:
    """Transform `contacts` of one timestamp to the map frame. Return None if all need a heading and `pose` has none."""
    points = []
    numbers = []
    velocities = []
    rotation_scale = pose.antenna.local_rotation_scale
    for contact in contacts:
        azimuth_rad = compass_to_yaw(contact.bearing_deg)
        if contact.relative:
            if pose.orientation is None:
                continue
            azimuth_rad += pose.orientation.yaw_rad - math.pi / 2
        points.append(pose.position + rotation_scale * cmath.rect(contact.range_m, azimuth_rad))
        numbers.append(-1 if contact.number is None else contact.number)
        if contact.speed_mps is None or contact.course_deg is None or not pose.antenna.is_georeferenced:
            velocities.append(complex(math.nan))
        else:
            velocities.append(rotation_scale * cmath.rect(contact.speed_mps, compass_to_yaw(contact.course_deg)))
    if not points:
        return None
    is_untracked = max(numbers) < 0
    is_sweep = is_untracked and len(contacts) > 1
    return RadarScan(
        stamp=contacts[0].stamp,
        origin=pose.position,
        points=np.array(points),
        range_sigma_m=parameters.radar_range_sigma_m,
        bearing_sigma_rad=math.radians(parameters.radar_bearing_sigma_deg),
        max_range_m=max(contact.range_m for contact in contacts) if is_sweep else 0.0,
        numbers=None if is_untracked else np.array(numbers),
        velocities=np.array(velocities),
    )


class RadarUpdater:
    """Apply one sensor's scans, and estimate its clutter density from the unassociated contacts."""

    def __init__(self, table: TrackTable) -> None:
        self._table = table
        self._clutter_history: deque[ComplexArray] = deque(maxlen=_CLUTTER_SCAN_COUNT)

    def update_tracks(self, scan: RadarScan, rows: Rows) -> Rows:
        """Update the candidate `rows`, initiate tracks from the other contacts, and return the rows that got one."""
        table = self._table
        offset = scan.points - scan.origin
        range_m = np.maximum(np.abs(offset), 1e-3)
        cross_range_sigma_m = np.hypot(scan.bearing_sigma_rad * range_m, scan.extent_m)
        noise = imm.build_covariance(offset / range_m, np.hypot(scan.range_sigma_m, scan.extent_m), cross_range_sigma_m)
        rows = rows[~table.is_virtual[rows]]
        centers = table.extrapolate_centers(rows, scan.stamp)

        track_indices, contact_indices = self._associate_and_update(scan, noise, rows, centers)
        radar_stamp = table.update_stamp[rows, RADAR]
        is_missed = np.abs(centers - scan.origin) < scan.max_range_m
        is_missed &= (radar_stamp >= table.creation_stamp[rows]) & (radar_stamp != scan.stamp)
        is_missed[track_indices] = False
        table.update_score(rows[is_missed], math.log(1 - scan.detection_probability) / _CONFIRMATION_LOG_RATIO)

        is_unassociated = np.ones(len(offset), bool)
        is_unassociated[contact_indices] = False
        if is_unassociated.any() and len(contact_indices) and scan.numbers is None:
            distance_m = _find_nearest(scan.points[contact_indices], scan.points[is_unassociated], 1)[0][:, 0]
            is_unassociated[is_unassociated] = distance_m > 2 * scan.extent_m
        if scan.max_range_m:
            self._clutter_history.append(scan.points[is_unassociated] if len(rows) else scan.points[:0])
        rows = rows[track_indices]
        if is_unassociated.any():
            rows = np.append(rows, self._initiate_tracks(scan, noise, is_unassociated))
            contact_indices = np.append(contact_indices, is_unassociated.nonzero()[0])

        table.update_stamp[rows, RADAR] = np.maximum(table.update_stamp[rows, RADAR], scan.stamp)
        table.hit_count[rows] += 1
        if scan.numbers is not None:
            table.radar_number[rows] = scan.numbers[contact_indices]
            # The radar's own tracker has already confirmed a numbered target.
            numbered_rows = rows[(scan.numbers[contact_indices] >= 0) & (table.mmsi[rows] < 0)]
            table.update_score(numbered_rows, 1.0)
            table.confirm_tracks(numbered_rows)
        return rows

    def _initiate_tracks(self, scan: RadarScan, noise: FloatArray, is_selected: Mask) -> Rows:
        state = imm.initialize_state(scan.points[is_selected], noise[is_selected], imm.INITIAL_SPEED_SIGMA_MPS)
        if scan.velocities is not None:
            velocities = scan.velocities[is_selected]
            has_velocity = np.isfinite(velocities)
            imm.view_as_complex(state.mean)[has_velocity, :, 1] = velocities[has_velocity, None]
            state.covariance[has_velocity, :, 2:4, 2:4] = np.eye(2) * _REPORTED_VELOCITY_SIGMA_MPS**2
        return self._table.add_tracks(state, scan.stamp)

    def _estimate_clutter_per_m2(self, points: ComplexArray) -> FloatArray:
        neighbor_count = np.zeros(len(points))
        clutter = np.concatenate([points[:0], *self._clutter_history])
        if len(clutter):
            distance_m = _find_nearest(clutter, points, min(len(clutter), _CLUTTER_SCAN_COUNT))[0]
            # One neighbor may be the contact that initiated the track.
            neighbor_count = np.maximum((distance_m < _CLUTTER_RADIUS_M).sum(axis=1) - 1, 0)
        return _MIN_CLUTTER_PER_M2 + neighbor_count / (np.pi * _CLUTTER_RADIUS_M**2 * _CLUTTER_SCAN_COUNT)

    def _associate_and_update(
        self, scan: RadarScan, noise: FloatArray, rows: Rows, centers: ComplexArray
    ) -> tuple[Indices, Indices]:
        """Gate, assign and update. Return the pairs' indices into `rows` and into the contacts."""
        table = self._table
        if not len(rows) or not len(scan.points):
            return np.empty(0, np.intp), np.empty(0, np.intp)
        was_confirmed = table.is_confirmed[rows]
        distance_m, neighbors = _find_nearest(scan.points, centers, min(_NEIGHBOR_COUNT, len(scan.points)))
        hull_sigma_m = np.hypot(table.center_sigma_m[rows], np.fmax(table.length_m[rows], 0) / 5)
        track_radius_m = _COARSE_GATE_SIGMAS * (table.compute_position_sigma_m(rows) + hull_sigma_m)
        track_radius_m += _COARSE_GATE_SPEED_MPS * np.abs(scan.stamp - table.stamp[rows])
        contact_radius_m = _COARSE_GATE_SIGMAS * np.sqrt(noise[:, 0, 0] + noise[:, 1, 1])
        is_in_coarse_gate = distance_m < track_radius_m[:, None] + contact_radius_m[neighbors]
        candidates = is_in_coarse_gate.any(axis=1).nonzero()[0]
        tracks, neighbor_ranks = is_in_coarse_gate[candidates].nonzero()
        contacts = neighbors[candidates[tracks], neighbor_ranks]
        rows = rows[candidates]

        state, lag_s = table.predict_states(rows, scan.stamp)
        estimate = imm.retrodict_state(imm.combine_modes(state), lag_s)
        residual = scan.points[contacts] - (estimate.position + table.center_offset[rows])[tracks]
        noise = noise[contacts] + np.square(hull_sigma_m[candidates])[tracks, None, None] * np.eye(2)
        squared_distance, log_density = _evaluate_gaussian(residual, estimate.covariance[tracks, :2, :2] + noise)
        score = log_density - math.log(_MIN_CLUTTER_PER_M2)
        score[table.is_confirmed[rows][tracks]] += _CONFIRMED_BONUS
        score = np.where(squared_distance < _GATE, np.maximum(score, 1 / (1 + squared_distance)), 0)
        if scan.numbers is not None:
            numbers = scan.numbers[contacts]
            is_same_number = (numbers == table.radar_number[rows][tracks]) & (numbers >= 0)
            score[is_same_number & (squared_distance < 4 * _GATE)] += _SAME_NUMBER_BONUS

        pairs = solve_assignment(tracks, contacts, score)
        tracks = tracks[pairs]
        contacts = contacts[pairs]
        jacobian = np.broadcast_to(np.eye(2, imm.STATE_SIZE), (len(pairs), 2, imm.STATE_SIZE))
        measurement = imm.Measurement(residual[pairs].view(np.float64).reshape(-1, 2), jacobian, noise[pairs])
        posterior = imm.update(state.select_tracks(tracks), measurement, lag_s[tracks])
        table.set_state(rows[tracks], posterior, scan.stamp + lag_s[tracks])

        points = scan.points[contacts]
        log_ratio = log_density[pairs] - np.log(self._estimate_clutter_per_m2(points) / scan.detection_probability)
        is_multipath = _find_multipath_returns(
            scan.origin, points, ~was_confirmed[candidates[tracks]], centers[was_confirmed]
        )
        increment = np.maximum(log_ratio, _MIN_HIT_LOG_RATIO) / _CONFIRMATION_LOG_RATIO
        table.update_score(rows[tracks], np.where(is_multipath, 0.0, increment))
        return candidates[tracks], contacts


def _evaluate_gaussian(residual: ComplexArray, covariance: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the squared Mahalanobis distance and the log density of each `residual` [P] under [P, 2, 2]."""
    east_variance = covariance[:, 0, 0]
    cross_variance = covariance[:, 0, 1]
    north_variance = covariance[:, 1, 1]
    determinant = east_variance * north_variance - cross_variance * cross_variance
    east = residual.real
    north = residual.imag
    quadratic_form = north_variance * east * east - 2 * cross_variance * east * north + east_variance * north * north
    squared_distance = quadratic_form / determinant
    return squared_distance, -squared_distance / 2 - np.log(2 * np.pi * np.sqrt(determinant))


def _find_multipath_returns(origin: complex, points: ComplexArray, is_tentative: Mask, hulls: ComplexArray) -> Mask:
    """Return which `points` of tentative tracks are probably a multipath return behind one of the confirmed `hulls`."""
    reflectors = hulls[np.abs(hulls - origin) < _MAX_MULTIPATH_RANGE_M] - origin
    ratio = (points[is_tentative, None] - origin) / np.where(reflectors == 0, 1, reflectors)
    is_aligned = np.abs(np.angle(ratio)) < np.arctan2(_MULTIPATH_HALF_WIDTH_M, np.abs(reflectors))
    is_multipath = np.zeros(len(points), bool)
    is_multipath[is_tentative] = ((np.abs(ratio) > _MIN_MULTIPATH_RANGE_RATIO) & is_aligned).any(axis=1)
    return is_multipath


def _find_nearest(points: ComplexArray, queries: ComplexArray, count: int) -> tuple[FloatArray, Indices]:
    """Return the distances and indices [len(queries), count] of the `points` nearest to each query."""
    if len(points) <= count:
        return np.abs(queries[:, None] - points), np.tile(np.arange(len(points)), (len(queries), 1))
    from scipy.spatial import KDTree

    tree = KDTree(np.column_stack([points.real, points.imag]))
    return tree.query(np.column_stack([queries.real, queries.imag]), range(1, count + 1))
