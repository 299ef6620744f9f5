"""Sorts the reports of an NMEA log or an AIS CSV file into time order."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from marine_perception.errors import InputError
from marine_perception.io.ordering import SortedReports
from marine_perception.io.run_log import RunLog
from marine_perception.navigation.reports import Report

_MAX_LISTED_CAUSE_COUNT = 3  # in an error message


class LogReader:
    """The `EventReader` of a log. The constructor reads the whole file, because its rows may be in any order."""

    cameras: tuple[str, ...] = ()

    def __init__(self, path: Path, reports: Iterable[Report], run_log: RunLog) -> None:
        self.name = path.name
        self.progress = 0.0
        self._run_log = run_log
        self._reports = SortedReports(reports)
        if not self._reports.count:
            causes = [
                f"; {cause} ({count:,})"
                for (source, cause), count in run_log.skip_counts.most_common()
                if source == self.name
            ]
            raise InputError(f"{path}: no AIS, own-ship or radar report" + "".join(causes[:_MAX_LISTED_CAUSE_COUNT]))

    def read_events(self) -> Iterator[Report]:
        """Yield the reports in time order, without duplicates."""
        for read_count, report in enumerate(self._reports, 1):
            self.progress = (read_count + self._reports.duplicate_count) / self._reports.count
            yield report
        if self._reports.duplicate_count:
            self._run_log.count_skipped(self.name, "duplicate report", self._reports.duplicate_count)
