from math import exp

import numpy as np
import pytest
import torch
from pytest import approx
from scipy.ndimage import gaussian_filter
from scipy.special import expit, softmax

from marine_perception.classes import SceneClass
from marine_perception.errors import InputError
from marine_perception.networks.registry import build_network
from marine_perception.training.config import TrainingConfig
from marine_perception.training.dehazing import DehazeAdaptationTask, DehazeDistillationTask, DehazeReconstructionTask
from marine_perception.training.dehazing_losses import (
    compute_alignment_loss,
    compute_contrast_loss,
    compute_haziness_loss,
    compute_ssim,
)
from marine_perception.training.dehazing_recipes import DEHAZING_DEFAULTS
from marine_perception.training.haze import add_haze, estimate_relative_depth

REAL_HAZY_IMAGES = [np.full((50, 70, 3), 150, np.uint8)]


def test_ssim_matches_definition():
    a, b = np.random.default_rng(0).random((2, 24, 30))
    b = 0.5 * a + 0.2 * b

    def apply_window(x):
        return gaussian_filter(x, 1.5, truncate=5 / 1.5)[5:-5, 5:-5]

    mean_a = apply_window(a)
    mean_b = apply_window(b)
    numerator = (2 * mean_a * mean_b + 1e-4) * (2 * (apply_window(a * b) - mean_a * mean_b) + 9e-4)
    expected = numerator / (
        (mean_a**2 + mean_b**2 + 1e-4) * (apply_window(a * a) - mean_a**2 + apply_window(b * b) - mean_b**2 + 9e-4)
    )
    assert compute_ssim(*(torch.tensor(x)[None, None] for x in (a, b))) == approx(expected.mean(), rel=1e-4)


def test_contrast_loss_is_ratio_of_distances():
    dehazed, clear, hazy = ([torch.full((2,), value)] * 5 for value in (1.0, 0.0, 5.0))
    assert compute_contrast_loss(dehazed, clear, hazy) == approx(47 / 32 / 4.1)


def test_alignment_loss_weights_levels_by_similarity():
    student = torch.tensor([[[[2.0, 0]]]])
    teacher = torch.tensor([[[[0.0, 4]]]])
    error = 10 + (expit(2) - expit(-4)) ** 2 + (1 - 2) ** 2 + (2 - 8) ** 2
    assert compute_alignment_loss([student, student], [teacher, student]) == approx(softmax([0, 1])[0] * error)


def test_haziness_loss_is_probability_of_hazy_prompt():
    clear, hazy, patch = (torch.tensor(x).view(1, 2, 1, 1) for x in ([2.0, 0], [0.0, 3], [4.0, 3]))
    assert compute_haziness_loss(patch, clear, hazy) == approx(exp(6) / (exp(6) + exp(8)))


def test_relative_depth_of_ship_equals_depth_at_waterline():
    scene = torch.ones(1, 20, 2, dtype=torch.uint8)
    scene[:, :10] = SceneClass.SKY
    scene[:, 6:14, 1] = SceneClass.SHIP
    depth = estimate_relative_depth(scene)[0, 0]
    assert depth[[0, 10, 12, 14], 0].tolist() == approx([1, 1, 1 / 2, 1 / 3])
    assert depth[6:14, 1].tolist() == approx([1 / 3] * 8)


def test_add_haze_reduces_contrast_with_depth():
    images = torch.zeros(64, 3, 64, 32)
    scene = torch.ones(64, 16, 8, dtype=torch.uint8)
    images[..., ::2] = 1
    scene[:, :6] = SceneClass.SKY
    hazy = add_haze(images, scene, torch.where(torch.arange(64) > 0, 0.8, 0.0), max_noise_std=0)
    transmission = (hazy[1:, ..., ::2] - hazy[1:, ..., 1::2]).mean((0, 1, 3))
    assert transmission[0] == approx(0.2, abs=0.02)
    assert transmission[-1] > 0.27


def test_add_haze_with_zero_strength_returns_input():
    images = torch.rand(4, 3, 64, 32)
    assert torch.equal(add_haze(images, torch.ones(4, 16, 8, dtype=torch.uint8), torch.zeros(4)), images)


@pytest.mark.parametrize(
    "build_task",
    [
        lambda: DehazeReconstructionTask(build_network("wsid-teacher"), False),
        lambda: DehazeDistillationTask(build_network("wsid"), build_network("wsid-teacher"), False),
        lambda: DehazeAdaptationTask(build_network("wsid"), REAL_HAZY_IMAGES, False),
    ],
    ids=["teacher", "compression", "adaptation"],
)
def test_dehazing_task_trains_only_unfrozen_parameters(build_task, make_batch):
    task = build_task().train()
    frozen_tensors = {key: value.clone() for key, value in task.state_dict().items() if ".module." in key}
    sum(task.compute_loss(make_batch([(4, 4, 20, 20, 0)], [], [], height=32, width=32)).values()).backward()
    for name, parameter in task.named_parameters():
        assert (parameter.grad is None) == (name in frozen_tensors)
    assert task.network.decoder.colour.weight.grad.abs().sum() > 0
    torch.testing.assert_close({key: task.state_dict()[key] for key in frozen_tensors}, frozen_tensors)


def test_adaptation_task_updates_average_periodically():
    task = DehazeAdaptationTask(build_network("wsid"), REAL_HAZY_IMAGES, False)
    task.network.decoder.colour.bias.data += 1
    for step in range(1, 41):
        task.on_step_end(step)
    assert task.average.module.decoder.colour.bias.tolist() == approx([1 - 0.95**2] * 3)


@pytest.mark.parametrize(("recipe", "flag"), [("wsid", "--teacher"), ("wsid-adaptation", "--from")])
def test_dehazing_stage_without_prerequisite_names_missing_flag(recipe, flag, tmp_path):
    with pytest.raises(InputError, match=flag):
        DEHAZING_DEFAULTS[recipe].build_task(build_network("wsid"), TrainingConfig(recipe, (tmp_path,), tmp_path))
