import numpy as np
import pytest

from marine_perception.vision.camera_motion import CameraMotion
from marine_perception.vision.image_tracker import MAX_TRACK_COUNT, ImageTracker

FRAME_SIZE = 1920, 1080
RATES_HZ = [3, 10, 30, 60]


def create_box(x=900.0, y=500.0, width=40.0, height=20.0):
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def create_motion(shift_x=0.0, shift_y=0.0):
    return CameraMotion(np.array([[1, 0, shift_x], [0, 1, shift_y]], float), True, True)


def update(tracker, stamp, boxes, scores=0.8, label="ship", motion=None, evidence_weight=1.0):
    count = len(boxes)
    return tracker.update(
        np.array(boxes, np.float32).reshape(-1, 4),
        np.broadcast_to(scores, count),
        np.full(count, label),
        stamp,
        FRAME_SIZE,
        motion or create_motion(),
        np.full(count, evidence_weight),
    )


def get_stamps(start_s, end_s, rate_hz=10):
    return np.arange(round(start_s * rate_hz), round(end_s * rate_hz)) / rate_hz


@pytest.fixture
def tracker():
    """A tracker at 2 s whose track 1 is at `create_box()`."""
    tracker = ImageTracker()
    for stamp in get_stamps(0, 2):
        update(tracker, stamp, [create_box()])
    return tracker


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_moving_boat_keeps_one_id_from_first_second(rate_hz):
    rng = np.random.default_rng(0)
    tracker = ImageTracker()
    outputs = [
        update(tracker, stamp, [np.add(create_box(200 + 60 * stamp), rng.normal(0, 1.5, 4))])
        for stamp in get_stamps(0, 5, rate_hz)
    ]
    assert outputs[0].track_ids[0] == 0
    assert {output.track_ids[0] for output in outputs[rate_hz:]} == {1}


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_faint_persistent_boat_is_confirmed_above_default_min_score(rate_hz):
    tracker = ImageTracker()
    outputs = [update(tracker, stamp, [create_box()], 0.2) for stamp in get_stamps(0, 4, rate_hz)]
    assert (outputs[0].track_ids[0], outputs[0].scores[0]) == (0, 0.2)
    assert outputs[-1].track_ids[0] == 1
    assert outputs[-1].scores[0] > 0.3


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_glitter_is_never_confirmed(rate_hz):
    rng = np.random.default_rng(0)
    tracker = ImageTracker()
    for stamp in get_stamps(0, 10, rate_hz):
        boxes = [create_box(rng.uniform(600, 1300), rng.uniform(550, 1000), 14, 8) for _ in range(5)]
        scores = np.sort(rng.uniform(0.05, 0.45, 5))[::-1]
        assert not update(tracker, stamp, boxes, scores, evidence_weight=0.3).track_ids.any()


def test_low_evidence_weight_delays_confirmation():
    tracker = ImageTracker()
    outputs = [update(tracker, stamp, [create_box()], 0.38, evidence_weight=0.08) for stamp in get_stamps(0, 3)]
    assert (outputs[15].track_ids[0], outputs[-1].track_ids[0]) == (0, 1)


def test_low_score_detection_continues_track_but_starts_none(tracker):
    for stamp in get_stamps(2, 8):
        output = update(tracker, stamp, [create_box(), create_box(300)], 0.07)
    assert output.track_ids.tolist() == [1, 0]
    assert tracker.track_count == 1


@pytest.mark.parametrize(("gap_s", "expected_id"), [(1.5, 1), (3.5, 2)])
def test_occlusion_keeps_id_until_timeout(tracker, gap_s, expected_id):
    for stamp in get_stamps(2, 2 + gap_s):
        update(tracker, stamp, [])
    for stamp in get_stamps(2 + gap_s, 3 + gap_s):
        output = update(tracker, stamp, [create_box()])
    assert output.track_ids[0] == expected_id


def test_crossing_boats_keep_their_ids():
    tracker = ImageTracker()
    for stamp in get_stamps(0, 6):
        boxes = [create_box(700 + 60 * stamp), create_box(1060 - 60 * stamp, 502)]
        output = update(tracker, stamp, boxes[:1] if abs(stamp - 3) < 0.3 else boxes)
    assert output.track_ids.tolist() == [1, 2]


def test_camera_motion_keeps_ids_of_adjacent_boats():
    tracker = ImageTracker()
    offset = 0.0
    for index, stamp in enumerate(get_stamps(0, 4)):
        shift = 0 if stamp < 1 else 60 * (-1) ** index
        offset += shift
        output = update(
            tracker, stamp, [create_box(900 + offset), create_box(960 + offset)], motion=create_motion(shift)
        )
        assert stamp < 1 or output.track_ids.tolist() == [1, 2]


@pytest.mark.parametrize(("label", "expected_id"), [("ship", 1), ("buoy", 2)])
def test_object_that_yaw_carries_out_of_view_and_back_keeps_id(tracker, label, expected_id):
    x = 900.0
    for stamp in get_stamps(2, 16):
        shift = 30 if stamp < 9 else -30
        x += shift
        output = update(
            tracker,
            stamp,
            [create_box(x)] if x < 1900 else [],
            label=label if stamp > 9 else "ship",
            motion=create_motion(shift),
        )
    assert output.track_ids[0] == expected_id


def test_nested_duplicate_box_gets_no_id():
    tracker = ImageTracker()
    for stamp in get_stamps(0, 3):
        output = update(tracker, stamp, [create_box(), create_box(910, width=20)], [0.8, 0.4])
    assert output.track_ids.tolist() == [1, 0]


def test_class_changes_only_on_sustained_evidence(tracker):
    labels = [update(tracker, stamp, [create_box()], label="buoy").labels[0] for stamp in get_stamps(2, 7)]
    assert labels == sorted(labels, reverse=True)
    assert (labels[10], labels[-1]) == ("ship", "buoy")


@pytest.mark.parametrize("start_s", [0, 100])
def test_time_jump_starts_track_with_new_id(tracker, start_s):
    outputs = [update(tracker, stamp, [create_box()]) for stamp in get_stamps(start_s, start_s + 1)]
    assert (outputs[0].track_ids[0], outputs[-1].track_ids[0]) == (0, 2)


def test_repeated_stamp_confirms_nothing():
    tracker = ImageTracker()
    assert not any(update(tracker, 5.0, [create_box()]).track_ids[0] for _ in range(10))


def test_track_count_is_bounded_in_dense_clutter():
    rng = np.random.default_rng(0)
    tracker = ImageTracker()
    for stamp in get_stamps(0, 0.3, 30):
        update(tracker, stamp, [create_box(*rng.uniform(20, 1000, 2), 6, 6) for _ in range(200)], 0.2)
    assert tracker.track_count == MAX_TRACK_COUNT


def track_sizes(get_size, rate_hz=10, duration_s=8, x=900):
    """Return the time to contact in each frame, for a box whose sides have 3% of noise."""
    rng = np.random.default_rng(0)
    tracker = ImageTracker()
    return [
        update(tracker, stamp, [create_box(x, 500, *(get_size(stamp) * rng.normal(1, 0.03, 2)))]).times_to_contact_s[0]
        for stamp in get_stamps(0, duration_s, rate_hz)
    ]


def get_approaching_size(stamp):
    return np.array([2000, 1000]) / (20 - stamp)


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_time_to_contact_at_constant_closing_speed_is_accurate(rate_hz):
    assert track_sizes(get_approaching_size, rate_hz)[-1] == pytest.approx(12, rel=0.2)


@pytest.mark.parametrize(
    "get_size",
    [lambda stamp: np.array([80, 40]), lambda stamp: get_approaching_size(-stamp), lambda stamp: (40 + 15 * stamp, 40)],
    ids=["constant", "receding", "turning"],
)
def test_time_to_contact_without_approach_is_absent(get_size):
    assert np.isnan(track_sizes(get_size, duration_s=30)).all()


def test_time_to_contact_of_truncated_box_is_absent():
    assert np.isnan(track_sizes(get_approaching_size, x=1850)[-1])
