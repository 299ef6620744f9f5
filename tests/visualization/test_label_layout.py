import numpy as np
import pytest

from marine_perception.geometry.boxes import compute_intersections
from marine_perception.visualization.label_layout import LabelLayout, LabelRequest

IMAGE_SIZE = 960, 720
SIZES = (130, 55), (80, 20), (22, 20)
FRAME_PERIOD_S = 0.1


def create_requests(boxes):
    return [LabelRequest(index, tuple(box), SIZES) for index, box in enumerate(np.asarray(boxes).tolist())]


def create_marina(generator, boat_count):
    corners = generator.uniform((0, 300), (900, 380), (boat_count, 2))
    return np.hstack([corners, corners + generator.uniform((8, 6), (70, 40), (boat_count, 2))])


def place_labels(layout, requests, frame_index=0, reserved=()):
    return layout.place_labels(requests, [], reserved, frame_index * FRAME_PERIOD_S)


@pytest.mark.parametrize("seed", range(3))
def test_layout_moving_marina_has_no_overlap(seed):
    generator = np.random.default_rng(seed)
    boxes = create_marina(generator, 30)
    velocities = np.tile(generator.normal(0, 2, (30, 2)), 2)
    reserved = [(0, 0, 960, 250)]
    layout = LabelLayout(IMAGE_SIZE, 1.0)
    for frame_index in range(25):
        boxes = boxes + velocities
        placements = place_labels(layout, create_requests(boxes), frame_index, reserved)
        labels = np.array([placement.rectangle for placement in placements.values()])
        assert len(labels) >= 29
        assert not np.triu(compute_intersections(labels, labels), 1).any()
        assert not compute_intersections(labels, np.vstack([boxes, reserved])).any()
        assert (labels >= 0).all() and (labels[:, 2:] <= IMAGE_SIZE).all()


def test_layout_jittering_boxes_leave_labels_in_place():
    generator = np.random.default_rng(0)
    boxes = create_marina(generator, 15)
    layout = LabelLayout(IMAGE_SIZE, 1.0)
    positions = []
    for frame_index in range(80):
        requests = create_requests(boxes + generator.uniform(-1.5, 1.5, boxes.shape))
        placements = place_labels(layout, requests, frame_index)
        positions.append([placements[key].rectangle for key in range(15)])
    assert not np.ptp(positions[35:], axis=0).any()


def test_layout_single_object_gets_full_label_above_it():
    placement = place_labels(LabelLayout(IMAGE_SIZE, 1.0), create_requests([(400, 300, 440, 320)]))[0]
    assert (placement.level, placement.rectangle) == (0, (355, 236, 485, 291))


def test_layout_without_room_degrades_to_bare_id():
    reserved = [(0, 0, 960, 260), (0, 325, 960, 720), (0, 0, 400, 720), (440, 0, 960, 720)]
    placements = place_labels(LabelLayout(IMAGE_SIZE, 1.0), create_requests([(400, 300, 440, 320)]), 0, reserved)
    assert placements[0].level == len(SIZES) - 1


def test_layout_box_filling_frame_gets_label_inside():
    placement = place_labels(LabelLayout(IMAGE_SIZE, 1.0), create_requests([(0, 0, 960, 720)]))[0]
    assert (placement.level, placement.slot.side) == (0, "inside")


def test_layout_new_alarm_in_crowd_gets_full_label_at_once():
    requests = create_requests(create_marina(np.random.default_rng(1), 40))
    layout = LabelLayout(IMAGE_SIZE, 1.0)
    assert place_labels(layout, requests)[39].level > 0
    alarm = LabelRequest(39, requests[39].box, SIZES, is_urgent=True)
    assert place_labels(layout, [alarm, *requests[:39]], 1)[39].level == 0
