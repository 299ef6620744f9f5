"""CPA and TCPA with their uncertainty, encounter classification, and the collision alarm."""

import math
from typing import NamedTuple

import numpy as np

from marine_perception.fusion.results import Encounter
from marine_perception.geometry.cpa import MIN_RELATIVE_SPEED_MPS, compute_cpa
from marine_perception.geometry.geodesy import ComplexArray, FloatArray
from marine_perception.geometry.rotations import wrap_angle
from marine_perception.tracking.parameters import FusionParameters
from marine_perception.tracking.track_table import Mask, Rows, TrackTable

_OVERTAKING_SECTOR_RAD = math.radians(112.5)  # COLREGs rule 13: 22.5° abaft the beam

# Tuning values.
_UNDER_WAY_MPS = 0.5
_HEAD_ON_COURSE_RAD = math.radians(10)
_HEAD_ON_BEARING_RAD = 3 * _HEAD_ON_COURSE_RAD
_RAISE_DELAY_S = 2.0
_CLEAR_DELAY_S = 5.0
_CLEAR_LIMIT_FACTOR = 1.5
_CPA_MARGIN_SIGMAS = 0.5
_TCPA_MARGIN_SIGMAS = 0.7
_MAX_CPA_SIGMA_FACTOR = 1.3  # of the CPA limit
_MAX_CPA_BOUND_FACTOR = 1.5  # of the CPA limit
_ACCEPTED_TCPA_SIGMA_S = 30


class CpaResult(NamedTuple):
    """CPA and TCPA [N] with their first-order standard deviations. TCPA is NaN without relative motion."""

    cpa_m: FloatArray
    tcpa_s: FloatArray
    cpa_sigma_m: FloatArray
    tcpa_sigma_s: FloatArray


def compute_cpa_with_uncertainty(offset: ComplexArray, velocity: ComplexArray, covariance: FloatArray) -> CpaResult:
    """Propagate `covariance` [N, 4, 4] of the relative position `offset` (m) and `velocity` (m/s) to CPA and TCPA."""
    cpa_m, tcpa_s = compute_cpa(offset, velocity)
    speed_mps = np.maximum(np.abs(velocity), MIN_RELATIVE_SPEED_MPS)
    future_tcpa_s = np.fmax(tcpa_s, 0)
    cpa_direction = np.where(future_tcpa_s > 0, 1j * velocity / speed_mps, offset / np.maximum(cpa_m, 1e-9))
    gradients = np.empty((len(offset), 2, 2), np.complex128)  # [N, CPA or TCPA, position or velocity], up to sign
    gradients[:, 0, 0] = cpa_direction
    gradients[:, 0, 1] = cpa_direction * future_tcpa_s
    gradients[:, 1, 0] = velocity / speed_mps**2
    gradients[:, 1, 1] = (offset + 2 * tcpa_s * velocity) / speed_mps**2
    jacobian = gradients.view(np.float64)
    sigmas = np.sqrt(np.abs(((jacobian @ covariance) * jacobian).sum(axis=2)))
    return CpaResult(cpa_m, tcpa_s, sigmas[:, 0], sigmas[:, 1])


def classify_encounter(offset: complex, own_velocity: complex, target_velocity: complex) -> Encounter:
    """Classify a closing target at `offset` (m) by the sectors of COLREGs rules 13 to 15, from ground velocities."""
    if min(abs(own_velocity), abs(target_velocity)) < _UNDER_WAY_MPS:
        return Encounter.NONE
    azimuth_rad = math.atan2(offset.imag, offset.real)
    relative_bearing_rad = wrap_angle(azimuth_rad - math.atan2(own_velocity.imag, own_velocity.real))
    aspect_rad = wrap_angle(azimuth_rad + math.pi - math.atan2(target_velocity.imag, target_velocity.real))
    if abs(aspect_rad) > _OVERTAKING_SECTOR_RAD:
        return Encounter.OVERTAKING
    if abs(relative_bearing_rad) > _OVERTAKING_SECTOR_RAD:
        return Encounter.OVERTAKEN
    is_reciprocal = abs(wrap_angle(relative_bearing_rad - aspect_rad)) < _HEAD_ON_COURSE_RAD
    if is_reciprocal and abs(relative_bearing_rad) < _HEAD_ON_BEARING_RAD:
        return Encounter.HEAD_ON
    return Encounter.CROSSING_FROM_PORT if relative_bearing_rad > 0 else Encounter.CROSSING_FROM_STARBOARD


def update_alarms(
    table: TrackTable, rows: Rows, now: float, cpa: CpaResult, is_eligible: Mask, parameters: FusionParameters
) -> None:
    """Raise or clear the alarms of `rows`, with a delay and hysteresis. A track that is not eligible has no risk.

    This also applies to bearing-only tracks: a constant bearing and a growing box give a small CPA at any range.
    """
    alarm = table.alarm[rows]
    limit_factor = np.where(alarm, _CLEAR_LIMIT_FACTOR, 1.0)
    cpa_limit_m = parameters.alarm_cpa_m + np.fmax(table.length_m[rows], 0) / 2
    is_near = cpa.cpa_m - _CPA_MARGIN_SIGMAS * cpa.cpa_sigma_m < limit_factor * cpa_limit_m
    is_soon = cpa.tcpa_s - _TCPA_MARGIN_SIGMAS * cpa.tcpa_sigma_s < limit_factor * parameters.alarm_tcpa_s
    # An imprecise estimate neither raises an alarm nor clears one.
    is_tcpa_precise = cpa.tcpa_sigma_s < np.maximum(cpa.tcpa_s, _ACCEPTED_TCPA_SIGMA_S)
    is_cpa_bounded = cpa.cpa_m + cpa.cpa_sigma_m < _MAX_CPA_BOUND_FACTOR * cpa_limit_m
    is_precise = (cpa.cpa_sigma_m < _MAX_CPA_SIGMA_FACTOR * cpa_limit_m) & (is_tcpa_precise | is_cpa_bounded)
    has_risk = is_eligible & (cpa.tcpa_s > 0) & is_soon & is_near & (is_precise | alarm)

    consistent_stamp = table.alarm_consistent_stamp[rows]
    is_first_update = consistent_stamp < table.creation_stamp[rows]
    consistent_stamp = np.where((has_risk == alarm) | is_first_update, now, consistent_stamp)
    is_toggled = now - consistent_stamp >= np.where(alarm, _CLEAR_DELAY_S, _RAISE_DELAY_S)
    table.alarm[rows] = alarm ^ is_toggled
    table.alarm_consistent_stamp[rows] = np.where(is_toggled, now, consistent_stamp)
