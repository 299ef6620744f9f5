"""Obstacle and free-space points for a costmap, from scene masks and tracks."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import UNLABELED, SceneClass
from marine_perception.fusion.results import Obstacles
from marine_perception.geometry import sea_surface
from marine_perception.geometry.geodesy import ComplexArray
from marine_perception.tracking.pose import Pose
from marine_perception.tracking.sensors.camera_measurements import PosedFrame
from marine_perception.tracking.track_table import TrackTable

# Tuning values.
_MAX_COLUMN_COUNT = 320
_MAX_RANGE_SIGMA_FRACTION = 0.3  # beyond the range at which this is reached, nothing is marked or cleared
_FREE_RANGE_FRACTION = 0.8  # of the range to an obstacle
_MIN_HULL_LENGTH_M = 1.0
_CONTOUR_POINTS_PER_LENGTH_M = 3
_CONTOUR_POINT_COUNT_LIMITS = 8, 400


def collect_obstacles(
    scenes: Sequence[tuple[PosedFrame, float]], table: TrackTable, now: float, pose: Pose, max_range_m: float
) -> Obstacles:
    """Return the water boundaries and the track contours within `max_range_m`, relative to `pose`.

    Each of `scenes` is a frame with a scene mask and its camera's detection range in meters, beyond which it clears
    nothing. `scenes`, `table` and `pose` share one frame. The result is empty if `pose` has no yaw.
    """
    points = [np.empty(0, np.complex128)]
    classes = [np.empty(0, np.uint8)]
    free_points = [np.empty(0, np.complex128)]
    if pose.yaw_rad is not None:
        for posed_frame, detection_range_m in scenes:
            boundary, boundary_classes, free_ends = _project_water_boundary(posed_frame, max_range_m, detection_range_m)
            points.append(boundary)
            classes.append(boundary_classes)
            free_points.append(free_ends)
        for contour, scene_class in _generate_hull_contours(table, now, pose, max_range_m):
            points.append(contour)
            classes.append(np.full(len(contour), scene_class, np.uint8))
    return Obstacles(_transform_to_body(points, pose), np.concatenate(classes), _transform_to_body(free_points, pose))


def _transform_to_body(point_arrays: list[ComplexArray], pose: Pose) -> NDArray[np.float32]:
    body_points = (np.concatenate(point_arrays) - pose.position) * np.exp(-1j * (pose.yaw_rad or 0.0))
    return body_points.view(np.float64).reshape(-1, 2).astype(np.float32)


def _project_water_boundary(
    posed_frame: PosedFrame, max_range_m: float, detection_range_m: float
) -> tuple[ComplexArray, NDArray[np.uint8], ComplexArray]:
    """Project the lowest obstacle pixel in each column of the scene mask onto the sea surface.

    Returns those points, their classes, and the end of the free space along each column.
    """
    frame = posed_frame.frame
    camera = posed_frame.camera
    assert frame.scene is not None
    height, width = frame.scene.shape
    columns = np.arange(0, width, -(-width // _MAX_COLUMN_COUNT))
    bottom_up_classes = frame.scene[::-1, columns]
    is_water = bottom_up_classes == SceneClass.WATER
    # Sky below the horizon is a reflection, and own hull is neither water nor an obstacle.
    is_obstacle = (bottom_up_classes > SceneClass.WATER) & (bottom_up_classes != UNLABELED)
    has_obstacle = is_obstacle.any(axis=0)
    rows_from_bottom = np.where(has_obstacle, is_obstacle.argmax(axis=0), height - is_water[::-1].argmax(axis=0))
    classes = bottom_up_classes[np.minimum(rows_from_bottom, height - 1), np.arange(len(columns))]

    x_px = (columns + 0.5) * frame.width / width
    y_px = (height - rows_from_bottom) * frame.height / height
    azimuth_rad, depression = camera.compute_directions(np.stack([x_px, y_px], axis=1))
    tilt_sigma_rad = np.hypot(posed_frame.noise.tilt_bias_rad, posed_frame.noise.tilt_noise_rad)
    valid_range_m = min(max_range_m, _MAX_RANGE_SIGMA_FRACTION * camera.height_m / tilt_sigma_rad)
    range_m = np.fmin(sea_surface.depression_to_range(depression, camera.height_m), valid_range_m)
    is_marked = has_obstacle & (range_m < valid_range_m)
    is_cleared = is_water.any(axis=0) & (is_water.argmax(axis=0) < rows_from_bottom) & (detection_range_m > 0)
    free_range_m = np.minimum(np.where(is_marked, _FREE_RANGE_FRACTION * range_m, range_m), detection_range_m)
    origin = complex(*camera.position_m[:2])
    direction = np.exp(1j * azimuth_rad)
    return (
        (origin + range_m * direction)[is_marked],
        classes[is_marked],
        (origin + free_range_m * direction)[is_cleared],
    )


def _generate_hull_contours(
    table: TrackTable, now: float, pose: Pose, max_range_m: float
) -> Iterator[tuple[ComplexArray, SceneClass]]:
    """Yield points about 1 m apart around each near track: an ellipse if its dimensions are known, else a circle."""
    rows = (table.is_confirmed & ~table.is_virtual & (pose.antenna.is_georeferenced | (table.mmsi < 0))).nonzero()[0]
    centers = table.extrapolate_centers(rows, now)
    ranges_m = np.abs(centers - pose.position)
    has_range = (table.mmsi[rows] >= 0) | (table.compute_position_sigma_m(rows) < _MAX_RANGE_SIGMA_FRACTION * ranges_m)
    is_selected = (ranges_m < max_range_m) & has_range
    for row, center, range_m in zip(rows[is_selected], centers[is_selected], ranges_m[is_selected], strict=True):
        length_m = table.length_m[row]
        beam_m = table.beam_m[row]
        heading_rad = table.heading_rad[row]
        if np.isnan(length_m):
            length_m = np.fmax(table.width_rad[row] * range_m, _MIN_HULL_LENGTH_M)
        if np.isnan(beam_m + heading_rad):
            beam_m = length_m
            heading_rad = 0.0
        point_count = int(np.clip(_CONTOUR_POINTS_PER_LENGTH_M * length_m, *_CONTOUR_POINT_COUNT_LIMITS))
        angles = np.linspace(0, 2 * np.pi, point_count, endpoint=False)
        contour = np.exp(1j * heading_rad) * (length_m * np.cos(angles) + 1j * beam_m * np.sin(angles)) / 2
        yield center + contour, SceneClass.BUOY if table.buoy_score[row] > 0 else SceneClass.SHIP
