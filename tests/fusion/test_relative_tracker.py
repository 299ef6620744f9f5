"""Tracking with a calibrated camera and no navigation input."""

import cmath
import math
from dataclasses import replace

import numpy as np
import pytest
from fusion_rig import FusionTestRig, create_open_sea_scene

from marine_perception.classes import SceneClass
from marine_perception.fusion.diagnostics import DiagnosticLevel
from marine_perception.fusion.engine import Fusion
from marine_perception.fusion.results import NavigationalState, Sight
from marine_perception.geometry.camera import Mount
from marine_perception.geometry.parameters import CameraParameters
from marine_perception.vision.results import Visibility, VisibilityCondition

PERIOD_S = 0.2
BACKGROUND_PIXELS = np.array([(200, 450), (600, 500), (1000, 420), (1400, 480), (1700, 440)], float)


def compute_background_flow(rig, time_s):
    rays = rig.get_posed_camera(time_s - PERIOD_S).unproject_pixels(BACKGROUND_PIXELS)
    pixels = rig.intrinsics.project_rays(rays @ rig.get_posed_camera(time_s).rotation)
    return np.stack([BACKGROUND_PIXELS, pixels], axis=1).astype(np.float32)


def run_without_navigation(rig, compute_position, end_s, start_s=0.0, has_flow=True, has_horizon=True, **frame_fields):
    """Add frames of one target at `compute_position(time_s)`, and return the last fusion result."""
    for time_s in np.arange(start_s, end_s + PERIOD_S / 2, PERIOD_S):
        if has_flow:
            frame_fields["background_flow"] = compute_background_flow(rig, time_s)
        if has_horizon:
            frame_fields["horizon"] = rig.get_posed_camera(time_s).predict_horizon()
        detection = rig.create_detection(time_s, compute_position(time_s))
        rig.add_frame(time_s, replace(detection, track_id=7), **frame_fields)
        result = rig.get_result(time_s)
    return result


def compute_closing_position(time_s):
    """Return a position with a CPA of 30 m at 50 s, for a stationary own ship."""
    return 30 + 250j - 5j * time_s


def create_turning_rig():
    rig = FusionTestRig(yaw_rad=math.radians(60))
    rig.yaw_rate_rad_s = math.radians(2)
    rig.roll_amplitude_rad = math.radians(5)
    return rig


def test_relative_track_during_own_turn_has_true_cpa():
    (track,) = run_without_navigation(create_turning_rig(), compute_closing_position, 25).tracks
    assert (track.range_m, track.cpa_m, track.tcpa_s) == pytest.approx((128.5, 30, 25), abs=4)
    assert track.relative_bearing_deg == pytest.approx(20 + math.degrees(math.atan2(30, 125)), abs=0.5)
    assert track.alarm


def test_relative_track_has_no_earth_referenced_values():
    result = run_without_navigation(FusionTestRig(), compute_closing_position, 5)
    (track,) = result.tracks
    assert (track.latitude_deg, track.speed_mps, track.course_deg, track.bearing_deg, track.east_m) == (None,) * 5
    assert (track.state, track.without_ais, result.own_ship.heading_deg) == (NavigationalState.UNKNOWN, False, None)


def test_relative_track_reports_image_track_id():
    (track,) = run_without_navigation(FusionTestRig(), compute_closing_position, 3).tracks
    assert (track.id, track.image_track_id) == (1, 7)


def test_relative_track_with_unmeasured_own_turn_widens_cpa_sigma():
    (track,) = run_without_navigation(create_turning_rig(), compute_closing_position, 25, has_flow=False).tracks
    assert (track.id, track.bearing_drift_deg_s) == (1, None)
    assert track.range_m == pytest.approx(128.5, abs=8)
    assert abs(track.cpa_m - 30) < 2 * track.cpa_sigma_m


def test_relative_track_of_buoy_moves_opposite_to_own_ship():
    rig = FusionTestRig(velocity=1j)
    for time_s in np.arange(0, 15, PERIOD_S):
        horizon = rig.get_posed_camera(time_s).predict_horizon()
        buoy = rig.create_detection(time_s, 10 + 100j, 1.5, 2, "buoy")
        rig.add_frame(time_s, buoy, horizon=horizon, background_flow=compute_background_flow(rig, time_s))
    (track,) = rig.get_result(15).tracks
    assert track.tcpa_s == pytest.approx(85, rel=0.15)


@pytest.mark.parametrize("shore_range_m", [250, 5000])
def test_relative_range_from_shoreline_with_unstated_pitch_is_within_sigma(shore_range_m):
    rig = FusionTestRig()
    rig.mounts["camera"] = Mount.from_angles((0, 0, 4), pitch_rad=math.radians(4))
    shore_row_px = rig.get_posed_camera(0).project([0, shore_range_m, 0])[1]
    scene = np.full((270, 480), SceneClass.WATER, np.uint8)
    scene[: round(shore_row_px / 4)] = SceneClass.DOCK
    (track,) = run_without_navigation(rig, lambda time_s: 50j, 5, has_horizon=False, scene=scene).tracks
    assert abs(track.range_m - 50) < 2 * math.sqrt(track.covariance[0, 0]) < 25


def test_relative_track_without_horizon_or_shore_is_bearing_only():
    rig = FusionTestRig()
    (track,) = run_without_navigation(rig, lambda time_s: cmath.rect(150, 2.0), 5, has_horizon=False).tracks
    assert (track.range_m, track.relative_bearing_deg) == (None, pytest.approx(335.4, abs=0.3))
    assert rig.get_status(5, "camera").cause == "no_tilt"


def test_relative_track_without_camera_height_is_bearing_only_in_blind_sector():
    rig = FusionTestRig()
    rig.fusion = Fusion(cameras={"camera": CameraParameters(horizontal_fov_deg=90)})
    result = run_without_navigation(rig, lambda time_s: 10 + 20j, 5)
    (track,) = result.tracks
    assert (track.range_m, track.cpa_m, track.relative_bearing_deg) == (None, None, pytest.approx(26.6, abs=1))
    assert [(sector.sight, sector.is_unconfigured) for sector in result.coverage] == [(Sight.BLIND, True)]


def test_diagnostics_sensors_never_given_are_unconfigured():
    result = run_without_navigation(FusionTestRig(), compute_closing_position, 3)
    assert (result.coverage[0].sight, result.coverage[0].cause) == (Sight.DEGRADED, "no_heading")
    assert all(status.is_unconfigured or status.level is DiagnosticLevel.OK for status in result.health)


@pytest.mark.parametrize("camera_parameters", [{}, {"horizontal_fov_deg": 90, "height_m": 4}])
@pytest.mark.parametrize("condition", [VisibilityCondition.FROZEN, VisibilityCondition.DARK])
def test_coverage_camera_unable_to_see_is_fault_regardless_of_calibration(camera_parameters, condition):
    rig = FusionTestRig()
    rig.fusion = Fusion(cameras={"camera": CameraParameters(**camera_parameters)})
    result = run_without_navigation(rig, compute_closing_position, 1, visibility=Visibility(condition, 0))
    sector = result.coverage[0]
    assert (sector.sight, sector.cause, sector.is_unconfigured) == (Sight.BLIND, condition.value, False)


def test_heading_lost_is_reported_as_fault_while_tracking_continues():
    rig = FusionTestRig()
    rig.run_steps([0], lambda time_s: [])
    (track,) = run_without_navigation(rig, compute_closing_position, 10, start_s=3).tracks
    statuses = [rig.get_status(10, input_name) for input_name in ("attitude", "camera")]
    assert [(status.cause, status.is_unconfigured) for status in statuses] == [("silent", False), ("no_pose", False)]
    assert track.range_m == pytest.approx(202, rel=0.1)


def test_heading_received_replaces_relative_track_with_new_id():
    rig = FusionTestRig()
    run_without_navigation(rig, lambda time_s: 100j, 3)
    (track,) = rig.run_steps(np.arange(3.2, 7, PERIOD_S), lambda time_s: [rig.create_detection(time_s, 100j)])[
        -1
    ].tracks
    assert (track.id, rig.get_position(track)) == (2, pytest.approx(100j, abs=4))


def test_obstacles_without_heading_are_in_body_frame():
    rig = FusionTestRig()
    rig.yaw_rate_rad_s = math.radians(5)
    run_without_navigation(rig, lambda time_s: 60j, 4, scene=create_open_sea_scene())
    forward_m, left_m = rig.fusion.obstacles(rig.start_stamp + 4).points_m.mean(axis=0)
    assert complex(forward_m, left_m) == pytest.approx(cmath.rect(60, math.radians(-20)), abs=3)


@pytest.mark.parametrize(("image_track_id", "is_associated"), [(7, True), (8, False)])
def test_relative_association_outside_gate_requires_same_image_track_id(image_track_id, is_associated):
    rig = FusionTestRig()
    run_without_navigation(rig, lambda time_s: 100j, 4)
    detection = replace(rig.create_detection(4.2, 25j), track_id=image_track_id)
    rig.add_frame(4.2, detection, horizon=rig.get_posed_camera(4.2).predict_horizon())
    (track,) = rig.get_result(4.2).tracks
    assert (track.unseen_s < PERIOD_S / 2) == is_associated
