"""Lookout: one MobileNetV3 backbone with heads for boxes, instance masks, the scene and wakes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from marine_perception.networks.attention import DFFM, IAFF, EdgeBranch, apply_simam
from marine_perception.networks.batch import Batch
from marine_perception.networks.blocks import (
    DSSPPF,
    Conv,
    Fusable,
    Normalize,
    Residual,
    Stages,
    build_separable_conv,
    resize_bilinear,
    upsample_2x,
)
from marine_perception.networks.detection_head import BoxLoss, DetectionHead, HeadName, PredictionBranch
from marine_perception.networks.imagenet import Pretrained, create_imagenet_model, fuse_batch_norms
from marine_perception.networks.network import Detector, FeaturePyramid
from marine_perception.networks.scene_loss import SceneLoss
from marine_perception.networks.wake_head import build_wake_head

BACKBONE_NAME = "mobilenetv3_large_100.ra_in1k"
BACKBONE_CHANNELS = (24, 40, 112, 160)  # at strides 4, 8, 16 and 32
NECK_CHANNELS = 64
DENSE_CHANNELS = 32
PROTOTYPE_COUNT = 16
SCENE_GAIN = 3.0
SCENE_FREQUENCY_OFFSET = 0.25  # with MSIA-Net's stronger class weights, docks and hulls extend into adjacent water

# ReLU throughout, because it fuses into an INT8 convolution.
_build_relu_conv = partial(Conv, activation=nn.ReLU)
_build_separable = partial(build_separable_conv, activation=nn.ReLU)


def _build_head_stem(in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(_build_separable(in_channels, out_channels), _build_separable(out_channels, out_channels))


class Backbone(Stages, Fusable):
    """MobileNetV3-Large features at strides 4, 8, 16 and 32."""

    def __init__(self, pretrained: Pretrained) -> None:
        model: Any = create_imagenet_model(BACKBONE_NAME, pretrained)
        blocks = list(model.blocks)
        super().__init__([Normalize(), model.conv_stem, model.bn1, *blocks[:2]], blocks[2:3], blocks[3:5], blocks[5:6])

    def fuse_layers(self) -> None:
        fuse_batch_norms(self)


class Neck(nn.Module):
    """A top-down and a bottom-up path. iAFF merges only the two coarse levels, where it is cheap."""

    def __init__(self) -> None:
        super().__init__()
        channels = NECK_CHANNELS
        self.pyramid = DSSPPF(BACKBONE_CHANNELS[3], channels, channels, nn.ReLU)
        self.lateral16 = _build_relu_conv(BACKBONE_CHANNELS[2], channels)
        self.lateral8 = _build_relu_conv(BACKBONE_CHANNELS[1], channels)
        self.join16 = IAFF(channels)
        self.top16 = _build_relu_conv(channels, channels, 3)
        self.out8 = nn.Sequential(_build_separable(channels, channels), Residual(_build_separable(channels, channels)))
        self.down8 = _build_separable(channels, channels, stride=2)
        self.down16 = _build_separable(channels, channels, stride=2)
        self.out16 = _build_separable(channels, channels, 5)
        self.out32 = _build_relu_conv(channels, channels, 3)

    def forward(self, features8: Tensor, features16: Tensor, features32: Tensor) -> list[Tensor]:
        top_down32 = self.pyramid(features32)
        top_down16 = self.top16(self.join16(self.lateral16(features16), upsample_2x(top_down32)))
        output8 = self.out8(self.lateral8(features8) + upsample_2x(top_down16))
        output16 = self.out16(self.down8(output8) + top_down16)
        output32 = self.out32(self.down16(output16) + top_down32)
        return [output8, output16, output32]


class DenseHeads(nn.Module):
    """The outputs at stride 4: mask prototypes, scene logits and wake logits."""

    def __init__(self, scene_class_count: int, object_classes: Sequence[str]) -> None:
        super().__init__()
        channels = DENSE_CHANNELS
        self.detail = _build_separable(NECK_CHANNELS, channels)
        self.lateral = _build_relu_conv(BACKBONE_CHANNELS[0], channels)
        self.context = _build_relu_conv(NECK_CHANNELS, channels, 3)
        self.fine = _build_separable(channels, channels)
        self.prototypes = nn.Sequential(_build_separable(channels, channels), nn.Conv2d(channels, PROTOTYPE_COUNT, 1))
        self.edges = EdgeBranch(channels)
        self.fusion = nn.Sequential(DFFM(channels, map_count=3), nn.ReLU(), _build_separable(channels, channels))
        self.scene = nn.Conv2d(channels, scene_class_count, 1)
        self.foam = build_wake_head(channels, object_classes)

    def forward(self, images: Tensor, features4: Tensor, levels: list[Tensor]) -> dict[str, Tensor]:
        fine = self.fine(self.lateral(features4) + upsample_2x(self.detail(levels[0])))
        context = resize_bilinear(apply_simam(self.context(levels[1] + upsample_2x(levels[2]))), fine.shape[2:])
        fused = self.fusion([fine, context, self.edges(images)])
        outputs = {"prototypes": self.prototypes(fine), "scene": self.scene(fused)}
        if self.foam is not None:
            outputs["foam"] = self.foam(fused)
        return outputs


class Lookout(Detector):
    """The multi-task network. `head="one-to-one"` needs no NMS, but trains both heads, which slows each step."""

    def __init__(
        self,
        object_classes: Sequence[str],
        scene_classes: Sequence[str],
        pretrained: Pretrained = False,
        *,
        head: HeadName = "one-to-many",
        box_loss: BoxLoss = "ciou",
    ) -> None:
        super().__init__()
        level_channels = [NECK_CHANNELS] * 3
        self.trunk = Backbone(pretrained)
        self.neck = Neck()
        self.head = DetectionHead(
            level_channels,
            len(object_classes),
            class_stem=(_build_head_stem, NECK_CHANNELS),
            box_stem=(_build_head_stem, NECK_CHANNELS),
            has_dual_heads=head == "one-to-one",
            inference_head=head,
            box_loss=box_loss,
            first_bin=-1,
            coefficients=PredictionBranch(level_channels, (_build_separable, DENSE_CHANNELS), PROTOTYPE_COUNT),
        )
        self.dense = DenseHeads(len(scene_classes), object_classes)
        self.scene_loss = SceneLoss(scene_classes, frequency_offset=SCENE_FREQUENCY_OFFSET)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """Return all outputs. `boxes` and `scores` depend on no dense head, so a graph pruned to them skips those."""
        features, levels = self.extract_features(images)
        return self.head(levels) | self.dense(images, features[0], levels)

    def extract_features(self, images: Tensor) -> FeaturePyramid:
        features = self.trunk(images)
        return FeaturePyramid(features, self.neck(*features[1:]))

    def compute_pyramid_loss(self, pyramid: FeaturePyramid, batch: Batch) -> dict[str, Tensor]:
        dense_outputs = self.dense(batch.images, pyramid.backbone[0], pyramid.neck)
        losses = self.head.compute_loss(pyramid.neck, batch, dense_outputs["prototypes"])
        losses["scene"] = SCENE_GAIN * self.scene_loss(dense_outputs["scene"], batch.scene)
        if self.dense.foam is not None:
            losses["foam"] = self.dense.foam.compute_loss(dense_outputs["foam"], batch)
        return losses
