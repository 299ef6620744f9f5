"""Input and result types of calibration."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from marine_perception.geometry.camera import Intrinsics, Mount, PosedCamera
from marine_perception.geometry.geodesy import FloatArray
from marine_perception.geometry.rotations import rotations_from_rpy

MAX_TIME_OFFSET_S = 1.5  # less than half a roll period, beyond which the offset is ambiguous
ATTITUDE_OFFSETS_S = np.linspace(-1.7, 1.7, 171)  # times at which attitude is sampled, relative to a frame's stamp


@dataclass(frozen=True)
class AisShip:
    """A ship's state from AIS. Vectors are east + i·north, from the origin of own ship's body frame to its center."""

    mmsi: int
    offset_m: complex
    relative_velocity_mps: complex
    yaw_rad: float  # counterclockwise from east
    length_m: float | None
    beam_m: float | None


@dataclass(frozen=True)
class Observation:
    """The measurements of one frame. Pixel coordinates are those of the undistorted image."""

    stamp: float
    attitudes_rad: FloatArray  # [samples, 3]: own ship's unwrapped roll, pitch and yaw at each of ATTITUDE_OFFSETS_S
    horizon_px: FloatArray  # [points, 2] on the sky-water boundary; all frames sample the same columns
    boxes: FloatArray  # [detections, 4] of ships: x, y, width, height
    ships: tuple[AisShip, ...]


@dataclass(frozen=True)
class CalibrationData:
    """One camera's observations, its undistorted intrinsics and its initial mount."""

    intrinsics: Intrinsics
    mount: Mount
    origin_height_m: float  # of the body frame, above the sea surface
    observations: tuple[Observation, ...]

    def interpolate_attitudes(self, time_offset_s: float) -> FloatArray:
        """Return the rotations [frames, 3, 3], world from body, at `time_offset_s` after each frame's stamp."""
        sample_count = len(ATTITUDE_OFFSETS_S)
        fractional_index = float(np.interp(time_offset_s, ATTITUDE_OFFSETS_S, np.arange(sample_count)))
        index = min(int(fractional_index), sample_count - 2)
        start_rad = self._attitudes_rad[:, index]
        end_rad = self._attitudes_rad[:, index + 1]
        return rotations_from_rpy(start_rad + (fractional_index - index) * (end_rad - start_rad))

    def build_posed_cameras(self, angles_rad: FloatArray, time_offset_s: float) -> list[PosedCamera]:
        """Return the camera of each frame, for the mount's roll, pitch and yaw `angles_rad` [3] and `time_offset_s`."""
        mount = Mount.from_angles(self.mount.position_m, *angles_rad)
        return [
            PosedCamera.from_body(self.intrinsics, mount, (0, 0, self.origin_height_m), world_from_body)
            for world_from_body in self.interpolate_attitudes(time_offset_s)
        ]

    @cached_property
    def _attitudes_rad(self) -> FloatArray:
        return np.array([observation.attitudes_rad for observation in self.observations])


@dataclass(frozen=True)
class ParameterEstimate:
    """An estimated value and its standard error, in degrees or seconds."""

    value: float
    sigma: float
    summary: str  # describes the data that the estimate is based on


@dataclass(frozen=True)
class EstimationFailure:
    """The reason why a parameter cannot be estimated from the data."""

    reason: str


EstimationResult = ParameterEstimate | EstimationFailure
