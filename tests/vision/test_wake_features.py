import math

import numpy as np
import pytest

from marine_perception.vision.results import Detection
from marine_perception.vision.wake_features import compute_shape_moments, compute_wake_cues, pair_wakes
from marine_perception.vision.wakes import build_wakes


def create_rectangle(x, y, length, width, degrees=0):
    rotation = np.exp(1j * math.radians(degrees))
    corners = complex(x, y) + rotation * np.array([-1 - 1j * width / length, 1 - 1j * width / length]) * length / 2
    corners = np.concatenate([corners, 2 * complex(x, y) - corners])
    return (np.column_stack([corners.real, corners.imag]),)


def test_wake_cues_two_rectangles_match_analytic_values():
    cues = compute_wake_cues(create_rectangle(0, 0, 40, 4), create_rectangle(30, 40, 10, 2, degrees=20), y_down=False)
    assert (cues.length, cues.area, cues.centroid_offset) == pytest.approx((40, 160, 50))
    assert math.degrees(cues.axis_deviation_rad) == pytest.approx(20)
    assert compute_shape_moments(create_rectangle(0, 0, 40, 4)).elongation == pytest.approx(
        (40**2 - 4**2) / (40**2 + 4**2)
    )


def test_axis_deviation_wraps_at_half_turn_with_sign_of_plane():
    wake, hull = create_rectangle(0, 0, 40, 4, degrees=89), create_rectangle(0, 30, 10, 2, degrees=-89)
    assert math.degrees(compute_wake_cues(wake, hull, y_down=False).axis_deviation_rad) == pytest.approx(2, abs=1e-3)
    assert math.degrees(compute_wake_cues(wake, hull, y_down=True).axis_deviation_rad) == pytest.approx(-2, abs=1e-3)


def test_wake_cues_round_or_missing_hull_are_none():
    assert (
        compute_wake_cues(
            create_rectangle(0, 0, 40, 4), create_rectangle(30, 0, 10, 9), y_down=False
        ).axis_deviation_rad
        is None
    )
    assert compute_wake_cues(create_rectangle(0, 0, 40, 4), None, y_down=False).centroid_offset is None


def test_wake_cues_waterline_far_from_origin_has_axis():
    waterline = (np.array([[0, 0], [3, 3], [9, 9]]) + 1e6,)
    cues = compute_wake_cues(create_rectangle(1e6 - 20, 1e6, 40, 4), waterline, y_down=False)
    assert (cues.area, math.degrees(cues.axis_deviation_rad)) == pytest.approx((160, 45))


def test_pair_wakes_is_one_to_one_within_gate():
    hulls = [create_rectangle(0, 0, 20, 6), create_rectangle(200, 0, 20, 6)]
    wakes = [
        create_rectangle(-36, 0, 40, 4),
        create_rectangle(-31, 0, 40, 4),
        create_rectangle(155, 0, 40, 4),
    ]  # gaps of 6, 1 and 15
    assert pair_wakes(wakes, hulls, np.ones((3, 2))) == [None, 0, None]


def test_build_wakes_selects_highest_scoring_ship():
    detections = [Detection("buoy", 0.9, (0, 0, 10, 10)), *(Detection("ship", s, (0, 0, 20, 10)) for s in (0.1, 0.8))]
    (wake,) = build_wakes([(0.7, create_rectangle(-20, 8, 40, 4))], detections)
    assert wake.ship == 2
