"""Separate the image detail that stays at the same pixels from the detail of water, which averages to zero."""

import cv2
import numpy as np
from numpy.typing import NDArray

HIGH_PASS_KERNEL = (5, 5)
NEIGHBORHOOD_KERNEL = (3, 3)
NOISE_VARIANCE = 1.0  # gray levels squared
WARPED_SAMPLE_COUNT = 2


class DetailAverage:
    """The running mean and mean square of high-pass filtered gray images.

    Detail is used because the brightness of a deck changes with every turn and cloud.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.sample_count = 0
        self.mean = np.zeros(shape, np.float32)
        self._mean_square = np.zeros(shape, np.float32)

    def add(self, detail: NDArray[np.float32], min_weight: float = 0.0) -> float:
        """Add the output of `extract_detail`, and return the weight that it received.

        The average is uniform until a sample's weight would fall below `min_weight`, and exponential from then on.
        """
        self.sample_count += 1
        weight = max(1 / self.sample_count, min_weight)
        cv2.accumulateWeighted(detail, self.mean, weight)
        cv2.accumulateWeighted(np.square(detail), self._mean_square, weight)
        return weight

    def warp(self, transform: NDArray[np.float64]) -> None:
        """Move the averages by a [2, 3] affine transform. Pixels that enter the image have no detail.

        The transform only approximates a change of perspective, so the result counts as WARPED_SAMPLE_COUNT samples.
        """
        self.sample_count = min(self.sample_count, WARPED_SAMPLE_COUNT)
        variance = self._mean_square - np.square(self.mean)
        size = self.mean.shape[::-1]
        self.mean = np.asarray(cv2.warpAffine(self.mean, transform, size, flags=cv2.INTER_CUBIC), np.float32)
        self._mean_square = np.asarray(cv2.warpAffine(variance, transform, size) + np.square(self.mean), np.float32)

    def compute_energies(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the local energy of the persistent detail and of the changing detail, in gray levels squared."""
        persistent_energy = average_locally(np.square(self.mean))
        return persistent_energy, average_locally(self._mean_square) - persistent_energy + np.float32(NOISE_VARIANCE)


def extract_detail(gray: NDArray[np.uint8]) -> NDArray[np.float32]:
    """High-pass filter a gray image."""
    values = gray.astype(np.float32)
    return np.asarray(values - cv2.blur(values, HIGH_PASS_KERNEL), np.float32)


def average_locally(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the mean of each pixel's neighborhood."""
    return np.asarray(cv2.blur(values, NEIGHBORHOOD_KERNEL), np.float32)


def apply_morphology(mask: NDArray[np.bool_], operation: int, size_px: int) -> NDArray[np.bool_]:
    """Apply one of OpenCV's morphological operations to `mask`, with a square kernel."""
    return cv2.morphologyEx(mask.view(np.uint8), operation, np.ones((size_px, size_px), np.uint8)) > 0


def fill_to_bottom_edge(outline: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return all that `outline` encloses together with the bottom edge, and with a side edge where it meets one.

    A plain deck has no detail except its outline. The result includes the image's last row.
    """
    closed = outline.astype(np.uint8)
    closed[-1] = 1
    for column in (0, -1):
        if len(rows := np.flatnonzero(outline[:-1, column])):
            closed[rows[-1] :, column] = 1
    contours, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    attached_contours = [contour for contour in contours if contour[..., 1].max() == len(closed) - 1]
    return cv2.drawContours(np.zeros_like(closed), attached_contours, -1, (1,), cv2.FILLED) > 0
