"""The sea surface: wave slopes, and a Fresnel blend of the reflected sky with the water's color."""

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.geometry.camera import PosedCamera
from marine_perception.simulation.rendering.noise import Field, WaveTile, compute_ramp, sample_tile
from marine_perception.simulation.rendering.rays import compute_water_range_m
from marine_perception.simulation.rendering.sky import Sky
from marine_perception.simulation.scenario import Weather

_RIPPLE_TILE_M = 9.0
_WAVE_TILE_M = 47.0
_STRIP_ROW_COUNT = 48  # a strip fits in the CPU cache, and needs only the texture layers visible at its range
_MIN_LAYER_WEIGHT = 0.02


class Sea:
    """Near waves are textured in map coordinates. Far waves are subpixel in range, and are textured by angle."""

    def __init__(self, weather: Weather, sky: Sky, rng: np.random.Generator) -> None:
        self._sky = sky
        self._slope_sigma = 0.012 + 0.085 * weather.roughness
        self._water_bgr = tuple(255 * float(value) for value in np.array(weather.water_bgr) * sky.light_color)
        self._waves = WaveTile.from_random_spectrum(rng, _WAVE_TILE_M)

    def shade_rays(self, camera: PosedCamera, azimuth_rad: Field, slope: Field, time_s: float) -> tuple[NDArray, Field]:
        """Return each ray's BGR (uint8), and the wave slope toward the camera in standard deviations."""
        ripple_time_s = time_s * (_WAVE_TILE_M / _RIPPLE_TILE_M) ** 0.5
        tiles = (*self._waves.compute_slopes(time_s), *self._waves.compute_slopes(ripple_time_s))
        strips = [slice(top, top + _STRIP_ROW_COUNT) for top in range(0, len(slope), _STRIP_ROW_COUNT)]
        shaded_strips = [self._shade_strip(camera, azimuth_rad[rows], slope[rows], tiles) for rows in strips]
        colors, wave_slopes = zip(*shaded_strips, strict=True)
        return np.vstack(colors), np.vstack(wave_slopes)

    def _shade_strip(
        self, camera: PosedCamera, azimuth_rad: Field, slope: Field, tiles: tuple[Field, ...]
    ) -> tuple[NDArray, Field]:
        east_m, north_m, height_m = camera.position_m.tolist()
        depression = np.maximum(-slope, np.float32(1e-4))
        range_m = compute_water_range_m(slope, height_m)
        x_m = range_m * np.cos(azimuth_rad) + east_m
        y_m = range_m * np.sin(azimuth_rad) + north_m
        pixel_footprint_m = range_m / (depression * camera.intrinsics.fx)
        wave_weight = compute_ramp(pixel_footprint_m, 3.0, 0.5)
        ripple_weight = compute_ramp(pixel_footprint_m, 0.7, 0.08)
        far_weight = compute_ramp(range_m, 50, 260)
        middle_weight = 0.4 * (1 - ripple_weight) * (1 - far_weight)
        detail_weight = 0.42 * (1 - ripple_weight) * compute_ramp(range_m, 2500, 100)
        waves, cross_waves, ripples, cross_ripples = tiles
        tiles_per_rad = camera.intrinsics.fx / 256
        layers = (  # weight, tile, u, u scale, v, v scale
            (0.85 * wave_weight, waves, x_m, 1 / _WAVE_TILE_M, y_m, 1 / _WAVE_TILE_M),
            (0.55 * ripple_weight, ripples, y_m, 1 / _RIPPLE_TILE_M, x_m, 1 / _RIPPLE_TILE_M),
            (middle_weight, cross_waves, azimuth_rad, 0.5 * tiles_per_rad, depression, 2.6 * tiles_per_rad),
            (detail_weight, cross_ripples, azimuth_rad, 1.3 * tiles_per_rad, depression, 4.5 * tiles_per_rad),
            (0.2 * far_weight, cross_waves, azimuth_rad, 0.04 * tiles_per_rad, depression, 1.5 * tiles_per_rad),
        )
        wave_slope = np.zeros_like(depression)
        for weight, tile, u, u_scale, v, v_scale in layers:
            if weight.max() > _MIN_LAYER_WEIGHT:
                wave_slope += weight * sample_tile(tile, u * u_scale, v * v_scale)

        # At a grazing angle, the visible facets are mostly those that slope toward the camera.
        facet_slope = self._slope_sigma * (wave_slope + 1.25 * compute_ramp(depression, 0.35, -0.1) + 0.2)
        grazing = 1 - np.clip(depression + facet_slope, 0.02, 1)
        grazing_squared = grazing * grazing
        reflectance = 0.06 + 0.88 * grazing_squared * grazing_squared * grazing  # Schlick's approximation
        azimuth_offset_rad = cv2.flip(wave_slope, 1) * (depression * 3 + 0.4) * self._slope_sigma
        reflection = self._sky.sample_reflection(azimuth_rad + azimuth_offset_rad, np.abs(depression + 2 * facet_slope))
        water_weight = (1 - reflectance) * (1 - self._slope_sigma * 2 * wave_slope)
        water_color = cv2.merge([water_weight * value for value in self._water_bgr])
        return cv2.add(reflection * cv2.merge([reflectance] * 3), water_color, dtype=cv2.CV_8U), wave_slope
