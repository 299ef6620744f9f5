import cv2
import numpy as np
import pytest

from marine_perception.vision.results import VisibilityCondition
from marine_perception.vision.visibility import VisibilityClassifier

HORIZON = (150.0, 150.0)


def create_sea_image(transmission=1.0, seed=0, sky=(235, 180, 130), water=(90, 60, 30), shore=True):
    image = np.empty((360, 640, 3))
    image[:150], image[150:] = sky, water
    if shore:
        image[110:150, :420] = (30, 45, 25)
    image[150:] += np.random.default_rng(0).normal(0, 8, (21, 32, 1)).repeat(10, 0).repeat(20, 1)
    noise = np.random.default_rng(seed).integers(-2, 3, (360, 640, 1))
    return np.clip(image * transmission + 200 * (1 - transmission) + noise, 0, 255).astype(np.uint8)


def classify_still(image, horizon=None):
    return VisibilityClassifier().update(image, 0.0, horizon)


def classify_sequence(images, period_s=0.1):
    classifier = VisibilityClassifier()
    return [classifier.update(image, index * period_s).condition for index, image in enumerate(images)]


@pytest.mark.parametrize("horizon", [None, HORIZON, (-500.0, -400.0)])
def test_classifier_fog_raises_haze_monotonically(horizon):
    results = [classify_still(create_sea_image(transmission), horizon) for transmission in (1, 0.4, 0.15)]
    assert [result.condition for result in results] == [
        VisibilityCondition.CLEAR,
        VisibilityCondition.HAZY,
        VisibilityCondition.HAZY,
    ]
    assert results[0].haze < results[1].haze < results[2].haze <= 1


def test_classifier_is_invariant_to_size_and_orientation():
    for image in (cv2.resize(create_sea_image(0.4), (1921, 1080)), create_sea_image(0.4)[::4, ::4]):
        assert classify_still(image).haze == pytest.approx(classify_still(create_sea_image(0.4)).haze, abs=0.02)
    assert [classify_still(np.rot90(create_sea_image(t)).copy()).condition for t in (1, 0.4)] == [
        VisibilityCondition.CLEAR,
        VisibilityCondition.HAZY,
    ]


def test_classifier_fog_with_sharp_water_boundary_is_hazy():
    image = create_sea_image(sky=(210, 210, 210), water=(140, 120, 100), shore=False)
    assert classify_still(image, HORIZON).condition == VisibilityCondition.HAZY


def test_classifier_fog_with_dark_deck_is_hazy():
    image = create_sea_image(0.03)
    image[200:], image[:, :80], image[:, -80:] = 15, 15, 15
    assert classify_still(image, HORIZON).condition == VisibilityCondition.HAZY


def test_classifier_night_is_dark():
    night = create_sea_image(0.3) // 8
    night[140:146, 300:306] = 255
    assert classify_still(night).condition == VisibilityCondition.DARK


def test_classifier_sun_reflection_is_glare():
    image = create_sea_image()
    image[100:260, 180:460] = 255
    assert classify_still(image, HORIZON).condition == VisibilityCondition.GLARE
    y, x = np.mgrid[:360, :640]
    bloom = 420 * np.exp(-np.hypot(x - 320, y - 100) / 130)[..., None]
    assert (
        classify_still(np.clip(create_sea_image() + bloom, 0, 255).astype(np.uint8)).condition
        == VisibilityCondition.GLARE
    )


@pytest.mark.parametrize("level", [0, 8, 128, 255])
def test_classifier_uniform_frame_is_blinded_immediately(level):
    covered = level + np.random.default_rng(0).normal(0, 3, (360, 640, 3))
    images = [create_sea_image(), np.clip(covered, 0, 255).astype(np.uint8), create_sea_image(seed=1)]
    assert classify_sequence(images) == [
        VisibilityCondition.CLEAR,
        VisibilityCondition.BLINDED,
        VisibilityCondition.CLEAR,
    ]


def test_classifier_repeated_frame_is_frozen_until_changed():
    results = classify_sequence([create_sea_image()] * 4 + [create_sea_image(seed=1)], period_s=0.4)
    assert results == [VisibilityCondition.CLEAR] * 3 + [VisibilityCondition.FROZEN, VisibilityCondition.CLEAR]


def test_classifier_static_scene_with_noise_is_not_frozen():
    assert set(classify_sequence([create_sea_image(seed=seed) for seed in range(4)], period_s=1)) == {
        VisibilityCondition.CLEAR
    }


def test_classifier_haze_near_threshold_has_hysteresis():
    threshold = next(
        t for t in np.arange(1, 0, -0.02) if classify_still(create_sea_image(t)).condition == VisibilityCondition.HAZY
    )
    images = [create_sea_image(threshold + 0.02 * (index % 2), index) for index in range(6)]
    assert {classify_still(image).condition for image in images} == {
        VisibilityCondition.CLEAR,
        VisibilityCondition.HAZY,
    }
    assert classify_sequence([*images, create_sea_image()], period_s=10) == [VisibilityCondition.HAZY] * 6 + [
        VisibilityCondition.CLEAR
    ]


def test_classifier_only_sustained_haze_is_hazy():
    assert set(classify_sequence([create_sea_image(), create_sea_image(0.2), create_sea_image()])) == {
        VisibilityCondition.CLEAR
    }
    assert (
        classify_sequence([create_sea_image(), *(create_sea_image(0.2, seed) for seed in range(5))], period_s=0.2)[-1]
        == VisibilityCondition.HAZY
    )


@pytest.mark.parametrize("stamp", [5.0, 100.0])
def test_classifier_non_increasing_stamp_discards_smoothing(stamp):
    classifier = VisibilityClassifier()
    classifier.update(create_sea_image(), 100.0)
    assert classifier.update(create_sea_image(0.2), stamp).condition == VisibilityCondition.HAZY


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (900, 2, 3)])
def test_classifier_degenerate_frame_is_blinded(shape):
    assert classify_still(np.zeros(shape, np.uint8), (0.5, 0.5)).condition == VisibilityCondition.BLINDED


def test_classifier_held_out_real_haze_is_hazy(shared_data):
    held_out = sorted((shared_data / "images" / "haze").iterdir())[1::2]
    assert (
        np.mean([classify_still(cv2.imread(str(path))).condition == VisibilityCondition.HAZY for path in held_out])
        >= 0.85
    )


@pytest.mark.parametrize(
    ("image", "expected_condition"),
    [(create_sea_image(), VisibilityCondition.FROZEN), (create_sea_image(0) // 2, VisibilityCondition.BLINDED)],
)
def test_classifier_ignores_changing_caption(image, expected_condition):
    captioned = [cv2.putText(image.copy(), f"12:00:0{n}", (10, 28), 0, 0.8, (255,) * 3, 2) for n in range(4)]
    assert classify_sequence(captioned, period_s=0.5)[-1] == expected_condition
