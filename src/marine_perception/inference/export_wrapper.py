"""Wrap a PyTorch network in the input and output format of the backends. The ONNX graph is traced from this."""

import torch
from torch import Tensor, nn

from marine_perception.networks.detection_head import DetectionHead
from marine_perception.networks.network import Network

MAX_ANCHOR_COUNT = 300
MAX_ANCHOR_COUNT_BEFORE_NMS = 1000  # a head that needs suppression predicts an object at several anchor points
PER_ANCHOR_OUTPUTS = ("boxes", "scores", "coefficients")


class ExportWrapper(nn.Module):
    """Maps [1, H, W, 3] uint8 RGB to float32 outputs: dense maps channels-last, and the top-scoring anchor points."""

    def __init__(self, network: Network, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.network = network.copy_for_inference().to(dtype)
        self.dtype = dtype
        for module in self.network.modules():
            if isinstance(module, DetectionHead):
                module.max_anchor_count = MAX_ANCHOR_COUNT_BEFORE_NMS if network.needs_suppression else MAX_ANCHOR_COUNT
        self.eval()

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        outputs = self.network(pixels.to(self.dtype).permute(0, 3, 1, 2) * (1 / 255))
        return {
            name: (output if name in PER_ANCHOR_OUTPUTS else output.permute(0, 2, 3, 1)).float()
            for name, output in outputs.items()
        }
