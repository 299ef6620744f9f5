"""File-system helpers: image suffixes, output directories and atomic writes."""

import os
import threading
from pathlib import Path

from marine_perception.errors import InputError

IMAGE_SUFFIXES = frozenset((".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".jp2"))


def require_empty_directory(directory: Path) -> None:
    """Raise InputError unless `directory` is missing or empty."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} exists and is not an empty directory; results are never overwritten")


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path`, so that a reader sees either the old file or the complete new one."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}.partial")
    try:
        with temporary_path.open("wb") as stream:
            stream.write(content)
            os.fsync(stream.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
