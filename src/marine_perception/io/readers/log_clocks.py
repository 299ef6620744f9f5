"""Derives the time of each sentence of an NMEA log from the logger's times, from GNSS or from AIS."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timezone

from marine_perception.io.readers.time_parsing import MIN_UNIX_TIME_S, ZONE_NAME_PATTERN, TimeParser, unwrap_periodic
from marine_perception.navigation.ais import parse_mmsi_and_second
from marine_perception.navigation.nmea import DAY_S, parse_time_of_day
from marine_perception.navigation.sentences import Sentence

MIN_TIME_RESET_S = 10.0  # two receivers in one log differ by less; a larger backward step starts a new segment

_MIN_STAMPED_FRACTION = 0.1  # of the sentences, for the logger's times to be used
_MAX_STREAM_COUNT = 100_000  # bounds the memory of AisClock
_MAX_NOISE_PREFIX_LENGTH = 2  # characters; serial noise can be one or two digits
_GPS_EPOCH_YEAR = 1980
_DELIMITERS = " \t\r\n,;|[]()<>\"'=:-"
_SIGNAL_K_SEPARATOR = re.compile(r";[A-Z];$")  # in `milliseconds;N;sentence`
_DATETIME_PATTERN = (
    r"[0-9][0-9./_-]{5,}[T ,;_\t]+[0-9]{1,2}:[0-9:.,]{3,}[0-9](?: ?[AaPp][Mm]\b)?"
    rf"(?: ?(?:Z|UTC|GMT|{ZONE_NAME_PATTERN})\b)?"
    r"(?:[+-][0-9:]{2,5}| [+-][0-9]{2}:?[0-9]{2}\b|(?<=[CT])[+-][0-9]\b)?"
)
_TRAILING_TIME = re.compile(rf"[,;\t ]\"?([0-9]{{10}}(?:[0-9]{{3,4}}|\.[0-9]+)?|{_DATETIME_PATTERN})[\"\s]*$")
_LEADING_TIME = re.compile(rf"{_DATETIME_PATTERN}|\b1[0-9]{{9}}(?:[0-9]{{3}}|\.[0-9]+)?\b")


class LoggerClock:
    """Follows the times that a logger or a shore network wrote on the lines."""

    def __init__(self, time_parser: TimeParser, start_s: float) -> None:
        self._time_parser = time_parser
        self.now_s = start_s
        has_date = start_s > MIN_UNIX_TIME_S
        self.warning = "" if has_date else "has no dates: it uses a relative clock, the times on its lines"

    def update(self, sentence: Sentence) -> None:
        """Advance `now_s` to the time of `sentence`. Raise ValueError if it is malformed."""
        logged_s = _parse_logged_time(sentence, self._time_parser)
        if logged_s is not None and (logged_s > MIN_UNIX_TIME_S) == (self.now_s > MIN_UNIX_TIME_S):
            self.now_s = logged_s


class GnssClock:
    """Follows UTC from own ship's GNSS. Other sentences get the time of the latest fix."""

    def __init__(self, start_s: float) -> None:
        self.now_s = start_s
        self._has_date = start_s > MIN_UNIX_TIME_S
        self.warning = "" if self._has_date else "has no dates: it uses a relative clock, GNSS seconds since midnight"

    def update(self, sentence: Sentence) -> None:
        """Advance `now_s` to the time of `sentence`. Raise ValueError if it is malformed."""
        time_of_day_s = _parse_gnss_time_of_day(sentence)
        if time_of_day_s is None:
            return
        midnight_s = _parse_gnss_midnight(sentence) if self._has_date else None
        time_s = unwrap_periodic(time_of_day_s, self.now_s, DAY_S) if midnight_s is None else midnight_s + time_of_day_s
        if not self.now_s - MIN_TIME_RESET_S < time_s < self.now_s:
            self.now_s = time_s


class AisClock:
    """Reconstructs a relative time from the UTC second that each AIS position report contains.

    Some transponders' clocks are wrong, so a large step is accepted only if that vessel's previous report confirms it.
    """

    _MAX_UNCONFIRMED_STEP_S = 3
    _MAX_CONFIRMING_INTERVAL_S = 50  # a longer interval, modulo 60 s, may be a small backward step
    _MIN_REPORT_INTERVAL_S = 2  # ITU-R M.1371
    _INSTRUMENT_PERIOD_S = 1.0  # typical

    warning = "has no times: it uses a relative clock from 0 s, derived from the UTC seconds in its AIS positions"

    def __init__(self) -> None:
        self.now_s = 0.0
        self.first_second = -1  # the UTC second at which `now_s` is 0; negative until a report gives one
        self._latest_times: dict[int | str, tuple[float, int | None]] = {}  # time and UTC second, by MMSI or type

    def update(self, sentence: Sentence) -> None:
        """Advance `now_s` to the time of `sentence`. Raise ValueError if it is malformed."""
        if len(self._latest_times) > _MAX_STREAM_COUNT:
            self._latest_times.clear()
        if sentence.sentence_type in ("VDM", "VDO"):
            if (mmsi_and_second := parse_mmsi_and_second(sentence)) is not None:
                self._update_from_vessel(*mmsi_and_second)
        elif self.first_second < 0 and sentence.sentence_type in ("GLL", "VTG", "HDT", "TTM"):
            key = sentence.sentence_type + (sentence.fields[1] if sentence.sentence_type == "TTM" else "")
            if key in self._latest_times:
                self.now_s = max(self.now_s, self._latest_times[key][0] + self._INSTRUMENT_PERIOD_S)
            self._latest_times[key] = self.now_s, None

    def _update_from_vessel(self, mmsi: int, second: int | None) -> None:
        previous_time_s, previous_second = self._latest_times.get(mmsi, (None, None))
        if second is None:
            if previous_time_s is not None and self.first_second < 0:
                self.now_s = max(self.now_s, previous_time_s + self._MIN_REPORT_INTERVAL_S)
        else:
            if self.first_second < 0:
                self.first_second = round(second - self.now_s) % 60
            step_s = (second - self.first_second - self.now_s) % 60
            is_confirmed = False
            if previous_time_s is not None and previous_second is not None:
                interval_s = (second - previous_second) % 60
                is_confirmed = (
                    interval_s < self._MAX_CONFIRMING_INTERVAL_S
                    and previous_time_s + interval_s >= self.now_s + step_s - self._MAX_UNCONFIRMED_STEP_S
                )
            if step_s <= self._MAX_UNCONFIRMED_STEP_S or is_confirmed:
                self.now_s += step_s
        self._latest_times[mmsi] = self.now_s, second


LogClock = LoggerClock | GnssClock | AisClock


def select_clock(sentences: Iterator[Sentence], time_parser: TimeParser) -> LogClock:
    """Return the first clock that has a date, else one without a date, else an `AisClock`."""
    first_time_of_day_s = None
    first_logged_s = None
    stamped_count = 0
    sentence_count = 0
    for sentence_count, sentence in enumerate(sentences, 1):
        with suppress(ValueError):
            if (logged_s := _parse_logged_time(sentence, time_parser)) is not None:
                stamped_count += 1
                if first_logged_s is None or first_logged_s < MIN_UNIX_TIME_S < logged_s:
                    first_logged_s = logged_s
                if logged_s > MIN_UNIX_TIME_S and stamped_count >= sentence_count * _MIN_STAMPED_FRACTION:
                    return LoggerClock(time_parser, first_logged_s)
        with suppress(ValueError):  # separately, so that an invalid logger time does not hide the fix's time
            if (time_of_day_s := _parse_gnss_time_of_day(sentence)) is not None:
                if first_time_of_day_s is None:
                    first_time_of_day_s = time_of_day_s
                if (midnight_s := _parse_gnss_midnight(sentence)) is not None:
                    return GnssClock(unwrap_periodic(first_time_of_day_s, midnight_s + time_of_day_s, DAY_S))
    if first_logged_s is not None and stamped_count >= sentence_count * _MIN_STAMPED_FRACTION:
        return LoggerClock(time_parser, first_logged_s)
    return AisClock() if first_time_of_day_s is None else GnssClock(first_time_of_day_s)


def _parse_logged_time(sentence: Sentence, time_parser: TimeParser) -> float | None:
    if sentence.tag_time is not None:
        return sentence.tag_time
    if sentence.sentence_type == "PGHP" and sentence.fields[1] == "1":  # Gatehouse: the time of the next sentence
        year, month, day, hour, minute, second, millisecond = (int(field[:4]) for field in sentence.fields[2:9])
        return datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp() + millisecond / 1000
    prefix = _SIGNAL_K_SEPARATOR.sub("", sentence.line_prefix).strip(_DELIMITERS)
    if len(prefix) > _MAX_NOISE_PREFIX_LENGTH:
        with suppress(ValueError):
            return time_parser.parse_time(prefix)
    match = _LEADING_TIME.search(prefix) or _TRAILING_TIME.search(sentence.line_suffix)
    return time_parser.parse_time(match[match.lastindex or 0].strip(_DELIMITERS)) if match else None


def _parse_gnss_time_of_day(sentence: Sentence) -> float | None:
    """Return the seconds since midnight, or None before the first fix, when a receiver counts from a default."""
    time_of_day_s = parse_time_of_day(sentence)
    if time_of_day_s is None:
        return None
    has_no_fix = sentence.values.get("status") == "V" or sentence.values.get("quality") == 0
    return None if has_no_fix and not sentence.values.get("lat") else time_of_day_s


def _parse_gnss_midnight(sentence: Sentence) -> float | None:
    """Return the Unix time at which the date of an RMC or ZDA sentence starts."""
    values = sentence.values
    day = values.get("date")
    if sentence.sentence_type == "ZDA" and {"year", "month", "day"} <= values.keys() and 0 <= values["year"] < 2100:
        year = values["year"] + 2000 if values["year"] < 100 else values["year"]
        day = date(year, values["month"] % 100, values["day"] % 100)
    if not isinstance(day, date) or day.year < _GPS_EPOCH_YEAR:
        return None
    return datetime(day.year, day.month, day.day, tzinfo=timezone.utc).timestamp()
