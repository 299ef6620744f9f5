"""The model card, which is the README of a model directory."""

import json
from typing import Any

from marine_perception.evaluation.metrics import Scores
from marine_perception.inference.model_directory import (
    INT8_GRAPH_FILENAME,
    INT8_WEIGHTS_FILENAME,
    ONNX_GRAPH_FILENAME,
    WEIGHTS_FILENAME,
    Manifest,
)

DEFAULT_CREDITS = (
    "These weights are subject to the terms of their training images. If training started from a bundled model, its"
    " card also applies: none of its image sources has verified commercial rights."
)


def build_model_card(
    manifest: Manifest, training_metadata: dict[str, Any], scores_by_precision: dict[str, Scores], credits: str
) -> str:
    """Return the card as Markdown. `scores_by_precision` is empty or has "fp32"; blank `credits` gives a default."""
    properties = {
        "options": manifest.options,
        "object classes": manifest.object_classes,
        "scene classes": manifest.scene_classes,
        "outputs": manifest.outputs,
    }
    file_descriptions = {
        f"`{ONNX_GRAPH_FILENAME}`": (
            f"FP16. Takes `[1, H, W, 3]` uint8 RGB, sides multiples of 32. Reads `{WEIGHTS_FILENAME}`."
        ),
        f"`{WEIGHTS_FILENAME}`": "The unfused network, for `train --from` and the PyTorch CUDA backend.",
    }
    if "int8" in manifest.answers:
        file_descriptions[f"`{INT8_GRAPH_FILENAME}`, `{INT8_WEIGHTS_FILENAME}`"] = "OpenVINO INT8 graph, for x86 CPUs."
    sections = [
        f"# {manifest.network}",
        "A model for marine-perception. It is an aid to a lookout, and is not certified to replace one.",
        _format_table(["Network", ""], [[name, _format_value(value)] for name, value in properties.items() if value]),
        _format_table(["File", "Contents"], [list(row) for row in file_descriptions.items()]),
        "## Training",
        _format_table(
            ["Setting", "Value"], [[name, _format_value(value)] for name, value in training_metadata.items() if value]
        ),
    ]
    if scores_by_precision:
        rows = [
            [metric, directory, *(f"{scores[metric][directory]:.3f}" for scores in scores_by_precision.values())]
            for metric, scores_by_directory in scores_by_precision["fp32"].items()
            for directory in scores_by_directory
        ]
        sections += [
            "## Scores on val, measured at export",
            _format_table(["Metric", "Images", *scores_by_precision], rows),
        ]
    sections += ["## Data and licenses", credits.strip() or DEFAULT_CREDITS]
    return "\n\n".join(sections) + "\n"


def _format_value(value: object) -> str:
    return (value if isinstance(value, str) else json.dumps(value)).replace('"', "").replace("|", "\\|")


def _format_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
