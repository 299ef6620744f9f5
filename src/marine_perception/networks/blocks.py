"""Convolution blocks that all networks share, and their fusion for inference.

The names of submodule attributes are `state_dict` keys in stored weights, here and throughout the package.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

Activation = Callable[[], nn.Module]
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
DSSPPF_DILATIONS = (1, 3, 5)


class Fusable(nn.Module):
    """A module that has an equivalent, cheaper form for inference."""

    def fuse_layers(self) -> None:
        """Convert the module to its inference form in place. Its children are already converted."""
        raise NotImplementedError


class BatchNorm(nn.BatchNorm2d):
    """Batch norm that uses its running statistics for one value per channel, as after pooling a batch of one."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-3, momentum=0.03)

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.numel() == x.shape[1]:
            return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(x)


class Conv(Fusable):
    """A convolution with same padding, followed by batch norm and an activation."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        stride: int = 1,
        activation: Activation = nn.SiLU,
        *,
        groups: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            in_channels, out_channels, kernel_size, stride, kernel_size // 2, groups=groups, bias=bias
        )
        self.norm: nn.Module = BatchNorm(out_channels)
        self.activation = activation()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(x)))

    def fuse_layers(self) -> None:
        if isinstance(self.norm, nn.BatchNorm2d):
            self.conv = fuse_conv_bn_eval(self.conv, self.norm)
            self.norm = nn.Identity()


class RepConv(Fusable):
    """SiLU of the sum of parallel convolutions, which fuse into one. `kernel_sizes` starts with the largest."""

    def __init__(self, channels: int, kernel_sizes: Sequence[int], groups: int = 1) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            Conv(channels, channels, size, activation=nn.Identity, groups=groups) for size in kernel_sizes
        )

    def forward(self, x: Tensor) -> Tensor:
        first_output, *other_outputs = (branch(x) for branch in self.branches)
        return F.silu(sum(other_outputs, first_output))

    def fuse_layers(self) -> None:
        largest_conv, *smaller_convs = (module for module in self.modules() if isinstance(module, nn.Conv2d))
        for conv in smaller_convs:
            assert largest_conv.bias is not None and conv.bias is not None
            padding = (largest_conv.kernel_size[0] - conv.kernel_size[0]) // 2
            largest_conv.weight.data += F.pad(conv.weight.data, [padding] * 4)
            largest_conv.bias.data += conv.bias.data
        del self.branches[1:]


class Residual(nn.Sequential):
    """Sequential layers with an identity skip connection."""

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Stages(nn.Module):
    """Sequential groups of layers; `forward` returns the output of every group."""

    def __init__(self, *stages: Sequence[nn.Module]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(nn.Sequential(*stage) for stage in stages)

    def forward(self, x: Tensor) -> list[Tensor]:
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        return features


class Normalize(nn.Module):
    """Per-channel standardization of RGB in 0..1."""

    mean: Tensor
    gain: Tensor

    def __init__(self, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("gain", 1 / torch.tensor(std).view(1, 3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) * self.gain


class DSSPPF(nn.Module):
    """RT-FogNet's dilated shared pyramid: one 3×3 kernel applied in series at each of `DSSPPF_DILATIONS`."""

    def __init__(
        self, in_channels: int, hidden_channels: int, out_channels: int, activation: Activation = nn.SiLU
    ) -> None:
        super().__init__()
        self.reduce = Conv(in_channels, hidden_channels, activation=activation)
        self.shared = nn.Conv2d(hidden_channels, hidden_channels, 3, bias=False)
        self.merge = Conv((1 + len(DSSPPF_DILATIONS)) * hidden_channels, out_channels, activation=activation)

    def forward(self, x: Tensor) -> Tensor:
        feature_maps = [self.reduce(x)]
        for dilation in DSSPPF_DILATIONS:
            feature_maps.append(F.conv2d(feature_maps[-1], self.shared.weight, padding=dilation, dilation=dilation))
        return self.merge(torch.cat(feature_maps, 1))


def build_depthwise_conv(
    channels: int, kernel_size: int = 3, stride: int = 1, activation: Activation = nn.SiLU
) -> Conv:
    """Return a `Conv` with one group per channel."""
    return Conv(channels, channels, kernel_size, stride, activation, groups=channels)


def build_separable_conv(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, activation: Activation = nn.SiLU
) -> nn.Sequential:
    """Return a depthwise `Conv` followed by a pointwise `Conv`."""
    return nn.Sequential(
        build_depthwise_conv(in_channels, kernel_size, stride, activation),
        Conv(in_channels, out_channels, activation=activation),
    )


def upsample_2x(x: Tensor) -> Tensor:
    """Upsample [B, C, H, W] by nearest neighbor, keeping the dtype, which autocast would promote."""
    return F.interpolate(x, scale_factor=2.0).to(x.dtype)


def resize_bilinear(x: Tensor, size: Sequence[int]) -> Tensor:
    """Resize [B, C, H, W] to `size` (height, width), keeping the dtype."""
    return F.interpolate(x, size=tuple(size), mode="bilinear", align_corners=False).to(x.dtype)


def global_average_pool(x: Tensor) -> Tensor:
    """Reduce [B, C, H, W] to its spatial mean [B, C, 1, 1]."""
    return x.mean((2, 3), keepdim=True)
