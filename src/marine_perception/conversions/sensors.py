"""Conversion of standard sensor messages. Fields are read by name, so messages from rclpy and from bags both work."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from marine_perception.conversions.static_transforms import StaticTransforms, from_quaternion_message
from marine_perception.errors import InputError
from marine_perception.geometry.camera import Intrinsics, Mount
from marine_perception.geometry.parameters import CameraParameters
from marine_perception.geometry.rotations import rotation_from_rpy, rpy_from_rotation
from marine_perception.navigation.ais import parse_position
from marine_perception.navigation.parameters import InsParameters
from marine_perception.navigation.reports import Attitude, Fix, GroundVelocity, Report, Unavailable

_ENU_FROM_NED = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
_FRD_FROM_FLU = np.diag([1.0, -1, -1])  # forward-right-down from forward-left-up
_MAX_ANGLE_VARIANCE_RAD2 = 10.0  # drivers mark an angle that they do not measure with a very large variance
_MIN_UPRIGHT_COSINE = 0.5  # a sensor's z axis counts as up within 60° of the body's
_MIN_SPEED_FOR_COURSE_MPS = 0.05
_MAX_VELOCITY_COMPONENT_MPS = 1000.0
# The variances of roll, pitch and yaw in a row-major covariance matrix.
_IMU_ANGLE_VARIANCES = slice(0, None, 4)  # 3x3
_POSE_ANGLE_VARIANCES = slice(21, None, 7)  # 6x6, after x, y and z


def get_header_stamp(message: Any) -> float | None:
    """Return the header stamp of `message` in seconds; None if it has no header or the stamp is zero."""
    header = getattr(message, "header", None)
    stamp = header.stamp.sec + header.stamp.nanosec * 1e-9 if header else 0.0
    return stamp if stamp > 0 else None


def get_nmea_text(message: Any) -> str:
    """Return the text of a nmea_msgs/Sentence or a std_msgs/String."""
    return str(message.sentence if hasattr(message, "sentence") else message.data)


def from_nav_sat_fix_message(
    message: Any, stamp: float, transforms: StaticTransforms | None = None, base_frame: str = ""
) -> Fix | Unavailable:
    """Convert a sensor_msgs/NavSatFix to a Fix at `stamp`, or to Unavailable if it has no valid position.

    `Fix.antenna_m` is set if `transforms` connects the message's frame to `base_frame`.
    """
    if message.status.status < 0:
        return Unavailable(stamp, "fix", f"the receiver has no fix (status {message.status.status})")
    longitude_deg = message.longitude - 360 if 180 < message.longitude <= 360 else message.longitude
    position = parse_position(message.latitude, longitude_deg)
    if not position:
        return Unavailable(stamp, "fix", "the position is (0, 0), NaN or out of range")
    variance_m2 = (float(message.position_covariance[0]) + float(message.position_covariance[4])) / 2
    has_variance = message.position_covariance_type and 0 < variance_m2 < math.inf
    body_from_antenna = transforms.lookup_transform(base_frame, message.header.frame_id) if transforms else None
    return Fix(
        stamp,
        **position,
        altitude_m=message.altitude if math.isfinite(message.altitude) else None,
        sigma_m=math.sqrt(variance_m2) if has_variance else None,
        frame_id=message.header.frame_id.lstrip("/"),
        antenna_m=None if body_from_antenna is None else tuple(body_from_antenna[:3, 3].tolist()),
    )


class InsReader:
    """Converts INS messages to the attitude of the body frame, using the axis convention and the mount in TF."""

    def __init__(self, parameters: InsParameters, transforms: StaticTransforms) -> None:
        self._base_frame = parameters.base_frame
        self._transforms = transforms
        self._is_ned = parameters.convention == "ned"
        heading_correction = rotation_from_rpy(0.0, 0.0, -math.radians(parameters.heading_offset_deg))
        self._enu_from_world = heading_correction @ _ENU_FROM_NED if self._is_ned else heading_correction

    def convert_message(self, message: Any, stamp: float) -> list[Report]:
        """Convert a sensor_msgs/Imu or a nav_msgs/Odometry to reports at `stamp`.

        The first report is an Attitude, or Unavailable. Odometry with a valid twist also gives a GroundVelocity.
        """
        if hasattr(message, "orientation"):
            variances_rad2 = message.orientation_covariance[_IMU_ANGLE_VARIANCES]
            enu_from_sensor = self._convert_orientation(message.orientation, variances_rad2)
            return [self._build_attitude(stamp, enu_from_sensor, message.header.frame_id)]
        variances_rad2 = message.pose.covariance[_POSE_ANGLE_VARIANCES]
        enu_from_sensor = self._convert_orientation(message.pose.pose.orientation, variances_rad2)
        reports = [self._build_attitude(stamp, enu_from_sensor, message.child_frame_id)]
        linear = message.twist.twist.linear
        velocity_mps = np.array([linear.x, linear.y, linear.z])  # in the child frame; all zeros if it is not set
        has_velocity = velocity_mps.any() and (np.abs(velocity_mps) < _MAX_VELOCITY_COMPONENT_MPS).all()
        if enu_from_sensor is not None and has_velocity:
            east_mps, north_mps, _ = enu_from_sensor @ velocity_mps
            speed_mps = math.hypot(east_mps, north_mps)
            course_deg = math.degrees(math.atan2(east_mps, north_mps)) % 360
            has_course = speed_mps > _MIN_SPEED_FOR_COURSE_MPS
            reports.append(GroundVelocity(stamp, speed_mps, course_deg if has_course else None))
        return reports

    def _convert_orientation(self, quaternion: Any, variances_rad2: Any) -> NDArray[np.float64] | None:
        """Return the rotation [3, 3] east-north-up from sensor, or None if the message marks it as not measured."""
        world_from_sensor = from_quaternion_message(quaternion)
        if world_from_sensor is None or variances_rad2[0] < 0 or max(variances_rad2) > _MAX_ANGLE_VARIANCE_RAD2:
            return None
        return self._enu_from_world @ world_from_sensor

    def _build_attitude(self, stamp: float, enu_from_sensor: NDArray[np.float64] | None, sensor_frame: str) -> Report:
        if enu_from_sensor is None:
            return Unavailable(stamp, "attitude", "the INS message has no valid orientation")
        transform = self._transforms.lookup_transform(sensor_frame, self._base_frame)
        sensor_from_body = np.eye(3) if transform is None else transform[:3, :3]
        # A NED sensor has z down. A TF frame with z up therefore describes its housing, not its measurement axes.
        if self._is_ned and sensor_from_body[2, 2] > _MIN_UPRIGHT_COSINE:
            sensor_from_body = _FRD_FROM_FLU @ sensor_from_body
        roll_rad, pitch_rad, yaw_rad = rpy_from_rotation(enu_from_sensor @ sensor_from_body)
        return Attitude(stamp, roll_rad, pitch_rad, yaw_rad)


class CameraSetup(NamedTuple):
    """The arguments of `Fusion.set_camera` that follow the camera name."""

    intrinsics: Intrinsics | None
    mount: Mount | None
    error_message: str


def build_camera_setup(
    camera_info: Any | None,
    camera_frame: str,
    transforms: StaticTransforms,
    base_frame: str,
    parameters: CameraParameters,
    rectified: bool = False,
) -> CameraSetup:
    """Read the intrinsics from `camera_info` and the mount from `transforms`, except what `parameters` override.

    An empty `camera_frame` defaults to the frame of `camera_info`. Set `rectified` if the images are rectified.
    An invalid calibration or a missing transform is returned in `error_message`.
    """
    intrinsics = None
    mount = None
    try:
        if camera_info is not None and not parameters.overrides_intrinsics:
            intrinsics = from_camera_info_message(camera_info, rectified)
        if parameters.build_mount() is None:
            camera_frame = camera_frame or (camera_info.header.frame_id if camera_info is not None else "")
            body_from_optical = transforms.lookup_transform(base_frame, camera_frame)
            if body_from_optical is None:
                raise InputError(
                    f"no static transform from {base_frame!r} to the camera's frame {camera_frame!r}; publish it, "
                    "or set the camera's height_m and angles"
                )
            mount = Mount(body_from_optical[:3, 3], body_from_optical[:3, :3])
    except InputError as error:
        return CameraSetup(intrinsics, mount, str(error))
    return CameraSetup(intrinsics, mount, "")


def from_camera_info_message(message: Any, rectified: bool = False) -> Intrinsics:
    """Convert a sensor_msgs/CameraInfo to the intrinsics of its images, after the region of interest and binning.

    If `rectified`, uses the projection matrix and no distortion. Raises InputError if the calibration is invalid.
    """
    is_ros1 = hasattr(message, "K")
    if rectified:
        projection_matrix = message.P if is_ros1 else message.p  # 3x4, row-major
        fx, cx, fy, cy = (float(projection_matrix[index]) for index in (0, 2, 5, 6))
        distortion: tuple[float, ...] = ()
    else:
        camera_matrix = message.K if is_ros1 else message.k  # 3x3, row-major
        fx, cx, fy, cy = (float(camera_matrix[index]) for index in (0, 2, 4, 5))
        distortion = tuple(map(float, message.D if is_ros1 else message.d))
    has_distortion_model = not rectified and (message.distortion_model or any(distortion))
    binning_x = max(message.binning_x, 1)
    binning_y = max(message.binning_y, 1)
    return Intrinsics(
        width=(message.roi.width or message.width) // binning_x,
        height=(message.roi.height or message.height) // binning_y,
        fx=fx / binning_x,
        fy=fy / binning_y,
        cx=(cx - message.roi.x_offset + 0.5) / binning_x - 0.5,
        cy=(cy - message.roi.y_offset + 0.5) / binning_y - 0.5,
        model=message.distortion_model if has_distortion_model else "plumb_bob",
        distortion=distortion,
    )
