"""Classify the navigational state by late fusion of the filter's rates, the AIS maneuver model and wake cues."""

import numpy as np

from marine_perception.geometry.geodesy import FloatArray
from marine_perception.tracking import imm
from marine_perception.tracking.ais_history import STOPPED_MPS
from marine_perception.tracking.ais_maneuver_model import RATE_THRESHOLDS, STAMP, compute_moving_state_probabilities
from marine_perception.tracking.association import Indices
from marine_perception.tracking.sensors.wake_updater import compute_wake_likelihoods
from marine_perception.tracking.track_table import CAMERA, Rows, TrackTable

UNKNOWN_STATE_INDEX = -1

_RATE_INDICES = [imm.TURN_RATE, imm.ACCELERATION]
_LOGISTIC_SCALE = 0.59  # of the logistic distribution that is closest to the standard normal

# Tuning values.
_RATE_SCALE = 0.2  # smaller, because the filter's modes vary both rates and a maneuver usually changes one
_MAX_SPEED_SIGMA_MPS = 2.5
_AIS_TIME_CONSTANT_S = 60.0
_SUPERSEDED_AIS_TIME_CONSTANT_S = 8.0  # when a camera or radar has updated the track since the report
_MIN_PROBABILITY = 1e-6
# In the order of KNOWN_STATES. A missed maneuver costs more than a false one.
_DECISION_WEIGHTS = np.array([1.0, 1.0, 1.5, 1.5, 1.15, 1.15])


def classify_navigational_states(
    table: TrackTable, rows: Rows, state: imm.ImmState, estimate: imm.GaussianState, stamps: FloatArray
) -> tuple[FloatArray, Indices]:
    """Return the probabilities [N, 6] of KNOWN_STATES, and the selected index [N], or UNKNOWN_STATE_INDEX.

    `state` and `estimate` are those of `rows` at `stamps` [N].
    """
    rates = state.mean[..., imm.TURN_RATE : imm.BEARING_BIAS] / RATE_THRESHOLDS
    scales = np.sqrt(state.covariance[..., _RATE_INDICES, _RATE_INDICES]) * (_RATE_SCALE / RATE_THRESHOLDS) + 1e-6
    moving = (state.mode_probability[:, None] @ compute_moving_state_probabilities(rates, scales))[:, 0]

    # The AIS model is more accurate at the time of a report. Its weight then decays in favor of the filter.
    report_stamp = table.ais_history[rows, 0, STAMP]
    is_superseded = table.update_stamp[rows, CAMERA:].max(axis=1) > report_stamp
    time_constant_s = np.where(is_superseded, _SUPERSEDED_AIS_TIME_CONSTANT_S, _AIS_TIME_CONSTANT_S)
    ais_weight = np.fmax(np.exp(np.abs(stamps - report_stamp) / -time_constant_s), 0)
    moving += ais_weight[:, None] * (table.ais_state_probabilities[rows] - moving)

    speed_mps = np.abs(estimate.velocity)
    speed_sigma_mps = np.sqrt(estimate.covariance[:, 2, 2] + estimate.covariance[:, 3, 3])
    stopped = 0.5 + 0.5 * np.tanh((STOPPED_MPS - speed_mps) / (_LOGISTIC_SCALE * speed_sigma_mps))[:, None]
    probabilities = np.concatenate([stopped, (1 - stopped) * np.maximum(moving, 0)], axis=1) + _MIN_PROBABILITY
    has_wake, wake_likelihoods = compute_wake_likelihoods(table, rows, stamps)
    probabilities[has_wake] *= wake_likelihoods
    probabilities /= probabilities.sum(axis=1, keepdims=True)

    # Stopped is decided first, against the sum of the five moving states.
    moving_indices = 1 + (probabilities * _DECISION_WEIGHTS)[:, 1:].argmax(axis=1)
    indices = np.where(probabilities[:, 0] > 0.5, 0, moving_indices)
    is_unknown = (speed_sigma_mps > np.maximum(_MAX_SPEED_SIGMA_MPS, speed_mps / 2)) & ~has_wake
    return probabilities, np.where(is_unknown, UNKNOWN_STATE_INDEX, indices)
