"""Attention modules: iAFF from Shipwake-YOLO; SimAM, the edge branch and DFFM from MSIA-Net."""

from itertools import product

import torch
from timm.layers import SqueezeExcite
from torch import Tensor, nn
from torch.nn import functional as F

from marine_perception.networks.batch import LABEL_STRIDE
from marine_perception.networks.blocks import Conv, global_average_pool

SIMAM_LAMBDA = 1e-4
LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601
SOBEL_BLOCK_SHAPE = (2, 4)  # rows and columns of pixels that one convolution step filters


class MSCAM(nn.Module):
    """Multi-scale channel attention: the sigmoid of the sum of a local and a global bottleneck."""

    def __init__(self, channels: int, hidden_channels: int) -> None:
        super().__init__()
        self.local = _build_bottleneck(channels, hidden_channels)
        self.overall = _build_bottleneck(channels, hidden_channels)

    def forward(self, x: Tensor) -> Tensor:
        return torch.sigmoid(self.local(x) + self.overall(global_average_pool(x)))


def _build_bottleneck(channels: int, hidden_channels: int) -> nn.Module:
    return nn.Sequential(
        Conv(channels, hidden_channels, activation=nn.ReLU), Conv(hidden_channels, channels, activation=nn.Identity)
    )


class IAFF(nn.Module):
    """Iterative attentional feature fusion: m₂x + (1 − m₂)y, with m₁ = CAM₁(x + y) and m₂ = CAM₂(m₁x + (1 − m₁)y)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = max(8, channels // 16)
        self.first = MSCAM(channels, hidden_channels)
        self.second = MSCAM(channels, hidden_channels)

    def compute_gate(self, x: Tensor, y: Tensor) -> Tensor:
        """Return m₂, the weight of `x`. All three are [B, C, H, W]."""
        return self.second(y + self.first(x + y) * (x - y))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return y + self.compute_gate(x, y) * (x - y)


def apply_simam(x: Tensor) -> Tensor:
    """Return x · sigmoid(d / 4(v + λ) + ½) for `x` [B, C, H, W].

    d is the squared deviation from a channel's spatial mean, and v is the channel's variance.
    """
    x_float32 = x.float()
    squared_deviation = (x_float32 - global_average_pool(x_float32)).square()
    position_count = x.shape[2] * x.shape[3]
    # A mean, because the sum overflows in a half-precision engine.
    variance = global_average_pool(squared_deviation) * (position_count / (position_count - 1 + 1e-3))
    return x * torch.sigmoid(squared_deviation * (0.25 / (variance + SIMAM_LAMBDA)) + 0.5).to(x.dtype)


class EdgeBranch(nn.Module):
    """EGM: absolute Sobel gradients of the gray image, pooled to stride 4, a 3×3 convolution and squeeze-excitation."""

    luma: Tensor
    sobel: Tensor
    pooling: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        horizontal = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])
        self.register_buffer("luma", torch.tensor(LUMA_WEIGHTS).view(1, 3, 1, 1), persistent=False)
        # A convolution with two output channels leaves most SIMD lanes idle, so each step filters a block of pixels.
        row_count, column_count = SOBEL_BLOCK_SHAPE
        shifted_kernels = [
            F.pad(kernel, (x, column_count - 1 - x, y, row_count - 1 - y))
            for kernel, y, x in product((horizontal, horizontal.T), range(row_count), range(column_count))
        ]
        by_direction = torch.eye(2).repeat_interleave(row_count * column_count, 1)[..., None, None] / LABEL_STRIDE**2
        pooling = by_direction.repeat(1, 1, LABEL_STRIDE // row_count, LABEL_STRIDE // column_count)
        self.register_buffer("sobel", torch.stack(shifted_kernels)[:, None], persistent=False)
        self.register_buffer("pooling", pooling, persistent=False)
        self.encode = nn.Sequential(Conv(2, channels, 3, activation=nn.ReLU), SqueezeExcite(channels, rd_channels=8))

    def compute_gradients(self, images: Tensor) -> Tensor:
        """Return the mean absolute x and y gradients [B, 2, H/4, W/4] of RGB `images` [B, 3, H, W]."""
        gray = F.pad((images * self.luma).sum(1, keepdim=True), (1, 1, 1, 1), mode="replicate")
        # The absolute value precedes the pooling, in which the two sides of a thin line would cancel.
        magnitudes = F.conv2d(gray, self.sobel, stride=SOBEL_BLOCK_SHAPE).abs()
        return F.conv2d(magnitudes, self.pooling, stride=[LABEL_STRIDE // side for side in SOBEL_BLOCK_SHAPE])

    def forward(self, images: Tensor) -> Tensor:
        return self.encode(self.compute_gradients(images))


class DFFM(nn.Module):
    """The sum of feature maps of one shape, times a spatial and a channel gate computed from their concatenation."""

    def __init__(self, channels: int, map_count: int) -> None:
        super().__init__()
        self.spatial = nn.Conv2d(map_count * channels, 1, 1)
        self.channel = nn.Conv2d(map_count * channels, channels, 1)
        self.project = Conv(channels, channels, activation=nn.Identity)

    def forward(self, feature_maps: list[Tensor]) -> Tensor:
        concatenated = torch.cat(feature_maps, 1)
        gated = sum(feature_maps[1:], feature_maps[0]) * self.spatial(concatenated).sigmoid()
        return self.project(gated * self.channel(global_average_pool(concatenated)).sigmoid())
