"""The host-side logic around CUDA graphs. Capture itself needs a GPU, so the `torch.cuda` calls are mocked."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from torch import nn

from marine_perception.training import lightning_module
from marine_perception.training.cuda_graph import CapturedStep
from marine_perception.training.tasks import TrainingTask

pytestmark = pytest.mark.filterwarnings("ignore:.*CUDA is not available")


class ConvLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
        self.unused = nn.Parameter(torch.ones(1))
        self.frozen = nn.Parameter(torch.ones(1), requires_grad=False)

    def forward(self, images):
        outputs = self.conv(images) * self.frozen
        return torch.stack([outputs.square().mean(), outputs.abs().mean()])


@pytest.fixture
def graph(monkeypatch):
    for name in ("Stream", "current_stream", "stream", "CUDAGraph", "graph"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    return torch.cuda.CUDAGraph()


def test_assign_gradients_matches_eager_backward(graph):
    loss = ConvLoss()
    images = torch.rand(2, 3, 8, 8)
    CapturedStep(loss, [images]).assign_gradients()
    (expected_gradient,) = torch.autograd.grad(loss(images).sum(), loss.conv.weight)
    torch.testing.assert_close(loss.conv.weight.grad, expected_gradient)
    assert loss.conv.weight.grad.stride() == loss.conv.weight.stride()
    assert loss.unused.grad is None
    assert loss.frozen.grad is None


def test_replay_copies_batch_into_captured_inputs(graph):
    loss = ConvLoss()
    captured_inputs = []
    loss.register_forward_pre_hook(lambda _, inputs: captured_inputs.extend(inputs))
    first_images = torch.zeros(2, 3, 8, 8)
    CapturedStep(loss, [first_images]).replay([torch.ones(2, 3, 8, 8)])
    graph.replay.assert_called_once()
    assert (captured_inputs[-1] == 1).all()
    assert (first_images == 0).all()


def test_training_step_captures_once_per_shape_and_batch_norm_mode(monkeypatch):
    captures = []

    def capture_step(loss, batch):
        captures.append((batch[0].shape[1], loss.lesson.network.training))
        return SimpleNamespace(replay=lambda _: torch.ones(2))

    monkeypatch.setattr(lightning_module, "CapturedStep", capture_step)
    module = lightning_module.TrainingModule(TrainingTask(nn.BatchNorm2d(3)), 1e-3, 10, None)
    module.configure_optimizers()
    module._uses_cuda_graphs = True
    for progress, height in [(0.1, 64), (0.2, 96), (0.3, 64), (0.8, 64), (0.85, 96), (0.9, 64)]:
        module.progress = progress
        module.training_step([torch.zeros(1, height, 64, 3)], 0)
    assert captures == [(64, True), (96, True), (64, False), (96, False)]
    assert len(module._captured_steps) == 2
