"""Measure the accuracy that a model directory loses at a reduced precision."""

import math
from pathlib import Path

import numpy as np

from marine_perception.datasets.dataset import Dataset
from marine_perception.errors import InputError
from marine_perception.evaluation.evaluate import score_vision
from marine_perception.evaluation.metrics import ALL, BOX_AP, MASK_AP, POINT_ACCURACY, SCENE_IOU, WATER_IOU, Scores
from marine_perception.inference.model_directory import read_manifest
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.pipeline import VisionPipeline
from marine_perception.vision.stages import DEHAZER, Stage, get_stages_for_network

MAX_ACCURACY_DROP = 0.01
AGREEMENT = "agreement with fp32"
DEHAZED_IMAGE_COUNT = 24
METRICS_BY_HEAD = ((BOX_AP,), (MASK_AP,), (WATER_IOU, POINT_ACCURACY, SCENE_IOU), (AGREEMENT,))


class PrecisionEvaluator:
    """Score a model directory's current files on the CPU. The first measurement must be of the FP32 model."""

    def __init__(self, directory: Path, val_dataset: Dataset) -> None:
        self._network = read_manifest(directory).network
        self._val_dataset = val_dataset
        profile, self._stages = get_stages_for_network(self._network)
        self._parameters = VisionParameters(
            profile=profile, backend="openvino", models_directory=str(directory), dehaze="always"
        )
        self._fp32_images: list[np.ndarray] = []

    def measure_scores(self) -> tuple[str, Scores]:
        """Return the precision that ran, and its scores."""
        if self._network == DEHAZER:
            scores, vision = self._measure_dehazing_agreement()
        else:
            scores, vision = score_vision(self._parameters, self._val_dataset, self._stages)
        if not scores:
            raise InputError(f"the val split has no labels that {self._network} can be scored on")
        return next(iter(vision.models.values())).backend.precision, scores

    def _measure_dehazing_agreement(self) -> tuple[Scores, VisionPipeline]:
        """Score one minus the mean absolute difference from the FP32 model's output, as a fraction of 255."""
        vision = VisionPipeline(self._parameters, Stage.VISIBILITY)
        samples = self._val_dataset.samples
        samples = samples[:: math.ceil(len(samples) / DEHAZED_IMAGE_COUNT)]
        images = [vision.dehaze_frame(sample.read_image() // 2 + 100, 0.0)[0] for sample in samples]
        self._fp32_images = self._fp32_images or images
        errors = [
            np.abs(image.astype(np.int16) - reference).mean()
            for image, reference in zip(images, self._fp32_images, strict=True)
        ]
        return {AGREEMENT: {ALL: 1 - float(np.mean(errors)) / 255}}, vision


def compute_accuracy_drop(fp32_scores: Scores, reduced_scores: Scores) -> float:
    """Return the largest drop of any head. A head's metrics are averaged, since a metric of few objects is noisy.

    Box AP counts per image directory, so that many close ships do not hide a drop on distant boats.
    """
    head_drops = []
    for head_metrics in METRICS_BY_HEAD:
        drops = []
        for metric, scores in fp32_scores.items():
            if metric.endswith(head_metrics):
                is_per_directory = metric.endswith(BOX_AP) and len(scores) > 1
                keys = scores.keys() - {ALL} if is_per_directory else {ALL}
                drops += [scores[key] - reduced_scores[metric][key] for key in keys]
        if drops:
            head_drops.append(float(np.mean(drops)))
    return max(head_drops)
