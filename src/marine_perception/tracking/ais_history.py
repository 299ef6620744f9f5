"""Maintain each track's recent AIS courses and speeds, which are the input of the AIS maneuver model."""

from collections.abc import Mapping

import numpy as np

from marine_perception.geometry.geodesy import FloatArray
from marine_perception.tracking import ais_maneuver_model
from marine_perception.tracking.ais_maneuver_model import COURSE, SPEED, STAMP
from marine_perception.tracking.track_table import Rows, TrackTable

STOPPED_MPS = 0.5
_STATIONARY_MPS = STOPPED_MPS / 5


def update_ais_history(
    table: TrackTable,
    weights: Mapping[str, FloatArray],
    rows: Rows,
    stamps: FloatArray,
    speeds_mps: FloatArray,
    courses_rad: FloatArray,
) -> None:
    """Append one report [N] to each track's history, and update its probabilities of the moving states.

    `weights` are the maneuver model's. A speed or course that was not reported is NaN.
    """
    latest = table.ais_history[rows, 0]
    courses_rad = np.where(np.isnan(courses_rad) & (speeds_mps < STOPPED_MPS), latest[:, COURSE], courses_rad)
    is_valid = np.isfinite(speeds_mps + courses_rad) & ~(stamps < latest[:, STAMP])
    # Consecutive stationary reports share one entry.
    is_repeated = is_valid & (speeds_mps < _STATIONARY_MPS) & (latest[:, SPEED] < _STATIONARY_MPS)
    table.ais_history[rows[is_repeated], 0, STAMP] = stamps[is_repeated]
    is_new = is_valid & ~is_repeated
    if not is_new.any():
        return
    rows = rows[is_new]
    history = table.ais_history[rows]
    features = ais_maneuver_model.push_report(history, stamps[is_new], courses_rad[is_new], speeds_mps[is_new])
    table.ais_history[rows] = history
    rates, scales = ais_maneuver_model.predict_rates(weights, features)
    table.ais_state_probabilities[rows] = ais_maneuver_model.compute_moving_state_probabilities(rates, scales)
