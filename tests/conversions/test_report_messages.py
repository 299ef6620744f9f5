import math
from dataclasses import replace

import pytest
from message_round_trip import round_trip_message

from marine_perception.conversions import reports
from marine_perception.navigation.reports import (
    AisClass,
    AisDimensions,
    AisReport,
    Attitude,
    Fix,
    GroundVelocity,
    Heading,
    RadarContact,
    TurnRate,
    Unavailable,
)

STAMP = 1_750_000_000.25


@pytest.mark.parametrize(
    "report",
    [
        AisReport(STAMP, 257000001),
        AisReport(
            STAMP, 1, AisClass.B, True, -33.0, -70.0, speed_mps=0.0, heading_deg=0.0, turn_direction=-1, status=0
        ),
        AisReport(STAMP, 2, name="A", ship_type=0, hull=AisDimensions(280, 20, 0, 30), length_m=300.0, virtual=True),
    ],
)
def test_ais_report_message_round_trip_distinguishes_zero_from_none(report):
    assert reports.from_ais_report_message(round_trip_message(reports.to_report_message(report)), STAMP) == report


def test_from_ais_report_message_raw_unavailable_values_become_none():
    message = reports.to_report_message(AisReport(STAMP, 257000001))
    message = replace(message, latitude_deg=91.0, longitude_deg=181.0, speed_mps=52.63, course_deg=360, heading_deg=511)
    assert reports.from_ais_report_message(round_trip_message(message), STAMP) == AisReport(STAMP, 257000001)


@pytest.mark.parametrize(
    "report",
    [
        Fix(STAMP, 60.0, 10.0, None, 2.0),
        Attitude(STAMP, 0.1, -0.2, 0.0),
        Heading(STAMP, 0.0),
        GroundVelocity(STAMP, 0.0, None),
        TurnRate(STAMP, -1.0),
        Unavailable(STAMP, "fix", "no satellites"),
    ],
)
def test_instrument_report_message_round_trips(report):
    assert (
        reports.from_instrument_report_message(round_trip_message(reports.to_report_message(report)), STAMP) == report
    )


def test_radar_contact_message_round_trips():
    contact = RadarContact(STAMP, 500.0, 10.0, relative=True, number=0)
    assert reports.from_radar_contact_message(round_trip_message(reports.to_report_message(contact)), STAMP) == contact


def test_from_radar_contact_message_nan_range_raises():
    message = replace(reports.to_report_message(RadarContact(STAMP, 500.0, 10.0)), range_m=math.nan)
    with pytest.raises(ValueError, match="range_m"):
        reports.from_radar_contact_message(message, STAMP)


def test_from_instrument_report_message_nan_required_field_raises():
    with pytest.raises(ValueError, match="heading_deg"):
        reports.from_instrument_report_message(reports.to_report_message(Heading(STAMP, math.nan)), STAMP)


def test_radar_contact_nan_range_raises():
    with pytest.raises(ValueError, match="range_m"):
        RadarContact(STAMP, math.nan, 10.0)
