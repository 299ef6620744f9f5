"""Validation of the BGR frames that callers pass in."""

import numpy as np
from numpy.typing import NDArray

from marine_perception.errors import InputError


def validate_frame(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return `image`. Raise InputError unless it is a non-empty [H, W, 3] uint8 array."""
    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size):
        raise InputError("an image must be a uint8 array of height x width x 3, in BGR order")
    return image
