"""Index the files of one data set directory, and resolve the image references of its label files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath

from PIL import ExifTags, Image, UnidentifiedImageError

from marine_perception.datasets.sample import Sample
from marine_perception.errors import InputError
from marine_perception.files import IMAGE_SUFFIXES

MASK_STEM_SUFFIX = "_mask"
_MASK_DIRECTORY_PATTERN = re.compile(r"(masks?|scene|water)([_-](train|val|valid|validation|test))?")
_SPLIT_PATTERN = re.compile(r"(?<![a-z])(train(?:ing)?|val(?:id(?:ation)?)?|test)(?![a-z])")
_SPLIT_BY_PREFIX = {"tr": "train", "va": "val", "te": "test"}
_TRANSPOSING_EXIF_ORIENTATIONS = (5, 6, 7, 8)


class ImageIndex:
    """The files under `root`, classified as images, masks and others.

    If `root` has no images, its labels refer to `previous_samples`, the samples of earlier directories by image path.
    """

    def __init__(self, root: Path, previous_samples: Mapping[Path, Sample]) -> None:
        if not root.is_dir():
            raise InputError(f"{root}: no such data set directory")
        self.root = root
        self._previous_samples = dict(previous_samples)
        self.files = sorted(
            Path(directory, filename)
            for directory, _, filenames in os.walk(root, followlinks=True)
            for filename in filenames
            if not any(part.startswith(".") for part in Path(directory, filename).relative_to(root).parts)
        )
        image_files = [path for path in self.files if path.suffix.lower() in IMAGE_SUFFIXES]
        self.masks = {path: mask_type for path in image_files if (mask_type := self._get_mask_type(path))}
        under_images_directory = [path for path in image_files if "images" in self.get_directory_names(path)]
        self.images = under_images_directory or [path for path in image_files if path not in self.masks]
        self._images_by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.images or self._previous_samples:
            self._images_by_stem[path.stem.lower()].append(path)

    def get_directory_names(self, path: Path) -> list[str]:
        """Return the lowercase names of the directories between the root and the file `path`."""
        return [name.lower() for name in path.relative_to(self.root).parent.parts]

    def find_mask_directory(self, path: Path) -> Path | None:
        """Return the outermost mask directory, such as `masks/` or `water_train/`, that contains `path`."""
        for directory in reversed(path.relative_to(self.root).parents):
            if _MASK_DIRECTORY_PATTERN.fullmatch(directory.name.lower()):
                return self.root / directory
        return None

    def infer_split(self, path: Path) -> str | None:
        """Return "train", "val" or "test" if the directories of `path`, or the name of a JSON file, contain it."""
        names = self.get_directory_names(path)
        if path.suffix.lower() == ".json":
            names.append(path.name)
        exact_names = [name for name in names if _SPLIT_PATTERN.fullmatch(name)]  # sea-test/train is train
        return _parse_split("/".join(exact_names or names))

    def read_split_lists(self) -> Iterator[tuple[str, Path]]:
        """Yield the split and path of each image in a list such as YOLO's val.txt."""
        for path in self.files:
            if path.suffix.lower() == ".txt" and (split := _parse_split(path.name)):
                for line in map(str.strip, path.read_text("utf-8-sig", "replace").splitlines()):
                    if Path(line).suffix.lower() in IMAGE_SUFFIXES and (image_path := self.find_image(line, path)):
                        yield split, image_path

    @cached_property
    def unsupported_label_errors(self) -> dict[str, str]:
        """Error messages, by lowercase image stem, for label files in an unsupported format or location."""
        errors = {}
        images = set(self.images)
        for path in self.files:
            stem = path.stem.lower()
            suffix = path.suffix.lower()
            if suffix == ".xml" and b"<annotation" in path.read_bytes():
                errors[stem] = f"{path}: Pascal VOC is not supported; export the labels as COCO or YOLO"
            elif suffix in IMAGE_SUFFIXES and path not in self.masks:
                if stem.endswith(MASK_STEM_SUFFIX):
                    errors[stem.removesuffix(MASK_STEM_SUFFIX)] = (
                        f"{path}: put masks under masks/ or water/, and list any custom classes in scene_classes.txt"
                    )
                elif path not in images and self.find_mask_directory(path):
                    errors[stem] = f"{path}: a mask must be a PNG"
        return errors

    def find_image(self, reference: str, label_path: Path) -> Path | None:
        """Return the image with the stem of `reference` whose directories best match it and `label_path`.

        Raises `InputError` if two images match equally well.
        """
        reference_path = PurePosixPath(reference.replace("\\", "/"))
        split = self.infer_split(label_path)

        def score_match(path: Path) -> tuple[int, bool, int, bool, bool]:
            directories = path.parent.parts
            name_matches = map(str.__eq__, directories[::-1], reference_path.parent.parts[::-1])
            previous_sample = self._previous_samples.get(path)
            return (
                len(list(takewhile(bool, name_matches))),
                previous_sample is None and self.infer_split(path) == split,
                len(set(directories) & set(label_path.parent.parts)),
                path.name == reference_path.name,
                previous_sample is not None and previous_sample.name == reference,
            )

        candidates = sorted(self._images_by_stem.get(reference_path.stem.lower(), ()), key=score_match, reverse=True)
        if len(candidates) > 1 and score_match(candidates[0]) == score_match(candidates[1]):
            raise InputError(f"{label_path}: '{reference}' is ambiguous: {candidates[0]} or {candidates[1]}")
        return candidates[0] if candidates else None

    def create_sample(self, image_path: Path) -> Sample:
        """Return a sample without labels, whose size is that of the image after its EXIF rotation."""
        if previous_sample := self._previous_samples.get(image_path):
            return Sample(image_path, previous_sample.name, previous_sample.width, previous_sample.height)
        try:
            with Image.open(image_path) as image:
                orientation = None if image.format == "PNG" else image.getexif().get(ExifTags.Base.Orientation)
                width, height = image.size[::-1] if orientation in _TRANSPOSING_EXIF_ORIENTATIONS else image.size
        except (UnidentifiedImageError, OSError) as error:
            raise InputError(f"{image_path}: not a readable image") from error
        name = re.sub(r"(?i)^images/", "", image_path.relative_to(self.root).as_posix())
        return Sample(image_path.resolve(), name, width, height)

    def _get_mask_type(self, path: Path) -> str | None:
        if path.suffix.lower() != ".png" or "images" in self.get_directory_names(path):
            return None
        directory = self.find_mask_directory(path)
        if directory is None:
            return None
        return "water" if directory.name.lower().startswith("water") else "scene"


def _parse_split(text: str) -> str | None:
    match = _SPLIT_PATTERN.search(text.lower())
    return _SPLIT_BY_PREFIX[match[1][:2]] if match else None
