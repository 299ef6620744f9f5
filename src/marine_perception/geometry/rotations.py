"""Rotations and angles, following REP 103.

Rotations are matrices [3, 3]. Roll, pitch and yaw (RPY) turn about the fixed x, y and z axes, in that order, so the
matrix is Rz(yaw) Ry(pitch) Rx(roll). Quaternions are x, y, z, w.

The conversions are SciPy's, except those that run for every INS sample, camera frame or fusion step. For a single
rotation, the call overhead of `scipy.spatial.transform.Rotation` is about ten times the cost of the arithmetic or more,
so those use the closed form or `cv2.Rodrigues`. The tests compare each of them with SciPy.
"""

import math
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

Angles = TypeVar("Angles", float, NDArray[np.float64])

# From a camera's optical frame (x right, y down, z forward) to its body frame (x forward, y left, z up).
BODY_FROM_OPTICAL = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


def wrap_angle(angle_rad: Angles) -> Angles:
    """Wrap `angle_rad` to [-π, π)."""
    return (angle_rad + math.pi) % math.tau - math.pi


def yaw_to_compass(yaw_rad: Angles) -> Angles:
    """Convert radians counterclockwise from east to degrees clockwise from north, in [0, 360)."""
    return (90 - yaw_rad * (180 / math.pi)) % 360 % 360  # the first modulo rounds a tiny negative angle up to 360


def compass_to_yaw(compass_deg: Angles) -> Angles:
    """Convert degrees clockwise from north to radians counterclockwise from east."""
    return (90 - compass_deg) * (math.pi / 180)


def rotation_from_rpy(roll_rad: float, pitch_rad: float, yaw_rad: float) -> NDArray[np.float64]:
    """Return the rotation matrix [3, 3] Rz(yaw) Ry(pitch) Rx(roll)."""
    sr, cr = math.sin(roll_rad), math.cos(roll_rad)
    sp, cp = math.sin(pitch_rad), math.cos(pitch_rad)
    sy, cy = math.sin(yaw_rad), math.cos(yaw_rad)
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
            [-sp, cp * sr, cp * cr],
        ]
    )


def rotations_from_rpy(rpy_rad: ArrayLike) -> NDArray[np.float64]:
    """Return the rotation matrices [N, 3, 3] of `rpy_rad` [N, 3], whose columns are roll, pitch and yaw."""
    return Rotation.from_euler("xyz", rpy_rad).as_matrix()


def quaternion_from_rotation(rotation: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the unit quaternion [4] x, y, z, w of the matrix `rotation` [3, 3]."""
    return Rotation.from_matrix(rotation).as_quat()


def quaternions_from_yaw(yaw_rad: ArrayLike) -> NDArray[np.float64]:
    """Return the unit quaternions [N, 4] x, y, z, w of rotations about the z axis by `yaw_rad` [N]."""
    return Rotation.from_rotvec(np.outer(np.asarray(yaw_rad), np.array([0.0, 0.0, 1.0]))).as_quat()


def rotation_from_quaternion(x: float, y: float, z: float, w: float) -> NDArray[np.float64]:
    """Return the rotation matrix [3, 3] of a non-zero quaternion, which need not be normalized."""
    scale = 2 / (x * x + y * y + z * z + w * w)
    return np.array(
        [
            [1 - scale * (y * y + z * z), scale * (x * y - z * w), scale * (x * z + y * w)],
            [scale * (x * y + z * w), 1 - scale * (x * x + z * z), scale * (y * z - x * w)],
            [scale * (x * z - y * w), scale * (y * z + x * w), 1 - scale * (x * x + y * y)],
        ]
    )


def rpy_from_rotation(rotation: NDArray[np.float64]) -> tuple[float, float, float]:
    """Return the roll, pitch and yaw, in radians, of the matrix `rotation` [3, 3]."""
    roll_rad = math.atan2(rotation[2, 1], rotation[2, 2])
    pitch_rad = math.atan2(-rotation[2, 0], math.hypot(rotation[2, 1], rotation[2, 2]))
    yaw_rad = math.atan2(rotation[1, 0], rotation[0, 0])
    return roll_rad, pitch_rad, yaw_rad


def rotation_from_rotvec(rotvec_rad: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the rotation matrix [3, 3] of the rotation vector `rotvec_rad` [3], the unit axis times the angle."""
    return np.asarray(cv2.Rodrigues(rotvec_rad)[0], np.float64)


def rotvec_from_rotation(rotation: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the rotation vector [3], the unit axis times the angle in radians, of the matrix `rotation` [3, 3]."""
    return np.asarray(cv2.Rodrigues(rotation)[0][:, 0], np.float64)
