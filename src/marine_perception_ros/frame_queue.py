"""Frame dropping and load shedding, for frames that arrive faster than they are processed."""

import math
from collections import deque
from typing import Generic, TypeVar

from marine_perception.fusion.diagnostics import DiagnosticLevel, HealthStatus
from marine_perception.vision.pipeline import Stage

Frame = TypeVar("Frame")

_OPTIONAL_STAGES = Stage.WAKES | Stage.SCENE
_OVERLOAD_HOLD_S = 2.0  # the overload state lasts this long after a dropped frame


class LatestFrameQueue(Generic[Frame]):
    """A queue of one frame between two threads. Every `now_s` is in seconds of a monotonic clock.

    During overload, the wake and scene stages run once every `shed_period_s`.
    """

    def __init__(self, shed_period_s: float) -> None:
        self._shed_period_s = shed_period_s
        self._frames: deque[Frame] = deque(maxlen=1)
        self._last_drop_time_s = -math.inf
        self._last_full_processing_time_s = -math.inf
        self.received_count = 0
        self.dropped_count = 0
        self.shed_count = 0

    def put_frame(self, frame: Frame, now_s: float) -> None:
        """Queue `frame`, and drop the previous frame if it is still queued."""
        self.received_count += 1
        if self.pop_frame() is not None:
            self.dropped_count += 1
            self._last_drop_time_s = now_s
        self._frames.append(frame)

    def pop_frame(self) -> Frame | None:
        """Remove and return the queued frame, or return None if the queue is empty."""
        try:
            return self._frames.pop()
        except IndexError:
            return None

    def select_stages_under_load(self, requested_stages: Stage, now_s: float) -> Stage:
        """Return the stages to run on this frame: `requested_stages`, without wakes and scene if they are shed."""
        is_within_shed_period = now_s - self._last_full_processing_time_s < self._shed_period_s
        if requested_stages & _OPTIONAL_STAGES and self._is_overloaded(now_s) and is_within_shed_period:
            self.shed_count += 1
            return requested_stages & ~_OPTIONAL_STAGES
        self._last_full_processing_time_s = now_s
        return requested_stages

    def get_health(self, now_s: float) -> HealthStatus:
        """Return the `load` status, with the frame counts."""
        counts = (
            f"{self.received_count} frames: {self.dropped_count} dropped, {self.shed_count} without wakes and scene"
        )
        if self._is_overloaded(now_s):
            message = f"{counts}; frames arrive faster than they are processed"
            return HealthStatus("load", DiagnosticLevel.WARNING, "overloaded", message)
        return HealthStatus("load", DiagnosticLevel.OK, "ok", counts)

    def _is_overloaded(self, now_s: float) -> bool:
        return now_s - self._last_drop_time_s < _OVERLOAD_HOLD_S
