import gzip
from datetime import datetime, timezone

import numpy as np
import pyais
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pynmea2 import NMEASentence

from marine_perception.config import Config
from marine_perception.errors import InputError
from marine_perception.io.readers.nmea_log import read_timed_sentences
from marine_perception.io.run_log import RunLog
from marine_perception.navigation.reports import AisReport, Fix

START_S = 1_700_000_000  # 2023-11-14 22:13:20 UTC


def append_checksum(text):
    return f"{text}*{NMEASentence.checksum(text[1:]):02X}"


def build_ais_sentence(mmsi=1, second=60, step=0):
    fields = {"type": 1, "mmsi": mmsi, "lat": 50 + step / 1e3, "lon": 1, "second": second}
    return pyais.encode_dict(fields, sentence_type="VDM")[0]


def format_utc(stamp, time_format):
    return datetime.fromtimestamp(stamp, timezone.utc).strftime(time_format)


def build_rmc(stamp):
    return append_checksum(
        f"$GPRMC,{format_utc(stamp, '%H%M%S')},A,5000.0,N,00100.0,E,,,{format_utc(stamp, '%d%m%y')},,"
    )


def build_gga(stamp):
    return append_checksum(f"$GPGGA,{format_utc(stamp, '%H%M%S')},5000.0,N,00100.0,E,1,08,1.0,,M,,M,,")


@pytest.fixture
def read_log(tmp_path, read_inputs):
    def read_log(lines, report_type=AisReport):
        (tmp_path / "trip.dat").write_text("\n".join(lines), encoding="utf-8")
        events, warnings = read_inputs(tmp_path / "trip.dat")
        return [event.stamp for event in events if isinstance(event, report_type)], warnings

    return read_log


@pytest.mark.parametrize(
    "add_timestamp",
    [
        lambda time_s, line: f"{time_s} {line}",
        lambda time_s, line: f"{time_s}.000,{line}",
        lambda time_s, line: f"{time_s}000;N;{line}",
        lambda time_s, line: f"{format_utc(time_s, '%Y-%m-%dT%H:%M:%SZ')}\t{line}",
        lambda time_s, line: f"[{format_utc(time_s + 7200, '%Y-%m-%d %H:%M:%S+02:00')}] {line}",
        lambda time_s, line: f"{format_utc(time_s, '%Y-%m-%d %H:%M:%S,000')} INFO ttyUSB0: {line}",
        lambda time_s, line: f'"{format_utc(time_s, "%d/%m/%Y %H:%M:%S")}","{line}"',
        lambda time_s, line: f"{format_utc(time_s, '%a %b %d %H:%M:%S %Y')} {line}",
        lambda time_s, line: f"{format_utc(time_s, '%m/%d/%Y %I:%M:%S')} PM COM3: {line}",
        lambda time_s, line: f"{format_utc(time_s + 3600, '%Y-%m-%d %H:%M:%S +0100')} rx {line}",
        lambda time_s, line: f"{line};{format_utc(time_s, '%d/%m/%Y %H:%M:%S')}",
        lambda time_s, line: f"{line},{format_utc(time_s, '%Y-%m-%d %H:%M:%S UTC')}",
        lambda time_s, line: f"{line},{format_utc(time_s, '%Y-%m-%dT%H:%M:%S.000Z')}",
        lambda time_s, line: f"{line},{format_utc(time_s, '%Y%m%d%H%M%S')}",
        lambda time_s, line: f"{line},d-119,r003669945,{time_s}",
        lambda time_s, line: append_checksum(f"\\s:base,c:{time_s}") + f"\\{line}",
        lambda time_s, line: append_checksum(f"\\c:{time_s}000") + f"\\{line}",
        lambda time_s, line: (
            append_checksum(f"$PGHP,1,{format_utc(time_s, '%Y,%m,%d,%H,%M,%S')},0,219,,2190064,1,5D") + f"\r\n{line}"
        ),
        lambda time_s, line: f"{build_rmc(time_s)}\n\n\x00\xfe7{line}",
    ],
)
def test_read_log_timestamp_formats_give_same_stamps(read_log, add_timestamp):
    stamps = [START_S, START_S + 7, START_S + 20]
    assert read_log(add_timestamp(stamp, build_ais_sentence(step=stamp - START_S)) for stamp in stamps)[0] == stamps


def test_read_log_named_time_zone_is_not_treated_as_utc(read_log):
    stamps, warnings = read_log([f"2023-11-14 23:13:20 CET {build_rmc(START_S)}"], Fix)
    assert stamps == [START_S]
    assert "not in UTC but in CET" in warnings


def test_read_log_undated_fixes_around_midnight_get_correct_date(read_log):
    midnight_s = 1_700_006_400
    stamps, _ = read_log(
        [build_gga(midnight_s - 2), build_rmc(midnight_s - 1), build_gga(midnight_s), build_gga(midnight_s + 1)], Fix
    )
    assert stamps == [midnight_s - 2, midnight_s - 1, midnight_s, midnight_s + 1]


def test_read_log_gnss_without_dates_uses_relative_clock(read_log):
    stamps, warnings = read_log([build_gga(86_399), build_gga(86_400)], Fix)
    assert stamps == [86_399, 86_400]
    assert "relative clock" in warnings


def test_read_log_without_times_follows_ais_seconds_despite_wrong_transponder(read_log):
    lines = [
        line
        for time_s in range(0, 200, 10)
        for line in (
            build_ais_sentence(1, (time_s + 45) % 60, time_s),
            build_ais_sentence(2, (time_s + 10) % 60, time_s),
        )
    ]
    stamps, warnings = read_log(lines)
    assert stamps == [time_s for time_s in range(0, 200, 10) for _ in range(2)]
    assert "relative clock" in warnings


def test_read_log_repeated_content_is_sorted_and_deduplicated(read_log):
    lines = [
        line for time_s in range(0, 60, 10) for line in (build_rmc(START_S + time_s), build_ais_sentence(step=time_s))
    ]
    stamps, warnings = read_log(lines * 3)
    assert stamps == list(range(START_S, START_S + 60, 10))
    assert "time jumps back" in warnings


def test_read_log_truncated_gzip_with_wrong_suffix_yields_leading_reports(tmp_path, read_inputs):
    compressed = gzip.compress("\r\n".join(build_rmc(START_S + time_s) for time_s in range(3000)).encode())
    (tmp_path / "trip.jpg").write_bytes(compressed[: len(compressed) // 2])
    events, warnings = read_inputs(tmp_path / "trip.jpg")
    assert 1000 < len(events) < 2000
    assert "truncated" in warnings


def test_read_log_overlong_line_is_skipped(read_log):
    stamps, warnings = read_log([build_rmc(START_S), "$GPTXT," * 300_000, build_rmc(START_S + 1)], Fix)
    assert len(stamps) == 2
    assert "skipped 1: line over 4096" in warnings


def test_read_log_without_valid_sentence_error_names_cause(read_log):
    with pytest.raises(InputError, match=r"trip.dat: no AIS.*no checksum \(see nmea.require_checksum\)"):
        read_log([build_rmc(START_S)[:-3]])


def test_read_log_garbage_lines_do_not_affect_valid_ones(read_log):
    @settings(max_examples=60, derandomize=True, deadline=None)
    @given(st.lists(st.text("$!\\*,:0123456789AGMV \x00é", max_size=30), min_size=3, max_size=3))
    def check_garbage(garbage_lines):
        lines = [
            line for time_s, garbage in enumerate(garbage_lines) for line in (garbage, build_rmc(START_S + time_s))
        ]
        assert read_log(lines, Fix)[0] == [START_S, START_S + 1, START_S + 2]

    check_garbage()


def test_ais_clock_real_log_matches_base_station_utc(shared_data):
    errors_s = []
    for clock, sentence in read_timed_sentences(shared_data / "nmea/san_francisco.nmea.gz", Config(), RunLog()):
        if sentence.sentence_type == "VDM" and sentence.fields[1] == "1" and sentence.fields[5][0] == "4":
            base_station_report = pyais.decode(sentence.text)
            errors_s.append(
                base_station_report.hour * 3600
                + base_station_report.minute * 60
                + base_station_report.second
                - clock.now_s
            )
    assert clock.now_s > 2000
    assert np.mean(np.abs(errors_s - np.median(errors_s)) <= 2) > 0.99


@pytest.mark.parametrize(
    ("name", "expected_duration_s", "expected_fix_count"),
    [("hakefjord.log.gz", 1318, 1208), ("usv_rtk.nmea.gz", 748, 3739), ("gofree-merrimac.log", 142, 142)],
)
def test_read_log_real_files_give_expected_duration_and_fix_count(
    name, expected_duration_s, expected_fix_count, read_inputs, shared_data
):
    events, _ = read_inputs(shared_data / "nmea" / name)
    assert events[-1].stamp - events[0].stamp == pytest.approx(expected_duration_s, abs=1)
    assert sum(isinstance(event, Fix) for event in events) == expected_fix_count
