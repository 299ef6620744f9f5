"""A text file that contains only complete lines, even after a crash or a full disk."""

from pathlib import Path


class LineFile:
    """An unbuffered, new file. If a write fails, its partial data is truncated away."""

    def __init__(self, path: Path, footer: str = "") -> None:
        """Create `path`. `footer` always follows the written text, so that a JSON document is valid at every moment."""
        self._path = path
        self._footer = footer.encode()
        self._file = path.open("xb", buffering=0)
        self._size_bytes = 0  # without the footer

    def write(self, text: str) -> None:
        """Append `text`, which must be complete lines. Raise OSError with the file name on failure."""
        if not text:
            return
        data = text.encode(errors="backslashreplace")
        try:
            self._write_at_end(data + self._footer)
        except OSError as error:
            self._file.truncate(self._size_bytes)
            self._write_at_end(self._footer if self._size_bytes else b"")
            raise OSError(error.errno, error.strerror, str(self._path)) from None
        self._size_bytes += len(data)

    def close(self) -> None:
        self._file.close()

    def _write_at_end(self, data: bytes) -> None:
        self._file.seek(self._size_bytes)
        while data:
            data = data[self._file.write(data) :]
