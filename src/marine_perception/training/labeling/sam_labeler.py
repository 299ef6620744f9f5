"""Polygons from boxes, with SAM 2.1."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from transformers import Sam2Config, Sam2Model

from marine_perception.datasets.sample import LabeledObject
from marine_perception.training.hardware import select_device
from marine_perception.training.labeling.preprocessing import normalize_image
from marine_perception.vision.results import Box, Polygon

SAM_HUB_NAME = "facebook/sam2.1-hiera-tiny"
INPUT_SIDE_PX = 512  # half of SAM's native size, for a quarter of the cost; small objects get their own crop
MIN_OBJECT_FRACTION = 1 / 16  # of a crop's longer side; a smaller object needs another crop
ZOOMED_OBJECT_FRACTION = 1 / 8  # of the side of that crop
MIN_CROP_SIDE_PX = 32
MIN_BOX_COVERAGE = 0.5  # polygons whose extent covers less of their box are only a part, such as a sail
MAX_CONTOUR_AREA_RATIO = 50  # of the largest contour to any other that is kept
POLYGON_TOLERANCE_PX = 0.7

Crop = tuple[int, int, int, int]  # left, top, right, bottom


class SamLabeler:
    """SAM 2.1, loaded from `weights_directory`."""

    def __init__(self, weights_directory: Path) -> None:
        config = Sam2Config.from_pretrained(weights_directory)
        config.prompt_encoder_config.image_size = INPUT_SIDE_PX
        config.vision_config.backbone_feature_sizes = [[INPUT_SIDE_PX // stride] * 2 for stride in (4, 8, 16)]
        self._device, self._dtype = select_device()
        self._model = Sam2Model.from_pretrained(weights_directory, config=config, dtype=self._dtype)
        self._model.to(self._device).eval()

    def segment_objects(self, image: NDArray[np.uint8], objects: list[LabeledObject]) -> list[LabeledObject]:
        """Return `objects` with polygons from their boxes in the BGR `image`, or none where the mask is invalid."""
        boxes = {index: item.box for index, item in enumerate(objects)}
        segmented = list(objects)
        for crop, indices in plan_crops(boxes, image.shape[1], image.shape[0]):
            crop_polygons = self._segment_crop(image, crop, [boxes[index] for index in indices])
            for index, polygons in zip(indices, crop_polygons, strict=True):
                segmented[index] = replace(objects[index], polygons=polygons)
        return segmented

    @torch.inference_mode()
    def _segment_crop(self, image: NDArray[np.uint8], crop: Crop, boxes: list[Box]) -> list[tuple[Polygon, ...]]:
        left, top, right, bottom = crop
        origin = np.array([left, top])
        scale = INPUT_SIDE_PX / np.array([right - left, bottom - top])
        corners = (np.array([[(x, y), (x + width, y + height)] for x, y, width, height in boxes]) - origin) * scale
        input_size = (INPUT_SIDE_PX, INPUT_SIDE_PX)
        interpolation = cv2.INTER_AREA if scale.max() < 1 else cv2.INTER_CUBIC
        resized = cv2.resize(image[top:bottom, left:right], input_size, interpolation=interpolation)
        logits = self._model(
            pixel_values=normalize_image(resized.astype(np.uint8), self._device, self._dtype),
            input_boxes=torch.tensor(corners.reshape(1, -1, 4), dtype=torch.float32, device=self._device),
            multimask_output=False,
        ).pred_masks[0, :, 0]
        masks = [cv2.resize(plane, input_size) > 0 for plane in logits.float().cpu().numpy()]
        return [
            tuple((polygon / scale + origin).astype(np.float32) for polygon in _extract_polygons(mask, box_corners))
            for mask, box_corners in zip(masks, corners, strict=True)
        ]


def plan_crops(boxes: dict[int, Box], image_width: int, image_height: int) -> list[tuple[Crop, list[int]]]:
    """Return crops that show every box at a sufficient size, each with the keys of its boxes, largest boxes first."""
    crops: list[tuple[Crop, list[int]]] = []
    for index in sorted(boxes, key=lambda index: -max(boxes[index][2:])):
        x, y, width, height = boxes[index]
        longer_side = max(width, height)
        for (left, top, right, bottom), indices in crops:
            fits_horizontally = left <= max(x, 0) and min(x + width, image_width) <= right
            fits_vertically = top <= max(y, 0) and min(y + height, image_height) <= bottom
            is_large_enough = longer_side >= MIN_OBJECT_FRACTION * max(right - left, bottom - top)
            if fits_horizontally and fits_vertically and is_large_enough:
                indices.append(index)
                break
        else:
            crop_side = max(round(longer_side / ZOOMED_OBJECT_FRACTION), MIN_CROP_SIDE_PX)
            if longer_side >= MIN_OBJECT_FRACTION * max(image_width, image_height):
                crop_side = max(image_width, image_height)
            left = int(np.clip(x + (width - crop_side) / 2, 0, max(image_width - crop_side, 0)))
            top = int(np.clip(y + (height - crop_side) / 2, 0, max(image_height - crop_side, 0)))
            crops.append(((left, top, min(left + crop_side, image_width), min(top + crop_side, image_height)), [index]))
    return crops


def _extract_polygons(mask: NDArray[np.bool_], box_corners: NDArray[np.float64]) -> list[NDArray[np.float64]]:
    """Return the large contours of `mask` after clipping it to the labeled box, whose corners are [2, 2]."""
    (left, top), (right, bottom) = np.clip(np.round(box_corners), 0, INPUT_SIDE_PX).astype(int).tolist()
    clipped = np.ascontiguousarray(mask[top:bottom, left:right], np.uint8)
    if not clipped.any():
        return []
    contours, _ = cv2.findContours(clipped, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    min_area = max(map(cv2.contourArea, contours)) / MAX_CONTOUR_AREA_RATIO
    large_contours = [contour for contour in contours if cv2.contourArea(contour) > min_area]
    polygons = [cv2.approxPolyDP(contour, POLYGON_TOLERANCE_PX, True) for contour in large_contours]
    polygons = [polygon for polygon in polygons if len(polygon) >= 3]
    if not polygons or np.prod(cv2.boundingRect(np.concatenate(polygons))[2:]) < MIN_BOX_COVERAGE * clipped.size:
        return []
    return [polygon[:, 0] + np.array([left + 0.5, top + 0.5]) for polygon in polygons]
