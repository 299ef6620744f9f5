"""Reads AIS tables from shore archives and spreadsheets. Columns are identified by their headings."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from marine_perception.config import Config
from marine_perception.errors import InputError
from marine_perception.io.readers.ais_csv_values import (
    BLANK_VALUES,
    normalize_text,
    parse_coordinate,
    parse_mmsi,
    parse_motion_fields,
    parse_number,
    parse_static_fields,
)
from marine_perception.io.readers.text_files import read_lines
from marine_perception.io.readers.time_parsing import MIN_UNIX_TIME_S, TimeParser
from marine_perception.io.run_log import RunLog
from marine_perception.navigation import ais
from marine_perception.navigation.reports import KNOT_MPS, AisReport
from marine_perception.navigation.sentences import MAX_LINE_LENGTH

_MAX_TITLE_LINE_COUNT = 50
_SAMPLE_ROW_COUNT = 20
_SEPARATORS = ",;\t| "
_REQUIRED_FIELDS = ("mmsi", "latitude", "longitude")
_INVALID_ROW = ["invalid"]  # too short to parse, so it is counted as skipped
_MIN_FILE_DURATION_S = 60  # serial day numbers, read as seconds, span less than this

# Each field's headings in order of preference, in lower case and without punctuation or unit.
_FIELD_HEADINGS = {
    "mmsi": "mmsi mmsinumber mmsino sourcemmsi shipmmsi vesselmmsi userid",
    "latitude": "latitude lat y",
    "longitude": "longitude lon long lng x",
    "north_south": "ns latdir lathemisphere",
    "east_west": "ew londir lonhemisphere",
    "speed": "sog speedoverground speed",
    "course": "cog courseoverground course",
    "heading": "trueheading heading hdg",
    "turn": "rot rateofturn",
    "status": "navigationalstatus navigationstatus navstatus navstat status",
    "name": "vesselname shipname name",
    "call_sign": "callsign",
    "ship_type": "shiptype vesseltype",
    "station": "transceiverclass transceiver typeofmobile aisclass class",
    "length": "length loa",
    "beam": "width beam breadth",
    "to_bow": "tobow dimbow dimensiontobow dima a",
    "to_stern": "tostern dimstern dimensiontostern dimb b",
    "to_port": "toport dimport dimensiontoport dimc c",
    "to_starboard": "tostarboard dimstarboard dimensiontostarboard dimd d",
    "date": "date day",
}
_TIME_HEADINGS = (
    "timestamp basedatetime datetime time msgtime positiontime positiontimestamp unixtime epoch utc ts t stamp "
    "received receivedat date"
)
_KNOTS_PER_UNIT = {"mps": 1 / KNOT_MPS, "ms": 1 / KNOT_MPS, "kmh": 1 / 1.852, "kph": 1 / 1.852, "mph": 1609.344 / 1852}
_UNITS = {
    "speed": {"kn", "kt", "kts", "knot", "knots", *_KNOTS_PER_UNIT},
    "time": {"utc", "gmt", "z", "iso", "s", "sec", "seconds", "ms", "us", "ns", "unix", "epoch"},
    "other": {"deg", "degrees", "dd", "decimaldegrees", "wgs84", "true", "t", "degt", "m", "metres", "meters", "utc"},
}
_SERIAL_DAY = re.compile(r"[345][0-9]{4}[.,][0-9]{5,}")  # a spreadsheet's serial date, 1982 to 2064
_TIME_WITHOUT_SECONDS = re.compile(r"[^:]*:[0-9]{2}[^:]*")


@dataclass(frozen=True)
class _Header:
    line_index: int
    separator: str
    headings: list[str]


def is_ais_csv(path: Path) -> bool:
    """Return whether one of the file's first lines is the header of an AIS table."""
    return _find_header(path) is not None


def read_ais_csv(path: Path, config: Config, run_log: RunLog) -> Iterator[AisReport]:
    """Yield the reports in file order, and count invalid rows in `run_log`. `is_ais_csv(path)` must be true."""
    table = _AisTable(path, run_log, config.inputs.date_order)
    for row in table.read_rows():
        try:
            yield table.parse_row(row)
        except ValueError as error:
            run_log.count_skipped(path.name, str(error))


class _AisTable:
    def __init__(self, path: Path, run_log: RunLog, date_order: str) -> None:
        header = _find_header(path)
        assert header is not None
        self._path = path
        self._run_log = run_log
        self._header = header
        matches = {field: _find_columns(header.headings, names, field) for field, names in _FIELD_HEADINGS.items()}
        self._column_indices = {field: columns[0][0] for field, columns in matches.items() if columns}
        speed_unit = matches["speed"][0][1] if matches["speed"] else ""
        self._knots_per_unit = _KNOTS_PER_UNIT.get(speed_unit, 1.0)
        self._time_parser = TimeParser(str(path), date_order, lambda: map(self._get_time_text, self.read_rows()))
        time_indices = [index for index, _ in _find_columns(header.headings, _TIME_HEADINGS, "time")]
        missing_fields = [field for field in _REQUIRED_FIELDS if field not in self._column_indices]
        if not time_indices:
            missing_fields.append("time")
        if missing_fields:
            raise InputError(f"{path}: no {missing_fields[0]} column among {', '.join(header.headings)}")
        for field in ("speed", "course"):
            if field not in self._column_indices:
                run_log.add_warning(
                    f"{path.name} has no column for {field} over ground; it is estimated from positions"
                )
        self._time_indices = time_indices[:1]
        self._has_dates = self._select_time_columns(time_indices)
        self._check_spreadsheet_times()

    def read_rows(self) -> Iterator[list[str]]:
        """Yield the cells of each data row, without blank rows, comments and repeated headers."""
        for line in islice(read_lines(self._path, self._run_log), self._header.line_index + 1, None):
            row = _split_line(line, self._header.separator)
            if any(row) and row != self._header.headings and not line.startswith("#"):
                # A truncated file may end within a number, which would turn 11.35 into 1.
                is_truncated = not line.endswith("\n") and any(self._header.headings[len(row) :])
                yield _INVALID_ROW if is_truncated else row

    def parse_row(self, row: list[str]) -> AisReport:
        """Return the report in `row`. Raise ValueError with the cause if it is unusable."""
        column_count = len(self._header.headings)
        last_position_index = max(self._column_indices["latitude"], self._column_indices["longitude"])
        if len(row) <= last_position_index or any(row[column_count:]):
            raise ValueError("row with too few or too many fields")
        cells = {field: row[index] for field, index in self._column_indices.items() if index < len(row)}
        mmsi = parse_mmsi(cells.get("mmsi", ""))
        try:
            stamp = self._time_parser.parse_time(self._get_time_text(row))
        except ValueError:
            cause = self._time_parser.zone_error_message or "time is not a date with a time of day, nor Unix time"
            raise ValueError(cause) from None
        if (stamp > MIN_UNIX_TIME_S) != self._has_dates:
            raise ValueError("time is on a different clock from the first rows")
        position = ais.parse_position(
            parse_coordinate(cells["latitude"], cells.get("north_south", "")),
            parse_coordinate(cells["longitude"], cells.get("east_west", "")),
        )
        if not position:
            self._count_skipped_cell("position that is not available")
        for field in ("speed", "course", "heading"):
            text = cells.get(field, "")
            if parse_number(text) is None and text.lower() not in BLANK_VALUES:
                self._count_skipped_cell(f"{field} that is not a number")
        motion = parse_motion_fields(cells, self._knots_per_unit)
        return AisReport(stamp, mmsi, **position, **motion, **parse_static_fields(cells))

    def _count_skipped_cell(self, cause: str) -> None:
        self._run_log.count_skipped(self._path.name, f"{cause} (the rest of its row is used)")

    def _get_time_text(self, row: list[str]) -> str:
        return " ".join(row[index] for index in self._time_indices if index < len(row))

    def _check_spreadsheet_times(self) -> None:
        """Reject serial dates and warn about missing seconds, both of which saving from a spreadsheet can cause."""
        sample_texts = [self._get_time_text(row) for row in islice(self.read_rows(), _SAMPLE_ROW_COUNT)]
        if serial_text := next(filter(_SERIAL_DAY.fullmatch, sample_texts), None):
            values = {int(value) for row in self.read_rows() if (value := parse_number(self._get_time_text(row)))}
            if max(values) - min(values) < _MIN_FILE_DURATION_S:
                raise InputError(
                    f"{self._path}: the time {serial_text} appears to be a spreadsheet's serial date; "
                    "format that column as yyyy-mm-dd hh:mm:ss and save it again"
                )
        if self._has_dates and all(map(_TIME_WITHOUT_SECONDS.fullmatch, sample_texts)):
            self._run_log.add_warning(f"{self._path.name} has times without seconds, so each is wrong by up to 60 s")

    def _select_time_columns(self, candidate_indices: list[int]) -> bool:
        """Set the time columns, and return whether they hold dates.

        A Timestamp column may hold only the AIS second of the minute, and a Time column may need the Date column.
        """
        candidates = [[index] for index in candidate_indices]
        if "date" in self._column_indices:
            candidates += [[self._column_indices["date"], index] for index in candidate_indices]
        sample_rows = list(islice(self.read_rows(), _SAMPLE_ROW_COUNT))
        undated_candidate = None
        for candidate in candidates:
            self._time_indices = candidate
            for row in sample_rows:
                with suppress(ValueError):
                    if self._time_parser.parse_time(self._get_time_text(row)) > MIN_UNIX_TIME_S:
                        return True
                    undated_candidate = undated_candidate or candidate
        self._time_indices = undated_candidate or candidates[0]
        if undated_candidate:
            self._run_log.add_warning(
                f"{self._path.name} has no dates: it uses a relative clock, its time column in seconds"
            )
        return False


def _find_header(path: Path) -> _Header | None:
    """Return the first line that names two of the required fields, or all three if it is space-separated."""
    for line_index, line in enumerate(islice(read_lines(path, RunLog()), _MAX_TITLE_LINE_COUNT)):
        for separator in _SEPARATORS:
            headings = _split_line(line, separator)
            fields = [field for field in _REQUIRED_FIELDS if _find_columns(headings, _FIELD_HEADINGS[field], field)]
            if len(fields) >= (3 if separator == " " else 2):
                return _Header(line_index, separator, headings)
    return None


def _find_columns(headings: list[str], names: str, field: str) -> list[tuple[int, str]]:
    """Return the index and unit suffix of each column that has one of the space-separated `names`."""
    units = _UNITS.get(field, _UNITS["other"])
    normalized_headings = [normalize_text(heading) for heading in headings]
    return [
        (index, heading[len(name) :])
        for name in names.split()
        for index, heading in enumerate(normalized_headings)
        if heading == name or (len(name) > 1 and heading.startswith(name) and heading[len(name) :] in units)
    ]


def _split_line(line: str, separator: str) -> list[str]:
    """Split one line on its own, so that an unbalanced quote corrupts one row and not the rest of the file."""
    if len(line) > MAX_LINE_LENGTH or "\0" in line:
        return _INVALID_ROW
    cells = next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]
