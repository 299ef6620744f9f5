"""The measure by which tracks are ranked for collision risk."""

import numpy as np

from marine_perception.geometry.geodesy import FloatArray

_TCPA_WEIGHT_MPS = 2.0  # 60 s of TCPA is equivalent to 120 m of CPA


def compute_risk_distance_m(
    range_m: FloatArray | float, cpa_m: FloatArray | float, tcpa_s: FloatArray | float
) -> FloatArray:
    """Return the lesser of the range and the CPA plus a penalty for the TCPA. A smaller value is a higher risk.

    The result is `range_m` where the CPA is in the past, or `cpa_m` or `tcpa_s` is NaN.
    """
    return np.fmin(range_m, np.where(tcpa_s > 0, cpa_m + _TCPA_WEIGHT_MPS * tcpa_s, np.nan))
