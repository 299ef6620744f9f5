"""Simulate a detector's output from projected hull vertices: noisy boxes, wakes, misses and clutter."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import BUOY, SHIP
from marine_perception.geometry.boxes import compute_intersections
from marine_perception.geometry.camera import Intrinsics, Mount, PosedCamera
from marine_perception.geometry.geodesy import FloatArray
from marine_perception.geometry.rotations import rotation_from_rpy
from marine_perception.simulation.scenario import Scenario, Target
from marine_perception.simulation.sensor_noise import SensorNoise, sample_gauss_markov
from marine_perception.vision.results import Detection, FrameResult, Polygon, Wake
from marine_perception.vision.wake_features import compute_wake_cues

HALF_RECALL_SIZE_PX = 5.0  # the geometric mean of a box's sides at which the detection probability is halved

# Forward, left and up, as fractions of a hull's length, beam and height.
_WATERLINE_VERTICES = [(0.48, 0, 0), (0.25, 0.5, 0), (0.25, -0.5, 0), (-0.5, 0.45, 0), (-0.5, -0.45, 0)]
_UPPER_VERTICES = [(0.5, 0, 0.4), (-0.5, 0.45, 0.3), (-0.5, -0.45, 0.3), (-0.1, 0.3, 1), (-0.3, -0.3, 1)]
_HULL_VERTICES = np.array(_WATERLINE_VERTICES + _UPPER_VERTICES)
_BUOY_HEIGHT_M = 2.0
_BOX_CORRELATION_FRAMES = 1.4
_BOX_OUTLIER_FACTOR = 5
_MAX_OCCLUDED_FRACTION = 0.5
_WAKE_AGE_FRACTIONS = np.linspace(0, 1, 6)
_WAKE_LIFETIME_S = 10.0
_WAKE_SCORE = 0.7
_MIN_WAKE_HULL_SIZE_PX = 20
_MIN_WAKE_SPEED_MPS = 1.5


class _ClutterObject(NamedTuple):
    end_frame_index: int
    position_m: FloatArray
    width_px: float


def simulate_frame_results(
    scenario: Scenario,
    intrinsics: Intrinsics,
    mount: Mount,
    times_s: FloatArray,
    noise: SensorNoise,
    rng: np.random.Generator,
) -> tuple[list[FrameResult], NDArray[np.bool_]]:
    """Simulate one frame result at each of the evenly spaced `times_s`, from the true `mount`.

    Also returns a [frames, targets] mask: in the image, not occluded, and at least HALF_RECALL_SIZE_PX in size.
    """
    own_ship = scenario.own_ship.compute_state(times_s)
    roll_rad, pitch_rad, heave_m = scenario.wave_motion.compute_state(times_s)
    vertices_m = np.stack([_compute_hull_vertices(target, times_s) for target in scenario.targets], axis=1)
    rate_hz = 1 / (times_s[1] - times_s[0])
    box_limits_px = np.array([intrinsics.width, intrinsics.height] * 2)
    is_visible = np.zeros((len(times_s), len(scenario.targets)), bool)
    unit_box_errors = sample_gauss_markov(rng, (*is_visible.shape, 4), _BOX_CORRELATION_FRAMES)
    is_outlier = rng.random((*is_visible.shape, 1)) < noise.box_outlier_probability
    unit_box_errors *= np.where(is_outlier, _BOX_OUTLIER_FACTOR, 1)
    # The tanh approximates the normal distribution function, so these are correlated and nearly uniform on 0..1.
    detection_draws = 0.5 + 0.5 * np.tanh(0.85 * sample_gauss_markov(rng, is_visible.shape, rate_hz / 2))
    unit_wake_errors = sample_gauss_markov(rng, (*is_visible.shape, 2), rate_hz / 2)

    clutter: list[_ClutterObject] = []
    results = []
    for index, time_s in enumerate(times_s.tolist()):
        position_m = (own_ship.east_m[index], own_ship.north_m[index], heave_m[index])
        rotation = rotation_from_rpy(roll_rad[index], pitch_rad[index], own_ship.yaw_rad[index])
        camera = PosedCamera.from_body(intrinsics, mount, position_m, rotation)
        pixels = camera.project(vertices_m[index])
        true_boxes = np.clip(np.concatenate([pixels.min(axis=1), pixels.max(axis=1)], axis=1), 0, box_limits_px)
        sides_px = np.nan_to_num(true_boxes[:, 2:] - true_boxes[:, :2])
        sizes_px = np.sqrt(sides_px.prod(axis=1))
        ranges_m = np.linalg.norm(vertices_m[index, :, 0] - camera.position_m, axis=1)
        is_in_view = (sizes_px > 0) & ~_find_occluded_boxes(true_boxes, ranges_m)
        is_visible[index] = is_in_view & (sizes_px >= HALF_RECALL_SIZE_PX)
        detection_probabilities = (1 - noise.miss_probability) * np.clip(sizes_px / HALF_RECALL_SIZE_PX - 0.5, 0, 1)
        is_detected = is_in_view & (detection_draws[index] < detection_probabilities)
        box_errors_px = unit_box_errors[index] * noise.box_sigma_px * np.tile(np.hypot(1, 0.02 * sides_px), 2)
        boxes = np.clip(true_boxes + box_errors_px, 0, box_limits_px)

        detections: list[Detection] = []
        wakes = []
        for target_index in np.flatnonzero(is_detected).tolist():
            target = scenario.targets[target_index]
            if rng.random() >= noise.wake_miss_probability and sizes_px[target_index] >= _MIN_WAKE_HULL_SIZE_PX:
                polygons = _project_wake(target, time_s, camera, unit_wake_errors[index, target_index], noise)
                if polygons:
                    cues = compute_wake_cues(polygons, None, y_down=True)
                    wakes.append(Wake(_WAKE_SCORE, polygons, len(detections), cues))
            score = float(np.clip(0.3 + sizes_px[target_index] / 40 + rng.normal(0, 0.1), 0.25, 0.95))
            left, top, right, bottom = boxes[target_index].tolist()
            detections.append(
                Detection(target.label, score, (left, top, max(right - left, 1.0), max(bottom - top, 1.0)))
            )
        clutter = [clutter_object for clutter_object in clutter if clutter_object.end_frame_index > index]
        for _ in range(rng.poisson(noise.clutter_per_frame)):
            clutter.append(_create_clutter_object(camera, own_ship.yaw_rad[index], index, rng))
        detections += _detect_clutter(clutter, camera, rng)
        stamp = scenario.start_stamp + time_s
        results.append(
            FrameResult(stamp, intrinsics.width, intrinsics.height, detections=tuple(detections), wakes=tuple(wakes))
        )
    return results, is_visible


def _compute_hull_vertices(target: Target, times_s: FloatArray) -> FloatArray:
    """Return east, north and up in meters, [times, vertices, 3]."""
    state = target.motion.compute_state(times_s)
    height_factor = 0.7 + 0.06 * (target.seed % 11)
    height_m = _BUOY_HEIGHT_M if target.is_buoy else 0.9 * target.length_m**0.65 * height_factor
    offsets = _HULL_VERTICES[:, 0] * target.length_m + 1j * _HULL_VERTICES[:, 1] * target.beam_m
    positions = offsets * np.exp(1j * state.yaw_rad)[:, None] + (state.east_m + 1j * state.north_m)[:, None]
    heights_m = np.broadcast_to(_HULL_VERTICES[:, 2] * height_m, positions.shape)
    return np.stack([positions.real, positions.imag, heights_m], axis=-1)


def _find_occluded_boxes(boxes: FloatArray, ranges_m: FloatArray) -> NDArray[np.bool_]:
    """Return the mask of boxes that a nearer box covers by more than _MAX_OCCLUDED_FRACTION."""
    intersections = compute_intersections(boxes, boxes)
    is_covered = intersections > _MAX_OCCLUDED_FRACTION * np.diag(intersections)[:, None]
    return np.any(is_covered & (ranges_m < ranges_m[:, None]), axis=1)


def _create_clutter_object(
    camera: PosedCamera, own_yaw_rad: float, frame_index: int, rng: np.random.Generator
) -> _ClutterObject:
    """Create a false object on the water ahead, at a log-uniform range."""
    log_range = rng.uniform(math.log(20), math.log(2000))
    azimuth_rad = own_yaw_rad + rng.uniform(-0.8, 0.8)
    offset = np.exp(log_range + 1j * azimuth_rad)
    position_m = np.append(camera.position_m[:2] + np.array([offset.real, offset.imag]), 0)
    return _ClutterObject(frame_index + int(rng.integers(1, 4)), position_m, width_px=rng.uniform(5, 25))


def _detect_clutter(clutter: list[_ClutterObject], camera: PosedCamera, rng: np.random.Generator) -> list[Detection]:
    detections = []
    for _, position_m, width_px in clutter:
        x, y = camera.project(position_m) + rng.normal(0, 1.5, 2)
        if width_px < x < camera.intrinsics.width - width_px and width_px < y < camera.intrinsics.height:
            label = BUOY if rng.random() < 0.3 else SHIP
            box = (x - width_px / 2, y - width_px / 2, width_px, width_px / 2)
            detections.append(Detection(label, rng.uniform(0.25, 0.6), box))
    return detections


def _project_wake(
    target: Target, time_s: float, camera: PosedCamera, unit_errors: FloatArray, noise: SensorNoise
) -> tuple[Polygon, ...]:
    """Project a widening strip along the stern's past positions. `unit_errors` perturb its length and its axis."""
    if target.motion.speed_mps < _MIN_WAKE_SPEED_MPS:
        return ()
    length_factor = math.exp(noise.wake_log_length_sigma * unit_errors[0])
    past_states = target.motion.compute_state(time_s - _WAKE_AGE_FRACTIONS * _WAKE_LIFETIME_S * length_factor)
    forward = np.exp(1j * past_states.yaw_rad)
    centerline = past_states.east_m + 1j * past_states.north_m - forward * target.length_m / 2
    half_width = 1j * forward * target.beam_m * (0.5 + _WAKE_AGE_FRACTIONS)
    contour = np.append(centerline + half_width, (centerline - half_width)[::-1])
    points = camera.project(np.stack([contour.real, contour.imag, np.zeros(len(contour))], axis=1)).view(np.complex128)
    axis_rotation = np.exp(1j * math.radians(noise.wake_axis_sigma_deg) * unit_errors[1])
    pixels = (points[0] + (points - points[0]) * axis_rotation).view(np.float64)
    if not np.isfinite(pixels).all():
        return ()
    return (np.clip(pixels, 0, (camera.intrinsics.width, camera.intrinsics.height)).astype(np.float32),)
