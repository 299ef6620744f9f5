from dataclasses import fields, replace

import numpy as np
import pytest
from message_round_trip import round_trip_message

from marine_perception.conversions import markers, tracks
from marine_perception.fusion.engine import Fusion
from marine_perception.fusion.results import Sighting, Track
from marine_perception.navigation.reports import (
    AisClass,
    AisReport,
    Fix,
    Heading,
)
from marine_perception.vision.results import WakeCues

STAMP = 1_750_000_000.25


@pytest.fixture(scope="module")
def fusion_result():
    """Return a fusion result: own ship heads east, and a ship 1,114 m north (on the port beam) moves south at 5 m/s."""
    fusion = Fusion()
    fusion.add(Fix(STAMP, 60.0, 10.0))
    fusion.add(Heading(STAMP, 90.0))
    fusion.add(AisReport(STAMP, 257000001, AisClass.A, False, 60.01, 10.0, speed_mps=5.0, course_deg=180.0, name="Ø"))
    return fusion.picture(STAMP)


def test_tracks_message_round_trips_every_track_field(fusion_result):
    sighting = Sighting("bow", STAMP, 0, (1.0, 2.0, 3.0, 4.0))
    ais_track = fusion_result.tracks[0]
    expected = (
        ais_track,
        replace(ais_track, mmsi=None, range_m=None, sighting=sighting, wake=WakeCues(20, 50, None, 0.1)),
    )
    message = round_trip_message(tracks.to_tracks_message(replace(fusion_result, tracks=expected), "base_link"))
    assert {field.name for field in fields(Track)} - {"stamp"} <= set(vars(message.tracks[0]))
    assert (message.tracks[0].mmsi, message.tracks[1].mmsi) == (257000001, 0)
    for track, actual in zip(expected, tracks.from_tracks_message(message).tracks, strict=True):
        assert np.array_equal(track.covariance, actual.covariance)
        assert replace(track, covariance=None) == replace(actual, covariance=None)


def test_to_markers_message_uses_body_frame(fusion_result):
    message = round_trip_message(markers.to_markers_message(fusion_result, "base_link"))
    markers_by_namespace = {marker.ns: marker for marker in message.markers}
    hull_position = markers_by_namespace["hulls"].pose.position
    start, end = markers_by_namespace["vectors"].points
    assert (hull_position.x, hull_position.y) == pytest.approx((0, 1114), abs=1)
    assert (end.x - start.x, end.y - start.y) == pytest.approx((0, -300), abs=3)
    assert markers_by_namespace["names"].text.startswith("Ø")


def test_to_markers_message_without_heading_draws_relative_track(fusion_result):
    track = replace(fusion_result.tracks[0], bearing_deg=None, relative_bearing_deg=90.0, range_m=50.0, course_deg=None)
    own_ship = replace(fusion_result.own_ship, heading_deg=None)
    message = markers.to_markers_message(replace(fusion_result, tracks=(track,), own_ship=own_ship), "base_link")
    (position,) = [marker.pose.position for marker in message.markers if marker.ns == "hulls"]
    assert (position.x, position.y) == pytest.approx((0, -50))


def test_to_point_cloud_message_data_matches_field_layout():
    cloud = round_trip_message(
        tracks.to_point_cloud_message(np.float32([[40, -2], [7, 8]]), np.uint8([3, 5]), STAMP, "base_link")
    )
    layout = {field.name: ({6: "<u4", 7: "<f4"}[field.datatype], field.offset) for field in cloud.fields}
    assert np.frombuffer(cloud.data, np.dtype(layout)).tolist() == [(40, -2, 0, 3), (7, 8, 0, 5)]
    assert (cloud.width, cloud.row_step) == (2, 2 * cloud.point_step)
