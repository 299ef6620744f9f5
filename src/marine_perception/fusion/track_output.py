"""Build the Track and OwnShip results from the track table and own ship's pose."""

import cmath
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from marine_perception.classes import BUOY, SHIP
from marine_perception.fusion.collision_risk import (
    CpaResult,
    classify_encounter,
    compute_cpa_with_uncertainty,
    update_alarms,
)
from marine_perception.fusion.maneuver_classifier import UNKNOWN_STATE_INDEX, classify_navigational_states
from marine_perception.fusion.results import KNOWN_STATES, Encounter, NavigationalState, OwnShip, Track
from marine_perception.geometry.geodesy import ComplexArray, FloatArray, LocalProjection
from marine_perception.geometry.rotations import yaw_to_compass
from marine_perception.tracking import imm
from marine_perception.tracking.parameters import FusionParameters
from marine_perception.tracking.pose import Pose, RelativeFrame
from marine_perception.tracking.sensors.wake_updater import WAKE_TIMEOUT_S
from marine_perception.tracking.track_management import get_active_sources
from marine_perception.tracking.track_table import SOURCES, Mask, Rows, TrackTable

# Tuning values.
_MAX_RANGE_SIGMA_FRACTION = 0.28  # above this, a track is bearing-only
_RANGE_SKEW = 1.2
_AIS_POSITION_BIAS_M = 1.5  # the part of a transponder's GNSS error that filtering does not reduce
_MAX_SPEED_SIGMA_MPS = 3.0
_MAX_UNMEASURED_YAW_FRACTION = 0.25  # above this, no bearing drift is reported
# Slightly above the longest AIS reporting intervals, 30 s under way and 180 s when stationary.
_MOVING_AIS_TIMEOUT_S = 35.0
_STATIONARY_AIS_TIMEOUT_S = 190.0
_STATIONARY_SPEED_MPS = 1

_GEODETIC_FIELDS = ("latitude_deg", "longitude_deg")
_GROUND_MOTION_FIELDS = ("speed_mps", "course_deg", "turn_rate_deg_s")
_RANGE_FIELDS = ("east_m", "north_m", "range_m")
_BEARING_FIELDS = ("bearing_deg", "relative_bearing_deg", "bearing_drift_deg_s")
_OPTIONAL_FIELDS = (*_GEODETIC_FIELDS, *_GROUND_MOTION_FIELDS, *_RANGE_FIELDS, *_BEARING_FIELDS, *CpaResult._fields)

_STATES = (*KNOWN_STATES, NavigationalState.UNKNOWN)
_SOURCE_BITS = np.array([1, 2, 4])
_SOURCES_BY_BITMASK = [tuple(name for bit, name in enumerate(SOURCES) if bitmask >> bit & 1) for bitmask in range(8)]
_POSITION_BLOCK = np.diag([1.0, 1.0, 0.0, 0.0])

_Columns = dict[str, FloatArray]  # [N] for each of _OPTIONAL_FIELDS; NaN becomes None


@dataclass(frozen=True)
class OutputContext:
    """The inputs to `build_tracks` other than the table."""

    parameters: FusionParameters
    projection: LocalProjection | None
    pose: Pose
    stamp: float  # of the pose
    ais_start_stamp: float | None  # since when the AIS receiver is known to work


def build_tracks(
    table: TrackTable, rows: Rows, stamps: FloatArray, context: OutputContext, *, evaluate_alarms: bool
) -> list[Track]:
    """Return the tracks of `rows`, each predicted to its own entry of `stamps`, which are close to `context.stamp`.

    With `evaluate_alarms`, also update the alarms in `table`.
    """
    if not len(rows):
        return []
    antenna = context.pose.antenna
    state, lag_s = table.predict_states(rows, stamps)
    estimate = table.get_output_estimate(rows, imm.retrodict_state(imm.combine_modes(state), lag_s))
    probabilities, state_indices = classify_navigational_states(table, rows, state, estimate, stamps)
    has_ais = table.mmsi[rows] >= 0
    is_georeferenced = has_ais | antenna.is_georeferenced
    ais_bias_variance = np.square(table.center_sigma_m[rows]) + _AIS_POSITION_BIAS_M**2
    bias_variance = np.where(has_ais, ais_bias_variance, antenna.sigma_m**2)
    covariance = estimate.covariance[:, :4, :4] + bias_variance[:, None, None] * _POSITION_BLOCK

    values = np.full((len(_OPTIONAL_FIELDS), len(rows)), np.nan)
    columns = dict(zip(_OPTIONAL_FIELDS, values, strict=True))
    has_range = np.ones(len(rows), bool)
    encounters = [Encounter.NONE] * len(rows)
    if antenna.is_georeferenced or not has_ais.all() or table.alarm[rows].any():
        has_range, encounters = _fill_relative_columns(
            columns, covariance, table, rows, stamps, estimate, context, evaluate_alarms
        )
    if relative_frame := context.pose.relative_frame:
        _clear_columns(columns, ("east_m", "north_m", "bearing_deg"), ~is_georeferenced)
        if relative_frame.unmeasured_yaw_fraction > _MAX_UNMEASURED_YAW_FRACTION:
            columns["bearing_drift_deg_s"][:] = np.nan
        probabilities[:] = 1 / len(KNOWN_STATES)
        body_from_frame = cmath.rect(1, -(context.pose.yaw_rad or 0.0))
        covariance = imm.transform_covariance(covariance, np.full(len(rows), body_from_frame))
    elif context.projection is not None:
        rotation_scale = _fill_geodetic_columns(columns, table, rows, estimate, context.projection)
        covariance = imm.transform_covariance(covariance, 1 / rotation_scale)
        _clear_columns(columns, _GEODETIC_FIELDS + _GROUND_MOTION_FIELDS, ~(is_georeferenced & has_range))
        if antenna.fix_age_s > context.parameters.fix_timeout_s:
            _clear_columns(columns, _GEODETIC_FIELDS, ~has_ais)
    has_wake = is_georeferenced & (stamps - table.wake_stamp[rows] < WAKE_TIMEOUT_S)
    state_indices[np.isnan(columns["speed_mps"]) & ~has_wake] = UNKNOWN_STATE_INDEX

    optional_values = values.astype(object)
    optional_values[np.isnan(values)] = None
    source_bitmasks = get_active_sources(table, rows, stamps) @ _SOURCE_BITS
    _update_attributes(table, rows, stamps, context)
    fields = {
        "stamp": stamps.tolist(),
        "id": table.id[rows].tolist(),
        "sources": [_SOURCES_BY_BITMASK[bitmask] for bitmask in source_bitmasks.tolist()],
        "age_s": (stamps - table.creation_stamp[rows]).tolist(),
        "unseen_s": (stamps - table.update_stamp[rows].max(axis=1)).tolist(),
        "stale": (source_bitmasks == 0).tolist(),
        "covariance": covariance,
        "encounter": encounters,
        "alarm": table.alarm[rows].tolist(),
        "state": [_STATES[index] for index in state_indices.tolist()],
        "state_probabilities": map(tuple, probabilities.tolist()),
        **dict(zip(_OPTIONAL_FIELDS, optional_values.tolist(), strict=True)),
    }
    return [
        Track(**dict(zip(fields, track_values, strict=True)), **table.attributes[row])
        for row, *track_values in zip(rows.tolist(), *fields.values(), strict=True)
    ]


def build_own_ship(context: OutputContext) -> OwnShip:
    """Return own ship's state at `context.pose`. Position and velocity are None if the fix has timed out."""
    pose = context.pose
    heading_deg = yaw_to_compass(pose.orientation.yaw_rad) if pose.orientation else None
    if context.projection is None or pose.antenna.fix_age_s > context.parameters.fix_timeout_s:
        return OwnShip(None, None, heading_deg, None, None)
    latitude_deg, longitude_deg = map(float, context.projection.to_geodetic(pose.position))
    speed_mps, course_rad = cmath.polar(pose.antenna.velocity / pose.antenna.local_rotation_scale)
    return OwnShip(latitude_deg, longitude_deg, heading_deg, speed_mps, yaw_to_compass(course_rad))


def _fill_relative_columns(
    columns: _Columns,
    covariance: FloatArray,
    table: TrackTable,
    rows: Rows,
    stamps: FloatArray,
    estimate: imm.GaussianState,
    context: OutputContext,
    evaluate_alarms: bool,
) -> tuple[Mask, list[Encounter]]:
    """Fill range, bearing and CPA, and widen `covariance` in place. Return the has-range mask and the encounters."""
    pose = context.pose
    antenna = pose.antenna
    has_ais = table.mmsi[rows] >= 0
    shares_own_frame = ~has_ais | antenna.is_georeferenced
    offset = estimate.position + table.center_offset[rows] - pose.position - antenna.velocity * (stamps - context.stamp)
    offset[offset == 0] = 1e-6
    relative_velocity = estimate.velocity - antenna.velocity
    local_offset = offset / antenna.local_rotation_scale
    columns["east_m"][:] = local_offset.real
    columns["north_m"][:] = local_offset.imag
    columns["range_m"][:] = np.abs(local_offset)
    columns["bearing_deg"][:] = yaw_to_compass(np.angle(local_offset))
    columns["bearing_drift_deg_s"][:] = -np.degrees((relative_velocity / offset).imag)
    if pose.yaw_rad is not None:
        columns["relative_bearing_deg"][:] = yaw_to_compass(np.angle(offset) - pose.yaw_rad + math.pi / 2)

    range_m = np.abs(offset)
    direction = (offset / range_m).view(np.float64).reshape(-1, 1, 2)
    range_variance = ((direction @ estimate.covariance[:, :2, :2]) * direction).sum(axis=(1, 2))
    range_sigma_fraction = np.where(has_ais, 0.0, np.sqrt(range_variance) / range_m)
    has_scale = pose.relative_frame is None or pose.relative_frame.has_scale
    has_range = (range_sigma_fraction < _MAX_RANGE_SIGMA_FRACTION) & has_scale
    # A depression error gives a range error that is skewed outward, so the covariance must cover the far side.
    covariance /= np.square(1 - _RANGE_SKEW * np.minimum(range_sigma_fraction, _MAX_RANGE_SIGMA_FRACTION))[
        :, None, None
    ]

    if pose.relative_frame:
        cpa = _compute_cpa_with_yaw_uncertainty(offset, relative_velocity, covariance, pose.relative_frame)
    else:
        # Own ship's position error adds to that of an AIS position, and cancels in a relative measurement.
        own_covariance = np.where(has_ais, 1, -1)[:, None, None] * antenna.sigma_m**2 * _POSITION_BLOCK
        cpa = compute_cpa_with_uncertainty(offset, relative_velocity, covariance + own_covariance)
    for name, column in cpa._asdict().items():
        columns[name][:] = column
    if evaluate_alarms and has_scale:
        # After own ship's fix is lost, a raised alarm continues by dead reckoning.
        is_eligible = (shares_own_frame | table.alarm[rows]) & ~table.is_virtual[rows]
        update_alarms(table, rows, context.stamp, cpa, is_eligible, context.parameters)
    encounters = [Encounter.NONE] * len(rows)
    if antenna.is_georeferenced:
        for index in (has_range & (cpa.tcpa_s > 0)).nonzero()[0].tolist():
            target_velocity = complex(estimate.velocity[index])
            encounters[index] = classify_encounter(complex(offset[index]), antenna.velocity, target_velocity)
    _clear_columns(columns, _RANGE_FIELDS + CpaResult._fields, ~(has_range & shares_own_frame))
    _clear_columns(columns, _BEARING_FIELDS, ~shares_own_frame)
    return has_range, encounters


def _compute_cpa_with_yaw_uncertainty(
    offset: ComplexArray, velocity: ComplexArray, covariance: FloatArray, frame: RelativeFrame
) -> CpaResult:
    """Add the cross-range velocity that may be unmeasured own yaw to `covariance`, in place, and compute the CPA."""
    range_m = np.abs(offset)
    cross_range_speed_mps = (velocity / offset).imag * range_m
    sigma_mps = frame.unmeasured_yaw_fraction * np.abs(cross_range_speed_mps)
    covariance[:, 2:, 2:] += imm.build_covariance(offset / range_m, 0.0, sigma_mps)
    cpa = compute_cpa_with_uncertainty(offset, velocity, covariance)
    # If all cross-range motion is own yaw, the CPA is 0. The first-order sigma does not extend that far.
    return cpa._replace(cpa_sigma_m=np.maximum(cpa.cpa_sigma_m, frame.unmeasured_yaw_fraction * cpa.cpa_m))


def _fill_geodetic_columns(
    columns: _Columns, table: TrackTable, rows: Rows, estimate: imm.GaussianState, projection: LocalProjection
) -> ComplexArray:
    """Fill position and motion over ground. Return the projection's local rotation and scale [N] at each track."""
    centers = estimate.position + table.center_offset[rows]
    latitude_deg, longitude_deg, rotation_scale = projection.to_geodetic_with_scale(centers)
    ground_velocity = estimate.velocity / rotation_scale
    columns["latitude_deg"][:] = latitude_deg
    columns["longitude_deg"][:] = longitude_deg
    columns["speed_mps"][:] = np.abs(ground_velocity)
    columns["course_deg"][:] = yaw_to_compass(np.angle(ground_velocity))
    columns["turn_rate_deg_s"][:] = -np.degrees(estimate.mean[:, imm.TURN_RATE])
    last_update_covariance = table.covariance[rows, 0]
    has_velocity = last_update_covariance[:, 2, 2] + last_update_covariance[:, 3, 3] < 2 * _MAX_SPEED_SIGMA_MPS**2
    _clear_columns(columns, _GROUND_MOTION_FIELDS + CpaResult._fields, ~has_velocity)
    return rotation_scale


def _clear_columns(columns: _Columns, names: tuple[str, ...], is_cleared: Mask) -> None:
    if is_cleared.any():
        for name in names:
            columns[name][is_cleared] = np.nan


def _update_attributes(table: TrackTable, rows: Rows, stamps: FloatArray, context: OutputContext) -> None:
    """Update the attributes that depend on the time or on other tracks."""
    mmsi_counts = Counter(table.mmsi[table.is_confirmed].tolist())
    # A vessel is without AIS only if a working receiver has had a full reporting interval to receive it.
    ais_start_stamp = context.ais_start_stamp
    if ais_start_stamp is None or not context.pose.antenna.is_georeferenced:
        ais_start_stamp = math.inf
    for row, stamp, mmsi in zip(rows.tolist(), stamps.tolist(), table.mmsi[rows].tolist(), strict=True):
        attributes = table.attributes[row]
        if "wake" in attributes and stamp - table.wake_stamp[row] > WAKE_TIMEOUT_S:
            del attributes["wake"]
        if mmsi >= 0:
            attributes["mmsi_conflict"] = mmsi_counts[mmsi] > 1
            attributes["without_ais"] = False
            continue
        buoy_score = table.buoy_score[row]
        attributes["label"] = BUOY if buoy_score > 0 else SHIP if buoy_score < 0 else "unknown"
        is_stationary = abs(table.velocity[row]) < _STATIONARY_SPEED_MPS
        timeout_s = _STATIONARY_AIS_TIMEOUT_S if is_stationary else _MOVING_AIS_TIMEOUT_S
        attributes["without_ais"] = bool(buoy_score <= 0 and stamp - ais_start_stamp > timeout_s)
