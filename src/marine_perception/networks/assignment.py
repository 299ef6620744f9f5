"""Task-aligned assignment of anchor points to objects. Shapes are static, so no step synchronizes with the host."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from marine_perception.networks.iou import compute_ciou

STRIDES = (8, 16, 32)
TINY_SIDE_PX = 16.0  # shorter sides are enlarged to this for the IoU, which an error of 1 px would otherwise dominate
MIN_TINY_TARGET = 0.25  # lower bound of the best class target of such a box
MIN_IOU = 1e-4  # keeps the logarithm finite
PROBABILITY_EXPONENT = 0.5  # α of the alignment metric t = p^α · u^β, as in YOLOv10
IOU_EXPONENT = 6  # β
EXCLUDED_LOG_ALIGNMENT = -1e9
IOU_QUANTIZATION_LEVELS = 2**16


class AnchorPoints(NamedTuple):
    """The A anchor points of all pyramid levels, finest level first, in row-major order."""

    centers: Tensor  # [A, 2] x, y in pixels
    strides: Tensor  # [A, 1] in pixels


class Assignment(NamedTuple):
    """The top k anchor points of each of N objects, in descending order of alignment."""

    anchor_indices: Tensor  # [B, N, k] int64
    is_positive: Tensor  # [B, N, k] bool: the object exists, and the anchor is a candidate assigned to no other object
    targets: Tensor  # [B, N, k] class target, 0 where not positive


@torch.no_grad()
def assign_anchors(
    anchors: AnchorPoints,
    boxes: Tensor,
    class_logits: Tensor,
    true_boxes: Tensor,
    classes: Tensor,
    top_k: int,
    min_radius_px: float,
) -> Assignment:
    """Rank the anchors inside each true box by t = √p · u⁶, where p is the class probability and u the CIoU.

    Args:
        anchors: The A anchor points.
        boxes: [B, A, 4] predicted left, top, right, bottom in pixels.
        class_logits: [B, A, C] predicted logits.
        true_boxes: [B, N, 4] in pixels.
        classes: [B, N] class indices, -1 for an empty slot.
        top_k: Number of anchors per object.
        min_radius_px: Minimum half size of a true box on the finest level, so that every object has a candidate.
    """
    centers = (true_boxes[..., :2] + true_boxes[..., 2:]) / 2
    half_sizes = (true_boxes[..., 2:] - true_boxes[..., :2]) / 2
    min_radii = torch.where(anchors.strides[:, 0] == STRIDES[0], min_radius_px + 1e-3, 0.0)
    is_candidate = (classes >= 0)[..., None]
    for axis in range(2):
        distances = (anchors.centers[:, axis] - centers[..., axis, None]).abs()
        is_candidate = is_candidate & (distances < torch.maximum(half_sizes[..., axis, None], min_radii))

    margins = (TINY_SIDE_PX / 2 - half_sizes).clamp(min=0)
    expansion = torch.cat([-margins, margins], -1)[:, :, None]
    ious = compute_ciou(boxes[:, None] + expansion, true_boxes[:, :, None] + expansion).clamp(min=MIN_IOU)
    log_probabilities = gather_rows(F.logsigmoid(class_logits).transpose(1, 2), classes.clamp(min=0))
    # Logarithms, because u⁶ underflows early in training.
    log_alignment = PROBABILITY_EXPONENT * log_probabilities + IOU_EXPONENT * ious.log()
    log_alignment, anchor_indices = torch.where(is_candidate, log_alignment, EXCLUDED_LOG_ALIGNMENT).topk(top_k)
    ious = ious.gather(2, anchor_indices)
    is_positive = _resolve_conflicts(anchor_indices, is_candidate.gather(2, anchor_indices), ious, boxes.shape[1])

    log_alignment = torch.where(is_positive, log_alignment, EXCLUDED_LOG_ALIGNMENT)
    relative_alignment = (log_alignment - log_alignment.amax(-1, keepdim=True)).exp()
    min_targets = torch.where(margins.amax(-1, keepdim=True) > 0, MIN_TINY_TARGET, 0.0)
    best_targets = torch.maximum(torch.where(is_positive, ious, 0.0).amax(-1, keepdim=True), min_targets)
    return Assignment(anchor_indices, is_positive, torch.where(is_positive, best_targets * relative_alignment, 0.0))


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Return `values[b, indices[b, ...]]` for each image b: [B, A, D] and [B, ...] give [B, ..., D]."""
    flat_indices = indices.flatten(1)[..., None].expand(-1, -1, values.shape[2])
    return values.gather(1, flat_indices).reshape(*indices.shape, -1)


def _resolve_conflicts(anchor_indices: Tensor, is_candidate: Tensor, ious: Tensor, anchor_count: int) -> Tensor:
    """Return [B, N, k] flags that give each anchor to the object of highest IoU. The higher slot index wins a tie."""
    batch_size, slot_count, _ = anchor_indices.shape
    slot_indices = torch.arange(slot_count, device=anchor_indices.device)[:, None]
    priorities = (ious * IOU_QUANTIZATION_LEVELS).int() * slot_count + slot_indices.int()
    priorities = torch.where(is_candidate, priorities, -1).flatten(1)
    flat_indices = anchor_indices.flatten(1)
    max_priorities = priorities.new_full((batch_size, anchor_count), -1)
    max_priorities = max_priorities.scatter_reduce(1, flat_indices, priorities, "amax")
    return is_candidate & (max_priorities.gather(1, flat_indices) == priorities).view_as(is_candidate)
