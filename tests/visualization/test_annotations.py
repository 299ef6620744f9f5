"""Which number and which facts each object's label shows."""

from dataclasses import replace

import pytest

from marine_perception.fusion.results import Sight, Sighting
from marine_perception.vision.results import Detection, FrameResult
from marine_perception.visualization.annotations import LABEL_HOLD_S, ObjectAnnotator
from marine_perception.visualization.formatting import format_relative_bearing
from marine_perception.visualization.label_text import build_label_levels

BOX = 200.0, 200.0, 60.0, 20.0
DETECTION = Detection("ship", 0.9, BOX, track_id=7, time_to_contact_s=12.0)
SIGHTING = Sighting("camera", 0.0, 0, BOX, 7)
NO_POSE = None, None, None


def create_result(stamp, *detections):
    return FrameResult(stamp, 640, 360, detections=detections)


def get_label_levels(detection, fusion_result=None):
    (annotation,) = ObjectAnnotator("camera").annotate_frame(create_result(0.0, detection), fusion_result)
    return build_label_levels(annotation)


def test_label_without_calibration_has_class_and_image_id():
    levels = get_label_levels(DETECTION)
    assert (levels[0], levels[-1]) == (("vessel 7",), ("7",))


def test_label_with_intrinsics_adds_bearing_and_time_to_contact():
    levels = get_label_levels(replace(DETECTION, relative_bearing_deg=348.0))
    assert levels == (("vessel 7", "12° port", "TTC 0:12"), ("7 · 12° port",), ("7",))


def test_label_with_range_but_no_heading_keeps_image_id(create_track, create_fusion_result):
    track = create_track(track_id=3, sighting=SIGHTING, speed_mps=None)
    levels = get_label_levels(DETECTION, create_fusion_result(0.0, [track], own_pose=NO_POSE))
    assert levels == (("vessel 7", "400 m · ahead", "CPA 200 m in 1:00"), ("7 · 400 m",), ("7",))


def test_label_with_heading_uses_fused_id(create_track, create_fusion_result):
    levels = get_label_levels(DETECTION, create_fusion_result(0.0, [create_track(track_id=3, sighting=SIGHTING)]))
    assert (levels[0][0], levels[-1]) == ("vessel 3", ("3",))


def test_label_with_ais_has_name(create_track, create_fusion_result):
    track = create_track(track_id=3, sighting=SIGHTING, mmsi=257000001, name="HAVORN")
    levels = get_label_levels(DETECTION, create_fusion_result(0.0, [track]))
    assert (levels[0][0], levels[1]) == ("HAVORN", ("HAVORN · 400 m",))


def test_label_before_fusion_confirms_has_no_competing_number(create_fusion_result):
    assert get_label_levels(DETECTION, create_fusion_result(0.0))[0] == ("vessel",)


def test_label_of_uncalibrated_camera_with_heading_keeps_image_id(create_fusion_result):
    fusion_result = create_fusion_result(0.0, sight=Sight.BLIND, cause="no_calibration")
    assert get_label_levels(DETECTION, fusion_result)[0] == ("vessel 7",)


def test_annotator_lagging_track_matches_by_image_id(create_track, create_fusion_result):
    neighbor = replace(DETECTION, track_id=8)
    moved = replace(DETECTION, box=(300.0, 200.0, 60.0, 20.0))
    fusion_result = create_fusion_result(0.2, [create_track(0.2, 3, sighting=SIGHTING)])
    annotations = ObjectAnnotator("camera").annotate_frame(create_result(0.2, neighbor, moved), fusion_result)
    assert [annotation.number for annotation in annotations] == [None, 3]


def test_annotator_missed_detection_is_held_until_timeout():
    annotator = ObjectAnnotator("camera")
    annotator.annotate_frame(create_result(0.0, DETECTION), None)
    assert [annotation.number for annotation in annotator.annotate_frame(create_result(0.1), None)] == [7]
    assert annotator.annotate_frame(create_result(LABEL_HOLD_S + 0.01), None) == []


def test_annotator_stuck_stamp_holds_nothing():
    annotator = ObjectAnnotator("camera")
    annotator.annotate_frame(create_result(0.0, DETECTION), None)
    assert annotator.annotate_frame(create_result(0.0), None) == []


def test_annotator_changed_id_drops_previous_number():
    annotator = ObjectAnnotator("camera")
    annotator.annotate_frame(create_result(0.0, DETECTION), None)
    annotations = annotator.annotate_frame(create_result(0.1, replace(DETECTION, track_id=8)), None)
    assert [annotation.number for annotation in annotations] == [8]


@pytest.mark.parametrize(
    ("bearing_deg", "expected"), [(359.7, "ahead"), (0.6, "1° stbd"), (270, "90° port"), (180.2, "astern")]
)
def test_format_relative_bearing(bearing_deg, expected):
    assert format_relative_bearing(bearing_deg) == expected
