"""Closed-form motion models: a vessel's horizontal trajectory, and its wave-induced roll, pitch and heave."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from marine_perception.geometry.geodesy import ComplexArray, FloatArray

GRAVITY_MPS2 = 9.81

_MIN_TURN_RATE_RADPS = 1e-6  # below this, a segment is integrated as a straight line
_TIME_TOLERANCE_S = 1e-9
_BASE_PERIODS_S = (5.5, 4.0, 6.5)  # roll, pitch, heave
_COMPONENT_PERIOD_RATIOS = (1.0, 1.45, 0.62)
_COMPONENT_WEIGHTS = np.array([0.6, 0.25, 0.15])


@dataclass(frozen=True)
class Maneuver:
    """An interval of constant turn rate and constant acceleration."""

    start_s: float
    duration_s: float
    turn_rate_radps: float = 0.0  # positive to port
    acceleration_mps2: float = 0.0


@dataclass(frozen=True)
class Kinematics:
    """The true state of a hull's center. Each field has the shape of the requested times."""

    east_m: FloatArray
    north_m: FloatArray
    yaw_rad: FloatArray  # heading and course, counterclockwise from east
    speed_mps: FloatArray
    turn_rate_radps: FloatArray
    acceleration_mps2: FloatArray

    @property
    def position_m(self) -> FloatArray:
        """East and north, [..., 2]."""
        return np.stack([self.east_m, self.north_m], axis=-1)

    @property
    def velocity_mps(self) -> FloatArray:
        """East and north, [..., 2]."""
        return np.stack([self.speed_mps * np.cos(self.yaw_rad), self.speed_mps * np.sin(self.yaw_rad)], axis=-1)

    @property
    def course_deg(self) -> FloatArray:
        """Clockwise from north."""
        return (90.0 - np.degrees(self.yaw_rad)) % 360.0


@dataclass(frozen=True)
class Motion:
    """A state at time 0, and `maneuvers` in time order without overlap. Outside them the velocity is constant."""

    east_m: float
    north_m: float
    yaw_rad: float = 0.0
    speed_mps: float = 0.0
    maneuvers: tuple[Maneuver, ...] = ()

    def compute_state(self, time_s: ArrayLike) -> Kinematics:
        """Compute the exact state at `time_s`, a scalar or an array."""
        time_s = np.asarray(time_s, float)
        start_times_s, positions, yaws, speeds, turn_rates, accelerations = self._segments
        index = np.maximum(np.searchsorted(start_times_s, time_s, side="right") - 1, 0)
        elapsed_s = time_s - start_times_s[index]
        turn_rate = turn_rates[index]
        acceleration = accelerations[index]
        displacement = _integrate_velocity(yaws[index], speeds[index], turn_rate, acceleration, elapsed_s)
        position = positions[index] + displacement
        yaw = yaws[index] + turn_rate * elapsed_s
        speed = speeds[index] + acceleration * elapsed_s
        return Kinematics(position.real, position.imag, yaw, speed, turn_rate, acceleration)

    @cached_property
    def _segments(self) -> tuple[NDArray, ...]:
        """Columns of each segment's start time, position (east + i north), yaw, speed, turn rate and acceleration."""
        segments = [(0.0, complex(self.east_m, self.north_m), self.yaw_rad, self.speed_mps, 0.0, 0.0)]
        for maneuver in self.maneuvers:
            for start_s, rates in (
                (maneuver.start_s, (maneuver.turn_rate_radps, maneuver.acceleration_mps2)),
                (maneuver.start_s + maneuver.duration_s, (0.0, 0.0)),
            ):
                previous_start_s, position, yaw, speed, turn_rate, acceleration = segments[-1]
                elapsed_s = start_s - previous_start_s
                if elapsed_s < -_TIME_TOLERANCE_S:
                    raise ValueError(
                        f"maneuvers must be in time order from 0 s and not overlap: {start_s} s follows"
                        f" {previous_start_s} s"
                    )
                position += complex(_integrate_velocity(yaw, speed, turn_rate, acceleration, elapsed_s))
                yaw += turn_rate * elapsed_s
                speed += acceleration * elapsed_s
                segments.append((start_s, position, yaw, speed, *rates))
        return tuple(np.array(column) for column in zip(*segments, strict=True))


def _integrate_velocity(
    yaw: FloatArray | float,
    speed: FloatArray | float,
    turn_rate: FloatArray | float,
    acceleration: FloatArray | float,
    duration_s: FloatArray | float,
) -> ComplexArray:
    """Integrate (speed + acceleration t) exp(i (yaw + turn_rate t)) over t from 0 to `duration_s`."""
    is_straight = np.abs(turn_rate) < _MIN_TURN_RATE_RADPS
    complex_rate = 1j * np.where(is_straight, 1.0, turn_rate)
    rotation = np.exp(complex_rate * duration_s)
    final_speed = speed + acceleration * duration_s
    curved = (final_speed * rotation - speed) / complex_rate - acceleration * (rotation - 1) / complex_rate**2
    straight = speed * duration_s + acceleration * duration_s**2 / 2
    return np.exp(1j * yaw) * np.where(is_straight, straight, curved)


@dataclass(frozen=True)
class WaveMotion:
    """Roll, pitch and heave, each an aperiodic sum of three sinusoids. The fields are the peak amplitudes."""

    roll_rad: float = 0.0
    pitch_rad: float = 0.0
    heave_m: float = 0.0
    seed: int = 0

    def compute_state(self, time_s: ArrayLike) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Compute roll and pitch (rad; REP 103: starboard down, bow down) and heave (m), in the shape of `time_s`."""
        frequencies_radps, phases_rad = self._components
        waves = np.sin(np.asarray(time_s, float)[..., None, None] * frequencies_radps + phases_rad) @ _COMPONENT_WEIGHTS
        return self.roll_rad * waves[..., 0], self.pitch_rad * waves[..., 1], self.heave_m * waves[..., 2]

    @cached_property
    def _components(self) -> tuple[FloatArray, FloatArray]:
        """Angular frequencies and phases, each [axes, components]."""
        rng = np.random.default_rng(self.seed)
        periods_s = np.outer(_BASE_PERIODS_S, _COMPONENT_PERIOD_RATIOS) * rng.uniform(0.9, 1.1, (3, 3))
        return 2 * np.pi / periods_s, rng.uniform(0, 2 * np.pi, (3, 3))
