"""Rasterize hulls, their reflections and their wakes."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.geometry.camera import PosedCamera
from marine_perception.geometry.rotations import rotation_from_rpy
from marine_perception.simulation.motion import GRAVITY_MPS2
from marine_perception.simulation.rendering.mesh import Mesh
from marine_perception.simulation.rendering.noise import Field, compute_ramp
from marine_perception.simulation.rendering.sky import Sky
from marine_perception.simulation.scenario import Target

_SUBPIXEL_BITS = 4
_CANVAS_AREA_PX = 1e5  # the supersampling factor is chosen to give about this area
_MAX_COORDINATE_PX = 1e5
_WAKE_SAMPLE_COUNT = 28
_MIN_WAKE_SPEED_MPS = 1.2
_MIN_FOAM_DENSITY = 0.03


@dataclass(frozen=True)
class Sprite:
    """Premultiplied BGR (0 to 255) and opacity (0 to 1) within a `window` of the image."""

    window: tuple[slice, slice]
    color: Field
    opacity: Field

    def composite_onto(self, image: NDArray) -> None:
        """Alpha-blend this sprite over `image`, in place."""
        background = cv2.multiply(image[self.window], cv2.merge([1 - self.opacity] * 3), dtype=cv2.CV_32F)
        image[self.window] = cv2.add(background, self.color, dtype=cv2.CV_8U)

    def scale_opacity(self, factor: Field) -> "Sprite":
        return Sprite(self.window, self.color * cv2.merge([factor] * 3), self.opacity * factor)


def render_hull(
    camera: PosedCamera, sky: Sky, mesh: Mesh, target: Target, time_s: float, is_reflection: bool = False
) -> Sprite | None:
    """Render a shaded hull with haze, or its reflection in flat water. Returns None if it is outside the image."""
    state = target.motion.compute_state(time_s)
    rotation = rotation_from_rpy(0.0, 0.0, float(state.yaw_rad))
    rotation[2, 2] = -1 if is_reflection else 1
    center_m = np.append(state.position_m, 0)
    offset_m = center_m - camera.position_m
    faces = mesh.sort_visible_faces(-offset_m @ rotation)

    normals = mesh.normals[faces] @ rotation.T * (1, 1, rotation[2, 2])
    ambient = 0.74 - 0.14 * sky.sun_intensity + 0.18 * normals[:, 2]
    diffuse = (0.12 + 0.36 * sky.sun_intensity) * (normals @ sky.sun_direction).clip(0)
    colors = mesh.colors[faces] * (ambient + diffuse)[:, None] * sky.light_color
    azimuth_rad = np.arctan2(offset_m[1], offset_m[0])
    transmission = sky.compute_transmission(camera.position_m, azimuth_rad, np.zeros(()), np.hypot(*offset_m[:2]))
    colors = 255 * (colors * transmission + sky.haze_color * (1 - transmission))
    bgra = np.column_stack([colors, np.full(len(faces), 255)])
    return _rasterize_quads(camera, mesh.vertices_m[faces] @ rotation.T + center_m, bgra)


def distort_reflection(reflection: Sprite, wave_slope: Field, roughness: float) -> Sprite:
    """Displace and attenuate `reflection` by the `wave_slope` within its window."""
    rows, columns = _create_pixel_grid(wave_slope)
    displacement_px = rows * wave_slope * (0.05 + 0.3 * roughness)
    color, opacity = (
        cv2.remap(layer, columns + displacement_px, rows + displacement_px, cv2.INTER_LINEAR)
        for layer in (reflection.color, reflection.opacity)
    )
    falloff = (1 - rows / len(rows)) ** (0.5 + 3 * roughness)
    strength = (0.6 - 0.35 * roughness) * falloff * compute_ramp(wave_slope, 2.5, -1)
    return Sprite(reflection.window, 0.75 * color, opacity).scale_opacity(strength)


def render_wake(camera: PosedCamera, target: Target, time_s: float) -> Sprite | None:
    """Render the foam density along the hull's past trajectory: the turbulent wake and the two bow waves."""
    if target.motion.compute_state(time_s).speed_mps < _MIN_WAKE_SPEED_MPS:
        return None
    age = np.linspace(1, 0, _WAKE_SAMPLE_COUNT) ** 1.5  # as a fraction of the wake's lifetime
    lifetime_s = 11 + 0.3 * target.length_m
    past_states = target.motion.compute_state(time_s - age * lifetime_s)
    forward = np.column_stack([np.cos(past_states.yaw_rad), np.sin(past_states.yaw_rad), np.zeros(_WAKE_SAMPLE_COUNT)])
    port = np.cross((0, 0, 1), forward)
    center = np.column_stack([past_states.position_m, np.zeros(_WAKE_SAMPLE_COUNT)])
    froude_number = past_states.speed_mps / np.sqrt(GRAVITY_MPS2 * target.length_m)
    intensity = (compute_ramp(froude_number, 0, 0.45) * 0.5 + 0.5) * compute_ramp(past_states.speed_mps, 0.5, 3)
    max_crest_height_m = min(0.08 * float(past_states.speed_mps[-1]) + 0.004 * target.length_m, 1)
    crest = np.outer(intensity * (1 - age) ** 1.5 * max_crest_height_m, (0, 0, 1))
    crest *= 1 + 0.25 * np.sin(np.arange(_WAKE_SAMPLE_COUNT) * 2.1 + 3 * time_s)[:, None]
    half_width = target.beam_m * (0.42 + 0.75 * np.sqrt(age))[:, None] * port
    stern = center - 0.47 * target.length_m * forward
    bow = center + 0.4 * target.length_m * forward

    bow_wave_density = compute_ramp(age, 0.55, 0) ** 1.5 * intensity * 0.9
    stern_density = (1 - age) ** 0.8 * intensity
    strips = [  # two edges, and the foam density between them
        (stern - half_width, stern + half_width, 0.75 * stern_density),
        (stern - 0.55 * half_width, stern + 0.55 * half_width, stern_density),
        (stern, stern + crest, stern_density),
    ]
    for side in (-1, 1):
        outer_edge = bow + side * port * target.beam_m * (0.15 + 3.2 * age**0.6)[:, None]
        strips.append((outer_edge, outer_edge - side * 0.4 * half_width + 0.7 * crest, bow_wave_density))
        strips.append((stern + side * half_width, stern + crest, 0.8 * stern_density))
    quads_m = np.concatenate(
        [np.stack([left[:-1], left[1:], right[1:], right[:-1]], axis=1) for left, right, _ in strips]
    )
    densities = np.concatenate([density[1:] for _, _, density in strips])
    order = np.argsort(densities)[np.count_nonzero(densities < _MIN_FOAM_DENSITY) :]
    bgra = np.repeat(255 * densities[order, None], 4, axis=1)
    return _rasterize_quads(camera, quads_m[order], bgra, min_supersampling=1, max_supersampling=3)


def apply_foam_texture(wake: Sprite, wave_slope: Field, foam_bgr: NDArray, transmission: float) -> Sprite:
    """Convert the foam density of `wake` to streaks that follow the `wave_slope` within its window."""
    rows, columns = _create_pixel_grid(wave_slope)
    blur_px = 1 + 2 * min(len(wave_slope) // 40, 2)
    density = cv2.blur(wake.opacity, (3 * blur_px, blur_px), borderType=cv2.BORDER_REPLICATE)
    displaced_rows = rows + wave_slope * 0.4 * blur_px
    density = cv2.remap(density, columns, displaced_rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    streaks = 0.7 * cv2.flip(wave_slope, 1) + 1.3 * (wave_slope - cv2.blur(wave_slope, (9, 3)))
    opacity = compute_ramp(density * (1 + 0.45 * streaks), 0.14, 0.9) * np.float32(0.95 * transmission)
    return Sprite(wake.window, cv2.merge([opacity * np.float32(value) for value in foam_bgr]), opacity)


def _create_pixel_grid(field: Field) -> Field:
    """Return the row and the column of each element of `field`."""
    return np.indices(field.shape, np.float32)


def _rasterize_quads(
    camera: PosedCamera, quads_m: NDArray, bgra: NDArray, min_supersampling: int = 2, max_supersampling: int = 8
) -> Sprite | None:
    """Fill `quads_m` [n, 4, 3] in order with the colors `bgra` [n, 4]. Supersampling keeps a 3 px hull accurate."""
    pixels = camera.project(quads_m.reshape(-1, 3)).reshape(-1, 4, 2)
    is_in_front = (np.abs(pixels) < _MAX_COORDINATE_PX).all(axis=(1, 2))
    if not is_in_front.any():
        return None
    pixels = pixels[is_in_front]
    image_size = (camera.intrinsics.width, camera.intrinsics.height)
    left, top = np.maximum(np.floor(pixels.min(axis=(0, 1))).astype(int) - 1, 0)
    right, bottom = np.minimum(np.ceil(pixels.max(axis=(0, 1))).astype(int) + 1, image_size)
    width = right - left
    height = bottom - top
    if width <= 0 or height <= 0:
        return None
    scale = int(np.clip(np.sqrt(_CANVAS_AREA_PX / (width * height)), min_supersampling, max_supersampling))
    canvas = np.zeros((height * scale, width * scale, 4), np.uint8)
    fixed_point_quads = np.rint((((pixels - (left, top)) * scale) - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    for quad, color in zip(fixed_point_quads, bgra[is_in_front].tolist(), strict=True):
        cv2.fillConvexPoly(canvas, quad, color, cv2.LINE_8, _SUBPIXEL_BITS)
    downsampled = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    window = (slice(top, bottom), slice(left, right))
    return Sprite(window, cv2.cvtColor(downsampled, cv2.COLOR_BGRA2BGR), downsampled[..., 3] / 255)
