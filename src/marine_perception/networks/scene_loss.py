"""MSIA-Net's importance-weighted segmentation loss, with its smoothness term."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from marine_perception.classes import UNLABELED
from marine_perception.networks.batch import NOT_WATER

CLASS_IMPORTANCE = {"ship": 1.5, "obstacle": 1.5, "buoy": 1.25, "dock": 1.25}  # the paper's α; 1 for other classes
FREQUENCY_OFFSET = 0.1  # ε; without it, a class with 0.05% of the pixels would weigh 1,000 times as much as water
SMOOTHNESS_GAIN = 0.1


class SceneLoss(nn.Module):
    """Cross-entropy with class weights w = α / (f + ε), scaled so that Σfw = 1, where f is the pixel frequency.

    With `is_weighted=False` it is plain cross-entropy, without the smoothness term.
    """

    weights: Tensor

    def __init__(
        self, classes: Sequence[str], is_weighted: bool = True, frequency_offset: float = FREQUENCY_OFFSET
    ) -> None:
        super().__init__()
        self._importance = [CLASS_IMPORTANCE.get(name, 1.0) for name in classes]
        self._is_weighted = is_weighted
        self._frequency_offset = frequency_offset
        self._water_index = list(classes).index("water") if "water" in classes else None
        self.register_buffer("weights", torch.ones(len(classes)), persistent=False)
        self.set_class_counts([1.0] * len(classes))

    def set_class_counts(self, pixel_counts: Sequence[float] | Tensor) -> None:
        """Compute the class weights from each class's count, or fraction, of the training pixels."""
        counts = torch.as_tensor(pixel_counts, dtype=torch.float32).cpu()
        if self._is_weighted and counts.sum() > 0:
            frequencies = counts / counts.sum()
            weights = torch.tensor(self._importance) / (frequencies + self._frequency_offset)
            self.weights.copy_(weights / (frequencies * weights).sum())

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Return the mean loss of `logits` [B, S, h, w] over the labeled pixels of `labels` [B, h, w]."""
        log_probabilities = logits.float().log_softmax(1)
        is_labeled = labels != UNLABELED
        one_hot = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)[:, None, None]
        total = -(log_probabilities * one_hot * self.weights[:, None, None]).sum()
        if self._water_index is not None:
            index = self._water_index
            other_classes = torch.cat([log_probabilities[:, :index], log_probabilities[:, index + 1 :]], 1)
            total = total - torch.where(labels == NOT_WATER, other_classes.logsumexp(1), 0.0).sum()
        cross_entropy = total / is_labeled.sum().clamp(min=1)
        if not self._is_weighted:
            return cross_entropy
        return cross_entropy + SMOOTHNESS_GAIN * _compute_smoothness_loss(log_probabilities.exp(), is_labeled)


def _compute_smoothness_loss(probabilities: Tensor, is_labeled: Tensor) -> Tensor:
    """Return the mean squared distance between the predictions of adjacent labeled pixels."""
    horizontal_mask = is_labeled[:, :, 1:] & is_labeled[:, :, :-1]
    vertical_mask = is_labeled[:, 1:] & is_labeled[:, :-1]
    total = ((probabilities[..., 1:] - probabilities[..., :-1]).square().sum(1) * horizontal_mask).sum()
    total = total + ((probabilities[:, :, 1:] - probabilities[:, :, :-1]).square().sum(1) * vertical_mask).sum()
    return total / (horizontal_mask.sum() + vertical_mask.sum()).clamp(min=1)
