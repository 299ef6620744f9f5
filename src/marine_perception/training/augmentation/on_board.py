"""Draw features of on-board images that shore photos lack: own ship's deck and rails, breaking seas and lens drops."""

import math
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import SceneClass
from marine_perception.networks.batch import LABEL_STRIDE, NOT_WATER
from marine_perception.training.augmentation.canvas import Canvas
from marine_perception.training.augmentation.mosaic import sample_log_uniform

MAX_OBJECT_WIDTH_IN_SURF_PX = 48  # foam beside a larger vessel would be its wake
MIN_CELL_COVERAGE = 150  # out of 255: the mean of a mask over a label cell above which it covers the cell

Color = tuple[float, ...]


def draw_own_ship(canvas: Canvas, random: Random) -> None:
    """Draw a bow at the bottom of the image, with rails and fittings, as background. The deck covers no object."""
    height, width = canvas.image.shape[:2]
    lowest_object_row = canvas.boxes[: canvas.object_count, 3].max(initial=0)
    bow_tip = np.array([width * random.uniform(0.3, 0.7), max(height * random.uniform(0.62, 0.97), lowest_object_row)])
    if bow_tip[1] > height - 6:
        return
    lateral_offsets = np.linspace(-1, 1, 33)
    row_offsets = (height - bow_tip[1]) * np.abs(lateral_offsets) ** random.uniform(1, 2.6)
    gunwale = bow_tip + np.column_stack([lateral_offsets * width * random.uniform(0.18, 0.8), row_offsets + 1])
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [gunwale.astype(np.int32)], (255,))
    color = _choose_color(random)
    shading = 0.75 + 0.4 * _generate_noise((height // 8, width // 8), random)
    deck = cv2.resize((shading[..., None] * color).clip(0, 255).astype(np.uint8), (width, height))
    for _ in range(random.randint(2, 14)):
        start = gunwale[random.randrange(len(gunwale))] + np.array([0, random.uniform(0, height - bow_tip[1])])
        end = start + np.array([random.gauss(0, 30), random.gauss(0, 15)])
        draw_shape = random.choice((cv2.line, cv2.line, cv2.rectangle))
        draw_shape(
            deck, start.astype(int).tolist(), end.astype(int).tolist(), _choose_color(random), random.randint(1, 7)
        )
    cv2.copyTo(deck, mask, canvas.image)
    canvas.scene[_find_covered_cells(canvas, mask)] = NOT_WATER  # even over the sky of a lower mosaic tile
    _draw_tube(canvas.image, mask, gunwale, random.randint(2, 10), _choose_color(random))
    if random.random() < 0.7:
        _draw_rails(canvas.image, mask, gunwale, random)
    is_covered = _mark_not_water(canvas, mask)
    canvas.is_annotated[:, is_covered & (canvas.instances == 0)] = True


def draw_stanchions(canvas: Canvas, random: Random) -> None:
    """Draw rails, stays and stanchions that cross the whole image, in front of any object."""
    height, width = canvas.image.shape[:2]
    mask = np.zeros((height, width), np.uint8)
    color = _choose_color(random)
    for _ in range(random.randint(1, 4)):
        center = np.array([random.uniform(0, width), random.uniform(0, height)])
        angle = random.choice((random.gauss(0, 0.15), random.gauss(math.pi / 2, 0.3)))
        half_length = width * np.array([math.cos(angle), math.sin(angle)])
        ends = np.stack([center - half_length, center + half_length])
        _draw_tube(canvas.image, mask, ends, round(sample_log_uniform(random, 1, 7)), color)
    _mark_not_water(canvas, mask)


def draw_breaking_sea(canvas: Canvas, random: Random) -> None:
    """Cover part of the water with whitecaps or sheets of foam, which remain water."""
    boxes = canvas.boxes[: canvas.object_count]
    is_open_water = canvas.scene == SceneClass.WATER
    if (boxes[:, 2] - boxes[:, 0] > MAX_OBJECT_WIDTH_IN_SURF_PX).any() or not is_open_water.any():
        return
    for left, top, right, bottom in (boxes / LABEL_STRIDE).astype(int):
        is_open_water[max(top - 3, 0) : bottom + 4, max(left - 5, 0) : right + 6] = False
    height, width = canvas.image.shape[:2]
    shape = (height // 2, width // 2)
    depth = np.cumsum(is_open_water, axis=0, dtype=np.float32) * is_open_water / len(is_open_water)
    proximity = cv2.resize(depth, shape[::-1])
    intensity = _generate_noise(shape, random, random.choice((3, 6, 20))) + random.uniform(0, 0.9) * proximity
    opacity = ((intensity - random.uniform(0.58, 0.8)) * sample_log_uniform(random, 4, 30)).clip(0, 1)
    opacity *= (proximity * 25).clip(0, 1) * (0.45 + 0.7 * _generate_noise(shape, random, 14)) * random.uniform(0.6, 1)
    alpha = cv2.resize(opacity.clip(0, 1), (width, height))
    brightness = min(cv2.mean(canvas.image)[1] * random.uniform(1.1, 1.9) + 20, 255)
    tint = (random.uniform(0.9, 1), 1, random.uniform(0.6, 1))  # aerated water is turquoise
    foam = np.empty_like(canvas.image)
    cv2.rectangle(foam, (0, 0), (width, height), [brightness * gain for gain in tint], cv2.FILLED)
    canvas.image = np.asarray(cv2.blendLinear(foam, canvas.image, alpha, 1 - alpha), np.uint8)


def draw_lens_drops(canvas: Canvas, random: Random) -> None:
    """Draw defocused drops that refract their surroundings. No drop covers an object's center."""
    height, width = canvas.image.shape[:2]
    centers = canvas.boxes[: canvas.object_count].reshape(-1, 2, 2).mean(axis=1)
    for _ in range(random.randint(1, 8)):
        radius = round(sample_log_uniform(random, 3, min(50, height / 2 - 2)))
        x = random.randint(radius, width - radius)
        y = random.randint(radius, height - radius)
        if (np.abs(centers - (x, y)).max(axis=1) < radius + 4).any():
            continue
        patch = canvas.image[y - radius : y + radius, x - radius : x + radius]
        refracted = cv2.blur(patch[::-1] if random.random() < 0.5 else patch, (radius // 2 + 1,) * 2)
        axis = np.linspace(-1, 1, 2 * radius) ** 2
        alpha = ((1 - axis[:, None] - axis * random.uniform(1, 1.8)) * random.uniform(1, 4)).clip(0, 1)[..., None]
        patch[:] = (patch + alpha * (refracted * random.uniform(0.7, 1.25) - patch)).clip(0, 255)


def _draw_rails(image: NDArray[np.uint8], mask: NDArray[np.uint8], gunwale: np.ndarray, random: Random) -> None:
    center = gunwale[len(gunwale) // 2]
    rail = center + (gunwale - center) * (random.uniform(1, 2), random.uniform(0.3, 1.2))
    rail[:, 1] -= len(image) * random.uniform(0.08, 0.35)
    color = _choose_color(random)
    thickness = random.randint(2, 8)
    half_gap = random.choice((0, 0, 1, 3))
    middle_index = len(rail) // 2
    _draw_tube(image, mask, rail[: middle_index - half_gap + 1], thickness, color)
    _draw_tube(image, mask, rail[middle_index + half_gap :], thickness, color)
    for offset in range(half_gap, middle_index, random.randint(4, 12)):
        for index in (middle_index - offset, middle_index + offset):
            _draw_tube(image, mask, np.stack([rail[index], gunwale[index]]), thickness, color)


def _draw_tube(
    image: NDArray[np.uint8], mask: NDArray[np.uint8], points: np.ndarray, thickness: int, color: Color
) -> None:
    """Draw a polyline with a dark edge and a highlight, and add it to `mask`."""
    line = [points.astype(np.int32)]
    cv2.polylines(mask, line, False, (255,), thickness)
    cv2.polylines(image, line, False, [0.45 * value for value in color], thickness, cv2.LINE_AA)
    cv2.polylines(image, [line[0] - thickness // 5], False, color, max(thickness // 2, 1), cv2.LINE_AA)


def _mark_not_water(canvas: Canvas, mask: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Label the cells that `mask` mostly covers as not water, except for sky, and return the covered cells."""
    is_covered = _find_covered_cells(canvas, mask)
    canvas.scene[is_covered & (canvas.scene != SceneClass.SKY)] = NOT_WATER
    return is_covered


def _find_covered_cells(canvas: Canvas, mask: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return cv2.resize(mask, canvas.scene.shape[::-1], interpolation=cv2.INTER_AREA) > MIN_CELL_COVERAGE


def _choose_color(random: Random) -> Color:
    """Return BGR that is most often white, gray or black, as decks and fittings are."""
    if random.random() < 0.2:
        return tuple(random.uniform(10, 240) for _ in range(3))
    level = random.choice((random.uniform(190, 255), random.uniform(20, 230)))
    return tuple(level * random.uniform(0.93, 1) for _ in range(3))


def _generate_noise(shape: tuple[int, int], random: Random, row_count: int = 3) -> NDArray[np.float32]:
    """Return fractal noise around 0.5, stretched horizontally, whose coarsest octave has `row_count` rows."""
    generator = np.random.default_rng(random.getrandbits(32))
    noise = np.full(shape, 0.5, np.float32)
    for octave in range(4):
        rows = min(row_count * 2**octave, shape[0])
        grid = generator.random((rows, max(rows * shape[1] // (3 * shape[0]), 2)), np.float32) - 0.5
        noise += 0.55 * 0.62**octave * cv2.resize(grid, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return noise
