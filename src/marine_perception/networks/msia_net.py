"""MSIA-Net: DDRNet-23-slim with an edge branch, SimAM, DFFM and the importance-weighted loss."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marine_perception.networks.attention import DFFM, EdgeBranch, apply_simam
from marine_perception.networks.batch import LABEL_STRIDE, Batch
from marine_perception.networks.blocks import BatchNorm, Conv, Normalize, resize_bilinear
from marine_perception.networks.network import Network
from marine_perception.networks.scene_loss import SceneLoss

FEATURE_CHANNELS = 128
DETAIL_CHANNELS = 64

_build_relu_conv = partial(Conv, activation=nn.ReLU)
_build_linear_conv = partial(Conv, activation=nn.Identity)


class ResidualBlock(nn.Module):
    """A ResNet block without its final ReLU, which the following layer applies."""

    def __init__(self, in_channels: int, out_channels: int, stride: int, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)
        keeps_shape = in_channels == out_channels and stride == 1
        self.shortcut = nn.Identity() if keeps_shape else _build_linear_conv(in_channels, out_channels, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x) + self.shortcut(x)


def _build_basic_block(in_channels: int, channels: int, stride: int) -> nn.Module:
    layers = [_build_relu_conv(in_channels, channels, 3, stride), _build_linear_conv(channels, channels, 3)]
    return ResidualBlock(in_channels, channels, stride, *layers)


def _build_stage(in_channels: int, channels: int, stride: int = 1) -> nn.Module:
    first_block = _build_basic_block(in_channels, channels, stride)
    second_block = _build_basic_block(channels, channels, 1)
    return nn.Sequential(nn.ReLU(), first_block, nn.ReLU(), second_block)


def _build_bottleneck(channels: int, stride: int = 1) -> nn.Module:
    layers = [
        _build_relu_conv(channels, channels),
        _build_relu_conv(channels, channels, 3, stride),
        _build_linear_conv(channels, 2 * channels),
    ]
    return nn.Sequential(nn.ReLU(), ResidualBlock(channels, 2 * channels, stride, *layers))


def _build_preactivation_conv(in_channels: int, kernel_size: int = 1) -> nn.Module:
    conv = nn.Conv2d(in_channels, FEATURE_CHANNELS, kernel_size, 1, kernel_size // 2, bias=False)
    return nn.Sequential(BatchNorm(in_channels), nn.ReLU(), conv)


class DAPPM(nn.Module):
    """Deep aggregation pyramid pooling: average pools of increasing size, each added to the previous result."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        pools = [*(nn.AvgPool2d(2 * stride + 1, stride, stride) for stride in (2, 4, 8)), nn.AdaptiveAvgPool2d(1)]
        self.unpooled = _build_preactivation_conv(in_channels)
        self.shortcut = _build_preactivation_conv(in_channels)
        self.pooled = nn.ModuleList(nn.Sequential(pool, _build_preactivation_conv(in_channels)) for pool in pools)
        self.blends = nn.ModuleList(_build_preactivation_conv(FEATURE_CHANNELS, 3) for _ in pools)
        self.merge = _build_preactivation_conv((1 + len(pools)) * FEATURE_CHANNELS)

    def forward(self, x: Tensor) -> Tensor:
        feature_maps = [self.unpooled(x)]
        for pool, blend in zip(self.pooled, self.blends, strict=True):
            feature_maps.append(blend(resize_bilinear(pool(x), x.shape[2:]) + feature_maps[-1]))
        return self.merge(torch.cat(feature_maps, 1)) + self.shortcut(x)


class BilateralStage(nn.Module):
    """One stage of the context branch and of the detail branch, followed by their bilateral fusion."""

    def __init__(self, in_channels: int, to_context: nn.Module) -> None:
        super().__init__()
        self.context = _build_stage(in_channels, 2 * in_channels, 2)
        self.detail = _build_stage(DETAIL_CHANNELS, DETAIL_CHANNELS)
        self.to_context = to_context
        self.to_detail = _build_linear_conv(2 * in_channels, DETAIL_CHANNELS)

    def forward(self, context: Tensor, detail: Tensor) -> tuple[Tensor, Tensor]:
        context = self.context(context)
        detail = self.detail(detail)
        upsampled_context = resize_bilinear(self.to_detail(F.relu(context)), detail.shape[2:])
        return context + self.to_context(F.relu(detail)), detail + upsampled_context


class DDRNet(nn.Module):
    """DDRNet-23-slim without its head; `forward` returns detail features at stride 8 and context at stride 64."""

    def __init__(self) -> None:
        super().__init__()
        stem = [_build_relu_conv(3, 32, 3, 2, bias=True), _build_linear_conv(32, 32, 3, 2, bias=True)]
        self.shared = nn.Sequential(Normalize(), *stem, _build_stage(32, 32), _build_stage(32, 64, 2))
        self.third = BilateralStage(64, _build_linear_conv(DETAIL_CHANNELS, 128, 3, 2))
        to_context = nn.Sequential(_build_relu_conv(DETAIL_CHANNELS, 128, 3, 2), _build_linear_conv(128, 256, 3, 2))
        self.fourth = BilateralStage(128, to_context)
        self.detail = _build_bottleneck(DETAIL_CHANNELS)
        self.context = nn.Sequential(_build_bottleneck(256, 2), DAPPM(512))

    def forward(self, images: Tensor) -> list[Tensor]:
        shared = self.shared(images)
        context, detail = self.fourth(*self.third(shared, shared))
        return [self.detail(detail), self.context(context)]


class MsiaNet(Network):
    """Scene segmentation. With all four options off, it is DDRNet-23-slim with plain cross-entropy."""

    def __init__(
        self,
        scene_classes: Sequence[str],
        *,
        edge_branch: bool = True,
        simam: bool = True,
        dffm: bool = True,
        importance: bool = True,
    ) -> None:
        super().__init__()
        self.uses_simam = simam
        self.backbone = DDRNet()
        self.edges = EdgeBranch(FEATURE_CHANNELS) if edge_branch else None
        self.fusion = DFFM(FEATURE_CHANNELS, map_count=3 if edge_branch else 2) if dffm else None
        self.head = nn.Sequential(
            BatchNorm(FEATURE_CHANNELS),
            nn.ReLU(),
            _build_relu_conv(FEATURE_CHANNELS, 64, 3),
            nn.Conv2d(64, len(scene_classes), 1),
        )
        self.scene_loss = SceneLoss(scene_classes, is_weighted=importance)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        output_size = [side // LABEL_STRIDE for side in images.shape[2:]]
        feature_maps = [apply_simam(x) if self.uses_simam else x for x in self.backbone(images)]
        if self.edges is None and self.fusion is None:
            detail, context = feature_maps
            logits = self.head(detail + resize_bilinear(context, detail.shape[2:]))
            return {"scene": resize_bilinear(logits, output_size)}
        feature_maps = [resize_bilinear(x, output_size) for x in feature_maps]
        if self.edges is not None:
            feature_maps.append(self.edges(images))
        fused = sum(feature_maps[1:], feature_maps[0]) if self.fusion is None else self.fusion(feature_maps)
        return {"scene": self.head(fused)}

    def compute_loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"scene": self.scene_loss(self(batch.images)["scene"], batch.scene)}
