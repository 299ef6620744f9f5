"""Detect the vessels that a data set leaves unlabeled, with DETR-R50 and its COCO class `boat`."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.ops import box_area, box_iou, nms
from transformers import DetrForObjectDetection

from marine_perception.classes import BUOY, SHIP, WAKE, SceneClass
from marine_perception.datasets.sample import LabeledObject, Sample
from marine_perception.geometry.boxes import compute_areas, compute_intersections, xywh_to_xyxy
from marine_perception.training.hardware import select_device
from marine_perception.training.labeling.preprocessing import normalize_image
from marine_perception.vision.results import Box

DETR_HUB_NAME = "facebook/detr-resnet-50"
INPUT_SIZE_PX = (1024, 736)  # width and height of the whole image, near DETR's training size
TILE_SIZE_PX = (896, 320)
TILE_COUNT = 4
TILE_WIDTH_FRACTION = 0.31  # of the image's width, so that neighboring tiles overlap
MIN_CANDIDATE_SCORE = 0.3
MIN_IGNORE_SCORE = 0.35
MIN_IGNORE_SCORE_IF_LABELED = 0.6  # the labels have no vessel there, so it is more often a true negative
MIN_LARGE_BOX_SCORE = 0.8  # DETR scores large vessels high, so a large box below this is a pier or a bank
LARGE_BOX_FRACTION = 0.06
MIN_VESSEL_SCORE = 0.88
SAME_OBJECT_IOU = 0.5
MAX_COVERED_FRACTION = 0.6  # of a box's area; above it the box is a part or a duplicate of another
BORDER_MARGIN_PX = 4
MIN_BOX_SIDE_PX = 2
OWN_BOW_BOTTOM_FRACTION = 0.97  # of the image's height
BOX_MARGIN_PX = 3  # ship pixels this near a box belong to it
MIN_SHIP_REGION_AREA_PX = 20

Region = tuple[int, int, int, int]  # left, top, right, bottom


class DetrLabeler:
    """Run DETR on the whole image and on enlarged tiles along the far edge of the water."""

    def __init__(self, weights_directory: Path) -> None:
        self._device, _ = select_device()
        self._model = DetrForObjectDetection.from_pretrained(weights_directory, dtype=torch.float32)
        self._model.to(self._device).eval()
        self._boat_index = self._model.config.label2id["boat"]

    def complete_labels(self, sample: Sample) -> list[LabeledObject]:
        """Return the vessels and ignore regions that `sample` lacks, all with the label `ship`."""
        image = sample.read_image()
        scene = sample.read_scene_mask()
        water_mask = sample.read_water_mask()
        if water_mask is None and scene is not None:
            water_mask = scene == SceneClass.WATER
        candidates = self._detect_boats(image, [(0, 0, sample.width, sample.height)], INPUT_SIZE_PX)
        if water_mask is not None and (tiles := plan_shoreline_tiles(water_mask)):
            candidates = torch.cat([candidates, self._detect_boats(image, tiles, TILE_SIZE_PX)])
        objects = select_objects(sample, candidates, water_mask)
        if scene is not None:
            labeled_objects = [item for item in sample.objects if item.label != WAKE]
            objects += find_unboxed_ship_regions(scene, labeled_objects + objects)
        return objects

    @torch.inference_mode()
    def _detect_boats(self, image: NDArray[np.uint8], regions: list[Region], size: tuple[int, int]) -> torch.Tensor:
        """Return [N, 5] left, top, right, bottom and score, which is the mean over a region and its mirror image."""
        crops = [
            cv2.resize(image[top:bottom, left:right], size, interpolation=cv2.INTER_CUBIC)
            for left, top, right, bottom in regions
        ]
        pixels = torch.cat([normalize_image(np.asarray(crop, np.uint8), self._device, torch.float32) for crop in crops])
        with torch.autocast("cuda", torch.float16, enabled=self._device.type == "cuda"):
            outputs = self._model(pixel_values=torch.cat([pixels, pixels.flip(-1)]))
        scores = outputs.logits.float().softmax(-1)[..., self._boat_index].cpu()
        centers, sizes = outputs.pred_boxes.float().cpu().split(2, dim=-1)
        centers[len(regions) :, :, 0] = 1 - centers[len(regions) :, :, 0]
        boxes = torch.cat([centers - sizes / 2, centers + sizes / 2], -1).clamp(0, 1)
        candidates = []
        for index, region in enumerate(regions):
            pair = [index, index + len(regions)]
            detections = _average_mirrored_detections(boxes[pair], scores[pair])
            candidates.append(_to_image_coordinates(detections, region, image.shape[1], image.shape[0]))
        return torch.cat(candidates)


def get_vessel_classes(class_names: Iterable[str]) -> set[str]:
    """Return the vessel types among `class_names`: all except `buoy` and `wake`."""
    return set(class_names) - {BUOY, WAKE}


def plan_shoreline_tiles(water_mask: NDArray[np.bool_]) -> list[Region]:
    """Return overlapping tiles across the image, each centered on the far edge of the water in its columns."""
    height, width = water_mask.shape
    tile_width = round(TILE_WIDTH_FRACTION * width)
    tile_height = min(round(tile_width * TILE_SIZE_PX[1] / TILE_SIZE_PX[0]), height)
    tiles = []
    for left in np.linspace(0, width - tile_width, TILE_COUNT).astype(int).tolist():
        columns = water_mask[:, left : left + tile_width]
        first_rows = columns.argmax(axis=0)[columns.any(axis=0)]
        if len(first_rows):
            top = int(np.clip(np.percentile(first_rows, 25) - 0.6 * tile_height, 0, height - tile_height))
            tiles.append((left, top, left + tile_width, top + tile_height))
    return tiles


def select_objects(
    sample: Sample, candidates: torch.Tensor, water_mask: NDArray[np.bool_] | None
) -> list[LabeledObject]:
    """Turn [N, 5] scored boxes into vessels and ignore regions. If vessels are labeled, all are ignore regions."""
    is_labeled = bool(get_vessel_classes(sample.labeled_classes))
    min_score = MIN_IGNORE_SCORE_IF_LABELED if is_labeled else MIN_IGNORE_SCORE
    candidates = candidates[candidates[:, 4] >= min_score]
    candidates = candidates[nms(candidates[:, :4], candidates[:, 4], SAME_OBJECT_IOU)]
    accepted_boxes = [item.box for item in sample.objects if item.label != WAKE]
    objects = []
    for left, top, right, bottom, score in candidates.tolist():
        box = (left, top, right - left, bottom - top)
        if min(box[2:]) < MIN_BOX_SIDE_PX or _is_nested(box, accepted_boxes):
            continue
        if score < MIN_LARGE_BOX_SCORE and box[2] * box[3] > LARGE_BOX_FRACTION * sample.width * sample.height:
            continue
        is_at_bottom_center = bottom > OWN_BOW_BOTTOM_FRACTION * sample.height and left < sample.width / 2 < right
        if sample.water_mask and is_at_bottom_center:
            continue  # own ship's bow, which is background
        is_vessel = (
            score >= MIN_VESSEL_SCORE and not is_labeled and (water_mask is None or _is_on_water(box, water_mask))
        )
        objects.append(LabeledObject(SHIP, box, is_crowd=not is_vessel))
        if is_vessel:
            accepted_boxes.append(box)
    return objects


def find_unboxed_ship_regions(scene: NDArray[np.uint8], objects: list[LabeledObject]) -> list[LabeledObject]:
    """Return ignore regions around the scene mask's ship pixels that lie outside every box."""
    unboxed = (scene == SceneClass.SHIP).astype(np.uint8)
    for item in objects:
        left, top, width, height = map(round, item.box)
        rows = slice(max(top - BOX_MARGIN_PX, 0), top + height + BOX_MARGIN_PX)
        columns = slice(max(left - BOX_MARGIN_PX, 0), left + width + BOX_MARGIN_PX)
        unboxed[rows, columns] = 0
    _, _, statistics, _ = cv2.connectedComponentsWithStats(unboxed)
    return [
        LabeledObject(SHIP, (x, y, w, h), is_crowd=True)
        for x, y, w, h, area in statistics[1:].tolist()
        if area > MIN_SHIP_REGION_AREA_PX
    ]


def _average_mirrored_detections(boxes: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    """Average [2, Q, 4] boxes and [2, Q] scores over the two views. An unmatched box loses half its score."""
    rows = []
    for view, other in ((0, 1), (1, 0)):
        is_candidate = scores[view] >= MIN_CANDIDATE_SCORE
        view_boxes = boxes[view][is_candidate]
        is_match = box_iou(view_boxes, boxes[other]) >= SAME_OBJECT_IOU
        other_scores, other_indices = torch.where(is_match, scores[other], 0.0).max(dim=1)
        mean_boxes = torch.where(is_match.any(1)[:, None], (view_boxes + boxes[other][other_indices]) / 2, view_boxes)
        rows.append(torch.column_stack([mean_boxes, (scores[view][is_candidate] + other_scores) / 2]))
    detections = torch.cat(rows)
    return detections[box_area(detections[:, :4]) > 0]


def _to_image_coordinates(detections: torch.Tensor, region: Region, width: int, height: int) -> torch.Tensor:
    """Scale boxes from fractions of `region` to pixels, and drop those that the region, not the image, truncates."""
    left, top, right, bottom = region
    boxes = detections[:, :4] * torch.tensor([right - left, bottom - top] * 2) + torch.tensor([left, top] * 2)
    is_near_border = (boxes - torch.tensor(region)).abs() < BORDER_MARGIN_PX
    is_inner_border = torch.tensor(region) != torch.tensor([0, 0, width, height])
    return torch.column_stack([boxes, detections[:, 4]])[~(is_near_border & is_inner_border).any(dim=1)]


def _is_nested(box: Box, others: list[Box]) -> bool:
    """Return whether `box` lies mostly inside one of `others`, or one of them mostly inside it."""
    first = xywh_to_xyxy(box)
    second = xywh_to_xyxy(others)
    smaller_areas = np.minimum(compute_areas(first), compute_areas(second))
    return bool((compute_intersections(first, second)[0] > MAX_COVERED_FRACTION * smaller_areas).any())


def _is_on_water(box: Box, water_mask: NDArray[np.bool_]) -> bool:
    """Return whether there is water at the lower edge of the x, y, width, height box."""
    left, top, width, height = map(round, box)
    margin = max(height // 4, 4)
    return bool(water_mask[max(top + height - margin, 0) : top + height + margin, left : left + width + 1].any())
