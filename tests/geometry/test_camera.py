import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marine_perception.errors import InputError
from marine_perception.geometry.camera import Intrinsics, Mount, PosedCamera
from marine_perception.geometry.rotations import rotation_from_rpy

DISTORTED_INTRINSICS = [
    Intrinsics(1920, 1080, 600, 610, 950, 545, "plumb_bob", (-0.12, 0.015, 0.001, -0.001, 0)),
    Intrinsics(1920, 1080, 600, 610, 950, 545, "rational_polynomial", (0.4, 0.02, 0.001, 0, 0, 0.6, 0.08, 0.001)),
    Intrinsics(1920, 1080, 600, 610, 950, 545, "equidistant", (-0.03, 0.004, -0.001, 0.0002)),
]
PINHOLE_INTRINSICS = Intrinsics.from_field_of_view(1920, 1080, 90)
deterministic = settings(max_examples=60, derandomize=True, deadline=None)
tilt_angles = st.floats(-0.3, 0.3)
tilt_errors = st.floats(-0.03, 0.03)


def create_camera(intrinsics, roll_rad, pitch_rad):
    return PosedCamera.from_body(intrinsics, Mount.from_angles((0, 0, 0), roll_rad, pitch_rad), (0, 0, 4), np.eye(3))


@pytest.mark.parametrize("intrinsics", DISTORTED_INTRINSICS, ids=lambda intrinsics: intrinsics.model)
def test_intrinsics_each_distortion_model_matches_opencv(intrinsics):
    ray = np.array([[[math.sin(math.radians(60)), 0.1, math.cos(math.radians(60))]]])
    camera_matrix = np.array([[600.0, 0, 950], [0, 610, 545], [0, 0, 1]])
    project_points = cv2.fisheye.projectPoints if intrinsics.model == "equidistant" else cv2.projectPoints
    opencv_pixels, _ = project_points(ray, np.zeros(3), np.zeros(3), camera_matrix, np.array(intrinsics.distortion))
    expected_pixel = opencv_pixels[0, 0] + 0.5
    x, _, z = intrinsics.unproject_pixels(expected_pixel)
    assert math.degrees(math.atan2(x, z)) == pytest.approx(60, abs=0.001)
    assert intrinsics.project_rays(ray)[0, 0] == pytest.approx(expected_pixel, abs=1e-6)


def test_intrinsics_equidistant_ray_beyond_90_degrees_round_trips():
    intrinsics = DISTORTED_INTRINSICS[2]
    ray = [math.sin(math.radians(95)), 0, math.cos(math.radians(95))]
    assert intrinsics.unproject_pixels(intrinsics.project_rays(ray)) == pytest.approx(ray, abs=1e-9)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ((1920, 1080, 600, 600, 960, 540, "double_sphere"), "unknown distortion model"),
        ((1920, 1080, 0, 0, 0, 0), "not calibrated"),
        ((1920, 1080, math.nan, 600, 960, 540), "finite"),
        ((1920, 1080, 600, 600, 960, 540, "equidistant", (0.1,) * 5), "coefficients"),
    ],
)
def test_intrinsics_invalid_arguments_raise(arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Intrinsics(*arguments)


def test_mount_body_frame_rotation_raises():
    with pytest.raises(InputError, match="body frame"):
        Mount(np.array([0, 0, 3.0]), rotation_from_rpy(0, 0.1, 1.0))


def test_resize_preserves_rays():
    intrinsics = DISTORTED_INTRINSICS[0]
    expected_ray = intrinsics.unproject_pixels([200, 100])
    assert intrinsics.resize(960, 540).unproject_pixels([100, 50]) == pytest.approx(expected_ray, abs=1e-6)


def test_project_rays_outside_monotonic_domain_returns_nan():
    intrinsics = Intrinsics(1920, 1080, 1000, 1000, 960, 540, distortion=(-0.3,))
    assert np.isnan(intrinsics.project_rays([1.8, 0, 1])).all()


def test_from_body_with_roll_rotates_mount_position():
    body_rotation = rotation_from_rpy(math.radians(30), 0, 0)
    camera = PosedCamera.from_body(PINHOLE_INTRINSICS, Mount.from_angles((0, 0, 10)), (0, 0, 0), body_rotation)
    assert camera.position_m == pytest.approx([0, -5, 8.660], abs=1e-3)


@deterministic
@given(
    intrinsics=st.sampled_from(DISTORTED_INTRINSICS),
    rpy_rad=st.tuples(tilt_angles, tilt_angles, st.floats(-4, 4)),
    range_m=st.floats(15, 4000),
    bearing_rad=st.floats(-0.7, 0.7),
)
def test_intersect_sea_surface_inverts_projection(intrinsics, rpy_rad, range_m, bearing_rad):
    camera = PosedCamera.from_body(intrinsics, Mount.from_angles((2, 1, 5)), (10, 20, 0), rotation_from_rpy(*rpy_rad))
    azimuth_rad = rpy_rad[2] + bearing_rad
    point_m = [10 + range_m * math.cos(azimuth_rad), 20 + range_m * math.sin(azimuth_rad)]
    assert camera.intersect_sea_surface(camera.project([*point_m, 0])) == pytest.approx(point_m, abs=1e-3 * range_m)


@deterministic
@given(st.sampled_from([PINHOLE_INTRINSICS, *DISTORTED_INTRINSICS]), tilt_angles, tilt_angles, tilt_errors, tilt_errors)
def test_align_to_horizon_removes_tilt_error(intrinsics, roll_rad, pitch_rad, roll_error_rad, pitch_error_rad):
    true_camera = create_camera(intrinsics, roll_rad, pitch_rad)
    perturbed_camera = create_camera(intrinsics, roll_rad + roll_error_rad, pitch_rad + pitch_error_rad)
    aligned_camera, _ = perturbed_camera.align_to_horizon(true_camera.predict_horizon())
    residual_rad = np.linalg.norm(aligned_camera.rotation[2] - true_camera.rotation[2])
    assert residual_rad <= 0.03 * math.hypot(roll_error_rad, pitch_error_rad) + 1e-9
