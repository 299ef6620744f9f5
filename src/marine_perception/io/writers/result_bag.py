"""Writes results as a ROS 2 MCAP bag, on the live nodes' topics and with the message definitions included."""

import re
from pathlib import Path
from typing import Any

from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer

from marine_perception.conversions.codec import build_header, load_typestore, serialize_message
from marine_perception.conversions.markers import to_markers_message
from marine_perception.conversions.tracks import to_coverage_message, to_tracks_message
from marine_perception.conversions.vision import to_detections_message, to_visibility_message, to_wakes_message
from marine_perception.fusion.results import Picture
from marine_perception.vision.results import FrameResult


class ResultBagWriter:
    def __init__(self, path: Path, frame_id: str) -> None:
        """Create the bag directory `path`. `frame_id` is own ship's TF frame."""
        self._frame_id = frame_id
        self._connections: dict[str, Connection] = {}
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()

    def add_fusion_result(self, fusion_result: Picture) -> None:
        """Write the tracks, coverage and markers."""
        self._write_message("tracks", to_tracks_message(fusion_result, self._frame_id), fusion_result.stamp)
        self._write_message("coverage", to_coverage_message(fusion_result, self._frame_id), fusion_result.stamp)
        self._write_message("markers", to_markers_message(fusion_result, self._frame_id), fusion_result.stamp)

    def add_frame_result(self, camera: str, result: FrameResult, time_s: float) -> None:
        """Write the visibility, detections and wakes of `camera`, with receive time `time_s`."""
        header = build_header(result.stamp)
        self._write_message(f"{camera}/visibility", to_visibility_message(result, header), time_s)
        self._write_message(f"{camera}/detections", to_detections_message(result, header), time_s)
        self._write_message(f"{camera}/wakes", to_wakes_message(result, header), time_s)

    def close(self) -> None:
        self._writer.close()

    def _write_message(self, topic: str, message: Any, time_s: float) -> None:
        if topic not in self._connections:
            name = "/" + re.sub(r"[^A-Za-z0-9_/]", "_", topic.strip("/"))
            self._connections[topic] = self._writer.add_connection(
                name, message.__msgtype__, typestore=load_typestore()
            )
        received_ns = round(max(time_s, 0.0) * 1e6) * 1000
        self._writer.write(self._connections[topic], received_ns, serialize_message(message))
