"""Formats the rows of frames.jsonl, tracks.jsonl and coverage.jsonl."""

import json
import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from marine_perception.fusion.diagnostics import DiagnosticLevel
from marine_perception.fusion.results import Picture, Track
from marine_perception.io.events import Frame, get_event_time
from marine_perception.vision.results import Detection, FrameResult, Polygon, VisibilityCondition, Wake, WakeCues

_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)
_encode_value = lru_cache(maxsize=20_000, typed=True)(_ENCODER.encode)


def format_json_line(row: dict[str, Any]) -> str:
    """Return `row` as compact JSON with a line terminator."""
    return _ENCODER.encode(row) + "\n"


def build_frame_row(frame: Frame, result: FrameResult, scene_path: str | None) -> dict[str, Any]:
    """Return a row of frames.jsonl. `scene_path` is the mask's path relative to the output directory."""
    visibility = result.visibility
    return {
        "source": frame.source,
        "stamp": round(get_event_time(frame), 6),
        "camera": frame.camera,
        "width": result.width,
        "height": result.height,
        "hazy": visibility is not None and visibility.condition == VisibilityCondition.HAZY,
        "visibility": visibility and visibility.condition.value,
        "dehazed": visibility is not None and visibility.dehazed,
        "horizon": result.horizon and [round(float(row), 1) for row in result.horizon],
        "detections": [_detection_to_dict(detection) for detection in result.detections or ()],
        "wakes": [_wake_to_dict(wake) for wake in result.wakes or ()],
        "scene": scene_path,
        "ego_mask": [np.round(polygon).astype(int).ravel().tolist() for polygon in result.ego_mask],
    }


def build_coverage_row(fusion_result: Picture) -> dict[str, Any]:
    """Return a row of coverage.jsonl."""
    sectors = [
        {
            "start_deg": round(sector.start_deg, 1),
            "end_deg": round(sector.end_deg, 1),
            "sight": sector.sight,
            "cause": sector.cause,
            "camera": sector.camera,
            "range_m": round(sector.range_m),
        }
        for sector in fusion_result.coverage
    ]
    faults = {health.input: health.cause for health in fusion_result.health if health.level is not DiagnosticLevel.OK}
    return {"stamp": round(fusion_result.stamp, 6), "sectors": sectors, "faults": faults}


def format_track_line(track: Track) -> str:
    """Return a line of tracks.jsonl. An f-string takes a third of the encoder's time, and there can be millions."""
    variance_m2 = track.covariance.item(0) + track.covariance.item(5)
    has_position = (track.range_m is not None or track.latitude_deg is not None) and 0 <= variance_m2 < math.inf
    return (
        f'{{"stamp":{track.stamp:.6f},"id":{track.id},'
        f'"latitude_deg":{_format_number(track.latitude_deg, ".7f")},'
        f'"longitude_deg":{_format_number(track.longitude_deg, ".7f")},'
        f'"speed_mps":{_format_number(track.speed_mps, ".3f")},"course_deg":{_format_angle(track.course_deg)},'
        f'"state":{_encode_value(track.state)},"mmsi":{_encode_value(track.mmsi)},'
        f'"sources":{_encode_value(track.sources)},'
        f'"cpa_m":{_format_number(track.cpa_m, ".1f")},"tcpa_s":{_format_number(track.tcpa_s, ".1f")},'
        f'"label":{_encode_value(track.label)},"name":{_encode_value(track.name)},'
        f'"range_m":{_format_number(track.range_m, ".1f")},"bearing_deg":{_format_angle(track.bearing_deg)},'
        f'"relative_bearing_deg":{_format_angle(track.relative_bearing_deg)},'
        f'"image_track_id":{_encode_value(track.image_track_id)},'
        f'"position_sigma_m":{_format_number(math.sqrt(variance_m2) if has_position else None, ".1f")},'
        f'"encounter":{_encode_value(track.encounter)},"alarm":{_encode_value(track.alarm)},'
        f'"stale":{_encode_value(track.stale)},'
        f'"without_ais":{_encode_value(track.without_ais)},"mmsi_conflict":{_encode_value(track.mmsi_conflict)}}}\n'
    )


def _detection_to_dict(detection: Detection) -> dict[str, Any]:
    bearing_deg = detection.relative_bearing_deg
    row = {
        "label": detection.label,
        "score": _round_score(detection.score),
        "box": [round(float(value), 2) for value in detection.box],
        "track_id": detection.track_id,
        "time_to_contact_s": _round_optional(detection.time_to_contact_s, 1),
        "relative_bearing_deg": None if bearing_deg is None else round(bearing_deg, 2) % 360,
    }
    return row | {"polygons": _flatten_polygons(detection.polygons)} if detection.polygons else row


def _wake_to_dict(wake: Wake) -> dict[str, Any]:
    return {
        "score": _round_score(wake.score),
        "polygons": _flatten_polygons(wake.polygons),
        "ship": wake.ship,
        "cues": _cues_to_dict(wake.cues),
    }


def _cues_to_dict(cues: WakeCues) -> dict[str, float | None]:
    deviation_rad = cues.axis_deviation_rad
    return {
        "length_px": _round_optional(cues.length, 1),
        "area_px2": _round_optional(cues.area, 1),
        "centroid_offset_px": _round_optional(cues.centroid_offset, 1),
        "axis_deviation_deg": None if deviation_rad is None else round(math.degrees(deviation_rad), 1),
    }


def _flatten_polygons(polygons: Iterable[Polygon]) -> list[list[float]]:
    """Return the polygons in COCO's format: x, y, x, y..., with at least three vertices."""
    return [np.round(polygon.astype(np.float64), 1).ravel().tolist() for polygon in polygons if len(polygon) >= 3]


def _round_score(score: float) -> float:
    return math.ceil(float(score) * 1e5) / 1e5  # upwards, so that it is never written below --min-score


def _round_optional(value: float | None, digit_count: int) -> float | None:
    return None if value is None else round(float(value), digit_count)


def _format_number(value: float | None, format_spec: str) -> str:
    return "null" if value is None else format(value, format_spec)


def _format_angle(degrees: float | None) -> str:
    if degrees is None:
        return "null"
    return "0.00" if degrees >= 359.995 else format(degrees, ".2f")  # it would round to 360.00
