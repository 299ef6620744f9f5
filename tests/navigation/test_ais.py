import json
from dataclasses import replace
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyais import encode_dict

from marine_perception.navigation.ais_fragments import MAX_PENDING_MESSAGES
from marine_perception.navigation.nmea import NmeaDecoder
from marine_perception.navigation.reports import KNOT_MPS, AisClass, AisDimensions, AisReport

NOW = 1_700_000_000.0  # 22:13:20 UTC
GGA = "$GPGGA,221320,5310.8115,N,00525.7025,E,1,08,1.1,2,M,,M,,"
SIX_BIT_CHARACTERS = [chr(code) for code in [*range(48, 88), *range(96, 120)]]
UNITS_PER_DEGREE = 600_000
# The bit width and default raw value of each field of message 1.
POSITION_REPORT_FIELDS = {
    "type": (6, 1),
    "repeat": (2, 0),
    "mmsi": (30, 235000001),
    "status": (4, 0),
    "turn": (8, 0),
    "sog": (10, 100),
    "accurate": (1, 1),
    "lon": (28, -1 * UNITS_PER_DEGREE),
    "lat": (27, 50 * UNITS_PER_DEGREE),
    "cog": (12, 1400),
    "heading": (9, 139),
    "second": (6, 60),
    "unused": (25, 0),
}


def append_checksum(text):
    return f"{text}*{reduce(int.__xor__, text[1:].encode()):02X}"


def encode_position_report(sentence_type="VDM", **raw_values):
    """Encode message 1 without pyais, so that the test does not depend on the library that it checks."""
    bits = "".join(
        f"{raw_values.get(name, default) % 2**width:0{width}b}"
        for name, (width, default) in POSITION_REPORT_FIELDS.items()
    )
    payload = "".join(SIX_BIT_CHARACTERS[int(bits[start : start + 6], 2)] for start in range(0, len(bits), 6))
    return append_checksum(f"!AI{sentence_type},1,1,,A,{payload},0")


def encode_static_data(mmsi, name, channel="A", sequence_id=1, **fields):
    """Return the two fragments of message 5."""
    fragments = encode_dict({"type": 5, "mmsi": mmsi, "shipname": name, **fields})
    return [
        append_checksum(
            ",".join(["!AIVDM", "2", str(number), str(sequence_id), channel, *fragment[:-3].split(",")[5:]])
        )
        for number, fragment in enumerate(fragments, 1)
    ]


def decode_lines(*lines):
    return NmeaDecoder().decode("\r\n".join(lines), NOW)


def merge_class_b_static_data(reports):
    """Merge the two parts of message 24 and drop an unpaired part, as gpsd does."""
    names_by_mmsi = {}
    merged_reports = []
    for report in reports:
        if report.station != AisClass.B or report.latitude_deg is not None:
            merged_reports.append(report)
        elif report.name:
            names_by_mmsi[report.mmsi] = report.name
        elif report.mmsi in names_by_mmsi:
            merged_reports.append(replace(report, name=names_by_mmsi.pop(report.mmsi)))
    return merged_reports


def test_decode_position_report_returns_all_fields():
    expected = AisReport(
        NOW,
        235000001,
        AisClass.A,
        latitude_deg=50.0,
        longitude_deg=-1.0,
        accurate=True,
        speed_mps=10 * KNOT_MPS,
        course_deg=140.0,
        heading_deg=139.0,
        turn_rate_deg_s=0.0,
        turn_direction=0,
        status=0,
    )
    assert decode_lines(encode_position_report()) == [expected]


@pytest.mark.parametrize(("code", "expected_mps"), [(1023, None), (1022, pytest.approx(102.2 * KNOT_MPS))])
def test_decode_speed_only_code_1023_is_unavailable(code, expected_mps):
    (report,) = decode_lines(encode_position_report(sog=code))
    assert report.speed_mps == expected_mps


@pytest.mark.parametrize(("code", "expected_deg"), [(511, None), (0, 0)])
def test_decode_heading_only_code_511_is_unavailable(code, expected_deg):
    (report,) = decode_lines(encode_position_report(heading=code))
    assert (report.heading_deg, report.course_deg) == (expected_deg, 140)


@pytest.mark.parametrize(
    ("code", "expected_direction", "expected_deg_min"),
    [(-128, None, None), (-127, -1, None), (127, 1, None), (0, 0, 0), (20, 1, 17.9), (-20, -1, -17.9)],
)
def test_decode_turn_code_returns_direction_and_rate(code, expected_direction, expected_deg_min):
    (report,) = decode_lines(encode_position_report(turn=code))
    rate_deg_min = None if report.turn_rate_deg_s is None else round(report.turn_rate_deg_s * 60, 1)
    assert (report.turn_direction, rate_deg_min) == (expected_direction, expected_deg_min)


@pytest.mark.parametrize(
    "position", [{"lat": 91 * UNITS_PER_DEGREE}, {"lon": 181 * UNITS_PER_DEGREE}, {"lat": 0, "lon": 0}]
)
def test_decode_unavailable_codes_return_none(position):
    (report,) = decode_lines(encode_position_report(cog=3600, status=15, **position))
    assert (report.latitude_deg, report.longitude_deg, report.course_deg, report.status) == (None,) * 4


@pytest.mark.parametrize(("message_type", "speed", "course"), [(27, 63, 511), (9, 1023, 360), (18, 102.3, 360)])
def test_decode_type_specific_unavailable_codes_return_none(message_type, speed, course):
    fields = {"type": message_type, "mmsi": 1, "lat": 5, "lon": 6, "speed": speed, "course": course}
    (report,) = decode_lines(*encode_dict(fields, sentence_type="VDM"))
    assert (report.latitude_deg, report.speed_mps, report.course_deg) == (5, None, None)


def test_decode_interleaved_fragments_assembles_each_message():
    first = encode_static_data(1, "ONE", channel="A")
    second = encode_static_data(2, "TWO", channel="B")
    third = encode_static_data(3, "THREE", channel="A")
    reports = decode_lines(first[0], second[0], append_checksum(GGA), first[1], second[1], *third)
    identities = [(report.mmsi, report.name) for report in reports if isinstance(report, AisReport)]
    assert identities == [(1, "ONE"), (2, "TWO"), (3, "THREE")]


def test_decode_new_first_fragment_replaces_incomplete_message():
    decoder = NmeaDecoder()
    lines = [encode_static_data(1, "INCOMPLETE")[0], *encode_static_data(2, "COMPLETE")]
    assert [report.name for report in decoder.decode("\n".join(lines), NOW)] == ["COMPLETE"]
    assert decoder.skipped == {"AIS message with a fragment missing": 1}


def test_decode_fragment_after_timeout_is_skipped():
    decoder = NmeaDecoder()
    assert decoder.decode(encode_static_data(1, "ONE")[0], NOW) == []
    assert decoder.decode(encode_static_data(2, "TWO")[1], NOW + 30) == []
    assert decoder.skipped == {"AIS message with a fragment missing": 2}


def test_decode_too_many_pending_messages_drops_excess():
    decoder = NmeaDecoder()
    for sequence_id in range(MAX_PENDING_MESSAGES + 10):
        decoder.decode(encode_static_data(1, "ONE", sequence_id=sequence_id)[0], NOW)
    assert decoder.skipped.total() == 10


def test_decode_dimensions_with_antenna_position_returns_hull():
    (report,) = decode_lines(*encode_static_data(1, "A", to_bow=280, to_stern=20, to_port=10, to_starboard=30))
    assert (report.hull, report.length_m, report.beam_m) == (AisDimensions(280, 20, 10, 30), 300, 40)


def test_decode_dimensions_without_antenna_position_returns_size_only():
    (report,) = decode_lines(*encode_static_data(2, "B", to_stern=15, to_starboard=5))
    assert (report.hull, report.length_m, report.beam_m) == (None, 15, 5)


def test_decode_empty_static_data_returns_none():
    (report,) = decode_lines(*encode_static_data(3, ""))
    assert (report.hull, report.length_m, report.name, report.ship_type) == (None,) * 4


def test_decode_mmsi_from_vdo_sets_own_ship():
    own_transponder = encode_position_report("VDO")
    reports = decode_lines(own_transponder, encode_position_report(), encode_position_report(mmsi=235000002))
    assert [report.own_ship for report in reports] == [True, True, False]


def test_decode_without_utc_reference_uses_receive_time():
    assert decode_lines(encode_position_report(second=16))[0].stamp == NOW


def test_decode_with_utc_reference_uses_utc_second():
    assert decode_lines(append_checksum(GGA), encode_position_report(second=16))[1].stamp == NOW - 4


def test_decode_delay_above_maximum_uses_receive_time():
    assert decode_lines(append_checksum(GGA), encode_position_report(second=40))[1].stamp == NOW


def test_decode_with_tag_block_uses_tag_time():
    tag_block = append_checksum(f"\\s:sat,c:{NOW - 600:.0f}") + "\\"
    (report,) = decode_lines(tag_block + encode_position_report())
    assert report.stamp == NOW - 600


def test_decode_truncated_message_is_skipped():
    decoder = NmeaDecoder()
    assert decoder.decode(append_checksum(encode_position_report()[:30] + ",0"), NOW) == []
    assert decoder.skipped == {"malformed VDM": 1}


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text(SIX_BIT_CHARACTERS, min_size=1, max_size=80), st.integers(0, 7))
def test_decode_random_payload_is_in_range_or_skipped(payload, fill_bit_count):
    decoder = NmeaDecoder()
    reports = decoder.decode(append_checksum(f"!AIVDM,1,1,,A,{payload.ljust(28, 'w')},{fill_bit_count}"), NOW)
    assert len(reports) + decoder.skipped.total() == 1
    for report in reports:
        assert abs(report.latitude_deg or 0) <= 90
        assert abs(report.longitude_deg or 0) <= 180
        assert max(report.course_deg or 0, report.heading_deg or 0) < 360


def test_decode_gpsd_sample_matches_gpsd_output(shared_data):
    lines = (shared_data / "nmea/gpsd_sample.aivdm").read_text()
    reports = merge_class_b_static_data(report for report in decode_lines(lines) if isinstance(report, AisReport))
    expected_rows = list(map(json.loads, (shared_data / "nmea/gpsd_sample.expected.jsonl").read_text().splitlines()))
    assert [report.mmsi for report in reports] == [row["mmsi"] for row in expected_rows]

    for report, row in zip(reports, expected_rows, strict=True):
        if row["type"] in (1, 2, 3, 4, 9, 11, 18, 19, 21, 27):
            expected_position = (None, None) if row["lat"] > 90 else pytest.approx((row["lat"], row["lon"]), abs=5e-5)
            assert (report.latitude_deg, report.longitude_deg) == expected_position
            assert report.accurate == row["accuracy"]
        if row["type"] in (1, 2, 3, 9, 18, 19, 27):
            assert (report.speed_mps / KNOT_MPS, report.course_deg) == pytest.approx((row["speed"], row["course"]))
            assert report.heading_deg == (None if row.get("heading", 511) == 511 else row["heading"])
            assert report.status == row.get("status")
        if row["type"] in (1, 2, 3):
            assert report.turn_direction == {"n/a": None, "fastleft": -1, "fastright": 1, "0.00": 0}[row["turn"]]
        if row["type"] in (5, 19, 21, 24):
            assert report.name == row.get("shipname", row.get("name"))
            assert (report.call_sign, report.ship_type) == (row.get("callsign"), row.get("shiptype"))
            assert report.length_m == row["to_bow"] + row["to_stern"]
            assert report.beam_m == row["to_port"] + row["to_starboard"]
        if row["type"] == 8:
            assert (report.length_m, report.beam_m) == ((39, 5) if "vin" in row else (None, None))
