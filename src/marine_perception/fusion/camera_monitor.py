"""Calibration, pose and diagnostic state of one camera."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import SceneClass
from marine_perception.errors import InputError
from marine_perception.fusion.diagnostics import Diagnosis, DiagnosticLevel, HealthStatus
from marine_perception.fusion.horizon_monitor import HorizonMonitor
from marine_perception.fusion.visual_attitude import (
    HORIZON_SIGMA_FRACTION,
    UNKNOWN_TILT_SIGMA_RAD,
    VisualAttitude,
    VisualAttitudeEstimator,
)
from marine_perception.geometry import sea_surface
from marine_perception.geometry.camera import Intrinsics, Mount, PosedCamera
from marine_perception.geometry.parameters import CameraParameters
from marine_perception.geometry.rotations import rotation_from_rpy, yaw_to_compass
from marine_perception.tracking.parameters import FusionParameters
from marine_perception.tracking.pose import Pose
from marine_perception.tracking.sensors.camera_measurements import (
    CameraMeasurements,
    CameraNoiseModel,
    PosedFrame,
    measure_boxes,
)
from marine_perception.tracking.track_table import NEVER
from marine_perception.vision.results import Detection, FrameResult, Visibility, VisibilityCondition

_NOMINAL_MOUNT = Mount.from_angles((0.0, 0.0, 3.0))  # assumed for bearings if the parameters give only intrinsics

# Tuning values.
_MIN_HEIGHT_M = 0.1
_STRIP_COUNT = 16  # vertical strips of the image, each of which must contain water
_MIN_WATER_FRACTION = 0.01
_SCENE_TIMEOUT_FACTOR = 2  # under overload, scene masks arrive less often than detections
_DEFAULT_PERIOD_S = 0.1
_INITIAL_CLUTTER_COUNT = 0.5
_CLUTTER_GAIN = 0.1  # per frame
_TILT_BIAS_TO_NOISE_RATIO = 3
_HEADING_BIAS_TO_NOISE_RATIO = 10
_TILT_TO_BEARING_NOISE_RATIO = 10
_MISS_WEIGHTS = {VisibilityCondition.DARK: 0.0, VisibilityCondition.HAZY: 0.4, VisibilityCondition.GLARE: 0.4}

CONDITION_DESCRIPTIONS = {
    VisibilityCondition.CLEAR: (DiagnosticLevel.OK, ""),
    VisibilityCondition.FROZEN: (DiagnosticLevel.ERROR, "The image is frozen."),
    VisibilityCondition.BLINDED: (DiagnosticLevel.ERROR, "The image is black, white or covered."),
    VisibilityCondition.DARK: (DiagnosticLevel.ERROR, "The image is too dark to detect an unlit vessel."),
    VisibilityCondition.HAZY: (DiagnosticLevel.WARNING, "Haze or fog reduces the detection range."),
    VisibilityCondition.GLARE: (DiagnosticLevel.WARNING, "Glare hides part of the image."),
}


class CameraMonitor:
    """Pose one camera's frames, and report the cause when they cannot be used.

    For each frame, call `register_frame`, and then `pose_by_visual_attitude` if `is_relative`, else
    `pose_by_navigation`.
    """

    detection_stamp: float  # of the last frame that the detector ran on
    _clutter_count: float

    def __init__(self, name: str, parameters: CameraParameters) -> None:
        self.name = name
        self.parameters = parameters
        self.mount = parameters.build_mount()
        self.intrinsics: Intrinsics | None = None  # at the frames' size
        self.strip_edges_rad = np.zeros(_STRIP_COUNT + 1)  # to the right of the optical axis
        self.max_water_range_m = math.inf  # in the image, with own ship level
        self._external_intrinsics: Intrinsics | None = None  # from CameraInfo or the caller
        self._frame_size: tuple[int, int] | None = None
        self._external_error_message = ""
        self._intrinsics_message = ""
        self.reset()

    def reset(self) -> None:
        """Discard all state derived from frames, and keep the calibration."""
        self.frame_stamp = NEVER
        self.clock_offset_s: float | None = None  # set while it is too large for the frames to be used
        self.clock_check_stamp = NEVER
        self.is_timed_by_arrival = False
        self.search_scale = 1.0
        self.visibility: Visibility | None = None
        self.strip_has_water = [True] * _STRIP_COUNT
        self._visibility_stamp = NEVER
        self._pose_error: Diagnosis | None = None
        self._has_measured_tilt = True  # from an IMU
        self._horizon_monitor = HorizonMonitor()
        self._reset_reference_frame(is_relative=False)

    @property
    def is_relative(self) -> bool:
        """Whether the frames are posed by their visual attitude rather than by own ship's sensors."""
        return self._attitude_estimator is not None

    @property
    def haze(self) -> float:
        """The fraction of the detection range that is lost to haze. The glare condition can include haze."""
        if self.visibility and self._condition in (VisibilityCondition.HAZY, VisibilityCondition.GLARE):
            return self.visibility.haze
        return 0.0

    @property
    def _condition(self) -> VisibilityCondition:
        return self.visibility.condition if self.visibility else VisibilityCondition.CLEAR

    @property
    def _is_image_valid(self) -> bool:
        return self._condition not in (VisibilityCondition.FROZEN, VisibilityCondition.BLINDED)

    def set_calibration(self, intrinsics: Intrinsics | None, mount: Mount | None, error_message: str) -> None:
        """Set the calibration that is used where the parameters give none, or the reason why a part is missing."""
        self.mount = self.parameters.build_mount() or mount
        self._external_error_message = error_message
        if intrinsics != self._external_intrinsics:
            self._external_intrinsics = intrinsics
            self._frame_size = None

    def get_recent_scene(self, now: float, timeout_s: float) -> PosedFrame | None:
        """Return the last frame with a scene mask, unless it has timed out. `timeout_s` is the camera's."""
        if self._scene_frame and now - self._scene_frame.stamp < _SCENE_TIMEOUT_FACTOR * timeout_s:
            return self._scene_frame
        return None

    def build_posed_camera(self, pose: Pose, width: int, height: int, origin_height_m: float) -> PosedCamera | None:
        """Return the camera at `pose` for frames of this size, or None if the calibration or rotation is missing."""
        self._update_intrinsics(width, height)
        if self._check_calibration(origin_height_m) or pose.rotation is None:
            return None
        assert self.intrinsics is not None and self.mount is not None
        origin_m = pose.position.real, pose.position.imag, origin_height_m
        camera = PosedCamera.from_body(self.intrinsics, self.mount, origin_m, pose.rotation)
        camera.position_m[2] = max(camera.height_m, _MIN_HEIGHT_M)
        return camera

    def add_relative_bearings(self, frame: FrameResult) -> FrameResult:
        """Return `frame` with the bearing of each box's center in the body frame, or unchanged without intrinsics."""
        self._update_intrinsics(frame.width, frame.height)
        if self.intrinsics is None or not frame.detections:
            return frame
        boxes = np.array([detection.box for detection in frame.detections])
        optical_rays = self.intrinsics.unproject_pixels(boxes[:, :2] + boxes[:, 2:] / 2)
        rays = optical_rays @ (self.mount or _NOMINAL_MOUNT).rotation.T
        bearings_deg = yaw_to_compass(np.arctan2(rays[:, 0], -rays[:, 1]))  # with the bow as north
        detections = tuple(
            replace(detection, relative_bearing_deg=bearing_deg)
            for detection, bearing_deg in zip(frame.detections, bearings_deg.tolist(), strict=True)
        )
        return replace(frame, detections=detections)

    def register_frame(
        self, frame: FrameResult, stamp: float, pose: Pose, origin_height_m: float, is_heading_expected: bool
    ) -> None:
        """Record the arrival and visibility of `frame`, and select how it is posed.

        A `pose` without a heading is an error only if `is_heading_expected`.
        """
        self.frame_stamp = max(self.frame_stamp, stamp)
        if frame.visibility:
            self.visibility = frame.visibility
            self._visibility_stamp = max(self._visibility_stamp, stamp)
        self._update_intrinsics(frame.width, frame.height)
        self._pose_error = self._check_calibration(origin_height_m)
        if self._pose_error:
            # A camera that is described by CameraInfo and TF may point in any direction.
            has_external_setup = bool(self._external_intrinsics or self._external_error_message)
            is_relative = self.intrinsics is not None and self.mount is None and not has_external_setup
        else:
            is_relative = pose.rotation is None
            if is_relative and is_heading_expected:
                message = "No heading at the frames' timestamps: tracks are relative to own ship."
                self._pose_error = Diagnosis(DiagnosticLevel.ERROR, "no_pose", message)
        if is_relative != self.is_relative:
            self._reset_reference_frame(is_relative=is_relative)

    def pose_by_navigation(
        self, frame: FrameResult, stamp: float, pose: Pose, parameters: FusionParameters
    ) -> PosedFrame | None:
        """Pose a registered `frame` in the map frame. Return None if it must not be used."""
        camera = self.build_posed_camera(pose, frame.width, frame.height, parameters.origin_height_m)
        orientation = pose.orientation
        if camera is None or orientation is None or not self._is_image_valid:
            return None
        self.max_water_range_m = _compute_max_water_range_m(self._build_level_camera(parameters.origin_height_m))
        is_mobile = parameters.station_latitude_deg is None
        tilt_bias_rad = math.radians(parameters.tilt_sigma_deg)
        tilt_noise_rad = orientation.tilt_sigma_rad + (tilt_bias_rad / _TILT_BIAS_TO_NOISE_RATIO if is_mobile else 0.0)
        horizon_sigma_rad = HORIZON_SIGMA_FRACTION * frame.width / camera.intrinsics.fy
        self._has_measured_tilt = orientation.roll_pitch_rad is not None
        if self._has_measured_tilt:
            is_clear = self._condition is VisibilityCondition.CLEAR
            self._horizon_monitor.update(frame, camera, stamp, estimate_correction=is_clear)
            if not self._horizon_monitor.is_consistent:
                return None
            if parameters.use_horizon:
                camera, tilt_bias_rad = self._horizon_monitor.correct_tilt(camera, tilt_bias_rad, horizon_sigma_rad)
        elif frame.horizon and parameters.use_horizon:
            camera = camera.align_to_horizon(frame.horizon)[0]
            tilt_bias_rad = horizon_sigma_rad
            tilt_noise_rad = horizon_sigma_rad
            self._visual_tilt_stamp = stamp
        else:
            tilt_bias_rad = horizon_sigma_rad
            tilt_noise_rad = UNKNOWN_TILT_SIGMA_RAD
        heading_bias_rad = math.radians(parameters.heading_sigma_deg)
        heading_noise_rad = heading_bias_rad / _HEADING_BIAS_TO_NOISE_RATIO if is_mobile else 0.0
        noise = CameraNoiseModel(
            bearing_bias_rad=heading_bias_rad,
            tilt_bias_rad=tilt_bias_rad,
            bearing_noise_rad=orientation.yaw_sigma_rad
            + heading_noise_rad
            + tilt_noise_rad / _TILT_TO_BEARING_NOISE_RATIO,
            tilt_noise_rad=tilt_noise_rad,
            heave_m=parameters.heave_sigma_m if is_mobile else 0.0,
            position_m=pose.antenna.sigma_m,
        )
        return self._record_scene(PosedFrame(stamp, frame, camera, noise))

    def pose_by_visual_attitude(
        self, frame: FrameResult, stamp: float, parameters: FusionParameters
    ) -> tuple[PosedFrame, VisualAttitude] | None:
        """Pose a registered `frame` in the camera's relative frame. Return None if it must not be used."""
        if not self._is_image_valid:
            return None
        assert self._attitude_estimator is not None
        level_camera = self._build_level_camera(parameters.origin_height_m)
        self.max_water_range_m = _compute_max_water_range_m(level_camera)
        attitude_frame = frame if parameters.use_horizon else replace(frame, horizon=None, scene=None)
        attitude = self._attitude_estimator.update(attitude_frame, stamp, level_camera)
        self._has_measured_tilt = False
        if attitude.has_tilt:
            self._visual_tilt_stamp = stamp
        # An unstated mount pitch is estimated as own ship's, so roll and pitch must not move the camera.
        position_m = rotation_from_rpy(0.0, 0.0, attitude.yaw_rad) @ level_camera.position_m
        camera = PosedCamera(level_camera.intrinsics, position_m, attitude.rotation @ level_camera.rotation)
        heading_bias_rad = math.radians(parameters.heading_sigma_deg)
        heading_noise_rad = heading_bias_rad / _HEADING_BIAS_TO_NOISE_RATIO
        noise = CameraNoiseModel(
            bearing_bias_rad=heading_bias_rad,
            tilt_bias_rad=attitude.tilt_bias_sigma_rad,
            bearing_noise_rad=heading_noise_rad + attitude.tilt_noise_sigma_rad / _TILT_TO_BEARING_NOISE_RATIO,
            tilt_noise_rad=attitude.tilt_noise_sigma_rad if self.mount else UNKNOWN_TILT_SIGMA_RAD,
            heave_m=parameters.heave_sigma_m,
        )
        return self._record_scene(PosedFrame(stamp, frame, camera, noise)), attitude

    def measure_detections(
        self, detections: Sequence[Detection], posed_frame: PosedFrame, velocity: complex, box_sigma_px: float
    ) -> CameraMeasurements:
        """Convert the `detections` of `posed_frame` to measurements. `velocity` is own ship's, in m/s."""
        camera = posed_frame.camera
        period_s = abs(posed_frame.stamp - self.detection_stamp) if self.detection_stamp > NEVER else _DEFAULT_PERIOD_S
        self.detection_stamp = max(self.detection_stamp, posed_frame.stamp)
        self.search_scale = posed_frame.frame.search_scale
        image_track_ids = None
        if self.is_relative:
            image_track_ids = np.array([detection.track_id or 0 for detection in detections], np.int64)
        return CameraMeasurements(
            stamp=posed_frame.stamp,
            period_s=period_s,
            origin=complex(*camera.position_m[:2]),
            velocity=velocity,
            height_m=camera.height_m,
            axis_rad=math.atan2(camera.rotation[1, 2], camera.rotation[0, 2]),
            half_fov_rad=float(np.ptp(self.strip_edges_rad)) / 2,
            noise=posed_frame.noise,
            pixel_rad=1 / camera.intrinsics.fx,
            clutter_count=self._clutter_count,
            miss_weight=_MISS_WEIGHTS.get(self._condition, 1.0),
            image_track_ids=image_track_ids,
            **measure_boxes(camera, detections, posed_frame.noise, box_sigma_px)._asdict(),
        )

    def update_clutter(self, box_count: int) -> None:
        """Update the expected clutter from the number of a frame's boxes that belong to no confirmed track."""
        self._clutter_count += _CLUTTER_GAIN * (box_count - self._clutter_count)

    def get_status(self, now: float, timeout_s: float) -> HealthStatus:
        """Return the most severe status at `now`. At ERROR or STALE, the camera's sector is blind."""
        diagnosis = self._check_stream(now, timeout_s) or self._check_errors(now, timeout_s)
        return HealthStatus(self.name, *(diagnosis or self._check_warnings(now, timeout_s)))

    def _check_stream(self, now: float, timeout_s: float) -> Diagnosis | None:
        if self.clock_offset_s is not None and now - self.clock_check_stamp <= timeout_s:
            direction = "ahead of" if self.clock_offset_s > 0 else "behind"
            message = f"Frame timestamps are {abs(self.clock_offset_s):.1f} s {direction} own ship's clock."
            return Diagnosis(DiagnosticLevel.ERROR, "clock", message)
        if self.frame_stamp == NEVER:
            return Diagnosis(DiagnosticLevel.STALE, "no_data", f"No frame received from camera {self.name!r}.")
        if now - self.frame_stamp > timeout_s:
            message = f"No frame for {now - self.frame_stamp:.1f} s (fusion.camera_timeout_s = {timeout_s})."
            return Diagnosis(DiagnosticLevel.STALE, "silent", message)
        return None

    def _check_errors(self, now: float, timeout_s: float) -> Diagnosis | None:
        level, message = CONDITION_DESCRIPTIONS[self._condition]
        if level is DiagnosticLevel.ERROR:
            return Diagnosis(level, self._condition.value, message)
        if self._pose_error:
            return self._pose_error
        if self._horizon_monitor.misalignment_message:
            return Diagnosis(DiagnosticLevel.ERROR, "knocked", self._horizon_monitor.misalignment_message)
        if now - self.detection_stamp > timeout_s:
            return Diagnosis(DiagnosticLevel.ERROR, "no_detections", "Frames are received, but no detector results.")
        if not self.max_water_range_m:
            return Diagnosis(DiagnosticLevel.ERROR, "no_water", "The camera's mount points above the horizon.")
        return None

    def _check_warnings(self, now: float, timeout_s: float) -> Diagnosis:
        warning = DiagnosticLevel.WARNING
        level, message = CONDITION_DESCRIPTIONS[self._condition]
        if now - self._visibility_stamp > timeout_s:
            return Diagnosis(warning, "no_visibility", "The vision results have no visibility classification.")
        if level is warning:
            return Diagnosis(warning, self._condition.value, message)
        if self._scene_frame and not self.get_recent_scene(now, timeout_s):
            return Diagnosis(warning, "no_scene", "Scene masks have timed out, so the shore is not detected.")
        if not any(self.strip_has_water):
            return Diagnosis(warning, "no_water", "The scene mask contains no water.")
        if self.is_timed_by_arrival:
            return Diagnosis(warning, "timed_by_arrival", "Frame timestamps are invalid, so the latency is unknown.")
        if not self._has_measured_tilt and now - self._visual_tilt_stamp > timeout_s:
            return Diagnosis(warning, "no_tilt", "No roll and pitch, and no visible horizon: no range is measured.")
        if self.is_relative:
            return Diagnosis(warning, "no_heading", "No heading received: tracks are relative to own ship.")
        if self._external_intrinsics and self.intrinsics and self._intrinsics_message:
            return Diagnosis(warning, "rescaled", self._intrinsics_message)
        return Diagnosis(DiagnosticLevel.OK, "ok", "Camera OK.")

    def _check_calibration(self, origin_height_m: float) -> Diagnosis | None:
        if self.intrinsics is None:
            default_message = f"No intrinsics: set cameras.{self.name}.horizontal_fov_deg, or provide CameraInfo."
            message = self._intrinsics_message or self._external_error_message or default_message
            return Diagnosis(DiagnosticLevel.ERROR, "no_calibration", message)
        if self.mount is None:
            default_message = f"No mount: set cameras.{self.name}.height_m, or provide the transform in TF."
            return Diagnosis(DiagnosticLevel.ERROR, "no_transform", self._external_error_message or default_message)
        height_m = self.mount.position_m[2] + origin_height_m
        if height_m < _MIN_HEIGHT_M:
            message = f"The camera is {height_m:.2f} m above the water: set fusion.origin_height_m."
            return Diagnosis(DiagnosticLevel.ERROR, "no_transform", message)
        return None

    def _reset_reference_frame(self, *, is_relative: bool) -> None:
        self.detection_stamp = NEVER
        self._attitude_estimator = VisualAttitudeEstimator() if is_relative else None
        self._scene_frame: PosedFrame | None = None
        self._clutter_count = _INITIAL_CLUTTER_COUNT
        self._visual_tilt_stamp = NEVER

    def _build_level_camera(self, origin_height_m: float) -> PosedCamera:
        """Return the camera with own ship level at the origin, its bow along x."""
        assert self.intrinsics is not None
        if self.mount is None:
            return PosedCamera.from_body(self.intrinsics, _NOMINAL_MOUNT, (0, 0, 0), np.eye(3))
        return PosedCamera.from_body(self.intrinsics, self.mount, (0, 0, origin_height_m), np.eye(3))

    def _record_scene(self, posed_frame: PosedFrame) -> PosedFrame:
        if posed_frame.frame.scene is not None:
            self._scene_frame = posed_frame
            self.strip_has_water = _find_strips_with_water(posed_frame.frame.scene)
        return posed_frame

    def _update_intrinsics(self, width: int, height: int) -> None:
        if self._frame_size == (width, height):
            return
        self._frame_size = width, height
        self._intrinsics_message = ""
        try:
            self.intrinsics = self.parameters.build_intrinsics(width, height)
            if self.intrinsics is None and (external := self._external_intrinsics):
                self.intrinsics = external.resize(width, height)
                if (external.width, external.height) != self._frame_size:
                    self._intrinsics_message = (
                        f"The calibration for {external.width}x{external.height} is rescaled to {width}x{height}."
                    )
        except InputError as error:
            self.intrinsics = None
            self._intrinsics_message = f"Invalid intrinsics: {error}."
        if self.intrinsics:
            edges_px = [(column, height / 2) for column in np.linspace(0, width, _STRIP_COUNT + 1)]
            rays = self.intrinsics.unproject_pixels(edges_px)
            self.strip_edges_rad = np.arctan2(rays[:, 0], rays[:, 2])


def _compute_max_water_range_m(camera: PosedCamera) -> float:
    """Return the range of the farthest water in the image: infinite if it has the horizon, and 0 if only sky."""
    image_size = camera.intrinsics.width, camera.intrinsics.height
    border_midpoints = np.array([(0.5, 0), (0.5, 1), (0, 0.5), (1, 0.5)]) * image_size
    ranges_m = sea_surface.depression_to_range(camera.compute_directions(border_midpoints)[1], camera.height_m)
    is_above_horizon = np.isnan(ranges_m)
    if is_above_horizon.all():
        return 0.0
    return math.inf if is_above_horizon.any() else float(ranges_m.max())


def _find_strips_with_water(scene: NDArray[np.uint8]) -> list[bool]:
    """Return which strips contain water. The others are occluded, for example by own rigging or a quay."""
    column_fractions = (scene[::2] == SceneClass.WATER).mean(axis=0, keepdims=True)
    strip_fractions = cv2.resize(column_fractions, (_STRIP_COUNT, 1), interpolation=cv2.INTER_AREA)[0]
    return (strip_fractions > _MIN_WATER_FRACTION).tolist()
