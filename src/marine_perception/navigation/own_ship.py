"""Own-ship state estimation. A short history gives the pose at the timestamp of each measurement.

Positions and velocities are complex numbers, east + i·north, in the map frame of a LocalProjection.
"""

import cmath
import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple

from marine_perception.geometry.geodesy import LocalProjection
from marine_perception.geometry.rotations import compass_to_yaw
from marine_perception.navigation.angle_series import AngleSeries, count_expired_stamps
from marine_perception.navigation.reports import Attitude, Fix, GroundVelocity, Heading, TurnRate

HISTORY_S = 30.0
DEAD_RECKONING_TIMEOUT_S = 60.0

# Kalman filter. Standard deviations and variances are per horizontal axis.
_DEFAULT_FIX_SIGMA_M = 2.0
_MIN_FIX_SIGMA_M = 0.05  # RTK
_VELOCITY_SIGMA_MPS = 0.15
_INITIAL_VELOCITY_VARIANCE_M2_S2 = 25.0
_PROCESS_NOISE_MPS_PER_SQRT_S = 0.3  # random walk of the velocity
_MAX_VELOCITY_AGE_S = 1.0  # an older velocity report is ignored
_MAX_STATIONARY_SPEED_MPS = 0.5  # a slower report without a course counts as zero velocity
_VELOCITY_RETENTION_S = 2.0  # a filter reset keeps a velocity estimate that is more recent than this

# Validation of fixes.
_UNSET_COORDINATE_TOLERANCE_DEG = 1e-7
_FIX_SOURCE_TIMEOUT_S = 2.0  # after this, a fix with another frame_id is accepted
_GATE_MARGIN_M = 30.0
_GATE_POSITION_SIGMAS = 5
_GATE_SPEED_MARGIN_MPS = 15.0
_GATE_VELOCITY_SIGMAS = 4
_JUMP_MIN_FIX_COUNT = 5  # consistent fixes outside the gate that confirm a position jump
_JUMP_MIN_DURATION_S = 2.0
_JUMP_MAX_SPEED_MPS = 40.0  # between two fixes that count as consistent

# Error model of the interpolated orientation.
_INS_LATENCY_SIGMA_S = 0.005
_COMPASS_LATENCY_SIGMA_S = 0.1
_TILT_ACCELERATION_RAD_S2 = 0.1
_YAW_ACCELERATION_RAD_S2 = 0.02


@dataclass(frozen=True, slots=True)
class PositionEstimate:
    """The GNSS antenna's position (m) and velocity (m/s) in the map frame. Before the first fix it is relative."""

    position: complex
    velocity: complex
    local_rotation_scale: complex  # see LocalProjection
    sigma_m: float  # per horizontal axis
    fix_age_s: float  # infinite before the first fix

    @property
    def is_georeferenced(self) -> bool:
        """Whether the last fix is recent enough to compare `position` with geodetic positions, such as from AIS."""
        return self.fix_age_s < DEAD_RECKONING_TIMEOUT_S


@dataclass(frozen=True, slots=True)
class Orientation:
    """The body frame's orientation in local east-north-up. The sigmas cover only latency and interpolation errors."""

    yaw_rad: float
    yaw_sigma_rad: float
    roll_pitch_rad: tuple[float, float] | None  # None if only a compass is available
    tilt_sigma_rad: float  # of roll and pitch


class _State(NamedTuple):
    position: complex
    velocity: complex


class _Covariance(NamedTuple):
    """The covariance of position (m) and velocity (m/s), which is the same for both horizontal axes."""

    position: float
    cross: float
    velocity: float


class OwnShipHistory:
    """Filters fixes with a constant-velocity Kalman filter and interpolates attitude. Owns the map projection."""

    def __init__(self, attitude_timeout_s: float) -> None:
        """Use an attitude, heading or turn rate for at most `attitude_timeout_s` before and after its stamp."""
        self.projection: LocalProjection | None = None
        self.attitudes = AngleSeries(HISTORY_S)  # yaw, roll, pitch
        self.headings = AngleSeries(HISTORY_S)  # as yaw
        self.last_fix: Fix | None = None
        self.rejected_fix: tuple[float, str] | None = None  # the stamp of the last rejected fix, and the reason
        self.reset_count = 0  # filter resets: at the first fix, after a timeout and after a position jump
        self._attitude_timeout_s = attitude_timeout_s
        self._last_turn_rate: TurnRate | None = None
        self._stamps: list[float] = []
        self._states: list[_State] = []
        self._covariance = _Covariance(0.0, 0.0, _INITIAL_VELOCITY_VARIANCE_M2_S2)
        self._local_rotation_scale = 1 + 0j
        self._fix_sigma_m = 0.0
        self._outliers: list[tuple[float, complex]] = []  # stamp and position of consecutive fixes outside the gate

    @property
    def position(self) -> complex:
        """The latest filtered position in the map frame."""
        return self._states[-1].position if self._states else 0j

    @property
    def fix_stamp(self) -> float:
        """The stamp of the last accepted fix; negative infinity before the first."""
        return self.last_fix.stamp if self.last_fix else -math.inf

    def add_report(self, report: Fix | Attitude | Heading | GroundVelocity | TurnRate) -> None:
        """Update the history with `report`, whose values must be finite."""
        if isinstance(report, Attitude):
            self.attitudes.add_sample(report.stamp, (report.yaw_rad, report.roll_rad, report.pitch_rad))
        elif isinstance(report, Heading):
            self.headings.add_sample(report.stamp, (compass_to_yaw(report.heading_deg),))
        elif isinstance(report, TurnRate):
            self._last_turn_rate = report
        elif isinstance(report, Fix):
            self._add_fix(report)
        elif report.course_deg is not None:
            self._add_velocity(report.stamp, cmath.rect(report.speed_mps, compass_to_yaw(report.course_deg)))
        elif report.speed_mps < _MAX_STATIONARY_SPEED_MPS:
            self._add_velocity(report.stamp, 0j)

    def interpolate_position(self, stamp: float) -> PositionEstimate:
        """Return the estimate at `stamp`, by dead reckoning from the next filter state, or else from the last."""
        if not self._stamps:
            return PositionEstimate(0j, 0j, 1 + 0j, 0.0, math.inf)
        index = min(bisect_left(self._stamps, stamp), len(self._stamps) - 1)
        position, velocity = self._states[index]
        position += velocity * (stamp - self._stamps[index])
        fix_age_s = abs(stamp - self.fix_stamp) if stamp < self._stamps[0] else max(stamp - self.fix_stamp, 0.0)
        drift_sigma_m = min(fix_age_s, DEAD_RECKONING_TIMEOUT_S) ** 1.5 * _PROCESS_NOISE_MPS_PER_SQRT_S / 2
        sigma_m = math.hypot(self._fix_sigma_m, drift_sigma_m)
        return PositionEstimate(position, velocity, self._local_rotation_scale, sigma_m, fix_age_s)

    def interpolate_orientation(self, stamp: float) -> Orientation | None:
        """Return the orientation at `stamp` from the INS, else from the compass without roll and pitch, else None."""
        return self._interpolate_attitude(stamp) or self._interpolate_heading(stamp)

    def recenter_projection(self) -> tuple[LocalProjection, LocalProjection]:
        """Move the origin of the map projection to own ship. Returns the old and the new projection."""
        old_projection = self.projection
        assert old_projection is not None, "recenter_projection requires a fix"
        latitude_deg, longitude_deg = old_projection.to_geodetic(self.position)
        new_projection = LocalProjection(float(latitude_deg), float(longitude_deg))
        positions, _ = new_projection.project(*old_projection.to_geodetic([state.position for state in self._states]))
        self._states = [
            _State(position, state.velocity / self._local_rotation_scale)
            for position, state in zip(positions.tolist(), self._states, strict=True)
        ]
        self.projection = new_projection
        self._local_rotation_scale = 1 + 0j
        self._outliers = []
        return old_projection, new_projection

    def _interpolate_attitude(self, stamp: float) -> Orientation | None:
        attitude = self.attitudes.interpolate_angles(stamp, self._attitude_timeout_s)
        if attitude is None:
            return None
        yaw_rad, roll_rad, pitch_rad = attitude.angles_rad
        yaw_rate, roll_rate, pitch_rate = attitude.rates_rad_s
        tilt_rate = math.hypot(roll_rate, pitch_rate)
        yaw_sigma_rad = _YAW_ACCELERATION_RAD_S2 * attitude.error_factor_s2 + _INS_LATENCY_SIGMA_S * abs(yaw_rate)
        tilt_sigma_rad = _TILT_ACCELERATION_RAD_S2 * attitude.error_factor_s2 + _INS_LATENCY_SIGMA_S * tilt_rate
        return Orientation(yaw_rad, yaw_sigma_rad, (roll_rad, pitch_rad), tilt_sigma_rad)

    def _interpolate_heading(self, stamp: float) -> Orientation | None:
        heading = self.headings.interpolate_angles(stamp, self._attitude_timeout_s)
        if heading is None:
            return None
        (yaw_rad,) = heading.angles_rad
        (yaw_rate,) = heading.rates_rad_s
        turn_rate = self._last_turn_rate
        if turn_rate and abs(stamp - turn_rate.stamp) < self._attitude_timeout_s:
            # Extrapolate with the measured rate of turn instead of the rate between two headings.
            extrapolation_s = max(stamp - self.headings.stamps[-1], 0.0)
            yaw_rad += (-math.radians(turn_rate.turn_rate_deg_s) - yaw_rate) * extrapolation_s
        yaw_sigma_rad = _YAW_ACCELERATION_RAD_S2 * heading.error_factor_s2 + _COMPASS_LATENCY_SIGMA_S * abs(yaw_rate)
        return Orientation(yaw_rad, yaw_sigma_rad, None, 0.0)

    def _add_fix(self, fix: Fix) -> None:
        if max(abs(fix.latitude_deg), abs(fix.longitude_deg)) < _UNSET_COORDINATE_TOLERANCE_DEG:
            self.rejected_fix = fix.stamp, "the position is 0°, 0°, the default of an unset message"
            return
        # Receivers differ in antenna position, so one that sets frame_id is used until it times out.
        is_other_source = self.last_fix and self.last_fix.frame_id and fix.frame_id != self.last_fix.frame_id
        if fix.stamp <= self.fix_stamp + (_FIX_SOURCE_TIMEOUT_S if is_other_source else 0):
            return
        self.projection = self.projection or LocalProjection(fix.latitude_deg, fix.longitude_deg)
        position, local_rotation_scale = map(complex, self.projection.project(fix.latitude_deg, fix.longitude_deg))
        sigma_m = max(fix.sigma_m or _DEFAULT_FIX_SIGMA_M, _MIN_FIX_SIGMA_M)
        elapsed_s = fix.stamp - self.fix_stamp
        innovation = position - self.interpolate_position(fix.stamp).position
        is_timed_out = elapsed_s >= DEAD_RECKONING_TIMEOUT_S
        if not is_timed_out and abs(innovation) < self._compute_gate_radius_m(sigma_m, elapsed_s):
            self._update_filter(fix.stamp, innovation, sigma_m**2, is_velocity=False)
        elif is_timed_out or self._confirm_jump(fix.stamp, position):
            self._reset_filter(fix.stamp, position, local_rotation_scale, sigma_m)
        else:
            self.rejected_fix = fix.stamp, f"the position jumped by {abs(innovation):.0f} m"
            return
        self.last_fix = fix
        self._local_rotation_scale = local_rotation_scale
        self._fix_sigma_m = sigma_m
        self._outliers = []

    def _compute_gate_radius_m(self, sigma_m: float, elapsed_s: float) -> float:
        """Return the largest valid innovation of a fix with error `sigma_m`, `elapsed_s` after the last fix."""
        position_margin_m = _GATE_MARGIN_M + _GATE_POSITION_SIGMAS * (sigma_m + self._fix_sigma_m)
        speed_margin_mps = _GATE_SPEED_MARGIN_MPS + _GATE_VELOCITY_SIGMAS * self._covariance.velocity**0.5
        return position_margin_m + speed_margin_mps * elapsed_s

    def _confirm_jump(self, stamp: float, position: complex) -> bool:
        """Record a fix outside the gate, and return whether enough consistent ones have confirmed the new position."""
        if self._outliers:
            last_stamp, last_position = self._outliers[-1]
            if abs(position - last_position) > _GATE_MARGIN_M + _JUMP_MAX_SPEED_MPS * abs(stamp - last_stamp):
                self._outliers = []
        self._outliers.append((stamp, position))
        first_stamp, _ = self._outliers[0]
        return len(self._outliers) >= _JUMP_MIN_FIX_COUNT and stamp - first_stamp >= _JUMP_MIN_DURATION_S

    def _reset_filter(self, stamp: float, position: complex, local_rotation_scale: complex, sigma_m: float) -> None:
        velocity = 0j
        if self._stamps and abs(stamp - self._stamps[-1]) < _VELOCITY_RETENTION_S:
            velocity = self._states[-1].velocity * local_rotation_scale / self._local_rotation_scale
        self._stamps = [stamp]
        self._states = [_State(position, velocity)]
        self._covariance = _Covariance(sigma_m**2, 0.0, _INITIAL_VELOCITY_VARIANCE_M2_S2)
        self.reset_count += 1

    def _add_velocity(self, stamp: float, local_velocity: complex) -> None:
        if not self._stamps:
            self._stamps = [stamp]
            self._states = [_State(0j, local_velocity)]
        elif stamp > self._stamps[-1] - _MAX_VELOCITY_AGE_S:
            innovation = local_velocity * self._local_rotation_scale - self._states[-1].velocity
            self._update_filter(stamp, innovation, _VELOCITY_SIGMA_MPS**2, is_velocity=True)

    def _update_filter(
        self, stamp: float, innovation: complex, measurement_variance: float, *, is_velocity: bool
    ) -> None:
        """Predict to `stamp`, and update with the `innovation` of a position or, if `is_velocity`, a velocity."""
        step_s = max(stamp - self._stamps[-1], 0.0)
        prior = _predict_covariance(self._covariance, step_s)
        # The column of the prior covariance that belongs to the measured quantity.
        position_covariance = prior.cross if is_velocity else prior.position
        velocity_covariance = prior.velocity if is_velocity else prior.cross
        innovation_variance = (prior.velocity if is_velocity else prior.position) + measurement_variance
        self._covariance = _Covariance(
            position=prior.position - position_covariance**2 / innovation_variance,
            cross=prior.cross - position_covariance * velocity_covariance / innovation_variance,
            velocity=prior.velocity - velocity_covariance**2 / innovation_variance,
        )
        position, velocity = self._states[-1]
        state = _State(
            position=position + velocity * step_s + innovation * position_covariance / innovation_variance,
            velocity=velocity + innovation * velocity_covariance / innovation_variance,
        )
        if step_s == 0:
            self._states[-1] = state
            return
        self._stamps.append(stamp)
        self._states.append(state)
        expired_count = count_expired_stamps(self._stamps, stamp, HISTORY_S)
        del self._stamps[:expired_count]
        del self._states[:expired_count]


def _predict_covariance(covariance: _Covariance, step_s: float) -> _Covariance:
    """Propagate `covariance` by `step_s` with the continuous white-noise acceleration model."""
    position, cross, velocity = covariance
    process_variance = _PROCESS_NOISE_MPS_PER_SQRT_S**2 * step_s
    return _Covariance(
        position=position + step_s * (2 * cross + step_s * (velocity + process_variance / 3)),
        cross=cross + step_s * (velocity + process_variance / 2),
        velocity=velocity + process_variance,
    )
