from pathlib import Path

import numpy as np
import pytest
import torch

from marine_perception.classes import SceneClass
from marine_perception.datasets.sample import LabeledObject, Sample
from marine_perception.errors import InputError
from marine_perception.inference.model_directory import BUNDLED_MODELS_DIRECTORY
from marine_perception.inference.self_test import create_test_image
from marine_perception.training.hub import locate_weights
from marine_perception.training.labeling.constraints import compute_allowed_classes
from marine_perception.training.labeling.dino_labeler import LabeledPatches, fit_classifier, upsample_scene_mask
from marine_perception.training.labeling.model_labeler import ModelLabeler
from marine_perception.training.labeling.sam_labeler import plan_crops


def create_logits(*class_rows):
    return 8 * torch.eye(len(SceneClass))[torch.tensor(class_rows)]


def test_upsample_scene_mask_labels_override_prediction():
    hull = np.array([[10, 10], [40, 10], [40, 30], [10, 30]], np.float32)
    ship = LabeledObject("ferry", (10, 10, 30, 20), (hull,))
    sample = Sample(Path("a.png"), "a.png", 84, 56, [ship], {"ferry"}, points=[(70, 45, "dock")])
    water_logits = create_logits(*[[SceneClass.WATER] * 6] * 4)
    scene = upsample_scene_mask(np.full((56, 84, 3), 99, np.uint8), water_logits, compute_allowed_classes(sample))
    assert [scene[20, 25], scene[45, 70], scene[50, 10]] == [SceneClass.SHIP, SceneClass.DOCK, SceneClass.WATER]


def test_upsample_scene_mask_follows_image_edge_instead_of_patch_edge():
    image = np.full((112, 112, 3), 220, np.uint8)
    image[61:] = 50
    logits = create_logits(*[[SceneClass.SKY] * 8] * 4, *[[SceneClass.WATER] * 8] * 4)  # the class changes at row 56
    scene = upsample_scene_mask(image, logits, compute_allowed_classes(Sample(Path("a.png"), "a.png", 112, 112)))
    assert (scene[:59] == SceneClass.SKY).all()
    assert (scene[63:] == SceneClass.WATER).all()


def test_model_labeler_points_override_prediction():
    image = create_test_image().source
    height, width = image.shape[:2]
    sample = Sample(Path("a.png"), "a.png", width, height, points=[(20, height - 20, "dock")])
    scene = ModelLabeler(BUNDLED_MODELS_DIRECTORY / "lookout").predict_mask(image, compute_allowed_classes(sample))
    assert [scene[5, 5], scene[-5, -5], scene[-20, 20]] == [SceneClass.SKY, SceneClass.WATER, SceneClass.DOCK]


def test_model_labeler_without_scene_output_raises_input_error():
    with pytest.raises(InputError, match="must have the scene classes"):
        ModelLabeler(BUNDLED_MODELS_DIRECTORY / "rt-fognet")


def test_fit_classifier_learns_from_excluded_classes():
    features = torch.eye(2).repeat(2000, 1) * 10
    is_water = torch.eye(len(SceneClass), dtype=torch.bool)[SceneClass.WATER]
    allowed = torch.stack([is_water, ~is_water]).repeat(2000, 1)
    patches = LabeledPatches(features, allowed, torch.zeros(4000, dtype=bool))
    weights = fit_classifier([patches], torch.zeros(2, len(SceneClass)))
    water_probabilities = (features[:2] @ weights).softmax(1)[:, SceneClass.WATER]
    assert water_probabilities[0] > 0.9
    assert water_probabilities[1] < 0.05


def test_plan_crops_adjacent_small_objects_share_zoomed_crop():
    boxes = {0: (100, 100, 600, 300), 1: (1500, 500, 20, 10), 2: (1530, 510, 16, 8)}
    assert plan_crops(boxes, 1920, 1080) == [((0, 0, 1920, 1080), [0]), ((1430, 425, 1590, 585), [1, 2])]


def test_locate_weights_missing_from_directory_raises_without_download(tmp_path):
    with pytest.raises(InputError, match=r"dinov2-small: no model\.safetensors"):
        locate_weights("facebook/dinov2-small", tmp_path)
