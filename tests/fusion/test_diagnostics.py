import math
from dataclasses import replace

import numpy as np
import pytest
from fusion_rig import FusionTestRig, create_open_sea_scene

from marine_perception.classes import UNLABELED, SceneClass
from marine_perception.fusion.engine import Fusion
from marine_perception.fusion.results import Sight
from marine_perception.geometry.camera import Mount
from marine_perception.geometry.parameters import CameraParameters
from marine_perception.navigation.reports import Attitude, Fix
from marine_perception.vision.results import FrameResult, Visibility, VisibilityCondition

TIMES_S = np.arange(0, 3, 0.2)


def get_bow_coverage(result):
    return result.coverage[0].sight, result.coverage[0].cause


def test_coverage_one_camera_is_clear_only_in_field_of_view():
    sectors = FusionTestRig().run_steps(TIMES_S, lambda time_s: [])[-1].coverage
    assert [(round(sector.start_deg), round(sector.end_deg), sector.sight, sector.cause) for sector in sectors] == [
        (0, 45, Sight.CLEAR, "ok"),
        (45, 315, Sight.BLIND, "no_camera"),
        (315, 360, Sight.CLEAR, "ok"),
    ]


def test_coverage_no_frame_received_is_blind_with_camera_name():
    result = Fusion(cameras={"bow": CameraParameters()}).picture(0.0)
    assert [(sector.sight, sector.camera, sector.cause) for sector in result.coverage] == [
        (Sight.BLIND, "bow", "no_data")
    ]


@pytest.mark.parametrize(
    ("condition", "haze", "sight"),
    [
        (VisibilityCondition.FROZEN, 0, Sight.BLIND),
        (VisibilityCondition.BLINDED, 0, Sight.BLIND),
        (VisibilityCondition.DARK, 0, Sight.BLIND),
        (VisibilityCondition.HAZY, 0.5, Sight.DEGRADED),
        (VisibilityCondition.HAZY, 0.95, Sight.BLIND),
        (VisibilityCondition.GLARE, 0, Sight.DEGRADED),
        (VisibilityCondition.GLARE, 0.95, Sight.BLIND),
    ],
)
def test_coverage_poor_visibility_is_not_clear(condition, haze, sight):
    assert get_bow_coverage(
        FusionTestRig().run_steps(TIMES_S, lambda time_s: [], visibility=Visibility(condition, haze))[-1]
    ) == (
        sight,
        condition.value,
    )


def test_coverage_without_visibility_classification_is_degraded():
    assert get_bow_coverage(FusionTestRig().run_steps(TIMES_S, lambda time_s: [], visibility=None)[-1]) == (
        Sight.DEGRADED,
        "no_visibility",
    )


def test_coverage_frame_timed_by_arrival_is_degraded():
    rig = FusionTestRig()
    rig.add_navigation(0)
    rig.fusion.add_frame(
        "camera", FrameResult(rig.start_stamp, 1920, 1080, Visibility(VisibilityCondition.CLEAR, 0), ()), True, True
    )
    assert get_bow_coverage(rig.get_result(0)) == (Sight.DEGRADED, "timed_by_arrival")


def test_coverage_scene_masks_timed_out_is_degraded():
    rig = FusionTestRig()
    rig.run_steps(TIMES_S, lambda time_s: [], scene=create_open_sea_scene())
    assert get_bow_coverage(rig.run_steps(TIMES_S + 3, lambda time_s: [])[-1]) == (Sight.DEGRADED, "no_scene")


@pytest.mark.parametrize(("roll_deg", "expected_sector_deg"), [(0, (27, 45)), (180, (315, 333))])
def test_coverage_columns_without_water_are_blind(roll_deg, expected_sector_deg):
    rig = FusionTestRig()
    scene = create_open_sea_scene()[:: -1 if roll_deg else 1]
    rig.fusion.set_camera("camera", rig.intrinsics, Mount.from_angles((0, 0, 4), math.radians(roll_deg)))
    scene[:, 360:] = UNLABELED
    (occluded,) = [
        sector
        for sector in rig.run_steps(TIMES_S, lambda time_s: [], scene=scene)[-1].coverage
        if sector.cause == "no_water"
    ]
    assert (occluded.sight, round(occluded.start_deg), round(occluded.end_deg)) == (Sight.BLIND, *expected_sector_deg)


def test_obstacles_dock_filling_image_is_marked_in_blind_sector():
    rig = FusionTestRig()
    result = rig.run_steps(TIMES_S, lambda time_s: [], scene=np.full((270, 480), SceneClass.DOCK, np.uint8))[-1]
    obstacles = rig.fusion.obstacles(rig.start_stamp + 3)
    assert (
        get_bow_coverage(result) == (Sight.BLIND, "no_water") and len(obstacles.points_m) and not len(obstacles.free_m)
    )


@pytest.mark.parametrize(("pitch_deg", "scale", "range_m"), [(0, 1, 1200), (0, 1 / 3, 400), (45, 1, 14.3), (-45, 1, 0)])
def test_coverage_range_follows_pitch_and_search_scale(pitch_deg, scale, range_m):
    rig = FusionTestRig()
    rig.fusion.set_camera("camera", rig.intrinsics, Mount.from_angles((0, 0, 4), 0, math.radians(pitch_deg)))
    sector = rig.run_steps(TIMES_S, lambda time_s: [], search_scale=scale)[-1].coverage[0]
    assert (sector.range_m, sector.sight is Sight.BLIND) == (pytest.approx(range_m, abs=0.1), not range_m)


def test_diagnostics_nan_navigation_input_is_unavailable():
    rig = FusionTestRig()
    for time_s in TIMES_S:
        rig.fusion.add(Attitude(rig.start_stamp + time_s, math.nan, math.nan, 0))
        rig.fusion.add(Fix(rig.start_stamp + time_s, math.nan, math.nan))
        rig.add_frame(time_s, rig.create_detection(time_s, 100j))
    assert [status.cause for status in rig.get_result(3).health[:3]] == ["no_pose", "no_fix", "no_attitude"]


def test_ais_status_own_ship_report_only_is_no_data():
    rig = FusionTestRig()
    rig.add_ais_report(0, 0j, own_ship=True)
    assert rig.get_status(0, "ais").cause == "no_data"


def test_camera_status_intrinsics_for_other_size_is_no_calibration():
    rig = FusionTestRig()
    rig.fusion = Fusion(cameras={"camera": CameraParameters(height_m=4, fx_px=480, cx_px=480)})
    assert get_bow_coverage(rig.run_steps(TIMES_S, lambda time_s: [])[-1]) == (Sight.BLIND, "no_calibration")


@pytest.mark.parametrize(
    ("parameters", "expected_message"),
    [
        ({"yaw_deg": 40}, "yaw_deg has no effect without height_m"),
        ({"horizontal_fov_deg": 90, "distortion": (0.1,)}, "distortion has no effect without fx_px"),
        ({"fx_px": 900, "distortion_model": "equidistant", "distortion": (0.1,) * 5}, "4 distortion coefficients"),
    ],
)
def test_camera_parameters_without_effect_raise_value_error(parameters, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        CameraParameters(**parameters)


@pytest.mark.parametrize("angles_deg", [(30, 0), (0, 20), (0, 40), (0, -40)])
def test_coverage_misaligned_camera_is_blind_until_realigned(angles_deg):
    rig = FusionTestRig()
    level_horizon = rig.get_posed_camera(0).predict_horizon()
    rig.mounts["camera"] = Mount.from_angles((0, 0, 4), *np.radians(angles_deg))
    if abs(angles_deg[1]) < 30:
        frame_fields = {"horizon": rig.get_posed_camera(0).predict_horizon()}
    else:
        frame_fields = {
            "scene": np.full((270, 480), SceneClass.WATER if angles_deg[1] > 0 else SceneClass.SKY, np.uint8)
        }
    results = rig.run_steps(TIMES_S, lambda time_s: [rig.create_detection(time_s, 20j)], **frame_fields)
    assert get_bow_coverage(results[-1]) == (Sight.BLIND, "knocked")
    assert not any(result.tracks for result in results)
    assert get_bow_coverage(rig.run_steps(TIMES_S + 3, lambda time_s: [], horizon=level_horizon)[-1]) == (
        Sight.CLEAR,
        "ok",
    )


@pytest.mark.parametrize(
    ("size", "cause", "ranges"), [((960, 540), "rescaled", [100]), ((640, 480), "no_calibration", [])]
)
def test_camera_info_for_other_size_is_rescaled_only_at_same_aspect_ratio(size, cause, ranges):
    rig = FusionTestRig()
    for time_s in TIMES_S:
        rig.add_navigation(time_s)
        detection = rig.create_detection(time_s, 100j)
        scaled_detection = replace(detection, box=tuple(value / 2 for value in detection.box))
        rig.fusion.add_frame(
            "camera",
            FrameResult(rig.start_stamp + time_s, *size, Visibility(VisibilityCondition.CLEAR, 0), (scaled_detection,)),
        )
    assert [track.range_m for track in rig.get_result(3).tracks] == pytest.approx(ranges, abs=3)
    assert rig.get_status(3, "camera").cause == cause
    assert "1920x1080" in rig.get_status(3, "camera").message


def test_camera_status_missing_transform_reports_error_message():
    rig = FusionTestRig()
    rig.fusion.set_camera("camera", rig.intrinsics, None, "camera_link is not in TF")
    assert rig.run_steps(TIMES_S, lambda time_s: [rig.create_detection(time_s, 100j)])[-1].tracks == ()
    assert (rig.get_status(3, "camera").cause, rig.get_status(3, "camera").message) == (
        "no_transform",
        "camera_link is not in TF",
    )


@pytest.mark.parametrize("offset_s", [-1.7e9, -37.0, 37.0])
def test_camera_status_clock_offset_is_reported(offset_s):
    rig = FusionTestRig()
    for time_s in TIMES_S:
        rig.add_navigation(time_s)
        rig.add_frame(time_s + offset_s, rig.create_detection(time_s, 100j))
        result = rig.get_result(time_s)
    assert (result.tracks, get_bow_coverage(result)) == ((), (Sight.BLIND, "clock"))
    assert f"{abs(offset_s):.1f} s" in result.health[0].message


def test_ais_report_with_future_stamp_is_rejected_as_clock_error():
    rig = FusionTestRig()
    rig.add_ais_report(37, 500j)
    assert (rig.get_result(0).tracks, rig.get_status(0, "ais").cause) == ((), "clock")
