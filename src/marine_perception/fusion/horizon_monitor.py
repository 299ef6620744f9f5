"""Compare the visible horizon with the measured attitude, to refine a camera's tilt or to detect its misalignment."""

import math
from dataclasses import replace

import numpy as np

from marine_perception.classes import SceneClass
from marine_perception.geometry.camera import PosedCamera
from marine_perception.geometry.rotations import rotation_from_rotvec, rotvec_from_rotation
from marine_perception.tracking.track_table import NEVER
from marine_perception.vision.results import FrameResult

# Tuning values.
_MISALIGNMENT_RAD = math.radians(5)
_MISALIGNMENT_DELAY_S = 0.7
_COMPARISON_PERIOD_S = 0.25
_CORRECTION_TIME_CONSTANT_S = 4.0
_MAX_CORRECTION_STEP_S = 1.0
_SCENE_GRID_SIZE = 12
_MIN_REGION_SAMPLE_COUNT = 12
_MAX_WATER_FRACTION_ABOVE_HORIZON = 0.3
_MAX_SKY_FRACTION_BELOW_HORIZON = 0.8  # calm water reflects the sky


class HorizonMonitor:
    """The disagreement between one camera's horizon and the attitude."""

    def __init__(self) -> None:
        self.misalignment_message = ""  # empty unless the disagreement has persisted
        self._comparison_stamp = NEVER
        self._agreement_stamp = NEVER
        self._correction_rad = np.zeros(3)  # a rotation vector in the optical frame
        self._correction_weight = 0.0

    @property
    def is_consistent(self) -> bool:
        """Whether the last comparison, if any, agreed."""
        return self._agreement_stamp >= self._comparison_stamp

    def update(self, frame: FrameResult, camera: PosedCamera, stamp: float, *, estimate_correction: bool) -> None:
        """Compare the horizon of `frame`, or else its scene mask, with `camera`, which is posed by the attitude."""
        elapsed_s = stamp - self._comparison_stamp
        is_due = elapsed_s >= _COMPARISON_PERIOD_S or not self.is_consistent
        if not is_due or (not frame.horizon and frame.scene is None):
            return
        self._comparison_stamp = stamp
        if frame.horizon:
            aligned_camera, angle_rad = camera.align_to_horizon(frame.horizon)
            message = f"The horizon differs from the attitude by {math.degrees(angle_rad):.0f}°"
            is_consistent = angle_rad < _MISALIGNMENT_RAD
            if is_consistent and estimate_correction:
                gain = min(elapsed_s, _MAX_CORRECTION_STEP_S) / _CORRECTION_TIME_CONSTANT_S
                self._correction_weight += gain * (1 - self._correction_weight)
                sample_rad = rotvec_from_rotation(camera.rotation.T @ aligned_camera.rotation)
                self._correction_rad += (sample_rad - self._correction_rad) * (gain / self._correction_weight)
        else:
            message = "The scene mask has sky below the predicted horizon, or water above it"
            is_consistent = _is_scene_consistent(frame, camera)
        if is_consistent:
            self._agreement_stamp = stamp
            self.misalignment_message = ""
        elif stamp - self._agreement_stamp >= _MISALIGNMENT_DELAY_S:
            self.misalignment_message = f"{message}: the camera has moved, or its mount or the attitude is wrong."

    def correct_tilt(
        self, camera: PosedCamera, tilt_sigma_rad: float, horizon_sigma_rad: float
    ) -> tuple[PosedCamera, float]:
        """Return `camera` with the estimated correction applied, and the posterior of its bias `tilt_sigma_rad`."""
        if not self._correction_weight:
            return camera, tilt_sigma_rad
        # A correction that is large relative to the configured sigma shows that the sigma is too small.
        prior_variance = max(tilt_sigma_rad**2, float(self._correction_rad @ self._correction_rad) / 2)
        gain = prior_variance / (prior_variance + horizon_sigma_rad**2 / self._correction_weight)
        rotation = camera.rotation @ rotation_from_rotvec(gain * self._correction_rad)
        return replace(camera, rotation=rotation), math.sqrt(prior_variance * (1 - gain))


def _is_scene_consistent(frame: FrameResult, camera: PosedCamera) -> bool:
    """Return whether the scene mask has its water below the horizontal and its sky above."""
    assert frame.scene is not None
    grid_indices = np.arange(_SCENE_GRID_SIZE)
    grid_fractions = (np.stack(np.meshgrid(grid_indices, grid_indices), axis=-1) + 0.5) / _SCENE_GRID_SIZE
    depressions = camera.compute_directions(grid_fractions * (frame.width, frame.height))[1]
    columns, rows = (grid_fractions * frame.scene.shape[::-1]).astype(int).transpose(2, 0, 1)
    classes = frame.scene[rows, columns]
    checks = (
        (depressions < -_MISALIGNMENT_RAD, SceneClass.WATER, _MAX_WATER_FRACTION_ABOVE_HORIZON),
        (depressions > _MISALIGNMENT_RAD, SceneClass.SKY, _MAX_SKY_FRACTION_BELOW_HORIZON),
    )
    return not any(
        region.sum() >= _MIN_REGION_SAMPLE_COUNT and (classes[region] == unexpected_class).mean() > max_fraction
        for region, unexpected_class, max_fraction in checks
    )
