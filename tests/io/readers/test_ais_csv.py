import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marine_perception.errors import InputError
from marine_perception.io import ordering
from marine_perception.navigation.reports import KNOT_MPS, AisClass, AisDimensions, AisReport

REPORT = AisReport(1_700_000_000.5, 235000001, None, False, 50.75, -1.25, speed_mps=10 * KNOT_MPS, course_deg=140.5)
HEADER = "time,mmsi,lat,lon,sog,cog"
ROW = "2023-11-14 22:13:20.5,235000001,50.75,-1.25,10,140.5"


@pytest.fixture
def read_csv(tmp_path, read_inputs):
    def read_csv(*lines, **settings):
        (tmp_path / "ais.txt").write_text("\n".join(lines), encoding="utf-8")
        return read_inputs(tmp_path / "ais.txt", **settings)

    return read_csv


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n{ROW}",
        f"\ufeffAIS export, November\n\n{HEADER},\r\n,,,,,\r\n{ROW},\r\n{HEADER},",
        "MMSI;Zeit;Time (UTC);Latitude [°];Longitude [°];SOG (kn);COG\n"
        "235000001,0;x;14.11.2023 22:13:20,5;50,75;−1,25;10;140,5",
        "# Timestamp\tMMSI\tLatitude\tLongitude\tSOG\tCOG\n14/11/2023 22:13:20.5\t235000001\t50.75\t-1.25\t10\t140.5",
        '"MMSI", "BaseDateTime", "LAT", "LON", "SOG", "COG"\n'
        '"235,000,001", "11/14/23 10:13:20.5 PM", "50°45.0\'N", "1 15 0 W", "10", "-269.1"',
        "mmsi|timestamp|Date|Time|y|x|speed_kmh|course\n"
        "235000001|20|15-Nov-2023|00:13:20.5 UTC+2|50.75|-1.25|18.52|140.5",
        "time,mmsi,lat,N/S,lon,E/W,sog,cog\n1700000000.5,235000001,50.75,N,1.25,W,10,140.5",
        "unix_time mmsi lat lon speed course\n1700000000500  235000001 50.75 -1.25 10 140.5",
    ],
)
def test_read_csv_format_variants_give_same_report(read_csv, text):
    ((report,), _) = read_csv(text)
    rounded = replace(report, speed_mps=round(report.speed_mps, 9), course_deg=round(report.course_deg, 9))
    assert rounded == replace(REPORT, speed_mps=round(REPORT.speed_mps, 9))


def test_read_csv_unavailable_values_leave_only_static_fields(read_csv):
    (report,), _ = read_csv(
        f"{HEADER},Heading,ROT,Status,VesselName,Type of mobile,A,B,C,D",
        '1700000000,1,91,181,102.3,360,511,-128,Moored,"=1+1, <b>",Class B,8,2,1,3',
    )
    dimensions = {"hull": AisDimensions(8, 2, 1, 3), "length_m": 10, "beam_m": 4}
    assert report == AisReport(1_700_000_000, 1, AisClass.B, status=5, name="=1+1, <b>", **dimensions)


def test_read_csv_danish_status_and_type_names_map_to_codes(read_csv):
    (report,), _ = read_csv(
        f"{HEADER},Navigational status,Ship type,Name", f"{ROW},Engaged in fishing,Fishing,SEA\u00a0DOG"
    )
    assert (report.status, report.ship_type, report.name) == (7, 30, "SEA DOG")


@pytest.mark.parametrize("time", ["14.11.2023 22.13.00", "202311142213", "11/14/2023 22:13"])
def test_read_csv_spreadsheet_time_formats_give_same_stamp(read_csv, time):
    (report,), warnings = read_csv(HEADER, time + ROW[21:])
    assert report.stamp == 1_699_999_980
    assert ("without seconds" in warnings) == time.endswith("22:13")


def test_read_csv_truncated_longitude_skips_row(read_csv):
    reports, warnings = read_csv(HEADER, ROW, "1700000001,235000001,50.75,-1.")
    assert reports == [REPORT]
    assert "skipped 1" in warnings


def test_read_csv_ambiguous_date_needs_other_row_or_parameter(read_csv):
    rows = [HEADER, "01/02/2024 00:00:00,1,50,1,0,0"]
    with pytest.raises(InputError, match=r"'01/02/2024 00:00:00'.*inputs.date_order"):
        read_csv(*rows)
    february_first_s = 1_706_745_600
    assert read_csv(*rows, inputs__date_order="day_first")[0][0].stamp == february_first_s
    assert read_csv(*rows, "13/02/2024 00:00:00,1,50,1,0,0")[0][0].stamp == february_first_s
    assert read_csv(*rows, "01/13/2024 00:00:00,1,50,1,0,0")[0][0].stamp == february_first_s - 30 * 86_400


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["mmsi,lat,lon", "1,50,1"], "no time column among mmsi, lat, lon"),
        (["time,ship,lat,lon", "1,1,50,1"], "no mmsi column"),
        ([HEADER], "no AIS"),
        ([HEADER, ROW.replace("235000001", "2.35E+08")], "MMSI is not an integer"),
        ([HEADER, "13:20.5" + ROW[21:]], "time is not"),
        ([HEADER, ROW.replace("20.5", "20.5 CST")], "time is not in UTC but in CST"),
        ([HEADER, "45244.9259317" + ROW[21:]], "spreadsheet's serial date"),
        ([HEADER, ROW.replace("50.75", "30450000")], "not in degrees"),
        ([HEADER, ROW.replace("50.75", "50,75")], "too many fields"),
    ],
)
def test_read_csv_invalid_file_error_names_cause(read_csv, lines, cause):
    with pytest.raises(InputError, match=f"ais.txt.*{cause}"):
        read_csv(*lines)


def test_read_csv_invalid_row_leaves_other_rows_intact(read_csv):
    reports, warnings = read_csv(HEADER, '"' + ROW, ROW)
    assert reports == [REPORT]
    assert "skipped 1" in warnings


def test_read_csv_times_without_dates_use_relative_clock(read_csv):
    reports, warnings = read_csv(HEADER, "23:59:59,1,50,1,0,0", "00:00:01,1,50,1,0,0")
    assert [report.stamp for report in reports] == [86_399, 86_401]
    assert "relative clock" in warnings


def test_read_csv_shuffled_rows_are_sorted_via_spill_file(read_csv, monkeypatch):
    monkeypatch.setattr(ordering, "_RUN_LENGTH", 300)
    stamps = random.Random(0).sample(range(1_700_000_000, 1_700_001_000), 1000)
    assert [report.stamp for report in read_csv(HEADER, *(f"{stamp},1,50,1,0,0" for stamp in stamps))[0]] == sorted(
        stamps
    )


def test_read_csv_random_cell_gives_valid_report_or_skip(read_csv):
    @settings(max_examples=150, derandomize=True, deadline=None)
    @given(st.integers(0, 5), st.text("0123456789.-:/eE naNif°'\"", max_size=20))
    def check_cell(column, cell):
        cells = ROW.replace("235000001", "2").split(",")
        cells[column] = cell
        reports, warnings = read_csv(HEADER, ROW, ",".join(cells), inputs__date_order="day_first")
        assert REPORT in reports
        assert len(reports) == 2 or "skipped 1" in warnings
        assert all(abs(report.latitude_deg or 0) <= 90 and 0 <= (report.speed_mps or 0) < 53 for report in reports)

    check_cell()


def test_read_csv_real_files_give_expected_reports(read_inputs, shared_data):
    reports, _ = read_inputs(shared_data / "tracks/solent_ais.csv.gz")
    assert (len(reports), reports[0].stamp, reports[0].speed_mps) == (14846, 1452603731.218, 5.9 * KNOT_MPS)
    assert len({report.mmsi for report in read_inputs(shared_data / "tracks/fvessel/ais.csv")[0]}) == 22
