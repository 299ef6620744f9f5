"""Write objects in the LabelMe format, which labeling tools open and `train` reads."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from marine_perception.datasets.sample import LabeledObject, Sample


def build_labelme_document(sample: Sample, objects: Sequence[LabeledObject], path: Path) -> dict[str, Any]:
    """Return the JSON content of a LabelMe file at `path`. Every shape is marked as model-labelled."""
    shapes: list[dict[str, Any]] = []
    for group_id, item in enumerate(objects):
        x, y, width, height = item.box
        polygon_shapes = [("polygon", polygon.astype(float).round(1).tolist()) for polygon in item.polygons]
        for shape_type, points in polygon_shapes or [("rectangle", [[x, y], [x + width, y + height]])]:
            shapes.append(
                {
                    "label": item.label,
                    "points": points,
                    "group_id": group_id,
                    "shape_type": shape_type,
                    "description": "model-labelled",
                    "flags": {},
                }
            )
    return {
        "version": "5.5.0",
        "flags": {},
        "shapes": shapes,
        "imagePath": os.path.relpath(sample.image_path, path.resolve().parent),
        "imageData": None,
        "imageHeight": sample.height,
        "imageWidth": sample.width,
    }
