"""Training tasks, each of which pairs a network with its loss function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from torch import Tensor, nn

from marine_perception.networks.batch import Batch
from marine_perception.networks.network import Network
from marine_perception.training.augmentation.photometric import apply_photometric_augmentation
from marine_perception.training.config import TrainingConfig

ModuleT = TypeVar("ModuleT", bound=nn.Module)


class Frozen(nn.Module, Generic[ModuleT]):
    """A wrapper that keeps `module` in evaluation mode, without gradients for its parameters."""

    def __init__(self, module: ModuleT) -> None:
        super().__init__()
        self.module = module.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "Frozen[ModuleT]":
        return self


class TrainingTask(nn.Module):
    """A network and its loss. Only `network` is saved as weights; a subclass wraps its teachers in `Frozen`."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def compute_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return named terms to be summed, for a batch without photometric augmentation.

        It must not synchronize with the host, because it may be captured as a CUDA graph.
        """
        raise NotImplementedError

    def on_step_end(self, step: int) -> None:
        """Run host-side work, which a CUDA graph would not replay. Tensors must be modified in place."""


class SupervisedTask(TrainingTask):
    """Training on labels, with photometric augmentation."""

    def __init__(self, network: Network, has_standard_scene_classes: bool) -> None:
        super().__init__(network)
        self._has_standard_scene_classes = has_standard_scene_classes

    def compute_loss(self, batch: Batch) -> dict[str, Tensor]:
        return self.compute_augmented_loss(apply_photometric_augmentation(batch, self._has_standard_scene_classes))

    def compute_augmented_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return the loss terms of a batch that is already augmented."""
        return self.network.compute_loss(batch)


@dataclass(frozen=True)
class TrainingDefaults:
    """The recipe of one network or training stage, which a `TrainingConfig` may override."""

    network: str
    steps: int
    learning_rate: float  # at `batch_size`
    batch_size: int = 32
    size: tuple[int, int] = (640, 384)  # width and height in pixels
    cpu_batch_size: int = 6
    cpu_size: tuple[int, int] = (512, 256)
    ignored_classes: tuple[str, ...] = ()
    backbone: str | None = None  # the hub name of its ImageNet weights
    build_task: Callable[[Network, TrainingConfig], TrainingTask] | None = None  # None selects supervised training
