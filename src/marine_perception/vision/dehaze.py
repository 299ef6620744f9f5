"""Dehaze a frame at low cost: WSID restores a downscaled copy, and its correction is applied to the full frame."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.inference.preprocessing import MIN_SIDE_PX, SIDE_MULTIPLE

WORKING_SIDE_PX = 320
CELL_PX = 4  # The correction is fitted on cells of this many working pixels,
WINDOW_CELLS = (9, 9)  # over windows of this many cells.
MAX_GAIN = 8.0
NOISE_VARIANCE = 1.0  # in gray levels squared; where a window varies less than this, its gain tends to 1

DehazeFunction = Callable[[NDArray[np.uint8]], NDArray[np.float32]]  # BGR [H, W, 3] to RGB [3, H, W] in 0..1


def dehaze_image(image: NDArray[np.uint8], restore: DehazeFunction) -> NDArray[np.uint8]:
    """Return the BGR frame times a smooth gain plus a smooth offset, which is the form of the haze model.

    No pixel of the network's output is used directly and the gain is at least 1, so a boat too small for the network
    to see keeps its contrast, and the network cannot invent one.
    """
    height, width = image.shape[:2]
    scale = WORKING_SIDE_PX / max(height, width)
    # Resize to a size that needs no padding, because the network would treat the gray padding as haze.
    size = [max(round(side * scale / SIDE_MULTIPLE) * SIDE_MULTIPLE, MIN_SIDE_PX) for side in (width, height)]
    doubled = cv2.resize(image, (2 * size[0], 2 * size[1]))
    small = np.asarray(cv2.resize(doubled, size, interpolation=cv2.INTER_AREA), np.uint8)
    restored = cv2.merge(list(restore(small)[::-1] * np.float32(255)))
    gain, offset = (cv2.resize(x, (width, height)) for x in _fit_gain_and_offset(small.astype(np.float32), restored))
    scaled = cv2.multiply(image, cv2.merge([gain] * 3), dtype=cv2.CV_32F)
    return np.asarray(cv2.add(scaled, offset, dtype=cv2.CV_8U), np.uint8)


def _fit_gain_and_offset(hazy: np.ndarray, restored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit restored ≈ gain · hazy + offset as a guided filter does, with one gain for all three colors."""

    def average_cells(x: np.ndarray) -> np.ndarray:
        return cv2.resize(x, None, fx=1 / CELL_PX, fy=1 / CELL_PX, interpolation=cv2.INTER_AREA)

    def average_windows(x: np.ndarray) -> np.ndarray:
        return cv2.blur(x, WINDOW_CELLS)

    mean_hazy = average_windows(average_cells(hazy))
    mean_restored = average_windows(average_cells(restored))
    variance = (average_windows(average_cells(hazy * hazy)) - mean_hazy * mean_hazy).mean(2)
    covariance = (average_windows(average_cells(hazy * restored)) - mean_hazy * mean_restored).mean(2)
    gain = np.clip((covariance + NOISE_VARIANCE) / (variance + NOISE_VARIANCE), 1, MAX_GAIN)
    return average_windows(gain), average_windows(mean_restored - gain[..., None] * mean_hazy)
