"""Semantic segmentation of wakes (the `foam` output). Being long, thin and rare, they train slowly as instances."""

from collections.abc import Sequence

from torch import Tensor, nn

from marine_perception.classes import WAKE
from marine_perception.networks.batch import Batch
from marine_perception.networks.detection_losses import compute_dense_class_loss

PRIOR_LOGIT = -4.0


class WakeHead(nn.Conv2d):
    """A 1×1 convolution to the logit that a pixel belongs to any wake."""

    def __init__(self, in_channels: int, wake_index: int) -> None:
        super().__init__(in_channels, 1, 1)
        self._wake_index = wake_index
        assert self.bias is not None
        nn.init.constant_(self.bias, PRIOR_LOGIT)

    def compute_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """Return the loss of this head's `logits` [B, 1, h, w]."""
        return compute_dense_class_loss(logits, self._wake_index, batch)


def build_wake_head(in_channels: int, object_classes: Sequence[str]) -> WakeHead | None:
    """Return a head, or None if `object_classes` has no wake class."""
    return WakeHead(in_channels, object_classes.index(WAKE)) if WAKE in object_classes else None
