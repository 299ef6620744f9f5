"""`marine-perception label`."""

from pathlib import Path
from typing import Annotated

import typer

from marine_perception.cli import BUNDLED_MODEL_KEYWORD
from marine_perception.errors import InputError


def execute_label(
    data: Annotated[
        list[Path],
        typer.Argument(help="A directory of images, with any boxes, points or partial masks. With --pick, recordings."),
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", help="A new directory for the labels, or an unfinished one to resume.")
    ],
    pick: Annotated[
        int | None,
        typer.Option(min=1, max=1000, help="Instead, select and pre-label this many uncertain or missed frames."),
    ] = None,
    config_path: Annotated[Path | None, typer.Option("--config", help="With --pick: parameters, as for `run`.")] = None,
    pretrained: Annotated[
        Path | None,
        typer.Option(help="A directory with dinov2-small/ and sam2.1-hiera-tiny/; by default they are downloaded."),
    ] = None,
    teacher: Annotated[
        Path | None,
        typer.Option(help=f"A model directory, or '{BUNDLED_MODEL_KEYWORD}', to label the scene instead of DINOv2."),
    ] = None,
    complete_boxes: Annotated[
        bool, typer.Option(help="Box unlabeled vessels with DETR-R50 first; uncertain ones become ignore regions.")
    ] = False,
) -> None:
    """Convert sparse labels to hull polygons and dense scene masks, or select a recording's frames to label."""
    if pick:
        from marine_perception.cli.progress import show_progress
        from marine_perception.config import load_config
        from marine_perception.training.active_learning import pick_frames

        with show_progress("Selecting frames") as on_progress:
            frame_count = pick_frames(data, output_directory, pick, load_config(config_path), on_progress)
        typer.echo(
            f"Pre-labeled {frame_count} frames in {output_directory}. "
            "Correct them in LabelMe or AnyLabeling before training."
        )
        return
    if len(data) > 1 or not data[0].is_dir():
        raise InputError("expected one directory of images; add --pick N to select frames from recordings")
    from marine_perception.inference.model_directory import BUNDLED_MODELS_DIRECTORY
    from marine_perception.training.labeling.labeler import label_dataset

    if teacher == Path(BUNDLED_MODEL_KEYWORD):
        teacher = BUNDLED_MODELS_DIRECTORY / "lookout"
    image_count = label_dataset(data[0], output_directory, pretrained, teacher, complete_boxes)
    typer.echo(
        f"Model-labeled {image_count} images. Next: marine-perception train {data[0]} {output_directory} --out RUN"
    )
