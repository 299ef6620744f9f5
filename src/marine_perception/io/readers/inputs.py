"""Opens any mix of inputs, and merges their events in time order."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from marine_perception.config import DEFAULT_CAMERA, Config
from marine_perception.errors import InputError
from marine_perception.geometry.parameters import CameraParameters
from marine_perception.io.events import Event, EventReader, Frame, get_event_time
from marine_perception.io.readers.ais_csv import read_ais_csv
from marine_perception.io.readers.bag import Bag
from marine_perception.io.readers.bag_events import BagEventReader
from marine_perception.io.readers.images import ImageReader
from marine_perception.io.readers.input_discovery import InputFile, InputType, find_inputs
from marine_perception.io.readers.log_events import LogReader
from marine_perception.io.readers.nmea_log import read_nmea_log
from marine_perception.io.readers.video import VideoReader
from marine_perception.io.run_log import RunLog

MAX_FPS = 1000.0


@dataclass(frozen=True)
class Inputs:
    """The open readers of one run."""

    readers: Sequence[EventReader]
    config: Config

    @property
    def cameras(self) -> list[str]:
        """The names of the cameras that the inputs contain."""
        return list(dict.fromkeys(camera for reader in self.readers for camera in reader.cameras))

    @property
    def has_single_images(self) -> bool:
        """Whether any frames are independent images, which belong to no camera."""
        return any(isinstance(reader, ImageReader) and not reader.cameras for reader in self.readers)

    @property
    def progress(self) -> float:
        """The fraction that has been read, from 0 to 1."""
        return sum(reader.progress for reader in self.readers) / len(self.readers)

    def read_events(self) -> Iterator[Event]:
        """Yield the events of all readers, merged by `get_event_time`."""
        return heapq.merge(*map(self._read_with_time_offset, self.readers), key=get_event_time)

    def _read_with_time_offset(self, reader: EventReader) -> Iterator[Event]:
        if isinstance(reader, BagEventReader) or not reader.cameras:
            return reader.read_events()
        offset_s = self.config.cameras.get(reader.cameras[0], CameraParameters()).time_offset_s
        return (replace(event, time_offset_s=offset_s) for event in reader.read_events() if isinstance(event, Frame))


@contextmanager
def open_inputs(paths: Sequence[Path], config: Config, run_log: RunLog, fps: float | None = None) -> Iterator[Inputs]:
    """Open the inputs at `paths` for the duration of a `with` block.

    Args:
        paths: Files or directories.
        config: The parameters.
        run_log: Receives what is skipped or assumed.
        fps: Read images as a sequence, or a video, at this frame rate.

    Raises:
        InputError: An input cannot be used.
    """
    if fps is not None and not 0 < fps <= MAX_FPS:
        raise InputError(f"--fps is {fps:g}: it must be above 0 and at most {MAX_FPS:g}")
    if not paths:
        raise InputError("no input given")
    input_files = [input_file for path in dict.fromkeys(paths) for input_file in find_inputs(path, run_log)]
    with ExitStack() as stack:
        readers: list[EventReader] = []
        for input_type, path, _ in input_files:
            if input_type is InputType.BAG:
                readers.append(BagEventReader(stack.enter_context(Bag(path)), config, run_log))
            elif input_type is InputType.NMEA_LOG:
                readers.append(LogReader(path, read_nmea_log(path, config, run_log), run_log))
            elif input_type is InputType.AIS_CSV:
                readers.append(LogReader(path, read_ais_csv(path, config, run_log), run_log))
        frame_readers = _open_frame_readers(input_files, config, run_log, fps)
        if config.inputs.video_start is None and any(reader.cameras for reader in frame_readers):
            hint = "; use --start-time or set inputs.video_start to align it with the other inputs" if readers else ""
            run_log.add_warning(f"the video has no start time: it uses a relative clock from 0 s{hint}")
        inputs = Inputs(readers + frame_readers, config)
        _warn_about_unused_cameras(inputs, run_log)
        yield inputs


def _open_frame_readers(
    input_files: Sequence[InputFile], config: Config, run_log: RunLog, fps: float | None
) -> list[EventReader]:
    """Open the videos and images. They have no absolute time, so each camera's play in turn from `video_start`."""
    first_camera = next(iter(config.cameras), DEFAULT_CAMERA)
    start_times_s: dict[str, float] = defaultdict(lambda: config.inputs.video_start or 0.0)
    readers: list[EventReader] = []
    for input_type, path, _ in input_files:
        if input_type is InputType.VIDEO:
            matching_cameras = [name for name in config.cameras if path.stem.startswith(name)]
            camera = max(matching_cameras, key=len, default=first_camera)
            video_reader = VideoReader(path, camera, start_times_s[camera], fps, run_log)
            readers.append(video_reader)
            start_times_s[camera] = video_reader.end_s
    image_files = [(path, name) for input_type, path, name in input_files if input_type is InputType.IMAGE]
    if image_files:
        readers.append(ImageReader(image_files, first_camera, start_times_s[first_camera], fps, run_log))
        if not fps:
            run_log.add_warning("without --fps, images are independent: nothing is tracked, and stamps are indices")
    return readers


def _warn_about_unused_cameras(inputs: Inputs, run_log: RunLog) -> None:
    """Warn if a camera has parameters and no frames, while another has frames and no parameters."""
    unconfigured_names = ", ".join(name for name in inputs.cameras if name not in inputs.config.cameras)
    for name, parameters in inputs.config.cameras.items():
        if unconfigured_names and parameters.model_fields_set and name not in inputs.cameras:
            run_log.add_warning(
                f"cameras.{name} matches no input; these cameras have no parameters: {unconfigured_names}"
            )
