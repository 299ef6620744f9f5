"""The Lightning module that runs any training task, with its learning rate schedule and weight average (EMA)."""

import copy
import time
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from marine_perception.errors import InputError
from marine_perception.networks.batch import Batch
from marine_perception.training.cuda_graph import CapturedStep
from marine_perception.training.optimizer import MuonAdamW
from marine_perception.training.tasks import TrainingTask

WARM_UP_FRACTION = 0.03  # of the run
DECAY_START_FRACTION = 0.3
MIN_LR_FACTOR = 0.01
BACKBONE_LR_FACTOR = 0.25
BATCH_NORM_FREEZE_FRACTION = {"cpu": 0.5, "cuda": 0.75}  # of the run; small batches need it earlier
EMA_INTERVAL_STEPS = 4
EMA_TIME_CONSTANT_DIVISOR = 15  # the time constant is the step count over this, so that early weights decay
LOG_INTERVAL_STEPS = 50


def get_lr_factor(progress: float) -> float:
    """Return the fraction of the peak learning rate at `progress` (0..1): linear warm-up, constant, linear decay."""
    return max(min(progress / WARM_UP_FRACTION, 1, (1 - progress) / (1 - DECAY_START_FRACTION)), MIN_LR_FACTOR)


def freeze_batch_norm(root: nn.Module) -> None:
    """Make every batch norm under `root` use its running statistics, as in inference.

    The statistics of a small batch attenuate its outliers, and batches of strips differ from batches of frames. A
    network that relies on either misses large ships in inference.
    """
    for module in root.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eval()


class StackedLoss(nn.Module):
    """A task's loss as a function from tensors to one tensor of terms, which a CUDA graph can capture."""

    def __init__(self, task: TrainingTask) -> None:
        super().__init__()
        self.lesson = task  # the attribute's name is a checkpoint key
        self.term_names: list[str] = []

    def forward(self, bgr_images: Tensor, *labels: Tensor) -> Tensor:
        """Return the loss terms of uint8 `bgr_images` [B, H, W, 3]; `labels` are the other fields of `Batch`."""
        terms = self.lesson.compute_loss(Batch(bgr_images.flip(-1).permute(0, 3, 1, 2) / 255, *labels))
        self.term_names = list(terms)
        return torch.stack(list(terms.values()))


class TrainingModule(LightningModule):
    """Train `task` until `max_steps` or `max_duration_s`. The duration accumulates across resumed runs."""

    def __init__(
        self, task: TrainingTask, learning_rate: float, max_steps: int | None, max_duration_s: float | None
    ) -> None:
        super().__init__()
        self.losses = StackedLoss(task)
        self.averaged = copy.deepcopy(task.network).requires_grad_(False)
        self.elapsed_s = 0.0
        self.progress = 0.0  # fraction of the run
        self.mean_losses: dict[str, float] = {}  # over the last logging interval
        self._learning_rate = learning_rate
        self._max_steps = max_steps
        self._max_duration_s = max_duration_s
        self._captured_steps: dict[tuple[torch.Size, bool], CapturedStep] = {}
        self._replayed_step: CapturedStep | None = None
        self._last_step_time: float | None = None
        self._unlogged_terms: list[Tensor] = []

    def configure_optimizers(self) -> MuonAdamW:
        self._optimizer = MuonAdamW(self.losses, self._learning_rate, self._learning_rate * BACKBONE_LR_FACTOR)
        return self._optimizer

    def on_fit_start(self) -> None:
        self._current_tensors = _get_float_tensors(self.losses.lesson.network)
        self._averaged_tensors = _get_float_tensors(self.averaged)
        is_bfloat16 = self.trainer.precision == "bf16-mixed"
        self._uses_cuda_graphs = self.device.type == "cuda" and self.trainer.world_size == 1 and is_bfloat16

    def training_step(self, batch: list[Tensor], _: int) -> Tensor:
        self._optimizer.set_lr_factor(get_lr_factor(self.progress))
        is_norm_frozen = self.progress >= BATCH_NORM_FREEZE_FRACTION[self.device.type]
        if is_norm_frozen:
            freeze_batch_norm(self.losses)
        if self._uses_cuda_graphs:
            key = (batch[0].shape, is_norm_frozen)
            if key not in self._captured_steps:
                self._captured_steps.pop((batch[0].shape, False), None)
                self._captured_steps[key] = CapturedStep(self.losses, batch)
            self._replayed_step = self._captured_steps[key]
            terms = self._replayed_step.replay(batch)
        else:
            terms = self.losses(*batch)
        self._unlogged_terms.append(terms.detach().clone())
        return terms.sum()

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self._replayed_step is None:
            super().backward(loss, *args, **kwargs)
        else:
            self._replayed_step.assign_gradients()
            self._replayed_step = None

    def on_train_batch_end(self, *_: Any) -> None:
        step = self.global_step
        now = time.monotonic()
        self.elapsed_s += now - (self._last_step_time or now)
        self._last_step_time = now
        progress = max(step / (self._max_steps or torch.inf), self.elapsed_s / (self._max_duration_s or torch.inf))
        self.progress = self.trainer.strategy.broadcast(progress)
        is_finished = self.progress >= 1
        self.losses.lesson.on_step_end(step)
        if step % EMA_INTERVAL_STEPS == 0 or is_finished:
            time_constant_steps = max(step / EMA_TIME_CONSTANT_DIVISOR, EMA_INTERVAL_STEPS)
            torch._foreach_lerp_(
                self._averaged_tensors, self._current_tensors, EMA_INTERVAL_STEPS / time_constant_steps
            )
        if step % LOG_INTERVAL_STEPS == 0 or is_finished:
            self._log_mean_losses()
        self.trainer.should_stop |= is_finished

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["schedule"] = {"elapsed_s": self.elapsed_s, "progress": self.progress}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.elapsed_s = checkpoint["schedule"]["elapsed_s"]
        self.progress = checkpoint["schedule"]["progress"]

    def _log_mean_losses(self) -> None:
        means = torch.stack(self._unlogged_terms).mean(dim=0)
        self._unlogged_terms.clear()
        if not means.isfinite().all():
            raise InputError(
                f"loss is not finite at step {self.global_step}; use a --learning-rate under {self._learning_rate:g}"
            )
        self.mean_losses = dict(zip(self.losses.term_names, means.tolist(), strict=True))
        if self.logger is not None:
            self.logger.log_metrics(self.mean_losses, self.global_step)


def _get_float_tensors(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
