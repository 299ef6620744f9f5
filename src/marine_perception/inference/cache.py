"""A disk cache of compiled networks, which shortens start-up."""

import hashlib
import logging
import os
import threading
from pathlib import Path

from marine_perception.files import write_atomically

MAX_CACHE_BYTES = 1 << 30
_DIGEST_BYTES = 32

logger = logging.getLogger(__name__)
_write_lock = threading.Lock()  # eviction must not delete a file that another thread is inspecting


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "marine-perception"


class CacheEntry:
    """One compiled network. `key` must contain everything that the compiled result depends on."""

    def __init__(self, *key: object) -> None:
        self.path = get_cache_directory() / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.compiled"

    def read(self) -> bytes | None:
        """Return the cached bytes, or None if they are missing or fail their checksum."""
        try:
            file_contents = self.path.read_bytes()
        except OSError:
            return None
        contents = file_contents[_DIGEST_BYTES:]
        return contents if hashlib.sha256(contents).digest() == file_contents[:_DIGEST_BYTES] else None

    def write(self, contents: bytes) -> None:
        """Write `contents` atomically. A full or read-only disk logs a warning and raises nothing."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with _write_lock:
                write_atomically(self.path, hashlib.sha256(contents).digest() + contents)
                self._evict_oldest_entries()
        except OSError as error:
            logger.warning("%s: the compiled network was not cached: %s", self.path.parent, error.strerror)

    def _evict_oldest_entries(self) -> None:
        total_bytes = 0
        for path in sorted(self.path.parent.glob("*.compiled"), key=lambda entry: -entry.stat().st_mtime):
            total_bytes += path.stat().st_size
            if total_bytes > MAX_CACHE_BYTES and path != self.path:
                path.unlink(missing_ok=True)
