import json
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from marine_perception.errors import InputError
from marine_perception.inference.model_directory import BUNDLED_MODELS_DIRECTORY
from marine_perception.networks.weights import load_network, read_metadata
from marine_perception.training.config import TrainingConfig, write_plan
from marine_perception.training.distillation import compute_correlation_loss
from marine_perception.training.lightning_module import TrainingModule, get_lr_factor
from marine_perception.training.optimizer import MuonAdamW, orthogonalize_matrices
from marine_perception.training.train import train_network


@pytest.fixture
def config(tmp_path):
    (tmp_path / "data/train").mkdir(parents=True)
    image = np.full((64, 64, 3), 60, np.uint8)
    image[24:40, 16:48] = 230
    cv2.imwrite(str(tmp_path / "data/train/a.png"), image)
    (tmp_path / "data/train/a.txt").write_text("1 .5 .5 .5 .25")
    (tmp_path / "data/classes.txt").write_text("tug\nferry")
    return TrainingConfig("rt-fognet", (tmp_path / "data",), tmp_path / "run", steps=4, size=(64, 64), batch_size=2)


def test_train_network_resumes_at_interrupted_step(config, monkeypatch):
    executed_steps = []
    training_step = TrainingModule.training_step

    def fail_on_third_call(module, *arguments):
        executed_steps.append(module.global_step)
        if len(executed_steps) == 3:
            raise RuntimeError("interrupted")
        return training_step(module, *arguments)

    monkeypatch.setattr(TrainingModule, "training_step", fail_on_third_call)
    with pytest.raises(RuntimeError, match="interrupted"):
        train_network(config)
    weights_path = train_network(config)
    assert executed_steps == [0, 1, 2, 2, 3]
    assert load_network(weights_path).object_classes == ("tug", "ferry")
    assert json.loads((config.output_directory / "plan.json").read_text())["recipe"] == "rt-fognet"


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"steps": 9}, "whose steps is 4, not 9"),
        ({"data_directories": ()}, "whose data is"),
        ({"initial_weights": BUNDLED_MODELS_DIRECTORY}, "whose start is None"),
        ({"directory_weights": {"train": 2}}, "whose folder_weights is {}"),
    ],
)
def test_train_network_resumed_with_other_config_raises_input_error(config, changes, expected_message):
    write_plan(config)
    with pytest.raises(InputError, match=expected_message):
        train_network(replace(config, **changes))


def test_train_network_fine_tunes_with_added_class(config, tmp_path):
    initial_path = train_network(config)
    (tmp_path / "data/classes.txt").write_text("tug\nferry\nbarge")
    tuned_path = train_network(
        replace(config, initial_weights=config.output_directory, output_directory=tmp_path / "tuned", steps=1)
    )
    initial_weight, tuned_weight = (next(load_network(path).parameters()) for path in (initial_path, tuned_path))
    assert torch.allclose(initial_weight, tuned_weight, atol=1e-2)
    assert read_metadata(tuned_path)["training"]["started_from"]["steps"] == 4


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU run freezes batch norm later")
def test_train_network_on_cpu_freezes_batch_norm_halfway(config, monkeypatch):
    running_means = []
    training_step = TrainingModule.training_step

    def record_running_means(module, *arguments):
        loss = training_step(module, *arguments)
        running_means.append(
            torch.cat([value for name, value in module.losses.named_buffers() if "running_mean" in name])
        )
        return loss

    monkeypatch.setattr(TrainingModule, "training_step", record_running_means)
    train_network(config)
    assert [torch.equal(means, running_means[-1]) for means in running_means] == [False, True, True, True]


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="--devices 2 needs two GPUs or none")
def test_train_command_with_two_devices_prints_result_once(config, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    command = [
        sys.executable,
        "-m",
        "marine_perception",
        "train",
        *config.data_directories,
        "--out",
        config.output_directory,
    ]
    options = "--network rt-fognet --steps 2 --size 64 64 --batch-size 2 --devices 2"
    process = subprocess.run([*command, *options.split()], capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("Wrote") == 1
    assert read_metadata(config.output_directory / "weights.safetensors")["training"]["batch_size"] == 4


def test_train_network_with_teacher_saves_only_student(config):
    weights_path = train_network(replace(config, teacher=BUNDLED_MODELS_DIRECTORY / "lookout"))
    assert read_metadata(weights_path)["training"]["teacher"] == "lookout"
    assert load_network(weights_path).name == "rt-fognet"
    assert "imitation" in next((config.output_directory / "log").rglob("metrics.csv")).read_text()


def test_train_network_with_non_detector_teacher_raises_input_error(config):
    with pytest.raises(InputError, match="cannot distill msia-net into rt-fognet"):
        train_network(replace(config, teacher=BUNDLED_MODELS_DIRECTORY / "msia-net"))


def test_train_network_without_usable_labels_raises_input_error(config):
    with pytest.raises(InputError, match="no labels that msia-net can learn"):
        train_network(replace(config, recipe="msia-net"))
    assert not config.output_directory.exists()


def test_correlation_loss_is_scale_invariant():
    student, noise = torch.randn(2, 4, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    correlation = np.corrcoef(student.ravel(), (student + noise).ravel())[0, 1]
    assert compute_correlation_loss(student, 7 * (student + noise) + 3).item() == pytest.approx(
        1 - correlation, abs=1e-3
    )


def test_lr_factor_follows_trapezoid_schedule():
    assert [get_lr_factor(progress) for progress in (0.015, 0.2, 0.65, 1.0)] == pytest.approx([0.5, 1, 0.5, 0.01])


@pytest.mark.parametrize("shape", [(2, 16, 48), (2, 48, 16)])
def test_orthogonalize_matrices_gives_singular_values_near_one(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1, shape[2])
    singular_values = torch.linalg.svdvals(orthogonalize_matrices(matrices))
    assert 0.6 < singular_values.min() <= singular_values.max() < 1.3


def test_muon_adamw_fits_convolution():
    torch.manual_seed(0)
    target = torch.nn.Conv2d(16, 16, 3)
    student = torch.nn.Conv2d(16, 16, 3).to(memory_format=torch.channels_last)
    inputs = torch.randn(8, 16, 12, 12)
    optimizer = MuonAdamW(student, 1e-2, 1e-2)
    for step in range(150):
        optimizer.set_lr_factor(get_lr_factor(step / 150))
        optimizer.zero_grad()
        loss = (student(inputs) - target(inputs).detach()).square().mean()
        loss.backward()
        optimizer.step()
    assert loss < 1e-3
