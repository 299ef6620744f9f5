"""The events that `Pipeline.process_event` accepts, and their processing order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from marine_perception.conversions.sensors import CameraSetup
from marine_perception.navigation.reports import Attitude, Report
from marine_perception.vision.results import FrameResult

# Attitude is processed this much early, so that a frame's pose is interpolated and not extrapolated.
_ATTITUDE_LEAD_S = 0.1


@dataclass(frozen=True, eq=False)
class Frame:
    """A decoded image, before vision."""

    stamp: float  # seconds, on the camera's clock
    camera: str | None  # None for a single image, which is independent of the adjacent frames
    source: str  # file name or topic
    image: NDArray[np.uint8]  # (height, width, 3), BGR
    time_offset_s: float = 0.0  # the camera's parameter
    starts_clip: bool = False  # the first frame of a video file or an image sequence
    timed_by_arrival: bool = False  # the capture time is unknown, and `stamp` is the arrival time


@dataclass(frozen=True)
class ProcessedFrame:
    """A frame's vision result that was computed elsewhere, such as in a vision node."""

    camera: str
    result: FrameResult
    has_detections: bool = True  # False if the detector did not run, and the detections are only the wakes' hulls
    timed_by_arrival: bool = False


@dataclass(frozen=True)
class CameraChange:
    """A camera's intrinsics and mount, valid from `stamp` on."""

    stamp: float
    camera: str
    setup: CameraSetup


Event = Frame | CameraChange | Report


class EventReader(Protocol):
    """One input. Its constructor does the validation that is fast."""

    name: str
    cameras: tuple[str, ...]
    progress: float  # 0 to 1

    def read_events(self) -> Iterator[Event]:
        """Yield the events sorted by `get_event_time`, except for an occasional late report."""


def get_event_time(event: Event) -> float:
    """Return the time at which `event` is processed, in seconds on the common clock."""
    if isinstance(event, Frame):
        return event.stamp + event.time_offset_s
    return event.stamp - _ATTITUDE_LEAD_S if isinstance(event, Attitude) else event.stamp
