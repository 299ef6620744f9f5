"""Detect binary masks that are stored where class-index masks are expected."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from marine_perception.classes import UNLABELED
from marine_perception.datasets.image_index import ImageIndex


def find_binary_mask_errors(index: ImageIndex, has_custom_classes: bool) -> list[str]:
    """Return an error for each scene mask directory in which every mask is black and white.

    Read as class indices, the background of such masks would be trained as sky. One such mask among others is valid:
    it shows sky and unlabeled pixels. 1-bit masks are valid with `has_custom_classes`, which name 0 and 1.
    """
    masks_by_directory = defaultdict(list)
    for path, mask_type in index.masks.items():
        if mask_type == "scene":
            masks_by_directory[index.find_mask_directory(path)].append(path)
    return [
        f"{directory}: every mask is binary (0 and 255, or 1-bit), but scene masks must contain class indices; "
        "if non-zero means water, rename the directory to water/"
        for directory, paths in masks_by_directory.items()
        if _are_masks_binary(paths, has_custom_classes)
    ]


def _are_masks_binary(paths: list[Path], has_custom_classes: bool) -> bool:
    has_foreground = False
    for path in paths:
        try:
            with Image.open(path) as mask:
                if mask.mode == "1" and has_custom_classes:
                    return False
                pixels = np.array(mask.convert("L") if mask.mode == "1" else mask)  # 1-bit becomes 0 and 255
        except OSError:
            return False  # `Sample.read_scene_mask` reports an unreadable file
        values = set(np.unique(np.atleast_3d(pixels)[..., 0]).tolist())
        if values - {0, UNLABELED}:
            return False
        has_foreground = has_foreground or UNLABELED in values
    return has_foreground
