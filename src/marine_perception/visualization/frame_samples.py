"""A few annotated frames, spread evenly over a run of any length."""

import numpy as np
from numpy.typing import NDArray

from marine_perception.visualization.images import encode_jpeg, resize_to_fit

MAX_FRAME_SAMPLE_COUNT = 8
_REPORT_FRAME_SIZE = 960, 540


class FrameSampler:
    """Keep every n-th frame, and double n whenever there are more than MAX_FRAME_SAMPLE_COUNT."""

    def __init__(self) -> None:
        self.samples: list[tuple[float, bytes]] = []  # position in the video in seconds, and JPEG
        self.frame_count = 0
        self._stride = 1

    def add_frame(self, annotated: NDArray[np.uint8], position_s: float) -> None:
        """Count the BGR frame `annotated`, which is `position_s` into the video, and keep it if it is due."""
        if self.frame_count % self._stride == 0:
            self.samples.append((position_s, encode_report_frame(annotated)))
            if len(self.samples) > MAX_FRAME_SAMPLE_COUNT:
                self.samples = self.samples[::2]
                self._stride *= 2
        self.frame_count += 1


def encode_report_frame(annotated: NDArray[np.uint8]) -> bytes:
    """Return a BGR frame as a JPEG of the size that the report shows."""
    return encode_jpeg(resize_to_fit(annotated, *_REPORT_FRAME_SIZE))
