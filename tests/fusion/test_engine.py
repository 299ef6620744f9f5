from dataclasses import replace

import numpy as np
import pytest
from fusion_rig import FusionTestRig

from marine_perception.fusion.diagnostics import DiagnosticLevel
from marine_perception.fusion.engine import Fusion
from marine_perception.geometry.parameters import CameraParameters
from marine_perception.vision.results import Visibility, VisibilityCondition

TIMES_S = np.arange(0, 3, 0.2)


def test_alarm_after_fix_loss_persists_until_cpa():
    rig = FusionTestRig(velocity=4j)
    track_by_time = {}
    for time_s in range(220):
        rig.add_navigation(time_s, fix=time_s < 30)
        rig.add_ais_report(time_s, 1400j - 4j * time_s, -4j)
        (track_by_time[time_s],) = rig.get_result(time_s).tracks
    assert track_by_time[85].cpa_sigma_m > 2 * track_by_time[29].cpa_sigma_m and track_by_time[100].cpa_m is None
    assert all(track_by_time[time_s].alarm for time_s in range(29, 170)) and not track_by_time[219].alarm


def test_track_missed_in_darkness_coasts():
    rig = FusionTestRig()
    rig.run_steps(TIMES_S, lambda time_s: [rig.create_detection(time_s, 100j)])
    (track,) = rig.run_steps(
        np.arange(3, 15, 0.2), lambda time_s: [], visibility=Visibility(VisibilityCondition.DARK, 0)
    )[-1].tracks
    assert track.stale


def test_camera_time_offset_parameter_is_applied():
    rig = FusionTestRig()
    rig.fusion = Fusion(cameras={"camera": CameraParameters(height_m=4, horizontal_fov_deg=90, time_offset_s=37)})
    for time_s in TIMES_S:
        rig.add_navigation(time_s)
        rig.add_frame(time_s - 37, rig.create_detection(time_s, 100j))
    assert [track.range_m for track in rig.get_result(3).tracks] == pytest.approx([100], abs=3)


@pytest.mark.parametrize("failing_input", ["camera", "attitude", "gnss", "ais"])
def test_fusion_one_input_lost_continues_tracking(failing_input):
    rig = FusionTestRig(ais_timeout_s=8)
    for time_s in np.arange(0, 16, 0.25):
        lost_input = failing_input if time_s > 3 else None
        rig.add_navigation(time_s, fix=lost_input != "gnss", attitude=lost_input != "attitude")
        if lost_input != "camera":
            rig.add_frame(time_s, rig.create_detection(time_s, 200j + 3 * time_s))
        if lost_input != "ais" and time_s % 2 == 0:
            rig.add_ais_report(time_s, 200j + 3 * time_s, 3 + 0j)
        result = rig.get_result(time_s)
    map_tracks = [track for track in result.tracks if track.bearing_deg is not None]
    assert len(result.tracks) == (2 if failing_input == "attitude" else 1)  # the camera's track is then relative
    assert [(track.unseen_s < 2, track.range_m) for track in map_tracks] == [(True, pytest.approx(205.5, abs=3))]
    assert [status.input for status in result.health if status.level is DiagnosticLevel.STALE] == [failing_input]


def test_fusion_looped_input_with_late_message_repeats_tracks():
    rig = FusionTestRig(velocity=1j)
    tracks_by_iteration = []
    for _ in range(3):
        tracks = []
        for time_s in np.arange(0, 8, 0.25):
            rig.add_navigation(time_s)
            if time_s == 6:
                rig.add_navigation(time_s - 0.2)
            if time_s % 3 == 0:
                rig.add_ais_report(time_s, 900 + 4j * time_s, 4j)
            rig.add_frame(time_s, rig.create_detection(time_s, 100j + time_s))
            tracks.append(
                [replace(track, covariance=track.covariance.tolist()) for track in rig.get_result(time_s).tracks]
            )
        tracks_by_iteration.append(tracks)
    assert tracks_by_iteration[0] == tracks_by_iteration[1] == tracks_by_iteration[2]
    assert [track.age_s for track in tracks_by_iteration[0][-1]] == [7.75, 7.75]


@pytest.mark.parametrize("outlier_offset_s", [-1.7e9, 100, 1e8])
def test_fusion_timestamp_outlier_is_ignored(outlier_offset_s):
    rig = FusionTestRig()
    rig.run_steps(TIMES_S, lambda time_s: [rig.create_detection(time_s, 100j)])
    rig.add_navigation(outlier_offset_s)
    rig.add_ais_report(outlier_offset_s, 5000j)
    result = rig.run_steps(TIMES_S + 3, lambda time_s: [rig.create_detection(time_s, 100j)])[-1]
    assert [(track.age_s, track.mmsi) for track in result.tracks] == [(pytest.approx(5.8), None)]
    assert all(status.level is DiagnosticLevel.OK for status in result.health if status.input != "ais")
