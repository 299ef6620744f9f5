import math
from dataclasses import astuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pynmea2 import NMEASentence

from marine_perception.navigation.nmea import NmeaDecoder
from marine_perception.navigation.parameters import NmeaParameters
from marine_perception.navigation.reports import (
    KNOT_MPS,
    Fix,
    GroundVelocity,
    Heading,
    RadarContact,
    TurnRate,
    Unavailable,
)

GGA = "GPGGA,120000,3330.0000,S,07015.0000,W,1,08,2.0,12.5,M,,M,,"
RMC = "GPRMC,120000,A,3330.0000,S,07015.0000,W,10.0,45.0,010224,3.0,W,A"
TTM = "RATTM,07,1.5,90.0,T,10.0,180.0,T,0.5,6.0,N,,T,,120000.00,A"


def build_sentence(body):
    return f"${body}*{NMEASentence.checksum(body):02X}"


def decode_bodies(*bodies):
    return NmeaDecoder().decode("\n".join(map(build_sentence, bodies)), 5.0)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (GGA, [Fix(5, -33.5, -70.25, 12.5, 6.0)]),
        (RMC, [Fix(5, -33.5, -70.25), GroundVelocity(5, 10 * KNOT_MPS, 45)]),
        ("GPGLL,3330.0000,N,07015.0000,E,120000,A", [Fix(5, 33.5, 70.25)]),
        ("GNGNS,120000,3330.0000,N,07015.0000,E,AN,08,1.0,,,,", [Fix(5, 33.5, 70.25)]),
        ("GPVTG,,T,,M,0.0,N,0.0,K,A", [GroundVelocity(5, 0, None)]),
        ("GPVTG,45.0,T,,M,,N,1.852,K", [GroundVelocity(5, KNOT_MPS, 45)]),
        ("GPVTG,45.0,T,,M,1.0,N,,K,N", []),
        ("HEHDT,360.0,T", [Heading(5, 0)]),
        ("HEHDT,,T", []),
        ("HEHDT,nan,T", []),
        ("HETHS,12.0,A", [Heading(5, 12)]),
        ("HETHS,12.0,V", []),
        ("HCHDG,1.0,1.0,E,5.0,W", [Heading(5, 357)]),
        ("HCHDM,100.0,M", []),
        ("TIROT,-30.0,A", [TurnRate(5, -0.5)]),
        ("TIROT,-30.0,V", []),
        (TTM, [RadarContact(5, 2778, 90, False, 7, 10 * KNOT_MPS, 180)]),
        ("RATTM,07,1.5,90.0,R,10.0,180.0,R,0.5,6.0,K,,T,", [RadarContact(5, 1500, 90, True, 7)]),
        (TTM.replace(",,T,,", ",,L,,"), []),
        ("PGRMC,A,218.8,100,,,,,,A,3,1,1,4,30", []),
    ],
)
def test_decode_sentence_returns_expected_reports(body, expected):
    assert decode_bodies(body) == expected


@pytest.mark.parametrize(
    "body",
    [
        "GPGGA,,,,,,0,00,,,M,,M,,",
        GGA.replace(",1,08", ",6,08"),
        RMC.replace(",A,33", ",V,33"),
        GGA.replace(",S,", ",,"),
        GGA.replace("3330.", "3375."),
        "GPGGA,120000,0000.0000,N,00000.0000,E,1,08,2.0,,M,,M,,",
    ],
)
def test_decode_invalid_fix_returns_unavailable(body):
    assert [(type(report), report.quantity) for report in decode_bodies(body)] == [(Unavailable, "fix")]


def test_decode_magnetic_heading_applies_rmc_variation():
    assert decode_bodies(RMC, "HCHDM,100.0,M")[-1] == Heading(5, 97)


def test_decode_true_heading_overrides_magnetic_heading():
    reports = decode_bodies(RMC, "HCHDM,100.0,M", "HEHDT,90.0,T", "HCHDM,100.0,M")
    assert [report.heading_deg for report in reports if isinstance(report, Heading)] == [97, 90]


def test_decode_same_fix_in_two_sentences_returns_one_fix():
    assert [type(report) for report in decode_bodies(GGA, RMC)] == [Fix, GroundVelocity]


def test_decode_second_receiver_is_used_only_after_timeout():
    decoder = NmeaDecoder()
    second_receiver_gga = build_sentence(GGA.replace("GP", "II").replace("120000", "120001"))
    decoder.decode(build_sentence(GGA), 0)
    assert [len(decoder.decode(second_receiver_gga, stamp)) for stamp in (1, 10)] == [0, 1]


def test_decode_corrupt_stream_skips_only_invalid_sentences():
    decoder = NmeaDecoder()
    valid_sentence = build_sentence("HEHDT,12.0,T").encode()
    lines = [
        b"\xff\x00\xfe" + valid_sentence + valid_sentence,
        valid_sentence.replace(b"12", b"13"),
        valid_sentence[:9],
        b"\x80\x81",
        b"x" * 5000 + valid_sentence,
        b"",
    ]
    assert decoder.decode(b"\r\n".join(lines), 5) == [Heading(5, 12)] * 2
    assert decoder.skipped == {
        "wrong checksum": 1,
        "no checksum (see nmea.require_checksum)": 1,
        "line without a sentence": 1,
        "line over 4096 characters": 1,
    }


def test_decode_require_checksum_false_accepts_missing_checksum():
    assert NmeaDecoder(NmeaParameters(require_checksum=False)).decode("$HEHDT,12.0,T\r\n", 5) == [Heading(5, 12)]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.sampled_from([GGA, RMC, TTM, "HCHDG,1.0,1.0,E,5.0,W", "TIROT,-30.0,A", "GPZDA,120000,01,02,2024,,"]),
    st.integers(1, 15),
    st.sampled_from(["", "nan", "inf", "-1", "1e999", "9" * 400, "x", ".", "0"]),
    st.booleans(),
)
def test_decode_invalid_field_returns_only_finite_values(body, index, value, is_truncated):
    fields = body.split(",")
    reports = decode_bodies(",".join([*fields[:index], value, *([] if is_truncated else fields[index + 1 :])]))
    assert all(math.isfinite(number) for report in reports for number in astuple(report) if isinstance(number, float))
