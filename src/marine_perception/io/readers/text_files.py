"""Reads the lines of text files, and sorts file names."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from marine_perception.io.run_log import RunLog
from marine_perception.navigation.sentences import MAX_LINE_LENGTH

GZIP_MAGIC = b"\x1f\x8b"


def sort_paths_naturally(paths: Iterable[Path]) -> list[Path]:
    """Sort `paths` with numbers compared by value, so that frame_2 precedes frame_10."""

    def get_sort_key(path: Path) -> tuple[list[str | int], str]:
        parts = re.split(r"([0-9]+)", path.as_posix().lower())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.as_posix()

    return sorted(paths, key=get_sort_key)


def read_lines(path: Path, run_log: RunLog) -> Iterator[str]:
    """Yield the lines of a plain or gzipped UTF-8 file, each truncated to MAX_LINE_LENGTH + 1 characters."""
    with path.open("rb") as file:
        open_file = gzip.open if file.read(len(GZIP_MAGIC)) == GZIP_MAGIC else open
    with open_file(path, "rt", encoding="utf-8-sig", errors="replace") as stream:
        try:
            while line := stream.readline(MAX_LINE_LENGTH + 1):
                yield line
                while len(line) > MAX_LINE_LENGTH and not line.endswith("\n"):
                    line = stream.readline(MAX_LINE_LENGTH + 1)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            run_log.add_warning(f"{path.name} is truncated or corrupt; it was read up to the error")
