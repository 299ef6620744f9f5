"""Conversion of navigation reports to and from the AisReport, RadarContact and InstrumentReport messages."""

import math
from dataclasses import asdict, replace
from typing import Any

from marine_perception.conversions.codec import build_header, build_message, message_to_dataclass
from marine_perception.navigation.ais import parse_position
from marine_perception.navigation.reports import (
    AisDimensions,
    AisReport,
    Attitude,
    Fix,
    GroundVelocity,
    Heading,
    OwnShipReport,
    RadarContact,
    Report,
    TurnRate,
    Unavailable,
)

# The keys are the values of InstrumentReport.kind on the wire, so they must not follow a renamed class.
_REPORT_TYPE_BY_KIND: dict[str, type[OwnShipReport]] = {
    "Fix": Fix,
    "Attitude": Attitude,
    "Heading": Heading,
    "GroundVelocity": GroundVelocity,
    "TurnRate": TurnRate,
    "Unavailable": Unavailable,
}
_KIND_BY_REPORT_TYPE = {report_type: kind for kind, report_type in _REPORT_TYPE_BY_KIND.items()}
# Fields of Fix that come from TF. InstrumentReport does not carry them.
_FIX_TF_DEFAULTS = {"frame_id": "", "antenna_m": None}
_DIMENSION_FIELDS = ("to_bow_m", "to_stern_m", "to_port_m", "to_starboard_m")
# Other drivers may publish the raw "not available" values of AIS (102.3 kn, 360° and 511°), which exceed these limits.
_MAX_VESSEL_VALUES = {"speed_mps": 52.6, "course_deg": 359.99, "heading_deg": 359.99}


def to_report_message(report: Report) -> Any:
    """Convert `report` to an AisReport, a RadarContact or, for an own-ship report, an InstrumentReport message."""
    header = build_header(report.stamp)
    if isinstance(report, AisReport):
        dimensions = {name: None if report.hull is None else getattr(report.hull, name) for name in _DIMENSION_FIELDS}
        return build_message("AisReport", report, header=header, virtual_aid=report.virtual, **dimensions)
    if isinstance(report, RadarContact):
        return build_message("RadarContact", report, header=header)
    fields = {name: value for name, value in asdict(report).items() if name != "stamp" and name not in _FIX_TF_DEFAULTS}
    return build_message("InstrumentReport", header=header, kind=_KIND_BY_REPORT_TYPE[type(report)], **fields)


def from_ais_report_message(message: Any, stamp: float) -> AisReport:
    """Convert an AisReport message to a report at `stamp`. Raises ValueError if `station` is not an AisClass."""
    dimensions = message_to_dataclass(AisDimensions, message)
    dimension_sum_m = sum(getattr(dimensions, name) for name in _DIMENSION_FIELDS)
    position = parse_position(message.latitude_deg, message.longitude_deg)
    report = message_to_dataclass(
        AisReport,
        message,
        stamp=stamp,
        latitude_deg=position.get("latitude_deg"),
        longitude_deg=position.get("longitude_deg"),
        hull=dimensions if 0 < dimension_sum_m < math.inf else None,
        length_m=message.length_m if 0 < message.length_m < math.inf else None,
        beam_m=message.beam_m if 0 < message.beam_m < math.inf else None,
        virtual=message.virtual_aid,
    )
    if message.station == "aircraft":
        return report
    unavailable_fields: dict[str, Any] = {
        name: None for name, max_value in _MAX_VESSEL_VALUES.items() if not 0 <= getattr(message, name) <= max_value
    }
    return replace(report, **unavailable_fields)


def from_radar_contact_message(message: Any, stamp: float) -> RadarContact:
    """Convert a RadarContact message to a contact at `stamp`. Raises ValueError for an invalid range or bearing."""
    if not (0 < message.range_m < math.inf and math.isfinite(message.bearing_deg)):
        raise ValueError("RadarContact needs a positive, finite range_m and a finite bearing_deg")
    return message_to_dataclass(RadarContact, message, stamp=stamp)


def from_instrument_report_message(message: Any, stamp: float) -> OwnShipReport:
    """Convert an InstrumentReport message to a report at `stamp`.

    Raises ValueError if `kind` is unknown, or if a field that it requires is not finite.
    """
    if message.kind not in _REPORT_TYPE_BY_KIND:
        raise ValueError(f"unknown kind {message.kind!r}; expected one of {', '.join(_REPORT_TYPE_BY_KIND)}")
    report_type = _REPORT_TYPE_BY_KIND[message.kind]
    defaults = _FIX_TF_DEFAULTS if report_type is Fix else {}
    report = message_to_dataclass(report_type, message, stamp=stamp, **defaults)
    for name, value in asdict(report).items():
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"InstrumentReport of kind {message.kind} needs a finite {name}, got {value}")
    return report
