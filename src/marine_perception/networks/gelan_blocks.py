"""The blocks of GELAN, and those that Shipwake-YOLO adds."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marine_perception.networks.attention import IAFF
from marine_perception.networks.blocks import Conv, RepConv, Residual, global_average_pool, upsample_2x
from marine_perception.networks.yolo_blocks import LayerAggregation


class RepNCSP(nn.Module):
    """Cross-stage partial block: half of the channels pass through residual units, and half bypass them."""

    def __init__(self, channels: int, unit_count: int) -> None:
        super().__init__()
        half = channels // 2
        units = [Residual(RepConv(half, (3, 1)), Conv(half, half, 3)) for _ in range(unit_count)]
        self.through = nn.Sequential(Conv(channels, half), *units)
        self.bypass = Conv(channels, half)
        self.merge = Conv(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([self.through(x), self.bypass(x)], 1))


def build_elan(in_channels: int, out_channels: int, hidden_channels: int, unit_count: int) -> LayerAggregation:
    """Return RepNCSPELAN4 with `unit_count` residual units per RepNCSP, or the plain ELAN if `unit_count` is 0."""
    half = hidden_channels // 2
    stages = []
    for _ in range(2):
        csp_layers = [RepNCSP(half, unit_count)] if unit_count else []
        stages.append(nn.Sequential(*csp_layers, Conv(half, half, 3)))
    return LayerAggregation(Conv(in_channels, hidden_channels), stages, half, out_channels, is_split=True)


class SwitchableAtrousConv(nn.Module):
    """Separable SAConv: depthwise S·conv(x, w, dilation 1) + (1 − S)·conv(x, w + Δw, dilation 3), then a 1×1.

    It is initialized as a plain separable convolution: S is 1, and Δw and both global context terms are 0.
    """

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.near = nn.Conv2d(in_channels, in_channels, 3, stride, 1, groups=in_channels, bias=False)  # w
        self.difference = nn.Parameter(torch.zeros_like(self.near.weight))  # Δw
        self.switch = nn.Conv2d(in_channels, 1, 1)
        self.before = nn.Conv2d(in_channels, in_channels, 1, groups=in_channels)
        self.after = nn.Conv2d(in_channels, in_channels, 1, groups=in_channels)
        for parameter in (self.switch.weight, *self.before.parameters(), *self.after.parameters()):
            nn.init.zeros_(parameter)
        assert self.switch.bias is not None
        nn.init.ones_(self.switch.bias)
        self.mix = Conv(in_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.before(global_average_pool(x))
        # The 1×1 commutes with the average, so only its one channel is pooled. Reflection padding needs three rows.
        switch = F.avg_pool2d(F.pad(self.switch(x), (2, 2, 2, 2), mode="replicate"), 5, self.stride)
        dilated_weight = self.near.weight + self.difference
        dilated = F.conv2d(x, dilated_weight, stride=self.stride, padding=3, dilation=3, groups=self.near.groups)
        x = dilated + switch * (self.near(x) - dilated)
        return self.mix(x + self.after(global_average_pool(x)))


def build_downsampler(in_channels: int, out_channels: int, use_saconv: bool) -> nn.Module:
    """Return a 3×3 convolution of stride 2, either SAConv or plain."""
    if use_saconv:
        return SwitchableAtrousConv(in_channels, out_channels, 2)
    return Conv(in_channels, out_channels, 3, 2)


class ADown(nn.Module):
    """ADown without its leading average pool: half of the channels are convolved and half are max-pooled.

    With `use_saconv` and `use_iaff` it is iSACADown.
    """

    def __init__(self, in_channels: int, out_channels: int, use_saconv: bool, use_iaff: bool) -> None:
        super().__init__()
        self.convolved = build_downsampler(in_channels // 2, out_channels // 2, use_saconv)
        self.pooled = nn.Sequential(nn.MaxPool2d(3, 2, 1), Conv(in_channels // 2, out_channels // 2))
        self.fusion = IAFF(out_channels // 2) if use_iaff else None

    def forward(self, x: Tensor) -> Tensor:
        first_half, second_half = x.chunk(2, 1)
        convolved = self.convolved(first_half)
        pooled = self.pooled(second_half)
        if self.fusion is not None:
            gate = self.fusion.compute_gate(convolved, pooled)
            convolved = gate * convolved
            pooled = (1 - gate) * pooled
        return torch.cat([convolved, pooled], 1)


class IAFFMerge(nn.Module):
    """iAFF of an upsampled coarse feature map and a fine one, with the fine map's channel count."""

    def __init__(self, coarse_channels: int, fine_channels: int) -> None:
        super().__init__()
        self.match = Conv(coarse_channels, fine_channels) if coarse_channels != fine_channels else nn.Identity()
        self.fusion = IAFF(fine_channels)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.fusion(upsample_2x(self.match(coarse)), fine)
