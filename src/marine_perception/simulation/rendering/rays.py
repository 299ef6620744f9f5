"""A camera's rays on a coarse grid. Smooth quantities are computed there and interpolated to the pixels."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.geometry import sea_surface
from marine_perception.geometry.camera import Intrinsics, PosedCamera
from marine_perception.simulation.rendering.noise import Field

GRID_STEP_PX = 8  # the grid extends half a step beyond each edge of the image


class RayGrid:
    """Each ray's azimuth, unwrapped about the optical axis, and its slope (the tangent of its elevation)."""

    def __init__(self, camera: PosedCamera) -> None:
        self.camera = camera
        self._width = camera.intrinsics.width
        self._height = camera.intrinsics.height
        east, north, up = np.moveaxis(_unproject_grid(camera.intrinsics) @ camera.rotation.T, -1, 0)
        axis_azimuth_rad = np.arctan2(camera.rotation[1, 2], camera.rotation[0, 2])
        relative_azimuth_rad = np.angle((east + 1j * north) * np.exp(-1j * axis_azimuth_rad))
        self.azimuth_rad = (relative_azimuth_rad + axis_azimuth_rad).astype(np.float32)
        self.slope = (up / np.hypot(east, north)).astype(np.float32)

    def find_pixel_rows(self, ray_mask: NDArray[np.bool_]) -> slice | None:
        """Return the pixel rows, in whole grid steps, adjacent to a ray in `ray_mask`; None if the mask is empty."""
        grid_rows = np.flatnonzero(ray_mask.any(axis=1))
        if not grid_rows.size:
            return None
        return slice(max(grid_rows[0] - 2, 0) * GRID_STEP_PX, min((grid_rows[-1] + 1) * GRID_STEP_PX, self._height))

    def interpolate_to_pixels(self, values: Field, rows: slice | None = None, half_width: bool = False) -> Field:
        """Interpolate one value per ray to the pixels of `rows`, or with `half_width` to every second column."""
        top, bottom = (rows.start, rows.stop) if rows else (0, self._height)
        x_scale = GRID_STEP_PX // 2 if half_width else GRID_STEP_PX
        grid_rows = slice(top // GRID_STEP_PX, bottom // GRID_STEP_PX + 3)
        upsampled = cv2.resize(values[grid_rows], None, fx=x_scale, fy=GRID_STEP_PX)
        column_count = -(-self._width * x_scale // GRID_STEP_PX)
        return upsampled[GRID_STEP_PX : GRID_STEP_PX + bottom - top, x_scale : x_scale + column_count]

    def resize_to_full_width(self, half_width_image: NDArray) -> NDArray:
        return cv2.resize(half_width_image, None, fx=2, fy=1)[:, : self._width]


def compute_water_range_m(slope: Field, height_m: float) -> Field:
    """Compute the range to the sea surface from `height_m`, or to the horizon for a ray that passes above it."""
    dip = sea_surface.compute_dip(height_m)
    depression = np.maximum(-slope, np.float32(dip))
    return 2 * height_m / (depression + np.sqrt(np.maximum(depression * depression - dip**2, 0)))


@lru_cache(maxsize=4)
def _unproject_grid(intrinsics: Intrinsics) -> NDArray:
    columns = np.arange(-GRID_STEP_PX / 2, intrinsics.width + 1.5 * GRID_STEP_PX, GRID_STEP_PX)
    rows = np.arange(-GRID_STEP_PX / 2, intrinsics.height + 1.5 * GRID_STEP_PX, GRID_STEP_PX)
    return intrinsics.unproject_pixels(np.stack(np.meshgrid(columns, rows), axis=-1))
