import math
from dataclasses import replace

import numpy as np
import pytest
from message_round_trip import round_trip_message

from marine_perception.conversions import codec, vision
from marine_perception.vision.results import Detection, FrameResult, Visibility, VisibilityCondition, Wake, WakeCues

STAMP = 1_750_000_000.25


def round_trip_result(result):
    message = vision.to_vision_result_message(result, codec.build_header(STAMP))
    return vision.from_vision_result_message(round_trip_message(message), STAMP)


@pytest.mark.parametrize("objects", [None, ()])
def test_vision_result_round_trip_distinguishes_none_from_empty(objects):
    result = FrameResult(STAMP, 640, 480, detections=objects, wakes=objects)
    assert round_trip_result(result) == result


@pytest.mark.parametrize(
    ("invalid_fields", "expected_message"),
    [
        ({"height": 0}, "640x0"),
        ({"detections": (Detection("ship", 0.9, (math.nan, 0, 1, 1)),)}, "not finite"),
        ({"wakes": (Wake(0.5, (), 3, WakeCues(1, 1, None, None)),)}, "ship = 3"),
    ],
)
def test_from_vision_result_message_invalid_field_raises(invalid_fields, expected_message):
    result = replace(FrameResult(STAMP, 640, 480, detections=()), **invalid_fields)
    with pytest.raises(ValueError, match=expected_message):
        round_trip_result(result)


@pytest.mark.parametrize(("track_id", "expected_field"), [(None, 0), (7, 7)])
def test_detection_track_id_round_trips_with_zero_for_none(track_id, expected_field):
    result = FrameResult(STAMP, 640, 480, detections=(Detection("ship", 0.9, (1, 2, 3, 4), track_id=track_id),))
    assert vision.to_detections_message(result, codec.build_header(STAMP)).detections[0].track_id == expected_field
    assert round_trip_result(result) == result


def test_vision_result_ego_mask_round_trips():
    polygon = np.float32([[0, 480], [320, 400], [640, 480]])
    assert np.array_equal(round_trip_result(FrameResult(STAMP, 640, 480, ego_mask=(polygon,))).ego_mask, [polygon])


def test_vision_result_with_all_stages_round_trips():
    polygon = np.float32([[1, 2], [30, 2], [30, 9.5]])
    ship = Detection("ship", 0.9, (1.0, 2.0, 29.0, 7.5), (polygon,))
    wakes = (
        Wake(0.5, (polygon, polygon + 1), 0, WakeCues(9, 8, 0.0, None)),
        Wake(0.4, (), None, WakeCues(1, 2, None, 0)),
    )
    non_contiguous_scene = np.arange(12, dtype=np.uint8).reshape(3, 4)[:, ::-1]
    visibility = Visibility(VisibilityCondition.HAZY, 0.5, True)
    expected = FrameResult(STAMP, 40, 30, visibility, (ship,), wakes, non_contiguous_scene, (10.0, 12.5))
    actual = round_trip_result(expected)
    assert repr(replace(actual, wakes=None)) == repr(replace(expected, wakes=None))
    assert [(wake.ship, wake.cues) for wake in actual.wakes] == [(wake.ship, wake.cues) for wake in wakes]
    assert np.array_equal(actual.wakes[0].polygons[1], polygon + 1)
