"""The loss terms of WSID's three stages. Images are [B, 3, H, W] in 0..1; every result is a float32 scalar."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

SSIM_WINDOW_PX = 11  # this and the next three are the standard SSIM parameters, for a dynamic range of 1
SSIM_SIGMA_PX = 1.5
SSIM_C1 = 0.01**2
SSIM_C2 = 0.03**2
CONTRAST_LEVEL_WEIGHTS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1)  # CoA's, at strides 1 to 16
HAZINESS_LOGIT_SCALE = 10.0


def compute_ssim(first: Tensor, second: Tensor) -> Tensor:
    """Return the mean structural similarity over the Gaussian windows that lie entirely inside the images."""
    a = first.float()
    b = second.float()
    # Matrix products, which a GPU runs much faster than float32 depthwise convolutions.
    row_filter, column_filter = (_build_window_matrix(side, a.device) for side in a.shape[2:])
    with torch.autocast(a.device.type, enabled=False):
        # Centering limits the cancellation in E[x²] − E[x]² when matrix products are rounded to TF32.
        offset = b.mean((2, 3), keepdim=True).detach()
        a = a - offset
        b = b - offset
        moments = row_filter @ torch.stack([a, b, a * a + b * b, a * b]) @ column_filter.T
    mean_a, mean_b, mean_squares, mean_product = moments
    variance_sum = (mean_squares - mean_a**2 - mean_b**2).clamp(min=0)
    covariance = mean_product - mean_a * mean_b
    mean_a = mean_a + offset
    mean_b = mean_b + offset
    luminance = (2 * mean_a * mean_b + SSIM_C1) / (mean_a**2 + mean_b**2 + SSIM_C1)
    return (luminance * (2 * covariance + SSIM_C2) / (variance_sum + SSIM_C2)).mean()


def compute_contrast_loss(dehazed: Sequence[Tensor], clear: Sequence[Tensor], hazy: Sequence[Tensor]) -> Tensor:
    """Return Σ weight · L1(dehazed, clear) / L1(dehazed, hazy) over the features at strides 1 to 16.

    A tenth of the numerator is added to the denominator, which is zero for a new network: it returns its input.
    """
    terms = []
    for weight, anchor, positive, negative in zip(CONTRAST_LEVEL_WEIGHTS, dehazed, clear, hazy, strict=True):
        positive_distance = F.l1_loss(anchor.float(), positive.float())
        negative_distance = F.l1_loss(anchor.float(), negative.float())
        terms.append(weight * positive_distance / (negative_distance + 0.1 * positive_distance + 1e-7))
    return torch.stack(terms).sum()


def compute_alignment_loss(student_features: Sequence[Tensor], teacher_features: Sequence[Tensor]) -> Tensor:
    """Return MoC's distillation loss between two lists of feature maps [B, C, h, w].

    Each level sums the mean squared errors of the features and of each channel's spatial softmax, mean and variance.
    The levels are weighted by the softmax of their cosine similarities.
    """
    errors = []
    similarities = []
    for student_map, teacher_map in zip(student_features, teacher_features, strict=True):
        student = student_map.float().flatten(2)
        teacher = teacher_map.float().flatten(2)
        statistics = ((x, x.softmax(2), x.mean(2), x.var(2)) for x in (student, teacher))
        errors.append(torch.stack([F.mse_loss(*pair) for pair in zip(*statistics, strict=True)]).sum())
        similarities.append(F.cosine_similarity(student.flatten(1), teacher.flatten(1)).mean().detach())
    return (torch.stack(similarities).softmax(0) * torch.stack(errors)).sum()


def compute_haziness_loss(features: Tensor, clear: Tensor, hazy: Tensor) -> Tensor:
    """Return the mean probability that a patch of `features` is hazy. All three arguments are [B, C, h, w].

    The mean embeddings of `clear` and `hazy` replace CLIP's two prompts. They should show the same scenes, so that
    they differ only in haze.
    """
    patches, clear, hazy = (F.normalize(x.float(), dim=1) for x in (features, clear, hazy))
    clear_prompt, hazy_prompt = (F.normalize(x.mean((0, 2, 3), keepdim=True), dim=1) for x in (clear, hazy))
    return torch.sigmoid(HAZINESS_LOGIT_SCALE * (patches * (hazy_prompt - clear_prompt)).sum(1)).mean()


def _build_window_matrix(side: int, device: torch.device) -> Tensor:
    """Return the [side − SSIM_WINDOW_PX + 1, side] matrix of a normalized Gaussian filter."""
    radius = SSIM_WINDOW_PX // 2
    positions = torch.arange(side, device=device)
    offsets = positions - positions[radius : side - radius, None]
    weights = torch.where(offsets.abs() <= radius, torch.exp(-(offsets**2) / (2 * SSIM_SIGMA_PX**2)), 0.0)
    return weights / weights.sum(1, keepdim=True)
