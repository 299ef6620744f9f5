import numpy as np
import pymap3d
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marine_perception.geometry.geodesy import LocalProjection

deterministic = settings(max_examples=100, derandomize=True, deadline=None)
latitudes = st.floats(-90, 90)
offsets_m = st.floats(-10_000, 10_000)


@deterministic
@given(latitudes, st.floats(-180, 180), offsets_m, offsets_m)
def test_projection_near_origin_matches_tangent_plane(latitude_deg, longitude_deg, east_m, north_m):
    projection = LocalProjection(latitude_deg, longitude_deg)
    geodetic = projection.to_geodetic(complex(east_m, north_m))
    enu_m = pymap3d.geodetic2enu(*geodetic, 0, latitude_deg, longitude_deg, 0)
    assert enu_m[:2] == pytest.approx((east_m, north_m), abs=0.05)
    assert projection.project(*geodetic)[0] == pytest.approx(complex(east_m, north_m), abs=1e-3)


@deterministic
@given(latitudes, st.floats(-80, 80), st.floats(-120, 120))
def test_local_rotation_scale_far_from_origin_maps_local_vector(origin_latitude_deg, latitude_deg, longitude_deg):
    projection = LocalProjection(origin_latitude_deg, 0.0)
    point, local_rotation_scale = projection.project(latitude_deg, longitude_deg)
    offset_point, _ = projection.project(*pymap3d.enu2geodetic(3, 4, 0, latitude_deg, longitude_deg, 0)[:2])
    assert (offset_point - point) / local_rotation_scale == pytest.approx(3 + 4j, abs=1e-3)


def test_projection_across_antimeridian_is_continuous():
    point, _ = LocalProjection(0, 179.9995).project(0, -179.9995)
    assert np.real(point) == pytest.approx(111.32, abs=0.01)
