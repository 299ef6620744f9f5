"""Box, class and mask losses for partially labeled images. Each is a float32 mean that excludes its gain."""

import torch
from torch import Tensor
from torch.nn import functional as F

from marine_perception.networks.assignment import STRIDES, Assignment, gather_rows
from marine_perception.networks.batch import LABEL_STRIDE, Batch

MAX_MASKS_PER_IMAGE = 32


def compute_class_loss(class_logits: Tensor, assignment: Assignment, batch: Batch) -> Tensor:
    """Return the summed BCE of `class_logits` [B, A, C], divided by the sum of the targets.

    A class contributes where it is annotated, and every class contributes at a positive anchor.
    """
    batch_size, anchor_count, class_count = class_logits.shape
    flat_indices = assignment.anchor_indices * class_count + batch.classes.clamp(min=0)[..., None]
    targets = class_logits.new_zeros(batch_size, anchor_count * class_count)
    targets = targets.scatter_add(1, flat_indices.flatten(1), assignment.targets.flatten(1)).view_as(class_logits)
    positive_counts = class_logits.new_zeros(batch_size, anchor_count).scatter_add(
        1, assignment.anchor_indices.flatten(1), assignment.is_positive.flatten(1).float()
    )
    steps = [stride // LABEL_STRIDE for stride in STRIDES]
    levels = [batch.is_annotated[..., step // 2 :: step, step // 2 :: step].flatten(2) for step in steps]
    loss_mask = torch.cat(levels, 2).transpose(1, 2) | (positive_counts > 0)[..., None]
    losses = F.binary_cross_entropy_with_logits(class_logits, targets, reduction="none")
    return (losses * loss_mask).sum() / assignment.targets.sum().clamp(min=1)


def compute_target_weighted_mean(losses: Tensor, assignment: Assignment) -> Tensor:
    """Return the mean of `losses` [B, N, k], weighted by their class targets."""
    return (losses * assignment.targets).sum() / assignment.targets.sum().clamp(min=1)


def compute_distribution_loss(bin_logits: Tensor, bin_positions: Tensor) -> Tensor:
    """Return the distribution focal loss [...], averaged over the four sides.

    It is the cross-entropy of `bin_logits` [..., 4, bins] against the two bins around `bin_positions` [..., 4].
    """
    bin_count = bin_logits.shape[-1]
    bins = torch.arange(bin_count, device=bin_logits.device)
    weights = (1 - (bin_positions.clamp(0, bin_count - 1.01)[..., None] - bins).abs()).clamp(min=0)
    return -(weights * bin_logits.log_softmax(-1)).sum(-1).mean(-1)


def compute_mask_loss(coefficients: Tensor, prototypes: Tensor, assignment: Assignment, batch: Batch) -> Tensor:
    """Return the BCE averaged inside the true box, then over an image's positives, then over the images with any.

    `coefficients` is [B, A, K] and `prototypes` is [B, K, h, w]. Each image contributes at most `MAX_MASKS_PER_IMAGE`
    positives: the best anchor of each object, then others at random.
    """
    has_target = assignment.is_positive & batch.has_mask[..., None]
    is_best = assignment.targets == assignment.targets.amax(-1, keepdim=True)
    priorities = torch.where(is_best, 2.0, 1.0) + torch.rand_like(assignment.targets)
    priorities = torch.where(has_target, priorities, 0.0).flatten(1)
    priorities, selected_indices = priorities.topk(min(MAX_MASKS_PER_IMAGE, priorities.shape[1]))
    is_valid = priorities > 0
    slots = selected_indices // assignment.anchor_indices.shape[2]

    height, width = prototypes.shape[2:]
    with torch.autocast(prototypes.device.type, enabled=False):
        coefficients = gather_rows(coefficients, assignment.anchor_indices.flatten(1).gather(1, selected_indices))
        logits = (coefficients.float() @ prototypes.float().flatten(2)).unflatten(2, (height, width))
    true_masks = batch.instances[:, None] == (slots + 1).to(torch.uint8)[..., None, None]
    left, top, right, bottom = (gather_rows(batch.boxes, slots) / LABEL_STRIDE)[..., None].unbind(2)
    x = torch.arange(width, device=logits.device)
    y = torch.arange(height, device=logits.device)
    column_mask = (x + 1 > left) & (x < right)
    row_mask = (y + 1 > top) & (y < bottom)
    losses = F.binary_cross_entropy_with_logits(logits, true_masks.float(), reduction="none")
    box_sums = (losses * (row_mask[..., None] & column_mask[:, :, None])).sum((2, 3))
    mask_losses = box_sums / (row_mask.sum(2) * column_mask.sum(2)).clamp(min=1)
    image_losses = torch.where(is_valid, mask_losses, 0.0).sum(1) / is_valid.sum(1).clamp(min=1)
    return image_losses.sum() / is_valid.any(1).sum().clamp(min=1)


def compute_dense_class_loss(logits: Tensor, class_index: int, batch: Batch) -> Tensor:
    """Return the BCE plus the batch's Dice loss of `logits` [B, 1, h, w] against the union of one class's masks."""
    is_target_instance = F.pad((batch.classes == class_index) & batch.has_mask, (1, 0))
    true_mask = is_target_instance.gather(1, batch.instances.flatten(1).long()).view_as(batch.instances)
    # The pixels of an object without a mask are unknown, so its image provides no negatives.
    has_all_masks = ~((batch.classes == class_index) & ~batch.has_mask).any(1)
    loss_mask = true_mask | (batch.is_annotated[:, class_index] & has_all_masks[:, None, None])
    logits = logits[:, 0].float()
    cross_entropy = F.binary_cross_entropy_with_logits(logits, true_mask.float(), reduction="none")
    probabilities = logits.sigmoid() * loss_mask
    dice_loss = 1 - (2 * (probabilities * true_mask).sum() + 1) / (probabilities.sum() + true_mask.sum() + 1)
    mean_cross_entropy = (cross_entropy * loss_mask).sum() / loss_mask.sum().clamp(min=1)
    return mean_cross_entropy + torch.where(true_mask.any(), dice_loss, 0.0)
