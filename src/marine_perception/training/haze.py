"""Depth-dependent synthetic haze over water, computed for a whole batch on the training device."""

import torch
from torch import Tensor
from torch.nn import functional as F

from marine_perception.classes import SceneClass
from marine_perception.networks.blocks import resize_bilinear

HALF_DEPTH_OFFSET = 0.1  # in image heights: water this far below the horizon has a relative depth of 0.5
MIN_TRANSMISSION = 0.04
_NO_WATER_ROW = 2.0  # a sentinel above every normalized row


def estimate_relative_depth(scene: Tensor) -> Tensor:
    """Return the depth [B, 1, h, w], from 0 (near) to 1 (far), of the scene masks `scene` [B, h, w].

    On water, depth falls as 1 / (rows below the horizon). Sky has depth 1, and any other pixel has the depth of the
    first water below it. The horizon of an image without labeled water is its top row.
    """
    height = scene.shape[1]
    rows = (torch.arange(height, device=scene.device) / height)[:, None]
    is_water = scene == int(SceneClass.WATER)
    waterline_rows = torch.where(is_water, rows, _NO_WATER_ROW).flip(1).cummin(1).values.flip(1)
    horizon_rows = waterline_rows.amin((1, 2), keepdim=True)
    horizon_rows = torch.where(horizon_rows < _NO_WATER_ROW, horizon_rows, 0.0)
    horizon_offsets = torch.where(waterline_rows < _NO_WATER_ROW, waterline_rows, rows) - horizon_rows
    depth = HALF_DEPTH_OFFSET / (HALF_DEPTH_OFFSET + horizon_offsets.clamp(min=0))
    return torch.where(scene == int(SceneClass.SKY), 1.0, depth)[:, None]


def generate_sensor_noise(images: Tensor) -> Tensor:
    """Return unit Gaussian noise [1, 3, H, W]. The batch shares it, because sampling is the slowest step on a CPU."""
    return torch.randn(1, *images.shape[2:], 3, device=images.device).permute(0, 3, 1, 2)


def add_haze(images: Tensor, scene: Tensor, strength: Tensor, max_noise_std: float = 0.02) -> Tensor:
    """Return I = J·t + A·(1 − t) plus noise. The airlight A and the spatial variation of t are random per image.

    Args:
        images: J, [B, 3, H, W] in 0..1.
        scene: [B, h, w] scene masks, which give the depth.
        strength: [B] values of 1 − t at the greatest depth; 0 leaves an image unchanged.
        max_noise_std: Upper bound of the sensor noise's standard deviation.
    """
    batch_size = images.shape[0]

    def sample_uniform(low: float, high: float, shape: tuple[int, int, int] = (1, 1, 1)) -> Tensor:
        return low + (high - low) * torch.rand(batch_size, *shape, device=images.device)

    strength = strength.float().view(batch_size, 1, 1, 1)
    # Blurred, and often nearly uniform, so that a network cannot infer the label boundaries from the haze.
    depth = F.avg_pool2d(estimate_relative_depth(scene), 7, 1, 3, count_include_pad=False)
    min_depth = sample_uniform(0.1, 1.3).clamp(max=1)
    density = 1 + sample_uniform(0, 0.35) * resize_bilinear(sample_uniform(-1, 1, (1, 4, 5)), scene.shape[1:])
    max_optical_depth = -(1 - strength).clamp(min=MIN_TRANSMISSION).log()
    optical_depth = max_optical_depth * (min_depth + (1 - min_depth) * depth) * density
    transmission = resize_bilinear((-optical_depth).exp().clamp(min=MIN_TRANSMISSION), images.shape[2:])
    airlight = sample_uniform(0.5, 0.97) + sample_uniform(-0.04, 0.04, (3, 1, 1))
    noise = generate_sensor_noise(images) * torch.where(strength > 0, sample_uniform(0, max_noise_std), 0.0)
    return (images * transmission + airlight * (1 - transmission) + noise).clamp(0, 1)
