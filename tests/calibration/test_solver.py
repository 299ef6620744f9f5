"""Tests of the calibration solver on synthetic observations, so that each estimation failure has a single cause."""

import math
from dataclasses import replace

import numpy as np
import pytest

from marine_perception.calibration.observations import (
    ATTITUDE_OFFSETS_S,
    AisShip,
    CalibrationData,
    EstimationFailure,
    Observation,
    ParameterEstimate,
)
from marine_perception.calibration.solver import solve_calibration
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.motion import WaveMotion
from marine_perception.simulation.rig import NOMINAL_MOUNT, Rig

SCENARIO = create_encounter_scenario()
TRUE_VALUES = {"roll_deg": 2.0, "pitch_deg": 0.0, "yaw_deg": 5.0, "time_offset_s": -0.4}
TOLERANCES = {"roll_deg": 0.03, "pitch_deg": 0.03, "yaw_deg": 0.1, "time_offset_s": 0.005}
HORIZON_COLUMNS = np.arange(16.0, 1280, 32)
SHIP_RANGE_M = 1000
SHIP_LENGTH_M = 80


def simulate_box(camera, own_position_m, azimuth_deg, rng):
    """Return the box of a ship at `azimuth_deg` whose heading is perpendicular to the line of sight."""
    direction = np.exp(1j * np.radians(azimuth_deg))
    endpoints_m = own_position_m + direction * (SHIP_RANGE_M + np.array([0.5j, -0.5j]) * SHIP_LENGTH_M)
    (left, bottom), (right, _) = camera.project([(point.real, point.imag, 0) for point in endpoints_m])
    return left + rng.normal(), bottom - 10, right - left, 10


def simulate_data(
    wave_motion=SCENARIO.wave_motion,
    time_offset_s=-0.4,
    ais_azimuths_deg=(50, 63, 82),
    detected_azimuths_deg=None,
    horizon_bias_px=0.0,
):
    """Simulate 60 observations. `detected_azimuths_deg` defaults to `ais_azimuths_deg`."""
    scenario = replace(SCENARIO, wave_motion=wave_motion)
    rig = Rig.from_image_size(mount_error_deg=(2, -3, 5))
    rng = np.random.default_rng(0)
    ships = tuple(
        AisShip(mmsi, SHIP_RANGE_M * np.exp(1j * azimuth_rad), 0, azimuth_rad + math.pi / 2, SHIP_LENGTH_M, 1)
        for mmsi, azimuth_rad in enumerate(np.radians(ais_azimuths_deg))
    )
    observations = []
    for stamp in np.arange(0, 30, 0.5):
        camera = rig.get_posed_camera(scenario, stamp + time_offset_s)
        roll_rad, pitch_rad, _ = wave_motion.compute_state(stamp + ATTITUDE_OFFSETS_S)
        attitudes_rad = np.column_stack([roll_rad, pitch_rad, np.full_like(roll_rad, scenario.own_ship.yaw_rad)])
        true_rows = np.interp(HORIZON_COLUMNS, (0, 1280), camera.predict_horizon())
        rows = true_rows + horizon_bias_px + rng.normal(0, 0.2, len(HORIZON_COLUMNS))
        own_position_m = complex(*scenario.own_ship.compute_state(stamp + time_offset_s).position_m)
        boxes = [
            simulate_box(camera, own_position_m, azimuth_deg, rng)
            for azimuth_deg in detected_azimuths_deg or ais_azimuths_deg
        ]
        horizon_px = np.column_stack([HORIZON_COLUMNS, rows])
        observations.append(Observation(stamp, attitudes_rad, horizon_px, np.reshape(boxes, (-1, 4)), ships))
    return CalibrationData(rig.intrinsics, NOMINAL_MOUNT, 0.0, tuple(observations))


def assert_calibration(data, **expected_failures):
    """Assert that each parameter in `expected_failures` fails with that text, and that the others are accurate."""
    for name, estimate in solve_calibration(data).estimates.items():
        if name in expected_failures:
            assert isinstance(estimate, EstimationFailure), (name, estimate)
            assert expected_failures[name] in estimate.reason, (name, estimate)
        else:
            assert isinstance(estimate, ParameterEstimate), (name, estimate)
            assert abs(estimate.value - TRUE_VALUES[name]) < min(TOLERANCES[name], 3 * estimate.sigma), (name, estimate)


def test_solve_calibration_recovers_parameters_within_three_sigma():
    assert_calibration(simulate_data())


def test_solve_calibration_partly_occluded_horizon_is_unbiased():
    assert_calibration(simulate_data(horizon_bias_px=np.interp(HORIZON_COLUMNS, (0, 400, 550), (4, 3, 0))))


def test_solve_calibration_with_unmatched_ships_is_unbiased():
    assert_calibration(simulate_data(detected_azimuths_deg=(50, 63, 57, 74)))


def test_solve_calibration_without_wave_motion_rejects_time_offset():
    assert_calibration(simulate_data(wave_motion=WaveMotion()), time_offset_s="too low")


def test_solve_calibration_without_ais_ships_rejects_yaw():
    assert_calibration(simulate_data(ais_azimuths_deg=()), yaw_deg="AIS traffic")


def test_solve_calibration_ambiguous_matches_rejects_yaw():
    assert_calibration(simulate_data(ais_azimuths_deg=(60,), detected_azimuths_deg=(60, 66)), yaw_deg="ambiguous")


def test_solve_calibration_time_offset_out_of_range_rejects_horizon_fit():
    estimates = solve_calibration(simulate_data(time_offset_s=2.6)).estimates
    for name in ("roll_deg", "pitch_deg", "time_offset_s"):
        assert "does not match the INS" in estimates[name].reason


def test_solve_calibration_without_horizon_keeps_initial_roll_and_pitch():
    data = simulate_data()
    observations = tuple(replace(observation, horizon_px=np.empty((0, 2))) for observation in data.observations)
    calibration = solve_calibration(replace(data, observations=observations))
    assert "0 of 60 frames" in calibration.estimates["roll_deg"].reason
    assert np.degrees(calibration.angles_rad[:2]) == pytest.approx([0, 3])
