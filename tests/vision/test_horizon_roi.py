import cv2
import numpy as np
import pytest

from marine_perception.classes import SceneClass
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.vision.detection import DetectionArray
from marine_perception.vision.horizon_roi import extract_roi, merge_detections

WIDTH, HEIGHT = 1920, 1080
FRAME = NetworkInput.from_longer_side(np.zeros((HEIGHT, WIDTH, 3), np.uint8), 640)
ROI = extract_roi(FRAME, (400, 400), 96, 3840)  # rows 352 to 448


def create_detections(*rows):
    table = np.array(rows, np.float32).reshape(-1, 5)
    return DetectionArray(table[:, :4], table[:, 4], np.array(["ship"] * len(table), str), np.arange(len(table)))


def merge_rows(whole_rows, band_rows, scene=None):
    """Return the merged boxes that reach the default vision.min_score."""
    merged = merge_detections(create_detections(*whole_rows), create_detections(*band_rows), ROI, FRAME, scene)
    return merged.boxes[merged.scores >= 0.3].tolist()


@pytest.mark.parametrize("line", [(400, 400), (250, 590), (20, 24), (400, 400, 400, 450, 500)])
def test_roi_box_transforms_back_to_its_frame_position(line):
    image = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    row = round(np.interp(1500, np.linspace(0, WIDTH, len(line)), line))
    image[row : row + 6, 1495:1505] = 255
    roi = extract_roi(NetworkInput.from_longer_side(image, 640), line, 96, 3840)
    x, y, width, height = cv2.boundingRect((roi.view.resized[..., 0] > 127).astype(np.uint8))
    detections = roi.to_frame(create_detections([x, y, x + width, y + height, 0.9]))
    assert detections.boxes[0] == pytest.approx([1495, row, 1505, row + 6], abs=2)


@pytest.mark.parametrize(("size", "expected_shape"), [((640, 480), (96, 1280)), ((7680, 2160), (96, 3840))])
def test_roi_is_scaled_for_small_and_huge_frames(size, expected_shape):
    frame = NetworkInput.from_longer_side(np.zeros((*size[::-1], 3), np.uint8), 640)
    assert extract_roi(frame, (200, 200), 96, 3840).view.padded_shape == expected_shape


def test_roi_is_skipped_when_the_horizon_is_out_of_view():
    assert extract_roi(FRAME, (-500, -400), 96, 3840) is None


def test_roi_is_skipped_when_the_whole_frame_is_already_enlarged():
    assert extract_roi(NetworkInput.from_longer_side(FRAME.source[:240, :320], 640), (100, 100), 96, 3840) is None


def test_merge_does_not_repeat_parts_of_a_large_ship():
    truncated_hull, lifeboat = [500, 352, 1100, 448, 0.9], [700, 382, 740, 402, 0.7]
    merged = merge_rows([[500, 200, 1100, 600, 0.8]], [truncated_hull, lifeboat, [1500, 392, 1512, 398, 0.6]])
    assert merged == [[500, 200, 1100, 600], [1500, 392, 1512, 398]]


def test_merge_keeps_a_boat_afloat_inside_a_larger_box():
    scene = np.full((180, 320), SceneClass.WATER, np.uint8)
    assert [700, 392, 740, 410] in merge_rows([[300, 380, 1600, 1080, 0.5]], [[700, 392, 740, 410, 0.5]], scene)


def test_merge_gives_a_small_boat_the_band_box():
    assert merge_rows([[998, 398, 1026, 414, 0.7]], [[1000, 400, 1024, 411, 0.6]]) == [[1000, 400, 1024, 411]]


def test_merge_keeps_a_boat_taller_than_the_band():
    truncated = [1000, 352, 1030, 410, 0.7]
    assert merge_rows([[1000, 250, 1030, 410, 0.1]], [truncated]) == [[1000, 250, 1030, 410]]
    assert merge_rows([], [truncated]) == [truncated[:4]]


def test_merge_of_no_detections_is_empty():
    assert merge_rows([], []) == []
