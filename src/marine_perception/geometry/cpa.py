"""Closest point of approach (CPA) and the time to it (TCPA)."""

import numpy as np

from marine_perception.geometry.geodesy import ComplexArray, FloatArray

MIN_RELATIVE_SPEED_MPS = 0.05  # TCPA is undefined below this


def compute_cpa(
    relative_position_m: ComplexArray, relative_velocity_mps: ComplexArray
) -> tuple[FloatArray, FloatArray]:
    """Return the CPA [N] in meters and the TCPA [N] in seconds, assuming constant velocities.

    Both arguments are [N], east + i·north, target minus own ship. TCPA is negative if the CPA is in the past, and NaN
    below MIN_RELATIVE_SPEED_MPS. In both cases the CPA is the current range.
    """
    speed_mps = np.abs(relative_velocity_mps)
    squared_speed = np.where(speed_mps < MIN_RELATIVE_SPEED_MPS, np.nan, speed_mps * speed_mps)
    tcpa_s = -(relative_position_m * relative_velocity_mps.conj()).real / squared_speed
    cpa_m = np.abs(relative_position_m + relative_velocity_mps * np.fmax(tcpa_s, 0))
    return cpa_m, tcpa_s
