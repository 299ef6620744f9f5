"""Device selection, and adaptations for training on a CPU."""

import os

import torch
from torch import Tensor, nn

_EARLY_BACKBONE_STAGES = ("trunk.stages.0", "trunk.stages.1")


def select_device() -> tuple[torch.device, torch.dtype]:
    """Return the fastest device and its dtype: bfloat16 if native, else float32, which is faster than emulation."""
    if torch.cuda.is_available():
        return torch.device("cuda"), torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float32
    return torch.device("cpu"), torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def get_memory_size() -> int:
    """Return the host's physical memory in bytes."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def freeze_early_stages(network: nn.Module) -> None:
    """Freeze the two highest-resolution stages of an ImageNet backbone, which dominate the cost of a CPU step."""
    for name, module in network.named_modules():
        if name in _EARLY_BACKBONE_STAGES:
            module.requires_grad_(False).eval()


def use_float32_depthwise_convs(network: nn.Module) -> None:
    """Exempt depthwise kernels larger than 3×3 from CPU autocast: oneDNN has no fast bfloat16 gradient for them."""
    for module in network.modules():
        if type(module) is nn.Conv2d and module.groups > 1 and module.kernel_size[0] > 3:
            module.__class__ = _Float32Conv


class _Float32Conv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.float()).to(x.dtype)
