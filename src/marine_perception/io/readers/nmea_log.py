"""Reads NMEA logs."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from marine_perception.config import Config
from marine_perception.io.readers.log_clocks import MIN_TIME_RESET_S, AisClock, LogClock, select_clock
from marine_perception.io.readers.text_files import read_lines
from marine_perception.io.readers.time_parsing import TimeParser
from marine_perception.io.run_log import RunLog
from marine_perception.navigation.nmea import MAX_AIS_DELAY_S, NmeaDecoder
from marine_perception.navigation.reports import Report
from marine_perception.navigation.sentences import Sentence, find_sentences

_DETECTION_LINE_COUNT = 2000
_MIN_ADDRESS_LENGTH = 4  # characters in a sentence's first field


def is_nmea_log(path: Path) -> bool:
    """Return whether the file's first lines contain an NMEA sentence."""
    return any(
        len(sentence.fields[0]) >= _MIN_ADDRESS_LENGTH
        for line in islice(read_lines(path, RunLog()), _DETECTION_LINE_COUNT)
        for sentence in find_sentences(line, Counter(), False)
    )


def read_nmea_log(path: Path, config: Config, run_log: RunLog) -> Iterator[Report]:
    """Yield the reports in file order."""
    decoder = NmeaDecoder(config.nmea)
    for clock, sentence in read_timed_sentences(path, config, run_log):
        if isinstance(clock, AisClock) and clock.now_s >= MAX_AIS_DELAY_S:  # so that no stamp is negative
            decoder.set_utc_reference(clock.now_s, clock.now_s + clock.first_second)
        yield from decoder.decode_sentence(sentence, clock.now_s)
    run_log.merge_skip_counts(path.name, decoder.skipped)


def read_timed_sentences(path: Path, config: Config, run_log: RunLog) -> Iterator[tuple[LogClock, Sentence]]:
    """Yield each valid sentence, with the log's clock advanced to it."""

    def read_sentences(skip_counts: Counter[str]) -> Iterator[Sentence]:
        for line in read_lines(path, run_log):
            yield from find_sentences(line, skip_counts, config.nmea.require_checksum)

    def read_surrounding_texts() -> Iterator[str]:
        return (f"{sentence.line_prefix} {sentence.line_suffix}" for sentence in read_sentences(Counter()))

    time_parser = TimeParser(str(path), config.inputs.date_order, read_surrounding_texts)
    clock = select_clock(read_sentences(Counter()), time_parser)
    if time_parser.zone_error_message:
        run_log.add_warning(f"{path.name}: the times on its lines are not used: {time_parser.zone_error_message}")
    if clock.warning:
        run_log.add_warning(f"{path.name} {clock.warning}")
    skip_counts: Counter[str] = Counter()
    for sentence in read_sentences(skip_counts):
        previous_time_s = clock.now_s
        with suppress(ValueError):  # the decoder counts a malformed sentence
            clock.update(sentence)
        if clock.now_s < previous_time_s - MIN_TIME_RESET_S:
            run_log.add_warning(f"{path.name}: time jumps back, so the reports were sorted")
        yield clock, sentence
    run_log.merge_skip_counts(path.name, skip_counts)
