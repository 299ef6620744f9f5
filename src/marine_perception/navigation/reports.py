"""Reports of navigation sensors, independent of their input format: NMEA, ROS message or CSV row.

Stamps are Unix seconds. None is "not available"; no field is ever NaN or a sentinel. Courses, headings and bearings are
true, in degrees clockwise from north. Only `Attitude` follows ROS (REP 103).
"""

import math
from dataclasses import dataclass
from enum import Enum

KNOT_MPS = 1852 / 3600
NAUTICAL_MILE_M = 1852.0


@dataclass(frozen=True, slots=True)
class Fix:
    """The position of own ship's GNSS antenna, on WGS 84."""

    stamp: float
    latitude_deg: float
    longitude_deg: float
    altitude_m: float | None = None
    sigma_m: float | None = None  # standard deviation per horizontal axis
    frame_id: str = ""
    antenna_m: tuple[float, float, float] | None = None  # forward, left and up in the body frame, from TF


@dataclass(frozen=True, slots=True)
class Attitude:
    """Own ship's body frame (x forward, y left, z up) in east-north-up: Rz(yaw) Ry(pitch) Rx(roll)."""

    stamp: float
    roll_rad: float  # positive: starboard side down
    pitch_rad: float  # positive: bow down
    yaw_rad: float  # counterclockwise from east


@dataclass(frozen=True, slots=True)
class Heading:
    """Own ship's true heading, from a compass that does not measure roll and pitch."""

    stamp: float
    heading_deg: float


@dataclass(frozen=True, slots=True)
class GroundVelocity:
    """Own ship's speed and course over ground."""

    stamp: float
    speed_mps: float
    course_deg: float | None  # receivers omit it when stationary


@dataclass(frozen=True, slots=True)
class TurnRate:
    """Own ship's rate of turn."""

    stamp: float
    turn_rate_deg_s: float  # positive to starboard


@dataclass(frozen=True, slots=True)
class Unavailable:
    """A report that a working sensor has no valid value, such as a GNSS receiver without a fix."""

    stamp: float
    quantity: str  # "fix" or "attitude"
    reason: str


class AisClass(str, Enum):
    """The AIS station class, which determines the reporting interval."""

    A = "A"
    B = "B"
    AID_TO_NAVIGATION = "aid_to_navigation"
    BASE_STATION = "base_station"
    AIRCRAFT = "aircraft"


@dataclass(frozen=True, slots=True)
class AisDimensions:
    """The distances from the AIS antenna to the four sides of the hull."""

    to_bow_m: float
    to_stern_m: float
    to_port_m: float
    to_starboard_m: float


@dataclass(frozen=True, slots=True)
class AisReport:
    """One decoded AIS message, with position data, static data or both.

    A message type that tracking does not use gives a report with only the MMSI, which shows that the receiver works.
    """

    stamp: float
    mmsi: int
    station: AisClass | None = None
    own_ship: bool = False  # from own ship's transponder (VDO), or received with own ship's MMSI

    latitude_deg: float | None = None  # of the antenna
    longitude_deg: float | None = None
    accurate: bool = False  # the position error is below 10 m
    long_range: bool = False  # message 27: the resolution is 185 m, 1 kn and 1°
    speed_mps: float | None = None  # saturates at 102.2 kn
    course_deg: float | None = None
    heading_deg: float | None = None
    turn_rate_deg_s: float | None = None  # positive to starboard
    turn_direction: int | None = None  # -1 port, 0 none, 1 starboard; may be set without a rate
    status: int | None = None  # ITU-R M.1371 navigational status: 0 under way, 1 at anchor, 5 moored...

    name: str | None = None
    call_sign: str | None = None
    ship_type: int | None = None  # ITU-R M.1371 code
    hull: AisDimensions | None = None
    length_m: float | None = None  # may be set without `hull`
    beam_m: float | None = None
    virtual: bool = False  # a virtual aid to navigation, which has no physical structure

    def __post_init__(self) -> None:
        if (self.latitude_deg is None) != (self.longitude_deg is None):
            raise ValueError(
                f"latitude_deg={self.latitude_deg} and longitude_deg={self.longitude_deg} must be set together"
            )
        kinematics = self.latitude_deg, self.longitude_deg, self.speed_mps, self.course_deg, self.heading_deg
        if not math.isfinite(sum(filter(None, kinematics), self.stamp)):
            raise ValueError(
                "the stamp, position, speed, course and heading of an AisReport must be finite (use None for "
                f"'not available'), got {(self.stamp, *kinematics)}"
            )


@dataclass(frozen=True, slots=True)
class RadarContact:
    """A target at a range and bearing from own ship. Contacts with no `number` and equal stamps form one scan."""

    stamp: float
    range_m: float
    bearing_deg: float
    relative: bool = False  # the bearing is clockwise from own ship's bow, not from north
    number: int | None = None  # the radar's target number, if the radar tracks the target
    speed_mps: float | None = None  # over ground; None if the radar reports relative motion
    course_deg: float | None = None

    def __post_init__(self) -> None:
        if not math.isfinite(self.stamp + self.range_m + self.bearing_deg):
            raise ValueError(
                f"stamp={self.stamp}, range_m={self.range_m} and bearing_deg={self.bearing_deg} of a RadarContact "
                "must be finite"
            )


OwnShipReport = Fix | Attitude | Heading | GroundVelocity | TurnRate | Unavailable
Report = OwnShipReport | AisReport | RadarContact


def validate_report(report: OwnShipReport) -> OwnShipReport | None:
    """Return `report` if its values are finite. A NaN from a driver would otherwise propagate to every measurement.

    An invalid Fix, Attitude or Heading becomes Unavailable. Any other invalid report, or an invalid stamp, gives None.
    """
    if not math.isfinite(report.stamp):
        return None
    quantity = None
    match report:
        case Attitude():
            value_sum = report.roll_rad + report.pitch_rad + report.yaw_rad
            quantity = "attitude"
        case Heading():
            value_sum = report.heading_deg
            quantity = "attitude"
        case Fix():
            value_sum = report.latitude_deg + report.longitude_deg + (report.sigma_m or 0)
            quantity = "fix"
        case GroundVelocity():
            value_sum = report.speed_mps + (report.course_deg or 0)
        case TurnRate():
            value_sum = report.turn_rate_deg_s
        case _:
            return report
    if math.isfinite(value_sum):
        return report
    if quantity is None:
        return None
    return Unavailable(report.stamp, quantity, f"the {type(report).__name__} report has a value that is not finite")
