"""The input normalization of DETR, SAM and DINOv2."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from marine_perception.networks.blocks import IMAGENET_MEAN, IMAGENET_STD


def normalize_image(image: NDArray[np.uint8], device: torch.device, dtype: torch.dtype) -> Tensor:
    """Convert a BGR `image` [H, W, 3] to RGB [1, 3, H, W], standardized with the ImageNet statistics."""
    rgb = torch.from_numpy(image).to(device).flip(-1) / 255
    standardized = (rgb - rgb.new_tensor(IMAGENET_MEAN)) / rgb.new_tensor(IMAGENET_STD)
    return standardized.permute(2, 0, 1)[None].to(dtype)
