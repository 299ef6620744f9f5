"""Scene masks from a linear classifier on DINOv2's patch features, fitted to sparse labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import Dinov2Model

from marine_perception.classes import SceneClass
from marine_perception.datasets.sample import Sample
from marine_perception.training.hardware import select_device
from marine_perception.training.labeling.constraints import (
    apply_label_constraints,
    compute_allowed_classes,
    get_scene_class,
    unpack_class_bits,
)
from marine_perception.training.labeling.preprocessing import normalize_image

DINO_HUB_NAME = "facebook/dinov2-small"
PATCH_SIDE_PX = 14
PATCH_COUNT = 640  # approximate, per image
HIDDEN_SIZE = 384
FEATURE_LAYERS = (8, 12)  # the middle layer encodes texture, and the last one semantics
MAX_PATCHES_PER_CLASS_SET = 16  # per image
MIN_PATCH_COVERAGE = 25  # out of 255: a patch allows a class if more of its area does
AREA_WEIGHT = 0.5  # total weight of the patches from masks and boxes, relative to that of the points
MIN_POINT_COUNT = 50  # per class; fewer labels get proportionally less weight against the initial classifier
MIN_AREA_PATCH_COUNT = 2000  # likewise
REGULARIZATION_WEIGHT = 2e-2  # of the squared distance to the initial classifier
UPSAMPLING_FACTOR = 7
NEIGHBORHOOD_RADIUS = 3  # in patches


class LabeledPatches(NamedTuple):
    """N patches with F features each, and the classes that the labels allow for them."""

    features: Tensor  # [N, F]
    allowed: Tensor  # [N, classes] bool
    is_point: Tensor  # [N] bool


class PatchFeatureExtractor:
    """DINOv2-small, loaded from `weights_directory`."""

    def __init__(self, weights_directory: Path) -> None:
        self._device, self._dtype = select_device()
        self._model = Dinov2Model.from_pretrained(weights_directory, dtype=self._dtype).to(self._device).eval()

    @torch.inference_mode()
    def extract_features(self, image: NDArray[np.uint8]) -> Tensor:
        """Return [rows, columns, F] for a BGR image: the outputs of `FEATURE_LAYERS`, then a constant 1."""
        aspect_ratio = image.shape[1] / image.shape[0]
        row_count = max(round((PATCH_COUNT / aspect_ratio) ** 0.5), 1)
        column_count = max(round((PATCH_COUNT * aspect_ratio) ** 0.5), 1)
        size = (column_count * PATCH_SIDE_PX, row_count * PATCH_SIDE_PX)
        resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.uint8)
        outputs = self._model(normalize_image(resized, self._device, self._dtype), output_hidden_states=True)
        layers = [
            torch.layer_norm(outputs.hidden_states[index][0, 1:].float(), [HIDDEN_SIZE]) for index in FEATURE_LAYERS
        ]
        return torch.cat([*layers, torch.ones_like(layers[0][:, :1])], dim=1).reshape(row_count, column_count, -1).cpu()


def sample_labeled_patches(sample: Sample, features: Tensor) -> LabeledPatches:
    """Return, from `features` [rows, columns, F], the patch of every point and a few per set of allowed classes.

    The limit keeps large labeled areas from dominating the points.
    """
    row_count, column_count, _ = features.shape
    planes = cv2.split(unpack_class_bits(compute_allowed_classes(sample)) * 255)
    coverage = [cv2.resize(plane, (column_count, row_count), interpolation=cv2.INTER_AREA) for plane in planes]
    allowed = (np.stack(coverage, -1) > MIN_PATCH_COVERAGE).reshape(-1, len(SceneClass))
    shuffled_indices = np.random.default_rng(0).permutation(len(allowed))
    area_indices = [
        index
        for class_set in np.unique(allowed[~allowed.all(axis=1)], axis=0)
        for index in shuffled_indices[(allowed[shuffled_indices] == class_set).all(axis=1)][:MAX_PATCHES_PER_CLASS_SET]
    ]
    point_indices = []
    for x, y, _ in sample.points:
        row = min(int(y / sample.height * row_count), row_count - 1)
        column = min(int(x / sample.width * column_count), column_count - 1)
        point_indices.append(row * column_count + column)
    point_classes = np.eye(len(SceneClass), dtype=bool)[[get_scene_class(label) for _, _, label in sample.points]]
    return LabeledPatches(
        features.flatten(0, 1)[area_indices + point_indices].clone(),
        torch.from_numpy(np.concatenate([allowed[area_indices], point_classes])),
        torch.arange(len(area_indices) + len(point_indices)) >= len(area_indices),
    )


def fit_classifier(patches: Sequence[LabeledPatches], initial_weights: Tensor) -> Tensor:
    """Return weights [F, classes] that maximize the probability of the allowed classes, near `initial_weights`."""
    features, allowed, is_point = (torch.cat(tensors) for tensors in zip(*patches, strict=True))
    point_counts = allowed[is_point].sum(dim=0).clamp(min=MIN_POINT_COUNT)
    patch_weights = torch.full((len(features),), AREA_WEIGHT / max(int((~is_point).sum()), MIN_AREA_PATCH_COUNT))
    patch_weights[is_point] = (allowed[is_point] / point_counts).sum(dim=1) / len(SceneClass)
    classifier = initial_weights.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([classifier], max_iter=150, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        log_probabilities = (features @ classifier).log_softmax(dim=1)
        log_likelihoods = log_probabilities.masked_fill(~allowed, -torch.inf).logsumexp(dim=1)
        loss = REGULARIZATION_WEIGHT * (classifier - initial_weights).square().sum() - patch_weights @ log_likelihoods
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return classifier.detach()


def upsample_scene_mask(image: NDArray[np.uint8], logits: Tensor, allowed: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Convert patch `logits` [rows, columns, classes] to a mask [H, W] that follows the image's edges and `allowed`."""
    patch_probabilities = logits.softmax(dim=-1).numpy()
    patch_height_px = len(image) // len(patch_probabilities)
    return apply_label_constraints(image, _upsample_bilateral(image, patch_probabilities), allowed, patch_height_px)


def _upsample_bilateral(image: NDArray[np.uint8], probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
    """Apply joint bilateral upsampling: each pixel averages the nearby patches, weighted by color similarity."""
    row_count, column_count, _ = probabilities.shape
    factor = UPSAMPLING_FACTOR
    radius = NEIGHBORHOOD_RADIUS
    lab_image = cv2.cvtColor(image, cv2.COLOR_BGR2Lab).astype(np.float32)
    guide = cv2.resize(lab_image, (column_count * factor, row_count * factor), interpolation=cv2.INTER_AREA)
    pixels = torch.from_numpy(guide).reshape(row_count, factor, column_count, factor, 3).transpose(1, 2).flatten(2, 3)
    patches = np.concatenate([pixels.median(dim=2).values.numpy(), probabilities], axis=-1)  # color, then classes
    padded = torch.from_numpy(np.pad(patches, ((radius, radius), (radius, radius), (0, 0)), "edge"))
    neighbors = padded.unfold(0, 2 * radius + 1, 1).unfold(1, 2 * radius + 1, 1).flatten(3).transpose(2, 3)
    pixel_offsets = (torch.arange(factor) + 0.5) / factor - 0.5
    patch_offsets = torch.arange(-radius, radius + 1.0)
    distances = torch.cdist(
        torch.cartesian_prod(pixel_offsets, pixel_offsets), torch.cartesian_prod(patch_offsets, patch_offsets)
    )
    contrast = pixels.std(dim=(0, 1, 2)).norm().clamp(min=5)
    affinities = -distances.square() / 8 - torch.cdist(pixels, neighbors[..., :3]) / (0.12 * contrast)
    averaged = affinities.softmax(dim=-1) @ neighbors[..., 3:]
    upsampled = averaged.unflatten(2, (factor, factor)).transpose(1, 2).reshape(*guide.shape[:2], -1).numpy()
    return cv2.resize(cv2.GaussianBlur(upsampled, (0, 0), 1), image.shape[1::-1]).astype(np.float32, copy=False)
