"""Decoding of NMEA 0183 lines to reports, for live sources, topics, bags and log files."""

import datetime
import math
from collections import Counter
from typing import NamedTuple

from pyais.messages import AISSentence

from marine_perception.navigation.ais import decode_ais, is_vessel, parse_utc_second
from marine_perception.navigation.ais_fragments import FragmentAssembler
from marine_perception.navigation.parameters import NmeaParameters
from marine_perception.navigation.reports import AisReport, Fix, GroundVelocity, Heading, Report, Unavailable
from marine_perception.navigation.sentence_parsers import SentenceParser
from marine_perception.navigation.sentences import Sentence, find_sentences

DAY_S = 86_400
MAX_AIS_DELAY_S = 10.0  # from position measurement to reception; a longer one indicates a wrong transponder clock

_MIN_AIS_DELAY_S = 1.0  # the resolution of the UTC second in a position report
_SENTENCE_TYPES_WITH_TIME = frozenset(("GGA", "GLL", "GNS", "RMC", "ZDA"))
_SOURCE_TIMEOUT_S = 5.0  # after this, another instrument may replace the primary source
_MAX_EPOCH_DURATION_S = 0.9  # the sentences of one GNSS fix arrive within this
_UTC_REFERENCE_TIMEOUT_S = 60.0
_RANK_BY_SENTENCE_TYPE = {"HDG": 1, "HDM": 2}  # others are 0; the lowest is preferred: true over magnetic heading


class _PrimarySource(NamedTuple):
    talker: str
    rank: int
    last_stamp: float


class NmeaDecoder:
    """Decodes one stream of sentences. Unusable input raises no exception; `skipped` counts it by cause."""

    def __init__(self, parameters: NmeaParameters | None = None) -> None:
        self.skipped: Counter[str] = Counter()
        self.sentence_count = 0
        self._parameters = parameters or NmeaParameters()
        self._own_mmsi: int | None = None
        self._fragment_assembler = FragmentAssembler(self.skipped)
        self._sentence_parser = SentenceParser()
        self._primary_sources: dict[type, _PrimarySource] = {}  # by report type
        self._last_fix_time_of_day_s = -1.0
        self._last_fix_stamp = -math.inf
        self._utc_reference_stamp = -math.inf
        self._clock_offset_s = 0.0  # receive clock minus UTC

    def decode(self, line: str | bytes, received: float) -> list[Report]:
        """Return the reports in `line`, which may hold several lines and was `received` at this Unix time."""
        text = line.decode("latin-1") if isinstance(line, bytes) else line
        return [
            report
            for single_line in text.splitlines()
            for sentence in find_sentences(single_line, self.skipped, self._parameters.require_checksum)
            for report in self.decode_sentence(sentence, received)
        ]

    def decode_sentence(self, sentence: Sentence, received: float) -> list[Report]:
        """Return the reports in `sentence`, which was `received` at this Unix time."""
        self.sentence_count += 1
        # A report from an AIS network may be hours old, and its tag block gives its time. A difference of more than
        # a day means that the receive clock is not UTC, so the tag block's time is ignored.
        tag_time = sentence.tag_time
        stamp = tag_time if tag_time is not None and 0 <= received - tag_time < DAY_S else received
        try:
            if sentence.sentence_type in ("VDM", "VDO"):
                return self._decode_ais_sentence(sentence, stamp)
            return self._decode_instrument_sentence(sentence, stamp)
        except ValueError:
            self.skipped[f"malformed {sentence.sentence_type}"] += 1
            return []

    def set_utc_reference(self, stamp: float, utc_s: float) -> None:
        """Record that UTC was `utc_s` at the receive time `stamp`. Only `utc_s` modulo 60 is used.

        Each GNSS fix with a time of day calls this.
        """
        self._utc_reference_stamp = stamp
        self._clock_offset_s = stamp - utc_s

    def _decode_ais_sentence(self, sentence: Sentence, stamp: float) -> list[Report]:
        assembled = self._fragment_assembler.add_fragment(sentence, stamp)
        if assembled is None:
            return []
        first_stamp, message = assembled
        fields = decode_ais(message)
        is_own_transponder = sentence.sentence_type == "VDO"
        is_own_ship = is_own_transponder or fields["mmsi"] == self._own_mmsi
        report = AisReport(self._estimate_measurement_time(message, first_stamp), own_ship=is_own_ship, **fields)
        if is_own_transponder and is_vessel(report):
            self._own_mmsi = report.mmsi or None
        return [report]

    def _estimate_measurement_time(self, message: AISSentence, stamp: float) -> float:
        """Subtract the transmission delay from `stamp`, if the message's UTC second and the UTC reference give it."""
        utc_second = parse_utc_second(message)
        if utc_second is None or abs(stamp - self._utc_reference_stamp) > _UTC_REFERENCE_TIMEOUT_S:
            return stamp
        delay_s = (stamp - self._clock_offset_s - utc_second) % 60
        return stamp - delay_s if _MIN_AIS_DELAY_S <= delay_s <= MAX_AIS_DELAY_S else stamp

    def _decode_instrument_sentence(self, sentence: Sentence, stamp: float) -> list[Report]:
        time_of_day_s = parse_time_of_day(sentence)
        reports = self._sentence_parser.parse_sentence(sentence, stamp)
        return [report for report in reports if self._accept_report(report, sentence, time_of_day_s)]

    def _accept_report(self, report: Report, sentence: Sentence, time_of_day_s: float | None) -> bool:
        """Return whether to output `report`, and update the primary source, the last fix and the UTC reference."""
        if isinstance(report, Unavailable):
            return self._is_source_timed_out(Fix, report.stamp)
        if not isinstance(report, Fix | GroundVelocity | Heading):
            return True
        if not self._select_primary_source(report, sentence):
            return False
        if isinstance(report, Fix) and time_of_day_s is not None:
            if self._is_duplicate_fix(report, time_of_day_s):
                return False
            self._last_fix_time_of_day_s = time_of_day_s
            self._last_fix_stamp = report.stamp
            self.set_utc_reference(report.stamp, time_of_day_s)
        return True

    def _select_primary_source(self, report: Report, sentence: Sentence) -> bool:
        """Update the primary source for the type of `report`, and return whether `sentence` is from that source.

        Instruments differ in antenna position and latency, so only one is used until it times out or one of a lower
        rank appears.
        """
        report_type = type(report)
        source = _PrimarySource(sentence.talker, _RANK_BY_SENTENCE_TYPE.get(sentence.sentence_type, 0), report.stamp)
        primary = self._primary_sources.get(report_type, source)
        is_same_source = source.talker == primary.talker and source.rank == primary.rank
        if is_same_source or source.rank < primary.rank or self._is_source_timed_out(report_type, report.stamp):
            self._primary_sources[report_type] = source
            return True
        return False

    def _is_source_timed_out(self, report_type: type, stamp: float) -> bool:
        primary = self._primary_sources.get(report_type)
        return primary is None or abs(stamp - primary.last_stamp) > _SOURCE_TIMEOUT_S

    def _is_duplicate_fix(self, fix: Fix, time_of_day_s: float) -> bool:
        """Return whether `fix` repeats the last one. A receiver outputs each fix as GGA, RMC and GLL."""
        is_same_time = time_of_day_s == self._last_fix_time_of_day_s
        return is_same_time and abs(fix.stamp - self._last_fix_stamp) < _MAX_EPOCH_DURATION_S


def parse_time_of_day(sentence: Sentence) -> float | None:
    """Return the seconds since midnight UTC in a GNSS `sentence`, else None. Raises ValueError if it is malformed."""
    time = sentence.values.get("time") if sentence.sentence_type in _SENTENCE_TYPES_WITH_TIME else None
    if not isinstance(time, datetime.time):
        return None
    return time.hour * 3600 + time.minute * 60 + time.second + time.microsecond / 1e6
