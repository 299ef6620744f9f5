"""Simulate noisy measurements of a scenario without rendering: GNSS, attitude, AIS, detections and wakes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from marine_perception.geometry.camera import Intrinsics, Mount
from marine_perception.geometry.geodesy import ComplexArray, FloatArray, LocalProjection
from marine_perception.geometry.rotations import rotation_from_rpy, yaw_to_compass
from marine_perception.navigation.reports import (
    KNOT_MPS,
    AisClass,
    AisDimensions,
    AisReport,
    Attitude,
    Fix,
    GroundVelocity,
    Report,
)
from marine_perception.simulation.detections import simulate_frame_results
from marine_perception.simulation.scenario import Scenario, Target
from marine_perception.simulation.sensor_noise import SensorNoise, sample_gauss_markov
from marine_perception.simulation.transponders import STATIC_INTERVAL_S, get_reporting_interval_s
from marine_perception.vision.results import FrameResult

_INS_RATE_HZ = 20.0
_GNSS_RATE_HZ = 2.0
_NAVIGATION_CORRELATION_TIME_S = 30
_FIRST_FRAME_TIME_S = 0.11
_FRAME_LATENCY_S = 0.08


@dataclass(frozen=True)
class SimulatedMeasurements:
    """The measurements, and the true visibility of each target."""

    arrivals: list[tuple[float, Report | FrameResult]]  # arrival time (Unix seconds) and measurement, sorted by time
    frame_times_s: FloatArray
    is_visible: NDArray[np.bool_] = field(repr=False)  # [frames, targets]: see simulate_frame_results


def simulate_measurements(
    scenario: Scenario, intrinsics: Intrinsics, mount: Mount, duration_s: float, rate_hz: float, noise: SensorNoise
) -> SimulatedMeasurements:
    """Simulate `duration_s` of `scenario`, with camera frames at `rate_hz`.

    `mount` is the configured mount. The true one differs from it by errors drawn from `noise`.
    """
    rng = np.random.default_rng([scenario.seed, 1])
    arrivals: list[tuple[float, Report | FrameResult]] = [*_generate_navigation(scenario, duration_s, noise, rng)]
    for target in scenario.targets:
        arrivals += _generate_ais_reports(scenario, target, duration_s, noise, rng)
    frame_times_s = np.arange(_FIRST_FRAME_TIME_S, duration_s, 1 / rate_hz)
    tilt_sigma_rad = math.radians(noise.mount_roll_pitch_sigma_deg)
    mount_error_rad = rng.normal(0, (tilt_sigma_rad, tilt_sigma_rad, math.radians(noise.mount_yaw_sigma_deg)))
    true_mount = Mount(mount.position_m, rotation_from_rpy(*mount_error_rad) @ mount.rotation)
    frame_results, is_visible = simulate_frame_results(scenario, intrinsics, true_mount, frame_times_s, noise, rng)
    arrivals += [(result.stamp + _FRAME_LATENCY_S, result) for result in frame_results]
    return SimulatedMeasurements(sorted(arrivals, key=itemgetter(0)), frame_times_s, is_visible)


def _to_geodetic(scenario: Scenario, positions: ComplexArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return latitude (deg), longitude (deg) and meridian convergence (rad)."""
    projection = LocalProjection(*scenario.origin_deg)
    latitude_deg, longitude_deg, local_rotation_scale = projection.to_geodetic_with_scale(positions)
    return latitude_deg, longitude_deg, np.angle(local_rotation_scale)


def _generate_navigation(
    scenario: Scenario, duration_s: float, noise: SensorNoise, rng: np.random.Generator
) -> Iterator[tuple[float, Report]]:
    times_s = np.arange(0, duration_s, 1 / _INS_RATE_HZ)
    stamps = (scenario.start_stamp + times_s).tolist()
    own_ship = scenario.own_ship.compute_state(times_s)
    error_shape = (len(times_s), 5)  # roll, pitch, yaw, east, north
    unit_errors = sample_gauss_markov(rng, error_shape, _NAVIGATION_CORRELATION_TIME_S * _INS_RATE_HZ)
    unit_errors += rng.normal(0, 0.2, error_shape)
    position_errors = noise.gnss_sigma_m * (unit_errors[:, 3] + 1j * unit_errors[:, 4])
    positions = own_ship.position_m @ np.array([1, 1j]) + position_errors
    latitude_deg, longitude_deg, convergence_rad = _to_geodetic(scenario, positions)
    roll_rad, pitch_rad, _ = scenario.wave_motion.compute_state(times_s)
    attitudes_rad = np.stack([roll_rad, pitch_rad, own_ship.yaw_rad - convergence_rad], axis=1)
    attitude_sigmas_deg = [noise.ins_roll_pitch_sigma_deg, noise.ins_roll_pitch_sigma_deg, noise.ins_yaw_sigma_deg]
    attitudes_rad += unit_errors[:, :3] * np.radians(attitude_sigmas_deg)
    for stamp, angles_rad in zip(stamps, attitudes_rad.tolist(), strict=True):
        yield stamp, Attitude(stamp, *angles_rad)
    for index in range(0, len(stamps), round(_INS_RATE_HZ / _GNSS_RATE_HZ)):
        stamp = stamps[index]
        velocity = own_ship.speed_mps[index] * np.exp(1j * (own_ship.yaw_rad[index] - convergence_rad[index]))
        velocity += complex(*rng.normal(0, noise.gnss_sigma_m / _NAVIGATION_CORRELATION_TIME_S, 2))
        reported_sigma_m = noise.gnss_sigma_m + 0.1
        yield stamp, Fix(stamp, float(latitude_deg[index]), float(longitude_deg[index]), sigma_m=reported_sigma_m)
        yield stamp, GroundVelocity(stamp, float(abs(velocity)), yaw_to_compass(float(np.angle(velocity))))


def _generate_ais_reports(
    scenario: Scenario, target: Target, duration_s: float, noise: SensorNoise, rng: np.random.Generator
) -> Iterator[tuple[float, Report]]:
    if (ais := target.ais) is None:
        return
    ais_class = AisClass.A if ais.is_class_a else AisClass.B
    half_length_m = target.length_m / 2
    half_beam_m = target.beam_m / 2
    dimensions = AisDimensions(
        half_length_m + ais.antenna_aft_m, half_length_m - ais.antenna_aft_m, half_beam_m, half_beam_m
    )
    # Half of the vessels have sent their static data before the scenario starts.
    stamp = scenario.start_stamp + max(rng.uniform(-STATIC_INTERVAL_S, STATIC_INTERVAL_S), 0)
    if stamp < scenario.start_stamp + duration_s:
        yield stamp, AisReport(stamp, ais.mmsi, ais_class, name=target.name, hull=dimensions)
    position_bias = complex(*rng.normal(0, noise.gnss_sigma_m, 2))
    noise_scale = noise.gnss_sigma_m / SensorNoise.gnss_sigma_m  # 1 by default
    time_s = rng.uniform(0, 10 if ais.is_class_a else 30)
    while time_s < duration_s:
        state = target.motion.compute_state(time_s)
        antenna = complex(*state.position_m) - ais.antenna_aft_m * np.exp(1j * state.yaw_rad)
        measured_position = antenna + position_bias + complex(*rng.normal(0, noise_scale, 2))
        latitude_deg, longitude_deg, convergence_rad = _to_geodetic(scenario, measured_position)
        speed_kn = float(state.speed_mps) / KNOT_MPS
        course_deg = yaw_to_compass(float(state.yaw_rad - convergence_rad))
        position_age_s = rng.uniform(0, noise.ais_max_delay_s / 2)
        stamp = scenario.start_stamp + time_s + position_age_s
        report = AisReport(
            stamp,
            ais.mmsi,
            ais_class,
            latitude_deg=float(latitude_deg),
            longitude_deg=float(longitude_deg),
            accurate=True,
            speed_mps=round(abs(speed_kn + rng.normal(0, 0.1 * noise_scale)), 1) * KNOT_MPS,
            course_deg=round(course_deg + rng.normal(0, 0.7 * noise_scale), 1) % 360,
            heading_deg=round(course_deg + rng.normal(0, noise_scale)) % 360 if ais.is_class_a else None,
        )
        if rng.random() >= noise.ais_loss_probability:
            yield stamp + rng.uniform(0, noise.ais_max_delay_s), report
        time_s += get_reporting_interval_s(ais.is_class_a, speed_kn, is_turning=bool(state.turn_rate_radps))
