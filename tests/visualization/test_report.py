"""The report and the video, mostly in a real browser."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

from marine_perception.fusion.diagnostics import DiagnosticLevel
from marine_perception.fusion.results import Sighting
from marine_perception.vision.results import Detection, FrameResult, Visibility, VisibilityCondition
from marine_perception.visualization.encounters import MAX_ENCOUNTER_COUNT
from marine_perception.visualization.report import RunMetadata, write_report
from marine_perception.visualization.run_history import RunHistory
from marine_perception.visualization.timeline import MAX_SAMPLE_COUNT
from marine_perception.visualization.writer import VisualizationWriter

MARKUP_NAME = "</script><b id=x>\"&'"
BOX = 100, 80, 30, 10
START_STAMP = 1_750_000_000.0
CHROMIUM_FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    root_flags = ["no-sandbox"] if os.geteuid() == 0 else []
    for flag in [*CHROMIUM_FLAGS.split(), "disable-dev-shm-usage", *root_flags]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


@pytest.fixture
def output_directory(tmp_path, create_track, create_fusion_result):
    writer = VisualizationWriter(tmp_path, ["camera"])
    for second in range(10):
        stamp = START_STAMP + second
        sighting = Sighting("camera", stamp, 0, BOX)
        tracks = [
            create_track(stamp, 1, 200.0),
            create_track(stamp, 2, 500.0 - 10 * second, name=MARKUP_NAME, alarm=second > 4, sighting=sighting),
        ]
        fusion_result = create_fusion_result(
            stamp, tracks, gnss_level=DiagnosticLevel.ERROR if second in (3, 4) else DiagnosticLevel.OK
        )
        result = FrameResult(stamp, 320, 180, detections=(Detection("ship", 0.9, BOX),))
        writer.add_fusion_result(fusion_result)
        writer.add_frame("camera", np.full((180, 320, 3), 90, np.uint8), result, fusion_result)
    writer.close(RunMetadata(MARKUP_NAME, [MARKUP_NAME], {"vision": (0.5, 10)}))
    return tmp_path


def get_texts(browser, selector):
    return [element.text for element in browser.find_elements("css selector", selector)]


def get_chart_image(browser):
    return browser.execute_script("return document.getElementById('chart').toDataURL()")


def test_report_lists_encounters_health_and_timings(browser, output_directory):
    browser.get((output_directory / "report.html").as_uri())
    assert get_texts(browser, "#encounters td:first-child") == [MARKUP_NAME, "vessel 1"]
    assert browser.execute_script("return [...document.images].map(image => image.naturalWidth)") == [240, 960]
    assert [span.get_attribute("class") for span in browser.find_elements("css selector", ".strip i")] == [
        "ok",
        "error",
        "ok",
    ]
    assert get_texts(browser, "#timings td") == ["vision", "0.50 s", "50.0 ms"]
    assert "410 m" in get_texts(browser, "#tracks td")


def test_report_slider_and_encounter_row_move_chart(browser, output_directory):
    browser.get((output_directory / "report.html").as_uri())
    final_chart = get_chart_image(browser)
    browser.find_element("id", "time").send_keys(Keys.HOME)
    assert get_texts(browser, "#clock") == ["2025-06-15 15:06:40 UTC"]
    assert "500 m" in get_texts(browser, "#tracks td")
    assert get_chart_image(browser) != final_chart
    browser.find_element("css selector", "tr[data-stamp]").click()
    assert get_chart_image(browser) == final_chart
    assert browser.get_log("browser") == []


def test_report_markup_in_names_stays_text(browser, output_directory):
    browser.get((output_directory / "report.html").as_uri())
    assert get_texts(browser, "h1") == get_texts(browser, "li") == get_texts(browser, "h3") == [MARKUP_NAME]
    assert MARKUP_NAME in get_texts(browser, "#tracks td")
    assert browser.find_elements("id", "x") == []


def test_report_loads_no_resource(browser, output_directory):
    browser.get((output_directory / "report.html").as_uri())
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


@pytest.mark.parametrize(
    "missing_fields",
    [
        ("range_m", "bearing_deg"),
        ("latitude_deg", "longitude_deg", "bearing_deg"),
        ("latitude_deg", "longitude_deg"),
        ("latitude_deg", "longitude_deg", "range_m"),
    ],
)
def test_chart_without_own_position_draws_tracks(browser, tmp_path, create_track, create_fusion_result, missing_fields):
    history = RunHistory()
    history.add_fusion_result(
        create_fusion_result(
            5.0, [replace(create_track(5.0, mmsi=7), **dict.fromkeys(missing_fields))], own_pose=(None,) * 3
        )
    )
    write_report(tmp_path / "report.html", history, RunMetadata("log"))
    browser.get((tmp_path / "report.html").as_uri())
    count_green_pixels = """const canvas = document.getElementById('chart');
        return canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data
            .filter((value, index, data) => index % 4 == 1 && value > 220 && data[index - 1] < 130).length"""
    assert browser.execute_script(count_green_pixels) > 30
    assert browser.get_log("browser") == []


def test_video_in_browser_seeks(browser, output_directory):
    browser.get((output_directory / "annotated.mp4").as_uri())
    seek_script = """const [video, done] = [document.querySelector('video'), arguments[0]];
        video.onseeked = () => done([video.currentTime, video.videoWidth, video.readyState >= 2]);
        video.pause();
        video.currentTime = 7;"""
    assert browser.execute_async_script(seek_script) == [7, 1280, True]


def test_history_long_run_keeps_brief_events_within_limits(tmp_path, create_track, create_fusion_result):
    history = RunHistory()
    for second in range(5000):
        tracks = [create_track(second, second, 3000.0, alarm=second == 1235)]
        history.add_fusion_result(
            create_fusion_result(
                float(second), tracks, gnss_level=DiagnosticLevel.ERROR if second == 777 else DiagnosticLevel.OK
            )
        )
    assert MAX_SAMPLE_COUNT / 2 <= len(history.timeline.samples) <= MAX_SAMPLE_COUNT
    assert np.diff([sample.stamp for sample in history.timeline.samples]).max() < 20
    assert sum(sample.health["gnss"].level is DiagnosticLevel.ERROR for sample in history.timeline.samples) == 1
    assert len(history.encounters.get_riskiest()) == MAX_ENCOUNTER_COUNT
    assert history.encounters.get_riskiest()[0].first_alarm_stamp == 1235
    write_report(tmp_path / "report.html", history, RunMetadata("long"))
    assert (tmp_path / "report.html").stat().st_size < 300_000


def write_bare_video_report(output_directory, fuse_frame, detections, condition=VisibilityCondition.CLEAR):
    writer = VisualizationWriter(output_directory, ["camera"])
    for second in range(3):
        result = FrameResult(float(second), 320, 180, Visibility(condition, 0.0), detections)
        fusion_result = fuse_frame(result)
        writer.add_fusion_result(fusion_result)
        writer.add_frame("camera", np.full((180, 320, 3), 90, np.uint8), result, fusion_result)
    writer.close(RunMetadata("video.mp4"))
    return (output_directory / "report.html").as_uri()


def get_health_states(browser):
    return {span.get_attribute("class") for span in browser.find_elements("css selector", ".strip i")}


def test_report_bare_video_lists_confirmed_objects(browser, tmp_path, fuse_frame):
    detections = Detection("ship", 0.9, BOX, track_id=4), Detection("buoy", 0.5, (9, 9, 9, 9), track_id=5)
    browser.get(write_bare_video_report(tmp_path, fuse_frame, (*detections, Detection("ship", 0.3, (200, 80, 9, 9)))))
    assert get_texts(browser, ".object h3") == ["vessel 4", "buoy 5"]
    assert [image.get_property("naturalWidth") for image in browser.find_elements("css selector", ".object img")] == [
        240,
        240,
    ]
    assert browser.get_log("browser") == []


def test_report_bare_video_shows_absent_inputs_without_faults(browser, tmp_path, fuse_frame):
    browser.get(write_bare_video_report(tmp_path, fuse_frame, ()))
    assert get_health_states(browser) == {"ok", "unconfigured"}
    assert get_texts(browser, "#absent-inputs") == ["No data from: AIS, heading or attitude, GNSS."]
    assert "--fov" in get_texts(browser, ".setup-hint")[0]
    assert "does not mean that the water was clear" in get_texts(browser, "body")[0]


def test_report_bare_video_with_covered_lens_shows_fault(browser, tmp_path, fuse_frame):
    browser.get(write_bare_video_report(tmp_path, fuse_frame, (), VisibilityCondition.BLINDED))
    assert get_health_states(browser) == {"error"}
