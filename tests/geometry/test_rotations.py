import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from marine_perception.geometry import rotations

deterministic = settings(max_examples=60, derandomize=True, deadline=None)
rpy_angles = st.tuples(st.floats(-3, 3), st.floats(-1.5, 1.5), st.floats(-3, 3))


def test_rotation_from_rpy_applies_roll_before_yaw():
    rotation = rotations.rotation_from_rpy(math.pi / 2, 0, math.pi / 2)
    assert rotation == pytest.approx(np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]]))


@deterministic
@given(rpy_angles)
def test_rotation_from_rpy_matches_scipy(rpy_rad):
    expected = Rotation.from_euler("xyz", rpy_rad).as_matrix()
    assert rotations.rotation_from_rpy(*rpy_rad) == pytest.approx(expected, abs=1e-12)
    assert rotations.rotations_from_rpy([rpy_rad])[0] == pytest.approx(expected, abs=1e-12)


@deterministic
@given(rpy_angles)
def test_rpy_from_rotation_inverts_rotation_from_rpy(rpy_rad):
    assert rotations.rpy_from_rotation(rotations.rotation_from_rpy(*rpy_rad)) == pytest.approx(rpy_rad, abs=1e-9)


@deterministic
@given(rpy_angles, st.floats(0.9, 1.1))
def test_rotation_from_quaternion_any_norm_matches_scipy(rpy_rad, norm):
    expected = Rotation.from_euler("xyz", rpy_rad)
    rotation = rotations.rotation_from_quaternion(*expected.as_quat() * norm)
    assert rotation == pytest.approx(expected.as_matrix(), abs=1e-12)


@deterministic
@given(st.tuples(*[st.floats(-1.7, 1.7)] * 3))
def test_rotvec_conversions_match_scipy(rotvec_rad):
    expected = Rotation.from_rotvec(rotvec_rad).as_matrix()
    assert rotations.rotation_from_rotvec(np.array(rotvec_rad)) == pytest.approx(expected, abs=1e-12)
    # OpenCV returns zero for an angle below 1e-5 rad.
    assert rotations.rotvec_from_rotation(expected) == pytest.approx(rotvec_rad, abs=1e-5)
