"""The interface of an inference backend."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from marine_perception.inference.preprocessing import NetworkInput

# Float32, without the batch axis, in network input pixels:
#   boxes [N, 4] left, top, right, bottom; scores [N, classes]; coefficients [N, K], for the N top-scoring anchor points
#   prototypes [H/4, W/4, K]; scene [H/4, W/4, classes] logits; foam [H/4, W/4, 1] logits; image [H, W, 3] RGB in 0..1
Outputs = dict[str, NDArray[np.float32]]

INPUT_NAME = "pixels"
DENSE_STRIDE = 4
MAX_CACHED_SHAPES = 6  # bounds a backend's per-shape state, since a directory of images can have many shapes


class Backend(Protocol):
    """One network on one device."""

    name: str
    precision: str  # the precision in use, which may differ from the requested one

    def run(self, frame: NetworkInput, output_names: tuple[str, ...]) -> Outputs:
        """Compute the outputs `output_names`. The next call may overwrite the returned arrays."""
