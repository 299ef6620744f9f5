"""Own ship's pose at a timestamp, from its navigation history or from a fixed station's parameters."""

import cmath
from dataclasses import dataclass

from marine_perception.geometry.geodesy import FloatArray
from marine_perception.geometry.rotations import compass_to_yaw, rotation_from_rpy
from marine_perception.navigation.own_ship import Orientation, OwnShipHistory, PositionEstimate
from marine_perception.tracking.parameters import FusionParameters

_STATION_POSITION = PositionEstimate(0j, 0j, 1 + 0j, 1.0, 0.0)  # the map's origin, with a sigma of 1 m


@dataclass(frozen=True, slots=True)
class RelativeFrame:
    """Properties of a frame that moves with own ship and has no reference to north."""

    has_scale: bool  # the camera height is known, so ranges are
    unmeasured_yaw_fraction: float  # of the last few seconds, during which own yaw was not measured


@dataclass(frozen=True, slots=True)
class Pose:
    """The body frame in the map frame, or in a relative frame."""

    position: complex  # of the body frame's origin, east + i·north in meters
    antenna: PositionEstimate  # of the GNSS antenna
    orientation: Orientation | None
    rotation: FloatArray | None  # [3, 3] map from body; level if only the heading is known
    relative_frame: RelativeFrame | None = None  # None in the map frame

    @property
    def yaw_rad(self) -> float | None:
        """The bow's direction, counterclockwise from the frame's x axis."""
        if self.orientation is None:
            return None
        return self.orientation.yaw_rad + cmath.phase(self.antenna.local_rotation_scale)


def interpolate_pose(history: OwnShipHistory, parameters: FusionParameters, stamp: float) -> Pose:
    """Return the pose in the map frame at `stamp` (seconds), with the antenna's lever arm subtracted."""
    orientation: Orientation | None
    if parameters.station_latitude_deg is None:
        antenna = history.interpolate_position(stamp)
        orientation = history.interpolate_orientation(stamp)
    else:
        antenna = _STATION_POSITION
        orientation = Orientation(compass_to_yaw(parameters.station_heading_deg), 0.0, (0.0, 0.0), 0.0)
    if orientation is None:
        return Pose(antenna.position, antenna, None, None)
    roll_rad, pitch_rad = orientation.roll_pitch_rad or (0.0, 0.0)
    rotation = rotation_from_rpy(roll_rad, pitch_rad, orientation.yaw_rad + cmath.phase(antenna.local_rotation_scale))
    position = antenna.position
    configured_lever_arm_m = parameters.antenna_forward_m, parameters.antenna_left_m, parameters.antenna_up_m
    if history.last_fix:
        lever_arm_m = configured_lever_arm_m if any(configured_lever_arm_m) else history.last_fix.antenna_m
        if lever_arm_m:
            position -= complex(*(rotation[:2] @ lever_arm_m))
    return Pose(position, antenna, orientation, rotation)
