import cmath
import math

import numpy as np
import pytest
from fusion_rig import FusionTestRig

from marine_perception.geometry.camera import Mount
from marine_perception.navigation.reports import AisReport, RadarContact
from marine_perception.vision.results import Detection, FrameResult


def collect_track_ids(results):
    return {track.id for result in results for track in result.tracks}


@pytest.mark.parametrize("heading_deg", [0, 45, 90, 225])
def test_camera_bearing_under_roll_is_true_on_any_heading(heading_deg):
    rig = FusionTestRig(yaw_rad=math.radians(90 - heading_deg))
    rig.roll_amplitude_rad, position = math.radians(10), cmath.rect(120, rig.yaw_rad - math.radians(25))
    (track,) = rig.run_steps(np.arange(0, 5, 0.2), lambda time_s: [rig.create_detection(time_s, position)])[-1].tracks
    assert track.bearing_deg == pytest.approx(heading_deg + 25, abs=0.1)
    assert rig.get_position(track) == pytest.approx(position, abs=6)


@pytest.mark.parametrize("delay_s", [0, 0.1235, 0.3])
def test_camera_track_with_latency_during_turn_stays_stationary(delay_s):
    rig = FusionTestRig(yaw_rad=math.radians(65))
    rig.yaw_rate_rad_s = math.radians(10)
    for time_s in np.arange(0, 5, 0.05):
        rig.add_navigation(time_s)
        if (capture_time_s := time_s - delay_s) >= 0:
            rig.add_frame(capture_time_s, rig.create_detection(capture_time_s, 100j, 1.5, 2, "buoy"))
        for track in (tracks := rig.get_result(time_s).tracks):
            assert abs(rig.get_position(track).real) < 0.2
    assert [(track.label, track.sighting.stamp) for track in tracks] == [("buoy", rig.start_stamp + capture_time_s)]


def test_camera_track_near_horizon_is_bearing_only():
    rig = FusionTestRig(height_m=2.0)
    (track,) = rig.run_steps(
        np.arange(0, 20, 0.2), lambda time_s: [rig.create_detection(time_s, 2500j - 6 * time_s, 60, 12)]
    )[-1].tracks
    assert (track.range_m, track.latitude_deg, track.speed_mps, track.cpa_m) == (None,) * 4
    assert track.bearing_deg == pytest.approx(357.3, abs=0.1)
    assert track.bearing_drift_deg_s == pytest.approx(-0.137, abs=0.02)


def test_camera_range_with_pitch_bias_stays_within_sigma():
    rig = FusionTestRig()
    rig.mounts["camera"] = Mount.from_angles((0, 0, 4), pitch_rad=math.radians(0.15))
    (track,) = rig.run_steps(np.arange(0, 30, 0.1), lambda time_s: [rig.create_detection(time_s, 200j)])[-1].tracks
    assert 15 < track.range_m - 200 < 2 * track.covariance[1, 1] ** 0.5


def test_camera_mount_error_is_corrected_by_horizon():
    rig = FusionTestRig()
    rig.mounts["camera"] = Mount.from_angles((0, 0, 4), math.radians(1), math.radians(-1.5))
    results = rig.run_steps(
        np.arange(0, 5, 0.2),
        lambda time_s: [rig.create_detection(time_s, 50 + 150j)],
        horizon=rig.get_posed_camera(0).predict_horizon(),
    )
    assert rig.get_position(results[-1].tracks[0]) == pytest.approx(50 + 150j, abs=6)


@pytest.mark.parametrize("rate_hz", [5, 20])
def test_camera_confirmation_in_glitter_confirms_only_the_buoy(rate_hz):
    rig = FusionTestRig(velocity=2j)
    rng = np.random.default_rng(0)
    false_detections = []

    def create_detections(time_s):
        false_detections[:] = [
            (end_time_s, detection) for end_time_s, detection in false_detections if end_time_s > time_s
        ]
        for _ in range(rng.poisson(30 / rate_hz)):
            box = (*rng.uniform((500, 550), (1400, 800)), *rng.uniform(4, 14, 2))
            false_detections.append(
                (time_s + rng.uniform(0, 0.4), Detection(rng.choice(["ship", "buoy"]), rng.uniform(0.25, 0.7), box))
            )
        return [
            *(detection for _, detection in false_detections),
            rig.create_detection(time_s, 20 + 120j, 1, 1.2, "buoy") if rng.random() < 0.6 else None,
        ]

    results = rig.run_steps(np.arange(0, 20, 1 / rate_hz), create_detections)
    assert collect_track_ids(results) == {1}
    assert rig.get_position(results[-1].tracks[0]) == pytest.approx(20 + 120j, abs=6)


def test_camera_track_ids_persist_through_occlusion():
    rig = FusionTestRig()

    def create_detections(time_s):
        near = -60 + 2 * time_s + 150j
        far = 70 - 2 * time_s + 260j
        hidden = abs(cmath.phase(far / near)) < 15 / 150
        return [rig.create_detection(time_s, near, 30, 7), None if hidden else rig.create_detection(time_s, far)]

    results = rig.run_steps(np.arange(0, 60, 0.25), create_detections)
    assert collect_track_ids(results) == {1, 2}
    assert [rig.get_position(track) for track in results[-1].tracks] == pytest.approx([60 + 150j, -50 + 260j], abs=15)


def test_camera_track_crossing_between_cameras_keeps_id():
    rig = FusionTestRig()
    results = []
    rig.mounts["starboard"] = Mount.from_angles((0, -1, 4), yaw_rad=math.radians(-100))
    rig.fusion.set_camera("starboard", rig.intrinsics, rig.mounts["starboard"])
    for time_s in np.arange(0, 40, 0.2):
        rig.add_navigation(time_s)
        for camera in rig.mounts:
            rig.add_frame(
                time_s, rig.create_detection(time_s, 200j + time_s * (4 - 4j), 10, 3, camera=camera), camera=camera
            )
        results.append(rig.get_result(time_s))
    assert collect_track_ids(results) == {1}
    assert [results[index].tracks[0].sighting.camera for index in (20, -1)] == ["camera", "starboard"]


def test_camera_track_merged_with_ais_keeps_id():
    rig = FusionTestRig()
    results = rig.run_steps(
        np.arange(0, 10, 0.2), lambda time_s: [rig.create_detection(time_s, 900j + 4 * time_s, 25, 7)]
    )
    rig.add_ais_report(10, 40 + 900j, 4 + 0j)
    results += rig.run_steps(
        np.arange(10, 12, 0.2), lambda time_s: [rig.create_detection(time_s, 900j + 4 * time_s, 25, 7)]
    )
    assert collect_track_ids(results) == {1}
    assert [(track.mmsi, track.sources) for track in results[-1].tracks] == [(235000001, ("ais", "camera"))]


def test_ais_track_created_before_camera_confirmation_keeps_id():
    rig = FusionTestRig()
    results = rig.run_steps([0, 0.1], lambda time_s: [rig.create_detection(time_s, 500j, 25, 7)])
    rig.add_ais_report(0.15, 500j)
    results += rig.run_steps(np.arange(0.2, 4, 0.1), lambda time_s: [rig.create_detection(time_s, 500j, 25, 7)])
    assert collect_track_ids(results) == {1}
    assert results[-1].tracks[0].sources == ("ais", "camera")


def test_camera_track_on_bearing_of_distant_ais_track_is_not_merged():
    rig = FusionTestRig()
    rig.add_ais_report(0, 4000j)
    tracks = rig.run_steps(np.arange(0, 5, 0.2), lambda time_s: [rig.create_detection(time_s, 120j)])[-1].tracks
    assert [(track.mmsi, track.sources) for track in tracks] == [(235000001, ("ais",)), (None, ("camera",))]


def test_without_ais_is_set_only_while_receiver_is_active():
    rig = FusionTestRig(ais_timeout_s=60)

    def is_marked_without_ais(times_s):
        return (
            rig.run_steps(times_s, lambda time_s: [rig.create_detection(time_s, -80 + 1.5 * time_s + 150j, 8, 3)])[-1]
            .tracks[0]
            .without_ais
        )

    assert not is_marked_without_ais(range(40))
    rig.fusion.add(AisReport(rig.start_stamp + 40, 2350001))
    assert not is_marked_without_ais(range(40, 45))
    assert is_marked_without_ais(range(45, 90))
    assert not is_marked_without_ais(range(90, 105))


def test_fixed_station_without_navigation_gives_positions():
    rig = FusionTestRig(height_m=20, station_latitude_deg=50.0, station_longitude_deg=-1.0, station_heading_deg=0.0)
    for time_s in np.arange(0, 3, 0.2):
        rig.add_frame(time_s, rig.create_detection(time_s, 100 + 500j))
    result = rig.get_result(3)
    assert rig.get_position(result.tracks[0]) == pytest.approx(100 + 500j, abs=5)
    assert "gnss" not in [status.input for status in result.health]


def test_camera_unsearched_frame_initiates_no_track():
    rig = FusionTestRig()
    for time_s in np.arange(0, 3, 0.2):
        rig.add_navigation(time_s)
        rig.fusion.add_frame(
            "camera",
            FrameResult(rig.start_stamp + time_s, 1920, 1080, detections=(rig.create_detection(time_s, 90j),)),
            searched=False,
        )
    assert rig.get_result(3).tracks == ()
    assert rig.get_status(3, "camera").cause == "no_detections"


def test_camera_invalid_box_is_ignored():
    rig = FusionTestRig()
    invalid_detections = [
        Detection("ship", 0.9, box) for box in ((math.nan, 600, 9, 9), (900, 600, 0, 0), (900, 600, -5, math.inf))
    ]
    (track,) = rig.run_steps(
        np.arange(0, 3, 0.2), lambda time_s: [*invalid_detections, rig.create_detection(time_s, 30 + 90j)]
    )[-1].tracks
    assert track.sighting.detection == 3


@pytest.mark.parametrize("number", [7, None])
def test_camera_bearing_with_radar_contact_gets_radar_range(number):
    rig = FusionTestRig(yaw_rad=math.radians(60), height_m=2.0)
    position = cmath.rect(2000, math.radians(50))
    for time_s in np.arange(0, 20, 0.25):
        if time_s % 2.5 == 1:
            rig.fusion.add(RadarContact(rig.start_stamp + time_s, 2000, 10, relative=True, number=number))
        (result,) = rig.run_steps([time_s], lambda time_s: [rig.create_detection(time_s, position, 40, 10)])
    (track,) = result.tracks
    assert (track.sources, rig.get_position(track)) == (("camera", "radar"), pytest.approx(position, abs=15))


def test_camera_duplicate_box_on_ais_target_gives_one_track():
    rig = FusionTestRig()

    def create_detections(time_s):
        return [
            rig.create_detection(time_s, 500j + 3 * time_s, 25, 9),
            rig.create_detection(time_s, 0.9 * (500j + 3 * time_s), 21, 7),
        ]

    rig.run_steps(np.arange(0, 3, 0.2), create_detections)
    rig.add_ais_report(3, 9 + 500j, 3 + 0j)
    assert [track.mmsi for track in rig.run_steps(np.arange(3, 10, 0.2), create_detections)[-1].tracks] == [235000001]
