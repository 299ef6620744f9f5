from dataclasses import replace

import cv2
import numpy as np
import pytest

from marine_perception.vision.results import Detection
from marine_perception.visualization.annotations import ObjectAnnotation
from marine_perception.visualization.object_catalog import (
    MAX_OBJECT_COUNT,
    MAX_RECORD_COUNT,
    THUMBNAIL_SIZE,
    ObjectCatalog,
)

IMAGE = np.zeros((90, 160, 3), np.uint8)


def create_annotation(image_id, box=(60, 40, 20, 10), track=None):
    detection = Detection("ship", 0.8, box, track_id=image_id)
    key = ("fused", track.id) if track else ("image", image_id)
    return ObjectAnnotation(key, key[1], "ship", box, detection, track)


def decode_thumbnail(record):
    return cv2.imdecode(np.frombuffer(record.thumbnail_jpeg, np.uint8), cv2.IMREAD_COLOR)


def test_catalog_thumbnail_is_from_largest_untruncated_view():
    catalog = ObjectCatalog()
    for position_s, (box, gray_level) in enumerate(
        [((60, 40, 8, 4), 50), ((60, 40, 30, 15), 120), ((0, 30, 50, 30), 200)]
    ):
        catalog.add_frame("camera", IMAGE + gray_level, [create_annotation(1, box)], position_s)
    (record,) = catalog.get_listed_objects()
    assert np.median(decode_thumbnail(record)) == pytest.approx(120, abs=3)
    assert (record.name, record.duration_s) == ("vessel 1", 2)


@pytest.mark.parametrize("box", [(0, 0, 160, 90), (159, 89, 0.2, 0.2), (-30, -30, 20, 20), (0, 40, 160, 1)])
def test_catalog_any_box_gives_thumbnail_of_fixed_size(box):
    catalog = ObjectCatalog()
    catalog.add_frame("camera", IMAGE, [create_annotation(1, box)], 0.0)
    assert decode_thumbnail(catalog.get_listed_objects()[0]).shape[1::-1] == THUMBNAIL_SIZE


def test_catalog_object_confirmed_by_fusion_later_is_listed_once(create_track):
    catalog = ObjectCatalog()
    catalog.add_frame("bow", IMAGE, [create_annotation(7)], 0.0)
    catalog.add_frame("bow", IMAGE, [create_annotation(7, track=create_track(track_id=3))], 1.0)
    catalog.add_frame("port", IMAGE, [create_annotation(2, track=create_track(track_id=3))], 2.0)
    assert [(record.name, record.duration_s) for record in catalog.get_listed_objects()] == [("vessel 3", 2.0)]


def test_catalog_object_confirmed_by_image_tracker_later_is_listed_once(create_track):
    catalog = ObjectCatalog()
    track = create_track(track_id=3)
    catalog.add_frame("bow", IMAGE, [create_annotation(None, track=track)], 0.0)
    catalog.add_frame("bow", IMAGE, [replace(create_annotation(7), track=track)], 1.0)
    assert [(record.name, record.duration_s) for record in catalog.get_listed_objects()] == [("vessel 7", 1.0)]


def test_catalog_long_video_keeps_alarm_and_longest_within_limits(create_track):
    catalog = ObjectCatalog()
    for second in range(2, 1002):
        track = create_track(track_id=second, alarm=True) if second == 300 else None
        catalog.add_frame("camera", IMAGE, [create_annotation(1), create_annotation(second, track=track)], second)
    records = catalog.get_listed_objects()
    assert [record.name for record in records[:2]] == ["vessel 300", "vessel 1"]
    assert (len(records), catalog.omitted_count) == (MAX_OBJECT_COUNT, 1001 - MAX_OBJECT_COUNT)
    assert len(catalog._records) <= MAX_RECORD_COUNT
