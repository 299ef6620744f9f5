"""Decoding of AIS messages (ITU-R M.1371) with pyais. Every "not available" value becomes None.

The functions that return a dictionary return keyword arguments of `AisReport`.
"""

import math
from typing import Any

from pyais.exceptions import AISBaseException
from pyais.messages import AISSentence

from marine_perception.navigation.ais_fragments import parse_fragment
from marine_perception.navigation.reports import KNOT_MPS, AisClass, AisDimensions, AisReport
from marine_perception.navigation.sentences import Sentence

# All message types, bit offsets and codes below are from ITU-R M.1371, annex 8.
_MAX_MESSAGE_TYPE = 28
_CLASS_A_POSITION_TYPES = (1, 2, 3)
_STATIC_DATA_TYPES = (5, 19, 21, 24)
_BINARY_BROADCAST_TYPE = 8
_AIRCRAFT_POSITION_TYPE = 9
_LONG_RANGE_TYPE = 27
_STATION_CLASS_BY_TYPE = {
    **dict.fromkeys((*_CLASS_A_POSITION_TYPES, 5, 11, _LONG_RANGE_TYPE), AisClass.A),
    **dict.fromkeys((18, 19, 24), AisClass.B),
    4: AisClass.BASE_STATION,
    _AIRCRAFT_POSITION_TYPE: AisClass.AIRCRAFT,
    21: AisClass.AID_TO_NAVIGATION,
}
# The length up to the last field that is used. pyais accepts a shorter message and returns wrong values for it.
_MIN_BITS_BY_TYPE = {
    1: 143, 2: 143, 3: 143, 4: 134, 5: 270, 9: 134, 11: 134, 18: 139, 19: 301, 21: 270, 24: 160, 27: 94
}  # fmt: skip
_HEADER_BIT_COUNT = 38

# Bit fields, as offset and width.
_MMSI_FIELD = (8, 30)
_TURN_RATE_FIELD = (42, 8)
_AREA_CODE_FIELD = (40, 10)
_FUNCTION_ID_FIELD = (50, 6)
_UTC_SECOND_OFFSET_BY_TYPE = {1: 137, 2: 137, 3: 137, 18: 133, 19: 133}
_UTC_SECOND_BIT_COUNT = 6

_INLAND_STATIC_APPLICATION_ID = (200, 10)  # area code and function ID of Inland AIS static data, in message 8
_INLAND_STATIC_BIT_COUNT = 168

_UNAVAILABLE_SPEED_KN = 102.3
_UNAVAILABLE_SPEED_KN_BY_TYPE = {_AIRCRAFT_POSITION_TYPE: 1023, _LONG_RANGE_TYPE: 63}  # these have 1 kn resolution
_SPEED_TOLERANCE_KN = 0.05  # half of the resolution
_UNDEFINED_STATUS = 15
_UNAVAILABLE_TURN_CODE = -128
_DIRECTION_ONLY_TURN_CODE = 127  # the vessel turns but has no rate-of-turn indicator
_TURN_CODE_SCALE = 4.733  # code = 4.733 √(rate in degrees per minute)


def decode_ais(message: AISSentence) -> dict[str, Any]:
    """Decode an assembled `message`, except for `stamp` and `own_ship`. Raises ValueError if it is malformed."""
    message_type = message.ais_id
    bits = message.bv
    if not 1 <= message_type <= _MAX_MESSAGE_TYPE:
        raise ValueError(f"unknown AIS message type {message_type}")
    min_bit_count = _MIN_BITS_BY_TYPE.get(message_type, _HEADER_BIT_COUNT)
    if len(bits) < min_bit_count:
        raise ValueError(f"AIS message type {message_type} is truncated: {len(bits)} bits, expected {min_bit_count}")
    fields: dict[str, Any] = {"mmsi": bits.get(*_MMSI_FIELD), "station": _STATION_CLASS_BY_TYPE.get(message_type)}
    is_inland_static = _is_inland_static_data(message)
    if message_type not in _STATION_CLASS_BY_TYPE and not is_inland_static:
        return fields
    try:
        payload: Any = message.decode()
    except AISBaseException as error:
        raise ValueError(str(error)) from None
    if is_inland_static:
        return fields | {"length_m": payload.length or None, "beam_m": payload.beam or None}
    if hasattr(payload, "lat"):
        fields |= parse_position(payload.lat, payload.lon)
        fields["accurate"] = bool(payload.accuracy)
        fields["long_range"] = message_type == _LONG_RANGE_TYPE
    if hasattr(payload, "speed"):
        unavailable_speed_kn = _UNAVAILABLE_SPEED_KN_BY_TYPE.get(message_type, _UNAVAILABLE_SPEED_KN)
        fields |= parse_motion(payload.speed, payload.course, getattr(payload, "heading", None), unavailable_speed_kn)
    if hasattr(payload, "status"):
        fields["status"] = parse_status(int(payload.status))
    if message_type in _CLASS_A_POSITION_TYPES:
        fields |= _parse_turn_rate(bits.get_signed(*_TURN_RATE_FIELD))  # pyais rounds to whole degrees per minute
    if message_type in _STATIC_DATA_TYPES:
        fields |= _parse_static_data(payload)
    return fields


def parse_utc_second(message: AISSentence) -> int | None:
    """Return the UTC second (0 to 59) at which the position in `message` was measured, or None if it has none."""
    offset = _UTC_SECOND_OFFSET_BY_TYPE.get(message.ais_id)
    if offset is None or len(message.bv) < offset + _UTC_SECOND_BIT_COUNT:
        return None
    second = int(message.bv.get(offset, _UTC_SECOND_BIT_COUNT))
    return second if second < 60 else None


def parse_mmsi_and_second(sentence: Sentence) -> tuple[int, int | None] | None:
    """Return the MMSI and the UTC second of a single-sentence vessel position report; None for other AIS messages.

    Raises ValueError if `sentence` is malformed.
    """
    message = parse_fragment(sentence)
    if message.frag_cnt != 1 or message.ais_id not in _UTC_SECOND_OFFSET_BY_TYPE:
        return None
    return message.bv.get(*_MMSI_FIELD), parse_utc_second(message)


def parse_position(latitude_deg: float | None, longitude_deg: float | None) -> dict[str, Any]:
    """Return `latitude_deg` and `longitude_deg`, or an empty dictionary if the position is not available.

    Not available are None, NaN, values out of range (AIS uses 91 and 181), and exactly (0, 0), which receivers output
    before their first fix.
    """
    if latitude_deg is None or longitude_deg is None or latitude_deg == longitude_deg == 0:
        return {}
    if not (abs(latitude_deg) <= 90 and abs(longitude_deg) <= 180):
        return {}
    return {"latitude_deg": latitude_deg, "longitude_deg": longitude_deg}


def parse_motion(
    speed_kn: float | None,
    course_deg: float | None,
    heading_deg: float | None,
    unavailable_speed_kn: float = _UNAVAILABLE_SPEED_KN,
) -> dict[str, Any]:
    """Return `speed_mps`, `course_deg` and `heading_deg`.

    A speed outside [0, `unavailable_speed_kn`) and an angle outside [0, 360) become None.
    """
    speed_mps = None
    if speed_kn is not None and 0 <= speed_kn < unavailable_speed_kn - _SPEED_TOLERANCE_KN:
        speed_mps = speed_kn * KNOT_MPS
    return {"speed_mps": speed_mps, "course_deg": _parse_angle(course_deg), "heading_deg": _parse_angle(heading_deg)}


def parse_status(code: int | None) -> int | None:
    """Return the navigational status `code`, or None if it is "undefined" (15) or out of range."""
    return code if code is not None and 0 <= code < _UNDEFINED_STATUS else None


def parse_dimensions(to_bow_m: float, to_stern_m: float, to_port_m: float, to_starboard_m: float) -> dict[str, Any]:
    """Return `hull`, `length_m` and `beam_m` from the distances between the antenna and the sides of the hull.

    If `to_bow_m` and `to_port_m` are both 0, the size is known but the antenna position is not, so `hull` is None.
    """
    length_m = to_bow_m + to_stern_m
    beam_m = to_port_m + to_starboard_m
    dimensions = None
    if length_m > 0 and (to_bow_m > 0 or to_port_m > 0):
        dimensions = AisDimensions(float(to_bow_m), float(to_stern_m), float(to_port_m), float(to_starboard_m))
    return {"hull": dimensions, "length_m": float(length_m) or None, "beam_m": float(beam_m) or None}


def is_vessel(report: AisReport) -> bool:
    """Return whether `report` is from a class A or class B transponder."""
    return report.station in (AisClass.A, AisClass.B)


def _is_inland_static_data(message: AISSentence) -> bool:
    bits = message.bv
    if message.ais_id != _BINARY_BROADCAST_TYPE or len(bits) != _INLAND_STATIC_BIT_COUNT:
        return False
    return (bits.get(*_AREA_CODE_FIELD), bits.get(*_FUNCTION_ID_FIELD)) == _INLAND_STATIC_APPLICATION_ID


def _parse_angle(angle_deg: float | None) -> float | None:
    return float(angle_deg) if angle_deg is not None and 0 <= angle_deg < 360 else None


def _parse_turn_rate(code: int) -> dict[str, Any]:
    if code == _UNAVAILABLE_TURN_CODE:
        return {}
    direction = 0 if code == 0 else int(math.copysign(1, code))
    if abs(code) == _DIRECTION_ONLY_TURN_CODE:
        return {"turn_direction": direction}
    rate_deg_min = math.copysign((code / _TURN_CODE_SCALE) ** 2, code)
    return {"turn_direction": direction, "turn_rate_deg_s": rate_deg_min / 60}


def _parse_static_data(payload: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "name": _parse_text(payload, "shipname") or _parse_text(payload, "full_name"),
        "call_sign": _parse_text(payload, "callsign"),
        "ship_type": int(getattr(payload, "ship_type", 0)) or None,
        "virtual": bool(getattr(payload, "virtual_aid", False)),
    }
    if hasattr(payload, "to_bow"):
        fields |= parse_dimensions(payload.to_bow, payload.to_stern, payload.to_port, payload.to_starboard)
    return fields


def _parse_text(payload: Any, field_name: str) -> str | None:
    """Return the text field up to its first "@", which is the padding character; None if that is empty."""
    text = getattr(payload, field_name, None) or ""
    return text.partition("@")[0].strip() or None
