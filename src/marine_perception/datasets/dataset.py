"""Load directories of images and labels, in any supported layout, as validated lists of samples."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from marine_perception.classes import SCENE_CLASSES
from marine_perception.datasets.image_index import ImageIndex
from marine_perception.datasets.label_formats import LabelReader
from marine_perception.datasets.masks import find_binary_mask_errors
from marine_perception.datasets.sample import Sample
from marine_perception.errors import InputError

MAX_REPORTED_ERROR_COUNT = 20
VALIDATION_INTERVAL = 10  # in a directory without splits, one image in this many goes to val


@dataclass(frozen=True)
class Dataset:
    """The samples of one split, and the class names of the whole data set."""

    samples: list[Sample]
    object_classes: tuple[str, ...]
    scene_classes: tuple[str, ...]


def load_dataset(directories: Sequence[Path], split: str) -> Dataset:
    """Return one split ("train", "val" or "test") of `load_splits(directories)`; raise `InputError` if it is empty."""
    splits = load_splits(directories)
    if split not in splits:
        raise InputError(f"{', '.join(map(str, directories))}: the '{split}' split is empty")
    return splits[split]


def load_splits(directories: Sequence[Path]) -> dict[str, Dataset]:
    """Return every non-empty split by name, or raise one `InputError` that lists the invalid files.

    If two directories label one image, the earlier one takes precedence; see `Sample.merge_labels`.
    """
    samples: dict[Path, Sample] = {}
    split_by_image: dict[Path, str] = {}
    object_classes: list[str] = []
    scene_classes: list[str] = []
    errors: list[str] = []
    for directory in directories:
        index = ImageIndex(Path(directory), samples)
        reader = LabelReader(index)
        entries = reader.read_samples()
        labeled_images = {sample.image_path for _, sample in entries} | set(samples)
        entries += _read_unlabeled_samples(index, labeled_images, errors)
        errors += reader.errors
        object_classes += reader.object_classes
        scene_classes = scene_classes or reader.scene_classes
        errors += find_binary_mask_errors(index, has_custom_classes=bool(scene_classes))
        for _, sample in entries:
            if sample.image_path in samples:
                samples[sample.image_path].merge_labels(sample)
            else:
                samples[sample.image_path] = sample
        listed_entries = [
            (split, samples[path.resolve()]) for split, path in index.read_split_lists() if path.resolve() in samples
        ]
        errors += _assign_splits(entries + listed_entries, split_by_image)
    _raise_if_errors(errors)
    sorted_samples = sorted(samples.values(), key=lambda sample: sample.name)
    return {
        split: Dataset(
            [sample for sample in sorted_samples if split_by_image[sample.image_path] == split],
            tuple(dict.fromkeys(object_classes)),
            tuple(scene_classes) or SCENE_CLASSES,
        )
        for split in sorted(set(split_by_image.values()))
    }


def _read_unlabeled_samples(
    index: ImageIndex, labeled_images: set[Path], errors: list[str]
) -> list[tuple[str | None, Sample]]:
    """Return the split and an empty sample for each image not in `labeled_images`, and append to `errors`."""
    entries = []
    for path in index.images:
        if path.resolve() in labeled_images:
            continue
        if message := index.unsupported_label_errors.get(path.stem.lower()):
            errors.append(message)
        try:
            entries.append((index.infer_split(path), index.create_sample(path)))
        except InputError as error:
            errors.append(str(error))
    return entries


def _assign_splits(entries: list[tuple[str | None, Sample]], split_by_image: dict[Path, str]) -> list[str]:
    """Add the images of one directory to `split_by_image`, and return an error for each conflict."""
    errors = []
    for split, sample in entries:
        if split and split_by_image.setdefault(sample.image_path, split) != split:
            errors.append(f"{sample.image_path}: is in both the {split_by_image[sample.image_path]} and {split} splits")
    has_explicit_splits = any(split for split, _ in entries)
    for _, sample in entries:
        is_held_out = not has_explicit_splits and zlib.crc32(sample.name.encode()) % VALIDATION_INTERVAL == 0
        split_by_image.setdefault(sample.image_path, "val" if is_held_out else "train")
    return errors


def _raise_if_errors(errors: list[str]) -> None:
    unique_errors = list(dict.fromkeys(errors))
    if not unique_errors:
        return
    lines = ["invalid data set:", *unique_errors[:MAX_REPORTED_ERROR_COUNT]]
    if len(unique_errors) > MAX_REPORTED_ERROR_COUNT:
        lines.append(f"and {len(unique_errors) - MAX_REPORTED_ERROR_COUNT} more")
    raise InputError("\n  ".join(lines))
