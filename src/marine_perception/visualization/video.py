"""Write H.264 video that a browser plays, and that stays readable if the run is interrupted."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.visualization.images import letterbox_image

_TIME_BASE_S = Fraction(1, 1000)
_MIN_FRAME_DURATION_S = 2 * float(_TIME_BASE_S)
_MAX_FRAME_DURATION_S = 1.0
_KEY_FRAME_PERIOD_S = 2.0
_BT601_COLOR_SPACE = 6  # FFmpeg's code for what OpenCV converts to; browsers otherwise assume BT.709 for large frames
_CONTAINER_OPTIONS = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}
# With "zerolatency" no frames wait in the encoder, where an interruption would lose them.
_ENCODER_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "crf": "26", "x264-params": "deblock=1,1"}


class VideoWriter:
    """Write a fragmented MP4 file, of which every two seconds are complete on disk before the next begin.

    Frames play at the rate of their stamps. A gap of over a second, or a stamp that does not advance, takes a second.
    """

    def __init__(self, path: Path, width: int, height: int) -> None:
        self.position_s = 0.0  # of the last frame, from the start of the video
        self._size = width + width % 2, height + height % 2  # 4:2:0 chroma subsampling needs even sides
        self._container = av.open(str(path), "w", format="mp4", options=dict(_CONTAINER_OPTIONS))
        self._stream = self._container.add_stream("libx264", options=dict(_ENCODER_OPTIONS), time_base=_TIME_BASE_S)
        self._stream.width, self._stream.height = self._size
        self._stream.pix_fmt = "yuv420p"
        self._stream.codec_context.colorspace = _BT601_COLOR_SPACE
        self._last_stamp: float | None = None
        self._key_frame_position_s = 0.0

    def write_frame(self, image: NDArray[np.uint8], stamp: float) -> None:
        """Append a BGR `image` of any size, captured at `stamp` seconds."""
        if self._last_stamp is not None:
            gap_s = stamp - self._last_stamp
            is_continuous = 0 < gap_s < _MAX_FRAME_DURATION_S
            self.position_s += max(gap_s, _MIN_FRAME_DURATION_S) if is_continuous else _MAX_FRAME_DURATION_S
        self._last_stamp = stamp
        planes = cv2.cvtColor(letterbox_image(image, *self._size), cv2.COLOR_BGR2YUV_I420)
        frame = av.VideoFrame.from_ndarray(np.asarray(planes, np.uint8), format="yuv420p")
        frame.pts = round(self.position_s / _TIME_BASE_S)
        frame.time_base = _TIME_BASE_S
        if self.position_s - self._key_frame_position_s >= _KEY_FRAME_PERIOD_S:
            frame.pict_type = av.video.frame.PictureType.I
            self._key_frame_position_s = self.position_s
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        """Flush the encoder and close the file."""
        try:
            self._container.mux(self._stream.encode())
        finally:
            self._container.close()
