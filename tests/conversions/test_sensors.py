import math
from types import SimpleNamespace as Message

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from marine_perception.conversions.sensors import (
    InsReader,
    build_camera_setup,
    from_camera_info_message,
    from_nav_sat_fix_message,
)
from marine_perception.conversions.static_transforms import StaticTransforms
from marine_perception.geometry.parameters import CameraParameters
from marine_perception.navigation.parameters import InsParameters
from marine_perception.navigation.reports import Fix, Unavailable

NAN = math.nan


def build_quaternion(roll=0, pitch=0, yaw=0):
    x, y, z, w = Rotation.from_euler("xyz", [roll, pitch, yaw], degrees=True).as_quat()
    return Message(x=x, y=y, z=z, w=w)


def build_nav_sat_fix(latitude=50.0, longitude=-1.0, altitude=3.0, status=0):
    return Message(
        header=Message(frame_id="gnss"),
        status=Message(status=status),
        latitude=latitude,
        longitude=longitude,
        altitude=altitude,
        position_covariance=np.eye(3).ravel() * 4,
        position_covariance_type=2,
    )


def build_imu(orientation, variance=0.0):
    return Message(header=Message(frame_id="imu"), orientation=orientation, orientation_covariance=[variance] + [0] * 8)


def build_transforms(*links):
    """Build a TF tree from tuples of parent frame, child frame, translation, and roll, pitch and yaw in degrees."""
    transforms = StaticTransforms()
    for parent, child, (x, y, z), angles in links:
        transform = Message(translation=Message(x=x, y=y, z=z), rotation=build_quaternion(*angles))
        transforms.add_message(
            Message(transforms=[Message(header=Message(frame_id=parent), child_frame_id=child, transform=transform)])
        )
    return transforms


def build_camera_info(**overrides):
    fields = {
        "header": Message(frame_id="optical"),
        "width": 1920,
        "height": 1080,
        "distortion_model": "plumb_bob",
        "d": [0.1, 0, 0, 0, 0],
        "k": [1000, 0, 959.5, 0, 1000, 539.5, 0, 0, 1],
        "p": [900, 0, 950, 0, 0, 900, 530, 0, 0, 0, 1, 0],
        "binning_x": 0,
        "binning_y": 0,
        "roi": Message(x_offset=0, y_offset=0, width=0, height=0),
    }
    return Message(**fields | overrides)


def build_setup(camera_frame, **parameters):
    transforms = build_transforms(
        ("base_link", "body", (1, 0, 2), (0, 0, 90)), ("/body", "optical", (1, 0, 0), (-90, 0, -90))
    )
    return build_camera_setup(
        build_camera_info(), camera_frame, transforms, "base_link", CameraParameters(**parameters)
    )


def convert_to_roll_pitch_heading_deg(message, transforms=None, **parameters):
    (attitude,) = InsReader(InsParameters(**parameters), transforms or build_transforms()).convert_message(message, 0)
    roll, pitch, yaw = np.degrees([attitude.roll_rad, attitude.pitch_rad, attitude.yaw_rad])
    return roll, pitch, round(90 - yaw, 6) % 360


@pytest.mark.parametrize(
    "message",
    [
        build_nav_sat_fix(NAN, NAN, NAN, -1),
        build_nav_sat_fix(status=-2),
        build_nav_sat_fix(0, 0),
        build_nav_sat_fix(NAN),
        build_nav_sat_fix(91),
    ],
)
def test_from_nav_sat_fix_message_invalid_fix_returns_unavailable(message):
    assert isinstance(from_nav_sat_fix_message(message, 1), Unavailable)


def test_from_nav_sat_fix_message_nan_altitude_returns_fix():
    assert from_nav_sat_fix_message(build_nav_sat_fix(altitude=NAN), 1) == Fix(1, 50, -1, None, 2, "gnss")


def test_from_nav_sat_fix_message_with_transform_sets_antenna_position():
    transforms = build_transforms(("base_link", "gnss", (-4, 0, 6), ()))
    assert from_nav_sat_fix_message(build_nav_sat_fix(), 1, transforms, "base_link").antenna_m == (-4, 0, 6)


@pytest.mark.parametrize(
    "message",
    [
        build_imu(Message(x=0, y=0, z=0, w=0)),
        build_imu(build_quaternion(), -1),
        build_imu(Message(x=NAN, y=0, z=0, w=1)),
    ],
)
def test_ins_reader_missing_orientation_returns_unavailable(message):
    (report,) = InsReader(InsParameters(), build_transforms()).convert_message(message, 1)
    assert (type(report), report.quantity) == (Unavailable, "attitude")


@pytest.mark.parametrize("heading", [0, 45, 90, 225])
def test_ins_reader_each_convention_returns_true_heading(heading):
    expected = pytest.approx((10, -3, heading))  # starboard down, bow up
    assert convert_to_roll_pitch_heading_deg(build_imu(build_quaternion(10, -3, 90 - heading))) == expected
    ned_message = build_imu(build_quaternion(10, 3, heading))
    assert convert_to_roll_pitch_heading_deg(ned_message, convention="ned") == expected
    assert (
        convert_to_roll_pitch_heading_deg(
            ned_message, build_transforms(("base_link", "imu", (0, 0, 0), (180, 0, 0))), convention="ned"
        )
        == expected
    )


def test_ins_reader_rotated_mount_returns_body_attitude():
    transforms = build_transforms(("base_link", "imu", (1, 0, 0), (0, 0, 90)))
    # Own ship heads east with its starboard side down, so a sensor whose x axis points to port measures a pitch up.
    assert convert_to_roll_pitch_heading_deg(build_imu(build_quaternion(0, -10, 90)), transforms) == pytest.approx(
        (10, 0, 90)
    )


def test_ins_reader_heading_offset_is_added_to_heading():
    assert convert_to_roll_pitch_heading_deg(build_imu(build_quaternion()), heading_offset_deg=5) == pytest.approx(
        (0, 0, 95)
    )


def test_ins_reader_odometry_twist_is_rotated_from_child_frame():
    pose = Message(pose=Message(orientation=build_quaternion(yaw=90)), covariance=np.zeros(36))
    twist = Message(twist=Message(linear=Message(x=3.0, y=-3.0, z=0.0)))
    _, velocity = InsReader(InsParameters(), build_transforms()).convert_message(
        Message(pose=pose, twist=twist, child_frame_id=""), 1
    )
    assert (velocity.speed_mps, velocity.course_deg) == pytest.approx((math.hypot(3, 3), 45))


@pytest.mark.parametrize("camera_frame", ["optical", ""], ids=["explicit_frame", "camera_info_frame"])
def test_build_camera_setup_chained_transforms_returns_mount(camera_frame):
    mount = build_setup(camera_frame).mount
    assert mount.position_m == pytest.approx([1, 1, 2])
    assert mount.rotation[:, 2] == pytest.approx([0, 1, 0])


@pytest.mark.parametrize(("camera_frame", "expected_message"), [("body", "body frame"), ("missing", "'missing'")])
def test_build_camera_setup_invalid_frame_returns_error(camera_frame, expected_message):
    setup = build_setup(camera_frame)
    assert setup.mount is None
    assert expected_message in setup.error_message


def test_build_camera_setup_mount_parameters_need_no_transform():
    assert build_setup("missing", height_m=2).error_message == ""


def test_build_camera_setup_principal_point_parameter_overrides_camera_info():
    setup = build_setup("optical", fx_px=1000, cx_px=955)
    assert (setup.intrinsics, setup.error_message) == (None, "")
    assert setup.mount.position_m == pytest.approx([1, 1, 2])


def test_lookup_transform_with_cycle_returns_none():
    transforms = build_transforms(("a", "b", (0, 0, 0), ()), ("b", "a", (0, 0, 0), ()))
    assert transforms.lookup_transform("base_link", "a") is None


def test_from_camera_info_message_applies_roi_and_binning():
    roi = Message(x_offset=320, y_offset=0, width=1280, height=0)
    intrinsics = from_camera_info_message(build_camera_info(binning_x=2, binning_y=2, roi=roi))
    assert (intrinsics.width, intrinsics.height) == (640, 540)
    assert (intrinsics.fx, intrinsics.cx, intrinsics.cy) == (500, 319.5, 269.5)


def test_from_camera_info_message_rectified_uses_projection_matrix():
    intrinsics = from_camera_info_message(build_camera_info(), rectified=True)
    assert (intrinsics.fx, intrinsics.cx, intrinsics.distortion) == (900, 950, ())
