"""Decode a sample into arrays that are fast to warp."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import SCENE_CLASSES, UNLABELED, WAKE, SceneClass
from marine_perception.datasets.sample import LabeledObject, Sample, fill_polygons
from marine_perception.errors import InputError
from marine_perception.networks.batch import NOT_WATER

MAX_SIDE_PX = 1920
MAX_OBJECT_COUNT = 254  # instance IDs are uint8; smaller objects beyond it become ignore regions
POINT_RADIUS_PX = 4
MIN_EMPTY_SCENE_FRACTION = 0.9  # of pixels with NO_OBJECT_FLAG, above which an unlabeled image has no wakes

# The channels of `DecodedSample.labels`.
SCENE_CHANNEL = 0
INSTANCE_CHANNEL = 1
FLAGS_CHANNEL = 2

NO_OBJECT_FLAG = 1  # the scene mask has no vessel or buoy nearby
NO_WATER_FLAG = 2  # the scene mask has no water nearby
IGNORE_FLAG = 4  # inside an ignore region

_ANGLES_RAD = np.arange(16) * np.pi / 8
_DIRECTIONS = np.stack([np.cos(_ANGLES_RAD), np.sin(_ANGLES_RAD)], axis=1)


@dataclass(frozen=True)
class DecodedSample:
    """The pixels and labels of a sample with N objects, in a data set with C object classes."""

    image: NDArray[np.uint8]  # [H, W, 3] BGR
    half_size_image: NDArray[np.uint8]  # for downscaling without aliasing
    labels: NDArray[np.uint8]  # [H, W, 3]: scene class, object index + 1, flags
    extreme_points: NDArray[np.float32]  # [N, 16, 2] in pixels, which give a tight box at any rotation
    classes: NDArray[np.int64]  # [N]
    has_mask: NDArray[np.bool_]  # [N]
    is_class_labeled: NDArray[np.bool_]  # [C] every object of the class is listed


def decode_sample(sample: Sample, object_classes: Sequence[str], scene_classes: Sequence[str]) -> DecodedSample:
    """Read and rasterize `sample`, downscaled to `MAX_SIDE_PX`. Objects of other classes are dropped."""
    image = sample.read_image()
    scene = _rasterize_scene(sample, scene_classes)
    relevant = [item for item in sample.objects if item.label in object_classes]
    largest_first = sorted(
        (item for item in relevant if not item.is_crowd), key=lambda item: -item.box[2] * item.box[3]
    )
    objects = sorted(largest_first[:MAX_OBJECT_COUNT], key=lambda item: item.label != WAKE)  # hulls overwrite wakes
    instances = np.zeros_like(scene)
    for instance_id, item in enumerate(objects, 1):
        fill_polygons(instances, item.polygons, instance_id)
    flags = _compute_absence_flags(scene) if tuple(scene_classes) == SCENE_CLASSES else np.zeros_like(scene)
    for item in [item for item in relevant if item.is_crowd] + largest_first[MAX_OBJECT_COUNT:]:
        x, y, width, height = (max(round(value), 0) for value in item.box)
        flags[y : y + height, x : x + width] |= IGNORE_FLAG
    labels = cv2.merge([scene, instances, flags])
    scale = min(MAX_SIDE_PX / max(scene.shape), 1)
    if scale < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA).astype(np.uint8)
        labels = cv2.resize(labels, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    labeled_classes = set(sample.labeled_classes)
    if not sample.objects and (labeled_classes or (flags & NO_OBJECT_FLAG).mean() > MIN_EMPTY_SCENE_FRACTION):
        labeled_classes.add(WAKE)  # an image without vessels has no wakes
    extreme_points = np.array([_compute_extreme_points(item) * scale for item in objects], np.float32)
    return DecodedSample(
        image=image,
        half_size_image=np.asarray(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8),
        labels=np.asarray(labels, np.uint8),
        extreme_points=extreme_points.reshape(-1, len(_DIRECTIONS), 2),
        classes=np.array([object_classes.index(item.label) for item in objects], np.int64),
        has_mask=np.array([bool(item.polygons) for item in objects], bool),
        is_class_labeled=np.array([name in labeled_classes for name in object_classes], bool),
    )


def _rasterize_scene(sample: Sample, scene_classes: Sequence[str]) -> NDArray[np.uint8]:
    """Return the scene mask, overwritten by any water mask and points."""
    scene = sample.read_scene_mask()
    if scene is None:
        scene = np.full((sample.height, sample.width), UNLABELED, np.uint8)
    elif (invalid_values := scene[(scene >= len(scene_classes)) & (scene != UNLABELED)]).size:
        raise InputError(
            f"{sample.scene_mask}: class {invalid_values[0]} is out of range; valid are {', '.join(scene_classes)}"
        )
    if "water" in scene_classes and (is_water := sample.read_water_mask()) is not None:
        water_index = scene_classes.index("water")
        scene[(scene == water_index) | (scene == UNLABELED)] = NOT_WATER
        scene[is_water] = water_index
    for x, y, name in sample.points:
        if name in scene_classes:
            cv2.circle(scene, (int(x), int(y)), POINT_RADIUS_PX, (scene_classes.index(name),), cv2.FILLED)
    return scene


def _compute_absence_flags(scene: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return `NO_OBJECT_FLAG` and `NO_WATER_FLAG` per pixel, which give negatives for unlabeled classes."""
    margin_kernel = np.ones((13, 13), np.uint8)
    is_unknown = cv2.erode((scene >= NOT_WATER).astype(np.uint8), np.ones((5, 5), np.uint8))
    is_near_object = cv2.dilate(is_unknown | (scene == SceneClass.SHIP) | (scene == SceneClass.BUOY), margin_kernel)
    is_near_water = cv2.dilate(is_unknown | (scene == SceneClass.WATER), margin_kernel)
    flags = np.zeros_like(scene)
    flags[is_near_object == 0] |= NO_OBJECT_FLAG
    flags[is_near_water == 0] |= NO_WATER_FLAG
    return flags


def _compute_extreme_points(item: LabeledObject) -> NDArray[np.float64]:
    """Return [16, 2] extreme points of the polygons, or of a rounded rectangle, scaled to touch the object's box."""
    x, y, width, height = item.box
    points = np.concatenate(item.polygons) if item.polygons else np.sign(_DIRECTIONS) * np.abs(_DIRECTIONS) ** 0.5
    normalized = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-6)
    return normalized[(normalized @ _DIRECTIONS.T).argmax(axis=0)] * (width, height) + np.array([x, y])
