"""The U-Nets of WSID, RT-FogNet's dehazing module. Their losses are in `training.dehazing`.

WSID is the method of "CoA: Towards Real Image Dehazing via Compression-and-Adaptation" (CVPR 2025,
github.com/fyxnl/COA). The RT-FogNet paper gives no layer sizes or loss weights. Those, and the order of the blocks,
were read from the copy of CoA in the RT-FogNet repository (github.com/Object-Detection-01/RT-FogNet, GPL-3.0 and
AGPL-3.0) and summarized in prose. This module implements that summary; it contains no code or weights from either.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marine_perception.networks.blocks import Normalize, Stages, resize_bilinear
from marine_perception.networks.imagenet import Pretrained, create_imagenet_model
from marine_perception.networks.network import Network

RESNET_NAME = "resnet18.a1_in1k"
RESNET_CHANNELS = (64, 64, 128, 256)  # at strides 2, 4, 8 and 16, as are the next two
STUDENT_CHANNELS = (16, 32, 64, 128)
TEACHER_CHANNELS = (32, 64, 128, 256)
TEACHER_BOTTLENECK_BLOCK_COUNT = 18
RESIDUAL_SCALE = 0.1
CLIP_MEAN = (0.481, 0.458, 0.408)
CLIP_STD = (0.269, 0.261, 0.276)


class ScaledResidualBlock(nn.Sequential):
    """x + RESIDUAL_SCALE · conv(PReLU(conv(x)))."""

    def __init__(self, channels: int) -> None:
        super().__init__(nn.Conv2d(channels, channels, 3, 1, 1), nn.PReLU(), nn.Conv2d(channels, channels, 3, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + RESIDUAL_SCALE * super().forward(x)


class ResidualDenseBlock(nn.Module):
    """Four densely connected 3×3 convolutions, reduced by a 1×1 and added to the input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(count * channels, channels, 3, 1, 1, bias=False) for count in range(1, 5))
        self.merge = nn.Conv2d(5 * channels, channels, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        concatenated = x
        for layer in self.layers:
            concatenated = torch.cat([concatenated, F.relu(layer(concatenated))], 1)
        return x + self.merge(concatenated)


class BackProjectionBlock(nn.Module):
    """Back-projection of half of the channels against the features of previous levels; a dense block on the rest."""

    def __init__(self, channels: int, previous_level_count: int, is_encoder: bool) -> None:
        super().__init__()
        half = channels // 2
        fine_channels = [half >> (step + 1) if is_encoder else half << step for step in range(previous_level_count)]
        downsamplers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(count, 2 * count, 4, 2, 1), nn.PReLU()) for count in fine_channels
        )
        upsamplers = nn.ModuleList(
            nn.Sequential(nn.ConvTranspose2d(2 * count, count, 4, 2, 1), nn.PReLU()) for count in fine_channels
        )
        self.away = upsamplers if is_encoder else downsamplers  # resample towards the previous levels
        self.back = downsamplers if is_encoder else upsamplers
        self.dense = ResidualDenseBlock(half)

    def forward(self, x: Tensor, previous_features: list[Tensor]) -> Tensor:
        """Return the refined `x`, and append this level's features to `previous_features`, which is oldest first."""
        projected, dense_input = x.chunk(2, 1)
        for index, reference in enumerate(previous_features):
            steps = range(len(previous_features) - index)
            resampled = projected
            for step in steps:
                resampled = self.away[step](resampled)
            error = resampled - reference
            for step in reversed(steps):
                error = self.back[step](error)
            projected = projected + error
        previous_features.append(projected)
        return torch.cat([projected, self.dense(dense_input)], 1)


class Decoder(nn.Module):
    """The decoder from stride 16 to an RGB residual at stride 1, which is initialized to zero."""

    def __init__(self, in_channels: int, blocks_per_level: int) -> None:
        super().__init__()
        level_channels = [in_channels >> level for level in range(1, 5)]
        self.narrow = nn.ModuleList(nn.Conv2d(2 * channels, channels, 1) for channels in level_channels)
        self.refine = nn.ModuleList(
            nn.Sequential(*(ScaledResidualBlock(channels) for _ in range(blocks_per_level)))
            for channels in level_channels
        )
        self.mix = nn.ModuleList(
            BackProjectionBlock(channels, level + 1, is_encoder=False) for level, channels in enumerate(level_channels)
        )
        self.colour = _build_reflect_conv(level_channels[-1], 3, 3)
        for parameter in self.colour.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor, skips: Sequence[Tensor | None]) -> Tensor:
        """Decode `x` with the skip connections at strides 1 to 8. The upsampled input replaces a skip that is None."""
        previous_features = [x.chunk(2, 1)[0]]
        for reduce, refine, project, skip in zip(self.narrow, self.refine, self.mix, reversed(skips), strict=True):
            upsampled = resize_bilinear(reduce(x), [2 * side for side in x.shape[2:]])
            skip = upsampled if skip is None else skip
            x = project(refine(upsampled + skip) + skip, previous_features)
        return self.colour(x)


def _build_reflect_conv(in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, padding_mode="reflect")


def build_resnet_stages(pretrained: Pretrained) -> Stages:
    """Return the stages of ResNet-18 at strides 2 to 16, which take RGB in 0..1."""
    model: Any = create_imagenet_model(RESNET_NAME, pretrained)
    stem = [Normalize(), model.conv1, model.bn1, model.act1]
    return Stages(stem, [model.maxpool, model.layer1], [model.layer2], [model.layer3])


class Dehazer(Network):
    """A network that predicts a residual to the hazy image, so that training starts from the identity."""

    def dehaze_images(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the unclamped dehazed `images` [B, 3, H, W], and the encoder's features at strides 2 to 16."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return {"image": self.dehaze_images(images)[0].clamp(0, 1)}


class WsidStudent(Dehazer):
    """The deployed dehazer."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(Normalize(CLIP_MEAN, CLIP_STD), _build_reflect_conv(3, STUDENT_CHANNELS[0] // 2, 11))
        self.down = nn.ModuleList(_build_reflect_conv(channels // 2, channels, 3, 2) for channels in STUDENT_CHANNELS)
        self.mix = nn.ModuleList(
            BackProjectionBlock(channels, level + 1, is_encoder=True) for level, channels in enumerate(STUDENT_CHANNELS)
        )
        self.refine = nn.ModuleList(ScaledResidualBlock(channels // 2) for channels in STUDENT_CHANNELS)
        self.bottom = ScaledResidualBlock(STUDENT_CHANNELS[-1])
        self.decoder = Decoder(STUDENT_CHANNELS[-1], blocks_per_level=1)

    def dehaze_images(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        x = self.stem(images)
        previous_features = [x.chunk(2, 1)[0]]
        skips = []
        for refine, downsample, project in zip(self.refine, self.down, self.mix, strict=True):
            skips.append(x + refine(x))
            x = project(downsample(skips[-1]), previous_features)
        return images + self.decoder(x + self.bottom(2 * x), skips), [*skips[1:], x]


class TeacherEncoder(nn.Module):
    """ResNet-18, which replaces the paper's Res2Net-101, with a 1×1 projection on each level."""

    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__()
        self.trunk = build_resnet_stages(pretrained)
        self.reduce = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(RESNET_CHANNELS, TEACHER_CHANNELS, strict=True))

    def forward(self, images: Tensor) -> list[Tensor]:
        return [reduce(x) for reduce, x in zip(self.reduce, self.trunk(images), strict=True)]


class WsidTeacher(Dehazer):
    """The large dehazer from which `WsidStudent` is distilled."""

    def __init__(self, pretrained: Pretrained = False) -> None:
        super().__init__()
        self.encoder = TeacherEncoder(pretrained)
        self.bottom = nn.Sequential(
            *(ScaledResidualBlock(TEACHER_CHANNELS[-1]) for _ in range(TEACHER_BOTTLENECK_BLOCK_COUNT))
        )
        self.decoder = Decoder(TEACHER_CHANNELS[-1], blocks_per_level=3)

    def dehaze_images(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        features = self.encoder(images)
        return images + self.decoder(self.bottom(features[-1]), [None, *features[:-1]]), features
