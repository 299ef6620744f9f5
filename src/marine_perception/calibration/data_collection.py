"""Collection of each camera's calibration data in one pass over a bag."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.calibration.ego_mask import EgoMaskProposer
from marine_perception.calibration.observations import ATTITUDE_OFFSETS_S, AisShip, CalibrationData, Observation
from marine_perception.classes import SHIP, SceneClass
from marine_perception.config import Config
from marine_perception.conversions.sensors import CameraSetup
from marine_perception.errors import InputError
from marine_perception.fusion.results import Picture
from marine_perception.geometry.camera import Intrinsics
from marine_perception.geometry.parameters import CameraParameters
from marine_perception.geometry.rotations import compass_to_yaw
from marine_perception.io.events import CameraChange, Frame, get_event_time
from marine_perception.io.readers.inputs import open_inputs
from marine_perception.io.run_log import RunLog
from marine_perception.navigation.reports import Attitude
from marine_perception.pipeline import Pipeline
from marine_perception.vision.horizon import find_horizon_points
from marine_perception.vision.pipeline import Stage, VisionPipeline
from marine_perception.vision.results import VisibilityCondition

MAX_OBSERVATION_COUNT = 600
_INITIAL_FRAME_INTERVAL_S = 0.19  # 5 Hz, with a margin for jitter
_MAX_ATTITUDE_GAP_S = 0.25
_STAMP_TOLERANCE_S = 1e-3
_ATTITUDE_HISTORY_S = 3 * ATTITUDE_OFFSETS_S[-1]
_MAX_AIS_AGE_S = 12.0
_MIN_AIS_RANGE_M = 100.0
_MAX_AIS_RANGE_M = 10_000.0


class ObservedFrame(NamedTuple):
    """An observation and its BGR images [H, W, 3]."""

    observation: Observation
    undistorted_image: NDArray
    raw_image: NDArray


class CalibrationCollector:
    """Collects at most MAX_OBSERVATION_COUNT observations of one camera, spread evenly over a bag of any length."""

    def __init__(self, camera_name: str, config: Config) -> None:
        self.parameters = config.cameras.get(camera_name, CameraParameters())
        self.setup = CameraSetup(None, None, "the camera has no frames in a bag, and a video has no INS data")
        self.ego_mask_proposer = EgoMaskProposer()
        self.preview_frame: ObservedFrame | None = None  # the best frame for the verification images
        self._config = config
        vision_parameters = config.get_vision_parameters(camera_name).model_copy(update={"dehaze": "never"})
        self._vision = VisionPipeline(vision_parameters, ~Stage.WAKES)
        self._pinhole_intrinsics: Intrinsics | None = None
        self._undistortion_maps: NDArray | None = None
        self._observations: list[Observation] = []
        self._pending_frames: deque[ObservedFrame] = deque()  # their attitudes are not complete yet
        self._frame_interval_s = _INITIAL_FRAME_INTERVAL_S
        self._last_frame_stamp = -math.inf

    def is_frame_due(self, stamp: float) -> bool:
        """Return whether a frame at `stamp` should be passed to `add_frame`."""
        return not self.setup.error_message and stamp - self._last_frame_stamp >= self._frame_interval_s

    def add_frame(self, image: NDArray, fusion_result: Picture) -> None:
        """Detect the horizon and ships in the BGR `image` [H, W, 3]. `fusion_result` is for its stamp.

        Raises InputError if the intrinsics are unknown, or differ from those of an earlier frame.
        """
        self._last_frame_stamp = fusion_result.stamp
        undistorted_image = self._undistort_image(image)
        result = self._vision.process_frame(undistorted_image, fusion_result.stamp, is_still=True)
        assert result.scene is not None, "the scene stage is enabled"
        self.ego_mask_proposer.add_frame(image, result.scene == SceneClass.SKY)
        horizon_px = np.column_stack(find_horizon_points(result.scene, undistorted_image))
        if result.visibility and result.visibility.condition is VisibilityCondition.HAZY:
            horizon_px = horizon_px[:0]  # in haze, the sky-water boundary is below the true horizon
        ship_boxes = [detection.box for detection in result.detections or () if detection.label == SHIP]
        observation = Observation(
            fusion_result.stamp,
            np.empty(0),
            horizon_px,
            np.reshape(ship_boxes, (-1, 4)),
            _select_ais_ships(fusion_result),
        )
        self._pending_frames.append(ObservedFrame(observation, undistorted_image, image))

    def complete_observations(self, attitudes: deque[Attitude], now_s: float) -> None:
        """Add `attitudes` to the pending frames whose attitude window ended before `now_s`; drop those with gaps."""
        while self._pending_frames:
            frame = self._pending_frames[0]
            if frame.observation.stamp + ATTITUDE_OFFSETS_S[-1] + _MAX_ATTITUDE_GAP_S >= now_s:
                return
            self._pending_frames.popleft()
            attitudes_rad = self._resample_attitudes(attitudes, frame.observation.stamp)
            if attitudes_rad is not None:
                self._store_frame(frame._replace(observation=replace(frame.observation, attitudes_rad=attitudes_rad)))

    def build_data(self) -> CalibrationData:
        """Return the collected data. Raises InputError if the intrinsics, the mount or all observations are missing."""
        mount = self.parameters.build_mount() or self.setup.mount
        if self._pinhole_intrinsics is None or mount is None:
            raise InputError(self.setup.error_message)
        if not self._observations:
            raise InputError(
                f"no frame has INS attitude at {1 / _MAX_ATTITUDE_GAP_S:g} Hz or more for "
                f"{ATTITUDE_OFFSETS_S[-1]:g} s before and after its stamp"
            )
        origin_height_m = self._config.fusion.origin_height_m
        return CalibrationData(self._pinhole_intrinsics, mount, origin_height_m, tuple(self._observations))

    def _store_frame(self, frame: ObservedFrame) -> None:
        if self.preview_frame is None or _score_preview(frame) > _score_preview(self.preview_frame):
            self.preview_frame = frame
        self._observations.append(frame.observation)
        if len(self._observations) > MAX_OBSERVATION_COUNT:
            self._observations = self._observations[::2]
            self._frame_interval_s *= 2

    def _undistort_image(self, image: NDArray) -> NDArray:
        """Remove the lens distortion from `image`, so that the horizon is a straight line."""
        height, width = image.shape[:2]
        intrinsics = self.parameters.build_intrinsics(width, height)
        if intrinsics is None and self.setup.intrinsics is not None:
            intrinsics = self.setup.intrinsics.resize(width, height)
        if intrinsics is None:
            raise InputError("the camera has no CameraInfo; set its horizontal_fov_deg or fx_px in --config")
        pinhole_intrinsics = replace(intrinsics, model="plumb_bob", distortion=())
        if self._pinhole_intrinsics is None:
            self._pinhole_intrinsics = pinhole_intrinsics
            if not intrinsics.is_pinhole:
                self._undistortion_maps = _build_undistortion_maps(intrinsics, pinhole_intrinsics)
        elif self._pinhole_intrinsics != pinhole_intrinsics:
            raise InputError("the camera's image size or intrinsics change within the bag")
        if self._undistortion_maps is None:
            return image
        return cv2.remap(image, self._undistortion_maps[0], self._undistortion_maps[1], cv2.INTER_LINEAR)

    def _resample_attitudes(self, attitudes: deque[Attitude], stamp: float) -> NDArray | None:
        """Return roll, pitch and yaw [samples, 3] at `stamp` + ATTITUDE_OFFSETS_S; None if `attitudes` has a gap."""
        fusion_parameters = self._config.fusion
        if fusion_parameters.station_latitude_deg is not None:
            return np.tile([0, 0, compass_to_yaw(fusion_parameters.station_heading_deg)], (len(ATTITUDE_OFFSETS_S), 1))
        if not attitudes:
            return None
        samples = sorted(
            (attitude.stamp - stamp, attitude.roll_rad, attitude.pitch_rad, attitude.yaw_rad) for attitude in attitudes
        )
        offsets_s, *angle_series_rad = np.transpose(samples)
        if offsets_s[0] > ATTITUDE_OFFSETS_S[0] or offsets_s[-1] < ATTITUDE_OFFSETS_S[-1]:
            return None
        if np.diff(offsets_s).max() > _MAX_ATTITUDE_GAP_S + _STAMP_TOLERANCE_S:
            return None
        return np.column_stack(
            [np.interp(ATTITUDE_OFFSETS_S, offsets_s, np.unwrap(angles_rad)) for angles_rad in angle_series_rad]
        )


def collect_calibration_data(
    bag_path: Path, config: Config, run_log: RunLog, on_progress: Callable[[float], object]
) -> dict[str, CalibrationCollector]:
    """Read the bag and return a collector for each camera name. `on_progress` receives the fraction read.

    The pipeline receives no frames, so its tracks are independent of the cameras that are being calibrated.
    """
    with open_inputs([bag_path], config, run_log) as inputs:
        if not inputs.cameras:
            raise InputError(f"{bag_path}: no camera found; calibration requires a bag with images and INS data")
        collectors = {name: CalibrationCollector(name, config) for name in inputs.cameras}
        pipeline = Pipeline(config, cameras=())
        attitudes: deque[Attitude] = deque()
        for event in inputs.read_events():
            on_progress(inputs.progress)
            now_s = get_event_time(event)
            if isinstance(event, CameraChange):
                collectors[event.camera].setup = event.setup
            elif not isinstance(event, Frame):
                pipeline.process_event(event)
            elif event.camera and collectors[event.camera].is_frame_due(now_s):
                try:
                    collectors[event.camera].add_frame(event.image, pipeline.picture(now_s))
                except InputError as error:
                    raise InputError(f"{bag_path}: {event.source}: {error}") from None
            if isinstance(event, Attitude):
                attitudes.append(event)
                while attitudes[0].stamp < now_s - _ATTITUDE_HISTORY_S:
                    attitudes.popleft()
            for collector in collectors.values():
                collector.complete_observations(attitudes, now_s)
    return collectors


def _build_undistortion_maps(intrinsics: Intrinsics, pinhole_intrinsics: Intrinsics) -> NDArray[np.float32]:
    """Return the x and y maps [2, H, W] for `cv2.remap`, from `intrinsics` to `pinhole_intrinsics`."""
    pixel_centers = np.stack(np.meshgrid(np.arange(intrinsics.width), np.arange(intrinsics.height)), axis=-1) + 0.5
    source_pixels = intrinsics.project_rays(pinhole_intrinsics.unproject_pixels(pixel_centers)) - 0.5
    return np.moveaxis(source_pixels, -1, 0).astype(np.float32, order="C")


def _select_ais_ships(fusion_result: Picture) -> tuple[AisShip, ...]:
    """Return the ships in `fusion_result` that have an MMSI, a recent measurement and a range within the limits."""
    own_velocity_mps = _compute_velocity_mps(fusion_result.own_ship.speed_mps, fusion_result.own_ship.course_deg)
    ships = []
    for track in fusion_result.tracks:
        if not track.mmsi or track.label != SHIP or track.unseen_s > _MAX_AIS_AGE_S:
            continue
        if track.east_m is None or track.north_m is None:
            continue
        offset_m = complex(track.east_m, track.north_m)
        if _MIN_AIS_RANGE_M < abs(offset_m) < _MAX_AIS_RANGE_M:
            relative_velocity_mps = _compute_velocity_mps(track.speed_mps, track.course_deg) - own_velocity_mps
            heading_deg = (track.course_deg or 0.0) if track.heading_deg is None else track.heading_deg
            yaw_rad = compass_to_yaw(heading_deg)
            ships.append(AisShip(track.mmsi, offset_m, relative_velocity_mps, yaw_rad, track.length_m, track.beam_m))
    return tuple(ships)


def _compute_velocity_mps(speed_mps: float | None, course_deg: float | None) -> complex:
    """Return the velocity as east + i·north. None counts as 0."""
    return (speed_mps or 0) * np.exp(1j * compass_to_yaw(course_deg or 0.0))


def _score_preview(frame: ObservedFrame) -> tuple[bool, int]:
    """Return a sort key that prefers a frame with a horizon, and then one with more ships to compare."""
    observation = frame.observation
    return len(observation.horizon_px) > 0, min(len(observation.boxes), len(observation.ships))
