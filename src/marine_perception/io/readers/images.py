"""Reads image files as frames."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from marine_perception.errors import InputError
from marine_perception.io.events import Frame
from marine_perception.io.image_decoding import decode_image_file
from marine_perception.io.run_log import RunLog

MAX_IMAGE_BYTES = 1 << 30
_IMAGE_MAGICS = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*")  # JPEG, PNG, little- and big-endian TIFF


def is_image(path: Path, leading_bytes: bytes) -> bool:
    """Return whether the file at `path`, which starts with `leading_bytes`, is one JPEG, PNG or TIFF image."""
    return leading_bytes.startswith(_IMAGE_MAGICS) and path.suffix.lower() not in (".mjpg", ".mjpeg")


class ImageReader:
    """The `EventReader` of image files."""

    def __init__(
        self, files: Sequence[tuple[Path, str]], camera: str, start_s: float, fps: float | None, run_log: RunLog
    ) -> None:
        """Read `files`, each a path and its name in the results.

        With `fps` they are a sequence of `camera` that starts at `start_s`. Otherwise they are independent images.
        """
        self.name = files[0][1] if len(files) == 1 else f"{len(files)} images"
        self.cameras: tuple[str, ...] = (camera,) if fps else ()
        self.progress = 0.0
        name_counts = Counter(name for _, name in files)
        self._files = [(path, name if name_counts[name] == 1 else str(path)) for path, name in files]
        self._camera = camera if fps else None
        self._start_s = start_s
        self._fps = fps or 1.0
        self._run_log = run_log

    def read_events(self) -> Iterator[Frame]:
        """Yield a frame for each readable file. Raise InputError if there is none."""
        error_messages = []
        is_first = True
        for index, (path, name) in enumerate(self._files):
            self.progress = (index + 1) / len(self._files)
            try:
                if path.stat().st_size > MAX_IMAGE_BYTES:
                    raise InputError(f"the file is larger than {MAX_IMAGE_BYTES >> 30} GB")
                image = decode_image_file(path.read_bytes())
            except (InputError, OSError) as error:
                cause = getattr(error, "strerror", None) or str(error)
                self._run_log.count_skipped(name, cause)
                error_messages.append(f"{path}: {cause}")
                continue
            yield Frame(self._start_s + index / self._fps, self._camera, name, image, starts_clip=is_first)
            is_first = False
        if is_first:
            other_count = len(error_messages) - 1
            suffix = f"; the other {other_count} images are also unreadable" if other_count else ""
            raise InputError(error_messages[0] + suffix)
