"""The results of fusion at one timestamp. A value without an estimate is None, never NaN.

Courses and bearings are true, in degrees clockwise from north, except `relative_bearing_deg`. `east_m` and `north_m`
are measured from own ship's body frame along its local east and north, so they need a heading but no GNSS.
"""

from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from marine_perception.fusion.diagnostics import UNCONFIGURED_CAUSES, HealthStatus
from marine_perception.tracking.risk import compute_risk_distance_m
from marine_perception.vision.results import Box, WakeCues

_UNKNOWN_RISK_DISTANCE_M = 1e9


class NavigationalState(str, Enum):
    """A vessel's current maneuver class."""

    UNKNOWN = "unknown"
    STOPPED = "stopped"
    COURSE_KEEPING = "course_keeping"
    ACCELERATING = "accelerating"
    DECELERATING = "decelerating"
    TURNING_PORT = "turning_port"
    TURNING_STARBOARD = "turning_starboard"


KNOWN_STATES = tuple(NavigationalState)[1:]


class Encounter(str, Enum):
    """The geometry of an encounter. It is advisory: COLREGs also depend on facts that no sensor here measures."""

    NONE = "none"
    HEAD_ON = "head_on"
    CROSSING_FROM_STARBOARD = "crossing_from_starboard"
    CROSSING_FROM_PORT = "crossing_from_port"
    OVERTAKING = "overtaking"  # own ship overtakes the target
    OVERTAKEN = "overtaken"


@dataclass(frozen=True, slots=True)
class Sighting:
    """The last camera detection that was associated with a track."""

    camera: str
    stamp: float  # of the FrameResult
    detection: int  # index into that frame's detections
    box: Box
    track_id: int | None = None  # that detection's image track_id


@dataclass(frozen=True, slots=True, kw_only=True)
class Track:
    """One vessel or buoy.

    In a bearing-only track, every field that depends on range is None. Without a heading, a camera track is relative:
    it has `relative_bearing_deg`, range, CPA and an alarm, and every field that refers to north or the ground is None.
    """

    stamp: float
    id: int
    sources: tuple[str, ...]  # those of "ais", "camera" and "radar" that currently update it
    age_s: float
    unseen_s: float  # since its last measurement
    stale: bool  # a measurement is overdue, so the state is predicted by dead reckoning

    latitude_deg: float | None  # of the hull's center
    longitude_deg: float | None
    speed_mps: float | None  # over ground
    course_deg: float | None
    turn_rate_deg_s: float | None  # of the course, positive to starboard
    covariance: NDArray[np.float64]  # [4, 4] of east, north (m) and their rates (m/s); forward, left if relative

    east_m: float | None
    north_m: float | None
    range_m: float | None
    bearing_deg: float | None
    relative_bearing_deg: float | None = None  # clockwise from the bow, in [0, 360)
    bearing_drift_deg_s: float | None  # positive clockwise

    cpa_m: float | None  # the current range if the CPA is in the past, or there is no relative motion
    tcpa_s: float | None  # negative when past; None with no relative motion
    cpa_sigma_m: float | None
    tcpa_sigma_s: float | None
    encounter: Encounter
    alarm: bool

    state: NavigationalState
    state_probabilities: tuple[float, ...]  # in the order of KNOWN_STATES

    label: str = "unknown"  # "ship", "buoy", "aid_to_navigation", "virtual_aid" or "unknown" (radar only)
    mmsi: int | None = None
    name: str | None = None
    ship_type: int | None = None
    heading_deg: float | None = None  # from AIS
    length_m: float | None = None
    beam_m: float | None = None
    mmsi_conflict: bool = False  # another track reports the same MMSI
    mmsi_doubtful: bool = False  # a factory default, or invalid under ITU-R M.585
    without_ais: bool = False  # a ship with no AIS, while the receiver is known to work
    wake: WakeCues | None = None  # on the sea surface, in meters
    sighting: Sighting | None = None

    @property
    def image_track_id(self) -> int | None:
        """The `track_id` of the last associated detection, in the camera `sighting.camera`."""
        return self.sighting.track_id if self.sighting else None


def get_risk_sort_key(track: Track) -> tuple[bool, float]:
    """Return a key that sorts the highest risk first: alarms, and then by the risk distance in meters."""
    if track.range_m is None:
        return not track.alarm, _UNKNOWN_RISK_DISTANCE_M
    if track.cpa_m is None or track.tcpa_s is None:
        return not track.alarm, track.range_m
    return not track.alarm, float(compute_risk_distance_m(track.range_m, track.cpa_m, track.tcpa_s))


@dataclass(frozen=True, slots=True)
class OwnShip:
    """The state of own ship's body frame."""

    latitude_deg: float | None
    longitude_deg: float | None
    heading_deg: float | None
    speed_mps: float | None
    course_deg: float | None


class Sight(str, Enum):
    """The coverage level of a sector. Only in a clear sector does the absence of tracks imply open water."""

    CLEAR = "clear"
    DEGRADED = "degraded"
    BLIND = "blind"


@dataclass(frozen=True, slots=True)
class Sector:
    """The camera coverage from `start_deg` clockwise to `end_deg`, both from own ship's bow, within 0 to 360."""

    start_deg: float
    end_deg: float
    sight: Sight
    cause: str  # "ok", "no_camera", or the cause in that camera's HealthStatus
    camera: str | None
    range_m: float  # the range at which a 5 m boat is 4 pixels wide, reduced by haze; 0 when blind

    @property
    def is_unconfigured(self) -> bool:
        """Whether the only reason that it is not clear is a camera, calibration or sensor that was never given."""
        return self.cause in UNCONFIGURED_CAUSES


@dataclass(frozen=True)
class Obstacles:
    """Points on the sea surface [N, 2], forward and left of own ship in its level body frame."""

    points_m: NDArray[np.float32]  # the water's boundary with obstacles, and the contours of near tracks
    classes: NDArray[np.uint8]  # [N] the SceneClass of each point
    free_m: NDArray[np.float32]  # the far ends of rays over open water, for clearing a costmap


@dataclass(frozen=True)
class Picture:
    """Tracks, own-ship state, coverage and diagnostics at one timestamp."""

    stamp: float
    tracks: tuple[Track, ...]  # the confirmed tracks, sorted by id
    own_ship: OwnShip
    coverage: tuple[Sector, ...]  # all 360°, in order
    health: tuple[HealthStatus, ...]
