"""Letterboxing: resize a frame to the network's input size, then pad it at the right and bottom."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

SIDE_MULTIPLE = 32
MIN_SIDE_PX = 96  # reflection padding needs three grid cells at stride 32
PADDING_VALUE = 114


class InputGeometry(NamedTuple):
    """The size of a source frame, and its size after resizing, in pixels."""

    source_height: int
    source_width: int
    height: int
    width: int

    @property
    def source_shape(self) -> tuple[int, int, int]:
        return self.source_height, self.source_width, 3

    @property
    def padded_shape(self) -> tuple[int, int]:
        """Height and width after padding."""
        height, width = (max(MIN_SIDE_PX, side + -side % SIDE_MULTIPLE) for side in (self.height, self.width))
        return height, width

    @property
    def halving_count(self) -> int:
        """The number of times that the source is halved before the final bilinear resize."""
        return max(1, min(self.source_height // self.height, self.source_width // self.width)).bit_length() - 1


@dataclass(frozen=True)
class NetworkInput:
    """A BGR frame [H, W, 3] and its target size. GPU backends resize on the device; others use the cached `pixels`."""

    source: NDArray[np.uint8]
    width: int
    height: int

    @classmethod
    def from_scale(cls, source: NDArray[np.uint8], scale: float = 1.0) -> "NetworkInput":
        """Create an input whose target size is `scale` times the size of `source`."""
        height, width = source.shape[:2]
        return cls(source, max(1, round(width * scale)), max(1, round(height * scale)))

    @classmethod
    def from_longer_side(cls, source: NDArray[np.uint8], longer_side_px: int) -> "NetworkInput":
        """Create an input with the aspect ratio of `source`, whose longer side is `longer_side_px`."""
        return cls.from_scale(source, longer_side_px / max(source.shape[:2]))

    @property
    def geometry(self) -> InputGeometry:
        return InputGeometry(self.source.shape[0], self.source.shape[1], self.height, self.width)

    @property
    def padded_shape(self) -> tuple[int, int]:
        """Height and width after padding."""
        return self.geometry.padded_shape

    @cached_property
    def to_source(self) -> NDArray[np.float32]:
        """The x and y scale factors from network input pixels to source pixels."""
        return np.array([self.source.shape[1] / self.width, self.source.shape[0] / self.height], np.float32)

    @cached_property
    def resized(self) -> NDArray[np.uint8]:
        """[height, width, 3] BGR. Repeated halving avoids aliasing at a third of the cost of a general area filter."""
        image: np.ndarray = self.source
        for _ in range(self.geometry.halving_count):
            height, width = image.shape[:2]
            interpolation = cv2.INTER_LINEAR if height % 2 or width % 2 else cv2.INTER_AREA
            image = cv2.resize(image, (width // 2, height // 2), interpolation=interpolation)
        if image.shape[:2] != (self.height, self.width):
            image = cv2.resize(image, (self.width, self.height), interpolation=cv2.INTER_LINEAR)
        return image

    @cached_property
    def pixels(self) -> NDArray[np.uint8]:
        """[1, H, W, 3] RGB, padded to `padded_shape`."""
        return pad_image(cv2.cvtColor(self.resized, cv2.COLOR_BGR2RGB), *self.padded_shape)[None]


def pad_image(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Pad the three-channel `image` at the right and bottom with PADDING_VALUE, to `height` × `width`."""
    bottom_px = height - image.shape[0]
    right_px = width - image.shape[1]
    return cv2.copyMakeBorder(image, 0, bottom_px, 0, right_px, cv2.BORDER_CONSTANT, value=(PADDING_VALUE,) * 3)
