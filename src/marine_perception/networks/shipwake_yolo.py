"""Shipwake-YOLO: GELAN with prototype masks, iAFF, SAConv and MPDIoU."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from torch import Tensor, nn

from marine_perception.networks.batch import Batch
from marine_perception.networks.blocks import Conv, Stages
from marine_perception.networks.detection_head import BoxLoss, DetectionHead, PredictionBranch, build_double_conv
from marine_perception.networks.gelan_blocks import (
    ADown,
    IAFFMerge,
    SwitchableAtrousConv,
    build_downsampler,
    build_elan,
)
from marine_perception.networks.network import Detector, FeaturePyramid
from marine_perception.networks.wake_head import build_wake_head
from marine_perception.networks.yolo_blocks import ConcatMerge, PathAggregation, build_sppf

PROTOTYPE_COUNT = 32


class ChannelCounts(NamedTuple):
    """Channel counts of one model size."""

    stem: int  # at stride 2; twice this at stride 4
    stride4: int
    backbone: tuple[int, int, int]  # B3, B4, B5
    neck: tuple[int, int, int]  # P3, P4, P5


CHANNELS_BY_SIZE = {
    "c": ChannelCounts(64, 256, (512, 512, 512), (256, 512, 512)),
    "s": ChannelCounts(32, 64, (128, 192, 256), (128, 192, 256)),
    "t": ChannelCounts(16, 32, (64, 96, 128), (64, 96, 128)),
}


class ShipwakeYolo(Detector):
    """Instance segmentation of hulls and wakes.

    `size="c"` is the paper's. With the four switches off and `box_loss="ciou"`, it is the baseline, GELAN-seg.
    `iaff` merges the neck's levels and `saconv` downsamples in the neck. `isac_down` puts SAConv in the backbone's
    downsamplers and an iAFF gate in each ADown. `isac_sppelan` puts SAConv before the pooling pyramid.
    `foam`, which is not in the paper, adds a wake segmentation head on the prototypes, used instead of wake masks.
    """

    def __init__(
        self,
        object_classes: Sequence[str],
        *,
        size: Literal["c", "s", "t"] = "t",
        iaff: bool = True,
        saconv: bool = True,
        isac_down: bool = True,
        isac_sppelan: bool = True,
        box_loss: BoxLoss = "mpdiou",
        foam: bool = False,
    ) -> None:
        super().__init__()
        stem, stride4, (b3, b4, b5), (p3, p4, p5) = CHANNELS_BY_SIZE[size]
        is_full_size = size == "c"
        unit_count = 1 if is_full_size else 3

        def build_downsampling_block(in_channels: int, out_channels: int, use_saconv: bool) -> nn.Module:
            layer: nn.Module
            if is_full_size:
                layer = ADown(in_channels, out_channels, use_saconv, use_iaff=isac_down)
            else:
                layer = build_downsampler(in_channels, out_channels, use_saconv)
            return nn.Sequential(nn.AvgPool2d(2, 1), layer)

        def build_block(in_channels: int, out_channels: int) -> nn.Module:
            return build_elan(in_channels, out_channels, out_channels, unit_count)

        stem_layers = [
            Conv(3, stem, 3, 2),
            Conv(stem, 2 * stem, 3, 2),
            build_elan(2 * stem, stride4, 2 * stem, 1 if is_full_size else 0),
        ]
        sppelan_input = nn.Sequential(
            Conv(b5, b5 // 2), *([SwitchableAtrousConv(b5 // 2, b5 // 2)] if isac_sppelan else [])
        )
        self.backbone = Stages(
            [*stem_layers, build_downsampling_block(stride4, p3, isac_down), build_elan(p3, b3, p3, unit_count)],
            [build_downsampling_block(b3, b4, isac_down), build_block(b4, b4)],
            [build_downsampling_block(b4, b5, isac_down), build_block(b5, b5), build_sppf(sppelan_input, b5 // 2, b5)],
        )
        down8, down16 = (p3, p4) if is_full_size else (p4 // 2, p5 // 2)
        self.neck = PathAggregation(
            blocks=[
                build_block(b4 if iaff else b5 + b4, p4),
                build_block(b3 if iaff else p4 + b3, p3),
                build_block(down8 + p4, p4),
                build_block(down16 + b5, p5),
            ],
            downsamplers=[build_downsampling_block(p3, down8, saconv), build_downsampling_block(p4, down16, saconv)],
            mergers=[IAFFMerge(b5, b4), IAFFMerge(p4, b3)] if iaff else [ConcatMerge(), ConcatMerge()],
        )
        class_count = len(object_classes)
        self.head = DetectionHead(
            (p3, p4, p5),
            class_count,
            class_stem=(build_double_conv, max(p3, min(2 * class_count, 128))),
            box_loss=box_loss,
            coefficients=PredictionBranch(
                (p3, p4, p5), (build_double_conv, max(p3 // 4, PROTOTYPE_COUNT)), PROTOTYPE_COUNT
            ),
        )
        self.prototypes = nn.Sequential(
            Conv(p3, p3, 3), nn.Upsample(scale_factor=2.0), Conv(p3, p3, 3), Conv(p3, PROTOTYPE_COUNT)
        )
        self.foam = build_wake_head(PROTOTYPE_COUNT, object_classes) if foam else None

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        levels = self.extract_features(images).neck
        prototypes = self.prototypes(levels[0])
        outputs = self.head(levels) | {"prototypes": prototypes}
        if self.foam is not None:
            outputs["foam"] = self.foam(prototypes)
        return outputs

    def extract_features(self, images: Tensor) -> FeaturePyramid:
        features = self.backbone(images)
        return FeaturePyramid(features, self.neck(features))

    def compute_pyramid_loss(self, pyramid: FeaturePyramid, batch: Batch) -> dict[str, Tensor]:
        prototypes = self.prototypes(pyramid.neck[0])
        losses = self.head.compute_loss(pyramid.neck, batch, prototypes)
        if self.foam is not None:
            losses["foam"] = self.foam.compute_loss(self.foam(prototypes), batch)
        return losses
