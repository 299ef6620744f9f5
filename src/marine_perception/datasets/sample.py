"""One image of a data set, with its labels."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from marine_perception.errors import InputError
from marine_perception.geometry.boxes import compute_xywh_iou
from marine_perception.vision.results import Box, Polygon

MIN_SAME_OBJECT_IOU = 0.4
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class LabeledObject:
    """A ground-truth object, in pixels."""

    label: str
    box: Box  # x, y, width, height
    polygons: tuple[Polygon, ...] = ()
    is_crowd: bool = False  # an ignore region: neither a positive nor background


@dataclass
class Sample:
    """An image and its labels. `objects` is complete for the classes in `labeled_classes`; others are unknown."""

    image_path: Path
    name: str  # the path relative to the data set's image directory, such as "coast/0001.jpg"
    width: int
    height: int
    objects: list[LabeledObject] = field(default_factory=list)
    labeled_classes: set[str] = field(default_factory=set)
    water_mask: Path | None = None  # non-zero is water; zero is any other class
    scene_mask: Path | None = None  # scene class indices, or UNLABELED
    points: list[tuple[float, float, str]] = field(default_factory=list)  # x, y, scene class

    @property
    def directory(self) -> str:
        """The directory part of `name`; "." if it has none."""
        return Path(self.name).parent.as_posix()

    @property
    def has_scene_labels(self) -> bool:
        """Whether the sample has a water mask, a scene mask or points."""
        return bool(self.water_mask or self.scene_mask or self.points)

    def merge_labels(self, other: "Sample") -> None:
        """Add the labels of `other` that this sample lacks; for a class in both, only polygons and ignore regions."""
        self.objects = [_add_matching_polygons(item, other.objects) for item in self.objects]
        self.objects += [item for item in other.objects if item.is_crowd or item.label not in self.labeled_classes]
        self.labeled_classes |= other.labeled_classes
        self.water_mask = self.water_mask or other.water_mask
        self.scene_mask = self.scene_mask or other.scene_mask
        self.points = self.points + other.points

    def read_image(self) -> NDArray[np.uint8]:
        """Return the BGR image [height, width, 3]."""
        return self._read_pixels(self.image_path, cv2.IMREAD_COLOR).astype(np.uint8, copy=False)

    def read_water_mask(self) -> NDArray[np.bool_] | None:
        """Return the water mask [height, width], or None if there is none."""
        if self.water_mask is None:
            return None
        # Full depth and color, because conversion to 8-bit gray would round a value of 1 to 0.
        pixels = self._read_pixels(self.water_mask, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
        return np.asarray(np.atleast_3d(pixels).any(axis=2))

    def read_scene_mask(self) -> NDArray[np.uint8] | None:
        """Return the scene class indices [height, width], or None if there is no scene mask."""
        if self.scene_mask is None:
            return None
        try:
            with Image.open(self.scene_mask) as mask:  # OpenCV would convert a palette PNG's indices to colors
                channels = np.atleast_3d(np.array(mask))
        except OSError as error:
            raise InputError(f"{self.scene_mask}: not a readable image") from error
        scene = channels[..., 0]
        # Some tools store the index in the red channel only; others repeat it in all three.
        if channels.shape[2] >= 3 and channels[..., 1:3].any() and (channels[..., 1:3] != scene[..., None]).any():
            raise InputError(f"{self.scene_mask}: contains colors; save class indices as a grayscale or palette PNG")
        if scene.max() > 255:
            raise InputError(f"{self.scene_mask}: class {scene.max()} is out of range; the maximum index is 255")
        self._check_size(self.scene_mask, scene)
        return scene.astype(np.uint8)

    def _read_pixels(self, path: Path, flags: int) -> NDArray[Any]:
        pixels = cv2.imread(str(path), flags)
        if pixels is None:
            raise InputError(f"{path}: not a readable image")
        self._check_size(path, pixels)
        return pixels

    def _check_size(self, path: Path, pixels: NDArray[Any]) -> None:
        height, width = pixels.shape[:2]
        if (width, height) != (self.width, self.height):
            raise InputError(f"{path}: is {width}x{height}, but its labels are for {self.width}x{self.height}")


def compute_bounding_box(polygons: tuple[Polygon, ...]) -> Box:
    """Return the x, y, width and height of the box that encloses all `polygons`, each [N, 2]."""
    points = np.concatenate(polygons)
    left, top = points.min(axis=0).tolist()
    right, bottom = points.max(axis=0).tolist()
    return left, top, right - left, bottom - top


def fill_polygons(mask: NDArray[np.uint8], polygons: tuple[Polygon, ...], value: int) -> None:
    """Set the pixels of `mask` [H, W] inside `polygons` to `value`."""
    for polygon in polygons:
        # Integer coordinates are pixel centers in OpenCV, and pixel corners in labels.
        fixed_point = np.round((polygon - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(mask, [fixed_point], (value,), shift=_SUBPIXEL_BITS)


def _add_matching_polygons(target: LabeledObject, others: list[LabeledObject]) -> LabeledObject:
    """Return `target` with the polygons of the best-overlapping object of its class, if it has none itself."""
    candidates = [other for other in others if other.label == target.label and other.polygons]
    if target.polygons or target.is_crowd or not candidates:
        return target
    best_match = max(candidates, key=lambda other: compute_xywh_iou(target.box, other.box))
    if compute_xywh_iou(target.box, best_match.box) < MIN_SAME_OBJECT_IOU:
        return target
    return replace(target, polygons=best_match.polygons)
