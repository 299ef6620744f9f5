"""Write the annotated video and the report of one run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from marine_perception.fusion.results import Picture
from marine_perception.vision.results import FrameResult
from marine_perception.visualization.images import letterbox_image
from marine_perception.visualization.mosaic import CameraMosaic
from marine_perception.visualization.overlay import OverlayRenderer
from marine_perception.visualization.report import RunMetadata, write_report
from marine_perception.visualization.run_history import RunHistory
from marine_perception.visualization.video import VideoWriter

VIDEO_FILENAME = "annotated.mp4"
REPORT_FILENAME = "report.html"
_VIDEO_SIZE = 1280, 720  # the frames of a single camera are scaled to fit this


class VisualizationWriter:
    """Write both files to `output_directory`. Call it in time order, from one thread. Several `cameras` are tiled."""

    def __init__(self, output_directory: Path, cameras: Sequence[str] = ()) -> None:
        self._output_directory = output_directory
        self._history = RunHistory()
        self._renderers: dict[str, OverlayRenderer] = {}
        self._video: VideoWriter | None = None
        self._mosaic = CameraMosaic(cameras) if len(cameras) > 1 else None
        self._unwritten_cameras: set[str] = set()  # whose last tile is not in the video yet
        self._still_count = 0

    def add_fusion_result(self, fusion_result: Picture) -> None:
        """Record a result of fusion. Call it before `add_frame` for the frame of the same time."""
        self._history.add_fusion_result(fusion_result)

    def add_frame(
        self,
        camera: str,
        image: NDArray[np.uint8],
        result: FrameResult,
        fusion_result: Picture | None,
        is_still: bool = False,
    ) -> None:
        """Annotate a BGR `image` and append it to the video.

        `fusion_result` is None without fusion. A still image is shown for one second, whatever its stamp.
        """
        renderer = OverlayRenderer(camera)
        stamp = result.stamp
        if is_still:
            self._still_count += 1
            stamp = float(self._still_count)
        else:
            renderer = self._renderers.setdefault(camera, renderer)
        # Drawing at the final size keeps the text legible.
        size = self._mosaic.tile_size if self._mosaic else _VIDEO_SIZE
        annotated = renderer.draw_frame(image, result, fusion_result, is_still, size)
        video_frame = letterbox_image(annotated, *size) if is_still or self._mosaic else annotated
        position_s = self._write_video_frame(camera, video_frame, stamp)

        self._history.add_frame(camera, annotated, result, fusion_result, position_s)
        if not is_still:
            self._history.video_duration_s = position_s
            self._history.objects.add_frame(camera, image, renderer.annotations, position_s)
        if renderer.uses_fused_ids:
            self._history.fused_id_cameras.add(camera)

    def close(self, metadata: RunMetadata) -> None:
        """Finish the video and write the report. An interrupted run calls this too."""
        try:
            if self._video:
                self._video.close()
        finally:
            write_report(self._output_directory / REPORT_FILENAME, self._history, metadata)

    def _write_video_frame(self, camera: str, image: NDArray[np.uint8], stamp: float) -> float:
        """Write `image`, or the mosaic once a camera has a second new frame. Return the video's position in seconds."""
        if self._mosaic:
            self._mosaic.set_tile(camera, image, stamp)
            if self._video and camera not in self._unwritten_cameras:
                self._unwritten_cameras.add(camera)
                return self._video.position_s
            self._unwritten_cameras = {camera}
            image = self._mosaic.compose_image(stamp)
        if self._video is None:
            self._video = VideoWriter(self._output_directory / VIDEO_FILENAME, image.shape[1], image.shape[0])
        self._video.write_frame(image, stamp)
        return self._video.position_s
