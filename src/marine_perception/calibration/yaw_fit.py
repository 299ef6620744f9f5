"""Estimation of the mount's yaw by aligning the bearings of AIS ships with those of detected ships."""

import math
from typing import NamedTuple

import numpy as np

from marine_perception.calibration.observations import (
    AisShip,
    CalibrationData,
    EstimationFailure,
    EstimationResult,
    ParameterEstimate,
)
from marine_perception.geometry.camera import PosedCamera
from marine_perception.geometry.geodesy import FloatArray
from marine_perception.geometry.rotations import wrap_angle

# Kernel density estimate of the yaw correction.
MAX_CORRECTION_RAD = math.radians(15)
_GRID_POINT_COUNT = 301
_KERNEL_WIDTH_RAD = math.radians(0.6)
_INLIER_TOLERANCE_RAD = 2 * _KERNEL_WIDTH_RAD
_MIN_PEAK_SEPARATION_RAD = 3 * _KERNEL_WIDTH_RAD

# Limits beyond which the estimate is rejected.
_MIN_MATCH_COUNT = 10
_MIN_INLIER_FRACTION = 0.25  # of the AIS positions in view
_MIN_INLIERS_PER_SHIP = 3
_MAX_SECOND_PEAK_RATIO = 0.7
_MAX_SIGMA_DEG = 0.5

# Biases that are common to all matches of one ship.
_AIS_POSITION_SIGMA_M = 3.0
_CENTER_SIGMA_FRACTION = 0.03  # of the ship's angular width
_WIDTH_ERROR_SIGMA_FRACTION = 0.3  # of the difference between the detected and the predicted width
_BOX_SIGMA_PX = 1.0

# Matching of boxes to AIS ships.
_MIN_VISIBLE_WIDTH_PX = 8
_IMAGE_BORDER_PX = 2  # a box nearer to the left or right edge counts as truncated
_HULL_ROW_FRACTION = 0.75  # of the box height: the row of bow and stern, which affects their azimuth under roll
_WIDTH_TOLERANCE_FRACTION = 0.4
_WIDTH_TOLERANCE_PX = 2
# A generic waterline with a pointed bow, as forward + i·port in fractions of the length and the beam.
_WATERLINE_POLYGON = np.array([0.5, 0.25 + 0.5j, -0.5 + 0.45j, -0.5 - 0.45j, 0.25 - 0.5j])


class Silhouette(NamedTuple):
    """The predicted horizontal extent of a ship, as seen from a camera."""

    azimuth_rad: float  # of its center, counterclockwise from east
    width_rad: float  # 0 if the ship's dimensions are unknown
    range_m: float


def predict_silhouette(ship: AisShip, camera: PosedCamera, time_offset_s: float) -> Silhouette:
    """Predict the silhouette of `ship` for `camera`, at `time_offset_s` after the stamp of its observation."""
    center_m = ship.offset_m + ship.relative_velocity_mps * time_offset_s - complex(*camera.position_m[:2])
    body_vertices_m = _WATERLINE_POLYGON.real * (ship.length_m or 0) + 1j * _WATERLINE_POLYGON.imag * (ship.beam_m or 0)
    vertices_m = body_vertices_m * np.exp(1j * ship.yaw_rad)
    vertex_angles_rad = np.angle(1 + vertices_m / center_m)  # relative to the azimuth of the center
    azimuth_rad = np.angle(center_m) + (vertex_angles_rad.max() + vertex_angles_rad.min()) / 2
    return Silhouette(float(azimuth_rad), float(np.ptp(vertex_angles_rad)), abs(center_m))


def fit_yaw(data: CalibrationData, angles_rad: FloatArray, time_offset_s: float) -> EstimationResult:
    """Estimate the yaw in degrees, given the mount's roll, pitch and initial yaw `angles_rad` [3] and `time_offset_s`.

    Each match of an AIS ship with a box of similar width gives a yaw correction. The mode of their density selects the
    inliers. The estimate is a weighted mean with one term per ship.
    """
    initial_yaw_rad = angles_rad[2]
    matches, visible_count = _match_ships_to_boxes(data, angles_rad, time_offset_s)
    if len(matches) < _MIN_MATCH_COUNT:
        return EstimationFailure(
            f"{len(matches)} AIS positions are within {math.degrees(MAX_CORRECTION_RAD):.0f}° of a detected ship, "
            f"but {_MIN_MATCH_COUNT} are required; record with AIS traffic in view"
        )
    corrections_rad = matches[:, 0]
    grid_rad = np.linspace(-MAX_CORRECTION_RAD, MAX_CORRECTION_RAD, _GRID_POINT_COUNT)
    density = np.array([np.exp(-(((corrections_rad - value) / _KERNEL_WIDTH_RAD) ** 2)).sum() for value in grid_rad])
    mode_rad = grid_rad[density.argmax()]
    inliers = matches[np.abs(corrections_rad - mode_rad) < _INLIER_TOLERANCE_RAD]
    if len(inliers) < max(_MIN_MATCH_COUNT, _MIN_INLIER_FRACTION * visible_count):
        return EstimationFailure(
            f"the best yaw aligns only {len(inliers)} of {visible_count} AIS positions in view with a detected ship"
        )
    off_peak_density = np.where(np.abs(grid_rad - mode_rad) > _MIN_PEAK_SEPARATION_RAD, density, 0)
    if off_peak_density.max() > _MAX_SECOND_PEAK_RATIO * density.max():
        best_yaw_deg = math.degrees(initial_yaw_rad + mode_rad)
        second_yaw_deg = math.degrees(initial_yaw_rad + grid_rad[off_peak_density.argmax()])
        return EstimationFailure(
            f"the yaw is ambiguous: {best_yaw_deg:.1f}° and {second_yaw_deg:.1f}° fit about equally well; "
            "record more AIS traffic"
        )
    return _estimate_yaw_from_inliers(inliers, initial_yaw_rad)


def _estimate_yaw_from_inliers(inliers: FloatArray, initial_yaw_rad: float) -> EstimationResult:
    """Combine `inliers` [N, 3], rows of `_match_ships_to_boxes`, by an inverse-variance mean over ships."""
    corrections_rad, mmsis, sigmas_rad = inliers.T
    unique_mmsis, inlier_counts = np.unique(mmsis, return_counts=True)
    ship_masks = [mmsis == mmsi for mmsi in unique_mmsis[inlier_counts >= _MIN_INLIERS_PER_SHIP]]
    ship_count = len(ship_masks)
    if not ship_count:
        return EstimationFailure(f"no AIS ship matches a detection in at least {_MIN_INLIERS_PER_SHIP} frames")
    ship_corrections_rad = np.array([np.median(corrections_rad[mask]) for mask in ship_masks])
    ship_variances = np.array([np.median(sigmas_rad[mask]) ** 2 + corrections_rad[mask].var() for mask in ship_masks])
    weights = 1 / ship_variances
    correction_rad = np.average(ship_corrections_rad, weights=weights)
    reduced_chi_squared = weights @ (ship_corrections_rad - correction_rad) ** 2 / max(ship_count - 1, 1)
    sigma_deg = math.degrees(math.sqrt(max(reduced_chi_squared, 1) / weights.sum()))
    if sigma_deg > _MAX_SIGMA_DEG:
        return EstimationFailure(
            f"the standard error of {sigma_deg:.1f}° exceeds {_MAX_SIGMA_DEG:g}°; record more ships, at longer range"
        )
    yaw_deg = math.degrees(wrap_angle(float(initial_yaw_rad + correction_rad)))
    summary = f"{len(inliers)} detections of {ship_count} AIS {'ship' if ship_count == 1 else 'ships'}"
    return ParameterEstimate(yaw_deg, sigma_deg, summary)


def _match_ships_to_boxes(
    data: CalibrationData, angles_rad: FloatArray, time_offset_s: float
) -> tuple[FloatArray, int]:
    """Return the matches [N, 3], and the number of AIS positions that should be visible, over all frames.

    A match is the yaw correction in radians, the MMSI, and the correction's standard error in radians.
    """
    focal_length_px = data.intrinsics.fx
    matches = []
    visible_count = 0
    for observation, camera in zip(data.observations, data.build_posed_cameras(angles_rad, time_offset_s), strict=True):
        box_azimuths_rad, box_widths_rad = _compute_box_angles(observation.boxes, camera)
        for ship in observation.ships:
            silhouette = predict_silhouette(ship, camera, time_offset_s)
            if _is_visible(silhouette, camera):
                visible_count += 1
            corrections_rad = wrap_angle(silhouette.azimuth_rad - box_azimuths_rad)
            width_errors_rad = box_widths_rad - silhouette.width_rad
            larger_widths_rad = np.maximum(np.abs(box_widths_rad), silhouette.width_rad)
            tolerances_rad = _WIDTH_TOLERANCE_FRACTION * larger_widths_rad + _WIDTH_TOLERANCE_PX / focal_length_px
            has_valid_width = (np.abs(width_errors_rad) < tolerances_rad) | (silhouette.width_rad == 0)
            for index in np.flatnonzero(has_valid_width & (np.abs(corrections_rad) < MAX_CORRECTION_RAD)):
                sigma_rad = _compute_match_sigma_rad(silhouette, width_errors_rad[index], focal_length_px)
                matches.append((corrections_rad[index], ship.mmsi, sigma_rad))
    return np.reshape(matches, (-1, 3)), visible_count


def _compute_box_angles(boxes: FloatArray, camera: PosedCamera) -> tuple[FloatArray, FloatArray]:
    """Return the center azimuth and the angular width, in radians, of those `boxes` [N, 4] that are not truncated."""
    left, top, width, height = boxes.T
    right = left + width
    is_complete = (left > _IMAGE_BORDER_PX) & (right < camera.intrinsics.width - _IMAGE_BORDER_PX)
    hull_rows = top + _HULL_ROW_FRACTION * height
    endpoints_px = np.stack([np.column_stack([left, hull_rows]), np.column_stack([right, hull_rows])])
    (left_azimuths_rad, right_azimuths_rad), _ = camera.compute_directions(endpoints_px[:, is_complete])
    widths_rad = wrap_angle(left_azimuths_rad - right_azimuths_rad)
    return right_azimuths_rad + widths_rad / 2, widths_rad


def _is_visible(silhouette: Silhouette, camera: PosedCamera) -> bool:
    direction = np.array([math.cos(silhouette.azimuth_rad), math.sin(silhouette.azimuth_rad), 0])
    column, _ = camera.project(camera.position_m + silhouette.range_m * direction)
    width_px = silhouette.width_rad * camera.intrinsics.fx
    return bool(0 < column < camera.intrinsics.width and width_px > _MIN_VISIBLE_WIDTH_PX)


def _compute_match_sigma_rad(silhouette: Silhouette, width_error_rad: float, focal_length_px: float) -> float:
    # A width error means that at least one edge of the box is wrong, which also shifts its center.
    center_sigma_rad = math.hypot(
        _CENTER_SIGMA_FRACTION * silhouette.width_rad, _WIDTH_ERROR_SIGMA_FRACTION * width_error_rad
    )
    return math.hypot(_AIS_POSITION_SIGMA_M / silhouette.range_m, center_sigma_rad, _BOX_SIGMA_PX / focal_length_px)
