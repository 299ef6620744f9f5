"""Parses the time formats of loggers and spreadsheets. A time without a zone is UTC."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, timezone
from functools import lru_cache

from dateutil import parser

from marine_perception.errors import InputError
from marine_perception.navigation.nmea import DAY_S

MIN_UNIX_TIME_S = 3e8  # 1979; a smaller value is on a relative clock
MAX_UNIX_TIME_S = 4.2e9  # 2103
ZONE_NAME_PATTERN = r"(?:[CEW]ES?|[ACEMP][SD]|[BIJK]S|(?:A[CEKW]|NZ)[SD]|HK|SG)T"  # the common abbreviations

_MAX_SECONDS_VALUE = 1e11  # a larger number is in milliseconds, microseconds or nanoseconds
_MAX_TEXT_LENGTH = 64
_MONTH_COUNT = 12
_NUMBER = re.compile(r"[0-9]+([.,][0-9]+)?")
_COMPACT_DATETIME = re.compile(r"((?:19|20)\d\d)([01]\d)([0-3]\d)[T_ -]?([0-2]\d)([0-5]\d)([0-5]\d(?:\.\d+)?)?Z?")
_YEAR_FIRST_DATETIME = re.compile(
    r"(\d{4})[-/._](\d\d?)[-/._](\d\d?)[T_ ,-]+(\d\d?)[-:._](\d\d)[-:._](\d\d(?:[.,]\d+)?) ?(?:Z|UTC)?"
)
_YEAR_LAST_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?![\d:])")
_TIME_OF_DAY = re.compile(r"(\d\d?):([0-5]\d):([0-5]\d(?:[.,]\d+)?) ?(?:Z|UTC)?")
_DOTTED_TIME_OF_DAY = re.compile(r"(?<=\d )(\d\d?)\.(\d\d)\.(\d\d)$")  # Danish and Finnish spreadsheets
_HOUR_AND_MINUTE = re.compile(r"\d:\d\d")
_MISSING_DATE = datetime(1, 1, 1)


class TimeParser:
    """Parses the times of one file."""

    def __init__(self, source_name: str, date_order: str, read_all_texts: Callable[[], Iterable[str]]) -> None:
        """Create a parser.

        Args:
            source_name: The file's name, for error messages.
            date_order: The parameter `inputs.date_order`.
            read_all_texts: Returns all of the file's times, from which the order of 01/02/2024 is inferred.
        """
        self.zone_error_message = ""  # set once a time in a named zone has been rejected
        self._source_name = source_name
        self._day_first = {"day_first": True, "month_first": False}.get(date_order)
        self._read_all_texts = read_all_texts
        self._last_time_of_day_s = 0.0
        self._parse_free_form_cached = lru_cache(maxsize=1024)(self._parse_free_form)  # dateutil is slow

    def parse_time(self, text: str) -> float:
        """Return Unix seconds, or a value below MIN_UNIX_TIME_S if `text` has no date. Raise ValueError if invalid."""
        text = text.strip()
        if match := _YEAR_FIRST_DATETIME.fullmatch(text) or _COMPACT_DATETIME.fullmatch(text):
            year, month, day, hour, minute = map(int, match.groups()[:5])
            minute_start_s = datetime(year, month, day, hour, minute, tzinfo=timezone.utc).timestamp()
            time_s = minute_start_s + _parse_decimal(match[6] or "0")
        elif _NUMBER.fullmatch(text):
            time_s = _parse_decimal(text)
            for _ in ("milliseconds", "microseconds", "nanoseconds"):
                if time_s > _MAX_SECONDS_VALUE:
                    time_s /= 1000
        elif match := _TIME_OF_DAY.fullmatch(text):
            time_of_day_s = int(match[1]) * 3600 + int(match[2]) * 60 + _parse_decimal(match[3])
            time_s = unwrap_periodic(time_of_day_s, self._last_time_of_day_s or time_of_day_s, DAY_S)
            self._last_time_of_day_s = time_s
        else:
            time_s = self._parse_free_form_cached(text)
        if not -DAY_S < time_s < MAX_UNIX_TIME_S:
            raise ValueError(f"time {text!r} is out of range")
        return time_s

    def _parse_free_form(self, text: str) -> float:
        text = _DOTTED_TIME_OF_DAY.sub(r"\1:\2:\3", text)
        if len(text) > _MAX_TEXT_LENGTH or not _HOUR_AND_MINUTE.search(text):
            raise ValueError(f"{text!r} has no time of day")
        # UTC+2 means two hours ahead. dateutil follows POSIX, in which it is two hours behind.
        text = re.sub(r"(UTC|GMT)(?=[+-])", "", text)
        try:
            parsed = parser.parse(
                text, default=_MISSING_DATE, dayfirst=self._is_day_first(text), tzinfos=self._get_zone_offset
            )
            if parsed.year == _MISSING_DATE.year:
                raise ValueError(f"{text!r} has no date")
            return (parsed if parsed.tzinfo else parsed.replace(tzinfo=timezone.utc)).timestamp()
        except ArithmeticError:
            raise ValueError(f"time {text!r} is out of range") from None

    def _get_zone_offset(self, zone_name: str | None, offset_s: int | None) -> int | None:
        if zone_name and offset_s is None:
            if re.fullmatch(ZONE_NAME_PATTERN, zone_name):
                self.zone_error_message = (
                    f"time is not in UTC but in {zone_name}; replace that with its offset, such as +01:00"
                )
            raise ValueError(f"zone name {zone_name} is ambiguous")
        return offset_s

    def _is_day_first(self, text: str) -> bool:
        date = _YEAR_LAST_DATE.search(text)
        if date is None or int(date[1]) == int(date[3]):
            return False
        if self._day_first is None:
            self._day_first = date[2] == "." or self._infer_day_first(text)
        return self._day_first

    def _infer_day_first(self, ambiguous_text: str) -> bool:
        for date in filter(None, map(_YEAR_LAST_DATE.search, self._read_all_texts())):
            first_is_day = int(date[1]) > _MONTH_COUNT
            second_is_day = int(date[3]) > _MONTH_COUNT
            if first_is_day != second_is_day:
                return first_is_day
        raise InputError(
            f"{self._source_name}: the order of day and month in {ambiguous_text!r} is ambiguous; "
            "set inputs.date_order to day_first or month_first"
        )


def unwrap_periodic(value: float, reference: float, period: float) -> float:
    """Return `value` plus the multiple of `period` that brings it nearest to `reference`."""
    return value + round((reference - value) / period) * period


def _parse_decimal(text: str) -> float:
    return float(text.replace(",", "."))
