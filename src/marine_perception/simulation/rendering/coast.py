"""A coastline: a texture of hills, rocks and houses on a vertical cylinder that stands on the water."""

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.geometry.camera import PosedCamera
from marine_perception.geometry.sea_surface import compute_curvature_drop_m
from marine_perception.simulation.rendering.noise import Field, compute_ramp, generate_fractal_noise
from marine_perception.simulation.rendering.sky import Sky
from marine_perception.simulation.scenario import Shore

_TEXTURE_WIDTH = 3072
_TEXTURE_HEIGHT = 128
_RIDGES = ((0.95, 0.4), (0.62, 0.2), (0.33, 0.0))  # relative height and haze fraction, far to near
_LAND_BGR = np.array([0.17, 0.27, 0.19])
_ROCK_BGR = np.array([0.40, 0.44, 0.46])
_WHITE_HOUSE_BGR = (0.8, 0.82, 0.85)
_RED_HOUSE_BGR = (0.2, 0.25, 0.55)
_HOUSES_PER_VILLAGE = 30
_ROW_ABOVE_TEXTURE = 1e4


class Coast:
    """The cylinder is centered on the origin, so the shoreline has an exact range from any point inside it."""

    def __init__(self, shore: Shore, sky: Sky, rng: np.random.Generator) -> None:
        self._shore = shore
        self._texture = _generate_texture(sky, rng)

    def intersect_rays(self, camera: PosedCamera, azimuth_rad: Field, slope: Field) -> tuple[Field, Field, Field]:
        """Return the range (m), texture column and texture row at which each ray intersects the cylinder."""
        shore = self._shore
        east_m, north_m, height_m = camera.position_m.tolist()
        cosine = np.cos(azimuth_rad)
        sine = np.sin(azimuth_rad)
        along_ray_m = east_m * cosine + north_m * sine
        discriminant = along_ray_m**2 + shore.distance_m**2 - east_m**2 - north_m**2
        range_m = np.sqrt(np.maximum(discriminant, 1)) - along_ray_m
        intersection = east_m + range_m * cosine + 1j * (north_m + range_m * sine)
        angle_from_center_rad = np.angle(intersection * np.exp(-0.5j * (shore.start_yaw_rad + shore.end_yaw_rad)))
        column = (angle_from_center_rad / (shore.end_yaw_rad - shore.start_yaw_rad) + 0.5) * _TEXTURE_WIDTH
        row = (height_m + slope * range_m + compute_curvature_drop_m(range_m)) * (_TEXTURE_HEIGHT / shore.height_m)
        # The angle wraps opposite the arc's center. Interpolating across the wrap would draw the texture there.
        row = np.where((np.abs(angle_from_center_rad) > 2.8) | (range_m <= 0), _ROW_ABOVE_TEXTURE, row)
        return range_m, column.astype(np.float32), row.astype(np.float32)

    def sample_texture(self, column: Field, row: Field) -> tuple[NDArray, Field]:
        """Return BGR (uint8) and opacity (0 to 1) at the texture coordinates, with an antialiased shoreline."""
        bgra = cv2.remap(self._texture, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        rows_per_pixel = np.maximum(np.abs(cv2.Sobel(row, -1, 0, 1, ksize=1, scale=0.5)), 1e-3)
        opacity = cv2.extractChannel(bgra, 3) * np.clip(row / rows_per_pixel + 0.5, 0, 1) / np.float32(255)
        return cv2.cvtColor(bgra, cv2.COLOR_BGRA2BGR), opacity

    @staticmethod
    def is_inside_texture(column: Field, row: Field) -> NDArray[np.bool_]:
        is_inside_width = (column > -0.02 * _TEXTURE_WIDTH) & (column < 1.02 * _TEXTURE_WIDTH)
        return is_inside_width & (row >= 0) & (row < _TEXTURE_HEIGHT)


def _generate_texture(sky: Sky, rng: np.random.Generator) -> NDArray:
    """Return a BGRA image whose row 0 is the waterline."""
    shape = (_TEXTURE_HEIGHT, _TEXTURE_WIDTH)
    height = np.linspace(0, 1, _TEXTURE_HEIGHT, dtype=np.float32)[:, None]
    taper = np.sin(np.linspace(0, np.pi, _TEXTURE_WIDTH, dtype=np.float32)).clip(0) ** 0.45
    detail = generate_fractal_noise(rng, shape, 1.15, corner_cycles=40)
    land_color = _LAND_BGR + rng.uniform(-0.04, 0.06, 3) * (0.5, 1, 1.5)
    color: Field = np.empty((*shape, 3), np.float32)
    color[:] = land_color * 0.55 + sky.haze_color * 0.45
    opacity = np.zeros(shape, np.float32)
    for relative_height, haze_fraction in _RIDGES:
        profile = generate_fractal_noise(rng, (1, _TEXTURE_WIDTH), 1.45, corner_cycles=5).clip(-3, 2)
        ridge_height = relative_height * taper * (0.68 + 0.16 * profile)
        ridge_opacity = compute_ramp(ridge_height - height, 0, 1.5 / _TEXTURE_HEIGHT)
        shading = (1 + 0.16 * np.roll(detail, rng.integers(_TEXTURE_WIDTH), axis=1))[..., None]
        ridge_color = shading * (land_color * (1 - haze_fraction)).astype(np.float32) + sky.haze_color * haze_fraction
        color = cv2.blendLinear(ridge_color, color, ridge_opacity, 1 - ridge_opacity)
        opacity = np.maximum(opacity, ridge_opacity)
    is_rock = height < 0.035 + 0.015 * detail
    color[is_rock] = (1 + 0.2 * detail[is_rock, None]) * _ROCK_BGR
    for village_center in rng.uniform(0.1, 0.9, rng.integers(0, 5)):
        for _ in range(_HOUSES_PER_VILLAGE):
            column = int(_TEXTURE_WIDTH * rng.normal(village_center, 0.02))
            row = int(5 + rng.exponential(6))
            color[row : row + 3, column : column + 2] = _WHITE_HOUSE_BGR if rng.random() < 0.7 else _RED_HOUSE_BGR
    return cv2.convertScaleAbs(np.dstack([color * sky.light_color, opacity]), alpha=255)
