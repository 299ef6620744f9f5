"""The scene classes that a sample's labels allow at each pixel. They train the scene classifier and override it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import UNLABELED, WAKE, SceneClass
from marine_perception.datasets.sample import Sample, fill_polygons

ALL_CLASS_BITS = 2 ** len(SceneClass) - 1
POINT_RADIUS_PX = 3
MIN_PROBABILITY = 0.5  # of the best allowed class, after renormalization; below it a pixel is unlabeled
MIN_ALLOWED_PROBABILITY = 0.25  # summed over the allowed classes; below it the prediction conflicts with the labels
MAX_BLACK_LEVEL = 7


def get_scene_class(label: str) -> SceneClass:
    """Return the scene class of an object or point label. Any custom label is a vessel type, and gives SHIP."""
    return SceneClass.WATER if label == WAKE else SceneClass.__members__.get(label.upper(), SceneClass.SHIP)


def compute_allowed_classes(sample: Sample) -> NDArray[np.uint8]:
    """Return bit sets [H, W], in which bit c is set if the pixel may have scene class c."""
    allowed = np.full((sample.height, sample.width), ALL_CLASS_BITS, np.uint8)
    complete_classes = {get_scene_class(label) for label in sample.labeled_classes}
    for scene_class in complete_classes & {SceneClass.SHIP, SceneClass.BUOY}:
        allowed &= ALL_CLASS_BITS ^ _get_class_bit(scene_class)
    for item in sample.objects:
        if not item.polygons:
            x, y, width, height = item.box
            rows = slice(max(round(y), 0), round(y + height))
            columns = slice(max(round(x), 0), round(x + width))
            allowed[rows, columns] |= _get_class_bit(get_scene_class(item.label))
    for item in sorted(sample.objects, key=lambda item: (item.label != WAKE, -item.box[2] * item.box[3])):
        fill_polygons(allowed, item.polygons, _get_class_bit(get_scene_class(item.label)))
    if (is_water := sample.read_water_mask()) is not None:
        allowed &= ALL_CLASS_BITS ^ _get_class_bit(SceneClass.WATER)
        allowed[is_water] = _get_class_bit(SceneClass.WATER)
    if (scene := sample.read_scene_mask()) is not None:
        allowed[scene != UNLABELED] = 1 << scene[scene != UNLABELED]
    for x, y, label in sample.points:
        cv2.circle(allowed, (int(x), int(y)), POINT_RADIUS_PX, (_get_class_bit(get_scene_class(label)),), cv2.FILLED)
    allowed[allowed == 0] = ALL_CLASS_BITS  # contradictory labels impose no constraint
    return allowed


def unpack_class_bits(allowed: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Convert bit sets [...] to [..., classes] of 0 and 1."""
    return np.unpackbits(allowed[..., None], axis=-1, count=len(SceneClass), bitorder="little")


def apply_label_constraints(
    image: NDArray[np.uint8], predicted: np.ndarray, allowed: NDArray[np.uint8], boundary_width_px: int
) -> NDArray[np.uint8]:
    """Return the scene mask [H, W] of the most probable allowed classes, with UNLABELED where it is uncertain.

    Args:
        image: [H, W, 3] BGR, whose black borders are unlabeled.
        predicted: [H, W, classes] probabilities.
        allowed: [H, W] from `compute_allowed_classes`.
        boundary_width_px: Conflicts between prediction and labels that are narrower than this are boundary errors.
    """
    probabilities = np.maximum(predicted, 1e-4) * unpack_class_bits(allowed)
    allowed_probability = probabilities.sum(axis=-1)
    scene = probabilities.argmax(axis=-1).astype(np.uint8)
    scene[probabilities.max(axis=-1) < MIN_PROBABILITY * allowed_probability] = UNLABELED
    allows_several_classes = allowed & (allowed - 1) > 0
    is_conflict = (allowed_probability < MIN_ALLOWED_PROBABILITY) & allows_several_classes
    # A wider conflict is often a boat that has no box.
    kernel = np.ones((boundary_width_px | 1,) * 2, np.uint8)
    scene[cv2.morphologyEx(is_conflict.astype(np.uint8), cv2.MORPH_OPEN, kernel) > 0] = UNLABELED
    scene[_find_black_borders(image)] = UNLABELED
    return scene


def _get_class_bit(scene_class: SceneClass) -> int:
    return 1 << scene_class


def _find_black_borders(image: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Return the black regions that touch a corner, as rotation or letterboxing leaves them."""
    _, components = cv2.connectedComponents((image.max(axis=-1) <= MAX_BLACK_LEVEL).astype(np.uint8))
    corner_components = components[[0, 0, -1, -1], [0, -1, 0, -1]]
    return np.isin(components, corner_components[corner_components > 0])
