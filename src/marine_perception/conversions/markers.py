"""Tracks and coverage as markers for RViz and Foxglove.

Markers are in own ship's body frame without roll and pitch. A position is the complex number forward + i·left, in
meters.
"""

import math
from typing import Any, NamedTuple

from marine_perception.conversions.codec import build_header, build_message
from marine_perception.fusion.results import Picture, Sector, Sight, Track
from marine_perception.geometry.rotations import quaternions_from_yaw

Color = tuple[float, float, float]  # red, green, blue in [0, 1]

_VELOCITY_VECTOR_S = 60.0  # a velocity vector ends at the position predicted for this time
_BEARING_LINE_LENGTH_M = 1000.0
_SECTOR_RADIUS_M = 30.0
_MAX_ARC_STEP_DEG = 10
_LABEL_OFFSET_M = 15  # forward of the track
_LABEL_HEIGHT_M = 10
_LINE_WIDTH_M = 1
_DEFAULT_HULL_LENGTH_M = 5
_DEFAULT_HULL_BEAM_M = 3
_HULL_HEIGHT_M = 2
_LIFETIME_S = 2  # markers expire if the fusion node stops publishing

# Constants of visualization_msgs/Marker.
_TYPE_CUBE = 1
_TYPE_LINE_STRIP = 4
_TYPE_TEXT_VIEW_FACING = 9
_ACTION_ADD = 0
_ACTION_DELETE_ALL = 3

_RED = (1, 0.2, 0.2)
_AMBER = (1, 0.75, 0.1)
_GREEN = (0.2, 0.9, 0.4)
_GRAY = (0.6, 0.6, 0.6)
_BLUE = (0.3, 0.7, 1)
_COLOR_BY_SIGHT = {Sight.CLEAR: _GREEN, Sight.DEGRADED: _AMBER, Sight.BLIND: _RED}


class _MarkerSpec(NamedTuple):
    namespace: str
    marker_id: int
    marker_type: int
    color: Color
    scale: tuple[float, float, float] = (1, 1, 1)
    position: complex = 0j
    yaw_rad: float = 0.0
    points: tuple[complex, ...] = ()
    text: str = ""
    action: int = _ACTION_ADD


def to_markers_message(fusion_result: Picture, frame_id: str) -> Any:
    """Convert `fusion_result` to a visualization_msgs/MarkerArray whose first marker deletes all earlier ones.

    Tracks without a relative bearing are omitted.
    """
    specs = [_MarkerSpec("", 0, _TYPE_CUBE, _GRAY, action=_ACTION_DELETE_ALL)]
    specs += [_build_sector_spec(index, sector) for index, sector in enumerate(fusion_result.coverage)]
    own_heading_deg = fusion_result.own_ship.heading_deg or 0.0  # a relative track has no course or heading
    specs += [spec for track in fusion_result.tracks for spec in _build_track_specs(track, own_heading_deg)]
    header = build_header(fusion_result.stamp, frame_id)
    lifetime = build_message("builtin_interfaces/Duration", sec=_LIFETIME_S)
    quaternions = quaternions_from_yaw([spec.yaw_rad for spec in specs]).tolist()
    markers = [
        _build_marker(spec, quaternion, header, lifetime if spec.action == _ACTION_ADD else None)
        for spec, quaternion in zip(specs, quaternions, strict=True)
    ]
    return build_message("visualization_msgs/MarkerArray", markers=markers)


def _build_track_specs(track: Track, own_heading_deg: float) -> list[_MarkerSpec]:
    if track.relative_bearing_deg is None:
        return []
    color = _select_track_color(track)
    position = _polar_to_body(track.range_m or _BEARING_LINE_LENGTH_M, track.relative_bearing_deg)
    label = _MarkerSpec(
        "names",
        track.id,
        _TYPE_TEXT_VIEW_FACING,
        color,
        scale=(0, 0, _LABEL_HEIGHT_M),
        position=position + _LABEL_OFFSET_M,
        text=_format_track_label(track),
    )
    if track.range_m is None:
        return [label, _build_line_spec("bearings", track.id, color, (0j, position))]
    heading_deg = (track.course_deg or 0) if track.heading_deg is None else track.heading_deg
    hull = _MarkerSpec(
        "hulls",
        track.id,
        _TYPE_CUBE,
        color,
        scale=(track.length_m or _DEFAULT_HULL_LENGTH_M, track.beam_m or _DEFAULT_HULL_BEAM_M, _HULL_HEIGHT_M),
        position=position,
        yaw_rad=math.radians(own_heading_deg - heading_deg),
    )
    if not track.speed_mps or track.course_deg is None:
        return [label, hull]
    displacement = _polar_to_body(track.speed_mps * _VELOCITY_VECTOR_S, track.course_deg - own_heading_deg)
    return [label, hull, _build_line_spec("vectors", track.id, color, (position, position + displacement))]


def _select_track_color(track: Track) -> Color:
    if track.alarm:
        return _RED
    if track.stale:
        return _GRAY
    return _BLUE if track.mmsi else _AMBER


def _format_track_label(track: Track) -> str:
    label = track.name or str(track.mmsi or f"{track.label} {track.id}")
    if track.cpa_m is not None and (track.tcpa_s or 0) > 0:
        label += f"\nCPA {track.cpa_m:.0f} m in {track.tcpa_s:.0f} s"
    return label


def _build_sector_spec(index: int, sector: Sector) -> _MarkerSpec:
    span_deg = sector.end_deg - sector.start_deg
    step_count = math.ceil(span_deg / _MAX_ARC_STEP_DEG) or 1
    bearings_deg = [sector.start_deg + span_deg * step / step_count for step in range(step_count + 1)]
    points = tuple(_polar_to_body(_SECTOR_RADIUS_M, bearing_deg) for bearing_deg in bearings_deg)
    return _build_line_spec("coverage", index, _COLOR_BY_SIGHT[sector.sight], points)


def _build_line_spec(namespace: str, marker_id: int, color: Color, points: tuple[complex, ...]) -> _MarkerSpec:
    return _MarkerSpec(namespace, marker_id, _TYPE_LINE_STRIP, color, scale=(_LINE_WIDTH_M, 0, 0), points=points)


def _polar_to_body(range_m: float, relative_bearing_deg: float) -> complex:
    """Convert a range and a bearing clockwise from the bow to forward + i·left."""
    bearing_rad = math.radians(relative_bearing_deg)
    return range_m * complex(math.cos(bearing_rad), -math.sin(bearing_rad))


def _build_marker(spec: _MarkerSpec, quaternion: list[float], header: Any, lifetime: Any) -> Any:
    x, y, z, w = quaternion
    orientation = build_message("geometry_msgs/Quaternion", x=x, y=y, z=z, w=w)
    red, green, blue = spec.color
    return build_message(
        "visualization_msgs/Marker",
        header=header,
        ns=spec.namespace,
        id=spec.marker_id,
        type=spec.marker_type,
        action=spec.action,
        pose=build_message("geometry_msgs/Pose", position=_to_point_message(spec.position), orientation=orientation),
        scale=build_message("geometry_msgs/Vector3", x=spec.scale[0], y=spec.scale[1], z=spec.scale[2]),
        color=build_message("std_msgs/ColorRGBA", r=red, g=green, b=blue, a=1.0),
        lifetime=lifetime,
        points=[_to_point_message(point) for point in spec.points],
        text=spec.text,
    )


def _to_point_message(position: complex) -> Any:
    return build_message("geometry_msgs/Point", x=position.real, y=position.imag, z=0.0)
