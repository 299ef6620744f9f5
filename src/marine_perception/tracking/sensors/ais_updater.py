"""Update and initiate tracks from AIS reports. The MMSI selects candidate tracks, and the position gates them."""

import cmath
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from marine_perception.geometry.geodesy import ComplexArray, FloatArray, LocalProjection
from marine_perception.geometry.rotations import compass_to_yaw
from marine_perception.navigation.reports import KNOT_MPS, AisClass, AisDimensions, AisReport
from marine_perception.tracking import imm
from marine_perception.tracking.ais_history import update_ais_history
from marine_perception.tracking.track_table import AIS, Rows, TrackTable

# From ITU-R M.1371 and M.585.
_SLOW_INTERVAL_S = 180.0
_ANCHORED_OR_MOORED_STATUSES = (1, 5)
_DISTRESS_DEVICE_PREFIXES = ("970", "972", "974")
_STATION_TYPE_PREFIXES = ("99", "98", "111", "00", "0", "8")  # the country code (MID) follows
_MIN_COUNTRY_CODE = 201
_MAX_COUNTRY_CODE = 775

# Tuning values for timing.
_MAX_INTERVAL_S = 600.0
_INTERVAL_DECAY = 0.7  # per report
_STATION_TIMEOUT_S = 3600.0
_DUPLICATE_WINDOW_S = 0.3  # a repeater or a second receiver delivers the same report again

# Tuning values for the measurement noise.
_TIMING_SIGMA_S = 0.7  # reports are stamped to the second, and often on arrival
_HIGH_ACCURACY_SIGMA_M = 2.0
_LOW_ACCURACY_SIGMA_M = 4.0
_LONG_RANGE_SIGMA_M = 100.0
_COURSE_SIGMA_RAD = math.radians(1.0)
_SPEED_SIGMA_MPS = 0.08
_LONG_RANGE_SPEED_SIGMA_MPS = 0.4
_TURN_RATE_SIGMA_RAD_S = 0.004
_TURN_RATE_SIGMA_FRACTION = 0.3  # the reported rate is the heading's, not the course's
_MAX_SPEED_WITHOUT_COURSE_MPS = 0.3
_MIN_COURSE_SPEED_MPS = 1
_CLASS_A_CENTER_SIGMA_M = 25.0
_CLASS_B_CENTER_SIGMA_M = 4.0

# Tuning values for initiation and gating.
_INITIAL_POSITION_VARIANCE_M2 = 1e6
_INITIAL_SPEED_SIGMA_MPS = 10.0
_MIN_GATE_RADIUS_M = 60
_GATE_LATENCY_S = 5
_LONG_RANGE_GATE_MARGIN_M = 400
_MIN_CONFLICT_HIT_COUNT = 2
_MIN_RELOCATION_HIT_COUNT = 3


@dataclass(slots=True)
class AisStationRecord:
    """The static data and the tracks of one MMSI."""

    last_receive_stamp: float
    station_class: AisClass | None = None
    name: str | None = None
    ship_type: int | None = None
    hull: AisDimensions | None = None
    length_m: float | None = None
    beam_m: float | None = None
    is_virtual: bool = False
    rows: list[int] = field(default_factory=list)
    last_id: int = 0  # reused if the track is deleted and the station reports again
    last_position_stamp: float = -math.inf


def is_invalid_mmsi(mmsi: int) -> bool:
    """Return whether `mmsi` is a factory default, or has no valid country code under ITU-R M.585."""
    digits = f"{mmsi:09d}"
    if digits == "123456789" or len(set(digits)) == 1:
        return True
    if digits.startswith(_DISTRESS_DEVICE_PREFIXES):
        return False
    start = next((len(prefix) for prefix in _STATION_TYPE_PREFIXES if digits.startswith(prefix)), 0)
    return not _MIN_COUNTRY_CODE <= int(digits[start : start + 3]) <= _MAX_COUNTRY_CODE


def get_nominal_interval_s(report: AisReport, station_class: AisClass | None) -> float:
    """Return the maximum reporting interval of ITU-R M.1371 for `station_class` at the report's speed and status."""
    speed_knots = (report.speed_mps or 0.0) / KNOT_MPS
    if report.long_range or speed_knots < 2 or (report.status in _ANCHORED_OR_MOORED_STATUSES and speed_knots <= 3):
        return _SLOW_INTERVAL_S
    if station_class is not AisClass.A:
        return 30.0
    if speed_knots <= 14:
        return 10.0
    return 6.0 if speed_knots <= 23 else 2.0


class AisUpdater:
    """Keep a record of each AIS station, and apply its reports to the track table."""

    def __init__(self, table: TrackTable, maneuver_weights: Mapping[str, FloatArray]) -> None:
        self._table = table
        self._maneuver_weights = maneuver_weights
        self.stations: dict[int, AisStationRecord] = {}

    def update_tracks(
        self, reports: Sequence[AisReport], projection: LocalProjection | None
    ) -> Iterator[tuple[Rows, FloatArray]]:
        """Apply time-ordered `reports` in batches of distinct MMSIs. Yield each batch's rows and stamps after it.

        `projection` may be None only if no report has a position.
        """
        batches: list[list[AisReport]] = []
        report_counts: dict[int, int] = {}
        for report in reports:
            station = self._update_station(report)
            if report.latitude_deg is None or station.station_class in (AisClass.BASE_STATION, AisClass.AIRCRAFT):
                continue
            batch_index = report_counts.get(report.mmsi, 0)
            report_counts[report.mmsi] = batch_index + 1
            if batch_index == len(batches):
                batches.append([])
            batches[batch_index].append(report)
        for batch in batches:
            assert projection is not None
            yield self._apply_position_reports(batch, projection)

    def prune_stations(self, now: float, max_count: int) -> None:
        """Delete the timed-out stations that have no track, or all without a track if there are over `max_count`."""
        cutoff = now - _STATION_TIMEOUT_S if len(self.stations) <= max_count else math.inf
        for mmsi in [mmsi for mmsi, station in self.stations.items() if station.last_receive_stamp < cutoff]:
            if not self._refresh_rows(mmsi):
                del self.stations[mmsi]

    def _refresh_rows(self, mmsi: int) -> list[int]:
        """Remove deleted tracks from the station's list of rows, and return that list."""
        station = self.stations[mmsi]
        station.rows = [row for row in station.rows if self._table.is_active[row] and self._table.mmsi[row] == mmsi]
        return station.rows

    def _update_station(self, report: AisReport) -> AisStationRecord:
        if report.mmsi not in self.stations:
            self.stations[report.mmsi] = AisStationRecord(report.stamp)
        station = self.stations[report.mmsi]
        station.last_receive_stamp = report.stamp
        station.station_class = report.station or station.station_class
        if not (report.name or report.hull or report.ship_type or report.length_m or report.virtual):
            return station
        station.name = report.name or station.name
        station.ship_type = report.ship_type or station.ship_type
        station.is_virtual = report.virtual
        station.length_m = report.length_m or station.length_m
        station.beam_m = report.beam_m or station.beam_m
        hull = report.hull
        if hull and hull.to_bow_m + hull.to_stern_m > 0:
            station.hull = hull
            station.length_m = hull.to_bow_m + hull.to_stern_m
            station.beam_m = hull.to_port_m + hull.to_starboard_m or station.beam_m
        for row in self._refresh_rows(report.mmsi):
            self._copy_static_data(row, report.mmsi, station)
        return station

    def _apply_position_reports(self, reports: list[AisReport], projection: LocalProjection) -> tuple[Rows, FloatArray]:
        table = self._table
        values = np.array([self._extract_values(report) for report in reports], np.float64)
        stamps, latitudes_deg, longitudes_deg, speeds_mps, courses_rad, turn_rates_rad_s, sigmas_m = values.T
        points, rotation_scales = projection.project(latitudes_deg, longitudes_deg)
        rows = np.array(
            list(map(self._associate_report, reports, points.tolist(), np.abs(rotation_scales).tolist())), np.intp
        )
        is_new = rows < 0
        if is_new.any():
            position_covariance = np.eye(2)[None] * _INITIAL_POSITION_VARIANCE_M2
            prior = imm.initialize_state(points[is_new], position_covariance, _INITIAL_SPEED_SIGMA_MPS)
            rows[is_new] = table.add_tracks(prior, stamps[is_new])
        is_unique = np.abs(stamps - table.update_stamp[rows, AIS]) > _DUPLICATE_WINDOW_S
        if is_unique.any():
            state, lag_s = table.predict_states(rows[is_unique], stamps[is_unique])
            estimate = imm.retrodict_state(imm.combine_modes(state), lag_s)
            columns = points, rotation_scales, speeds_mps, courses_rad, turn_rates_rad_s, sigmas_m
            measurement = _build_measurement(estimate, *(column[is_unique] for column in columns))
            table.set_state(rows[is_unique], imm.update(state, measurement, lag_s), stamps[is_unique] + lag_s)
        update_ais_history(table, self._maneuver_weights, rows, stamps, speeds_mps, courses_rad)
        output_rows = list(map(self._update_track_attributes, rows.tolist(), reports, rotation_scales.tolist()))
        return np.array(output_rows, np.intp), stamps

    def _extract_values(self, report: AisReport) -> tuple[float | None, ...]:
        is_aid = self.stations[report.mmsi].station_class is AisClass.AID_TO_NAVIGATION
        short_range_sigma_m = _HIGH_ACCURACY_SIGMA_M if report.accurate else _LOW_ACCURACY_SIGMA_M
        return (
            report.stamp,
            report.latitude_deg,
            report.longitude_deg,
            0.0 if is_aid else report.speed_mps,
            None if report.course_deg is None else compass_to_yaw(report.course_deg),
            # Many transponders without a rate sensor always send 0.
            -math.radians(report.turn_rate_deg_s) if report.turn_rate_deg_s else None,
            _LONG_RANGE_SIGMA_M if report.long_range else short_range_sigma_m,
        )

    def _associate_report(self, report: AisReport, point: complex, map_scale: float) -> int:
        """Return the row with the report's MMSI that is nearest to `point` relative to its gate, or -1."""
        table = self._table
        best_row = -1
        best_gate_fraction = 1.0
        for row in self._refresh_rows(report.mmsi):
            velocity = complex(table.velocity[row])
            residual = point - complex(table.position[row]) - velocity * (report.stamp - table.stamp[row])
            distance_m = abs(residual) / map_scale
            gap_s = abs(report.stamp - float(table.update_stamp[row, AIS]))
            speed_mps = max(abs(velocity) / map_scale, report.speed_mps or 0.0)
            position_variance = float(table.covariance[row, 0, imm.EAST, imm.EAST]) / map_scale**2
            speed_margin_mps = 3 * math.sqrt(table.covariance[row, 0, imm.EAST_RATE, imm.EAST_RATE]) / map_scale
            maneuver_margin_mps = min(gap_s / 2, 2 * speed_mps + gap_s / 100)
            gate_radius_m = _MIN_GATE_RADIUS_M + _GATE_LATENCY_S * speed_mps + 3 * math.sqrt(position_variance)
            if report.long_range:
                gate_radius_m += _LONG_RANGE_GATE_MARGIN_M
            gate_radius_m += gap_s * (1 + speed_margin_mps + maneuver_margin_mps)
            if distance_m < best_gate_fraction * gate_radius_m:
                best_row = row
                best_gate_fraction = distance_m / gate_radius_m
        return best_row

    def _update_track_attributes(self, row: int, report: AisReport, rotation_scale: complex) -> int:
        """Store the report's non-kinematic data and update the track's status. Return the row to output for it."""
        table = self._table
        station = self.stations[report.mmsi]
        if table.mmsi[row] < 0:
            self._refresh_rows(report.mmsi).append(row)
            table.mmsi[row] = report.mmsi
            self._copy_static_data(row, report.mmsi, station)
        if report.stamp - table.update_stamp[row, AIS] > _DUPLICATE_WINDOW_S:
            table.update_stamp[row, AIS] = report.stamp
            table.hit_count[row] += 1
            self._update_interval(row, report, station)
            table.attributes[row]["heading_deg"] = report.heading_deg
            if report.heading_deg is None:
                table.heading_rad[row] = math.nan
            else:
                table.heading_rad[row] = compass_to_yaw(report.heading_deg) + cmath.phase(rotation_scale)
            self._update_antenna_offset(row, station)
        if table.id[row] == 0:
            return self._resolve_mmsi_conflict(row, station)
        station.last_id = int(table.id[row])
        return row

    def _update_interval(self, row: int, report: AisReport, station: AisStationRecord) -> None:
        """Use the observed gaps as well as the nominal interval, since a shore network downsamples reports."""
        gap_s = report.stamp - station.last_position_stamp
        observed_s = 0.0
        if gap_s < _STATION_TIMEOUT_S:
            observed_s = min(max(gap_s / 2, _INTERVAL_DECAY * self._table.ais_interval_s[row]), _MAX_INTERVAL_S)
        self._table.ais_interval_s[row] = max(get_nominal_interval_s(report, station.station_class), observed_s)
        station.last_position_stamp = report.stamp

    def _resolve_mmsi_conflict(self, row: int, station: AisStationRecord) -> int:
        """Decide whether a tentative track is an outlier, a second vessel with the MMSI, or the corrected position."""
        table = self._table
        confirmed_rows = [other_row for other_row in station.rows if table.id[other_row]]
        if not confirmed_rows:
            table.id[row] = station.last_id
        elif table.hit_count[row] < _MIN_CONFLICT_HIT_COUNT:
            return confirmed_rows[0]
        elif all(table.update_stamp[other_row, AIS] < table.creation_stamp[row] for other_row in confirmed_rows):
            if table.hit_count[row] < _MIN_RELOCATION_HIT_COUNT:
                return confirmed_rows[0]
            if len(confirmed_rows) == 1:
                table.id[row] = table.id[confirmed_rows[0]]
                table.delete_tracks(np.array(confirmed_rows))
        table.confirm_tracks(np.array([row]))
        station.last_id = int(table.id[row])
        return row

    def _copy_static_data(self, row: int, mmsi: int, station: AisStationRecord) -> None:
        table = self._table
        table.length_m[row] = station.length_m or math.nan
        table.beam_m[row] = station.beam_m or math.nan
        table.is_virtual[row] = station.is_virtual
        physical_label = "aid_to_navigation" if station.station_class is AisClass.AID_TO_NAVIGATION else "ship"
        table.attributes[row].update(
            label="virtual_aid" if station.is_virtual else physical_label,
            mmsi=mmsi,
            mmsi_doubtful=is_invalid_mmsi(mmsi),
            name=station.name,
            ship_type=station.ship_type,
            length_m=station.length_m,
            beam_m=station.beam_m,
        )
        self._update_antenna_offset(row, station)

    def _update_antenna_offset(self, row: int, station: AisStationRecord) -> None:
        table = self._table
        heading_rad = float(table.heading_rad[row])
        velocity = complex(table.velocity[row])
        if math.isnan(heading_rad) and abs(velocity) > _MIN_COURSE_SPEED_MPS:
            heading_rad = cmath.phase(velocity)
        has_heading = not math.isnan(heading_rad)
        body_offset = 0j
        if hull := station.hull:
            body_offset = complex(hull.to_bow_m - hull.to_stern_m, hull.to_port_m - hull.to_starboard_m) / 2
            sigma_m = abs(body_offset) * (0.05 if has_heading else 0.7)
        elif station.length_m:
            sigma_m = station.length_m / 4
        else:
            sigma_m = (
                _CLASS_A_CENTER_SIGMA_M if station.station_class in (AisClass.A, None) else _CLASS_B_CENTER_SIGMA_M
            )
        table.center_offset[row] = body_offset * cmath.rect(1, heading_rad) if has_heading else 0j
        table.center_sigma_m[row] = sigma_m


def _build_measurement(
    estimate: imm.GaussianState,
    points: ComplexArray,
    rotation_scales: ComplexArray,
    speeds_mps: FloatArray,
    courses_rad: FloatArray,
    turn_rates_rad_s: FloatArray,
    sigmas_m: FloatArray,
) -> imm.Measurement:
    """Build a measurement of position, velocity and turn rate from N reports. NaN marks a value that is missing."""
    count = len(points)
    map_scale = np.abs(rotation_scales)
    has_course = np.isfinite(courses_rad)
    has_velocity = (speeds_mps < _MAX_SPEED_WITHOUT_COURSE_MPS) | (has_course & np.isfinite(speeds_mps))
    speeds = np.where(has_velocity, speeds_mps, 0.0) * map_scale
    direction = rotation_scales / map_scale * np.exp(1j * np.where(has_course, courses_rad, 0.0))
    velocities = np.where(has_course, speeds * direction, 0.0)
    has_turn_rate = np.isfinite(turn_rates_rad_s) & (speeds > _MIN_COURSE_SPEED_MPS)
    turn_rates_rad_s = np.where(has_turn_rate, turn_rates_rad_s, 0.0)

    residual = np.empty((count, 6))  # the sixth column aligns the rows for the complex view
    kinematic_residual = imm.view_as_complex(residual)
    kinematic_residual[:, 0] = points - estimate.position
    kinematic_residual[:, 1] = np.where(has_velocity, velocities - estimate.velocity, 0.0)
    residual[:, 4] = np.where(has_turn_rate, turn_rates_rad_s - estimate.mean[:, imm.TURN_RATE], 0.0)

    jacobian = np.zeros((count, 5, imm.STATE_SIZE))
    jacobian[:, 0, imm.EAST] = 1
    jacobian[:, 1, imm.NORTH] = 1
    jacobian[has_velocity, 2, imm.EAST_RATE] = 1
    jacobian[has_velocity, 3, imm.NORTH_RATE] = 1
    jacobian[has_turn_rate, 4, imm.TURN_RATE] = 1

    position_sigma = sigmas_m * map_scale
    speed_sigma = np.where(sigmas_m >= _LONG_RANGE_SIGMA_M, _LONG_RANGE_SPEED_SIGMA_MPS, _SPEED_SIGMA_MPS) * map_scale
    speed_sigma += np.where(has_course, 0.0, speeds)
    noise = np.zeros((count, 5, 5))
    noise[:, :2, :2] = imm.build_covariance(
        direction, np.hypot(position_sigma, _TIMING_SIGMA_S * speeds), position_sigma
    )
    noise[:, 2:4, 2:4] = imm.build_covariance(direction, speed_sigma, np.hypot(speed_sigma, _COURSE_SIGMA_RAD * speeds))
    noise[:, 4, 4] = (_TURN_RATE_SIGMA_RAD_S + _TURN_RATE_SIGMA_FRACTION * np.abs(turn_rates_rad_s)) ** 2
    return imm.Measurement(residual[:, :5], jacobian, noise)
