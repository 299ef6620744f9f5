import math

import numpy as np
import pytest

from marine_perception.geometry import sea_surface


def test_depression_to_range_with_pitch_error_matches_documented_interval():
    depression = sea_surface.range_to_depression(300.0, height_m=2.0)
    pitch_error_rad = math.radians(0.1)
    ranges_m = sea_surface.depression_to_range([depression + pitch_error_rad, depression - pitch_error_rad], 2.0)
    assert ranges_m == pytest.approx([238, 406], abs=1.5)


def test_compute_horizon_range_matches_nautical_tables():
    expected_nautical_miles = 2.07 * math.sqrt(9.0)
    assert sea_surface.compute_horizon_range_m(9.0) / 1852 == pytest.approx(expected_nautical_miles, rel=0.01)


def test_depression_to_range_above_horizon_returns_nan():
    assert np.isnan(sea_surface.depression_to_range(0.99 * sea_surface.compute_dip(9.0), 9.0))
