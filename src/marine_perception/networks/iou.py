"""Differentiable IoU variants. Boxes are [..., 4] left, top, right, bottom in pixels, and are broadcast in pairs."""

import math

import torch
from torch import Tensor

MIN_SIDE_PX = 1e-2  # keeps the ratios of a degenerate box finite


def compute_paired_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the intersection over union [...]."""
    width = torch.minimum(first[..., 2], second[..., 2]) - torch.maximum(first[..., 0], second[..., 0])
    height = torch.minimum(first[..., 3], second[..., 3]) - torch.maximum(first[..., 1], second[..., 1])
    intersection = width.clamp(min=0) * height.clamp(min=0)
    first_width, first_height = _compute_size(first)
    second_width, second_height = _compute_size(second)
    return intersection / (first_width * first_height + second_width * second_height - intersection)


def compute_ciou(first: Tensor, second: Tensor) -> Tensor:
    """Return CIoU = IoU − (center distance / diagonal of the enclosing box)² − αv, where v compares aspect ratios."""
    iou = compute_paired_iou(first, second)
    squared_diagonal = torch.zeros_like(iou)
    squared_distance = torch.zeros_like(iou)
    for low, high in ((0, 2), (1, 3)):
        extent = torch.maximum(first[..., high], second[..., high]) - torch.minimum(first[..., low], second[..., low])
        squared_diagonal = squared_diagonal + extent.clamp(min=MIN_SIDE_PX).square()
        twice_offset = first[..., low] + first[..., high] - second[..., low] - second[..., high]
        squared_distance = squared_distance + twice_offset.square() / 4
    aspect_term = 4 / math.pi**2 * (torch.atan2(*_compute_size(first)) - torch.atan2(*_compute_size(second))).square()
    alpha = (aspect_term / (1 - iou + aspect_term + 1e-6)).detach()
    return iou - squared_distance / squared_diagonal - alpha * aspect_term


def compute_mpdiou(first: Tensor, second: Tensor, image_width: int, image_height: int) -> Tensor:
    """Return MPDIoU = IoU − (d₁² + d₂²) / (W² + H²), for the distances of the top-left and bottom-right corners."""
    return compute_paired_iou(first, second) - (first - second).square().sum(-1) / (image_width**2 + image_height**2)


def _compute_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    width = boxes[..., 2] - boxes[..., 0]
    height = boxes[..., 3] - boxes[..., 1]
    return width.clamp(min=MIN_SIDE_PX), height.clamp(min=MIN_SIDE_PX)
