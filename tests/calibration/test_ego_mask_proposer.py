import cv2
import numpy as np
import pytest

from marine_perception.calibration.ego_mask import EgoMaskProposer

ROWS, COLUMNS = np.indices((180, 320))
SKY_MASK = ROWS < 70
BOW_MASK = 130 + np.abs(COLUMNS - 160) / 2 < ROWS
CORNER_MASK = ROWS > 110 + COLUMNS


def propose_synthetic_mask(hull_mask, is_water_static=False):
    """Propose a mask from 25 frames of a hull without texture, whose brightness changes in each frame."""
    rng = np.random.default_rng(0)
    proposer = EgoMaskProposer()
    for _ in range(25):
        water_rng = np.random.default_rng(1) if is_water_static else rng
        water = water_rng.normal(90, 10, ROWS.shape)
        gray = np.where(SKY_MASK, 220, np.where(hull_mask, rng.uniform(150, 240), water))
        proposer.add_frame(np.dstack([gray.astype(np.uint8)] * 3), SKY_MASK)
    return proposer.propose_mask()


@pytest.mark.parametrize("hull_mask", [BOW_MASK, CORNER_MASK], ids=["bow", "corner"])
def test_propose_mask_untextured_hull_matches_hull(hull_mask):
    mask = propose_synthetic_mask(hull_mask) > 0
    assert mask[hull_mask].mean() > 0.98
    assert mask[~hull_mask].sum() < 0.2 * hull_mask.sum()


def test_propose_mask_without_hull_fails():
    assert "nothing at the bottom" in propose_synthetic_mask(np.zeros_like(BOW_MASK)).reason


def test_propose_mask_static_water_fails():
    assert "under way" in propose_synthetic_mask(BOW_MASK, is_water_static=True).reason


def test_propose_mask_real_images_matches_labels(shared_data):
    proposer = EgoMaskProposer()
    is_never_water = True
    for label_path in sorted((shared_data / "labels/water_val/lake").iterdir())[:40]:
        is_water = cv2.imread(str(label_path), cv2.IMREAD_GRAYSCALE) > 0
        proposer.add_frame(cv2.imread(str(shared_data / f"images/lake/{label_path.stem}.jpg")), ROWS < 20)
        is_never_water &= ~is_water
    mask = cv2.resize(proposer.propose_mask(), is_water.shape[::-1]) > 127
    lower_rows = slice(len(is_water) // 3, None)
    iou = (mask & is_never_water)[lower_rows].sum() / (mask | is_never_water)[lower_rows].sum()
    assert iou > 0.9
