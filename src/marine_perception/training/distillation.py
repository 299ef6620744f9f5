"""Feature distillation, which speeds up the training of a detector from random initialization."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from marine_perception.errors import InputError
from marine_perception.networks.assignment import STRIDES
from marine_perception.networks.batch import Batch
from marine_perception.networks.network import Detector, FeaturePyramid, Network
from marine_perception.training.tasks import Frozen, SupervisedTask

DISTILLATION_GAIN = 2.0  # for each of the six feature maps
VARIANCE_EPSILON = 1e-3  # keeps an inactive channel of the teacher at zero


class FeatureDistillationTask(SupervisedTask):
    """Supervised training that also matches the teacher's backbone and neck, through 1×1 adapters."""

    network: Detector

    def __init__(self, network: Network, teacher: Network, has_standard_scene_classes: bool) -> None:
        if not isinstance(network, Detector) or not isinstance(teacher, Detector):
            raise InputError(f"--teacher: cannot distill {teacher.name} into {network.name}; both must be detectors")
        super().__init__(network, has_standard_scene_classes)
        self.teacher = Frozen(teacher.copy_for_inference())
        probe = torch.zeros(1, 3, 64, 64)
        with torch.no_grad():
            student_maps = _select_feature_maps(network.eval().extract_features(probe))
            teacher_maps = _select_feature_maps(teacher.eval().extract_features(probe))
        self.adapters = nn.ModuleList(
            nn.Conv2d(student_map.shape[1], teacher_map.shape[1], 1)
            for student_map, teacher_map in zip(student_maps, teacher_maps, strict=True)
        )

    def compute_augmented_loss(self, batch: Batch) -> dict[str, Tensor]:
        pyramid = self.network.extract_features(batch.images)
        student_maps = _select_feature_maps(pyramid)
        teacher_maps = _select_feature_maps(self.teacher.module.extract_features(batch.images))
        errors = [
            compute_correlation_loss(adapter(student_map), teacher_map)
            for adapter, student_map, teacher_map in zip(self.adapters, student_maps, teacher_maps, strict=True)
        ]
        losses = self.network.compute_pyramid_loss(pyramid, batch)
        return losses | {"imitation": DISTILLATION_GAIN * torch.stack(errors).sum()}


def compute_correlation_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """Return 1 − Pearson's correlation of two feature maps [B, C, h, w] over the batch, averaged over channels."""
    student, teacher = (
        F.batch_norm(x.float(), None, None, training=True, eps=VARIANCE_EPSILON) for x in (student, teacher)
    )
    return F.mse_loss(student, teacher) / 2


def _select_feature_maps(pyramid: FeaturePyramid) -> list[Tensor]:
    return [*pyramid.backbone[-len(STRIDES) :], *pyramid.neck]
