import cv2
import numpy as np
import pytest

from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.inference.self_test import create_test_image
from marine_perception.vision.dehaze import dehaze_image
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.pipeline import Stage, VisionPipeline


def to_network_output(bgr):
    return bgr[..., ::-1].transpose(2, 0, 1).astype(np.float32) / 255


def create_wave_image(height, width):
    coarse = np.random.default_rng(0).integers(30, 200, (27, 48, 3), np.uint8)
    return cv2.resize(coarse, (width, height))


@pytest.mark.parametrize("size", [(360, 640), (501, 203), (9, 700)])
def test_dehaze_identity_network_returns_same_frame(size):
    def restore(small):
        assert max(small.shape) == 320 and NetworkInput.from_scale(small).padded_shape == small.shape[:2]
        return to_network_output(small)

    np.testing.assert_array_equal(dehaze_image(create_wave_image(*size), restore), create_wave_image(*size))


def test_dehaze_restores_small_boat_that_network_removes():
    clear, airlight = create_wave_image(1080, 1920), np.array([210, 200, 190])
    clear[500:504, 900:910] = 0
    hazy = (0.25 * clear + 0.75 * airlight).round().astype(np.uint8)
    restored = dehaze_image(hazy, lambda small: to_network_output((cv2.medianBlur(small, 3) - 0.75 * airlight) / 0.25))
    error = np.abs(restored.astype(int) - clear)
    assert error.mean() < 3
    assert error[500:504, 900:910].max() < 15


def test_dehaze_flat_network_output_keeps_boat_contrast():
    hazy = np.full((1080, 1920, 3), 180, np.uint8)
    hazy[500:504, 900:910] = 160
    restored = dehaze_image(hazy, lambda small: to_network_output(np.full_like(small, 90))).astype(int)
    assert restored[495, 905, 0] - restored[502, 905, 0] >= 19


@pytest.mark.parametrize(
    ("settings", "dehazed"),
    [({}, False), ({"profile": "papers"}, True), ({"profile": "papers", "dehaze": "never"}, False)],
)
def test_dehaze_default_applies_only_to_papers_profile(settings, dehazed):
    vision = VisionPipeline(VisionParameters(**settings), Stage.VISIBILITY)
    assert vision.dehaze_frame(create_test_image().source // 4 + 160, 0.0)[1].dehazed is dehazed


@pytest.fixture
def vision():
    return VisionPipeline(VisionParameters(dehaze="when_hazy"), Stage.VISIBILITY)


@pytest.fixture
def clear():
    image = NetworkInput(create_test_image().source, 1920, 1080).resized
    image[566:570, 1750:1760] = 30
    return image


def test_bundled_dehazer_clear_frame_is_unchanged(vision, clear):
    output, visibility = vision.dehaze_frame(clear, 0.0)
    assert output is clear and not visibility.dehazed


def test_bundled_dehazer_hazy_frame_gains_contrast(vision, clear):
    hazy = (0.25 * clear + 0.75 * 210).round().astype(np.uint8)
    restored, visibility = vision.dehaze_frame(hazy, 0.0)
    assert visibility.dehazed
    assert cv2.PSNR(restored, clear) > cv2.PSNR(hazy, clear) + 3
    before, after = (image[560, 1755].mean() - image[568, 1755].mean() for image in (hazy, restored))
    assert after > 1.5 * before
