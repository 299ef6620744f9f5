import math

import numpy as np
import pytest
from fusion_rig import FusionTestRig

from marine_perception.fusion.diagnostics import DiagnosticLevel
from marine_perception.navigation.own_ship import OwnShipHistory
from marine_perception.navigation.reports import Attitude, Fix, Heading, TurnRate, Unavailable


def test_orientation_unordered_samples_interpolate_across_wraparound():
    history = OwnShipHistory(2.0)
    history.add_report(Attitude(11.0, 0.2, 0.0, -3.1))
    history.add_report(Attitude(10.0, 0.0, 0.1, 3.1))
    orientation = history.interpolate_orientation(10.5)
    assert (abs(orientation.yaw_rad), *orientation.roll_pitch_rad) == pytest.approx((math.pi, 0.1, 0.05))
    assert history.interpolate_orientation(13.5) is None


def test_orientation_compass_heading_is_extrapolated_by_turn_rate():
    history = OwnShipHistory(2.0)
    history.add_report(Heading(10.0, 80.0))
    history.add_report(Heading(11.0, 80.0))
    history.add_report(TurnRate(11.0, 20.0))
    orientation = history.interpolate_orientation(11.5)
    assert (orientation.yaw_rad, orientation.roll_pitch_rad) == (pytest.approx(0), None)


@pytest.mark.parametrize("from_tf", [False, True])
def test_own_position_antenna_lever_arm_is_subtracted(from_tf):
    rig = FusionTestRig(antenna_forward_m=0 if from_tf else -20)
    rig.add_navigation(0, fix=False)
    rig.fusion.add(Fix(rig.start_stamp, 50.0, -1.0, antenna_m=(-20, 0, 0) if from_tf else None))
    assert rig.get_position(rig.get_result(0).own_ship) == pytest.approx(20j, abs=0.01)


def test_track_during_fix_loss_keeps_id_and_relative_position():
    rig = FusionTestRig(velocity=2j)
    tracks = {}
    for time_s in np.arange(0, 35, 0.25):
        lost = 5 < time_s < 25
        rig.add_navigation(time_s, fix=not lost)
        if lost:
            rig.fusion.add(Unavailable(rig.start_stamp + time_s, "fix", "status -1"))
        rig.add_frame(time_s, rig.create_detection(time_s, 30 + 150j))
        tracks[time_s] = rig.get_result(time_s).tracks
        if time_s == 20:
            assert rig.get_status(time_s, "gnss").cause == "no_fix"
    (during,) = tracks[20]
    (after,) = tracks[34]
    assert (during.latitude_deg, complex(during.east_m, during.north_m)) == (None, pytest.approx(30 + 110j, abs=4))
    assert (after.id, rig.get_position(after)) == (during.id, pytest.approx(30 + 150j, abs=4))


def test_camera_track_without_gnss_is_not_merged_with_ais():
    rig = FusionTestRig()
    rig.add_ais_report(0, 0j)
    for time_s in np.arange(0, 10, 0.25):
        rig.add_navigation(time_s, fix=False)
        rig.add_frame(time_s, rig.create_detection(time_s, 20 + 130j - 4j * time_s))
    ais_track, camera_track = rig.get_result(10).tracks
    assert (ais_track.range_m, ais_track.sources, camera_track.latitude_deg, camera_track.speed_mps) == (
        None,
        ("ais",),
        None,
        None,
    )
    assert (camera_track.cpa_m, camera_track.tcpa_s) == pytest.approx((20, 22.5), abs=2)


def test_fix_at_zero_coordinates_is_rejected():
    rig = FusionTestRig()
    rig.fusion.add(Fix(rig.start_stamp, 0.0, 0.0))
    assert (rig.get_result(0).own_ship.latitude_deg, rig.get_status(0, "gnss").cause) == (None, "rejected_fix")
    rig.add_navigation(1)
    for time_s in range(2, 12):
        rig.fusion.add(Fix(rig.start_stamp + time_s, 0.0, 0.0))
    rig.add_navigation(12)
    assert rig.get_position(rig.get_result(12).own_ship) == pytest.approx(0, abs=0.01)


def test_fix_jump_is_rejected_until_confirmed():
    rig = FusionTestRig()
    latitudes = []
    rig.add_navigation(0)
    for time_s in range(1, 7):
        rig.fusion.add(Fix(rig.start_stamp + time_s, 51.0, -1.0))
        latitudes.append(rig.get_result(time_s).own_ship.latitude_deg)
    assert (latitudes[0], latitudes[-1]) == pytest.approx((50, 51))


def test_fix_from_second_receiver_is_used_after_first_times_out():
    rig = FusionTestRig()
    for time_s in range(20):
        if time_s < 5:
            rig.fusion.add(Fix(rig.start_stamp + time_s, 50.0, -1.0, frame_id="gnss"))
        rig.fusion.add(Fix(rig.start_stamp + time_s + 0.5, 50.0001, -1.0))
        if time_s in (4, 19):
            assert rig.get_position(rig.get_result(time_s + 0.5).own_ship).imag == pytest.approx(
                11.1 if time_s == 19 else 0, abs=1
            )


def test_track_with_attitude_unavailable_has_no_true_bearing():
    rig = FusionTestRig(yaw_rad=0.0)
    for time_s in np.arange(0, 3, 0.2):
        rig.add_navigation(time_s, attitude=False)
        rig.fusion.add(Unavailable(rig.start_stamp + time_s, "attitude", "no orientation"))
        rig.add_frame(time_s, rig.create_detection(time_s, 100 + 0j))
    (track,) = rig.get_result(3).tracks
    assert (track.bearing_deg, track.latitude_deg, track.range_m) == (None, None, None)
    assert (rig.get_status(3, "attitude").cause, rig.get_status(3, "camera").cause) == ("no_attitude", "no_pose")


@pytest.mark.parametrize("horizon", [False, True])
def test_range_with_compass_only_requires_horizon(horizon):
    rig = FusionTestRig()
    rig.roll_amplitude_rad = math.radians(5)
    for time_s in np.arange(0, 8, 0.2):
        rig.add_navigation(time_s, attitude=False)
        rig.fusion.add(Heading(rig.start_stamp + time_s, 0.0))
        rig.add_frame(
            time_s,
            rig.create_detection(time_s, 40 + 120j),
            horizon=rig.get_posed_camera(time_s).predict_horizon() if horizon else None,
        )
    (track,) = rig.get_result(8).tracks
    assert track.bearing_deg == pytest.approx(18.4, abs=0.3)
    assert track.range_m == (pytest.approx(126.5, abs=5) if horizon else None)


@pytest.mark.parametrize(("yaw_deg", "level"), [(90, DiagnosticLevel.OK), (0, DiagnosticLevel.WARNING)])
def test_attitude_status_heading_differing_from_course_warns(yaw_deg, level):
    rig = FusionTestRig(velocity=4j, yaw_rad=math.radians(yaw_deg))
    rig.run_steps(range(20), lambda time_s: [])
    assert rig.get_status(19, "attitude").level is level


@pytest.mark.parametrize("origin", [(0.0, 179.0), (88.0, 10.0), (-60.0, -179.5)])
def test_track_over_1000_km_keeps_range_across_reprojection(origin):
    rig = FusionTestRig(velocity=100 + 50j, origin=origin)
    for time_s in range(0, 9000, 30):
        rig.add_navigation(time_s)
        rig.add_ais_report(time_s, rig.velocity * time_s + 800j, rig.velocity)
        (track,) = rig.get_result(time_s).tracks
        assert (track.id, track.range_m) == (1, pytest.approx(800, abs=7))
        assert rig.get_position(track) == pytest.approx(rig.velocity * time_s + 800j, abs=2)
