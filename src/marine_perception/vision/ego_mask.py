"""The ego mask: the part of the image that own ship fills, and which detections are of own ship."""

from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import SceneClass
from marine_perception.errors import InputError
from marine_perception.vision.integral_image import average_in_boxes, compute_integral
from marine_perception.vision.persistent_detail import apply_morphology, extract_detail
from marine_perception.vision.results import Polygon

MAX_COVERED_FRACTION = 0.5  # of a box, by the user's mask
ASPECT_RATIO_TOLERANCE = 0.02
POLYGON_TOLERANCE_FRACTION = 0.005  # of the mask's width

# A learned mask. Lengths are in its pixels.
SOLID_SIZE_PX = 5  # thinner parts are rails, behind which a small boat can be seen
MAX_SOLID_COVERED_FRACTION = 0.7
HALO_SIZE_PX = 5
MIN_STRUCTURE_BOX_FRACTION = 0.06  # of the frame's width
MIN_STRUCTURE_COVERED_FRACTION = 0.4
BOTTOM_MARGIN_FRACTION = 0.1  # of the frame's height
MIN_EDGE_FRACTION = 0.5  # of a box's detail energy, on the mask
MIN_EDGE_FRACTION_WITHOUT_SCENE = 0.85
MIN_BACKGROUND_FRACTION = 0.6  # water or sky, of the unmasked part of a box


class EgoMask:
    """A binary mask of any resolution that covers a frame of `frame_size` (width, height)."""

    def __init__(self, mask: NDArray[np.bool_], frame_size: tuple[int, int]) -> None:
        self.mask = mask
        self.frame_size = frame_size

    @cached_property
    def polygons(self) -> tuple[Polygon, ...]:
        """The outer boundaries and the holes in source pixels. Fill them together, by the even-odd rule."""
        contours, _ = cv2.findContours(self.mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        tolerance_px = POLYGON_TOLERANCE_FRACTION * self.mask.shape[1]
        simplified = [cv2.approxPolyDP(contour, tolerance_px, closed=True)[:, 0] for contour in contours]
        # Contours pass through pixel indices; the first and the last index map to the edges of the frame.
        to_source = np.divide(self.frame_size, np.maximum(np.subtract(self.mask.shape[::-1], 1), 1))
        return tuple((points * to_source).astype(np.float32) for points in simplified if len(points) >= 3)

    def resize(self, shape: tuple[int, ...]) -> NDArray[np.bool_]:
        """Return the mask with `shape` (rows, columns)."""
        return cv2.resize(self.mask.view(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST) > 0

    def find_own_ship(self, boxes: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Return which of the [N, 4] boxes (left, top, right, bottom in source pixels) show own ship."""
        return self._average_in_boxes(self._integral, boxes) >= MAX_COVERED_FRACTION

    @cached_property
    def _integral(self) -> np.ndarray:
        return compute_integral(self.mask)

    def _average_in_boxes(self, integral: np.ndarray, boxes: NDArray[np.float32]) -> NDArray[np.float64]:
        return average_in_boxes(integral, boxes, self.frame_size)


class LearnedEgoMask(EgoMask):
    """A mask from `EgoMaskEstimator`. It follows thin rails, so coverage alone does not identify own ship."""

    def __init__(self, mask: NDArray[np.bool_], frame_size: tuple[int, int], gray: NDArray[np.uint8]) -> None:
        super().__init__(mask, frame_size)
        self.gray = gray  # the latest frame, at any resolution
        self.scene: NDArray[np.uint8] | None = None  # the latest SceneClass values, at any resolution

    def find_own_ship(self, boxes: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Return which boxes lie on a solid part of the mask, or enclose own structure and nothing else."""
        covered_fraction = self._average_in_boxes(self._integral, boxes)
        if not covered_fraction.any():
            return np.zeros(len(boxes), bool)
        width, height = self.frame_size
        solid = apply_morphology(self.mask, cv2.MORPH_OPEN, SOLID_SIZE_PX)
        is_on_solid = self._average_in_boxes(compute_integral(solid), boxes) >= MAX_SOLID_COVERED_FRACTION
        is_large = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) >= MIN_STRUCTURE_BOX_FRACTION * width
        is_at_bottom = boxes[:, 3] >= (1 - BOTTOM_MARGIN_FRACTION) * height
        is_candidate = is_large & (is_at_bottom | (covered_fraction >= MIN_STRUCTURE_COVERED_FRACTION))
        if not (is_candidate & (covered_fraction > 0)).any():
            return is_on_solid
        return is_on_solid | (is_candidate & self._find_otherwise_empty(boxes))

    def _find_otherwise_empty(self, boxes: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Return which boxes have their edges on the mask, and only water or sky elsewhere."""
        size = self.mask.shape[::-1]
        is_near_mask = apply_morphology(self.mask, cv2.MORPH_DILATE, HALO_SIZE_PX)
        small_gray = np.asarray(cv2.resize(self.gray, size, interpolation=cv2.INTER_AREA), np.uint8)
        energy = np.square(extract_detail(small_gray))
        total_energy = self._average_in_boxes(compute_integral(energy), boxes)
        own_energy = self._average_in_boxes(compute_integral(np.where(is_near_mask, energy, 0)), boxes)
        if self.scene is None:
            return own_energy > MIN_EDGE_FRACTION_WITHOUT_SCENE * total_energy
        scene = cv2.resize(self.scene, size, interpolation=cv2.INTER_NEAREST)
        is_background = (scene == int(SceneClass.WATER)) | (scene == int(SceneClass.SKY))
        unmasked_fraction = self._average_in_boxes(compute_integral(~is_near_mask), boxes)
        background_fraction = self._average_in_boxes(compute_integral(is_background & ~is_near_mask), boxes)
        has_own_edges = own_energy > MIN_EDGE_FRACTION * total_energy
        return has_own_edges & (background_fraction >= MIN_BACKGROUND_FRACTION * unmasked_fraction)


class EgoMaskFile:
    """The image that `vision.own_hull_mask` names: white on own ship, with the aspect ratio of the frames."""

    def __init__(self, path: str) -> None:
        self._path = Path(path).expanduser()
        image = cv2.imread(str(self._path), cv2.IMREAD_GRAYSCALE) if self._path.is_file() else None
        if image is None:
            raise InputError(f"{self._path}: vision.own_hull_mask is not a readable image")
        mask = image > image.max() // 2
        if mask.all():
            raise InputError(f"{self._path}: vision.own_hull_mask is entirely white, so it would hide every detection")
        self._ego_mask = EgoMask(mask, (image.shape[1], image.shape[0]))
        self.aspect_ratio = image.shape[1] / image.shape[0]

    def get_mask(self, width: int, height: int) -> EgoMask:
        """Return the mask for frames of this size. Raise InputError if their aspect ratio differs."""
        mask = self._ego_mask.mask
        if abs(self.aspect_ratio * height / width - 1) > ASPECT_RATIO_TOLERANCE:
            mask_size = f"{mask.shape[1]}x{mask.shape[0]}"
            raise InputError(f"{self._path}: vision.own_hull_mask is {mask_size}, but the frames are {width}x{height}")
        if self._ego_mask.frame_size != (width, height):
            self._ego_mask = EgoMask(mask, (width, height))
        return self._ego_mask
