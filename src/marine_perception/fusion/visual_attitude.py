"""Estimate own ship's attitude from one camera's frames, for use without a heading sensor or an IMU.

Optical flow of the distant background acts as a gyroscope. The visible horizon, or else the far edge of the water,
corrects roll and pitch. Yaw has no absolute reference: it starts at 0 and drifts.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from marine_perception.geometry.camera import PosedCamera
from marine_perception.geometry.geodesy import FloatArray
from marine_perception.geometry.rotations import rotation_from_rpy, rpy_from_rotation
from marine_perception.vision.horizon import estimate_water_boundary
from marine_perception.vision.results import FrameResult, Horizon

HORIZON_SIGMA_FRACTION = 0.0012  # of the frame width
UNKNOWN_TILT_SIGMA_RAD = math.radians(4)

# The range of the shore is unknown. Its inverse has this mean and standard deviation: 500 m, from 250 m to infinity.
_SHORE_INVERSE_RANGE_PER_M = 1 / 500
_SHORE_SIGMA_FRACTION = 0.003  # of the frame width: one row of a scene mask with 320 columns
_SHORE_TIME_CONSTANT_S = 0.5
_LEVELING_TIME_CONSTANT_S = 5.0  # without a reference line, roll and pitch decay to 0
_MAX_FLOW_PERIOD_S = 1.0  # over a longer period, results were probably dropped and the flow covers only a part of it
_MIN_FLOW_POINT_COUNT = 3

# Random walk of the yaw error. Both values are assumptions.
_MEASURED_YAW_NOISE_RAD_PER_SQRT_S = math.radians(0.15)
_UNMEASURED_YAW_NOISE_RAD_PER_SQRT_S = math.radians(2.0)
_UNMEASURED_FRACTION_TIME_CONSTANT_S = 5.0


@dataclass(frozen=True, slots=True)
class VisualAttitude:
    """The attitude at one frame, in a level frame whose x axis is the bow's direction at the first frame."""

    rotation: FloatArray  # [3, 3] level frame from body
    yaw_rad: float
    yaw_variance_increment_rad2: float  # the growth of the yaw error since the previous frame
    unmeasured_yaw_fraction: float  # of the last few seconds, without optical flow
    tilt_bias_sigma_rad: float
    tilt_noise_sigma_rad: float
    has_tilt: bool  # the horizon or the far edge of the water is visible


class VisualAttitudeEstimator:
    """Attitude from the consecutive frames of one camera."""

    def __init__(self) -> None:
        self._rotation: FloatArray = np.eye(3)
        self._stamp = -math.inf
        self._unmeasured_yaw_fraction = 1.0
        self._averaging_weight = 0.0

    def update(self, frame: FrameResult, stamp: float, level_camera: PosedCamera) -> VisualAttitude:
        """Return the attitude at `frame`, captured at `stamp` (seconds). `level_camera` is posed at zero attitude."""
        intrinsics = level_camera.intrinsics
        body_from_optical = level_camera.rotation
        elapsed_s = 0.0 if self._stamp == -math.inf else max(stamp - self._stamp, 0.0)
        self._stamp = max(self._stamp, stamp)
        has_flow = 0 < elapsed_s <= _MAX_FLOW_PERIOD_S and len(frame.background_flow) >= _MIN_FLOW_POINT_COUNT
        if has_flow:
            optical_rays = intrinsics.unproject_pixels(frame.background_flow).swapaxes(0, 1)
            previous_rays, rays = optical_rays @ body_from_optical.T
            self._rotation = self._rotation @ Rotation.align_vectors(previous_rays, rays)[0].as_matrix()
        yaw_rad = rpy_from_rotation(self._rotation)[2]
        self._update_unmeasured_fraction(elapsed_s, has_flow)

        bias_sigma_rad = HORIZON_SIGMA_FRACTION * frame.width / intrinsics.fy
        noise_sigma_rad = bias_sigma_rad
        if frame.horizon:
            line: Horizon | None = frame.horizon
            time_constant_s = 0.0
        elif frame.scene is not None and (shore := estimate_water_boundary(frame.scene, frame.height)):
            shore_depression_rad = level_camera.height_m * _SHORE_INVERSE_RANGE_PER_M
            offset_px = math.copysign(shore_depression_rad * intrinsics.fy, body_from_optical[2, 1])
            line = shore[0] + offset_px, shore[1] + offset_px
            time_constant_s = _SHORE_TIME_CONSTANT_S
            noise_sigma_rad = _SHORE_SIGMA_FRACTION * frame.width / intrinsics.fy
            bias_sigma_rad = math.hypot(noise_sigma_rad, shore_depression_rad)
        else:
            line = None
            time_constant_s = _LEVELING_TIME_CONSTANT_S
            noise_sigma_rad = UNKNOWN_TILT_SIGMA_RAD

        measured_tilt_rad = np.zeros(2)
        if line:
            aligned_camera = level_camera.align_to_horizon(line)[0]
            measured_tilt_rad = np.array(rpy_from_rotation(aligned_camera.rotation @ body_from_optical.T)[:2])
        predicted_tilt_rad = np.array(rpy_from_rotation(self._rotation)[:2])
        gain = -math.expm1(-elapsed_s / time_constant_s) if has_flow and time_constant_s else 1.0
        roll_rad, pitch_rad = predicted_tilt_rad + gain * (measured_tilt_rad - predicted_tilt_rad)
        self._rotation = rotation_from_rpy(roll_rad, pitch_rad, yaw_rad)

        yaw_noise = _MEASURED_YAW_NOISE_RAD_PER_SQRT_S if has_flow else _UNMEASURED_YAW_NOISE_RAD_PER_SQRT_S
        return VisualAttitude(
            rotation=self._rotation,
            yaw_rad=yaw_rad,
            yaw_variance_increment_rad2=yaw_noise**2 * elapsed_s,
            unmeasured_yaw_fraction=self._unmeasured_yaw_fraction,
            tilt_bias_sigma_rad=bias_sigma_rad,
            tilt_noise_sigma_rad=noise_sigma_rad,
            has_tilt=line is not None,
        )

    def _update_unmeasured_fraction(self, elapsed_s: float, has_flow: bool) -> None:
        """Update an exponential moving average that is normalized for its start."""
        if not elapsed_s:
            return
        gain = -math.expm1(-elapsed_s / _UNMEASURED_FRACTION_TIME_CONSTANT_S)
        self._averaging_weight += gain * (1 - self._averaging_weight)
        sample = 0.0 if has_flow else 1.0
        self._unmeasured_yaw_fraction += gain / self._averaging_weight * (sample - self._unmeasured_yaw_fraction)
