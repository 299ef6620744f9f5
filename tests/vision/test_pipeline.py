"""The bundled networks, on a simulated encounter."""

from functools import cache

import cv2
import numpy as np
import pytest

from marine_perception.classes import UNLABELED, SceneClass
from marine_perception.errors import InputError
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rendering.renderer import Renderer
from marine_perception.simulation.rig import Rig
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.pipeline import Stage, VisionPipeline

SCENARIO, TIME_S = create_encounter_scenario(has_fog=False), 8.0


def get_camera(width, height):
    return Rig.from_image_size(width, height, rate_hz=10).get_posed_camera(SCENARIO, TIME_S)


@cache
def render_scene(width=640, height=360):
    return Renderer(SCENARIO).render(get_camera(width, height), TIME_S)


def get_image():
    return render_scene().image


@pytest.fixture(scope="module")
def vision():
    return VisionPipeline(VisionParameters(backend="openvino"))


def test_pipeline_frame_size_change_keeps_results_correct(vision):
    for stamp, (width, height) in enumerate([(1920, 1080), (640, 360), (1920, 1080)]):
        truth = render_scene(width, height)
        result = vision.process_frame(truth.image, 100.5 + stamp, full_size_scene=True)
        assert result.stamp == 100.5 + stamp
        assert (result.scene == truth.scene).mean() > 0.93
        assert result.horizon == pytest.approx(get_camera(width, height).predict_horizon(), abs=1.5)
        outlined = [ship for ship in result.detections if ship.polygons]
        assert len(outlined) >= 2
        for ship in outlined[:2]:
            x, y, w, h = map(round, ship.box)
            assert (truth.scene[y : y + h, x : x + w] == SceneClass.SHIP).mean() > 0.25


def test_prefetch_with_skipped_frames_gives_same_results(vision):
    frames = [np.roll(render_scene(1920, 1080).image, 150 * shift, axis=1) for shift in range(6)]
    prefetching_vision = VisionPipeline(vision.parameters)
    vision.reset()
    for index in (0, 1, 2, 4):
        prefetching_vision.prefetch_frame(frames[index])
    for index in (0, 2, 3, 4, 5):
        expected, result = (each.process_frame(frames[index], index / 10) for each in (vision, prefetching_vision))
        assert len(result.detections) >= 2
        assert [(d.box, d.score) for d in result.detections] == [(d.box, d.score) for d in expected.detections]
        assert np.array_equal(result.scene, expected.scene)


def test_pipeline_horizon_jump_between_frames_gives_same_boxes(vision):
    level = render_scene(1920, 1080).image
    pitched = np.concatenate([level[:200], level[:-200]])
    vision.reset()
    alone = vision.process_frame(pitched, 0.0)
    vision.process_frame(level, 0.1)
    following = vision.process_frame(pitched, 0.2)
    assert following.search_scale == 1 and len(alone.detections) >= 3
    assert {detection.box for detection in following.detections} == {detection.box for detection in alone.detections}


def test_pipeline_unrequested_stages_are_none(vision):
    result = vision.process_frame(get_image(), 0.0, requested_stages=Stage.DETECTION)
    assert result.detections
    assert (result.visibility, result.wakes, result.scene) == (None, None, None)


@pytest.mark.parametrize("shape", [(1, 1, 3), (8, 3000, 3)])
def test_pipeline_degenerate_frame_with_nan_horizon_returns_result(vision, shape):
    result = vision.process_frame(np.zeros(shape, np.uint8), 0.0, (np.nan, 0.0), full_size_scene=True)
    assert result.scene.shape == shape[:2]


def test_pipeline_gray_or_float_array_raises_input_error(vision):
    for image in (get_image()[..., 0], get_image() / 255):
        with pytest.raises(InputError, match="uint8 array"):
            vision.process_frame(image, 0.0)


def test_update_parameters_accepts_only_dynamic_parameters(vision):
    original = vision.parameters
    vision.update_parameters(original.model_copy(update={"min_score": 1.0}))
    result = vision.process_frame(get_image(), 0.0)
    vision.update_parameters(original)
    assert (result.detections, result.wakes) == ((), ())
    with pytest.raises(InputError, match="profile cannot change"):
        vision.update_parameters(original.model_copy(update={"profile": "papers"}))


def process_video(vision, frame_count=5, **options):
    """Return the detections in the last of several equal frames at 5 Hz."""
    vision.reset()
    results = [vision.process_frame(get_image(), index / 5, **options) for index in range(frame_count)]
    return results[-1].detections


def test_pipeline_video_gives_detections_distinct_track_ids(vision):
    track_ids = [detection.track_id for detection in process_video(vision) if detection.score > 0.6]
    assert len(track_ids) >= 2
    assert len(set(track_ids) - {None}) == len(track_ids)


def test_pipeline_stills_have_no_track_id(vision):
    assert {detection.track_id for detection in process_video(vision, is_still=True)} == {None}


def test_pipeline_low_min_score_confirms_same_objects(vision):
    original = vision.parameters
    default_detections = process_video(vision)
    vision.update_parameters(original.model_copy(update={"min_score": 0.01}))
    all_detections = process_video(vision)
    vision.update_parameters(original)
    assert min(detection.score for detection in default_detections) >= original.min_score
    assert len(all_detections) > len(default_detections)
    default_count, all_count = (
        sum(detection.track_id is not None for detection in detections)
        for detections in (default_detections, all_detections)
    )
    assert all_count == default_count


def test_user_ego_mask_suppresses_results(tmp_path):
    mask = np.zeros((90, 160), np.uint8)
    mask[20:70] = 255
    cv2.imwrite(str(tmp_path / "hull.png"), mask)
    masked = VisionPipeline(VisionParameters(backend="openvino", own_hull_mask=str(tmp_path / "hull.png")))
    masked.warm_up(640, 480)  # a node does not yet know its camera's aspect ratio
    result = masked.process_frame(get_image(), 0.0)
    assert (result.detections, result.wakes) == ((), ())
    assert (result.scene[100, 160], result.scene[170, 10]) == (UNLABELED, SceneClass.WATER)
    with pytest.raises(InputError, match="is 160x90, but the frames are 640x340"):
        masked.process_frame(get_image()[:340], 0.0)
