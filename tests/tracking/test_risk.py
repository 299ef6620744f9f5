import math

import pytest

from marine_perception.tracking.risk import compute_risk_distance_m


@pytest.mark.parametrize(
    ("cpa_m", "tcpa_s", "expected_m"), [(50, 60, 170), (50, 600, 1000), (50, -60, 1000), (1000, math.nan, 1000)]
)
def test_risk_distance_is_below_range_only_for_imminent_cpa(cpa_m, tcpa_s, expected_m):
    assert compute_risk_distance_m(1000.0, cpa_m, tcpa_s) == expected_m
