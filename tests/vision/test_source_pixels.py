"""Boxes, polygons and masks are returned in the source's pixels, whatever its size."""

import numpy as np
import pytest

from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.vision.contours import extract_instance_polygons
from marine_perception.vision.detection import DetectionArray, decode_detections
from marine_perception.vision.segmentation import compute_scene_mask, get_scene_values

SIZES = [(640, 640), (1280, 720), (1920, 1200), (1080, 1920), (640, 426), (333, 251)]


def create_rectangle_frame(size):
    """Return a frame, a rectangle in source pixels, and that rectangle in network input pixels."""
    width, height = size
    rectangle = np.round(np.array([0.31, 0.42, 0.58, 0.67]) * [width, height, width, height]).astype(int)
    image = np.zeros((height, width, 3), np.uint8)
    image[rectangle[1] : rectangle[3], rectangle[0] : rectangle[2], 2] = 255
    frame = NetworkInput.from_longer_side(image, 640)
    red = frame.pixels[0, : frame.height, : frame.width, 0] / 255
    edges = []
    for coverage in (red.max(axis=0), red.max(axis=1)):
        center = np.average(np.arange(len(coverage)) + 0.5, weights=coverage)
        edges.append((center - coverage.sum() / 2, center + coverage.sum() / 2))
    return frame, rectangle, np.array(edges, np.float32).T.ravel()


def create_candidates(box):
    return DetectionArray(box[None], np.ones(1), np.array(["ship"]), np.zeros(1, int))


def create_box_logits(frame, box):
    """Return logits at stride 4: the distance to the box's edge, positive inside."""
    y, x = (np.mgrid[: frame.padded_shape[0] // 4, : frame.padded_shape[1] // 4] + 0.5) * 4
    return np.minimum.reduce([x - box[0], y - box[1], box[2] - x, box[3] - y]).astype(np.float32) / 2


@pytest.mark.parametrize("size", SIZES)
def test_outputs_any_frame_size_are_in_source_pixels(size):
    frame, rectangle, box = create_rectangle_frame(size)
    logits = create_box_logits(frame, box)
    outputs = {"boxes": box[None], "scores": np.array([[0.9]], np.float32), "coefficients": np.ones((1, 1), np.float32)}
    found = decode_detections(outputs, frame, ("ship",), 0.3, suppress=True)
    assert found.boxes[0] == pytest.approx(rectangle, abs=1)

    loose = found.boxes[0] + np.array([-20, -20, 20, 20], np.float32)
    (polygon,) = extract_instance_polygons(
        outputs | {"prototypes": logits[..., None]}, create_candidates(loose), 0, frame
    )
    assert [*polygon.min(axis=0), *polygon.max(axis=0)] == pytest.approx(rectangle, abs=1)

    mask = compute_scene_mask(np.dstack([-logits, logits]) / 2, [1, 2], frame, size)
    rows, columns = np.nonzero(mask == 2)
    assert mask.shape == size[::-1]
    assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == pytest.approx(rectangle, abs=1)


def test_instance_polygon_is_clipped_to_box_at_frame_edge():
    frame = NetworkInput.from_longer_side(np.zeros((1080, 1920, 3), np.uint8), 640)
    outputs = {"prototypes": np.ones((96, 160, 1), np.float32), "coefficients": np.ones((1, 1), np.float32)}
    box = np.array([1500, 0, 1920, 333], np.float32)
    (polygon,) = extract_instance_polygons(outputs, create_candidates(box), 0, frame)
    assert [*polygon.min(axis=0), *polygon.max(axis=0)] == pytest.approx(box, abs=0.01)
    assert (
        extract_instance_polygons(
            outputs | {"coefficients": -outputs["coefficients"]}, create_candidates(box), 0, frame
        )
        == ()
    )


def test_suppression_thins_each_class_but_leaves_a_wake_under_its_hull():
    frame = NetworkInput.from_scale(np.zeros((100, 100, 3), np.uint8))
    boxes = np.array([[10, 10, 50, 30], [11, 10, 51, 30], [10, 11, 50, 31], [60, 60, 140, 90], [0, 101, 9, 120]])
    scores = np.array([[0.9, 0], [0.8, 0], [0, 0.7], [0.6, 0], [0.9, 0]])
    found = decode_detections(
        {"boxes": boxes.astype("f"), "scores": scores.astype("f")}, frame, ("ship", "wake"), 0.3, True
    )
    assert found.labels.tolist() == ["ship", "wake", "ship"]
    assert found.boxes[2].tolist() == pytest.approx([60, 60, 100, 90])


def test_resize_fine_pattern_is_not_aliased():
    stripes = np.zeros((1080, 1920, 3), np.uint8)
    stripes[:, ::2] = 200
    assert np.unique(NetworkInput.from_longer_side(stripes, 640).resized).tolist() == [100]


def test_scene_values_custom_classes_keep_water_value():
    assert get_scene_values(("background", "Water", "pier")) == {"background": 6, "Water": 1, "pier": 7}
