"""Reads events on a background thread. Decoders release the GIL, so reading overlaps with inference."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from marine_perception.io.events import Event, Frame
from marine_perception.io.readers.inputs import Inputs

_QUEUED_BATCH_COUNT = 5  # each may hold a frame; more only costs memory
_LOOKAHEAD_BATCH_COUNT = 2  # how early `prefetch_frame` is called
_MAX_BATCH_LENGTH = 500  # events


class _Batch(NamedTuple):
    events: list[Event]  # only the last can be a frame; empty at the end of the input
    progress: float


class PrefetchReader:
    """Reads `inputs` ahead of the consumer, in batches that end at each frame."""

    def __init__(self, inputs: Inputs) -> None:
        self.busy_s = 0.0  # total time spent reading
        self.progress = 0.0  # the fraction that has been yielded, from 0 to 1
        self._inputs = inputs
        self._events = inputs.read_events()
        self._executor = ThreadPoolExecutor(1, "read")
        self._batches = deque(self._executor.submit(self._read_batch) for _ in range(_QUEUED_BATCH_COUNT))

    def is_empty(self) -> bool:
        """Block until the next batch is read, and return whether the input has ended."""
        return not self._batches[0].result().events

    def read_events(self, prefetch_frame: Callable[[Frame], None]) -> Iterator[Event]:
        """Yield the events, and call `prefetch_frame` with each frame up to two batches before it is yielded."""
        first_new_index = 0
        while not self.is_empty():
            for future in list(self._batches)[first_new_index : _LOOKAHEAD_BATCH_COUNT + 1]:
                if future.exception() is None:  # an exception is raised when its batch is due
                    events = future.result().events
                    if events and isinstance(events[-1], Frame):
                        prefetch_frame(events[-1])
            first_new_index = _LOOKAHEAD_BATCH_COUNT
            batch = self._batches.popleft().result()
            self._batches.append(self._executor.submit(self._read_batch))
            yield from batch.events
            self.progress = batch.progress

    def close(self) -> None:
        """Cancel the queued reads, and stop the thread."""
        self._executor.shutdown(cancel_futures=True)

    def _read_batch(self) -> _Batch:
        start_time_s = time.perf_counter()
        events = []
        for event in self._events:
            events.append(event)
            if isinstance(event, Frame) or len(events) == _MAX_BATCH_LENGTH:
                break
        self.busy_s += time.perf_counter() - start_time_s
        return _Batch(events, self._inputs.progress)
