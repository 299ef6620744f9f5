"""The training tasks of WSID's three stages. Each takes a batch of clear images and adds synthetic haze."""

import copy
from collections.abc import Iterable

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from marine_perception.networks.batch import Batch
from marine_perception.networks.imagenet import Pretrained
from marine_perception.networks.network import Network
from marine_perception.networks.wsid import (
    STUDENT_CHANNELS,
    TEACHER_CHANNELS,
    Dehazer,
    WsidTeacher,
    build_resnet_stages,
)
from marine_perception.training.dehazing_losses import (
    compute_alignment_loss,
    compute_contrast_loss,
    compute_haziness_loss,
    compute_ssim,
)
from marine_perception.training.haze import add_haze
from marine_perception.training.tasks import Frozen, TrainingTask

CLEAR_PROBABILITY = 0.1  # of an image without haze, from which the network learns the identity
MAX_HAZE_STRENGTH = 0.92
MAX_NOISE_STD = 0.008  # low, because frames are downscaled before dehazing, which removes most sensor noise
L1_GAIN = 0.8  # this and the next two are CoA's; see `networks.wsid`
SSIM_GAIN = 0.2
CONTRAST_GAIN = 0.05
ALIGNMENT_GAIN = 0.1
HAZINESS_GAIN = 0.1
REAL_IMAGE_SIDE_PX = 384
EMA_DECAY = 0.95
EMA_INTERVAL_STEPS = 20


class DehazeReconstructionTask(TrainingTask):
    """The teacher's stage: reconstruct the clear image under L1, SSIM and contrastive losses.

    `pretrained` selects the weights of the ResNet-18 whose features replace those of VGG-19 and CLIP.
    """

    network: Dehazer

    def __init__(self, network: Network, pretrained: Pretrained) -> None:
        super().__init__(network)
        self.judge = Frozen(build_resnet_stages(pretrained))  # the feature extractor; the name is a checkpoint key

    def compute_loss(self, batch: Batch) -> dict[str, Tensor]:
        hazy = add_synthetic_haze(batch)
        dehazed, _ = self.network.dehaze_images(hazy)
        return self._compute_reconstruction_loss(dehazed, batch.images, hazy)

    def _compute_reconstruction_loss(self, dehazed: Tensor, clear: Tensor, hazy: Tensor) -> dict[str, Tensor]:
        features = ([images, *self.judge.module(images)] for images in (dehazed, clear, hazy))
        return {
            "l1": L1_GAIN * F.l1_loss(dehazed, clear),
            "ssim": SSIM_GAIN * (1 - compute_ssim(dehazed, clear)),
            "contrast": CONTRAST_GAIN * compute_contrast_loss(*features),
        }


class DehazeDistillationTask(DehazeReconstructionTask):
    """MoC (model compression): the student also matches the teacher's encoder features, through trained adapters."""

    def __init__(self, network: Network, teacher: WsidTeacher, pretrained: Pretrained) -> None:
        super().__init__(network, pretrained)
        self.teacher = Frozen(teacher.encoder)
        channel_pairs = zip(TEACHER_CHANNELS, STUDENT_CHANNELS, strict=True)
        self.adapters = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in channel_pairs)

    def compute_loss(self, batch: Batch) -> dict[str, Tensor]:
        hazy = add_synthetic_haze(batch)
        dehazed, student_features = self.network.dehaze_images(hazy)
        teacher_features = [adapter(x) for adapter, x in zip(self.adapters, self.teacher.module(hazy), strict=True)]
        losses = self._compute_reconstruction_loss(dehazed, batch.images, hazy)
        return losses | {"alignment": ALIGNMENT_GAIN * compute_alignment_loss(student_features, teacher_features)}


class DehazeAdaptationTask(DehazeReconstructionTask):
    """BiA (bilevel adaptation): minimize haziness on real haze, staying close to a moving average of the student.

    Half of each batch is synthetic haze, because a few dozen real images are soon overfitted.
    """

    real_images: Tensor

    def __init__(self, network: Network, real_bgr_images: Iterable[NDArray[np.uint8]], pretrained: Pretrained) -> None:
        super().__init__(network, pretrained)
        self.average = Frozen(copy.deepcopy(network))
        size = (REAL_IMAGE_SIDE_PX, REAL_IMAGE_SIDE_PX)
        resized = np.stack([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in real_bgr_images])
        self.register_buffer("real_images", torch.from_numpy(resized).flip(3).permute(0, 3, 1, 2), persistent=False)

    def compute_loss(self, batch: Batch) -> dict[str, Tensor]:
        synthetic_count = (batch.images.shape[0] + 1) // 2
        clear = batch.images[:synthetic_count]
        hazy = add_synthetic_haze(batch)[:synthetic_count]
        real = self._sample_real_crops(clear)
        dehazed_synthetic, dehazed_real = self.network.dehaze_images(torch.cat([hazy, real]))[0].chunk(2)
        embeddings = (self.judge.module(images)[-1] for images in (dehazed_real, clear, hazy))
        return self._compute_reconstruction_loss(dehazed_synthetic, clear, hazy) | {
            "consistency": F.l1_loss(dehazed_real, self.average.module(real)["image"]),
            "haziness": HAZINESS_GAIN * compute_haziness_loss(*embeddings),
        }

    @torch.no_grad()
    def on_step_end(self, step: int) -> None:
        if step % EMA_INTERVAL_STEPS == 0:
            for average, current in zip(self.average.parameters(), self.network.parameters(), strict=True):
                average.lerp_(current, 1 - EMA_DECAY)

    def _sample_real_crops(self, reference: Tensor) -> Tensor:
        """Return randomly mirrored crops of random real images, with the shape and device of `reference`."""
        count = reference.shape[0]
        device = reference.device
        images = self.real_images[torch.randint(self.real_images.shape[0], (count,), device=device)] / 255
        extent = 0.6 + 0.4 * torch.rand(count, 1, 1, 2, device=device)
        center = (1 - extent) * (2 * torch.rand_like(extent) - 1)
        y, x = (torch.linspace(-1, 1, side, device=device) for side in reference.shape[2:])
        x_sign = torch.where(torch.rand(count, 1, 1, device=device) < 0.5, -1.0, 1.0)
        grid = torch.stack(torch.broadcast_tensors(x * x_sign, y[:, None]), -1) * extent + center
        return F.grid_sample(images, grid, align_corners=True)


def add_synthetic_haze(batch: Batch) -> Tensor:
    """Return `batch.images` with haze of a random strength from 0 to `MAX_HAZE_STRENGTH`."""
    uniform = torch.rand(batch.images.shape[0], device=batch.images.device)
    strength = MAX_HAZE_STRENGTH * ((uniform - CLEAR_PROBABILITY) / (1 - CLEAR_PROBABILITY)).clamp(min=0).sqrt()
    return add_haze(batch.images, batch.scene, strength, MAX_NOISE_STD)
