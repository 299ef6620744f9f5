"""Random illumination, weather and sensor effects, applied on the training device without host synchronization."""

import torch
from torch import Tensor
from torch.nn import functional as F

from marine_perception.classes import SceneClass
from marine_perception.networks.batch import LABEL_STRIDE, Batch
from marine_perception.training.haze import add_haze, generate_sensor_noise

GLITTER_PROBABILITY = 0.15
HAZE_PROBABILITY = 0.17
CONTRAST_STRETCH_PROBABILITY = 0.3  # of a hazy image, as after a dehazer or a camera's automatic contrast
DUSK_PROBABILITY = 0.1
BLUR_PROBABILITY = 0.2
NOISE_PROBABILITY = 0.25
GRAYSCALE_PROBABILITY = 0.03
LARGE_HUE_SHIFT_PROBABILITY = 0.15
NIGHT_PROBABILITY = 0.06
THERMAL_PROBABILITY = 0.04


class _RandomSampler:
    """Independent random values for each image of a batch, of shape [B, channels, 1, 1]."""

    def __init__(self, images: Tensor) -> None:
        self._batch_size = len(images)
        self._device = images.device

    def sample_uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(self._batch_size, channels, 1, 1, device=self._device)

    def sample_flags(self, probability: float) -> Tensor:
        return self.sample_uniform(0, 1) < probability

    def sample_sparse(self, probability: float, low: float, high: float) -> Tensor:
        """Return a uniform value with `probability`, and otherwise 0."""
        return torch.where(self.sample_flags(probability), self.sample_uniform(low, high), 0.0)


def apply_photometric_augmentation(batch: Batch, has_standard_scene_classes: bool) -> Batch:
    """Return `batch` with altered images and the same labels.

    Sun glitter is added only with `has_standard_scene_classes`, because it needs the index of the water class.
    """
    sampler = _RandomSampler(batch.images)
    images = batch.images
    if has_standard_scene_classes:
        images = images + _generate_glitter(batch.scene, sampler)
    images = _jitter_colors(images.clamp(0, 1), sampler)
    images = _blur_or_sharpen(images, sampler)
    is_hazy = sampler.sample_flags(HAZE_PROBABILITY)
    haze_strength = torch.where(is_hazy, 1 - sampler.sample_uniform(0.28, 0.85).square(), 0.0)
    images = add_haze(images, batch.scene, haze_strength.flatten(), max_noise_std=0.015)
    images = _jitter_exposure(images, is_hazy, sampler)
    return batch._replace(images=_simulate_night_cameras(images, is_hazy, sampler))


def _generate_glitter(scene: Tensor, sampler: _RandomSampler) -> Tensor:
    """Return [B, 1, H, W] short bright dashes, clustered in patches of the water."""
    batch_size, row_count, column_count = scene.shape
    coarse_patches = torch.rand(batch_size, 1, 3, 6, device=scene.device) ** 4
    patches = F.interpolate(coarse_patches, (row_count, column_count), mode="bilinear")
    density = torch.where(scene[:, None] == int(SceneClass.WATER), patches, 0.0)
    density = density * sampler.sample_sparse(GLITTER_PROBABILITY, 0, 0.3)
    density = F.interpolate(density.float(), scale_factor=LABEL_STRIDE // 2)
    highlights = (1 - torch.rand_like(density) / density.clamp(min=1e-9)).clamp(min=0)
    dashes = F.avg_pool2d(F.interpolate(highlights, scale_factor=2, mode="bilinear"), (1, 3), 1, (0, 1))
    return dashes * sampler.sample_uniform(0.5, 2.0)


def _jitter_colors(images: Tensor, sampler: _RandomSampler) -> Tensor:
    """Rotate the hue about the gray axis, and change the saturation and gamma."""
    gray = images.mean(dim=1, keepdim=True)
    chroma = images - gray
    hue_shift_rad = sampler.sample_uniform(-0.25, 0.25)
    hue_shift_rad = torch.where(sampler.sample_flags(LARGE_HUE_SHIFT_PROBABILITY), 4 * hue_shift_rad, hue_shift_rad)
    saturation = sampler.sample_uniform(0.5, 1.35)
    saturation = torch.where(sampler.sample_flags(GRAYSCALE_PROBABILITY), 0.0, saturation)
    quadrature = (chroma.roll(1, 1) - chroma.roll(-1, 1)) * (saturation * hue_shift_rad.sin() / 3**0.5)
    images = (gray + chroma * (saturation * hue_shift_rad.cos()) + quadrature).clamp(1e-4, 1)
    return images ** sampler.sample_uniform(-0.35, 0.35).exp()


def _blur_or_sharpen(images: Tensor, sampler: _RandomSampler) -> Tensor:
    blur_weight = sampler.sample_sparse(BLUR_PROBABILITY, -0.7, 1)  # a negative weight sharpens, as many cameras do
    padded = F.pad(images, (1, 1, 1, 1), "replicate")
    row_sums = padded[:, :, :-2] + padded[:, :, 1:-1] + padded[:, :, 2:]
    return images.lerp((row_sums[..., :-2] + row_sums[..., 1:-1] + row_sums[..., 2:]) / 9, blur_weight)


def _jitter_exposure(images: Tensor, is_hazy: Tensor, sampler: _RandomSampler) -> Tensor:
    """Change the contrast, gain and white balance, and add dusk and noise to images without haze."""
    mean = images.mean(dim=(2, 3), keepdim=True)
    is_stretched = is_hazy & sampler.sample_flags(CONTRAST_STRETCH_PROBABILITY)
    std = images[..., ::8, ::8].std(dim=(1, 2, 3), keepdim=True).clamp(min=0.02)
    stretch_contrast = (sampler.sample_uniform(0.08, 0.2) / std).clamp(min=1)
    contrast = torch.where(is_stretched, stretch_contrast, sampler.sample_uniform(0.75, 1.2))
    is_dusk = sampler.sample_flags(DUSK_PROBABILITY) & ~is_hazy
    gain = sampler.sample_uniform(0.75, 1.15) * torch.where(is_dusk, 1 - sampler.sample_uniform(0.4, 0.75), 1.0)
    color_cast = sampler.sample_uniform(-0.06, 0.06, channels=3)
    gain = gain * (1 + torch.where(is_dusk, 3 * color_cast, color_cast))
    target_mean = torch.where(is_stretched, mean.lerp(sampler.sample_uniform(0.35, 0.6), 0.7), mean)
    offset = target_mean - mean * contrast
    noise_std = torch.where(is_hazy, 0.0, sampler.sample_sparse(NOISE_PROBABILITY, 0, 0.025))
    images = (offset * gain).addcmul(images, contrast * gain)
    return images.addcmul(generate_sensor_noise(images), noise_std).clamp(0, 1)


def _simulate_night_cameras(images: Tensor, is_hazy: Tensor, sampler: _RandomSampler) -> Tensor:
    """Darken some images and add the coarse noise of high gain; make others thermal-like: gray, and often inverted."""
    is_night = sampler.sample_flags(NIGHT_PROBABILITY) & ~is_hazy
    is_thermal = sampler.sample_flags(THERMAL_PROBABILITY) & ~is_night
    gray = images.mean(dim=1, keepdim=True)
    thermal = torch.where(sampler.sample_flags(0.5), 1 - gray, gray)
    brightness = gray.mean(dim=(2, 3), keepdim=True).clamp(min=0.01)
    night = images * (sampler.sample_uniform(0.08, 0.25) / brightness).clamp(max=1)
    coarse_noise = F.interpolate(generate_sensor_noise(images[..., ::2, ::2]), scale_factor=2, mode="bilinear")
    night_noise_std = sampler.sample_uniform(0.003, 0.03)
    noise_std = torch.where(is_night, night_noise_std, torch.where(is_thermal, 0.5 * night_noise_std, 0.0))
    # lerp keeps the channels-last layout of `images`, which torch.where would take from its condition.
    images = images.lerp(thermal.expand_as(images), is_thermal.float()).lerp(night, is_night.float())
    return images.addcmul(coarse_noise, noise_std).clamp(0, 1)
