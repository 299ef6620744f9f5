"""Write report.html, a single file that needs no network."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from marine_perception.files import write_atomically
from marine_perception.fusion.results import Sight, Track
from marine_perception.navigation.reports import KNOT_MPS
from marine_perception.visualization.colors import get_category
from marine_perception.visualization.formatting import format_distance, format_duration, format_relative_bearing
from marine_perception.visualization.health_strips import summarize_health
from marine_perception.visualization.object_catalog import THUMBNAIL_SIZE
from marine_perception.visualization.run_history import RunHistory
from marine_perception.visualization.timeline import TimelineSample

MAX_ENCOUNTER_FRAME_COUNT = 12
# Stamps between these are Unix times; any other is on a relative clock.
_MIN_UNIX_TIME_S = 1e8
_MAX_UNIX_TIME_S = 1e10


@dataclass(frozen=True)
class RunMetadata:
    """The facts about a run that its results do not hold."""

    title: str
    notes: Sequence[str] = ()  # what was skipped or assumed, and why
    timings: Mapping[str, tuple[float, int]] = field(default_factory=dict)  # total seconds and frame count, by stage
    details: Mapping[str, str] = field(default_factory=dict)  # such as the profile and the inference backend


def write_report(path: Path, history: RunHistory, metadata: RunMetadata) -> None:
    """Render `history` and `metadata` to the HTML file `path`. All text is escaped."""
    samples = history.timeline.samples
    encounters = history.encounters.get_riskiest()
    objects = history.objects.get_listed_objects()
    page = (
        _create_template_environment()
        .get_template("report.html")
        .render(
            metadata=metadata,
            history=history,
            objects=objects,
            has_several_cameras=len({record.camera for record in objects}) > 1,
            thumbnail_size=THUMBNAIL_SIZE,
            encounters=encounters,
            encounters_with_frames=[record for record in encounters if record.jpeg][:MAX_ENCOUNTER_FRAME_COUNT],
            health=summarize_health(samples),
            samples=[_serialize_sample(sample, history) for sample in samples],
            has_chart=any(map(_has_chart_content, samples)),
        )
    )
    write_atomically(path, page.encode(errors="replace"))


def _create_template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "format_stamp": _format_stamp,
        "format_range": _format_range,
        "format_duration": format_duration,
        "format_relative_bearing": format_relative_bearing,
        "to_data_url": _to_data_url,
    }
    return environment


def _has_chart_content(sample: TimelineSample) -> bool:
    """Return whether the sample has a position, a range or a true bearing to plot."""
    if sample.own_ship and sample.own_ship.latitude_deg is not None:
        return True
    return any(
        value is not None for track in sample.tracks for value in (track.latitude_deg, track.range_m, track.bearing_deg)
    )


def _serialize_sample(sample: TimelineSample, history: RunHistory) -> dict[str, Any]:
    own_ship = sample.own_ship
    return {
        "stamp": round(sample.stamp, 2),
        "timeText": _format_stamp(sample.stamp),
        "ownShip": own_ship
        and [
            _round_optional(own_ship.latitude_deg, 6),
            _round_optional(own_ship.longitude_deg, 6),
            _round_optional(own_ship.heading_deg, 1),
        ],
        "sectors": [
            [round(sector.start_deg), round(sector.end_deg), round(sector.range_m), sector.sight.value]
            for sector in sample.coverage
            if sector.sight is not Sight.BLIND
        ],
        "trackCount": sample.track_count,
        "tracks": [_serialize_track(track, history.get_track_name(track)) for track in sample.tracks],
    }


def _serialize_track(track: Track, name: str) -> list[Any]:
    """Return the values in the order of TRACK_FIELDS in report.js."""
    speed_knots = None if track.speed_mps is None else track.speed_mps / KNOT_MPS
    position = [_round_optional(value, 6) for value in (track.latitude_deg, track.longitude_deg)]
    bearings_deg = track.bearing_deg, track.relative_bearing_deg
    quantities = track.range_m, *bearings_deg, speed_knots, track.course_deg, track.cpa_m, track.tcpa_s
    rounded_quantities = [_round_optional(value, 1) for value in quantities]
    return [track.id, name, get_category(track.label, track), track.state.value, *position, *rounded_quantities]


def _round_optional(value: float | None, digit_count: int) -> float | None:
    return None if value is None else round(float(value), digit_count)


def _format_stamp(stamp: float) -> str:
    if not _MIN_UNIX_TIME_S < stamp < _MAX_UNIX_TIME_S:
        return f"{stamp:.1f} s"
    return f"{datetime(1970, 1, 1) + timedelta(seconds=stamp):%Y-%m-%d %H:%M:%S} UTC"


def _format_range(range_m: float | None) -> str:
    return "unknown" if range_m is None or math.isinf(range_m) else format_distance(range_m)


def _to_data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
