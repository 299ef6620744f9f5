"""The training batch that a network's loss takes."""

from typing import NamedTuple

from torch import Tensor

LABEL_STRIDE = 4  # image pixels per cell of the dense labels
NOT_WATER = 254  # scene label that allows every class except water


class Batch(NamedTuple):
    """B partially labeled H×W images, each with N object slots and C classes; h×w is H×W / LABEL_STRIDE."""

    images: Tensor  # [B, 3, H, W] float RGB in 0..1
    boxes: Tensor  # [B, N, 4] left, top, right, bottom in pixels
    classes: Tensor  # [B, N] int64, -1 for an empty slot
    has_mask: Tensor  # [B, N] bool
    instances: Tensor  # [B, h, w] uint8: n + 1 on the mask of object n, else 0
    is_annotated: Tensor  # [B, C, h, w] bool: the absence of a label there is a negative for the class
    scene: Tensor  # [B, h, w] uint8 scene class, NOT_WATER or UNLABELED
