"""`marine-perception train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from marine_perception.cli import BUNDLED_MODEL_KEYWORD
from marine_perception.errors import InputError

_MIN_SIDE_PX = 64
_SIDE_STEP_PX = 32  # the networks' largest stride
_MAX_WEIGHT = 1e6
_BOOLEAN_WORDS = {"yes": True, "on": True, "no": False, "off": False}  # YAML 1.2 reads these as text


def execute_train(
    data: Annotated[
        list[Path], typer.Argument(help="Dataset directories. If two label the same image, the first takes precedence.")
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", help="A new directory for the run, or an unfinished one to resume.")
    ],
    network: Annotated[
        str, typer.Option(help="lookout, rt-fognet, shipwake-yolo, msia-net or a WSID stage.")
    ] = "lookout",
    start: Annotated[
        Path | None,
        typer.Option(
            "--from", help=f"Fine-tune a model directory or a run, or '{BUNDLED_MODEL_KEYWORD}' for the bundled model."
        ),
    ] = None,
    minutes: Annotated[float | None, typer.Option(min=0.01, help="Length of the training schedule in minutes.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Length of the training schedule in steps.")] = None,
    option: Annotated[list[str] | None, typer.Option(help="A network option as NAME=VALUE, for an ablation.")] = None,
    weight: Annotated[
        list[str] | None, typer.Option(help="DIRECTORY=FACTOR: the sampling weight of its images.")
    ] = None,
    teacher: Annotated[
        Path | None,
        typer.Option(
            help=f"A model directory or run to distill from, or '{BUNDLED_MODEL_KEYWORD}' for the bundled Lookout."
        ),
    ] = None,
    pretrained: Annotated[
        Path | None, typer.Option(help="A directory of hub models, instead of downloading them.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(min=2, help="Images per device.")] = None,
    size: Annotated[tuple[int, int] | None, typer.Option(help="Width and height of a training image.")] = None,
    learning_rate: Annotated[float | None, typer.Option(min=1e-9, max=1)] = None,
    workers: Annotated[int | None, typer.Option(min=0, help="Data-loading processes.")] = None,
    devices: Annotated[int, typer.Option(min=1, help="GPUs, or CPU processes, on each host.")] = 1,
    hosts: Annotated[int, typer.Option(min=1, help="Set MASTER_ADDR, MASTER_PORT and NODE_RANK on each.")] = 1,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
) -> None:
    """Train a network. The same command resumes an interrupted run."""
    from marine_perception.inference.model_directory import BUNDLED_MODELS_DIRECTORY
    from marine_perception.training.config import TrainingConfig
    from marine_perception.training.recipes import TRAINING_DEFAULTS
    from marine_perception.training.train import train_network

    if size and any(side < _MIN_SIDE_PX or side % _SIDE_STEP_PX for side in size):
        raise InputError(
            f"--size {size[0]} {size[1]}: each side must be a multiple of {_SIDE_STEP_PX}, at least {_MIN_SIDE_PX}"
        )
    if start == Path(BUNDLED_MODEL_KEYWORD):
        start = BUNDLED_MODELS_DIRECTORY / TRAINING_DEFAULTS[network].network if network in TRAINING_DEFAULTS else None
    if teacher == Path(BUNDLED_MODEL_KEYWORD):
        teacher = BUNDLED_MODELS_DIRECTORY / "lookout"
    weights = _parse_assignments("--weight", weight)
    if not all(isinstance(factor, int | float) and 0 <= factor < _MAX_WEIGHT for factor in weights.values()):
        raise InputError("--weight: each factor must be a number, zero or more")
    training_config = TrainingConfig(
        network,
        tuple(data),
        output_directory,
        minutes=minutes,
        steps=steps,
        initial_weights=start,
        teacher=teacher,
        pretrained=pretrained,
        options=_parse_assignments("--option", option),
        directory_weights=weights,
        batch_size=batch_size,
        size=size,
        learning_rate=learning_rate,
        workers=workers,
        devices=devices,
        hosts=hosts,
        seed=seed,
    )
    if weights_path := train_network(training_config):  # None in all but the first process of a distributed run
        typer.echo(f"Wrote {weights_path}. Next: marine-perception export {output_directory} --out MODEL")


def _parse_assignments(flag: str, assignments: list[str] | None) -> dict[str, Any]:
    """Return the values of the NAME=VALUE arguments of `flag`, each parsed as YAML."""
    from ruamel.yaml import YAML, YAMLError

    values = {}
    for assignment in assignments or []:
        name, separator, text = assignment.partition("=")
        if not separator:
            raise InputError(f"{flag} {assignment}: expected NAME=VALUE")
        try:
            values[name] = _BOOLEAN_WORDS.get(text.strip().lower(), YAML(typ="safe", pure=True).load(text))
        except YAMLError:
            raise InputError(f"{flag} {assignment}: the value is not valid YAML") from None
    return values
