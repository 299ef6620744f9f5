"""Paste downscaled objects onto water, because most labeled ships are close-ups and most real targets are small."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import BUOY, WAKE, SceneClass
from marine_perception.networks.batch import LABEL_STRIDE
from marine_perception.training.augmentation.canvas import OBJECT_SLOT_COUNT, Canvas
from marine_perception.training.augmentation.cutouts import BODY_PART, Cutout, find_overlapping_boxes, mirror_cutout
from marine_perception.training.augmentation.mosaic import sample_log_uniform

# Ranges of the longer side of a pasted object. WAKE stands for a vessel with a wake.
SIDE_RANGES_PX = {BUOY: (5.0, 40.0), WAKE: (24.0, 220.0)}
VESSEL_SIDE_RANGE_PX = (7.0, 110.0)
SHORELINE_SIDE_RANGE_PX = (14.0, 110.0)
MAX_UPSCALE = 1.3
MAX_PASTE_COUNT = 7  # twice this at the shoreline
CATEGORY_WEIGHT_EXPONENT = 0.4  # a category's weight is its cutout count to this power
SHORELINE_PROBABILITY = 0.55  # that all of an image's objects lie at the far edge of the water, in front of the shore
MOORING_SPREAD_CELLS = 14
MAX_OVERLAP_PX = 3
MIN_WATERLINE_WATER_FRACTION = 0.6
BUOY_ROW_PROBABILITY = 0.25  # nets, moorings and swimming areas are marked by rows of identical floats
MAX_BUOY_ROW_COUNT = 10
MAX_BUOY_ROW_SIDE_PX = 18
MIN_CONTRAST = 8.0  # gray levels above the water's texture; a fainter object would be an invisible label

Point = tuple[float, float]  # x, y in pixels


class CopyPasteAugmenter:
    """Paste random `cutouts`, whose class indices refer to `object_classes`."""

    def __init__(self, cutouts: Iterable[Cutout], object_classes: Sequence[str]) -> None:
        self._object_classes = list(object_classes)
        self._cutouts_by_category: dict[str, list[Cutout]] = defaultdict(list)
        for cutout in cutouts:
            self._cutouts_by_category[WAKE if cutout.has_wake else object_classes[cutout.class_index]].append(cutout)
        self._category_weights = [
            len(group) ** CATEGORY_WEIGHT_EXPONENT for group in self._cutouts_by_category.values()
        ]

    def paste_objects(self, canvas: Canvas, random: Random) -> None:
        """Paste and label a random number of objects on the open water of `canvas`."""
        is_open_water = (canvas.scene == SceneClass.WATER) & (canvas.instances == 0)
        columns = np.flatnonzero(is_open_water.sum(axis=0) > 3)
        if not len(columns) or not self._cutouts_by_category:
            return
        is_at_shoreline = random.random() < SHORELINE_PROBABILITY
        paste_count = random.randint(1, MAX_PASTE_COUNT * (2 if is_at_shoreline else 1))
        column = int(random.choice(columns))
        for category in random.choices(list(self._cutouts_by_category), self._category_weights, k=paste_count):
            nearby_columns = columns[np.abs(columns - column) < MOORING_SPREAD_CELLS]
            column = int(random.choice(nearby_columns if is_at_shoreline and random.random() < 0.5 else columns))
            rows = np.flatnonzero(is_open_water[:, column])
            side_px = sample_log_uniform(random, *SIDE_RANGES_PX.get(category, VESSEL_SIDE_RANGE_PX))
            if is_at_shoreline and category != WAKE:
                side_px = min(side_px, sample_log_uniform(random, *SHORELINE_SIDE_RANGE_PX))
                row = rows[min(int(random.random() * (1 + 0.2 * side_px / LABEL_STRIDE)), len(rows) - 1)]
            else:
                row = rows[int(random.random() ** 2.5 * len(rows))]  # biased towards distant water
            waterline = ((column + random.random()) * LABEL_STRIDE, (row + random.random()) * LABEL_STRIDE)
            is_buoy_row = category == BUOY and not is_at_shoreline and random.random() < BUOY_ROW_PROBABILITY
            cutout = random.choice(self._cutouts_by_category[category])
            if is_buoy_row:
                for position, buoy_side_px in _generate_buoy_row(waterline, min(side_px, MAX_BUOY_ROW_SIDE_PX), random):
                    self._paste_cutout(canvas, cutout, position, buoy_side_px, random)
            else:
                self._paste_cutout(canvas, cutout, waterline, side_px, random)

    def _paste_cutout(self, canvas: Canvas, cutout: Cutout, waterline: Point, side_px: float, random: Random) -> None:
        """Paste `cutout` with the bottom of its body at `waterline`, unless it does not fit or would be invisible."""
        if random.random() < 0.5:
            cutout = mirror_cutout(cutout)
        cutout_size = np.array(cutout.parts.shape[::-1])
        scale = min(side_px / ((cutout.boxes[0, 2:] - cutout.boxes[0, :2]) * cutout_size).max(), MAX_UPSCALE)
        vertical_stretch = sample_log_uniform(random, 0.85, 1.4)
        width, height = np.maximum(cutout_size * scale * (1, vertical_stretch), 3).astype(int).tolist()
        left = int(waterline[0] - width / 2)
        top = int(waterline[1] - height * cutout.boxes[0, 3])
        if not _can_paste(canvas, left, top, width, height, cutout):
            return
        background = canvas.image[top : top + height, left : left + width]
        pixels = cv2.resize(cutout.pixels, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
        if random.random() < 0.5:
            pixels = cv2.GaussianBlur(pixels, (3, 3), random.uniform(0.3, 0.8)).astype(np.float32, copy=False)
        alpha = pixels[..., 3:] / 255
        background_color = np.array(cv2.mean(background)[:3], np.float32)
        gain = _sample_illumination_gain(cutout, background_color, random)
        difference = (pixels[..., :3] * gain - background * alpha) * random.uniform(0.7, 1.1)
        difference += alpha * (background_color - background) * 0.3
        min_contrast = MIN_CONTRAST + 0.5 * cv2.meanStdDev(background)[1].mean()
        if np.abs(difference).sum() < min_contrast * 3 * alpha.sum():
            return
        background[:] = (background + difference).clip(0, 255)
        self._add_labels(canvas, cutout, np.array([left, top]), np.array([width, height]))

    def _add_labels(self, canvas: Canvas, cutout: Cutout, top_left: NDArray[np.int64], size: NDArray[np.int64]) -> None:
        start, stop = (np.ceil(corner / LABEL_STRIDE - 0.5).astype(int) for corner in (top_left, top_left + size))
        centers = [(np.arange(start[axis], stop[axis]) + 0.5) * LABEL_STRIDE - top_left[axis] for axis in range(2)]
        columns, rows = ((centers[axis] / size[axis] * cutout.parts.shape[1 - axis]).astype(int) for axis in range(2))
        parts = cutout.parts[rows[:, None], columns]
        cells = np.s_[start[1] : stop[1], start[0] : stop[0]]
        for part, box in enumerate(cutout.boxes * np.tile(size, 2) + np.tile(top_left, 2), BODY_PART):
            class_index = cutout.class_index if part == BODY_PART else self._object_classes.index(WAKE)
            canvas.instances[cells][parts == part] = canvas.add_object(box, class_index, has_mask=True)
        is_buoy = self._object_classes[cutout.class_index] == BUOY
        canvas.scene[cells][parts == BODY_PART] = SceneClass.BUOY if is_buoy else SceneClass.SHIP


def _sample_illumination_gain(cutout: Cutout, background_color: NDArray[np.float32], random: Random) -> np.ndarray:
    """Return BGR gains [3] that move the cutout's illumination towards that of the background."""
    gain = ((background_color + 20) / (cutout.water_color + 20)) ** random.uniform(0.2, 0.9)
    gain = gain**0.4 * gain.mean() ** 0.6  # desaturated, because water color is a poor estimate of the illuminant
    if not cutout.has_wake:
        gain *= sample_log_uniform(random, 0.5, 1.25)  # low values give backlit silhouettes
    return gain


def _generate_buoy_row(start: Point, side_px: float, random: Random) -> Iterator[tuple[Point, float]]:
    """Yield positions and sizes along a curve that approaches the camera."""
    x, y = start
    direction_rad = random.uniform(0, math.pi)
    relative_spacing = random.uniform(1.3, 3.5)
    turn_rad = random.gauss(0, 0.08)
    for _ in range(random.randint(3, MAX_BUOY_ROW_COUNT)):
        yield (x, y), side_px
        x += relative_spacing * side_px * math.cos(direction_rad)
        y += relative_spacing * side_px * math.sin(direction_rad)
        side_px *= 1 + 0.07 * math.sin(direction_rad)
        direction_rad += turn_rad


def _can_paste(canvas: Canvas, left: int, top: int, width: int, height: int, cutout: Cutout) -> bool:
    """Return whether the box is inside the image, clear of other objects and on water, and slots are free."""
    right = left + width
    bottom = top + height
    if min(left, top) < 0 or right > canvas.image.shape[1] or bottom > canvas.image.shape[0]:
        return False
    if canvas.object_count + len(cutout.boxes) > OBJECT_SLOT_COUNT:
        return False
    box = np.array([left, top, right, bottom], np.float32)
    if find_overlapping_boxes(canvas.boxes[: canvas.object_count], box, -MAX_OVERLAP_PX).any():
        return False
    bottom_row = canvas.scene[(bottom - 1) // LABEL_STRIDE, left // LABEL_STRIDE : (right - 1) // LABEL_STRIDE + 1]
    return bool((bottom_row == SceneClass.WATER).mean() > MIN_WATERLINE_WATER_FRACTION)
