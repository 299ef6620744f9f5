"""Parsers for the NMEA 0183 sentences of own ship's instruments: GNSS, compass, rate of turn and radar.

The keys of `Sentence.values` are pynmeagps's field names.
"""

import math
import re
from collections.abc import Callable
from typing import Any

from marine_perception.navigation.ais import parse_position
from marine_perception.navigation.reports import (
    KNOT_MPS,
    NAUTICAL_MILE_M,
    Fix,
    GroundVelocity,
    Heading,
    RadarContact,
    Report,
    TurnRate,
    Unavailable,
)
from marine_perception.navigation.sentences import Sentence

# Assumed range error for each GGA quality that is a measured fix. Times HDOP, it is the position's standard deviation.
_RANGE_ERROR_M_BY_QUALITY = {
    1: 3.0,  # autonomous
    2: 1.0,  # differential
    3: 3.0,  # precise positioning service
    4: 0.05,  # RTK fixed
    5: 0.5,  # RTK float
    8: 3.0,  # simulator
    9: 1.0,  # SBAS
}
_INVALID_MODES = set("NEMV")  # mode indicators: no fix, dead reckoning, manual input, not valid
_METERS_BY_DISTANCE_UNIT = {"N": NAUTICAL_MILE_M, "K": 1000.0, "S": 1609.344}  # nautical mile, km, statute mile
_MAX_SPEED_KN = 200.0
_MAX_SPEED_KM_H = 400.0
_MAX_ALTITUDE_M = 1e5
_MAX_TURN_RATE_DEG_MIN = 9999.9
_MAX_TTM_VALUE = 1000  # of distance and speed, in the sentence's unit
_COORDINATE_FIELDS = re.compile(r",\d{1,2}[0-5]\d(\.\d*)?,[NS],\d{1,3}[0-5]\d(\.\d*)?,[EW],")


class SentenceParser:
    """Converts instrument sentences to reports. Its only state is the last magnetic variation."""

    def __init__(self) -> None:
        self._variation_deg: float | None = None
        self._parsers: dict[str, Callable[[Sentence, float], list[Report]]] = {
            "GGA": _parse_gga,
            "GNS": _parse_gns,
            "GLL": _parse_gll,
            "RMC": self._parse_rmc,
            "VTG": _parse_vtg,
            "HDT": _parse_hdt,
            "THS": _parse_ths,
            "HDG": self._parse_magnetic_heading,
            "HDM": self._parse_magnetic_heading,
            "ROT": _parse_rot,
            "TTM": _parse_ttm,
        }

    def parse_sentence(self, sentence: Sentence, stamp: float) -> list[Report]:
        """Return the reports in `sentence`, each with `stamp`; none if the sentence type is not supported.

        Raises ValueError if a field is malformed.
        """
        parser = self._parsers.get(sentence.sentence_type)
        return parser(sentence, stamp) if parser else []

    def _parse_rmc(self, sentence: Sentence, stamp: float) -> list[Report]:
        values = sentence.values
        if not _has_valid_status(values):
            return _build_no_fix_reports(sentence, stamp)
        self._update_variation(_get_east_positive_angle(values, "mv", "mvEW"))
        speed_kn = _get_number(values, "spd", 0, _MAX_SPEED_KN)
        return _build_fix_reports(sentence, stamp) + _build_velocity_reports(stamp, speed_kn, _get_angle(values, "cog"))

    def _parse_magnetic_heading(self, sentence: Sentence, stamp: float) -> list[Report]:
        values = sentence.values
        self._update_variation(_get_east_positive_angle(values, "variation", "variationEW"))
        magnetic_heading_deg = _get_angle(values, "headingM")
        # An unknown variation is not assumed to be 0: it reaches 20° in waters with heavy traffic.
        if magnetic_heading_deg is None or self._variation_deg is None:
            return []
        deviation_deg = _get_east_positive_angle(values, "deviation", "deviationEW") or 0.0
        return [Heading(stamp, (magnetic_heading_deg + deviation_deg + self._variation_deg) % 360)]

    def _update_variation(self, variation_deg: float | None) -> None:
        if variation_deg is not None:
            self._variation_deg = variation_deg


def _parse_gga(sentence: Sentence, stamp: float) -> list[Report]:
    values = sentence.values
    if values.get("quality") not in _RANGE_ERROR_M_BY_QUALITY:
        return _build_no_fix_reports(sentence, stamp)
    hdop = _get_number(values, "HDOP", 0, math.inf)
    sigma_m = hdop * _RANGE_ERROR_M_BY_QUALITY[values["quality"]] if hdop else None
    altitude_m = _get_number(values, "alt", -_MAX_ALTITUDE_M, _MAX_ALTITUDE_M)
    return _build_fix_reports(sentence, stamp, altitude_m, sigma_m)


def _parse_gns(sentence: Sentence, stamp: float) -> list[Report]:
    valid_modes = set(sentence.values.get("posMode", "")) - _INVALID_MODES  # one letter per constellation
    return _build_fix_reports(sentence, stamp) if valid_modes else _build_no_fix_reports(sentence, stamp)


def _parse_gll(sentence: Sentence, stamp: float) -> list[Report]:
    if not _has_valid_status(sentence.values):
        return _build_no_fix_reports(sentence, stamp)
    return _build_fix_reports(sentence, stamp)


def _parse_vtg(sentence: Sentence, stamp: float) -> list[Report]:
    values = sentence.values
    if not _has_valid_status(values) or values.get("cogtUnit", "T") != "T":
        return []
    speed_kn = _get_number(values, "sogn", 0, _MAX_SPEED_KN)
    speed_km_h = _get_number(values, "sogk", 0, _MAX_SPEED_KM_H)
    if speed_kn is None and speed_km_h is not None:
        speed_kn = speed_km_h * 1000 / NAUTICAL_MILE_M
    return _build_velocity_reports(stamp, speed_kn, _get_angle(values, "cogt"))


def _parse_hdt(sentence: Sentence, stamp: float) -> list[Report]:
    heading_deg = _get_angle(sentence.values, "headingT")
    return [] if heading_deg is None else [Heading(stamp, heading_deg)]


def _parse_ths(sentence: Sentence, stamp: float) -> list[Report]:
    heading_deg = _get_angle(sentence.values, "headt")
    if heading_deg is None or sentence.values.get("mi") in _INVALID_MODES:
        return []
    return [Heading(stamp, heading_deg)]


def _parse_rot(sentence: Sentence, stamp: float) -> list[Report]:
    rate_deg_min = _get_number(sentence.values, "rot", -_MAX_TURN_RATE_DEG_MIN, _MAX_TURN_RATE_DEG_MIN)
    if rate_deg_min is None or sentence.values.get("valid") == "V":
        return []
    return [TurnRate(stamp, rate_deg_min / 60)]


def _parse_ttm(sentence: Sentence, stamp: float) -> list[Report]:
    values = sentence.values
    distance = _get_number(values, "targetdist", 0, _MAX_TTM_VALUE)
    bearing_deg = _get_angle(values, "targetbearing")
    target_status = values.get("targetstatus")  # T: tracking, Q: being acquired, L: lost
    if not distance or bearing_deg is None or target_status == "L":
        return []
    unit = values.get("speedu", "N")
    bearing_reference = values.get("targetbearingu")  # T: true, R: relative
    if unit not in _METERS_BY_DISTANCE_UNIT or bearing_reference not in ("T", "R"):
        raise ValueError(f"TTM has an unknown unit {unit!r} or bearing reference {bearing_reference!r}")
    meters_per_unit = _METERS_BY_DISTANCE_UNIT[unit]
    speed = _get_number(values, "targetspeed", 0, _MAX_TTM_VALUE)
    speed_mps = None
    course_deg = None
    # The velocity of a target that is being acquired has not converged.
    if speed is not None and values.get("targetcourseu") == "T" and target_status != "Q":
        speed_mps = speed * meters_per_unit / 3600
        course_deg = _get_angle(values, "targetcourse")
    contact = RadarContact(
        stamp,
        range_m=distance * meters_per_unit,
        bearing_deg=bearing_deg,
        relative=bearing_reference == "R",
        number=values.get("targetnum"),
        speed_mps=speed_mps,
        course_deg=course_deg,
    )
    return [contact]


def _build_fix_reports(
    sentence: Sentence, stamp: float, altitude_m: float | None = None, sigma_m: float | None = None
) -> list[Report]:
    # pynmeagps accepts minutes above 59 and coordinates without a hemisphere, so check the raw fields.
    is_well_formed = _COORDINATE_FIELDS.search(",".join([*sentence.fields, ""]))
    position = parse_position(sentence.values.get("lat"), sentence.values.get("lon")) if is_well_formed else {}
    if not position:
        return _build_no_fix_reports(sentence, stamp)
    return [Fix(stamp, **position, altitude_m=altitude_m, sigma_m=sigma_m)]


def _build_no_fix_reports(sentence: Sentence, stamp: float) -> list[Report]:
    return [Unavailable(stamp, "fix", f"{sentence.sentence_type} reports no valid position")]


def _build_velocity_reports(stamp: float, speed_kn: float | None, course_deg: float | None) -> list[Report]:
    return [] if speed_kn is None else [GroundVelocity(stamp, speed_kn * KNOT_MPS, course_deg)]


def _has_valid_status(values: dict[str, Any]) -> bool:
    return values.get("status") != "V" and values.get("posMode") not in _INVALID_MODES


def _get_number(values: dict[str, Any], name: str, min_value: float, max_value: float) -> float | None:
    """Return the field `name`, or None unless it is a finite number in [`min_value`, `max_value`]."""
    value = values.get(name)
    if isinstance(value, int | float) and math.isfinite(value) and min_value <= value <= max_value:
        return float(value)
    return None


def _get_angle(values: dict[str, Any], name: str) -> float | None:
    """Return the field `name` in degrees, in [0, 360)."""
    angle_deg = _get_number(values, name, 0, 360)
    return None if angle_deg is None else angle_deg % 360


def _get_east_positive_angle(values: dict[str, Any], name: str, direction_name: str) -> float | None:
    """Return the field `name` in degrees, negated if the field `direction_name` is W."""
    angle_deg = _get_number(values, name, 0, 180)
    direction = values.get(direction_name)
    if angle_deg is None or direction not in ("E", "W"):
        return None
    return angle_deg if direction == "E" else -angle_deg
