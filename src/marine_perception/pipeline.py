"""Dispatches events to vision and fusion. It depends on neither ROS nor files."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, overload

import numpy as np
from numpy.typing import NDArray

from marine_perception.config import Config
from marine_perception.errors import InputError
from marine_perception.fusion.engine import Fusion
from marine_perception.fusion.results import Picture
from marine_perception.geometry.parameters import CameraParameters
from marine_perception.io.events import CameraChange, Frame, ProcessedFrame
from marine_perception.navigation.nmea import NmeaDecoder
from marine_perception.navigation.reports import Report
from marine_perception.vision.frame_validation import validate_frame
from marine_perception.vision.results import FrameResult

if TYPE_CHECKING:
    from marine_perception.vision.pipeline import VisionPipeline


class Pipeline:
    """Accepts stamped images and reports in any mix, and returns the fusion result at any requested time.

    All times are Unix seconds. It reads no clock and never blocks. Use it from one thread at a time.
    """

    def __init__(self, config: Config | None = None, cameras: Sequence[str] | None = None) -> None:
        """Expect `cameras`, by default those of `config`. Each is reported as blind until its first frame."""
        self.config = config or Config()
        self.cameras = tuple(dict.fromkeys(self.config.cameras if cameras is None else cameras))
        camera_parameters = {name: self.config.cameras.get(name, CameraParameters()) for name in self.cameras}
        self.fusion = Fusion(self.config.fusion, camera_parameters)
        self.nmea = NmeaDecoder(self.config.nmea)
        self._vision_pipelines: dict[str, VisionPipeline] = {}

    @overload
    def process_event(self, event: Frame) -> FrameResult: ...
    @overload
    def process_event(self, event: ProcessedFrame | CameraChange | Report) -> None: ...
    def process_event(self, event: Frame | ProcessedFrame | CameraChange | Report) -> FrameResult | None:
        """Dispatch one event to vision or fusion. Return the vision result for a `Frame`, and otherwise None."""
        if isinstance(event, Frame):
            return self._process_frame(event, self.config.outputs.scene_masks)
        if isinstance(event, ProcessedFrame):
            self.fusion.add_frame(event.camera, event.result, event.has_detections, event.timed_by_arrival)
        elif isinstance(event, CameraChange):
            self.fusion.set_camera(event.camera, *event.setup)
        else:
            self.fusion.add(event)
        return None

    def add(self, report: Report) -> None:
        """Add any report of `navigation.reports`, such as a fix, an attitude, an AIS report or a radar contact."""
        self.process_event(report)

    def add_nmea(self, line: str | bytes, received: float) -> None:
        """Add the NMEA sentences in `line`, received at time `received`. `nmea.skipped` counts the invalid ones."""
        for report in self.nmea.decode(line, received):
            self.process_event(report)

    def add_image(
        self, image: NDArray[np.uint8], stamp: float, camera: str | None = None, *, full_size_scene: bool = False
    ) -> FrameResult:
        """Run vision on a camera's next frame, and pass the result to fusion.

        Args:
            image: (height, width, 3), BGR.
            stamp: The capture time on the camera's clock.
            camera: One of `cameras`; the first by default.
            full_size_scene: Return the scene mask at the image's size.
        """
        camera = camera or next(iter(self.cameras), "")
        return self._process_frame(Frame(stamp, camera, camera, image), full_size_scene)

    def look(self, image: NDArray[np.uint8], stamp: float = 0.0) -> FrameResult:
        """Run vision on one independent (height, width, 3) BGR image, with no tracking and a full-size scene mask."""
        vision = self.vision(None)
        vision.reset()
        return vision.process_frame(image, stamp, full_size_scene=True, is_still=True)

    def picture(self, now: float) -> Picture:
        """Return the tracks, own-ship state, coverage and diagnostics at time `now` on the inputs' clock."""
        return self.fusion.picture(now)

    def vision(self, camera: str | None) -> "VisionPipeline":
        """Return the vision pipeline of `camera`, or for None that of single images. The first call loads it."""
        key = camera or ""
        if key not in self._vision_pipelines:
            from marine_perception.vision.pipeline import VisionPipeline

            parameters = self.config.get_vision_parameters(camera or next(iter(self.config.cameras), ""))
            self._vision_pipelines[key] = VisionPipeline(parameters)
        return self._vision_pipelines[key]

    def _process_frame(self, frame: Frame, full_size_scene: bool) -> FrameResult:
        camera = frame.camera
        if camera is None:
            return self.look(frame.image, frame.stamp)
        height, width = validate_frame(frame.image).shape[:2]
        if camera not in self.cameras:
            raise InputError(f"unknown camera {camera!r}; the cameras are: {', '.join(self.cameras) or 'none'}")
        if frame.starts_clip:
            self.vision(camera).reset()
        horizon = self.fusion.predict_horizon(camera, frame.stamp, width, height)
        result = self.vision(camera).process_frame(frame.image, frame.stamp, horizon, full_size_scene=full_size_scene)
        result = self.fusion.add_relative_bearings(camera, result)
        self.process_event(ProcessedFrame(camera, result, timed_by_arrival=frame.timed_by_arrival))
        return result
