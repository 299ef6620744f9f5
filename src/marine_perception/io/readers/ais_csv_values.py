"""Parses the cells of an AIS CSV row."""

import math
import re
import unicodedata
from typing import Any

from marine_perception.navigation import ais
from marine_perception.navigation.reports import AisClass

BLANK_VALUES = {"", "-", "na", "n/a", "#n/a", "\\n", "nan", "null", "none", "unknown", "undefined"}

_STATIONS = {
    **dict.fromkeys(("a", "classa"), AisClass.A),
    **dict.fromkeys(("b", "classb"), AisClass.B),
    "aton": AisClass.AID_TO_NAVIGATION,
    "basestation": AisClass.BASE_STATION,
    "sarairborne": AisClass.AIRCRAFT,
}
# The Danish Maritime Authority spells out the codes of ITU-R M.1371. A range of ship types gets its first code.
_STATUSES = {
    "underwayusingengine": 0,
    "atanchor": 1,
    "notundercommand": 2,
    "restrictedmaneuverability": 3,
    "constrainedbyherdraught": 4,
    "moored": 5,
    "aground": 6,
    "engagedinfishing": 7,
    "underwaysailing": 8,
}
_SHIP_TYPES = {
    "wig": 20,
    "fishing": 30,
    "towing": 31,
    "towinglongwide": 32,
    "dredging": 33,
    "diving": 34,
    "military": 35,
    "sailing": 36,
    "pleasure": 37,
    "hsc": 40,
    "pilot": 50,
    "sar": 51,
    "tug": 52,
    "porttender": 53,
    "antipollution": 54,
    "lawenforcement": 55,
    "medical": 58,
    "passenger": 60,
    "cargo": 70,
    "tanker": 80,
    "other": 90,
}
_MMSI = re.compile(r"'?([0-9]{1,9}|[0-9]{1,3}(?:[ ,.'\u00a0\u202f][0-9]{3}){2})(?:[.,]0+)?")
_SEXAGESIMAL = re.compile(
    r"([NSEW-]?) ?([0-9.]+)[°º ]*(?:(?<=[°º ])([0-9.]+)['\u2032 ]*(?:(?<=['\u2032 ])([0-9.]+)[\"\u2033 ]*)?)?([NSEW]?)"
)
_MAX_COORDINATE_LENGTH = 40  # characters
_MAX_TEXT_LENGTH = 64  # characters of a name or a call sign
# Limits and encodings of ITU-R M.1371.
_MAX_COORDINATE_DEG = 181  # "longitude not available"
_COURSE_MODULUS_DEG = 409.6  # 12 bits of 0.1 degrees
_MAX_SIGNED_COURSE_DEG = -49.6  # 360 degrees, read as a signed number
_UNAVAILABLE_TURN_CODE = 128
_MAX_TURN_RATE_DEG_PER_MIN = 720.5
_SHIP_TYPE_COUNT = 256
_MAX_DIMENSION_M = 1024


def normalize_text(text: str) -> str:
    """Return the letters and digits of `text`, in lower case."""
    return re.sub(r"[^a-z0-9]", "", text.lower())


def parse_number(text: str) -> float | None:
    """Return the finite number in `text`, which may have a decimal comma or a degree sign, or None."""
    try:
        number = float(text.replace(",", ".").replace("−", "-").rstrip("°")) if text else math.nan
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def parse_mmsi(text: str) -> int:
    """Return the MMSI in `text`, which may have thousands separators. Raise ValueError if there is none."""
    match = _MMSI.fullmatch(text)
    if not match:
        raise ValueError("MMSI is not an integer of up to 9 digits")
    return int(re.sub(r"\D", "", match[1]))


def parse_coordinate(text: str, hemisphere: str) -> float | None:
    """Return degrees from decimal or sexagesimal `text` (50°46.38'N), or None if blank. Raise ValueError if invalid."""
    degrees = parse_number(text)
    if degrees is None and text.lower() not in BLANK_VALUES:
        match = _SEXAGESIMAL.fullmatch(text.upper().replace(",", ".")[:_MAX_COORDINATE_LENGTH])
        parts = [parse_number(part or "0") for part in match.groups()[1:4]] if match else [None]
        if not match or None in parts:
            raise ValueError("latitude or longitude is not a number")
        degrees = sum((part or 0) / 60**index for index, part in enumerate(parts))
        if {match[1], match[5]} & {"S", "W", "-"}:
            degrees = -degrees
    if degrees is not None and abs(degrees) > _MAX_COORDINATE_DEG:
        raise ValueError("latitude or longitude is not in degrees")
    return -abs(degrees) if degrees and hemisphere[:1].upper() in ("S", "W") else degrees


def parse_motion_fields(cells: dict[str, str], knots_per_unit: float) -> dict[str, Any]:
    """Return the `AisReport` fields for speed, course, heading, turn and status from `cells`, keyed by field."""
    speed, course_deg, heading_deg, turn_rate, status = (
        parse_number(cells.get(field, "")) for field in ("speed", "course", "heading", "turn", "status")
    )
    if course_deg is not None and -_COURSE_MODULUS_DEG < course_deg < _MAX_SIGNED_COURSE_DEG:
        course_deg += _COURSE_MODULUS_DEG  # MarineCadastre's older files decode the course as signed
    motion = ais.parse_motion(None if speed is None else speed * knots_per_unit, course_deg, heading_deg)
    status_code = _STATUSES.get(normalize_text(cells.get("status", ""))) if status is None else int(status)
    # Archives give the rate of turn either encoded or in degrees per minute. Only its sign is the same in both.
    if turn_rate is None or abs(turn_rate) == _UNAVAILABLE_TURN_CODE or abs(turn_rate) > _MAX_TURN_RATE_DEG_PER_MIN:
        turn_direction = None
    else:
        turn_direction = int(math.copysign(1, turn_rate)) if turn_rate else 0
    return motion | {"status": ais.parse_status(status_code), "turn_direction": turn_direction}


def parse_static_fields(cells: dict[str, str]) -> dict[str, Any]:
    """Return the `AisReport` fields for name, call sign, station, type and dimensions from `cells`, keyed by field."""
    static_fields: dict[str, Any] = {}
    for field in ("name", "call_sign"):
        if field in cells and cells[field].lower() not in BLANK_VALUES:
            static_fields[field] = unicodedata.normalize("NFKC", cells[field]).rstrip("@ ")[:_MAX_TEXT_LENGTH] or None
    if "station" in cells:
        static_fields["station"] = _STATIONS.get(normalize_text(cells["station"]))
    ship_type_text = cells.get("ship_type", "")
    ship_type = parse_number(ship_type_text) or _SHIP_TYPES.get(normalize_text(ship_type_text), 0)
    if 0 < ship_type < _SHIP_TYPE_COUNT:
        static_fields["ship_type"] = int(ship_type)
    *offsets_m, length_m, beam_m = (
        _parse_dimension(cells.get(field, ""))
        for field in ("to_bow", "to_stern", "to_port", "to_starboard", "length", "beam")
    )
    if any(offsets_m):
        return static_fields | ais.parse_dimensions(*offsets_m)
    return static_fields | {"length_m": length_m or None, "beam_m": beam_m or None}


def _parse_dimension(text: str) -> float:
    dimension_m = parse_number(text) or 0.0
    return dimension_m if 0 < dimension_m < _MAX_DIMENSION_M else 0.0
