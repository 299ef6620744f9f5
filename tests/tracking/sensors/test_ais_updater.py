import cmath
from dataclasses import replace

import numpy as np
import pytest
from fusion_rig import FusionTestRig

from marine_perception.errors import InputError
from marine_perception.fusion.results import NavigationalState
from marine_perception.navigation.reports import KNOT_MPS, AisClass, AisDimensions, AisReport
from marine_perception.tracking.sensors.ais_updater import is_invalid_mmsi


def test_ais_track_without_own_ship_has_position_but_no_range():
    rig = FusionTestRig()
    rig.add_ais_report(0, 1000j, 5 + 0j)
    (track,) = rig.get_result(10).tracks
    assert rig.get_position(track) == pytest.approx(50 + 1000j, abs=1)
    assert (track.speed_mps, track.course_deg) == pytest.approx((5, 90), abs=0.1)
    assert (track.mmsi, track.sources, track.range_m, track.cpa_m) == (235000001, ("ais",), None, None)


def test_ais_track_far_from_projection_origin_is_accurate():
    rig = FusionTestRig()
    rig.add_ais_report(0, 0j)
    for time_s in (0, 10, 20):
        far = rig.create_ais_report(time_s, 0j, mmsi=503000001, speed_mps=10.0, course_deg=0.0)
        rig.fusion.add(replace(far, latitude_deg=-33.8 + time_s * 10 / 110_900, longitude_deg=151.3))
    _, far = rig.get_result(30).tracks
    assert (far.latitude_deg, far.longitude_deg) == pytest.approx((-33.8 + 300 / 110_900, 151.3), abs=5e-5)
    assert far.speed_mps == pytest.approx(10, abs=0.1)


def test_pop_report_tracks_returns_one_track_per_report():
    rig = FusionTestRig()
    for time_s, mmsi in ((0.2, 235000001), (0.4, 235000002), (0.9, 235000001)):
        rig.add_ais_report(time_s, 5 * time_s + 100j * (mmsi % 10), 5 + 0j, mmsi)
    rows = rig.fusion.pop_report_tracks()
    assert [(round(row.stamp - rig.start_stamp, 1), row.id) for row in rows] == [(0.2, 1), (0.4, 2), (0.9, 1)]


def test_ais_track_with_unknown_speed_is_not_extrapolated():
    rig = FusionTestRig()
    rig.add_ais_report(0, 500j, speed_mps=None, course_deg=90.0)
    (track,) = rig.get_result(60).tracks
    assert rig.get_position(track) == pytest.approx(500j, abs=0.1)
    assert (track.speed_mps, track.state) == (None, NavigationalState.UNKNOWN)


def test_ais_track_with_positions_only_estimates_speed():
    rig = FusionTestRig()
    for time_s in range(0, 61, 10):
        rig.add_ais_report(time_s, 18j * time_s, speed_mps=None, course_deg=None)
    (track,) = rig.get_result(60).tracks
    assert track.speed_mps == pytest.approx(18, abs=0.5)


def test_ais_track_at_max_encodable_speed_is_maintained():
    rig = FusionTestRig()
    speed = 102.2 * KNOT_MPS
    for time_s in range(0, 21, 2):
        rig.add_ais_report(time_s, complex(speed * time_s), complex(speed))
    (track,) = rig.get_result(20).tracks
    assert track.speed_mps == pytest.approx(speed, abs=0.2)


@pytest.mark.parametrize("heading", [None, 0.0])
def test_ais_track_course_is_independent_of_heading(heading):
    rig = FusionTestRig()
    rig.add_ais_report(0, 0j, speed_mps=5.0, course_deg=140.0, heading_deg=heading)
    (track,) = rig.get_result(10).tracks
    assert (track.heading_deg, track.course_deg) == (heading, pytest.approx(140, abs=0.1))


def test_ais_one_mmsi_at_two_positions_gives_conflicting_tracks():
    rig = FusionTestRig()
    for time_s in range(0, 60, 5):
        rig.add_ais_report(time_s, 4 * time_s + 3000j * (time_s % 2), 4 + 0j)
    tracks = rig.get_result(60).tracks
    assert [rig.get_position(track) for track in tracks] == pytest.approx([240, 240 + 3000j], abs=3)
    assert all(track.mmsi_conflict for track in tracks)


@pytest.mark.parametrize("outlier_offset_m", [400, 3000, 2e6])
def test_ais_single_position_outlier_is_ignored(outlier_offset_m):
    rig = FusionTestRig()
    for time_s in range(0, 100, 10):
        rig.add_ais_report(time_s, 4 * time_s + (1j * outlier_offset_m if time_s == 50 else 0), 4 + 0j)
        (track,) = rig.get_result(time_s).tracks
        assert rig.get_position(track) == pytest.approx(4 * time_s, abs=2)
        assert not track.mmsi_conflict


def test_ais_wrong_first_position_is_replaced_with_same_id():
    rig = FusionTestRig()
    for time_s in range(0, 50, 10):
        rig.add_ais_report(time_s, 4 * time_s + (5000j if time_s == 0 else 0), 4 + 0j)
    (track,) = rig.get_result(40).tracks
    assert (track.id, rig.get_position(track)) == (1, pytest.approx(160, abs=2))


def test_ais_own_mmsi_reports_create_no_track():
    rig = FusionTestRig(own_mmsi=235000009)
    rig.add_ais_report(0, 0j, mmsi=235000009, own_ship=True)
    rig.add_ais_report(0.5, 0j, mmsi=235000009)
    rig.add_ais_report(1, 15 + 0j)
    (track,) = rig.get_result(1).tracks
    assert (track.mmsi, track.range_m) == (235000001, pytest.approx(15, abs=0.1))


@pytest.mark.parametrize(
    ("hull", "heading", "center", "sigma_m"),
    [
        (AisDimensions(280, 20, 10, 30), 90.0, 130 - 10j, 8),
        (None, 90.0, 0j, 25),
        (AisDimensions(280, 20, 10, 30), None, 0j, 91),
    ],
)
def test_ais_antenna_offset_is_applied_to_position(hull, heading, center, sigma_m):
    rig = FusionTestRig()
    antenna = 3000j
    rig.fusion.add(AisReport(rig.start_stamp, 235000001, hull=hull))
    rig.add_ais_report(0, antenna, heading_deg=heading)
    (track,) = rig.get_result(0).tracks
    assert rig.get_position(track) - antenna == pytest.approx(center, abs=0.5)
    assert track.covariance[0, 0] ** 0.5 == pytest.approx(sigma_m, abs=1.5)
    (track,) = rig.run_steps(
        np.arange(0, 5, 0.2), lambda time_s: [rig.create_detection(time_s, antenna + 130 - 10j, 300, 30)]
    )[-1].tracks
    assert track.sources == ("ais", "camera")


def test_ais_track_at_anchor_is_not_stale_between_reports():
    rig = FusionTestRig()
    rig.add_ais_report(0, 0j, status=1)
    rig.add_ais_report(180, 0j, status=1)
    (track,) = rig.get_result(530).tracks
    assert (track.stale, track.state) == (False, NavigationalState.STOPPED)


def test_ais_track_with_static_reports_only_times_out():
    rig = FusionTestRig()
    counts = []
    rig.add_ais_report(0, 0j, 13 + 0j)
    for time_s in (10, 60, 200):
        rig.fusion.add(AisReport(rig.start_stamp + time_s, 235000001, name="SWIFT"))
        counts.append([(track.stale, track.name) for track in rig.get_result(time_s).tracks])
    assert counts == [[(False, "SWIFT")], [(True, "SWIFT")], []]
    rig.add_ais_report(300, 3900 + 0j, 13 + 0j)
    assert [track.id for track in rig.get_result(300).tracks] == [1]


def test_ais_track_after_timeout_is_maintained_by_camera():
    rig = FusionTestRig()
    rig.add_ais_report(0, -250 + 500j, 2 + 0j)
    (track,) = rig.run_steps(
        range(200), lambda time_s: [rig.create_detection(time_s, -250 + 2 * time_s + 500j, 30, 8)]
    )[-1].tracks
    assert (track.mmsi, track.sources, track.stale) == (235000001, ("camera",), False)


def test_ais_base_station_creates_no_track():
    rig = FusionTestRig()
    rig.add_ais_report(0, 0j, mmsi=2350001, station=AisClass.BASE_STATION)
    rig.add_ais_report(0, 0j, mmsi=992351001, station=AisClass.AID_TO_NAVIGATION, virtual=True, speed_mps=None)
    rig.add_ais_report(0, 900j, mmsi=0)
    assert [(track.label, track.mmsi_doubtful) for track in rig.get_result(1).tracks] == [
        ("virtual_aid", False),
        ("ship", True),
    ]


def test_is_invalid_mmsi_accepts_only_assignable_numbers():
    assert all(map(is_invalid_mmsi, [0, 1193046, 123456789, 111111111, 222222222, 999999999, 100000000]))
    assert not any(map(is_invalid_mmsi, [235000001, 2320001, 992351001, 111232001, 970123456, 982351234]))


def test_ais_delayed_reports_give_same_estimate():
    def run_with_delay(delay_s):
        rig = FusionTestRig(velocity=2j)
        for time_s in np.arange(0, 40, 0.25):
            rig.add_navigation(time_s)
            rig.add_frame(time_s, rig.create_detection(time_s, -100 + 5 * time_s + 400j, 20, 6))
            if (send_time_s := time_s - delay_s) >= 0 and send_time_s % 6 == 0:
                rig.add_ais_report(send_time_s, -100 + 5 * send_time_s + 400j, 5 + 0j, heading_deg=90.0)
            for track in (tracks := rig.get_result(time_s).tracks):
                np.linalg.cholesky(track.covariance)
        (track,) = tracks
        return rig.get_position(track), cmath.rect(track.speed_mps, np.radians(track.course_deg))

    (position, velocity), (delayed_position, delayed_velocity) = run_with_delay(0), run_with_delay(2)
    assert delayed_position == pytest.approx(position, abs=0.5)
    assert delayed_velocity == pytest.approx(velocity, abs=0.05)


def test_track_limit_exceeded_keeps_highest_risk_tracks():
    rig = FusionTestRig(max_tracks=10)
    rig.add_navigation(0)
    for number in range(30):
        rig.add_ais_report(0, cmath.rect(2000 + 100 * number, number), mmsi=235001000 + number)
    rig.add_ais_report(0, 6000j, -12j, mmsi=235000001)
    rig.add_ais_report(0, 200 + 0j, mmsi=235000002)
    assert {track.mmsi for track in rig.get_result(0).tracks} == {235000001, 235000002, *range(235001000, 235001008)}
    assert rig.get_status(1, "tracker").cause == "track_limit"


def test_maneuver_model_invalid_file_raises_input_error(tmp_path):
    (tmp_path / "model.json").write_text('{"hidden": [1]}')
    with pytest.raises(InputError, match=r"manoeuvre_model: cannot load .*model\.json"):
        FusionTestRig(manoeuvre_model=str(tmp_path / "model.json"))
