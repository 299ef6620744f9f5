"""ImageNet backbones from timm."""

from itertools import pairwise
from pathlib import Path

import timm
from timm.layers import BatchNormAct2d
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from marine_perception.errors import InputError

Pretrained = bool | str | Path  # True downloads the weights; a path names a safetensors file that contains them


def create_imagenet_model(name: str, pretrained: Pretrained) -> nn.Module:
    """Return the timm model `name` without its classifier."""
    if isinstance(pretrained, bool):
        return timm.create_model(name, pretrained=pretrained, num_classes=0)
    if not Path(pretrained).is_file():
        raise InputError(f"{pretrained}: the weights file of {name} does not exist")
    return timm.create_model(name, pretrained=True, num_classes=0, pretrained_cfg_overlay={"file": str(pretrained)})


def fuse_batch_norms(model: nn.Module) -> None:
    """Fuse each of timm's `BatchNormAct2d` layers into the preceding convolution in place, keeping its activation."""
    for parent in list(model.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, BatchNormAct2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, norm.act)
