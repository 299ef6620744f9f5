"""Sorts streams by time in bounded memory."""

import heapq
import math
import pickle
from collections.abc import Iterable, Iterator
from itertools import count, islice
from operator import attrgetter
from tempfile import TemporaryFile
from typing import IO, Generic, TypeVar

from marine_perception.navigation.reports import Report

Item = TypeVar("Item")

_RUN_LENGTH = 50_000  # reports that are sorted in memory at a time
_BLOCK_LENGTH = 200  # reports per pickle in the spill file
_get_stamp = attrgetter("stamp")


class ReorderBuffer(Generic[Item]):
    """Sorts a nearly ordered stream, by buffering each item until one that is `span_s` newer arrives."""

    def __init__(self, span_s: float, max_item_count: int = 100_000) -> None:
        self.released_s = -math.inf  # the time of the newest released item; an older one can no longer be sorted
        self._span_s = span_s
        self._max_item_count = max_item_count
        self._heap: list[tuple[float, int, Item]] = []
        self._sequence_numbers = count()

    def push(self, time_s: float, item: Item) -> list[Item]:
        """Add `item`, and return the items that leave the buffer, in time order."""
        heapq.heappush(self._heap, (time_s, next(self._sequence_numbers), item))
        return self._release_items(time_s - self._span_s)

    def drain(self) -> list[Item]:
        """Remove and return all items, in time order."""
        return self._release_items(math.inf)

    def _release_items(self, before_s: float) -> list[Item]:
        items = []
        while self._heap and (self._heap[0][0] < before_s or len(self._heap) > self._max_item_count):
            time_s, _, item = heapq.heappop(self._heap)
            self.released_s = max(self.released_s, time_s)
            items.append(item)
        return items


class SortedReports:
    """An external merge sort of reports by stamp, which drops duplicates. It can be iterated once."""

    def __init__(self, reports: Iterable[Report]) -> None:
        self.count = 0  # including duplicates
        self.duplicate_count = 0  # reports equal to another in every field, as in a log concatenated with itself
        self._spill_file: IO[bytes] | None = None
        self._runs: list[Iterable[Report]] = []
        remaining_reports = iter(reports)
        while run := sorted(islice(remaining_reports, _RUN_LENGTH), key=_get_stamp):
            self.count += len(run)
            self._runs.append(run if len(run) < _RUN_LENGTH else self._spill_run(run))

    def __iter__(self) -> Iterator[Report]:
        stamp = math.nan
        reports_at_stamp: set[Report] = set()
        try:
            for report in heapq.merge(*self._runs, key=_get_stamp):
                if report.stamp != stamp or len(reports_at_stamp) > _RUN_LENGTH:
                    stamp = report.stamp
                    reports_at_stamp = set()
                if report in reports_at_stamp:
                    self.duplicate_count += 1
                else:
                    reports_at_stamp.add(report)
                    yield report
        finally:
            if self._spill_file:
                self._spill_file.close()

    def _spill_run(self, run: list[Report]) -> Iterator[Report]:
        if self._spill_file is None:
            self._spill_file = TemporaryFile()  # noqa: SIM115
        offsets = []
        for start_index in range(0, len(run), _BLOCK_LENGTH):
            offsets.append(self._spill_file.tell())
            pickle.dump(run[start_index : start_index + _BLOCK_LENGTH], self._spill_file)
        return _load_run(self._spill_file, offsets)


def _load_run(spill_file: IO[bytes], offsets: list[int]) -> Iterator[Report]:
    for offset in offsets:
        spill_file.seek(offset)
        yield from pickle.load(spill_file)
