import cmath

import numpy as np
import pytest
from fusion_rig import FusionTestRig

from marine_perception.fusion.collision_risk import compute_cpa_with_uncertainty
from marine_perception.fusion.results import Encounter


def create_encounter_track(own_velocity, position, velocity):
    rig = FusionTestRig(velocity=own_velocity)
    rig.add_navigation(0)
    rig.add_navigation(0.01)
    rig.add_ais_report(0, position, velocity)
    return rig.get_result(0).tracks[0]


def test_cpa_own_ship_stationary_matches_geometry():
    track = create_encounter_track(0j, 100 + 1000j, -10j)
    assert (track.cpa_m, track.tcpa_s) == pytest.approx((100, 100), abs=0.1)


def test_cpa_equal_velocities_is_current_range_without_tcpa():
    track = create_encounter_track(-10j, 100 + 1000j, -10j)
    assert (track.cpa_m, track.tcpa_s) == (pytest.approx(1005, abs=0.1), None)


def test_cpa_opening_target_has_negative_tcpa():
    track = create_encounter_track(0j, 100 + 1000j, 10j)
    assert (track.cpa_m, track.tcpa_s, track.encounter) == (
        pytest.approx(1005, abs=0.1),
        pytest.approx(-100, abs=0.1),
        "none",
    )


def test_cpa_between_ais_reports_is_extrapolated():
    rig = FusionTestRig(velocity=5j)
    velocity = -10.29 + 0j
    for time_s in range(1, 150):
        rig.add_navigation(time_s)
        if time_s % 30 == 1:
            rig.add_ais_report(time_s, 1000j + velocity * (time_s - 200), velocity)
        (track,) = rig.get_result(time_s).tracks
        assert track.cpa_m < 5
        assert track.tcpa_s == pytest.approx(200 - time_s, abs=0.5)
    assert track.alarm


@pytest.mark.parametrize(
    ("position", "velocity", "encounter"),
    [
        (50 + 2000j, -5j, Encounter.HEAD_ON),
        (1000 + 1000j, -5 + 0j, Encounter.CROSSING_FROM_STARBOARD),
        (-1000 + 1000j, 5 + 0j, Encounter.CROSSING_FROM_PORT),
        (50 + 500j, 2j, Encounter.OVERTAKING),
        (50 - 500j, 9j, Encounter.OVERTAKEN),
    ],
)
def test_encounter_closing_target_is_classified_by_sector(position, velocity, encounter):
    assert create_encounter_track(5j, position, velocity).encounter is encounter


def test_cpa_sigmas_match_monte_carlo():
    covariance = np.diag([100, 400, 0.04, 0.01])
    state = np.array([400, 1000, -1.0, -8.0])
    samples = np.random.default_rng(0).multivariate_normal(state, covariance, 4000).view(np.complex128)
    sampled = compute_cpa_with_uncertainty(samples[:, 0], samples[:, 1], np.zeros((4000, 4, 4)))
    analytic = compute_cpa_with_uncertainty(np.array([400 + 1000j]), np.array([-1 - 8j]), covariance[None])
    assert (*analytic.cpa_sigma_m, *analytic.tcpa_sigma_s) == pytest.approx(
        (sampled.cpa_m.std(), sampled.tcpa_s.std()), rel=0.05
    )


def test_alarm_cpa_near_limit_switches_only_twice():
    rig = FusionTestRig()
    alarms = []
    for time_s in range(0, 130, 2):
        rig.add_navigation(time_s)
        rig.add_ais_report(time_s, 148 + 1000j - 10j * time_s, -10j * cmath.rect(1, 0.02 * np.sin(time_s / 3)))
        alarms.append(rig.get_result(time_s).tracks[0].alarm)
    assert np.count_nonzero(np.diff(alarms)) == 2


def test_alarm_after_ais_timeout_persists():
    rig = FusionTestRig()
    alarms = []
    for time_s in range(0, 130, 2):
        rig.add_navigation(time_s)
        if time_s <= 20:
            rig.add_ais_report(time_s, 40 + 1500j - 10j * time_s, -10j)
        alarms.append(rig.get_result(time_s).tracks[0])
    assert alarms[-1].stale and alarms[-1].cpa_sigma_m > 200
    assert all(track.alarm for track in alarms[10:])


def test_alarm_constant_bearing_with_growing_box_is_raised_without_range():
    rig = FusionTestRig(height_m=1.0, velocity=3j)
    (track,) = rig.run_steps(
        np.arange(0, 40, 0.25), lambda time_s: [rig.create_detection(time_s, 400 + 1200j - time_s * (3.3 + 7j), 30, 10)]
    )[-1].tracks
    assert (track.alarm, track.range_m) == (True, None)
