"""Tile the frames of several cameras in one image."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_MOSAIC_SIZE = 1920, 1080  # of a full square grid
_TILE_TIMEOUT_S = 1.0


class CameraMosaic:
    """Hold the last frame of each of `cameras`. A camera that times out is black, so that it never looks live."""

    def __init__(self, cameras: Sequence[str]) -> None:
        self._cameras = list(cameras)
        self._column_count = math.ceil(math.sqrt(len(cameras)))
        self.tile_size = _MOSAIC_SIZE[0] // self._column_count, _MOSAIC_SIZE[1] // self._column_count
        self._tiles: dict[str, tuple[float, NDArray[np.uint8]]] = {}  # with their stamps

    def set_tile(self, camera: str, image: NDArray[np.uint8], stamp: float) -> None:
        """Store the BGR `image` of `camera`, which must have `tile_size`."""
        self._tiles[camera] = stamp, image

    def compose_image(self, stamp: float) -> NDArray[np.uint8]:
        """Return the BGR mosaic at `stamp` seconds."""
        width, height = self.tile_size
        row_count = math.ceil(len(self._cameras) / self._column_count)
        mosaic = np.zeros((row_count * height, self._column_count * width, 3), np.uint8)
        for index, camera in enumerate(self._cameras):
            if camera in self._tiles and abs(stamp - self._tiles[camera][0]) <= _TILE_TIMEOUT_S:
                row, column = divmod(index, self._column_count)
                mosaic[row * height : (row + 1) * height, column * width : (column + 1) * width] = self._tiles[camera][
                    1
                ]
        return mosaic
