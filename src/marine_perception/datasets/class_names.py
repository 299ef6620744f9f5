"""Read and normalize the class names of a data set."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from marine_perception.errors import InputError
from marine_perception.yaml_text import load_yaml_as_text

SCENE_CLASSES_FILENAME = "scene_classes.txt"
YOLO_CLASSES_FILENAMES = ("classes.txt", "obj.names", "_darknet.labels")


def normalize_class_name(text: object) -> str:
    """Return `text` in lowercase NFKC with single spaces; raise `ValueError` if it is None or blank."""
    name = " ".join(unicodedata.normalize("NFKC", str(text)).lower().split())
    if text is None or not name:
        raise ValueError("a class has no name")
    return name


def read_class_list(path: Path) -> list[str]:
    """Return the class names of a text file that has one per line."""
    try:
        return [normalize_class_name(line) for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_yolo_class_names(paths: Sequence[Path]) -> dict[Path, dict[int, str]]:
    """Return the class names by index for each directory that has a list among `paths`. YAML takes precedence."""
    class_lists = [(path, _read_yaml_names(path)) for path in paths if path.suffix.lower() in (".yaml", ".yml")]
    class_lists += [
        (path, dict(enumerate(read_class_list(path)))) for path in paths if path.name.lower() in YOLO_CLASSES_FILENAMES
    ]
    names_by_directory: dict[Path, dict[int, str]] = {}
    for path, names in class_lists:
        if names:
            names_by_directory.setdefault(path.parent, names)
    return names_by_directory


def _read_yaml_names(path: Path) -> dict[int, str]:
    content = load_yaml_as_text(path)
    names = content.get("names") if isinstance(content, dict) else None
    if not names:
        return {}
    try:
        indexed_names = enumerate(names) if isinstance(names, list) else names.items()
        return dict(sorted((int(index), normalize_class_name(name)) for index, name in indexed_names))
    except (ValueError, AttributeError):
        raise InputError(f"{path}: names must be a list such as [tug, ferry], or lines such as `0: tug`") from None
