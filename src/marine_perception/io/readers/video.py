"""Reads video files as frames."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.errors import InputError
from marine_perception.io.events import Frame
from marine_perception.io.image_decoding import validate_image_size
from marine_perception.io.run_log import RunLog

if TYPE_CHECKING:
    import av
    from av.container import InputContainer


_DEFAULT_FPS = 25.0  # FFmpeg's, for a stream that states none
_BT_601_COLOR_SPACES = (2, 5, 6)  # FFmpeg's AVColorSpace; it decodes 2, unspecified, as BT.601
_FULL_COLOR_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
_TEXT_FORMATS = ("tty", "bin")  # demuxers with which FFmpeg renders any text file as a video


def is_video(path: Path) -> bool:
    """Return whether FFmpeg finds a video stream in the file."""
    try:
        _open_video(path).close()
    except InputError:
        return False
    return True


class VideoReader:
    """The `EventReader` of a video file."""

    def __init__(self, path: Path, camera: str, start_s: float, fps: float | None, run_log: RunLog) -> None:
        """Stamp the frames from `start_s` on, by their presentation times unless `fps` is given."""
        self.name = path.name
        self.cameras: tuple[str, ...] = (camera,)
        self.progress = 0.0
        self._path = path
        self._start_s = start_s
        self._fps = fps
        self._run_log = run_log
        with _open_video(path) as container:
            stream = container.streams.video[0]
            self._period_s = 1 / (fps or float(stream.average_rate or stream.guessed_rate or _DEFAULT_FPS))
            if container.duration and not fps:
                self._duration_s = container.duration / 1e6
            else:
                frame_count = stream.frames or sum(1 for _ in container.demux(stream))
                self._duration_s = frame_count * self._period_s
        self.end_s = start_s + self._duration_s + self._period_s

    def read_events(self) -> Iterator[Frame]:
        """Yield the frames, rotated as their metadata says. Raise InputError if none can be decoded."""
        elapsed_s = -self._period_s
        origin_s = math.nan  # the presentation time at which `elapsed_s` is 0
        is_first = True
        for frame in self._decode_frames():
            # Stamps must increase even if the recorder resets its clock within the file.
            if self._fps or frame.time is None or not frame.time - origin_s > elapsed_s:
                elapsed_s += self._period_s
                origin_s = (frame.time or 0.0) - elapsed_s
            else:
                elapsed_s = frame.time - origin_s
            self.progress = min(elapsed_s / max(self._duration_s, self._period_s), 1.0)
            image = np.ascontiguousarray(np.rot90(_convert_to_bgr(frame), round(frame.rotation / 90)))
            yield Frame(self._start_s + elapsed_s, self.cameras[0], self.name, image, starts_clip=is_first)
            is_first = False
        if is_first:
            raise InputError(f"{self._path}: no frame can be decoded")

    def _decode_frames(self) -> Iterator["av.VideoFrame"]:
        import av

        with _open_video(self._path) as container:
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            packet_count = 0  # without the empty packet that ends the stream
            try:
                for packet_count, packet in enumerate(container.demux(stream)):  # noqa: B007
                    try:
                        yield from packet.decode()
                    except av.InvalidDataError:
                        self._run_log.count_skipped(self.name, "frame that cannot be decoded")
            except av.FFmpegError as error:
                self._run_log.add_warning(f"{self.name} is corrupt ({error.strerror}); it was read up to the error")
            if packet_count < stream.frames:
                self._run_log.add_warning(f"{self.name} is truncated: it has {packet_count} of {stream.frames} frames")


def _convert_to_bgr(frame: "av.VideoFrame") -> NDArray[np.uint8]:
    is_limited_range_i420 = (
        frame.format.name == "yuv420p"
        and frame.colorspace in _BT_601_COLOR_SPACES
        and frame.color_range != _FULL_COLOR_RANGE
    )
    has_even_size = frame.width % 2 == 0 and frame.height % 2 == 0
    if is_limited_range_i420 and has_even_size:  # OpenCV converts this format in a third of FFmpeg's time
        return np.asarray(cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2BGR_I420), np.uint8)
    return np.asarray(frame.to_ndarray(format="bgr24"), np.uint8)


def _open_video(path: Path) -> "InputContainer":
    import av

    try:
        # Without the whitelist, FFmpeg fetches any URL that a playlist names.
        container = av.open(f"file:{path.resolve()}", options={"protocol_whitelist": "file"}, metadata_errors="ignore")
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a readable video ({error.strerror})") from None
    try:
        streams = container.streams.video
        if not streams or streams[0].codec_context is None or container.format.name in _TEXT_FORMATS:
            raise InputError("no video stream")
        validate_image_size(streams[0].codec_context.width, streams[0].codec_context.height)
    except InputError as error:
        container.close()
        raise InputError(f"{path}: {error}") from None
    return container
