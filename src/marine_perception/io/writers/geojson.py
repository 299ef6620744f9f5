"""Writes the paths of own ship and of every track as GeoJSON (RFC 7946), incrementally."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marine_perception.fusion.results import OwnShip, Picture, Track
from marine_perception.io.writers.jsonl import format_json_line
from marine_perception.io.writers.line_file import LineFile

_MIN_STEP_DEG = 5e-5  # about 5 m
_MAX_POINT_COUNT = 500  # a longer path continues in another feature, which bounds memory


@dataclass
class _Feature:
    properties: dict[str, Any] = field(default_factory=dict)
    points: list[tuple[float, float]] = field(default_factory=list)  # longitude and latitude in degrees
    stamps: list[float] = field(default_factory=list)


class GeoJsonWriter:
    """Writes a FeatureCollection that is valid at every moment."""

    def __init__(self, path: Path) -> None:
        self._file = LineFile(path, footer="]}\n")
        self._file.write('{"type":"FeatureCollection","features":[\n')
        self._separator = ""
        self._features: dict[int | None, _Feature] = {}  # by track ID; own ship's key is None

    def add_result(self, fusion_result: Picture) -> None:
        """Extend each path, and write those of the tracks that have ended."""
        self._append_point(None, fusion_result.own_ship, fusion_result.stamp)
        for track in fusion_result.tracks:
            self._append_point(track.id, track, fusion_result.stamp)
        active_ids = {None, *(track.id for track in fusion_result.tracks)}
        for track_id in [track_id for track_id in self._features if track_id not in active_ids]:
            self._write_feature(self._features.pop(track_id))

    def close(self) -> None:
        """Write the remaining paths, and close the file."""
        try:
            for feature in self._features.values():
                self._write_feature(feature)
        finally:
            self._file.close()

    def _append_point(self, track_id: int | None, vessel: Track | OwnShip, stamp: float) -> None:
        if vessel.latitude_deg is None or vessel.longitude_deg is None:
            return
        if track_id not in self._features:
            self._features[track_id] = _Feature({"id": track_id, "label": "own_ship"})
        feature = self._features[track_id]
        if isinstance(vessel, Track):
            feature.properties.update(label=vessel.label, mmsi=vessel.mmsi, name=vessel.name)
        point = vessel.longitude_deg, vessel.latitude_deg
        if feature.points:
            if math.dist(point, feature.points[-1]) < _MIN_STEP_DEG:
                return
            crosses_antimeridian = abs(point[0] - feature.points[-1][0]) > 180
            if crosses_antimeridian or len(feature.points) == _MAX_POINT_COUNT:
                self._write_feature(feature)
                feature.points = [] if crosses_antimeridian else feature.points[-1:]
                feature.stamps = [] if crosses_antimeridian else feature.stamps[-1:]
        feature.points.append((round(point[0], 7), round(point[1], 7)))
        feature.stamps.append(round(stamp, 3))

    def _write_feature(self, feature: _Feature) -> None:
        geometry: dict[str, Any] = {"type": "LineString", "coordinates": feature.points}
        if len(feature.points) == 1:
            geometry = {"type": "Point", "coordinates": feature.points[0]}
        properties = feature.properties | {"stamps": feature.stamps}
        line = format_json_line({"type": "Feature", "geometry": geometry, "properties": properties})
        self._file.write(self._separator + line)
        self._separator = ","
