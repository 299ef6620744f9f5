"""Estimation of roll, pitch and time offset by fitting the detected horizon to the horizon that the INS predicts.

A parameter vector [4] is the mount's roll, pitch and yaw in radians, and the time offset in seconds.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from marine_perception.calibration.observations import (
    MAX_TIME_OFFSET_S,
    CalibrationData,
    EstimationFailure,
    EstimationResult,
    ParameterEstimate,
)
from marine_perception.geometry import sea_surface
from marine_perception.geometry.camera import Mount
from marine_perception.geometry.geodesy import FloatArray
from marine_perception.vision.horizon import fit_line_ransac

# Limits beyond which an estimate is rejected.
_MIN_FRAME_COUNT = 20
_MIN_FRAME_FRACTION = 0.1
_MIN_HORIZON_WIDTH_FRACTION = 0.25
_MIN_TILT_RATE_RAD_S = math.radians(0.3)
_MAX_MEDIAN_RESIDUAL_RAD = math.radians(0.3)
_MAX_TILT_SIGMA_DEG = 0.1
_MAX_TIME_OFFSET_SIGMA_S = 0.02

# Least squares.
_YAW_INDEX = 2
_TIME_OFFSET_INDEX = 3
_PARAMETER_SCALES = (1, 1, 1, 10)
_RESIDUAL_SCALE_RAD = math.radians(0.05)  # the loss is quadratic below this and linear above it
_YAW_PRIOR_WEIGHT = 0.02
_TIME_OFFSET_PRIOR_WEIGHT_RAD_S = 1e-4
_GRID_SEARCH_POINT_COUNT = 31
_JACKKNIFE_BLOCK_COUNT = 6
_MIN_CAMERA_HEIGHT_M = 0.1
_TILT_RATE_INTERVAL_S = 0.3  # of the central difference

# Selection of the columns that show the true horizon.
_EDGE_SIGMA_PX = 0.3  # bias of the detected edge, common to all frames
_REFERENCE_WIDTH_PX = 1280  # the image width at which the inlier tolerance is _EDGE_SIGMA_PX
_MIN_TOLERANCE_SCALE = 0.7
_MIN_COLUMN_FREQUENCY = 0.3  # relative to the column with the most detections
_PENALTY_ABOVE_LINE = 2.0


@dataclass(frozen=True)
class HorizonFit:
    """The result of `fit_horizon`."""

    roll_deg: EstimationResult
    pitch_deg: EstimationResult
    time_offset_s: EstimationResult

    @classmethod
    def from_failure(cls, reason: str) -> "HorizonFit":
        """Build a result in which all three estimates failed for `reason`."""
        failure = EstimationFailure(reason)
        return cls(failure, failure, failure)


class _HorizonProblem:
    """The least-squares problem over the horizon points of all frames. Each observation must have a horizon."""

    def __init__(self, data: CalibrationData, initial_angles_rad: FloatArray) -> None:
        self.pixels = np.concatenate([observation.horizon_px for observation in data.observations])
        point_counts = [len(observation.horizon_px) for observation in data.observations]
        self.frame_indices = np.repeat(np.arange(len(point_counts)), point_counts)
        self.tilt_rate_rad_s = _compute_tilt_rate_rad_s(data)
        self.is_offset_observable = self.tilt_rate_rad_s >= _MIN_TILT_RATE_RAD_S
        self._data = data
        self._initial_angles_rad = initial_angles_rad
        self._rays = data.intrinsics.unproject_pixels(self.pixels)
        self._dip = sea_surface.compute_dip(max(data.origin_height_m + data.mount.position_m[2], _MIN_CAMERA_HEIGHT_M))

    def compute_residuals_rad(self, parameters: FloatArray) -> FloatArray:
        """Return the elevation [points] of each detected point above the horizon that `parameters` predict."""
        time_offset_s = parameters[_TIME_OFFSET_INDEX] if self.is_offset_observable else 0.0
        body_from_optical = Mount.from_angles((0, 0, 0), *parameters[:3]).rotation
        up_vectors = self._data.interpolate_attitudes(time_offset_s)[:, 2] @ body_from_optical
        return np.einsum("pk,pk->p", self._rays, up_vectors[self.frame_indices]) + self._dip

    def search_initial_parameters(self) -> FloatArray:
        """Return the initial angles with the best time offset of a grid search."""
        time_offset_s = 0.0
        if self.is_offset_observable:
            offsets_s = np.linspace(-MAX_TIME_OFFSET_S, MAX_TIME_OFFSET_S, _GRID_SEARCH_POINT_COUNT)
            time_offset_s = min(offsets_s, key=self._compute_detrended_error_rad)
        return np.append(self._initial_angles_rad, time_offset_s)

    def optimize_parameters(self, initial_parameters: FloatArray, point_mask: NDArray[np.bool_]) -> FloatArray:
        """Minimize the robust loss over the points in `point_mask` [points], with weak priors on yaw and offset."""

        def compute_scaled_residuals(parameters: FloatArray) -> FloatArray:
            yaw_prior = (parameters[_YAW_INDEX] - self._initial_angles_rad[_YAW_INDEX]) * _YAW_PRIOR_WEIGHT
            offset_prior = parameters[_TIME_OFFSET_INDEX] * _TIME_OFFSET_PRIOR_WEIGHT_RAD_S
            residuals_rad = self.compute_residuals_rad(parameters)[point_mask]
            return np.concatenate([residuals_rad, [yaw_prior, offset_prior]]) / _RESIDUAL_SCALE_RAD

        return least_squares(compute_scaled_residuals, initial_parameters, loss="soft_l1", x_scale=_PARAMETER_SCALES).x

    def compute_jackknife_sigmas(self, parameters: FloatArray, point_mask: NDArray[np.bool_]) -> FloatArray:
        """Return the standard errors [4]. Errors are correlated over seconds, so whole blocks of frames are omitted."""
        block_indices = self.frame_indices * _JACKKNIFE_BLOCK_COUNT // len(self._data.observations)
        solutions = [
            self.optimize_parameters(parameters, point_mask & (block_indices != block_index))
            for block_index in range(_JACKKNIFE_BLOCK_COUNT)
        ]
        return np.std(solutions, axis=0) * math.sqrt(_JACKKNIFE_BLOCK_COUNT - 1)

    def _compute_detrended_error_rad(self, time_offset_s: float) -> float:
        """Return the mean absolute residual after subtracting a line, which absorbs constant roll and pitch errors."""
        residuals_rad = self.compute_residuals_rad(np.append(self._initial_angles_rad, time_offset_s))
        ray_x = self._rays[:, 0]
        trend_rad = np.polyval(np.polyfit(ray_x, residuals_rad, 1), ray_x)
        return float(np.abs(residuals_rad - trend_rad).mean())


def fit_horizon(data: CalibrationData, initial_angles_rad: FloatArray) -> HorizonFit:
    """Estimate roll, pitch and time offset, starting from the mount's roll, pitch and yaw `initial_angles_rad` [3].

    Yaw is a nuisance parameter of the fit, because a yaw error couples the vessel's pitch into the camera's roll.
    """
    observations = tuple(observation for observation in data.observations if len(observation.horizon_px))
    if len(observations) < max(_MIN_FRAME_COUNT, _MIN_FRAME_FRACTION * len(data.observations)):
        return HorizonFit.from_failure(
            f"a horizon was detected in {len(observations)} of {len(data.observations)} frames; at least "
            f"{_MIN_FRAME_COUNT} and {_MIN_FRAME_FRACTION:.0%} of the frames must show a sky-water boundary across "
            f"{_MIN_HORIZON_WIDTH_FRACTION:.0%} of the image width, without haze"
        )
    problem = _HorizonProblem(replace(data, observations=observations), initial_angles_rad)
    parameters = problem.optimize_parameters(problem.search_initial_parameters(), np.ones(len(problem.pixels), bool))
    residuals_rad = problem.compute_residuals_rad(parameters)
    median_residual_rad = float(np.median(np.abs(residuals_rad)))
    if median_residual_rad > _MAX_MEDIAN_RESIDUAL_RAD or abs(parameters[_TIME_OFFSET_INDEX]) > MAX_TIME_OFFSET_S:
        return HorizonFit.from_failure(
            f"the horizon does not match the INS for any mount and any time offset within {MAX_TIME_OFFSET_S:g} s "
            f"(median residual {math.degrees(median_residual_rad):.2f}°); check ins.convention, the intrinsics and "
            "the camera's clock"
        )

    intrinsics = data.intrinsics
    columns_px = problem.pixels[:, 0]
    is_inlier = _find_inliers(columns_px, problem.frame_indices, -residuals_rad * intrinsics.fy, intrinsics.width)
    inlier_span_px = np.ptp(columns_px[is_inlier]) if is_inlier.any() else 0.0
    if inlier_span_px < _MIN_HORIZON_WIDTH_FRACTION * intrinsics.width:
        return HorizonFit.from_failure(
            f"the horizon is straight across less than {_MIN_HORIZON_WIDTH_FRACTION:.0%} of the image width; "
            "fog or low land occludes it, or the intrinsics are wrong"
        )
    parameters = problem.optimize_parameters(parameters, is_inlier)
    median_residual_rad = float(np.median(np.abs(problem.compute_residuals_rad(parameters)[is_inlier])))
    sigmas = problem.compute_jackknife_sigmas(parameters, is_inlier)

    roll_sigma_rad = math.hypot(sigmas[0], _EDGE_SIGMA_PX / inlier_span_px)
    pitch_sigma_rad = math.hypot(sigmas[1], _EDGE_SIGMA_PX / intrinsics.fy)
    summary = f"horizon in {len(observations)} frames, median residual {math.degrees(median_residual_rad):.3f}°"
    return HorizonFit(
        _build_tilt_estimate(parameters[0], roll_sigma_rad, summary),
        _build_tilt_estimate(parameters[1], pitch_sigma_rad, summary),
        _build_offset_estimate(
            problem, parameters[_TIME_OFFSET_INDEX], sigmas[_TIME_OFFSET_INDEX], median_residual_rad
        ),
    )


def _compute_tilt_rate_rad_s(data: CalibrationData) -> float:
    """Return the RMS of the vessel's combined roll and pitch rate over all frames."""
    earlier_up_vectors = data.interpolate_attitudes(-_TILT_RATE_INTERVAL_S / 2)[:, 2]
    later_up_vectors = data.interpolate_attitudes(_TILT_RATE_INTERVAL_S / 2)[:, 2]
    return math.sqrt(np.mean(np.sum((later_up_vectors - earlier_up_vectors) ** 2, axis=1))) / _TILT_RATE_INTERVAL_S


def _find_inliers(
    columns_px: FloatArray, frame_indices: NDArray, row_residuals_px: FloatArray, image_width: int
) -> NDArray[np.bool_]:
    """Return a mask [points] of the points whose column lies on the highest straight line.

    Fog and low land also produce a sharp edge, but always below the true horizon. `row_residuals_px` is positive down.
    """
    frame_means_px = np.bincount(frame_indices, row_residuals_px) / np.bincount(frame_indices)  # each frame's INS error
    centered_residuals_px = row_residuals_px - frame_means_px[frame_indices]
    columns, column_indices, counts = np.unique(columns_px, return_inverse=True, return_counts=True)
    medians_px = np.array([np.median(centered_residuals_px[column_indices == index]) for index in range(len(columns))])
    is_frequent = counts >= _MIN_COLUMN_FREQUENCY * counts.max()
    tolerance_px = _EDGE_SIGMA_PX * max(image_width / _REFERENCE_WIDTH_PX, _MIN_TOLERANCE_SCALE)
    line = fit_line_ransac(columns[is_frequent], medians_px[is_frequent], tolerance_px, _PENALTY_ABOVE_LINE)
    if line is None:
        return np.zeros(len(frame_indices), bool)
    intercept_px, gradient = line
    is_on_line = np.abs(medians_px - intercept_px - gradient * columns) <= tolerance_px
    return (is_frequent & is_on_line)[column_indices]


def _build_tilt_estimate(angle_rad: float, sigma_rad: float, summary: str) -> EstimationResult:
    sigma_deg = math.degrees(sigma_rad)
    if sigma_deg <= _MAX_TILT_SIGMA_DEG:
        return ParameterEstimate(math.degrees(angle_rad), sigma_deg, summary)
    return EstimationFailure(
        f"the standard error of {sigma_deg:.2f}° exceeds {_MAX_TILT_SIGMA_DEG:g}°; record for longer, or with a "
        "clearer horizon"
    )


def _build_offset_estimate(
    problem: _HorizonProblem, time_offset_s: float, jackknife_sigma_s: float, median_residual_rad: float
) -> EstimationResult:
    # The remaining residual may be a timing error that is common to all blocks, which the jackknife cannot detect.
    residual_sigma_s = median_residual_rad / max(problem.tilt_rate_rad_s, 1e-9) / math.sqrt(_JACKKNIFE_BLOCK_COUNT)
    sigma_s = math.hypot(jackknife_sigma_s, residual_sigma_s)
    summary = f"roll and pitch rate of {math.degrees(problem.tilt_rate_rad_s):.1f}°/s"
    if not problem.is_offset_observable or sigma_s > _MAX_TIME_OFFSET_SIGMA_S:
        return EstimationFailure(f"the {summary} is too low to estimate the time offset; record in waves")
    return ParameterEstimate(float(time_offset_s), sigma_s, summary)
