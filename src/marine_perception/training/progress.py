"""Progress output for a run that may be limited by time, which Lightning's progress bars do not support."""

from typing import Any, TextIO

from lightning.pytorch import Callback, LightningModule, Trainer

from marine_perception.training.lightning_module import TrainingModule

PRINT_INTERVAL_S = 15.0


class ProgressPrinter(Callback):
    """Print the progress, remaining time and losses as plain lines, which suit both log files and terminals."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._last_print_s = -PRINT_INTERVAL_S

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        assert isinstance(module, TrainingModule)
        is_due = module.elapsed_s - self._last_print_s >= PRINT_INTERVAL_S
        if trainer.is_global_zero and module.progress > 0 and is_due:
            self._last_print_s = module.elapsed_s
            remaining_min = module.elapsed_s * (1 / module.progress - 1) / 60
            losses = "".join(f"  {name} {value:.3f}" for name, value in module.mean_losses.items())
            line = f"{module.progress:4.0%}  step {trainer.global_step}  {remaining_min:.1f} min left{losses}"
            print(line, file=self._stream, flush=True)
