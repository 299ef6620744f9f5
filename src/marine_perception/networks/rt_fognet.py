"""RT-FogNet's detector: YOLOv10-N with DS-SPPF."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from marine_perception.networks.batch import Batch
from marine_perception.networks.blocks import (
    DSSPPF,
    Conv,
    RepConv,
    Residual,
    Stages,
    build_depthwise_conv,
    build_separable_conv,
)
from marine_perception.networks.detection_head import DetectionHead, HeadName
from marine_perception.networks.network import Detector, FeaturePyramid
from marine_perception.networks.yolo_blocks import ConcatMerge, LayerAggregation, PathAggregation, build_sppf

ATTENTION_HEAD_COUNT = 2
KEY_CHANNELS = 32  # per attention head
VALUE_CHANNELS = 64


def _build_c2f(in_channels: int, out_channels: int, unit_count: int = 1, is_residual: bool = False) -> LayerAggregation:
    half = out_channels // 2
    unit_type = Residual if is_residual else nn.Sequential
    units = [unit_type(Conv(half, half, 3), Conv(half, half, 3)) for _ in range(unit_count)]
    return LayerAggregation(Conv(in_channels, out_channels), units, half, out_channels, is_split=True)


def _build_c2f_cib(in_channels: int, out_channels: int) -> LayerAggregation:
    """Return C2f with one compact inverted block, in its large-kernel form."""
    half = out_channels // 2
    large_kernel_conv = RepConv(out_channels, (7, 3), groups=out_channels)
    unit = Residual(
        build_separable_conv(half, out_channels),
        large_kernel_conv,
        Conv(out_channels, half),
        build_depthwise_conv(half),
    )
    return LayerAggregation(Conv(in_channels, out_channels), [unit], half, out_channels, is_split=True)


def _build_scdown(in_channels: int, out_channels: int) -> nn.Module:
    """Return spatial-channel decoupled downsampling: a pointwise convolution, then a strided depthwise one."""
    return nn.Sequential(Conv(in_channels, out_channels), build_depthwise_conv(out_channels, 3, 2, nn.Identity))


def _build_class_stem(in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(
        build_separable_conv(in_channels, out_channels), build_separable_conv(out_channels, out_channels)
    )


class SelfAttention(nn.Module):
    """Multi-head attention over all positions, with a depthwise convolution of the values as position encoding."""

    def __init__(self) -> None:
        super().__init__()
        channels = ATTENTION_HEAD_COUNT * VALUE_CHANNELS
        self.encode = Conv(channels, ATTENTION_HEAD_COUNT * (2 * KEY_CHANNELS + VALUE_CHANNELS), activation=nn.Identity)
        self.position = build_depthwise_conv(channels, activation=nn.Identity)
        self.project = Conv(channels, channels, activation=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        encoded = self.encode(x).reshape(x.shape[0], ATTENTION_HEAD_COUNT, 2 * KEY_CHANNELS + VALUE_CHANNELS, -1)
        query, key, value = encoded.split([KEY_CHANNELS, KEY_CHANNELS, VALUE_CHANNELS], 2)
        weights = ((query * KEY_CHANNELS**-0.5).transpose(2, 3) @ key).softmax(-1)
        attended = (value @ weights.transpose(2, 3)).reshape(x.shape)
        return self.project(attended + self.position(value.reshape(x.shape)))


class PartialSelfAttention(nn.Module):
    """PSA: a transformer layer on half of the channels."""

    def __init__(self) -> None:
        super().__init__()
        half = ATTENTION_HEAD_COUNT * VALUE_CHANNELS
        self.first = Conv(2 * half, 2 * half)
        self.merge = Conv(2 * half, 2 * half)
        feed_forward = Residual(Conv(half, 2 * half), Conv(2 * half, half, activation=nn.Identity))
        self.transformer = nn.Sequential(Residual(SelfAttention()), feed_forward)

    def forward(self, x: Tensor) -> Tensor:
        bypass, attention_input = self.first(x).chunk(2, 1)
        return self.merge(torch.cat([bypass, self.transformer(attention_input)], 1))


class RtFogNet(Detector):
    """The detector. `ds_sppf=False` gives YOLOv10-N. Both heads are trained; the one-to-one head needs no NMS."""

    def __init__(self, object_classes: Sequence[str], *, ds_sppf: bool = True, head: HeadName = "one-to-one") -> None:
        super().__init__()
        sppf = DSSPPF(256, 128, 256) if ds_sppf else build_sppf(Conv(256, 128), 128, 256)
        stem = [Conv(3, 16, 3, 2), Conv(16, 32, 3, 2), _build_c2f(32, 32, 1, is_residual=True)]
        self.backbone = Stages(
            [*stem, Conv(32, 64, 3, 2), _build_c2f(64, 64, 2, is_residual=True)],
            [_build_scdown(64, 128), _build_c2f(128, 128, 2, is_residual=True)],
            [_build_scdown(128, 256), _build_c2f(256, 256, 1, is_residual=True), sppf, PartialSelfAttention()],
        )
        self.neck = PathAggregation(
            blocks=[_build_c2f(384, 128), _build_c2f(192, 64), _build_c2f(192, 128), _build_c2f_cib(384, 256)],
            downsamplers=[Conv(64, 64, 3, 2), _build_scdown(128, 128)],
            mergers=[ConcatMerge(), ConcatMerge()],
        )
        class_count = len(object_classes)
        class_stem = (_build_class_stem, max(64, min(class_count, 100)))
        self.head = DetectionHead((64, 128, 256), class_count, class_stem, has_dual_heads=True, inference_head=head)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.head(self.extract_features(images).neck)

    def extract_features(self, images: Tensor) -> FeaturePyramid:
        features = self.backbone(images)
        return FeaturePyramid(features, self.neck(features))

    def compute_pyramid_loss(self, pyramid: FeaturePyramid, batch: Batch) -> dict[str, Tensor]:
        return self.head.compute_loss(pyramid.neck, batch)
