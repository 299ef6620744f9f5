import json
import re
import resource
import signal
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pyais
import pynmea2
import pytest
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from typer.testing import CliRunner

import marine_perception
from marine_perception import Config, InputError, run
from marine_perception.cli.app import build_app
from marine_perception.io.readers.bag import Bag
from marine_perception.io.writers.line_file import LineFile

START_S = 1_700_000_000
SHIP_NAME = '</script>"A,B*=1'
RUN_COMMAND = [sys.executable, "-m", "marine_perception", "run"]
TRACK_FIELDS = {"stamp", "id", "latitude_deg", "longitude_deg", "speed_mps", "course_deg", "state", "mmsi", "sources"}


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_ais_csv(path, duration_s=30, longitude_deg=1.0):
    """Write reports every 5 s of one vessel that moves east along the equator at 10 kn."""
    name = SHIP_NAME.replace('"', '""')
    lines = []
    for time_s in range(0, duration_s + 1, 5):
        wrapped_longitude_deg = (longitude_deg + time_s * 4.6214e-5 + 180) % 360 - 180
        lines.append(f'{START_S + time_s + 0.25},235000001,0.001,{wrapped_longitude_deg},10,90,"{name}"')
    path.write_text("\n".join(["time,mmsi,lat,lon,sog,cog,name", *lines]))
    return path


def invoke_cli(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def restore_sigterm_handler():
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture(scope="module")
def ais_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ais")
    station = {"fusion.station_latitude_deg": 0.0, "fusion.station_longitude_deg": 1.01}
    config = Config().with_settings({"outputs.bag": True, "outputs.nmea": True, **station})
    return run([write_ais_csv(directory / "ais.csv")], directory / "out", config)


@pytest.fixture(scope="module")
def simulated_bag(tmp_path_factory):
    bag = tmp_path_factory.mktemp("simulated") / "bag"
    invoke_cli("simulate", "--out", bag, "--duration", 3, "--size", "640x360", "--rate", 3)
    return bag


def test_run_without_camera_reports_blind_coverage(ais_run):
    last_row = read_rows(ais_run.out / "coverage.jsonl")[-1]
    assert [(entry["end_deg"], entry["sight"], entry["cause"]) for entry in last_row["sectors"]] == [
        (360, "blind", "no_camera")
    ]
    assert last_row["faults"] == {}


def test_run_ais_track_has_row_at_each_report_and_period(ais_run):
    tracks = read_rows(ais_run.out / "tracks.jsonl")
    assert [row["stamp"] - START_S for row in tracks] == sorted([*np.arange(0.25, 31, 5), *range(1, 31)])
    last_row = tracks[-1]
    assert last_row.keys() >= TRACK_FIELDS
    assert (last_row["mmsi"], last_row["sources"], last_row["state"], last_row["name"]) == (
        235000001,
        ["ais"],
        "course_keeping",
        SHIP_NAME,
    )
    assert (last_row["speed_mps"], last_row["course_deg"]) == pytest.approx((5.144, 90), abs=0.1)
    assert (last_row["cpa_m"], last_row["tcpa_s"]) == pytest.approx((110.6, 186.4), rel=0.03)
    assert (ais_run.tracks, ais_run.reports, ais_run.frames, ais_run.interrupted) == (1, 7, 0, False)
    assert any("no images" in note for note in ais_run.notes)


def test_run_markup_in_ship_name_is_escaped_in_every_file(ais_run):
    assert SHIP_NAME not in (ais_run.out / "report.html").read_text()
    sentences = [pynmea2.parse(line, check=True) for line in (ais_run.out / "targets.nmea").read_text().splitlines()]
    assert {(sentence.sentence_type, len(sentence.data)) for sentence in sentences} == {("TTM", 15), ("TLL", 9)}
    assert sentences[-1].target_status == "L"


def test_result_bag_opens_in_independent_reader(ais_run):
    with (ais_run.out / "results/results.mcap").open("rb") as file:
        messages = list(make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages())
    assert {message.channel.topic for message in messages} == {"/tracks", "/coverage", "/markers"}
    (track,) = [message for message in messages if message.channel.topic == "/tracks"][-1].decoded_message.tracks
    assert (track.mmsi, track.name) == (235000001, SHIP_NAME)
    assert track.longitude_deg == pytest.approx(read_rows(ais_run.out / "tracks.jsonl")[-1]["longitude_deg"], abs=1e-7)


def test_geojson_path_across_antimeridian_is_split(tmp_path):
    run([write_ais_csv(tmp_path / "ais.csv", longitude_deg=179.9993)], tmp_path / "out", pictures=False)
    west, east = json.loads((tmp_path / "out/tracks.geojson").read_text())["features"]
    assert (west["geometry"]["type"], west["properties"]["name"]) == ("LineString", SHIP_NAME)
    assert np.allclose(west["geometry"]["coordinates"], [179.9997, 0.001], rtol=0, atol=5e-4)
    assert np.allclose(east["geometry"]["coordinates"], [-179.9997, 0.001], rtol=0, atol=5e-4)


def test_run_long_gap_gets_no_periodic_rows(tmp_path):
    (tmp_path / "ais.csv").write_text(f"time,mmsi,lat,lon\n{START_S},235000001,50,1\n{START_S + 10**8},235000001,50,1")
    run([tmp_path / "ais.csv"], tmp_path / "out")
    assert [row["stamp"] for row in read_rows(tmp_path / "out/tracks.jsonl")] == [START_S, START_S + 10**8]


def test_run_delayed_ais_keeps_rows_in_time_order(tmp_path):
    lines = []
    for second in range(20, 40):
        body = f"GPRMC,2213{second},A,5000.0,N,00100.0,E,0,0,141123,,"
        fields = {"type": 1, "mmsi": 235000001, "lat": 50.01, "lon": 1, "second": second - 4}
        lines += [f"${body}*{pynmea2.NMEASentence.checksum(body):02X}", *pyais.encode_dict(fields, sentence_type="VDM")]
    (tmp_path / "trip.log").write_text("\n".join(lines))
    run([tmp_path / "trip.log"], tmp_path / "out", pictures=False)
    assert [row["stamp"] - START_S for row in read_rows(tmp_path / "out/tracks.jsonl")] == list(range(-4, 20))


def test_run_nonempty_output_directory_is_not_overwritten(ais_run, tmp_path):
    original_content = (ais_run.out / "tracks.jsonl").read_bytes()
    with pytest.raises(InputError, match="not an empty directory"):
        run([write_ais_csv(tmp_path / "ais.csv", 5)], ais_run.out)
    assert (ais_run.out / "tracks.jsonl").read_bytes() == original_content


def test_run_missing_input_prints_one_line_and_creates_no_directory(tmp_path):
    process = subprocess.run([*RUN_COMMAND, "absent.mp4", "--out", tmp_path / "out"], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (2, "error: absent.mp4: no such file or directory\n")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_run_interrupted_by_signal_leaves_readable_results(signal_number, tmp_path):
    out = tmp_path / "out"
    arguments = [*RUN_COMMAND, write_ais_csv(tmp_path / "ais.csv", 20_000), "--out", out]
    with subprocess.Popen(arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while process.poll() is None and not (
            (out / "tracks.jsonl").exists() and (out / "tracks.jsonl").stat().st_size > 999
        ):
            time.sleep(0.02)
        process.send_signal(signal_number)
    assert process.returncode != 0
    assert 0 < len(read_rows(out / "tracks.jsonl")) < 20_000
    assert json.loads((out / "tracks.geojson").read_text())["type"] == "FeatureCollection"
    if signal_number != signal.SIGKILL:
        assert json.loads((out / "summary.json").read_text())["interrupted"]
        assert "stopped early" in (out / "report.html").read_text()


def test_run_full_disk_leaves_complete_rows_and_names_file(tmp_path):
    process = subprocess.run(
        [*RUN_COMMAND, write_ais_csv(tmp_path / "ais.csv", 600), "--out", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr) == (1, f"error: {tmp_path}/out/tracks.jsonl: File too large\n")
    assert len(read_rows(tmp_path / "out/tracks.jsonl")) > 10


def test_line_file_existing_path_is_not_overwritten(tmp_path):
    (tmp_path / "tracks.jsonl").write_text("earlier")
    with pytest.raises(FileExistsError):
        LineFile(tmp_path / "tracks.jsonl")


def test_run_each_invalid_recording_does_not_stop_others(tmp_path):
    (tmp_path / "trips").mkdir()
    (tmp_path / "trips/a.bag").write_bytes(b"#ROSBAG V2.0\n")
    write_ais_csv(tmp_path / "trips/b.csv", 5)
    with pytest.raises(InputError, match=r"1 of 2 inputs failed: .*a\.bag"):
        invoke_cli("run", tmp_path / "trips", "--each", "--out", tmp_path / "out", "--no-pictures")
    assert read_rows(tmp_path / "out/b.csv/tracks.jsonl")


def test_run_no_pictures_option_gives_same_tracks(simulated_bag, tmp_path):
    invoke_cli("run", simulated_bag, "--out", tmp_path / "a", "--bag")
    invoke_cli("run", simulated_bag, "--out", tmp_path / "b", "--bag", "--no-pictures")
    for name in ("tracks.jsonl", "frames.jsonl", "tracks.geojson"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    names = [{path.name for path in (tmp_path / entry).iterdir()} for entry in "ab"]
    assert names[0] ^ names[1] == {"annotated.mp4", "report.html"}
    frames, tracks = read_rows(tmp_path / "a/frames.jsonl"), read_rows(tmp_path / "a/tracks.jsonl")
    assert {(row["source"], row["scene"]) for row in frames} == {("/camera/image_raw/compressed", None)}
    assert all(earlier["stamp"] <= later["stamp"] for table in (frames, tracks) for earlier, later in pairwise(table))
    assert any(row["mmsi"] and row["cpa_m"] for row in tracks)
    with Bag(tmp_path / "a/results") as bag:
        assert bag.topics["/camera/detections"].count == len(frames) == 9


def test_run_single_image_gives_full_size_mask(simulated_bag, tmp_path):
    with Bag(simulated_bag) as bag:
        image = cv2.imdecode(bag.read_first_messages("/camera/image_raw/compressed", 1)[0][1].data, cv2.IMREAD_COLOR)
    cv2.imwrite(str(tmp_path / "sea.jpg"), image[:355])
    (tmp_path / "bad.jpg").write_bytes(b"")
    output = invoke_cli("run", tmp_path, "--out", tmp_path / "all", "--min-score", 0.01)
    assert "bad.jpg: skipped 1" in output
    (frame,) = read_rows(tmp_path / "all/frames.jsonl")
    mask = cv2.imread(str(tmp_path / "all" / frame["scene"]), cv2.IMREAD_UNCHANGED)
    assert (frame["source"], mask.shape, mask.dtype, mask.max() <= 5) == ("sea.jpg", (355, 640), np.uint8, True)
    assert isinstance(frame["hazy"], bool)
    assert read_rows(tmp_path / "all/tracks.jsonl") == []

    min_score = max(detection["score"] for detection in frame["detections"]) - 1e-4
    invoke_cli("run", tmp_path / "sea.jpg", "--out", tmp_path / "best", "--min-score", min_score, "--no-pictures")
    (filtered_frame,) = read_rows(tmp_path / "best/frames.jsonl")
    assert min(detection["score"] for detection in filtered_frame["detections"] + filtered_frame["wakes"]) >= min_score


def test_run_missing_weights_raise_input_error(simulated_bag, tmp_path):
    with pytest.raises(InputError, match="absent"):
        run(
            [simulated_bag],
            tmp_path / "out",
            Config().with_settings({"vision.models_directory": str(tmp_path / "absent")}),
        )
    assert not (tmp_path / "out").exists()


def test_python_api_page_examples_run(simulated_bag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("trip").symlink_to(simulated_bag)
    cv2.imwrite("frame.jpg", np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8))
    page = (Path(__file__).parents[1] / "docs/python-api.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["summary"].frames == 9
    assert 316000001 in [track.mmsi for track in names["picture"].tracks]


def test_import_cli_loads_no_heavy_dependency():
    code = "import sys, marine_perception.cli.app as c; c.build_app(); print({'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert all(getattr(marine_perception, name).__name__ == name for name in marine_perception.__all__)


@pytest.mark.parametrize(
    ("name", "min_track_count"),
    [
        ("gpsd_sample.aivdm", 10),
        ("libais_tagblock.nmea", 1),
        ("nais400-merrimac.log", 140),
        ("dma_stream.txt.gz", 1400),
    ],
)
def test_run_real_logs_give_sorted_tracks(name, min_track_count, shared_data, tmp_path):
    assert run([shared_data / "nmea" / name], tmp_path, pictures=False).tracks >= min_track_count
    assert all(earlier["stamp"] <= later["stamp"] for earlier, later in pairwise(read_rows(tmp_path / "tracks.jsonl")))
