"""Project wakes onto the sea surface, and derive likelihoods of the navigational states from them.

A wake shows that its vessel is under way. It lies along the past track, so in a turn at rate ω the hull's axis deviates
from the wake's by ω·T/2, for a wake T seconds long. Its size follows the speed. From a low camera, foreshortening makes
the last two cues imprecise, so each is weighted by the image errors projected onto the sea surface.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from marine_perception.geometry.boxes import compute_xywh_iou
from marine_perception.geometry.geodesy import FloatArray
from marine_perception.tracking.ais_maneuver_model import MOVING_STATE_COUNT, RATE_THRESHOLDS
from marine_perception.tracking.sensors.camera_measurements import PosedFrame
from marine_perception.tracking.track_table import Mask, Rows, TrackTable
from marine_perception.vision.results import Box, Wake, WakeCues
from marine_perception.vision.wake_features import compute_wake_cues

WAKE_TIMEOUT_S = 2.0

# Tuning values.
_AXIS_SIGMA_RAD = math.radians(2)  # in the image
_LOG_LENGTH_SIGMA = 0.2
_MAX_RANGE_SIGMA_FRACTION = 0.35  # above this, the wake is not projected
_MIN_HULL_IOU = 0.3
_MIN_COURSE_SPEED_MPS = 1
_FAST_TIME_CONSTANT_S = 3.0
_SLOW_TIME_CONSTANT_S = 12.0
_STOPPED_LIKELIHOOD = 0.1
_MIN_MOVING_LIKELIHOOD = 0.1
# The mean and standard deviation of the turn rate and acceleration in each moving state, in RATE_THRESHOLDS.
_STATE_RATE_MEANS = np.array([[0, 0], [0, 5], [0, -5], [4, 0], [-4, 0]])
_STATE_RATE_SIGMAS = np.array([[0.5, 0.5], [0.5, 4], [0.5, 4], [3, 3], [3, 3]])

# The columns of TrackTable.wake_trend, each an exponential moving average.
_TURN_RATE, _TURN_RATE_SIGMA, _FAST_LOG_SIZE, _SLOW_LOG_SIZE, _LOG_SIZE_SIGMA = range(5)
_TREND_TIME_CONSTANTS_S = np.array([*[_FAST_TIME_CONSTANT_S] * 3, _SLOW_TIME_CONSTANT_S, _FAST_TIME_CONSTANT_S])


class _WakeMeasurement(NamedTuple):
    cues: WakeCues  # in meters
    axis_sigma_rad: float
    log_size_sigma: float


def update_wakes(table: TrackTable, posed_frame: PosedFrame, camera_name: str) -> None:
    """Associate each wake in `posed_frame` with the track whose last box overlaps its hull's, and update that track."""
    frame = posed_frame.frame
    for wake in frame.wakes or ():
        if wake.ship is None or frame.detections is None or not wake.polygons:
            continue
        box = frame.detections[wake.ship].box
        row = _find_row_by_box(table, box, camera_name, frame.stamp)
        if row is None:
            continue
        elapsed_s = abs(posed_frame.stamp - table.wake_stamp[row])
        table.wake_stamp[row] = posed_frame.stamp
        if elapsed_s > _SLOW_TIME_CONSTANT_S:
            table.wake_trend[row] = np.nan
        table.attributes[row].pop("wake", None)
        if measurement := _project_wake(table, row, wake, box, posed_frame):
            table.attributes[row]["wake"] = measurement.cues
            _update_trend(table.wake_trend[row], measurement, abs(table.velocity[row]), elapsed_s)


def compute_wake_likelihoods(table: TrackTable, rows: Rows, stamps: FloatArray) -> tuple[Mask, FloatArray]:
    """Return which `rows` [N] have a recent wake at `stamps`, and for those the likelihood [K, 6] of each state."""
    has_wake = stamps - table.wake_stamp[rows] < WAKE_TIMEOUT_S
    if not has_wake.any():
        return has_wake, np.empty((0, 1 + MOVING_STATE_COUNT))
    trend = table.wake_trend[rows[has_wake]]
    speed_mps = np.abs(table.velocity[rows[has_wake]])
    # Length and area are about proportional to the speed.
    acceleration_per_log_size = np.maximum(speed_mps, 1) / (_SLOW_TIME_CONSTANT_S - _FAST_TIME_CONSTANT_S)
    acceleration = (trend[:, _FAST_LOG_SIZE] - trend[:, _SLOW_LOG_SIZE]) * acceleration_per_log_size
    rates = np.stack([trend[:, _TURN_RATE], acceleration], axis=1)
    sigmas = np.stack([trend[:, _TURN_RATE_SIGMA], trend[:, _LOG_SIZE_SIGMA] * acceleration_per_log_size], axis=1)
    variance = np.square(sigmas / RATE_THRESHOLDS)[:, None] + _STATE_RATE_SIGMAS**2
    residual = (rates / RATE_THRESHOLDS)[:, None] - _STATE_RATE_MEANS
    cost = np.nansum(np.square(residual) / variance + np.log(variance), axis=2)
    moving = np.exp((cost.min(axis=1, keepdims=True) - cost) / 2) + _MIN_MOVING_LIKELIHOOD
    stopped = np.full(len(trend), _STOPPED_LIKELIHOOD)
    return has_wake, np.column_stack([stopped, moving / moving.mean(axis=1, keepdims=True)])


def _find_row_by_box(table: TrackTable, box: Box, camera_name: str, stamp: float) -> int | None:
    """Match by IoU, not by index, since another network may have detected the hull in another frame."""
    best_row = None
    best_iou = _MIN_HULL_IOU
    for row, attributes in table.attributes.items():
        sighting = attributes.get("sighting")
        if sighting and sighting.camera == camera_name and abs(sighting.stamp - stamp) < WAKE_TIMEOUT_S / 2:
            iou = compute_xywh_iou(box, sighting.box)
            if iou > best_iou:
                best_row = row
                best_iou = iou
    return best_row


def _project_wake(
    table: TrackTable, row: int, wake: Wake, box: Box, posed_frame: PosedFrame
) -> _WakeMeasurement | None:
    """Measure the wake on the sea surface. Return None if it is too near the horizon."""
    camera = posed_frame.camera
    waterline_px = box[0] + box[2] / 2, box[1] + box[3]
    points = camera.intersect_sea_surface(np.concatenate([[waterline_px], *wake.polygons]))
    tilt_sigma_rad = math.hypot(posed_frame.noise.tilt_bias_rad, posed_frame.noise.tilt_noise_rad)
    foreshortening = np.hypot(*(points - camera.position_m[:2]).T).max() / camera.height_m
    if not tilt_sigma_rad * foreshortening < _MAX_RANGE_SIGMA_FRACTION:
        return None
    polygons = np.split(points[1:], np.cumsum([len(polygon) for polygon in wake.polygons])[:-1])

    # The hull's axis is not observable from the side, so its course or heading substitutes. At low speed, the hull is
    # a point, which gives no axis deviation.
    velocity = complex(table.velocity[row])
    heading_rad = float(table.heading_rad[row])
    has_course = abs(velocity) > _MIN_COURSE_SPEED_MPS
    if math.isnan(heading_rad) or has_course:
        heading_rad = cmath.phase(velocity)
    hull_axis = np.array([math.cos(heading_rad), math.sin(heading_rad)]) if has_course else np.zeros(2)
    cues = compute_wake_cues(polygons, [points[0] + np.outer([-1, 1], hull_axis)], y_down=False)

    azimuth_rad = cmath.phase(complex(*(points[0] - camera.position_m[:2])))
    radial_fraction = math.cos(heading_rad - azimuth_rad) ** 2
    axis_sigma_rad = _AXIS_SIGMA_RAD * (foreshortening * (1 - radial_fraction) + radial_fraction)
    axis_sigma_rad += tilt_sigma_rad * foreshortening / 2
    return _WakeMeasurement(cues, axis_sigma_rad, math.hypot(_LOG_LENGTH_SIGMA, 2 * tilt_sigma_rad * foreshortening))


def _update_trend(trend: FloatArray, measurement: _WakeMeasurement, speed_mps: float, elapsed_s: float) -> None:
    cues = measurement.cues
    if min(cues.length, cues.area) <= 0:
        return
    log_size = (2 * math.log(cues.length) + math.log(cues.area) + math.log(max(cues.centroid_offset or 1, 1))) / 4
    turn_rate = math.nan
    turn_rate_sigma = math.nan
    if cues.axis_deviation_rad is not None:
        turn_rate = 2 * cues.axis_deviation_rad * speed_mps / cues.length
        turn_rate_sigma = 2 * measurement.axis_sigma_rad * speed_mps / cues.length
    sample = np.array([turn_rate, turn_rate_sigma, log_size, log_size, measurement.log_size_sigma])
    gain = np.minimum(elapsed_s / _TREND_TIME_CONSTANTS_S, 1)
    trend[:] = np.where(np.isnan(trend), sample, trend + gain * (sample - trend))
