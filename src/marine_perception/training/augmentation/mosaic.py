"""Tile a canvas with randomly scaled, rotated, cropped and mirrored samples."""

import math
from collections.abc import Callable
from random import Random

import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import SceneClass
from marine_perception.networks.batch import LABEL_STRIDE
from marine_perception.training.augmentation.canvas import Canvas, Region
from marine_perception.training.augmentation.decoded_sample import SCENE_CHANNEL, DecodedSample

INFERENCE_SIDE_PX = 640  # the longer side of a frame at the network's input
MOSAIC_PROBABILITY = 0.5
SINGLE_SCALE_RANGE = (0.6, 1.5)
MOSAIC_SCALE_RANGE = (0.3, 1.25)
ASPECT_STRETCH_RANGE = (0.87, 1.15)
OBJECT_CENTERED_PROBABILITY = 0.7
ROLL_PROBABILITY = 0.35
ROLL_STD_DEG = 7.0
MIN_FILL_RANGE = (0.75, 1.1)  # of the scale at which a source has the area of its region; less is mostly padding
STRIP_OBJECT_CENTERED_PROBABILITY = 0.75
STRIP_ROLL_STD_DEG = 1.0
STRIP_OBJECT_SIDE_RANGE_PX = (12.0, 110.0)  # of the longer side of the object that a tile is centered on
STRIP_SCALE_RANGE = (0.6, 2.2)  # a tile centered on an object may have a smaller scale
MIN_TILE_CELL_COUNT = 16


def sample_log_uniform(random: Random, low: float, high: float) -> float:
    """Return a value between `low` and `high` whose logarithm is uniformly distributed."""
    return low * (high / low) ** random.random()


def tile_frame(canvas: Canvas, choose_sample: Callable[[], DecodedSample], random: Random) -> None:
    """Cover `canvas` with one sample, or with a mosaic of four."""
    height, width = canvas.image.shape[:2]
    regions = [(0, 0, width, height)]
    scale_range = SINGLE_SCALE_RANGE
    if random.random() < MOSAIC_PROBABILITY:
        x, left_y, right_y = (
            round(random.uniform(0.3, 0.7) * side / LABEL_STRIDE) * LABEL_STRIDE for side in (width, height, height)
        )
        regions = [(0, 0, x, left_y), (0, left_y, x, height), (x, 0, width, right_y), (x, right_y, width, height)]
        scale_range = MOSAIC_SCALE_RANGE
    for region in regions:
        source = choose_sample()
        scale = sample_log_uniform(random, *scale_range)
        canvas.warp_sample(source, _sample_frame_affine(source, region, scale, random), region)


def tile_strip(canvas: Canvas, choose_sample: Callable[[], DecodedSample], random: Random) -> None:
    """Cover `canvas` with samples side by side, each cropped at the far edge of its water or around an object."""
    height, width = canvas.image.shape[:2]
    left = 0
    while left < width:
        source = choose_sample()
        scale, center = _sample_strip_crop(source, height, random)
        tile_width = max(int(scale * source.image.shape[1] / LABEL_STRIDE), MIN_TILE_CELL_COUNT) * LABEL_STRIDE
        region = (left, 0, min(left + tile_width, width), height)
        roll_rad = math.radians(random.gauss(0, STRIP_ROLL_STD_DEG))
        scales = _sample_axis_scales(scale, random)
        canvas.warp_sample(source, _build_affine(source, region, scales, center, roll_rad, random), region)
        left = region[2]


def _sample_strip_crop(source: DecodedSample, height: int, random: Random) -> tuple[float, NDArray[np.float64]]:
    """Return the scale, and the source point that maps to the center of a strip of `height` rows."""
    source_height, source_width = source.image.shape[:2]
    min_scale = height / source_height
    if len(source.extreme_points) and random.random() < STRIP_OBJECT_CENTERED_PROBABILITY:
        points = source.extreme_points[random.randrange(len(source.extreme_points))]
        side_px = max(float(np.ptp(points, axis=0).max()), 1.0)
        target_side_px = sample_log_uniform(random, *STRIP_OBJECT_SIDE_RANGE_PX)
        scale = float(np.clip(target_side_px / side_px, min_scale, STRIP_SCALE_RANGE[1]))
        x, y = points.mean(axis=0)
    else:
        scale = max(sample_log_uniform(random, *STRIP_SCALE_RANGE), min_scale)
        x = random.uniform(0, source_width)
        water_rows = np.flatnonzero(source.labels[:, min(int(x), source_width - 1), SCENE_CHANNEL] == SceneClass.WATER)
        y = water_rows[0] if len(water_rows) else random.uniform(0, source_height)
    return scale, np.array([x, y + random.uniform(-0.3, 0.3) * height / scale])


def _sample_frame_affine(source: DecodedSample, region: Region, scale: float, random: Random) -> NDArray[np.float64]:
    size = np.array(source.image.shape[1::-1])
    if size.max() > INFERENCE_SIDE_PX and random.random() < 0.5:  # otherwise native resolution, as in the horizon ROI
        scale *= INFERENCE_SIDE_PX / size.max()
    equal_area_scale = np.sqrt((2 * _get_half_size(region) / size).prod())
    scale = max(scale, equal_area_scale * random.uniform(*MIN_FILL_RANGE))
    scales = _sample_axis_scales(scale, random)
    half_crop_size = _get_half_size(region) / scales
    jitter = np.array([random.uniform(-1, 1), random.uniform(-1, 1)])
    if len(source.extreme_points) and random.random() < OBJECT_CENTERED_PROBABILITY:
        object_center = source.extreme_points[random.randrange(len(source.extreme_points))].mean(axis=0)
        center = object_center + 0.7 * jitter * half_crop_size
    else:
        center = size / 2 + jitter * np.abs(size / 2 - half_crop_size)
    roll_rad = math.radians(random.gauss(0, ROLL_STD_DEG)) if random.random() < ROLL_PROBABILITY else 0.0
    return _build_affine(source, region, scales, center, roll_rad, random)


def _sample_axis_scales(scale: float, random: Random) -> NDArray[np.float64]:
    """Return x and y scales whose geometric mean is `scale`."""
    stretch = sample_log_uniform(random, *ASPECT_STRETCH_RANGE)
    return np.array([scale * stretch, scale / stretch])


def _get_half_size(region: Region) -> NDArray[np.float64]:
    return np.array([region[2] - region[0], region[3] - region[1]]) / 2


def _build_affine(
    source: DecodedSample,
    region: Region,
    scales: NDArray[np.float64],
    center: NDArray[np.float64],
    roll_rad: float,
    random: Random,
) -> NDArray[np.float64]:
    """Return the randomly mirrored [2, 3] transform that centers `region` as near to `center` as the source allows."""
    size = np.array(source.image.shape[1::-1])
    half_region_size = _get_half_size(region)
    half_crop_size = half_region_size / scales
    center = center.clip(
        np.minimum(half_crop_size, size - half_crop_size), np.maximum(half_crop_size, size - half_crop_size)
    )
    cos = math.cos(roll_rad)
    sin = math.sin(roll_rad)
    linear = np.array([[cos, -sin], [sin, cos]]) * scales * (random.choice((-1, 1)), 1)
    return np.column_stack([linear, half_region_size - linear @ center])
