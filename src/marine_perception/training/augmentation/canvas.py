"""The image and labels of one training sample while it is composed."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import UNLABELED, WAKE
from marine_perception.networks.batch import LABEL_STRIDE
from marine_perception.training.augmentation.decoded_sample import (
    FLAGS_CHANNEL,
    IGNORE_FLAG,
    INSTANCE_CHANNEL,
    NO_OBJECT_FLAG,
    NO_WATER_FLAG,
    SCENE_CHANNEL,
    DecodedSample,
)

OBJECT_SLOT_COUNT = 40
MIN_VISIBLE_FRACTION = 0.25  # of a box's area; a more truncated object is ignored
MIN_LONGER_SIDE_PX = 3.0  # a smaller object is ignored
MIN_SHORTER_SIDE_PX = 1.5
PADDING_COLOR = (114, 114, 114)
MIN_FULL_RESOLUTION_SCALE = 0.7  # below it, warping starts from a downscaled image to avoid aliasing

Region = tuple[int, int, int, int]  # left, top, right, bottom in pixels; multiples of LABEL_STRIDE


class Canvas:
    """The fields of a `Batch` for one image, as NumPy arrays. `image` is uint8 BGR [H, W, 3]."""

    def __init__(self, width: int, height: int, object_classes: Sequence[str]) -> None:
        label_shape = (height // LABEL_STRIDE, width // LABEL_STRIDE)
        self.image = np.empty((height, width, 3), np.uint8)
        self.boxes = np.zeros((OBJECT_SLOT_COUNT, 4), np.float32)
        self.classes = np.full(OBJECT_SLOT_COUNT, -1, np.int64)
        self.has_mask = np.zeros(OBJECT_SLOT_COUNT, bool)
        self.instances = np.zeros(label_shape, np.uint8)
        self.is_annotated = np.ones((len(object_classes), *label_shape), bool)
        self.scene = np.full(label_shape, UNLABELED, np.uint8)
        self.object_count = 0
        absence_flags = [NO_WATER_FLAG if name == WAKE else NO_OBJECT_FLAG for name in object_classes]
        self._absence_flags = np.array(absence_flags, np.uint8)

    def get_arrays(self) -> tuple[NDArray[np.generic], ...]:
        """Return the arrays in the order of the fields of `Batch`."""
        return self.image, self.boxes, self.classes, self.has_mask, self.instances, self.is_annotated, self.scene

    def add_object(self, box: Sequence[float], class_index: int, has_mask: bool) -> int:
        """Add a left, top, right, bottom `box`, and return its ID in `instances`.

        If all slots are in use, the box becomes an ignore region and the ID is 0.
        """
        if self.object_count == OBJECT_SLOT_COUNT:
            self._ignore_box(box, class_index)
            return 0
        self.boxes[self.object_count] = box
        self.classes[self.object_count] = class_index
        self.has_mask[self.object_count] = has_mask
        self.object_count += 1
        return self.object_count

    def warp_sample(self, source: DecodedSample, affine: NDArray[np.float64], region: Region) -> None:
        """Fill `region` from `source`. `affine` [2, 3] maps source pixels to pixels relative to the region."""
        left, top, right, bottom = region
        width = right - left
        height = bottom - top
        image, reduction = _select_resolution(source, scale=np.hypot(*affine[0, :2]))
        self.image[top:bottom, left:right] = cv2.warpAffine(
            image, _to_opencv_affine(affine * (reduction, reduction, 1)), (width, height), borderValue=PADDING_COLOR
        )
        labels = cv2.warpAffine(
            source.labels,
            _to_opencv_affine(affine / LABEL_STRIDE),
            (width // LABEL_STRIDE, height // LABEL_STRIDE),
            flags=cv2.INTER_NEAREST,
            borderValue=(UNLABELED, 0, NO_OBJECT_FLAG | NO_WATER_FLAG),
        ).astype(np.uint8, copy=False)
        rows = slice(top // LABEL_STRIDE, bottom // LABEL_STRIDE)
        columns = slice(left // LABEL_STRIDE, right // LABEL_STRIDE)
        flags = np.ascontiguousarray(labels[..., FLAGS_CHANNEL])
        is_absent = (flags & self._absence_flags[:, None, None]) > 0
        is_ignored = (flags & IGNORE_FLAG) > 0
        self.is_annotated[:, rows, columns] = (source.is_class_labeled[:, None, None] | is_absent) & ~is_ignored
        self.scene[rows, columns] = labels[..., SCENE_CHANNEL]
        instance_ids = self._add_warped_objects(source, affine, region)
        self.instances[rows, columns] = instance_ids[labels[..., INSTANCE_CHANNEL]]

    def _add_warped_objects(
        self, source: DecodedSample, affine: NDArray[np.float64], region: Region
    ) -> NDArray[np.uint8]:
        """Add the objects inside `region`, and return the lookup table from source to canvas instance IDs."""
        region_min = np.array(region[:2])
        region_max = np.array(region[2:])
        points = source.extreme_points @ affine[:, :2].T + affine[:, 2] + region_min
        box_min = points.min(axis=1)
        box_max = points.max(axis=1)
        boxes = np.hstack([box_min.clip(region_min, region_max), box_max.clip(region_min, region_max)])
        sides = boxes[:, 2:] - boxes[:, :2]
        is_visible = sides.prod(axis=1) >= MIN_VISIBLE_FRACTION * (box_max - box_min).prod(axis=1)
        is_large_enough = (sides.max(axis=1) >= MIN_LONGER_SIDE_PX) & (sides.min(axis=1) >= MIN_SHORTER_SIDE_PX)
        instance_ids = np.zeros(len(boxes) + 1, np.uint8)
        for index in np.flatnonzero(sides.min(axis=1) > 0):
            if is_visible[index] and is_large_enough[index]:
                instance_ids[index + 1] = self.add_object(boxes[index], source.classes[index], source.has_mask[index])
            else:
                self._ignore_box(boxes[index], source.classes[index])
        return instance_ids

    def _ignore_box(self, box: Sequence[float], class_index: int) -> None:
        left, top, right, bottom = (int(edge / LABEL_STRIDE) for edge in box)
        self.is_annotated[class_index, max(top - 1, 0) : bottom + 2, max(left - 1, 0) : right + 2] = False


def _select_resolution(source: DecodedSample, scale: float) -> tuple[NDArray[np.uint8], int]:
    """Return the source image at the resolution that suits `scale`, and its downscaling factor."""
    if scale >= MIN_FULL_RESOLUTION_SCALE:
        return source.image, 1
    if scale >= MIN_FULL_RESOLUTION_SCALE / 2:
        return source.half_size_image, 2
    return np.asarray(cv2.resize(source.half_size_image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)), 4


def _to_opencv_affine(affine: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert a transform whose integer coordinates are pixel corners to one where they are pixel centers."""
    shifted = affine.copy()
    shifted[:, 2] += 0.5 * affine[:, :2].sum(axis=1) - 0.5
    return shifted
