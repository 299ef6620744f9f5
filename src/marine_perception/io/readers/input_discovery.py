"""Finds the inputs at a path, and detects the type of each from its content."""

from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from marine_perception.errors import InputError
from marine_perception.files import IMAGE_SUFFIXES
from marine_perception.io.readers.ais_csv import is_ais_csv
from marine_perception.io.readers.bag import is_bag
from marine_perception.io.readers.images import is_image
from marine_perception.io.readers.nmea_log import is_nmea_log
from marine_perception.io.readers.text_files import GZIP_MAGIC, sort_paths_naturally
from marine_perception.io.readers.video import is_video
from marine_perception.io.run_log import RunLog

_VIDEO_SUFFIXES = frozenset((".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".ts", ".mts", ".mpg", ".y4m"))
_SINGLE_RECORDING_SUFFIXES = frozenset((".mcap", ".db3", ".zstd", *IMAGE_SUFFIXES))  # their directory is one input
_DETECTION_BYTES = 4096


class InputType(Enum):
    BAG = auto()
    VIDEO = auto()
    IMAGE = auto()
    NMEA_LOG = auto()
    AIS_CSV = auto()
    DIRECTORY = auto()


class InputFile(NamedTuple):
    input_type: InputType
    path: Path
    name: str  # in the results


def find_inputs(path: Path, run_log: RunLog) -> list[InputFile]:
    """Return the inputs at or under `path`. Raise InputError if there is none."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        if not path.is_file():
            raise InputError(f"{path}: not a regular file; record a port or a pipe to a file first")
        if input_type := _detect_input_type(path):
            return [InputFile(input_type, path, path.name)]
        cause = "not a ROS bag, video, image, NMEA log or AIS CSV" if path.stat().st_size else "the file is empty"
        raise InputError(f"{path}: {cause}")
    input_files = _scan_directory(path, path, run_log)
    if not input_files:
        raise InputError(f"{path}: no image, bag, video or log in this directory")
    return input_files


def list_recordings(paths: list[Path]) -> list[Path]:
    """Return `paths`, with each directory of recordings replaced by its entries."""
    recordings = []
    for path in paths:
        entries = _list_visible_entries(path) if path.is_dir() else []
        if any(entry.suffix.lower() in _SINGLE_RECORDING_SUFFIXES for entry in entries):
            recordings.append(path)
        else:
            recordings += [entry for entry in entries if entry.is_dir() or _detect_input_type(entry)] or [path]
    return recordings


def _scan_directory(directory: Path, root: Path, run_log: RunLog) -> list[InputFile]:
    """Return only the images if `directory` has any, and otherwise every recording in and under it."""
    if is_bag(directory):
        return [InputFile(InputType.BAG, directory, directory.name)]
    input_types = {
        path: InputType.DIRECTORY if path.is_dir() else _detect_input_type(path)
        for path in _list_visible_entries(directory)
    }
    has_images = InputType.IMAGE in input_types.values()
    input_files = []
    for path, input_type in input_types.items():
        if input_type is None:
            run_log.count_skipped(root.resolve().name, "file that is not an image, video, bag or log")
        elif has_images and input_type is not InputType.IMAGE:
            run_log.add_warning(f"{path} is ignored because its directory has images; pass it as a separate input")
        elif input_type is not InputType.DIRECTORY:
            input_files.append(InputFile(input_type, path, path.relative_to(root).as_posix()))
        elif not path.is_symlink():
            input_files += _scan_directory(path, root, run_log)
    return input_files


def _list_visible_entries(directory: Path) -> list[Path]:
    return sort_paths_naturally(path for path in directory.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _detect_input_type(path: Path) -> InputType | None:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES and not (path.is_file() and path.stat().st_size):
        return InputType.IMAGE  # so that it is counted as an invalid image
    if not path.is_file():
        return None
    with path.open("rb") as file:
        leading_bytes = file.read(_DETECTION_BYTES)
    if is_image(path, leading_bytes):
        return InputType.IMAGE
    # Video is tested before text, because a dash camera's video contains NMEA sentences.
    is_binary = b"\0" in leading_bytes and not leading_bytes.startswith(GZIP_MAGIC)
    if is_binary and is_bag(path):
        return InputType.BAG
    if is_binary and suffix not in IMAGE_SUFFIXES and is_video(path):
        return InputType.VIDEO
    if is_ais_csv(path):
        return InputType.AIS_CSV
    if is_nmea_log(path):
        return InputType.NMEA_LOG
    # The name decides last, so that the matching reader reports what is wrong with the content.
    if suffix in IMAGE_SUFFIXES:
        return InputType.IMAGE
    if suffix in _VIDEO_SUFFIXES:
        return InputType.VIDEO
    return InputType.BAG if is_bag(path) else None
