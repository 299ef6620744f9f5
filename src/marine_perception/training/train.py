"""The training loop of every network. Repeating the call with the same configuration resumes a run."""

import logging
import os
import sys
import warnings
from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import torch
from lightning.pytorch import Callback, Trainer, seed_everything
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader

from marine_perception.classes import SCENE_CLASSES
from marine_perception.datasets.dataset import Dataset, load_dataset
from marine_perception.errors import InputError
from marine_perception.inference.model_directory import WEIGHTS_FILENAME
from marine_perception.networks.network import Network
from marine_perception.networks.weights import load_network, read_metadata, save_network
from marine_perception.training.augmentation.dataset import AugmentedDataset
from marine_perception.training.config import TrainingConfig, check_existing_run, write_plan
from marine_perception.training.distillation import FeatureDistillationTask
from marine_perception.training.hardware import freeze_early_stages, select_device, use_float32_depthwise_convs
from marine_perception.training.lightning_module import TrainingModule
from marine_perception.training.model_initialization import (
    filter_labeled_samples,
    initialize_network,
    resolve_weights_path,
)
from marine_perception.training.progress import ProgressPrinter
from marine_perception.training.recipes import TRAINING_DEFAULTS
from marine_perception.training.tasks import SupervisedTask, TrainingDefaults, TrainingTask

CHECKPOINT_FILENAME = "last.ckpt"
CHECKPOINT_INTERVAL = timedelta(minutes=2)
FINE_TUNING_LR_FACTOR = 0.3
MAX_GRADIENT_NORM = 20.0
MAX_DEFAULT_WORKER_COUNT = 16


def train_network(config: TrainingConfig) -> Path | None:
    """Run or resume the training that `config` describes, and return the path of the weights.

    In distributed training every process runs this function; those other than rank 0 return None.
    """
    if config.recipe not in TRAINING_DEFAULTS:
        raise InputError(f"unknown network '{config.recipe}'; choose from {', '.join(TRAINING_DEFAULTS)}")
    defaults = TRAINING_DEFAULTS[config.recipe]
    weights_path = config.output_directory / WEIGHTS_FILENAME
    if check_existing_run(config) and weights_path.exists():
        return weights_path
    _suppress_lightning_logs()
    seed_everything(config.seed, verbose=False)
    dataset = load_dataset(config.data_directories, "train")
    network = initialize_network(defaults, config, dataset)
    dataset = filter_labeled_samples(dataset, network, defaults)
    has_gpu = torch.cuda.is_available()
    batch_size = config.batch_size or (defaults.batch_size if has_gpu else defaults.cpu_batch_size)
    augmented_dataset = AugmentedDataset(
        dataset,
        config.size or (defaults.size if has_gpu else defaults.cpu_size),
        config.directory_weights,
        has_effects=defaults.build_task is None,
        strip_batch_size=batch_size if network.object_classes else 0,
    )
    network.set_scene_class_counts(augmented_dataset.scene_class_counts.tolist())
    task = _build_task(defaults, config, network, has_standard_scene_classes=dataset.scene_classes == SCENE_CLASSES)

    trainer = _build_trainer(config)
    if trainer.is_global_zero:
        write_plan(config)
    module = _build_module(defaults, config, task, batch_size, has_gpu)
    checkpoint_path = config.output_directory / CHECKPOINT_FILENAME
    has_checkpoint = checkpoint_path.exists()
    # The checkpoint's time is part of the seed, so that a resumed run does not repeat its samples.
    augmented_dataset.seed = (
        f"{config.seed} {trainer.global_rank} {has_checkpoint and checkpoint_path.stat().st_mtime_ns}"
    )
    loader = DataLoader(
        augmented_dataset, batch_size, num_workers=_get_worker_count(config, has_gpu), pin_memory=has_gpu
    )
    trainer.fit(module, loader, ckpt_path=checkpoint_path if has_checkpoint else None, weights_only=True)
    if not trainer.is_global_zero:
        return None
    if module.progress >= 1:
        save_network(module.averaged, weights_path, _build_metadata(config, dataset, trainer, module, batch_size))
    return weights_path


def _build_task(
    defaults: TrainingDefaults, config: TrainingConfig, network: Network, has_standard_scene_classes: bool
) -> TrainingTask:
    if defaults.build_task:
        return defaults.build_task(network, config)
    if config.teacher:
        teacher = load_network(resolve_weights_path(config.teacher))
        return FeatureDistillationTask(network, teacher, has_standard_scene_classes)
    return SupervisedTask(network, has_standard_scene_classes)


def _build_module(
    defaults: TrainingDefaults, config: TrainingConfig, task: TrainingTask, batch_size: int, has_gpu: bool
) -> TrainingModule:
    task.train()
    if not has_gpu:
        freeze_early_stages(task.network)
        use_float32_depthwise_convs(task.network)
    module = TrainingModule(
        task,
        config.learning_rate or _compute_learning_rate(defaults, config, batch_size),
        max_steps=config.steps or (None if config.minutes else defaults.steps),
        max_duration_s=60 * config.minutes if config.minutes else None,
    )
    module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return module


def _build_trainer(config: TrainingConfig) -> Trainer:
    device, dtype = select_device()
    precision: Literal["bf16-mixed", "16-mixed", "32-true"] = "32-true"
    if device.type == "cuda":
        torch.set_float32_matmul_precision("high")
        precision = "16-mixed"
    if dtype == torch.bfloat16:
        precision = "bf16-mixed"
    checkpoint_callback = ModelCheckpoint(
        config.output_directory,
        Path(CHECKPOINT_FILENAME).stem,
        train_time_interval=CHECKPOINT_INTERVAL,
        save_on_exception=True,
        enable_version_counter=False,
    )
    callbacks: list[Callback] = [checkpoint_callback, ProgressPrinter(sys.stderr)]
    return Trainer(
        accelerator=device.type,
        devices=config.devices,
        num_nodes=config.hosts,
        precision=precision,
        benchmark=True,
        max_epochs=-1,
        gradient_clip_val=MAX_GRADIENT_NORM,
        callbacks=callbacks,
        logger=CSVLogger(config.output_directory, "log"),
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def _suppress_lightning_logs() -> None:
    """Hide Lightning's hints, which address the author of the loop or advertise a hosted service."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")


def _get_worker_count(config: TrainingConfig, has_gpu: bool) -> int:
    if config.workers is not None:
        return config.workers
    if not has_gpu:
        return 0
    return max(min((os.cpu_count() or 1) // config.devices - 1, MAX_DEFAULT_WORKER_COUNT), 0)


def _compute_learning_rate(defaults: TrainingDefaults, config: TrainingConfig, batch_size: int) -> float:
    """Scale the recipe's learning rate by the square root of the global batch size, and lower it for fine-tuning."""
    is_fine_tuning = config.initial_weights is not None and defaults.build_task is None
    batch_factor = (batch_size * config.devices * config.hosts / defaults.batch_size) ** 0.5
    return defaults.learning_rate * batch_factor * (FINE_TUNING_LR_FACTOR if is_fine_tuning else 1)


def _build_metadata(
    config: TrainingConfig, dataset: Dataset, trainer: Trainer, module: TrainingModule, batch_size: int
) -> dict[str, Any]:
    """Return the `training` metadata of the weights file, which the model card shows."""
    device = trainer.strategy.root_device
    image_counts = Counter(sample.directory for sample in dataset.samples)
    started_from = TRAINING_DEFAULTS[config.recipe].backbone
    if config.initial_weights:
        started_from = read_metadata(resolve_weights_path(config.initial_weights))["training"]
    return {
        "recipe": config.recipe,
        "pictures": dict(sorted(image_counts.items())),
        "steps": trainer.global_step,
        "batch_size": batch_size * trainer.world_size,
        "minutes": round(module.elapsed_s / 60, 1),
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU",
        "teacher": config.teacher and read_metadata(resolve_weights_path(config.teacher))["network"]["name"],
        "started_from": started_from,
    }
