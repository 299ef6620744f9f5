"""Text for quantities and names, shared by the overlay and the report."""

from marine_perception.classes import SHIP
from marine_perception.fusion.results import Track

_CLASS_NAMES = {SHIP: "vessel", "unknown": "contact"}


def format_distance(distance_m: float) -> str:
    """Return meters below 1 km, and kilometers from there."""
    return f"{distance_m:.0f} m" if distance_m < 1000 else f"{distance_m / 1000:.1f} km"


def format_duration(duration_s: float) -> str:
    """Return a non-negative duration as minutes:seconds."""
    minutes, seconds = divmod(round(duration_s), 60)
    return f"{minutes}:{seconds:02}"


def format_relative_bearing(bearing_deg: float) -> str:
    """Return an angle clockwise from the bow as "12° stbd", "12° port", "ahead" or "astern"."""
    signed_deg = (round(bearing_deg) + 180) % 360 - 180
    if signed_deg == 0:
        return "ahead"
    if signed_deg == -180:
        return "astern"
    return f"{abs(signed_deg)}° {'stbd' if signed_deg > 0 else 'port'}"


def format_object_name(class_label: str, number: int | None, track: Track | None) -> str:
    """Return the AIS name or MMSI of `track` if it has one, else the class and `number`, as in "vessel 4"."""
    if track and track.name:
        return track.name
    if track and track.mmsi:
        return f"MMSI {track.mmsi:09}"
    class_name = _CLASS_NAMES.get(class_label, class_label.replace("_", " "))
    name = class_name if number is None else f"{class_name} {number}"
    return f"{name}, no AIS" if track and track.without_ais else name
