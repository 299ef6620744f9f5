"""Conversion of fusion results to and from messages: tracks, coverage and obstacle point clouds."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marine_perception.conversions.codec import (
    build_header,
    build_message,
    message_to_dataclass,
    time_to_seconds,
    to_time_message,
)
from marine_perception.conversions.vision import array_to_box
from marine_perception.fusion.results import OwnShip, Picture, Sighting, Track
from marine_perception.vision.results import WakeCues

_POINT_DTYPE = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("label", "<u4")])
_POINT_FIELD_SIZE_BYTES = 4
# Constants of sensor_msgs/PointField.
_UINT32 = 6
_FLOAT32 = 7
_POINT_FIELD_DATATYPES = {"x": _FLOAT32, "y": _FLOAT32, "z": _FLOAT32, "label": _UINT32}


def to_tracks_message(fusion_result: Picture, frame_id: str, newest_frame_stamp: float = 0.0) -> Any:
    """Convert the tracks and own-ship state of `fusion_result` to a Tracks message.

    `newest_frame_stamp` is the capture time of the latest frame that the detector processed, or 0 if there is none.
    """
    return build_message(
        "Tracks",
        header=build_header(fusion_result.stamp, frame_id),
        newest_frame=to_time_message(newest_frame_stamp),
        own_ship=fusion_result.own_ship,
        tracks=[_to_track_message(track) for track in fusion_result.tracks],
    )


def to_coverage_message(fusion_result: Picture, frame_id: str) -> Any:
    """Convert the coverage sectors of `fusion_result` to a Coverage message."""
    return build_message("Coverage", header=build_header(fusion_result.stamp, frame_id), sectors=fusion_result.coverage)


def to_point_cloud_message(
    points_m: NDArray[np.float32], labels: NDArray[np.uint8] | int, stamp: float, frame_id: str
) -> Any:
    """Convert `points_m` [N, 2] to a sensor_msgs/PointCloud2 with the fields x, y, z (always 0) and label.

    `labels` is the SceneClass of each point [N], or one for all points.
    """
    points = np.zeros(len(points_m), _POINT_DTYPE)
    points["x"] = points_m[:, 0]
    points["y"] = points_m[:, 1]
    points["label"] = labels
    fields = [
        build_message(
            "sensor_msgs/PointField", name=name, offset=_POINT_FIELD_SIZE_BYTES * index, datatype=datatype, count=1
        )
        for index, (name, datatype) in enumerate(_POINT_FIELD_DATATYPES.items())
    ]
    return build_message(
        "sensor_msgs/PointCloud2",
        header=build_header(stamp, frame_id),
        height=1,
        width=len(points),
        fields=fields,
        point_step=_POINT_DTYPE.itemsize,
        row_step=points.nbytes,
        data=points.view(np.uint8),
        is_dense=True,
    )


def from_tracks_message(message: Any) -> Picture:
    """Convert a Tracks message to a Picture whose `coverage` and `health` are empty."""
    stamp = time_to_seconds(message.header.stamp)
    tracks = tuple(_from_track_message(track_message, stamp) for track_message in message.tracks)
    return Picture(stamp, tracks, message_to_dataclass(OwnShip, message.own_ship), coverage=(), health=())


def _to_track_message(track: Track) -> Any:
    sighting_message = None
    if track.sighting is not None:
        sighting_message = build_message("Sighting", track.sighting, stamp=to_time_message(track.sighting.stamp))
    return build_message("Track", track, sighting=sighting_message)


def _from_track_message(message: Any, stamp: float) -> Track:
    return message_to_dataclass(
        Track,
        message,
        stamp=stamp,
        mmsi=message.mmsi or None,
        covariance=np.reshape(message.covariance, (4, 4)),
        wake=None if math.isnan(message.wake.length) else message_to_dataclass(WakeCues, message.wake),
        sighting=_from_sighting_message(message.sighting),
    )


def _from_sighting_message(message: Any) -> Sighting | None:
    if not message.camera:
        return None
    return message_to_dataclass(
        Sighting,
        message,
        stamp=time_to_seconds(message.stamp),
        box=array_to_box(message.box),
        track_id=message.track_id or None,
    )
