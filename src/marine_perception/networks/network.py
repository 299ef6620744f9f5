"""The interface that training and export require of every network."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from torch import Tensor, nn

from marine_perception.networks.batch import Batch
from marine_perception.networks.blocks import Fusable
from marine_perception.networks.detection_head import DetectionHead
from marine_perception.networks.scene_loss import SceneLoss

NetworkT = TypeVar("NetworkT", bound="Network")


class Network(nn.Module):
    """A module that takes [B, 3, H, W] RGB in 0..1, with H and W multiples of 32, and returns a subset of:

    boxes         [B, A, 4] left, top, right, bottom in pixels, for the anchor points at strides 8, 16 and 32
    scores        [B, A, C] class probabilities
    coefficients  [B, A, K] mask coefficients
    prototypes    [B, K, H/4, W/4]; a mask's logits are coefficients · prototypes, cropped to its box
    scene         [B, S, H/4, W/4] scene class logits
    foam          [B, 1, H/4, W/4] wake logits
    image         [B, 3, H, W] the dehazed image
    """

    # `registry.build_network` sets these. A class list is empty if the network has no such head.
    name: str
    object_classes: tuple[str, ...]
    scene_classes: tuple[str, ...]
    options: dict[str, Any]

    def compute_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return named float32 scalars to be summed, gains included. Each is a mean over the batch."""
        raise NotImplementedError

    @property
    def needs_suppression(self) -> bool:
        """Whether the network predicts several boxes per object, and so needs non-maximum suppression."""
        heads = [module for module in self.modules() if isinstance(module, DetectionHead)]
        return any(head.inference_head == "one-to-many" for head in heads)

    def set_scene_class_counts(self, pixel_counts: Sequence[float] | Tensor) -> None:
        """Weight the scene loss by each class's count of training pixels. The counts are not saved."""
        for module in self.modules():
            if isinstance(module, SceneLoss):
                module.set_class_counts(pixel_counts)

    def copy_for_inference(self: NetworkT) -> NetworkT:
        """Return a copy in evaluation mode, with batch norm and parallel branches fused and the unused head removed."""
        network = copy.deepcopy(self).eval()
        for module in reversed(list(network.modules())):
            if isinstance(module, Fusable):
                module.fuse_layers()
        return network.eval()


class FeaturePyramid(NamedTuple):
    """Feature maps [B, C, h, w]. Both lists end with the levels at strides 8, 16 and 32."""

    backbone: list[Tensor]
    neck: list[Tensor]


class Detector(Network):
    """A network whose heads take a feature pyramid, so that it can be a teacher or student in distillation."""

    def extract_features(self, images: Tensor) -> FeaturePyramid:
        """Run the backbone and the neck on `images` [B, 3, H, W]."""
        raise NotImplementedError

    def compute_pyramid_loss(self, pyramid: FeaturePyramid, batch: Batch) -> dict[str, Tensor]:
        """Return the terms of `compute_loss`, given the features of `batch.images`."""
        raise NotImplementedError

    def compute_loss(self, batch: Batch) -> dict[str, Tensor]:
        return self.compute_pyramid_loss(self.extract_features(batch.images), batch)
