"""Resize and encode BGR images [height, width, 3]."""

import cv2
import numpy as np
from numpy.typing import NDArray

_MAX_AREA_INTERPOLATION_SCALE = 0.5  # bilinear interpolation aliases below this
_JPEG_QUALITY = 70


def resize_to_fit(image: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    """Return `image` scaled to fit within `width` and `height`, with its aspect ratio kept."""
    scale = min(width / image.shape[1], height / image.shape[0])
    size = max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)
    if size == (image.shape[1], image.shape[0]):
        return image
    interpolation = cv2.INTER_AREA if scale <= _MAX_AREA_INTERPOLATION_SCALE else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size, interpolation=interpolation), np.uint8)


def letterbox_image(image: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    """Return `image` scaled to fit, and centered on a black image of exactly `width` and `height`."""
    image = resize_to_fit(image, width, height)
    if image.shape[:2] == (height, width):
        return image
    canvas = np.zeros((height, width, 3), np.uint8)
    top = (height - image.shape[0]) // 2
    left = (width - image.shape[1]) // 2
    canvas[top : top + image.shape[0], left : left + image.shape[1]] = image
    return canvas


def encode_jpeg(image: NDArray[np.uint8]) -> bytes:
    """Return `image` as a JPEG file's content."""
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
