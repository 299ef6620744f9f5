from dataclasses import replace

import numpy as np
import pytest

from marine_perception.classes import SceneClass
from marine_perception.fusion.results import Sector, Sight, Sighting
from marine_perception.vision.results import Detection, FrameResult, Visibility, VisibilityCondition
from marine_perception.visualization.camera_status import ROS_HINTS
from marine_perception.visualization.overlay import OverlayRenderer

GRAY_LEVEL = 100
GRAY_IMAGE = np.full((360, 640, 3), GRAY_LEVEL, np.uint8)
EMPTY_RESULT = FrameResult(0.0, 640, 360, Visibility(VisibilityCondition.CLEAR, 0.1), (), ())
CENTER = 180, 320
BOX = 200.0, 200.0, 60.0, 20.0
BLIND_CONDITIONS = VisibilityCondition.BLINDED, VisibilityCondition.FROZEN


def draw_overlay(result, fusion_result=None, camera="camera", image=GRAY_IMAGE):
    return OverlayRenderer(camera).draw_frame(image, result, fusion_result)


def find_changed_pixels(image, min_change=30):
    return (np.abs(image.astype(int) - GRAY_LEVEL) > min_change).any(axis=2)


def find_red_pixels(image):
    return (image[..., 2] > 140) & (image[..., 1] < 90)


def has_warning_border(image):
    return find_changed_pixels(image)[[0, -1]].all()


def test_overlay_clear_empty_frame_is_unchanged():
    assert (draw_overlay(EMPTY_RESULT) == GRAY_IMAGE).all()


@pytest.mark.parametrize("condition", list(VisibilityCondition)[1:])
@pytest.mark.parametrize("has_fusion", [False, True])
def test_overlay_poor_visibility_never_looks_clear(condition, has_fusion, fuse_frame):
    result = replace(EMPTY_RESULT, visibility=Visibility(condition, 0.5))
    image = draw_overlay(result, fuse_frame(result) if has_fusion else None)
    assert has_warning_border(image)
    assert find_red_pixels(image)[CENTER] == (condition in BLIND_CONDITIONS)


@pytest.mark.parametrize("camera_parameters", [{}, {"horizontal_fov_deg": 60}, {"height_m": 2}])
def test_overlay_missing_calibration_draws_only_one_line(camera_parameters, fuse_frame):
    image = draw_overlay(EMPTY_RESULT, fuse_frame(EMPTY_RESULT, **camera_parameters))
    changed_rows = np.flatnonzero(find_changed_pixels(image).any(axis=1))
    assert changed_rows.min() > 330
    assert not find_red_pixels(image).any()


def test_overlay_ros_without_fusion_says_so():
    assert find_changed_pixels(OverlayRenderer("camera", ROS_HINTS).draw_frame(GRAY_IMAGE, EMPTY_RESULT)).any()


def test_overlay_partly_blocked_view_has_border_without_cross(create_fusion_result):
    fusion_result = create_fusion_result(0)
    fusion_result = replace(
        fusion_result, coverage=(*fusion_result.coverage, Sector(30, 35, Sight.BLIND, "no_water", "camera", 0.0))
    )
    image = draw_overlay(EMPTY_RESULT, fusion_result)
    assert has_warning_border(image)
    assert not find_red_pixels(image).any()


def test_overlay_knocked_camera_is_the_only_one_crossed_out(create_fusion_result):
    fusion_result = create_fusion_result(0, sight=Sight.BLIND, cause="knocked")
    assert find_red_pixels(draw_overlay(EMPTY_RESULT, fusion_result))[CENTER]
    assert not find_red_pixels(draw_overlay(EMPTY_RESULT, fusion_result, "stern")).any()


def test_overlay_resized_frame_scales_box():
    result = FrameResult(0.0, 1920, 1080, detections=(Detection("ship", 0.9, (300, 600, 300, 150), track_id=1),))
    rows, columns = np.nonzero(find_changed_pixels(draw_overlay(result))[198:])
    assert (columns.min(), columns.max(), rows.max() + 198) == pytest.approx((99.5, 199.5, 249.5), abs=1.6)
    assert (GRAY_IMAGE == GRAY_LEVEL).all()


def test_overlay_unconfirmed_detection_is_faint_without_label():
    image = draw_overlay(replace(EMPTY_RESULT, detections=(Detection("ship", 0.3, BOX),)))
    rows, _ = np.nonzero(find_changed_pixels(image, 5))
    assert (rows.min(), rows.max()) == (200, 219)
    assert not find_changed_pixels(image, 50).any()


def test_overlay_still_image_labels_untracked_detection():
    result = replace(EMPTY_RESULT, detections=(Detection("ship", 0.3, BOX),))
    image = OverlayRenderer("photo.jpg").draw_frame(GRAY_IMAGE, result, is_still=True)
    assert find_changed_pixels(image)[:195].sum() > 500


def test_overlay_white_hull_gets_dark_box_edge_and_label():
    result = replace(EMPTY_RESULT, detections=(Detection("ship", 0.9, BOX, track_id=7),))
    is_dark = draw_overlay(result, image=np.full_like(GRAY_IMAGE, 255)).max(axis=2) < 80
    assert is_dark[210, 198:204].any()
    assert is_dark[:195].sum() > 500


def test_overlay_label_grows_with_frame_size():
    result = replace(EMPTY_RESULT, detections=(Detection("ship", 0.9, BOX, track_id=7),))
    relative_widths = []
    for height, width in ((720, 1280), (2160, 3840)):
        image = draw_overlay(result, image=np.full((height, width, 3), GRAY_LEVEL, np.uint8))
        label_region = image[height * 160 // 360 : height * 195 // 360]
        relative_widths.append(find_changed_pixels(label_region).any(axis=0).mean())
    assert relative_widths[1] == pytest.approx(relative_widths[0], rel=0.1)
    assert relative_widths[0] > 0.03


def test_overlay_water_edge_excludes_frame_border():
    scene = np.zeros((90, 160), np.uint8)
    scene[40:] = SceneClass.WATER
    rows, columns = np.nonzero(find_changed_pixels(draw_overlay(replace(EMPTY_RESULT, scene=scene))))
    assert np.abs(rows - 159.5).max() < 2
    assert np.ptp(columns) > 600


def test_overlay_ego_mask_is_dimmed_except_for_its_holes():
    outline = np.array([(100, 260), (500, 260), (500, 360), (100, 360)], np.float32)
    hole = np.array([(200, 290), (300, 290), (300, 330), (200, 330)], np.float32)
    image = draw_overlay(replace(EMPTY_RESULT, ego_mask=(outline, hole)))
    assert 50 < image[310, 400].max() < 90
    assert (image[310, 250] == GRAY_LEVEL).all()
    assert (image[:255] == GRAY_LEVEL).all()


@pytest.mark.parametrize(("stamp", "is_in_sight"), [(0.0, True), (5.0, False)])
def test_overlay_alarm_is_on_its_vessel_or_in_banner(stamp, is_in_sight, create_track, create_fusion_result):
    result = replace(EMPTY_RESULT, detections=(Detection("ship", 0.9, BOX),))
    track = create_track(stamp, alarm=True, sighting=Sighting("camera", 0.0, 0, BOX))
    is_red = find_red_pixels(draw_overlay(result, create_fusion_result(stamp, [track])))
    assert is_red[220, 230] == is_in_sight
    assert not is_red[:15].any() if is_in_sight else is_red[:15].mean() > 0.5


@pytest.mark.parametrize("shape", [(1, 1), (24, 32), (900, 200)])
def test_overlay_many_alarms_fit_any_frame_size(shape, create_track, create_fusion_result):
    tracks = [
        replace(
            create_track(0.0, index, name="ÅS <b>", alarm=True, sighting=Sighting("camera", 0, 0, (index, -5, 40, 30))),
            range_m=None,
        )
        for index in range(100)
    ]
    result = replace(EMPTY_RESULT, scene=np.ones((9, 16), np.uint8))
    image = draw_overlay(result, create_fusion_result(0.0, tracks), image=np.zeros((*shape, 3), np.uint8))
    assert image.shape == (*shape, 3)
