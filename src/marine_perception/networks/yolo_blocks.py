"""The blocks that RT-FogNet and Shipwake-YOLO share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from marine_perception.networks.blocks import Conv, upsample_2x


class LayerAggregation(nn.Module):
    """The structure of C2f, ELAN and SPPF: a 1×1 convolution of the concatenated outputs of a chain of units.

    Each unit outputs `unit_channels`. With `is_split`, `input_layer` outputs twice as many, and the chain starts
    from their second half.
    """

    def __init__(
        self, input_layer: nn.Module, units: Sequence[nn.Module], unit_channels: int, out_channels: int, is_split: bool
    ) -> None:
        super().__init__()
        self.first = input_layer
        self.units = nn.ModuleList(units)
        self.is_split = is_split
        map_count = len(units) + (2 if is_split else 1)
        self.merge = Conv(map_count * unit_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        feature_maps = [x]
        if self.is_split:
            x = x[:, x.shape[1] // 2 :]
        for unit in self.units:
            x = unit(x)
            feature_maps.append(x)
        return self.merge(torch.cat(feature_maps, 1))


class ConcatMerge(nn.Module):
    """Concatenation of an upsampled coarse feature map and a fine one."""

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return torch.cat([upsample_2x(coarse), fine], 1)


class PathAggregation(nn.Module):
    """The PAN neck: T = block(up B5, B4); P3 = block(up T, B3); P4 = block(down P3, T); P5 = block(down P4, B5)."""

    def __init__(
        self, blocks: Sequence[nn.Module], downsamplers: Sequence[nn.Module], mergers: Sequence[nn.Module]
    ) -> None:
        super().__init__()
        self.top, self.out8, self.out16, self.out32 = blocks
        self.down8, self.down16 = downsamplers
        self.join16, self.join8 = mergers

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        features8, features16, features32 = features
        top_down16 = self.top(self.join16(features32, features16))
        output8 = self.out8(self.join8(top_down16, features8))
        output16 = self.out16(torch.cat([self.down8(output8), top_down16], 1))
        output32 = self.out32(torch.cat([self.down16(output16), features32], 1))
        return [output8, output16, output32]


def build_sppf(input_layer: nn.Module, hidden_channels: int, out_channels: int) -> LayerAggregation:
    """Return SPPF or SPPELAN: `input_layer`, then three chained 5×5 max-pools."""
    pools = [nn.MaxPool2d(5, 1, 2) for _ in range(3)]
    return LayerAggregation(input_layer, pools, hidden_channels, out_channels, is_split=False)
