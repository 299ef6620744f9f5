"""The parameters of one training run, and their record in the run's `plan.json`."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from marine_perception.errors import InputError
from marine_perception.files import write_atomically

PLAN_FILENAME = "plan.json"
_PLAN_KEY_BY_FIELD = {"data_directories": "data", "initial_weights": "start", "directory_weights": "folder_weights"}
_UNRECORDED_FIELDS = ("output_directory", "workers", "pretrained", "devices", "hosts")  # may change on resuming


@dataclass(frozen=True)
class TrainingConfig:
    """The arguments of `marine-perception train`. None selects the default of the recipe or of the hardware."""

    recipe: str  # a key of `recipes.TRAINING_DEFAULTS`
    data_directories: tuple[Path, ...]
    output_directory: Path
    minutes: float | None = None  # the learning rate schedule ends at `minutes` or `steps`, whichever comes first
    steps: int | None = None
    initial_weights: Path | None = None  # to fine-tune
    teacher: Path | None = None  # weights to distill from
    pretrained: Path | None = None  # a directory of hub models, used instead of downloading them
    options: dict[str, Any] = field(default_factory=dict)  # passed to the network's constructor
    directory_weights: dict[str, float] = field(default_factory=dict)  # sampling weight factors by image directory
    batch_size: int | None = None  # per device
    size: tuple[int, int] | None = None  # width and height in pixels
    learning_rate: float | None = None
    workers: int | None = None
    devices: int = 1
    hosts: int = 1
    seed: int = 0


def write_plan(config: TrainingConfig) -> None:
    """Create the output directory, and record in it the fields that must not change when the run resumes."""
    config.output_directory.mkdir(parents=True, exist_ok=True)
    write_atomically(config.output_directory / PLAN_FILENAME, json.dumps(_build_plan(config), indent=1).encode())


def check_existing_run(config: TrainingConfig) -> bool:
    """Return whether the output directory contains a run of `config`; raise `InputError` if it has other content."""
    directory = config.output_directory
    if not directory.exists() or (directory.is_dir() and not any(directory.iterdir())):
        return False
    if not (directory / PLAN_FILENAME).is_file():
        raise InputError(f"{directory}: is not empty, and contains no training run to resume")
    stored_plan = json.loads((directory / PLAN_FILENAME).read_bytes())
    for key, value in _build_plan(config).items():
        if stored_plan.get(key, value) != value:
            raise InputError(
                f"{directory}: contains a run whose {key} is {stored_plan[key]}, not {value}; choose another --out"
            )
    return True


def _build_plan(config: TrainingConfig) -> dict[str, Any]:
    resolved = replace(config, data_directories=tuple(directory.resolve() for directory in config.data_directories))
    return {
        _PLAN_KEY_BY_FIELD.get(name, name): json.loads(json.dumps(value, default=str))
        for name, value in asdict(resolved).items()
        if name not in _UNRECORDED_FIELDS
    }
