import cv2
import numpy as np
import pytest

from marine_perception.vision.camera_motion import CameraMotionEstimator

SOURCE_SCALE = 6.0
BOUNDARY = (540.0, 540.0)  # row 90 of the gray image
CENTER = np.array([960, 540, 1])


def create_gray(seed, shift=(0, 0)):
    """Return a shore that is shifted by `shift` pixels, above waves that differ with `seed`."""
    gray = np.full((180, 320), 200, np.uint8)
    gray[60:90] = cv2.resize(np.random.default_rng(0).integers(0, 200, (4, 40), np.uint8), (320, 30))
    gray[90:] = cv2.resize(np.random.default_rng(seed).integers(0, 255, (30, 80), np.uint8), (320, 90))
    return cv2.warpAffine(gray, np.column_stack([np.eye(2), shift]), (320, 180), borderMode=cv2.BORDER_REPLICATE)


def estimate_motion(first, second, horizons=(None, None), get_excluded=None):
    estimator = CameraMotionEstimator()
    estimator.update(first, 0.0, SOURCE_SCALE, horizons[0], BOUNDARY, get_excluded)
    return estimator.update(second, 0.1, SOURCE_SCALE, horizons[1], BOUNDARY, get_excluded)


@pytest.mark.parametrize("shift", [(0, 0), (1.5, -0.5), (-12, 4)])
def test_motion_follows_shore_and_ignores_waves(shift):
    motion = estimate_motion(create_gray(1), create_gray(2, shift))
    assert motion.is_horizontal_measured
    assert motion.transform @ CENTER - CENTER[:2] == pytest.approx(np.multiply(shift, SOURCE_SCALE), abs=1.5)


def test_flow_matches_shore_shift_in_source_pixels():
    flow = estimate_motion(create_gray(1), create_gray(2, (3, 0))).flow
    assert np.median(flow[:, 1] - flow[:, 0], axis=0) == pytest.approx((3 * SOURCE_SCALE, 0), abs=1)


def test_motion_without_features_or_horizon_is_unmeasured():
    motion = estimate_motion(np.full((180, 320), 128, np.uint8), np.full((180, 320), 128, np.uint8))
    assert (motion.is_horizontal_measured, motion.is_vertical_measured) == (False, False)


def test_motion_ignores_excluded_pixels():
    motion = estimate_motion(create_gray(1), create_gray(2, (3, 0)), get_excluded=lambda: np.ones((180, 320), bool))
    assert not motion.is_horizontal_measured


def test_motion_that_contradicts_horizon_is_replaced_by_it():
    motion = estimate_motion(create_gray(1), create_gray(2), horizons=(BOUNDARY, (560.0, 620.0)))
    assert (motion.is_horizontal_measured, motion.is_vertical_measured) == (False, True)
    assert (motion.transform @ [[0, 1920], BOUNDARY, [1, 1]])[1] == pytest.approx([560, 620], abs=0.5)
