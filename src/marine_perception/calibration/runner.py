"""Calibration of all cameras in a bag. Writes a parameter file and verification images."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from ruamel.yaml import YAML

from marine_perception.calibration.check_images import draw_comparison, draw_mask_preview
from marine_perception.calibration.data_collection import CalibrationCollector, collect_calibration_data
from marine_perception.calibration.observations import EstimationFailure, EstimationResult, ParameterEstimate
from marine_perception.calibration.solver import compute_mount_angles_rad, solve_calibration
from marine_perception.config import Config
from marine_perception.errors import InputError
from marine_perception.files import require_empty_directory, write_atomically
from marine_perception.io.run_log import RunLog
from marine_perception.io.writers.results import sanitize_filename

CONFIG_FILENAME = "config.yaml"
_COMPARISON_FILENAME = "before_and_after.jpg"
_EGO_MASK_FILENAME = "own_hull.png"
_EGO_MASK_PREVIEW_FILENAME = "own_hull_preview.jpg"
_POSITION_PARAMETERS = ("forward_m", "left_m", "height_m")
_ANGLE_PARAMETERS = ("roll_deg", "pitch_deg", "yaw_deg")
_MOUNT_DECIMALS = 3
_TIME_OFFSET_DECIMALS = 4


@dataclass(frozen=True)
class CameraCalibrationResult:
    """The calibration of one camera. The keys of the dictionaries are camera parameter names."""

    initial_values: dict[str, float]
    estimates: dict[str, EstimationResult]
    settings: dict[str, float]  # the values that are written to the parameter file
    ego_mask_path: Path | EstimationFailure


def calibrate_from_bag(
    bag_path: Path,
    output_directory: Path,
    config: Config,
    run_log: RunLog,
    on_progress: Callable[[float], object] = lambda fraction: None,
) -> dict[str, CameraCalibrationResult]:
    """Calibrate each camera in the bag, starting from `config`, and return the results by camera name.

    `output_directory` must be new or empty. The parameter file is written only if at least one estimate succeeded.
    A camera without usable data is skipped with a warning in `run_log`. Raises InputError if all are skipped.
    """
    require_empty_directory(output_directory)
    results = {}
    error_messages = []
    for camera_name, collector in collect_calibration_data(bag_path, config, run_log, on_progress).items():
        try:
            results[camera_name] = _calibrate_camera(collector, output_directory / sanitize_filename(camera_name))
        except InputError as error:
            error_messages.append(f"{camera_name}: {error}")
            run_log.add_warning(f"camera {camera_name} is skipped: {error}")
    if not results:
        raise InputError(f"{bag_path}: {'; '.join(error_messages)}")
    settings = {
        f"cameras.{camera_name}.{name}": value
        for camera_name, result in results.items()
        for name, value in result.settings.items()
    }
    if settings:
        calibrated_config = config.with_settings(settings, f"the calibration from {bag_path}")
        _write_config(output_directory / CONFIG_FILENAME, calibrated_config)
    return results


def _calibrate_camera(collector: CalibrationCollector, camera_directory: Path) -> CameraCalibrationResult:
    data = collector.build_data()
    calibration = solve_calibration(data)
    initial_offset_s = collector.parameters.time_offset_s
    initial_angles_deg = np.degrees(compute_mount_angles_rad(data.mount)).tolist()
    initial_values = dict(zip(_ANGLE_PARAMETERS, initial_angles_deg, strict=True), time_offset_s=initial_offset_s)
    estimates = dict(calibration.estimates)
    settings = {}
    offset_estimate = estimates["time_offset_s"]
    if isinstance(offset_estimate, ParameterEstimate):
        total_offset_s = initial_offset_s + offset_estimate.value
        estimates["time_offset_s"] = replace(offset_estimate, value=total_offset_s)
        settings["time_offset_s"] = round(total_offset_s, _TIME_OFFSET_DECIMALS)
    if any(isinstance(estimates[name], ParameterEstimate) for name in _ANGLE_PARAMETERS):
        mount_values = [*data.mount.position_m, *np.degrees(calibration.angles_rad)]
        for name, value in zip(_POSITION_PARAMETERS + _ANGLE_PARAMETERS, mount_values, strict=True):
            settings[name] = round(float(value), _MOUNT_DECIMALS)

    camera_directory.mkdir(parents=True, exist_ok=True)
    frame = collector.preview_frame
    assert frame is not None, "build_data requires at least one observation"
    comparison = draw_comparison(frame.undistorted_image, frame.observation, data, calibration)
    _write_image(camera_directory / _COMPARISON_FILENAME, comparison)
    ego_mask = collector.ego_mask_proposer.propose_mask()
    if isinstance(ego_mask, EstimationFailure):
        return CameraCalibrationResult(initial_values, estimates, settings, ego_mask)
    _write_image(camera_directory / _EGO_MASK_FILENAME, ego_mask)
    _write_image(camera_directory / _EGO_MASK_PREVIEW_FILENAME, draw_mask_preview(frame.raw_image, ego_mask))
    return CameraCalibrationResult(initial_values, estimates, settings, camera_directory / _EGO_MASK_FILENAME)


def _write_config(path: Path, config: Config) -> None:
    buffer = io.BytesIO()
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.dump(config.model_dump(mode="json", exclude_unset=True), buffer)
    write_atomically(path, buffer.getvalue())


def _write_image(path: Path, image: NDArray) -> None:
    _, encoded_image = cv2.imencode(path.suffix, image)
    write_atomically(path, encoded_image.tobytes())
