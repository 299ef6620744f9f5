"""The text of an object's label, at each level of detail."""

from marine_perception.classes import BUOY
from marine_perception.fusion.results import NavigationalState
from marine_perception.navigation.reports import KNOT_MPS
from marine_perception.visualization.annotations import ObjectAnnotation
from marine_perception.visualization.formatting import format_distance, format_duration, format_relative_bearing

LabelLevels = tuple[tuple[str, ...], ...]  # the lines of each level, the most detailed first

_MAX_SHOWN_TCPA_S = 3600.0
_UNREMARKABLE_STATES = (NavigationalState.UNKNOWN, NavigationalState.COURSE_KEEPING)
_SEPARATOR = " · "


def build_label_levels(annotation: ObjectAnnotation) -> LabelLevels:
    """Return three levels: all that is known, the name with the range or bearing, and the bare number."""
    name = annotation.name
    track = annotation.track
    if annotation.key[0] == "still" and annotation.detection:
        score = f"{annotation.detection.score:.2f}"
        return (f"{name} {score}",), (score,)

    position = []
    if track and track.range_m is not None:
        position.append(format_distance(track.range_m))
    if annotation.relative_bearing_deg is not None:
        position.append(format_relative_bearing(annotation.relative_bearing_deg))
    number = "?" if annotation.number is None else str(annotation.number)
    short_name = name if track and track.mmsi else number if position else name

    lines = [name, _SEPARATOR.join(position), _describe_motion(annotation), _describe_approach(annotation)]
    return tuple(line for line in lines if line), (_SEPARATOR.join([short_name, *position[:1]]),), (number,)


def _describe_motion(annotation: ObjectAnnotation) -> str:
    track = annotation.track
    if track is None or annotation.class_label == BUOY:
        return ""
    parts = []
    if track.speed_mps is not None:
        parts.append(f"{track.speed_mps / KNOT_MPS:.1f} kn")
    if track.state not in _UNREMARKABLE_STATES:
        parts.append(track.state.value.replace("turning_", "turning to "))
    return _SEPARATOR.join(parts)


def _describe_approach(annotation: ObjectAnnotation) -> str:
    """Return the CPA if it lies ahead, else the time to contact if no CPA is known."""
    track = annotation.track
    if track and track.cpa_m is not None and track.tcpa_s is not None:
        is_ahead = 0 < track.tcpa_s < _MAX_SHOWN_TCPA_S
        return f"CPA {format_distance(track.cpa_m)} in {format_duration(track.tcpa_s)}" if is_ahead else ""
    if annotation.time_to_contact_s is not None:
        return f"TTC {format_duration(annotation.time_to_contact_s)}"
    return "CPA unknown" if annotation.has_alarm else ""
