"""The YOLO head: box distributions, class scores and, optionally, an NMS-free second head and mask coefficients."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marine_perception.networks.assignment import STRIDES, AnchorPoints, Assignment, assign_anchors, gather_rows
from marine_perception.networks.batch import Batch
from marine_perception.networks.blocks import Conv, Fusable
from marine_perception.networks.detection_losses import (
    compute_class_loss,
    compute_distribution_loss,
    compute_mask_loss,
    compute_target_weighted_mean,
)
from marine_perception.networks.iou import compute_ciou, compute_mpdiou

BIN_COUNT = 16  # per box side
BOX_GAIN = 7.5
CLASS_GAIN = 0.5
DISTRIBUTION_GAIN = 1.5
MASK_GAIN = 2.5
ANCHORS_PER_OBJECT = {"one-to-many": 10, "one-to-one": 1}
PRIOR_OBJECT_COUNT = 5  # the initial class biases expect this many objects per level, in a square image of this side
PRIOR_IMAGE_SIDE_PX = 640

HeadName = Literal["one-to-many", "one-to-one"]
BoxLoss = Literal["ciou", "mpdiou"]
Stem = tuple[Callable[[int, int], nn.Module], int]  # factory of the layers before an output, and their channel count


def build_double_conv(in_channels: int, out_channels: int) -> nn.Module:
    """Return two 3×3 `Conv` blocks in series."""
    return nn.Sequential(Conv(in_channels, out_channels, 3), Conv(out_channels, out_channels, 3))


class PredictionBranch(nn.Module):
    """A stem and a 1×1 convolution on each pyramid level; `forward` returns [B, A, out_channels]."""

    def __init__(
        self, level_channels: Sequence[int], stem: Stem, out_channels: int, biases: Sequence[Tensor | float] = ()
    ) -> None:
        super().__init__()
        build_stem, hidden_channels = stem
        output_layers = [nn.Conv2d(hidden_channels, out_channels, 1) for _ in level_channels]
        for layer, bias in zip(output_layers, biases, strict=False):
            assert layer.bias is not None
            layer.bias.data[:] = bias
        self.levels = nn.ModuleList(
            nn.Sequential(build_stem(channels, hidden_channels), layer)
            for channels, layer in zip(level_channels, output_layers, strict=True)
        )

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        predictions = [level(x) for level, x in zip(self.levels, features, strict=True)]
        return torch.cat([x.permute(0, 2, 3, 1).flatten(1, 2) for x in predictions], 1)


class DetectionHead(Fusable):
    """Anchor-free detection from features at strides 8, 16 and 32.

    Bin i represents a distance of `first_bin` + i strides from the anchor point. With `first_bin=-1`, an anchor
    outside a tiny box can regress it. With `has_dual_heads` both heads are trained; `forward` runs `inference_head`.
    """

    def __init__(
        self,
        level_channels: Sequence[int],
        class_count: int,
        class_stem: Stem,
        box_stem: Stem = (build_double_conv, 64),
        *,
        has_dual_heads: bool = False,
        inference_head: HeadName = "one-to-many",
        box_loss: BoxLoss = "ciou",
        first_bin: int = 0,
        coefficients: PredictionBranch | None = None,
    ) -> None:
        super().__init__()
        self.inference_head = inference_head
        self.box_loss = box_loss
        self.first_bin = first_bin
        # The initial distributions peak at 2 strides, so that predictions overlap small objects from the first step.
        box_biases = [1 - 0.5 * (torch.arange(BIN_COUNT) + first_bin - 2).abs().repeat(4)] * len(STRIDES)
        class_biases = [
            math.log(PRIOR_OBJECT_COUNT / class_count / (PRIOR_IMAGE_SIDE_PX / stride) ** 2) for stride in STRIDES
        ]
        head_names = list(ANCHORS_PER_OBJECT) if has_dual_heads else [inference_head]
        self.boxes = nn.ModuleDict(
            {name: PredictionBranch(level_channels, box_stem, 4 * BIN_COUNT, box_biases) for name in head_names}
        )
        self.classes = nn.ModuleDict(
            {name: PredictionBranch(level_channels, class_stem, class_count, class_biases) for name in head_names}
        )
        self.coefficients = coefficients
        self.max_anchor_count: int | None = None  # if set, `forward` takes one image and decodes only its top anchors

    def forward(self, features: Sequence[Tensor]) -> dict[str, Tensor]:
        scores = self.classes[self.inference_head](features).float().sigmoid()
        top_indices = None
        if self.max_anchor_count is not None:
            # A small input has fewer anchors than max_anchor_count. The padding repeats anchor 0 with a score of 0.
            top = F.pad(scores[0].amax(1), (0, self.max_anchor_count), value=-1.0).topk(self.max_anchor_count)
            is_valid = top.values >= 0
            top_indices = top.indices * is_valid.to(top.indices.dtype)
            scores = scores.index_select(1, top_indices) * is_valid.float()[:, None]

        def select_top_anchors(values: Tensor, axis: int) -> Tensor:
            return values if top_indices is None else values.index_select(axis, top_indices)

        anchors = AnchorPoints(*(select_top_anchors(values, 0) for values in build_anchor_points(features)))
        bin_logits = select_top_anchors(self.boxes[self.inference_head](features), 1)
        outputs = {"boxes": self._decode_boxes(bin_logits, anchors), "scores": scores}
        if self.coefficients is not None:
            outputs["coefficients"] = select_top_anchors(self.coefficients(features), 1)
        return outputs

    def compute_loss(
        self, features: Sequence[Tensor], batch: Batch, prototypes: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Return the named loss terms, gains included. `prototypes` [B, K, h, w] enables the mask loss."""
        anchors = build_anchor_points(features)
        losses, assignment = self._compute_head_loss("one-to-many", features, anchors, batch)
        if self.coefficients is not None and prototypes is not None:
            losses["mask"] = MASK_GAIN * compute_mask_loss(self.coefficients(features), prototypes, assignment, batch)
        if "one-to-one" in self.boxes:
            one_to_one_losses, _ = self._compute_head_loss("one-to-one", [x.detach() for x in features], anchors, batch)
            losses["one_to_one"] = torch.stack(list(one_to_one_losses.values())).sum()
        return losses

    def fuse_layers(self) -> None:
        for name in set(self.boxes) - {self.inference_head}:
            del self.boxes[name]
            del self.classes[name]

    def _decode_boxes(self, bin_logits: Tensor, anchors: AnchorPoints) -> Tensor:
        bins = torch.arange(BIN_COUNT, device=bin_logits.device, dtype=torch.float32) + self.first_bin
        probabilities = bin_logits.float().unflatten(-1, (4, BIN_COUNT)).softmax(-1)
        distances = (probabilities * bins).sum(-1) * anchors.strides
        return torch.cat([anchors.centers - distances[..., :2], anchors.centers + distances[..., 2:]], -1)

    def _compute_head_loss(
        self, head_name: str, features: Sequence[Tensor], anchors: AnchorPoints, batch: Batch
    ) -> tuple[dict[str, Tensor], Assignment]:
        bin_logits = self.boxes[head_name](features)
        class_logits = self.classes[head_name](features).float()
        assignment = assign_anchors(
            anchors,
            self._decode_boxes(bin_logits.detach(), anchors),
            class_logits.detach(),
            batch.boxes,
            batch.classes,
            top_k=ANCHORS_PER_OBJECT[head_name],
            min_radius_px=STRIDES[0] * (0.75 if self.first_bin < 0 else 0.5),
        )
        assigned = AnchorPoints(anchors.centers[assignment.anchor_indices], anchors.strides[assignment.anchor_indices])
        bin_logits = gather_rows(bin_logits, assignment.anchor_indices).float()
        boxes = self._decode_boxes(bin_logits, assigned)
        true_boxes = batch.boxes[:, :, None]
        if self.box_loss == "mpdiou":
            ious = compute_mpdiou(boxes, true_boxes, batch.images.shape[3], batch.images.shape[2])
        else:
            ious = compute_ciou(boxes, true_boxes)
        distances_px = torch.cat([assigned.centers - true_boxes[..., :2], true_boxes[..., 2:] - assigned.centers], -1)
        bin_positions = distances_px / assigned.strides - self.first_bin
        distribution_losses = compute_distribution_loss(bin_logits.unflatten(-1, (4, BIN_COUNT)), bin_positions)
        losses = {
            "box": BOX_GAIN * compute_target_weighted_mean(1 - ious, assignment),
            "class": CLASS_GAIN * compute_class_loss(class_logits, assignment, batch),
            "distribution": DISTRIBUTION_GAIN * compute_target_weighted_mean(distribution_losses, assignment),
        }
        return losses, assignment


def build_anchor_points(features: Sequence[Tensor]) -> AnchorPoints:
    """Return the grid cell centers of feature maps [B, C, h, w] at `STRIDES`, in input pixels."""
    centers = []
    strides = []
    for level, stride in zip(features, STRIDES, strict=True):
        y, x = (torch.arange(side, device=level.device, dtype=torch.float32) for side in level.shape[2:])
        centers.append((torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).flatten(0, 1) + 0.5) * stride)
        strides.append(torch.full_like(centers[-1][:, :1], stride))
    return AnchorPoints(torch.cat(centers), torch.cat(strides))
