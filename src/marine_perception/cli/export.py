"""`marine-perception export`."""

from pathlib import Path
from typing import Annotated

import typer


def execute_export(
    source_path: Annotated[
        Path, typer.Argument(metavar="RUN", help="A training run, a model directory, or a weights file.")
    ],
    output_directory: Annotated[Path, typer.Option("--out", help="A new directory for the model.")],
    calibration: Annotated[
        list[Path] | None,
        typer.Option(help="INT8 calibration data. INT8 is kept if val accuracy drops by under 1 percentage point."),
    ] = None,
    credits: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Markdown for the model card: data sources and licenses."),
    ] = None,
) -> None:
    """Write a model directory: ONNX, the weights for fine-tuning, a manifest and a model card."""
    from marine_perception.export.exporter import export_model

    export_model(
        source_path,
        output_directory,
        calibration or [],
        credits.read_text(encoding="utf-8") if credits else "",
        typer.echo,
    )
    typer.echo(f"Wrote {output_directory}. To use it, set the parameter vision.models_directory to that directory.")
