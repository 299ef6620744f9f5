"""Render one frame from back to front: sky, sea, haze, coast, wakes and hulls."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import SceneClass
from marine_perception.geometry.camera import PosedCamera
from marine_perception.geometry.sea_surface import compute_dip, compute_horizon_range_m
from marine_perception.simulation.rendering.coast import Coast
from marine_perception.simulation.rendering.noise import Field
from marine_perception.simulation.rendering.rays import GRID_STEP_PX, RayGrid, compute_water_range_m
from marine_perception.simulation.rendering.sea import Sea
from marine_perception.simulation.rendering.sky import Sky
from marine_perception.simulation.rendering.sprites import (
    Sprite,
    apply_foam_texture,
    distort_reflection,
    render_hull,
    render_wake,
)
from marine_perception.simulation.rendering.vessel_meshes import build_target_mesh
from marine_perception.simulation.scenario import Scenario, Target

_SKY_RANGE_M = np.float32(2e5)
_MIN_LABEL_OPACITY = 0.5
_MIN_COAST_TRANSMISSION = 0.04  # a coast in denser haze is labeled as sky
_FOAM_BRIGHTNESS = 246


@dataclass(frozen=True)
class RenderedObject:
    """A target's sprites, before occlusion by nearer targets."""

    target: Target
    hull: Sprite | None
    wake: Sprite | None
    transmission: float  # of the atmosphere between the target and the camera


@dataclass(frozen=True)
class Rendering:
    """An image and its labels."""

    image: NDArray[np.uint8]  # [H, W, 3] BGR
    scene: NDArray[np.uint8]  # [H, W] SceneClass values
    objects: tuple[RenderedObject, ...]  # by descending range


class Renderer:
    """Renders a scenario deterministically, from any camera at any time."""

    def __init__(self, scenario: Scenario) -> None:
        rng = np.random.default_rng(scenario.seed)
        self._scenario = scenario
        self._sky = Sky(scenario.weather, rng)
        self._sea = Sea(scenario.weather, self._sky, rng)
        self._coast = Coast(scenario.shore, self._sky, rng) if scenario.shore else None
        self._meshes = [build_target_mesh(target) for target in scenario.targets]

    def render(self, camera: PosedCamera, time_s: float) -> Rendering:
        """Render the image of `camera`, `time_s` after the start of the scenario."""
        rays = RayGrid(camera)
        image, water_fraction, wave_slope = self._render_background(rays, time_s)
        scene = np.where(water_fraction > 0.5, np.uint8(SceneClass.WATER), np.uint8(SceneClass.SKY))
        if self._coast:
            self._draw_coast(self._coast, rays, image, scene)
        objects = self._draw_targets(camera, time_s, image, water_fraction, wave_slope)
        for rendered in objects:
            if rendered.hull:
                label = SceneClass.BUOY if rendered.target.is_buoy else SceneClass.SHIP
                scene[rendered.hull.window][rendered.hull.opacity > _MIN_LABEL_OPACITY] = label
        return Rendering(image, scene, objects)

    def _render_background(self, rays: RayGrid, time_s: float) -> tuple[NDArray, Field, Field]:
        """Return the image of sea and sky, the fraction of each pixel that is water, and the wave slope."""
        slope_below_horizon = -compute_dip(rays.camera.height_m) - rays.slope
        slope_per_pixel = np.abs(np.gradient(rays.slope, axis=0)).max() / GRID_STEP_PX
        water_fraction = np.clip(rays.interpolate_to_pixels(slope_below_horizon / slope_per_pixel + 0.5), 0, 1)
        image = np.empty((*water_fraction.shape, 3), np.uint8)
        wave_slope = np.zeros_like(water_fraction)

        if sky_rows := rays.find_pixel_rows(slope_below_horizon < 0):
            image[sky_rows] = self._render_sky(rays, sky_rows)
        if sea_rows := rays.find_pixel_rows(slope_below_horizon > 0):
            horizon_rows = np.flatnonzero(water_fraction[sea_rows].min(axis=1) < 1) + sea_rows.start
            sky_at_horizon = image[horizon_rows]
            image[sea_rows], wave_slope[sea_rows] = self._render_sea(rays, sea_rows, time_s)
            if horizon_rows.size:
                weight = water_fraction[horizon_rows]
                image[horizon_rows] = cv2.blendLinear(image[horizon_rows], sky_at_horizon, weight, 1 - weight)
        return image, water_fraction, wave_slope

    def _render_sky(self, rays: RayGrid, rows: slice) -> NDArray:
        transmission = self._sky.compute_transmission(
            rays.camera.position_m, rays.azimuth_rad, rays.slope, _SKY_RANGE_M
        )
        transmission = rays.interpolate_to_pixels(transmission, rows, half_width=True)
        azimuth_rad = rays.interpolate_to_pixels(rays.azimuth_rad, rows, half_width=True)
        elevation_rad = rays.interpolate_to_pixels(np.arctan(rays.slope), rows, half_width=True)
        color = self._sky.sample_color(azimuth_rad, elevation_rad)
        return rays.resize_to_full_width(self._apply_haze(color, transmission))

    def _render_sea(self, rays: RayGrid, rows: slice, time_s: float) -> tuple[NDArray, Field]:
        """Return the color and the wave slope of `rows`."""
        camera = rays.camera
        azimuth_rad = rays.interpolate_to_pixels(rays.azimuth_rad, rows, half_width=True)
        slope = rays.interpolate_to_pixels(rays.slope, rows, half_width=True)
        color, wave_slope = self._sea.shade_rays(camera, azimuth_rad, slope, time_s)
        # Near the horizon, range varies quickly between rows and slowly along a row, so only columns are subsampled.
        azimuth_rad = azimuth_rad[:, 2::5]
        slope = slope[:, 2::5]
        range_m = compute_water_range_m(slope, camera.height_m)
        transmission = self._sky.compute_transmission(camera.position_m, azimuth_rad, slope, range_m)
        color = self._apply_haze(color, cv2.resize(transmission, wave_slope.shape[::-1]))
        return rays.resize_to_full_width(color), rays.resize_to_full_width(wave_slope)

    def _apply_haze(self, image: NDArray, transmission: Field) -> NDArray:
        haze = cv2.merge([np.full(transmission.shape, round(255 * value), np.uint8) for value in self._sky.haze_color])
        return cv2.blendLinear(image, haze, transmission, 1 - transmission)

    def _draw_coast(self, coast: Coast, rays: RayGrid, image: NDArray, scene: NDArray) -> None:
        range_m, texture_column, texture_row = coast.intersect_rays(rays.camera, rays.azimuth_rad, rays.slope)
        if not (rows := rays.find_pixel_rows(coast.is_inside_texture(texture_column, texture_row))):
            return
        color, opacity = coast.sample_texture(
            rays.interpolate_to_pixels(texture_column, rows), rays.interpolate_to_pixels(texture_row, rows)
        )
        transmission = self._sky.compute_transmission(rays.camera.position_m, rays.azimuth_rad, rays.slope, range_m)
        transmission = rays.interpolate_to_pixels(transmission, rows)
        image[rows] = cv2.blendLinear(self._apply_haze(color, transmission), image[rows], opacity, 1 - opacity)
        is_coast = opacity > _MIN_LABEL_OPACITY
        scene[rows][is_coast] = SceneClass.OBSTACLE
        scene[rows][is_coast & (transmission < _MIN_COAST_TRANSMISSION)] = SceneClass.SKY

    def _draw_targets(
        self, camera: PosedCamera, time_s: float, image: NDArray, water_fraction: Field, wave_slope: Field
    ) -> tuple[RenderedObject, ...]:
        sky = self._sky
        targets = self._scenario.targets
        positions_m = np.reshape([target.motion.compute_state(time_s).position_m for target in targets], (-1, 2))
        offsets_m = positions_m - camera.position_m[:2]
        ranges_m = np.hypot(*offsets_m.T)
        azimuths_rad = np.arctan2(offsets_m[:, 1], offsets_m[:, 0])
        transmissions = sky.compute_transmission(camera.position_m, azimuths_rad, np.zeros(len(targets)), ranges_m)
        horizon_range_m = compute_horizon_range_m(camera.height_m)
        objects = []
        for index in np.argsort(-ranges_m):
            target = targets[index]
            mesh = self._meshes[index]
            hull = render_hull(camera, sky, mesh, target, time_s)
            if hull and ranges_m[index] > horizon_range_m:
                hull = hull.scale_opacity(1 - water_fraction[hull.window])
            elif hull and (reflection := render_hull(camera, sky, mesh, target, time_s, is_reflection=True)):
                roughness = self._scenario.weather.roughness
                distort_reflection(reflection, wave_slope[reflection.window], roughness).composite_onto(image)
            if wake := render_wake(camera, target, time_s):
                foam_bgr = _FOAM_BRIGHTNESS * sky.light_color
                apply_foam_texture(wake, wave_slope[wake.window], foam_bgr, transmissions[index]).composite_onto(image)
            objects.append(RenderedObject(target, hull, wake, float(transmissions[index])))
        for rendered in objects:
            if rendered.hull:
                rendered.hull.composite_onto(image)
        return tuple(objects)
