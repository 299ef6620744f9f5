"""The sky and the atmosphere: daylight, clouds, haze and fog. Colors are BGR from 0 to 1."""

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import erf

from marine_perception.simulation.rendering.noise import (
    Field,
    compute_ramp,
    generate_fractal_noise,
    pad_tile,
    sample_tile,
)
from marine_perception.simulation.scenario import Weather

_PANORAMA_WIDTH = 3072
_PANORAMA_HEIGHT = 320
_OPTICAL_DEPTH_AT_VISIBILITY = 3.0  # meteorological visibility: 5% of the contrast remains
_HAZE_SCALE_HEIGHT_M = 400.0
_FOG_SCALE_HEIGHT_M = 85.0


class Sky:
    """A precomputed panorama. Its rows are linear in the square root of elevation, for resolution at the horizon."""

    def __init__(self, weather: Weather, rng: np.random.Generator) -> None:
        self._weather = weather
        sun_yaw = weather.sun_yaw_rad
        sun_elevation = weather.sun_elevation_rad
        self.sun_direction = np.array(
            [np.cos(sun_yaw) * np.cos(sun_elevation), np.sin(sun_yaw) * np.cos(sun_elevation), np.sin(sun_elevation)]
        )
        self._dusk_weight = float(compute_ramp(sun_elevation, 0.3, 0.02))
        self._overcast_weight = float(compute_ramp(weather.cloud_cover, 0.55, 0.95))
        self.sun_intensity = (1 - self._overcast_weight) * float(compute_ramp(weather.visibility_m, 1500, 8000))
        brightness = np.float32(1 - 0.15 * self._overcast_weight)
        self.light_color = _blend_colors((1, 1, 1), (0.5, 0.58, 0.72), self._dusk_weight) * brightness
        haze_albedo = _blend_colors((0.92, 0.87, 0.82), (0.84, 0.82, 0.81), 1 - self.sun_intensity)
        self.haze_color = haze_albedo * self.light_color

        azimuths = np.linspace(0, 2 * np.pi, _PANORAMA_WIDTH, endpoint=False, dtype=np.float32)
        row_fractions = np.arange(_PANORAMA_HEIGHT, dtype=np.float32)[:, None] / (_PANORAMA_HEIGHT - 1)
        elevations = row_fractions**2 * np.float32(np.pi / 2)
        horizontal_dot = np.cos(elevations) * np.float32(np.cos(sun_elevation)) * np.cos(azimuths - np.float32(sun_yaw))
        sun_distance = 1 - horizontal_dot - np.sin(elevations) * np.float32(np.sin(sun_elevation))  # cosine distance
        sunset_weight = self._dusk_weight * self.sun_intensity * np.exp(-1.2 * sun_distance)
        clear_sky = self._render_clear_sky(elevations, sunset_weight)
        panorama = self._add_clouds(clear_sky, azimuths, elevations, sunset_weight, rng)
        sun_glow = np.exp(sun_distance * -60) * 0.3 + np.exp(sun_distance * -4000)
        sun_color = _blend_colors((1, 1, 1), (0.5, 0.8, 1), self._dusk_weight)
        panorama += (sun_glow * self.sun_intensity)[..., None] * sun_color
        self._panorama = np.tile(cv2.convertScaleAbs(panorama, alpha=255), (1, 2, 1))

        blurred = cv2.blur(cv2.resize(panorama, None, fx=1 / 8, fy=1 / 4, interpolation=cv2.INTER_AREA), (9, 5))
        glitter = 5 * self.sun_intensity * np.exp(sun_distance[2::4, 4::8] * -350)
        self._reflection_panorama = np.tile((blurred + glitter[..., None] * self.light_color) * 255, (1, 2, 1))

    def _render_clear_sky(self, elevations: Field, sunset_weight: Field) -> Field:
        zenith_color = _blend_colors((0.80, 0.50, 0.25), (0.52, 0.33, 0.22), self._dusk_weight)
        horizon_color = _blend_colors(self.haze_color, (0.42, 0.68, 1.0), sunset_weight)
        return _blend_colors(zenith_color, horizon_color, np.exp(-4.5 * elevations))

    def _add_clouds(
        self, clear_sky: Field, azimuths: Field, elevations: Field, sunset_weight: Field, rng: np.random.Generator
    ) -> Field:
        """Blend in a cloud layer in perspective, with lit upper edges."""
        tile = pad_tile(generate_fractal_noise(rng, (512, 512), 1.85, corner_cycles=5))
        distance = 0.16 * np.cos(elevations) / (np.sin(elevations) + 0.13)
        density = sample_tile(tile, distance * np.cos(azimuths), distance * np.sin(azimuths))
        threshold = 1.9 - 3.6 * self._weather.cloud_cover
        density_above = density + 0.9 * (np.roll(density, -3, axis=0) - density)
        shadow_weight = compute_ramp(density_above, threshold + 0.2, threshold + 3.2)
        lit_color = _blend_colors((0.98, 0.98, 0.98), (0.88, 0.87, 0.86), self._overcast_weight) * self.light_color
        lit_color = _blend_colors(lit_color, (0.5, 0.7, 1.0), sunset_weight)
        cloud_color = _blend_colors(lit_color, np.array([0.68, 0.61, 0.57]) * self.light_color, shadow_weight)
        opacity = compute_ramp(density, threshold - 0.2, threshold + 0.9) * (1 - np.exp(-14 * elevations))
        return _blend_colors(clear_sky, cloud_color, opacity)

    def sample_color(self, azimuth_rad: Field, elevation_rad: Field) -> NDArray:
        """Return the sky's BGR (uint8) in each direction."""
        return _sample_panorama(self._panorama, azimuth_rad, elevation_rad)

    def sample_reflection(self, azimuth_rad: Field, elevation_rad: Field) -> Field:
        """Return the blurred sky that rough water reflects: BGR from 0 to 255, and above 255 near the sun."""
        return _sample_panorama(self._reflection_panorama, azimuth_rad, elevation_rad)

    def compute_transmission(
        self, origin_m: NDArray, azimuth_rad: NDArray, slope: NDArray, range_m: NDArray | np.float32
    ) -> Field:
        """Compute the atmospheric transmission (0 to 1) over the horizontal `range_m` of rays from `origin_m`."""
        slope = np.maximum(slope, np.float32(1e-4))
        haze_path_m = -np.expm1(range_m * slope / -_HAZE_SCALE_HEIGHT_M) * _HAZE_SCALE_HEIGHT_M / slope
        relative_depth = haze_path_m / self._weather.visibility_m
        if fog := self._weather.fog:
            east_m = float(fog.east_m - origin_m[0])
            north_m = float(fog.north_m - origin_m[1])
            along_ray_m = east_m * np.cos(azimuth_rad) + north_m * np.sin(azimuth_rad)
            entry_height = slope * np.maximum(along_ray_m - fog.radius_m, 0.15 * fog.radius_m) / _FOG_SCALE_HEIGHT_M
            entry_height *= 1 + 0.15 * np.sin(9 * azimuth_rad) + 0.08 * np.sin(23 * azimuth_rad)  # an uneven top
            log_density = (along_ray_m**2 - east_m**2 - north_m**2) / fog.radius_m**2 - np.minimum(entry_height**2, 30)
            erf_sum = erf((range_m - along_ray_m) / fog.radius_m) + erf(along_ray_m / fog.radius_m)
            fog_path_m = erf_sum * fog.radius_m * np.pi**0.5 / 2
            relative_depth = relative_depth + np.exp(log_density) * fog_path_m / fog.visibility_m
        return np.exp(-_OPTICAL_DEPTH_AT_VISIBILITY * relative_depth).astype(np.float32)


def _blend_colors(first: ArrayLike, second: ArrayLike, second_weight: NDArray | float) -> Field:
    weight = np.asarray(second_weight, np.float32)[..., None]
    return np.asarray(first, np.float32) * (1 - weight) + np.asarray(second, np.float32) * weight


def _sample_panorama(panorama: NDArray, azimuth_rad: Field, elevation_rad: Field) -> NDArray:
    """Sample a `panorama` that spans azimuths from −2π to 2π, so that no image crosses its edge."""
    height, width = panorama.shape[:2]
    column = (azimuth_rad + np.float32(2 * np.pi)) * np.float32(width / (4 * np.pi))
    row = np.sqrt(np.maximum(elevation_rad, 0)) * np.float32((height - 1) / np.sqrt(np.pi / 2))
    return cv2.remap(panorama, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
