"""The simulated camera's intrinsics, mount and time offset, and own ship's pose."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marine_perception.geometry.camera import Intrinsics, Mount, PosedCamera
from marine_perception.geometry.rotations import rotation_from_rpy
from marine_perception.simulation.scenario import Scenario

FIELD_OF_VIEW_DEG = 60.0
CAMERA_POSITION_M = (2.0, 0.0, 6.0)
CAMERA_PITCH_RAD = math.radians(3)
NOMINAL_MOUNT = Mount.from_angles(CAMERA_POSITION_M, pitch_rad=CAMERA_PITCH_RAD)


@dataclass(frozen=True)
class Rig:
    """The GNSS antenna and the INS are at the body frame's origin, on the waterline. TF gives `NOMINAL_MOUNT`."""

    intrinsics: Intrinsics
    rate_hz: float
    mount: Mount  # the true mount
    time_offset_s: float  # added to a frame's stamp, it gives the capture time

    @classmethod
    def from_image_size(
        cls,
        width: int = 1280,
        height: int = 720,
        rate_hz: float = 10.0,
        mount_error_deg: tuple[float, float, float] = (0.0, 0.0, 0.0),
        time_offset_s: float = 0.0,
    ) -> "Rig":
        """Create a pinhole rig. `mount_error_deg` is added to the roll, pitch and yaw of NOMINAL_MOUNT."""
        roll, pitch, yaw = map(math.radians, mount_error_deg)
        mount = Mount.from_angles(CAMERA_POSITION_M, roll, CAMERA_PITCH_RAD + pitch, yaw)
        return cls(Intrinsics.from_field_of_view(width, height, FIELD_OF_VIEW_DEG), rate_hz, mount, time_offset_s)

    def get_posed_camera(self, scenario: Scenario, time_s: float) -> PosedCamera:
        """Return the camera at its true pose, `time_s` after the start of `scenario`."""
        return PosedCamera.from_body(self.intrinsics, self.mount, *compute_body_pose(scenario, time_s))


def compute_body_pose(scenario: Scenario, time_s: float) -> tuple[NDArray, NDArray]:
    """Compute the position [3] (m) and the rotation matrix [3, 3] of own ship's body frame."""
    state = scenario.own_ship.compute_state(time_s)
    roll, pitch, heave = scenario.wave_motion.compute_state(time_s)
    return np.append(state.position_m, heave), rotation_from_rpy(float(roll), float(pitch), float(state.yaw_rad))
