"""Extract segmented objects from samples, for copy-paste augmentation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import WAKE, SceneClass
from marine_perception.training.augmentation.decoded_sample import INSTANCE_CHANNEL, SCENE_CHANNEL, DecodedSample

MAX_CUTOUT_SIDE_PX = 256
MIN_OBJECT_SIDE_PX = 12
MIN_CLEARANCE_PX = 2  # from the image border and from other objects
MIN_WATER_FRACTION = 0.04  # of a cutout's pixels; with less, the object is not on water
MIN_BOX_FILL_FRACTION = 0.25  # of the object's box that its mask covers

# The values of `Cutout.parts`.
BODY_PART = 1
WAKE_PART = 2


@dataclass(frozen=True)
class Cutout:
    """A vessel or buoy, and its wake if it has one."""

    pixels: NDArray[np.uint8]  # [h, w, 4] premultiplied BGR, and alpha
    parts: NDArray[np.uint8]  # [h, w] 0, BODY_PART or WAKE_PART
    boxes: NDArray[np.float32]  # [1 or 2, 4] left, top, right, bottom of the body and the wake, in fractions of w and h
    class_index: int
    water_color: NDArray[np.float32]  # [3] mean BGR of the water around it in its source image

    @property
    def has_wake(self) -> bool:
        return len(self.boxes) > 1


def extract_cutouts(source: DecodedSample, object_classes: Sequence[str]) -> list[Cutout]:
    """Return the objects that have a mask, lie on water, and touch neither the border nor another object."""
    boxes = np.hstack([source.extreme_points.min(axis=1), source.extreme_points.max(axis=1)])
    is_wake = np.array([object_classes[index] == WAKE for index in source.classes], bool)
    image_size = np.array(source.image.shape[1::-1])
    cutouts = []
    for index in np.flatnonzero(source.has_mask & ~is_wake):
        box = boxes[index]
        is_adjacent = find_overlapping_boxes(boxes, box, MIN_CLEARANCE_PX)
        is_inside = (box[:2] > MIN_CLEARANCE_PX).all() and (box[2:] < image_size - MIN_CLEARANCE_PX).all()
        if not is_inside or (box[2:] - box[:2]).max() < MIN_OBJECT_SIDE_PX or (is_adjacent & ~is_wake).sum() > 1:
            continue
        object_indices = [index, *np.flatnonzero(is_adjacent & is_wake & source.has_mask)[:1]]
        cutout = _crop_cutout(source, object_indices, boxes[object_indices].clip(0, np.tile(image_size, 2)))
        if cutout is not None:
            cutouts.append(cutout)
    return cutouts


def mirror_cutout(cutout: Cutout) -> Cutout:
    """Return `cutout` flipped horizontally."""
    boxes = cutout.boxes.copy()
    boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]]
    return replace(cutout, pixels=np.asarray(cv2.flip(cutout.pixels, 1)), parts=cutout.parts[:, ::-1], boxes=boxes)


def find_overlapping_boxes(boxes: NDArray[np.float32], box: NDArray[np.float32], margin_px: float) -> NDArray[np.bool_]:
    """Return which of `boxes` [N, 4] overlap `box` [4] enlarged by `margin_px`. Both are left, top, right, bottom."""
    return np.asarray(((boxes[:, :2] < box[2:] + margin_px) & (boxes[:, 2:] > box[:2] - margin_px)).all(axis=1))


def _crop_cutout(source: DecodedSample, object_indices: list[np.int64], boxes: NDArray[np.float32]) -> Cutout | None:
    margin = max(0.06 * (boxes[0, 2:] - boxes[0, :2]).min(), 2)
    left, top = np.maximum(boxes[:, :2].min(axis=0) - margin, 0).astype(int)
    right, bottom = (boxes[:, 2:].max(axis=0) + margin + 1).astype(int)
    image = source.image[top:bottom, left:right]
    labels = source.labels[top:bottom, left:right]
    size = np.array(image.shape[1::-1])
    if size.max() > MAX_CUTOUT_SIDE_PX:
        reduced_size = np.maximum(size * MAX_CUTOUT_SIDE_PX // size.max(), 1).tolist()
        image = cv2.resize(image, reduced_size, interpolation=cv2.INTER_AREA).astype(np.uint8)
        labels = cv2.resize(labels, reduced_size, interpolation=cv2.INTER_NEAREST_EXACT).astype(np.uint8)
    parts = np.zeros(image.shape[:2], np.uint8)
    for part, index in enumerate(object_indices, BODY_PART):
        parts[labels[..., INSTANCE_CHANNEL] == index + 1] = part
    is_water = (labels[..., SCENE_CHANNEL] == SceneClass.WATER) & (parts == 0)
    relative_boxes = ((boxes - np.array([left, top] * 2)) / np.tile(size, 2)).astype(np.float32)
    body_box_area = (relative_boxes[0, 2:] - relative_boxes[0, :2]).prod()
    if is_water.mean() < MIN_WATER_FRACTION or (parts == BODY_PART).mean() < MIN_BOX_FILL_FRACTION * body_box_area:
        return None
    wake_alpha = cv2.GaussianBlur((parts == WAKE_PART).astype(np.float32), (0, 0), 1.2)
    alpha = np.maximum(parts == BODY_PART, np.minimum(1.4 * wake_alpha, 1))[..., None]
    pixels = np.concatenate([image * alpha, 255 * alpha], axis=-1).astype(np.uint8)
    class_index = int(source.classes[object_indices[0]])
    return Cutout(pixels, parts, relative_boxes, class_index, image[is_water].mean(0, dtype=np.float32))
