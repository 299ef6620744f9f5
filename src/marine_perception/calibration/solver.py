"""Joint calibration. The horizon fit and the yaw fit depend weakly on each other, so they alternate."""

import math
from dataclasses import dataclass

import numpy as np

from marine_perception.calibration.horizon_fit import fit_horizon
from marine_perception.calibration.observations import CalibrationData, EstimationResult, ParameterEstimate
from marine_perception.calibration.yaw_fit import fit_yaw
from marine_perception.geometry.camera import Mount
from marine_perception.geometry.geodesy import FloatArray
from marine_perception.geometry.rotations import BODY_FROM_OPTICAL, rpy_from_rotation

_ITERATION_COUNT = 2


@dataclass(frozen=True)
class Calibration:
    """The estimates for one camera, and the mount angles and time offset that result from them."""

    estimates: dict[str, EstimationResult]  # by camera parameter name
    angles_rad: FloatArray  # roll, pitch and yaw; an angle whose estimation failed keeps its initial value
    time_offset_s: float  # in addition to the offset that was already applied to the stamps


def compute_mount_angles_rad(mount: Mount) -> FloatArray:
    """Return the roll, pitch and yaw [3] of `mount`, in the convention of `Mount.from_angles`."""
    return np.array(rpy_from_rotation(mount.rotation @ BODY_FROM_OPTICAL.T))


def solve_calibration(data: CalibrationData) -> Calibration:
    """Estimate the mount's roll, pitch and yaw and the time offset, starting from `data.mount`."""
    initial_angles_rad = compute_mount_angles_rad(data.mount)
    initial_roll_rad, initial_pitch_rad, initial_yaw_rad = initial_angles_rad
    calibration = Calibration({}, initial_angles_rad, 0.0)
    for _ in range(_ITERATION_COUNT):
        horizon_fit = fit_horizon(data, calibration.angles_rad)
        roll_rad = _get_angle_rad(horizon_fit.roll_deg, initial_roll_rad)
        pitch_rad = _get_angle_rad(horizon_fit.pitch_deg, initial_pitch_rad)
        offset_estimate = horizon_fit.time_offset_s
        time_offset_s = offset_estimate.value if isinstance(offset_estimate, ParameterEstimate) else 0.0
        yaw_estimate = fit_yaw(data, np.array([roll_rad, pitch_rad, initial_yaw_rad]), time_offset_s)
        yaw_rad = _get_angle_rad(yaw_estimate, initial_yaw_rad)
        estimates = {
            "roll_deg": horizon_fit.roll_deg,
            "pitch_deg": horizon_fit.pitch_deg,
            "yaw_deg": yaw_estimate,
            "time_offset_s": offset_estimate,
        }
        calibration = Calibration(estimates, np.array([roll_rad, pitch_rad, yaw_rad]), time_offset_s)
    return calibration


def _get_angle_rad(estimate_deg: EstimationResult, default_rad: float) -> float:
    return math.radians(estimate_deg.value) if isinstance(estimate_deg, ParameterEstimate) else default_rad
