"""Readers for COCO, LabelMe, YOLO text, scene points and PNG masks."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from marine_perception.classes import SCENE_CLASSES, SHIP
from marine_perception.datasets.class_names import (
    SCENE_CLASSES_FILENAME,
    YOLO_CLASSES_FILENAMES,
    normalize_class_name,
    read_class_list,
    read_yolo_class_names,
)
from marine_perception.datasets.image_index import MASK_STEM_SUFFIX, ImageIndex
from marine_perception.datasets.sample import LabeledObject, Sample, compute_bounding_box
from marine_perception.errors import InputError

PARTIAL_FLAG = "other_classes_unlabelled"  # LabelMe flag: the file labels only the classes that it contains
_YOLO_COORDINATE_MARGIN = 0.02  # labeling tools round coordinates to slightly outside 0..1


class LabelReader:
    """Read the label files of one data set directory, collecting every error in `errors`."""

    def __init__(self, index: ImageIndex) -> None:
        self.errors: list[str] = []
        self.object_classes: list[str] = []
        class_files = [path for path in index.files if path.name.lower() == SCENE_CLASSES_FILENAME]
        self.scene_classes = read_class_list(class_files[0]) if class_files else []
        self._index = index
        self._labelme_samples: list[tuple[Sample, bool]] = []  # with the value of each file's PARTIAL_FLAG

    def read_samples(self) -> list[tuple[str | None, Sample]]:
        """Return one sample per label file and image, with the split that the file's path names, if any."""
        entries: list[tuple[str | None, Sample]] = []
        for path in self._index.files:
            try:
                for sample in self._read_file(path):
                    self._check_coordinates(sample, path)
                    entries.append((self._index.infer_split(path), sample))
            except InputError as error:
                self.errors.append(str(error))
            except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
                self.errors.append(f"{path}: malformed labels ({type(error).__name__}: {error})")
        # LabelMe has no class list, so its classes are those that occur in any file.
        labelme_classes = {item.label for sample, _ in self._labelme_samples for item in sample.objects}
        for sample, is_partial in self._labelme_samples:
            sample.labeled_classes = {item.label for item in sample.objects} if is_partial else set(labelme_classes)
        self._register_classes(sorted(labelme_classes))
        return entries

    def _read_file(self, path: Path) -> Iterator[Sample]:
        if path in self._index.masks:
            yield from self._read_mask(path)
        elif path.suffix.lower() == ".txt":
            yield from self._read_yolo(path)
        elif path.suffix.lower() == ".json":
            content = json.loads(path.read_bytes())
            if not isinstance(content, dict):
                return
            if "images" in content and ("categories" in content or "annotations" in content):
                yield from self._read_coco(path, content)
            elif "shapes" in content:
                yield from self._read_labelme(path, content)
            elif "points" in path.stem.lower():
                yield from self._read_points(path, content)

    def _read_coco(self, path: Path, content: dict[str, Any]) -> Iterator[Sample]:
        class_names = _parse_coco_categories(content)
        self._register_classes(list(class_names.values()))
        # IDs are compared as strings, because converters mix numbers and strings in one file.
        objects_by_image: dict[str, list[LabeledObject]] = {str(entry["id"]): [] for entry in content["images"]}
        if len(objects_by_image) < len(content["images"]):
            raise InputError(f"{path}: two of its images have the same id")
        for annotation in content.get("annotations", []):
            if str(annotation["category_id"]) not in class_names:
                self.errors.append(f"{path}: class {annotation['category_id']} is not among its categories")
            elif str(annotation["image_id"]) not in objects_by_image:
                self.errors.append(f"{path}: image_id {annotation['image_id']} is not among its images")
            else:
                objects_by_image[str(annotation["image_id"])].append(_parse_coco_annotation(annotation, class_names))
        if max((max(item.box) for objects in objects_by_image.values() for item in objects), default=math.inf) <= 1:
            raise InputError(f"{path}: its boxes are fractions of the image size, but COCO boxes are in pixels")
        for entry in content["images"]:
            if sample := self._create_sample(entry["file_name"], path):
                self._check_image_size(sample, entry.get("width"), entry.get("height"), path)
                sample.labeled_classes = set(class_names.values())
                if not entry.get("hulls_labelled", True):
                    sample.labeled_classes.discard(SHIP)
                sample.objects = objects_by_image[str(entry["id"])]
                yield sample

    def _read_labelme(self, path: Path, content: dict[str, Any]) -> Iterator[Sample]:
        sample = self._create_sample(content.get("imagePath") or path.name, path)
        if sample is None:
            return
        self._check_image_size(sample, content.get("imageWidth"), content.get("imageHeight"), path)
        polygons_by_group = defaultdict(list)
        for shape_index, shape in enumerate(content["shapes"]):
            label = normalize_class_name(shape["label"])
            shape_type = (shape.get("shape_type") or "polygon").strip().lower()
            points = np.array(shape["points"], np.float32).reshape(-1, 2)
            if shape_type == "rectangle":
                sample.objects.append(LabeledObject(label, compute_bounding_box((points,))))
            elif shape_type == "polygon":
                group_id = shape.get("group_id")
                polygons_by_group[label, -1 - shape_index if group_id is None else group_id].append(points)
            elif shape_type == "point":
                sample.points.append((float(points[0, 0]), float(points[0, 1]), label))
            else:
                self.errors.append(
                    f"{path}: shape_type '{shape_type}' is not supported; use polygon, rectangle or point"
                )
        for (label, _), polygons in polygons_by_group.items():
            sample.objects.append(LabeledObject(label, compute_bounding_box(tuple(polygons)), tuple(polygons)))
        self._check_point_classes(sample, path)
        flags = content.get("flags") or {}
        self._labelme_samples.append((sample, bool(flags.get(PARTIAL_FLAG))))
        yield sample

    def _read_yolo(self, path: Path) -> Iterator[Sample]:
        if path.name.lower() in (*YOLO_CLASSES_FILENAMES, SCENE_CLASSES_FILENAME):
            return
        if "labels" not in self._index.get_directory_names(path) and self._index.find_image(path.name, path) is None:
            return  # a README or a list of files
        class_lists = self._yolo_class_names
        if not class_lists:
            raise InputError(f"{self._index.root}: YOLO labels need their class names, in data.yaml or classes.txt")
        # The nearest list applies: LabelImg writes one per directory, each in its own order.
        ancestor_lists = (class_lists[directory] for directory in path.parents if directory in class_lists)
        class_names = next(ancestor_lists, next(iter(class_lists.values())))
        self._register_classes(list(class_names.values()))
        if sample := self._create_sample(path.as_posix(), path):
            sample.labeled_classes = set(class_names.values())
            for line_number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
                if line.strip():
                    sample.objects.append(_parse_yolo_line(line, class_names, sample, f"{path}, line {line_number}"))
            yield sample

    def _read_points(self, path: Path, content: dict[str, Any]) -> Iterator[Sample]:
        for image_name, points in content.items():
            if sample := self._create_sample(image_name, path):
                sample.points = [(float(x), float(y), normalize_class_name(label)) for x, y, label in points]
                self._check_point_classes(sample, path)
                yield sample

    def _read_mask(self, path: Path) -> Iterator[Sample]:
        reference = path.with_stem(re.sub(f"(?i)(?<=.){MASK_STEM_SUFFIX}$", "", path.stem))
        if reference != path and self._index.find_image(path.as_posix(), path):
            reference = path  # the image's own name ends in the suffix
        if sample := self._create_sample(reference.as_posix(), path):
            if self._index.masks[path] == "water":
                sample.water_mask = path
            else:
                sample.scene_mask = path
            yield sample

    def _create_sample(self, reference: str, label_path: Path) -> Sample | None:
        """Return an empty sample for the referenced image, or record an error and return None."""
        image_path = self._index.find_image(reference, label_path)
        if image_path is None:
            self.errors.append(f"{label_path}: the image for '{Path(reference).name}' is missing")
            return None
        return self._index.create_sample(image_path)

    def _register_classes(self, names: list[str]) -> None:
        self.object_classes = list(dict.fromkeys(self.object_classes + names))

    def _check_image_size(self, sample: Sample, width: Any, height: Any, path: Path) -> None:
        """Record an error if the image was resized after it was labeled."""
        if width and height and (float(width), float(height)) != (sample.width, sample.height):
            self.errors.append(f"{path}: {sample.name} is {sample.width}x{sample.height}, not {width}x{height}")

    def _check_point_classes(self, sample: Sample, path: Path) -> None:
        valid_classes = self.scene_classes or SCENE_CLASSES
        for label in sorted({label for _, _, label in sample.points} - set(valid_classes)):
            self.errors.append(
                f"{path}: point class '{label}' in {sample.name} is not one of {', '.join(valid_classes)}"
            )

    def _check_coordinates(self, sample: Sample, path: Path) -> None:
        shapes: list[Any] = [shape for item in sample.objects for shape in (item.box, *item.polygons)]
        shapes += [point[:2] for point in sample.points]
        if not all(np.isfinite(shape).all() for shape in shapes):
            self.errors.append(f"{path}: a coordinate in {sample.name} is not a number")
        elif any(min(item.box[2:]) < 0 for item in sample.objects):
            self.errors.append(f"{path}: a box in {sample.name} has a negative width or height")

    @cached_property
    def _yolo_class_names(self) -> dict[Path, dict[int, str]]:
        return read_yolo_class_names(self._index.files)


def _parse_yolo_line(line: str, class_names: dict[int, str], sample: Sample, location: str) -> LabeledObject:
    fields = re.findall(r"[^\s;]+", line)
    if len(fields) < 5:  # commas are separators only if nothing else is; otherwise they are decimal commas
        fields = re.findall(r"[^\s;,]+", line)
    try:
        class_index, *values = (float(field.strip(",").replace(",", ".")) for field in fields)
    except ValueError:
        raise InputError(
            f"{location}: expected only numbers, starting with the class index, got {line[:60]!r}"
        ) from None
    if class_index not in class_names:
        raise InputError(f"{location}: class {fields[0]} is out of range; valid are {', '.join(map(str, class_names))}")
    if len(values) < 4 or len(values) % 2:
        raise InputError(f"{location}: expected a class and then a box or a polygon, got {len(fields)} numbers")
    if not all(-_YOLO_COORDINATE_MARGIN <= value <= 1 + _YOLO_COORDINATE_MARGIN for value in values):
        raise InputError(f"{location}: coordinates must be fractions of the image size, from 0 to 1, got {line[:60]!r}")
    label = class_names[int(class_index)]
    points = (np.reshape(values, (-1, 2)) * (sample.width, sample.height)).astype(np.float32)
    if len(points) > 2:
        return LabeledObject(label, compute_bounding_box((points,)), (points,))
    (center_x, center_y), (width, height) = points.tolist()
    return LabeledObject(label, (center_x - width / 2, center_y - height / 2, width, height))


def _parse_coco_categories(content: dict[str, Any]) -> dict[str, str]:
    """Return the class names by ID, without the unused root category that Roboflow names after the project."""
    categories = content["categories"]
    parent_names = {category.get("supercategory") for category in categories} - {"none"}
    used_ids = {str(annotation["category_id"]) for annotation in content.get("annotations", [])}
    class_names = {}
    for category in categories:
        is_root = category.get("supercategory") == "none" and category["name"] in parent_names
        if str(category["id"]) in used_ids or not is_root:
            class_names[str(category["id"])] = normalize_class_name(category["name"])
    return class_names


def _parse_coco_annotation(annotation: dict[str, Any], class_names: dict[str, str]) -> LabeledObject:
    segmentation = annotation.get("segmentation")
    flat_polygons = segmentation if isinstance(segmentation, list) else []  # a run-length mask is reduced to its box
    polygons = tuple(np.array(values, np.float32).reshape(-1, 2) for values in flat_polygons if len(values) >= 6)
    x, y, width, height = map(float, annotation.get("bbox") or compute_bounding_box(polygons))
    label = class_names[str(annotation["category_id"])]
    return LabeledObject(label, (x, y, width, height), polygons, is_crowd=bool(int(annotation.get("iscrowd") or 0)))
