"""`marine-perception evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from marine_perception.cli import BUNDLED_MODEL_KEYWORD
from marine_perception.errors import InputError


def execute_evaluate(
    data: Annotated[list[Path], typer.Argument(help="Dataset directories.")],
    model: Annotated[
        list[str] | None,
        typer.Option(help=f"A model directory, a directory of them, or '{BUNDLED_MODEL_KEYWORD}'. Repeat to compare."),
    ] = None,
    results: Annotated[
        list[Path] | None, typer.Option(help="Instead, score these output directories of `run`, combined.")
    ] = None,
    profile: Annotated[str | None, typer.Option(help="fast or papers.")] = None,
    config_path: Annotated[Path | None, typer.Option("--config", help="A YAML parameter file, as for `run`.")] = None,
    split: Annotated[str, typer.Option(help="train, val or test.")] = "val",
    output_path: Annotated[
        Path | None, typer.Option("--out", help="Also write the scores to this new JSON file.")
    ] = None,
) -> None:
    """Score exported models, or the output of `run`, against labels."""
    from rich.console import Console
    from rich.markup import escape
    from rich.table import Table

    from marine_perception.config import load_config
    from marine_perception.datasets.dataset import load_dataset
    from marine_perception.evaluation.evaluate import score_models, score_runs

    if output_path and output_path.exists():
        raise InputError(f"{output_path}: already exists")
    overrides = {"vision.profile": profile} if profile else {}
    parameters = load_config(config_path).with_settings(overrides, "--profile").vision
    dataset = load_dataset(data, split)
    columns = {"results": score_runs(results, dataset, parameters.min_score)} if results else {}
    directories = {name: "" if name == BUNDLED_MODEL_KEYWORD else name for name in model or []}
    if not results and not directories:
        directories = {parameters.models_directory or BUNDLED_MODEL_KEYWORD: parameters.models_directory}
    for name, scores, backends in score_models(directories, parameters, dataset):
        columns[name] = scores
        typer.echo(f"{name}: {', '.join(f'{network} on {backend}' for network, backend in backends.items())}")

    table = Table("metric", "images", *map(escape, columns), box=None)
    rows = {
        (metric, directory): None for scores in columns.values() for metric in scores for directory in scores[metric]
    }
    for metric, directory in rows:
        values = [scores.get(metric, {}).get(directory) for scores in columns.values()]
        table.add_row(escape(metric), escape(directory), *("" if value is None else f"{value:.3f}" for value in values))
    Console().print(table)
    typer.echo(f"False alarms are counted at a score of {parameters.min_score}.")
    if output_path:
        output_path.write_text(json.dumps(columns, indent=1), encoding="utf-8")
