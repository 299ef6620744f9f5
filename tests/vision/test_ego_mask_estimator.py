"""The automatic ego mask, on drawn videos in which the motion of the camera and of each object is known."""

import cv2
import numpy as np
import pytest

from marine_perception.classes import SceneClass
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.vision.ego_mask import EgoMask
from marine_perception.vision.image_tracker import ImageTrackerParameters
from marine_perception.vision.video_state import VideoState

WIDTH, HEIGHT, BOUNDARY_ROW = 640, 360, 150
SHORE = cv2.resize(np.random.default_rng(0).integers(20, 160, (6, 300), np.uint8), (2400, 40))


def create_layer(polygons=(), lines=(), textured_box=None):
    """Return the gray levels of an object, which are 0 where it is absent."""
    layer = np.zeros((HEIGHT, WIDTH), np.uint8)
    for polygon in polygons:
        cv2.fillPoly(layer, [np.array(polygon)], 215)
    cv2.polylines(layer, [np.array(line) for line in lines], False, 240, 5)
    if textured_box:
        left, top, right, bottom = textured_box
        texture = np.random.default_rng(1).integers(120, 250, ((bottom - top) // 9, (right - left) // 9), np.uint8)
        layer[top:bottom, left:right] = cv2.resize(texture, (right - left, bottom - top), interpolation=0)
    return layer


BOW_POLYGON = [(170, 359), (320, 270), (470, 359)]
RAIL_LINES = [[(0, 250), (230, 220), (250, 330)], [(639, 250), (410, 220), (390, 330)]]
RAIL_LINES += [[(150, 231), (205, 345)], [(490, 231), (435, 345)], [(235, 250), (405, 250)]]
BOW = create_layer([BOW_POLYGON])
BOW_WITH_RAILS = create_layer([BOW_POLYGON], RAIL_LINES)
OTHER_VESSELS = {
    "alongside": create_layer(textured_box=(440, 100, 640, 360)),
    "low_alongside": create_layer(textured_box=(0, 240, 640, 360)),
    "ahead": create_layer(textured_box=(260, 120, 380, 215)),
}


def no_motion(time_s):
    return 0.0, 0.0, 0.0


def swell(time_s):
    """Return the image shift in x and y (px) and the roll (degrees)."""
    return 3 * np.sin(1.1 * time_s), 7 * np.sin(2 * np.pi * time_s / 4), 1.5 * np.sin(2 * np.pi * time_s / 6 + 1)


def turn(time_s):
    return -12 * time_s, 0.0, 0.0


def get_transform(motion):
    transform = cv2.getRotationMatrix2D((WIDTH / 2, BOUNDARY_ROW), motion[2], 1)
    transform[:, 2] += motion[:2]
    return transform


def draw_frame(rng, scene_motion, layers):
    """Return a BGR frame, its scene mask and its water boundary. `layers` are (gray levels, motion), far to near."""
    image = np.full((HEIGHT, WIDTH), 200, np.uint8)
    shore_shift = np.array([[1, 0, scene_motion[0] - 800], [0, 1, 0]])
    image[BOUNDARY_ROW - 40 : BOUNDARY_ROW] = cv2.warpAffine(SHORE, shore_shift, (WIDTH, 40))
    waves = rng.normal(70, 10, ((HEIGHT - BOUNDARY_ROW) // 3, WIDTH // 8)).astype(np.uint8)
    image[BOUNDARY_ROW:] = cv2.resize(waves, (WIDTH, HEIGHT - BOUNDARY_ROW))
    scene = np.full((HEIGHT, WIDTH), SceneClass.SKY, np.uint8)
    scene[BOUNDARY_ROW:] = SceneClass.WATER
    transform = get_transform((0, *scene_motion[1:]))
    image = cv2.warpAffine(image, transform, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)
    scene = cv2.warpAffine(scene, transform, (WIDTH, HEIGHT), flags=0, borderMode=cv2.BORDER_REPLICATE)
    for layer, motion in layers:
        gray, opacity = (
            cv2.warpAffine(values, get_transform(motion), (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)
            for values in (layer, (layer > 0).astype(np.float32))
        )
        image = (gray + (1 - opacity) * image).clip(0, 255).astype(np.uint8)
        scene[opacity > 0.5] = SceneClass.SHIP
    boundary = tuple(transform[1] @ [[0, WIDTH], [BOUNDARY_ROW, BOUNDARY_ROW], [1, 1]])
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), scene, boundary


def learn_masks(
    scene_motion,
    layers,
    duration_s=3.0,
    rate_hz=10,
    state=None,
    start_s=0.0,
    has_scene=True,
    user_mask=None,
    learn=True,
):
    """Return the ego mask of each frame. `scene_motion` and each layer's motion are functions of time."""
    rng = np.random.default_rng(2)
    state = state or VideoState(ImageTrackerParameters())
    masks = []
    for time_s in start_s + np.arange(round(duration_s * rate_hz)) / rate_hz:
        image, scene, boundary = draw_frame(rng, scene_motion(time_s), [(layer, at(time_s)) for layer, at in layers])
        mask = state.begin_frame(
            NetworkInput.from_scale(image),
            time_s,
            predicted_horizon=None,
            visible_horizon=None,
            water_boundary=boundary if has_scene else None,
            scene=scene if has_scene else None,
            user_mask=user_mask,
            learn_ego_mask=learn,
        )
        masks.append(mask)
    return masks


def get_covered_fraction(mask, region):
    return mask.resize(region.shape)[region > 0].mean()


def is_own_ship(mask, box):
    return bool(mask.find_own_ship(np.array([box], np.float32))[0])


@pytest.mark.parametrize("rate_hz", [3, 10, 30])
def test_rigid_bow_in_swell_is_masked_within_three_seconds(rate_hz):
    mask = learn_masks(swell, [(BOW, no_motion)], rate_hz=rate_hz)[-1]
    assert get_covered_fraction(mask, BOW) > 0.9
    assert get_covered_fraction(mask, BOW == 0) < 0.03
    assert is_own_ship(mask, (170, 270, 470, 360))


def test_rigid_bow_without_scene_mask_is_own_ship():
    mask = learn_masks(swell, [(BOW, no_motion)], has_scene=False)[-1]
    assert is_own_ship(mask, (170, 270, 470, 360))


def test_rails_in_stabilized_video_are_own_ship():
    mask = learn_masks(turn, [(BOW_WITH_RAILS, swell)])[-1]
    assert is_own_ship(mask, (0, 200, 640, 360))


def test_rails_that_swing_across_stabilized_video_stay_masked():
    def swing(time_s):
        return np.add(swell(time_s), (50 * np.clip(time_s - 3, 0, 4), 0, 0))

    masks = learn_masks(turn, [(BOW_WITH_RAILS, swing)], duration_s=8)
    assert None not in masks[30:]
    assert is_own_ship(masks[-1], (200, 200, 640, 360))


@pytest.mark.parametrize("name", OTHER_VESSELS)
@pytest.mark.parametrize(
    ("scene_motion", "vessel_motion"),
    [
        (swell, swell),
        (turn, no_motion),
        (turn, swell),
        (lambda time_s: np.add(swell(time_s), turn(time_s)), swell),
        (lambda time_s: (-12 * time_s, 1.5 * time_s, 0), no_motion),
    ],
    ids=["swell", "turn_in_formation", "stabilized_camera", "swell_along_shore", "approaching_quay"],
)
def test_vessel_keeping_station_is_never_masked(name, scene_motion, vessel_motion):
    masks = learn_masks(scene_motion, [(OTHER_VESSELS[name], vessel_motion)], duration_s=8, rate_hz=5)
    assert masks == [None] * len(masks)


@pytest.mark.parametrize("layer", [BOW_WITH_RAILS, OTHER_VESSELS["alongside"]], ids=["rails", "hull"])
@pytest.mark.parametrize(
    ("scene_motion", "boat_motion"),
    [(no_motion, no_motion), (no_motion, swell), (swell, swell)],
    ids=["static", "boat_rolls", "mast_sways"],
)
def test_moored_boat_under_shore_camera_is_never_masked(layer, scene_motion, boat_motion):
    masks = learn_masks(scene_motion, [(layer, boat_motion)], duration_s=8, rate_hz=5)
    assert masks == [None] * len(masks)


def test_sudden_tilt_of_fixed_camera_masks_nothing():
    def tilt(time_s):
        return 0.0, 24.0 if time_s > 4 else 0.0, 0.0

    masks = learn_masks(tilt, [(OTHER_VESSELS["low_alongside"], tilt)], duration_s=6, rate_hz=5, has_scene=False)
    assert masks == [None] * len(masks)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 2), (40, 40)])
def test_degenerate_frames_give_no_mask(shape):
    rng = np.random.default_rng(0)
    state = VideoState(ImageTrackerParameters())
    for index in range(9):
        mask = state.begin_frame(
            NetworkInput.from_longer_side(rng.integers(0, 255, (*shape, 3), np.uint8), 640),
            index / 5,
            predicted_horizon=(index % 2, 0.0),
            visible_horizon=None,
            water_boundary=(0.5, 0.5),
            scene=rng.integers(0, 4, shape, np.uint8),
            user_mask=None,
            learn_ego_mask=True,
        )
        assert mask is None


@pytest.mark.parametrize("box", [(90, 226, 120, 246), (40, 170, 220, 280), (440, 100, 640, 360)])
def test_vessel_behind_rails_is_not_own_ship(box):
    layers = [(create_layer(textured_box=box), swell), (BOW_WITH_RAILS, no_motion)]
    mask = learn_masks(swell, layers, duration_s=4, rate_hz=5)[-1]
    assert get_covered_fraction(mask, BOW_WITH_RAILS) > 0.7
    assert not is_own_ship(mask, box)


def test_user_mask_replaces_learned_mask():
    user_mask = EgoMask(np.eye(9, 16, dtype=bool), (WIDTH, HEIGHT))
    assert learn_masks(swell, [(BOW, no_motion)], rate_hz=5, user_mask=user_mask)[-1] is user_mask


def test_disabled_learning_gives_no_mask():
    assert learn_masks(swell, [(BOW, no_motion)], rate_hz=5, learn=False)[-1] is None


def test_mask_polygons_filled_by_even_odd_rule_reproduce_holes():
    mask = np.zeros((90, 160), bool)
    mask[50:, 40:120] = True
    mask[60:80, 60:100] = False
    polygons = [polygon.round().astype(int) for polygon in EgoMask(mask, (WIDTH, HEIGHT)).polygons]
    filled = cv2.fillPoly(np.zeros((HEIGHT, WIDTH), np.uint8), polygons, 1)
    assert (filled[2::4, 2::4] == mask).mean() > 0.98


def test_mask_is_kept_when_swell_ends():
    masks = learn_masks(lambda time_s: swell(min(time_s, 3)), [(BOW, no_motion)], duration_s=10, rate_hz=5)
    assert get_covered_fraction(masks[-1], BOW) > 0.9


def test_mask_adapts_when_camera_is_remounted():
    state = VideoState(ImageTrackerParameters())
    moved_bow = np.roll(BOW, 160, axis=1)
    learn_masks(swell, [(BOW, no_motion)], rate_hz=5, state=state)
    mask = learn_masks(swell, [(moved_bow, no_motion)], duration_s=7, rate_hz=5, state=state, start_s=3)[-1]
    assert get_covered_fraction(mask, moved_bow) > 0.9
    assert get_covered_fraction(mask, (BOW > 0) & (moved_bow == 0)) < 0.2


@pytest.mark.parametrize("start_s", [0.0, 60.0], ids=["backward", "forward"])
def test_time_jump_discards_mask(start_s):
    state = VideoState(ImageTrackerParameters())
    assert learn_masks(swell, [(BOW, no_motion)], rate_hz=5, state=state)[-1] is not None
    assert learn_masks(swell, [(BOW, no_motion)], duration_s=0.1, state=state, start_s=start_s) == [None]
