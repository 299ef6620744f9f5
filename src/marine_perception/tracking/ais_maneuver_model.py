"""Estimate a vessel's turn rate and acceleration from its recent AIS courses and speeds, with a small learned model.

Each rate is a weighted sum of the changes over several past spans. A network with 12 hidden units sets those weights
and the error scale from the vessel's recent motion and reporting pattern. The model is symmetric in port and starboard.
Rates are in units of RATE_THRESHOLDS, so a magnitude above 1 is a maneuver. A script in benchmarks/ fits the weights;
they are valid only with the feature scaling in this module.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from marine_perception.errors import InputError
from marine_perception.geometry.geodesy import FloatArray
from marine_perception.navigation.reports import KNOT_MPS

TURNING_RAD_S = math.radians(20) / 60
ACCELERATING_MPS2 = 1.5 * KNOT_MPS / 60
RATE_THRESHOLDS = np.array([TURNING_RAD_S, ACCELERATING_MPS2])
BUNDLED_WEIGHTS_PATH = Path(__file__).with_name("ais_maneuver_model.json")
MOVING_STATE_COUNT = 5

HISTORY_LENGTH = 40
HISTORY_COLUMN_COUNT = 5
STAMP, COURSE, SPEED = range(3)
_MOTION_COLUMNS = slice(COURSE, SPEED + 1)
_ACTIVITY_COLUMNS = slice(SPEED + 1, HISTORY_COLUMN_COUNT)  # the magnitudes of the two rates at that report
_PADDING_AGE_S = 1e4  # of the entries before a vessel's first report

_SPANS_S = np.array([2.0, 4, 7, 10, 15, 22, 32, 50, 80])[:, None]
_MAIN_SPAN_INDEX = 3
_FIT_WINDOW_S = 15.0
_CONTEXT_TIME_CONSTANT_S = 60.0
_MAX_CHANGE = 12  # in thresholds
CHANGE_FEATURE_COUNT = len(_SPANS_S) + 2
CONTEXT_FEATURE_COUNT = 7


class Features(NamedTuple):
    """The model's input, as NumPy arrays or tensors. Turns are mirrored so that the main span's is to port."""

    changes: Any  # [N, 2, CHANGE_FEATURE_COUNT] mean rates of course and speed
    inputs: Any  # [N, 2·CHANGE_FEATURE_COUNT + CONTEXT_FEATURE_COUNT] of the network
    mirror: Any  # [N, 2] the signs that undo the mirroring


def push_report(history: FloatArray, stamps: FloatArray, courses_rad: FloatArray, speeds_mps: FloatArray) -> Features:
    """Insert one report [N] at the front of each history, in place, and return the features.

    `history` is [N, HISTORY_LENGTH, HISTORY_COLUMN_COUNT], newest first, and NaN before a vessel's first report.
    """
    _insert_report(history, stamps, courses_rad, speeds_mps)
    age_s = stamps[:, None] - history[..., STAMP]
    total_changes = (history[:, :1, _MOTION_COLUMNS] - history[..., _MOTION_COLUMNS]) / RATE_THRESHOLDS
    gaps_s = np.diff(age_s, axis=1)
    step_changes = np.diff(total_changes, axis=1)
    span_overlap = np.clip((_SPANS_S - age_s[:, None, :-1]) / np.maximum(gaps_s, 1e-6)[:, None], 0, 1)

    # Two more features come from the fit window: the least-squares slope, and the mean change per half window.
    is_recent = age_s <= _FIT_WINDOW_S
    recent_count = is_recent.sum(axis=1, keepdims=True)
    mean_age_s = np.where(is_recent, age_s, 0.0).sum(axis=1, keepdims=True) / recent_count
    centered_age_s = np.where(is_recent, age_s - mean_age_s, 0.0)
    slope_weights = centered_age_s / ((centered_age_s * centered_age_s).sum(axis=1, keepdims=True) + 1e-3)
    mean_weights = np.where(is_recent, 1 / (recent_count * 7), 0.0)
    fitted_changes = np.stack([slope_weights, mean_weights], axis=1) @ total_changes
    changes = np.concatenate([span_overlap @ step_changes / _SPANS_S, fitted_changes], axis=1).swapaxes(1, 2)
    history[:, 0, _ACTIVITY_COLUMNS] = np.abs(changes[..., _MAIN_SPAN_INDEX])

    age_weights = np.exp(age_s / -_CONTEXT_TIME_CONSTANT_S)[:, None]
    age_weights /= age_weights.sum(axis=2, keepdims=True)
    roughness = (age_weights[..., :-2] @ np.abs(np.diff(step_changes / (gaps_s[..., None] + 1), axis=1)))[:, 0]
    activity = (age_weights @ history[..., _ACTIVITY_COLUMNS])[:, 0]
    last_gap_s = np.minimum(gaps_s[:, 0], 2 * _FIT_WINDOW_S)
    context = np.column_stack(
        [(speeds_mps + 0.05) / 5, (last_gap_s + 1) / 5, recent_count / 4, roughness + 0.2, activity + 0.2]
    )
    mirror = np.ones((len(stamps), 2))
    mirror[changes[:, 0, _MAIN_SPAN_INDEX] < 0, 0] = -1
    changes = changes * mirror[..., None]
    inputs = np.column_stack([np.arcsinh(changes).reshape(-1, 2 * CHANGE_FEATURE_COUNT), 1.6 * np.log(context)])
    return Features(np.clip(changes, -_MAX_CHANGE, _MAX_CHANGE), inputs, mirror)


def predict_rates(weights: Mapping[str, Any], features: Features, library: ModuleType = np) -> tuple[Any, Any]:
    """Return the turn rate and acceleration [N, 2], and the scales [N, 2] of their logistic errors, in thresholds.

    `library` is NumPy, or PyTorch when fitting.
    """
    hidden = library.tanh(features.inputs @ weights["hidden"] + weights["hidden_bias"])
    output = hidden @ weights["output"] + weights["output_bias"]
    weight_offsets = output[:, : 2 * CHANGE_FEATURE_COUNT].reshape(-1, 2, CHANGE_FEATURE_COUNT)
    change_weights = weights["shares"] + 0.15 * weight_offsets
    rate = (change_weights * features.changes).sum(-1) + 0.3 * output[:, -4:-2]
    scale = library.exp(output[:, -2:] - 1) + 0.08 * abs(rate)
    return rate * features.mirror, scale


def compute_moving_state_probabilities(rate: Any, scale: Any, library: ModuleType = np) -> Any:
    """Return the probabilities [..., 5] of course keeping, accelerating, decelerating, turning to port and starboard.

    `rate` and `scale` [..., 2] are as `predict_rates` returns them.
    """
    above = (1 + library.tanh((rate - 1) / (2 * scale))) / 2
    below = (1 + library.tanh((-rate - 1) / (2 * scale))) / 2
    within = 1 - above - below
    straight = within[..., 0]
    probabilities = (
        straight * within[..., 1],
        straight * above[..., 1],
        straight * below[..., 1],
        above[..., 0],
        below[..., 0],
    )
    return library.stack(probabilities, -1)


def load_weights(path: Path) -> dict[str, FloatArray]:
    """Load the weights in the JSON file `path`. Raise InputError if it is unreadable or their shapes are wrong."""
    input_count = 2 * CHANGE_FEATURE_COUNT + CONTEXT_FEATURE_COUNT
    try:
        weights = {name: np.array(values, np.float64) for name, values in json.loads(path.read_text()).items()}
        predict_rates(weights, Features(np.zeros((1, 2, CHANGE_FEATURE_COUNT)), np.zeros((1, input_count)), 1))
    except (OSError, ValueError, KeyError, AttributeError, TypeError) as error:
        raise InputError(f"fusion.manoeuvre_model: cannot load {path}: {error!r}") from error
    return weights


def _insert_report(history: FloatArray, stamps: FloatArray, courses_rad: FloatArray, speeds_mps: FloatArray) -> None:
    is_empty = np.isnan(history[:, 0, STAMP])
    last_course_rad = np.where(is_empty, courses_rad, history[:, 0, COURSE])
    history[:, 1:] = history[:, :-1].copy()
    history[:, 0, STAMP] = stamps
    history[:, 0, SPEED] = speeds_mps
    history[:, 0, COURSE] = last_course_rad + (courses_rad - last_course_rad + np.pi) % (2 * np.pi) - np.pi  # unwrapped
    history[is_empty, 1:] = history[is_empty, :1] - (_PADDING_AGE_S, 0, 0, 0, 0)
    history[is_empty, :, _ACTIVITY_COLUMNS] = 0
