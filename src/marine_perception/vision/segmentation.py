"""Convert scene logits to a mask of class values."""

import itertools

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import SCENE_CLASSES
from marine_perception.inference.backends.base import DENSE_STRIDE
from marine_perception.inference.preprocessing import NetworkInput

LEVELS_PER_LOGIT = 16


def get_scene_values(classes: tuple[str, ...]) -> dict[str, int]:
    """Return the mask value of each of a model's classes: its SceneClass if it has one, else a value from 6 upward."""
    unused_values = itertools.count(len(SCENE_CLASSES))
    return {
        name: SCENE_CLASSES.index(name.lower()) if name.lower() in SCENE_CLASSES else next(unused_values)
        for name in classes
    }


def compute_scene_mask(
    logits: NDArray[np.float32], values: list[int], frame: NetworkInput, size: tuple[int, int]
) -> NDArray[np.uint8]:
    """Return the argmax class in a mask of `size` (width, height) that covers the source frame exactly.

    The logits are interpolated before the argmax, so boundaries are smooth. Only classes that are the maximum somewhere
    are interpolated, each quantized to 8 bits of its difference from the maximum.
    """
    width, height = size
    planes = np.ascontiguousarray(logits.transpose(2, 0, 1))
    levels = (255 + LEVELS_PER_LOGIT * (planes - planes.max(axis=0))).clip(0).astype(np.uint8)
    scale_x = DENSE_STRIDE * width / frame.width
    scale_y = DENSE_STRIDE * height / frame.height
    mask = np.zeros((height, width), np.uint8)
    max_level = np.zeros((height, width), np.uint8)
    for value, plane in zip(values, levels, strict=True):
        if plane.max() == 255:
            level = cv2.resize(plane, None, fx=scale_x, fy=scale_y, interpolation=cv2.INTER_LINEAR)[:height, :width]
            np.copyto(mask, np.uint8(value), where=level >= max_level)
            np.maximum(max_level, level, out=max_level)
    return mask
