"""Mean values of a low-resolution map inside boxes that are given in source pixels."""

import cv2
import numpy as np
from numpy.typing import NDArray


def compute_integral(values: np.ndarray) -> np.ndarray:
    """Return the [H + 1, W + 1] integral image of a boolean or floating-point [H, W] map."""
    return cv2.integral(values.view(np.uint8) if values.dtype == bool else values)


def average_in_boxes(
    integral: np.ndarray, boxes: NDArray[np.float32], frame_size: tuple[int, int]
) -> NDArray[np.float64]:
    """Return the mean of a map in each of the [N, 4] boxes (left, top, right, bottom).

    The map covers a frame of `frame_size` (width, height), and the boxes lie inside that frame.
    """
    map_size = integral.shape[1] - 1, integral.shape[0] - 1
    scale = np.divide(map_size, frame_size)
    left, top = np.floor(boxes[:, :2] * scale).astype(int).T
    right, bottom = np.minimum(np.ceil(boxes[:, 2:] * scale).astype(int), map_size).T
    sums = integral[bottom, right] - integral[top, right] - integral[bottom, left] + integral[top, left]
    return sums / ((right - left) * (bottom - top))
