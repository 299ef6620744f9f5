"""A bag follows the same time-synchronization policy as the live nodes."""

import json
from itertools import pairwise

import cv2
import numpy as np
import pytest

from marine_perception import Config, run
from marine_perception.conversions.codec import build_header
from marine_perception.inference.self_test import create_test_image
from marine_perception.io.events import Frame
from marine_perception.navigation.reports import Attitude, Fix

CAMERA_TOPIC = "/cam/image_raw/compressed"
INS_TOPIC = "/xsens/data"


def get_stamps(events, event_type, start_s):
    return [round(event.stamp - start_s, 3) for event in events if isinstance(event, event_type)]


def encode_sea_image(seed):
    """Return a PNG of water under a sky, with noise so that successive frames are not frozen."""
    image = cv2.resize(create_test_image().source, (320, 240))
    noise = np.random.default_rng(seed).integers(0, 4, image.shape, np.uint8)
    return cv2.imencode(".png", cv2.add(image, noise))[1]


def test_run_late_frames_with_zero_stamps_degrade_coverage(bag_factory, tmp_path):
    def get_causes(name, records):
        for index, (_, _, message) in enumerate(record for record in records if record[0] == CAMERA_TOPIC):
            message.data = encode_sea_image(index)
        settings = {"cameras.camera.height_m": 2, "cameras.camera.horizontal_fov_deg": 60}
        run(
            [bag_factory.write_ros2(tmp_path / name, records)],
            tmp_path / f"{name}_out",
            Config().with_settings(settings),
            pictures=False,
        )
        sectors = json.loads((tmp_path / f"{name}_out/coverage.jsonl").read_text().splitlines()[-1])["sectors"]
        return {(sector["sight"], sector["cause"]) for sector in sectors if sector["camera"]}

    records = bag_factory.build_records()
    stamped_causes = get_causes("stamped", records)
    late_records = [record for record in records if record[0] != CAMERA_TOPIC]
    late_records += [(CAMERA_TOPIC, 3 + index / 2, bag_factory.build_image(index / 2, -2e9)) for index in range(4)]
    assert stamped_causes == {("clear", "ok")}
    assert get_causes("late", sorted(late_records, key=lambda record: record[1])) == {("degraded", "timed_by_arrival")}


@pytest.mark.parametrize("stall_s", [0, 3])
def test_read_bag_repeated_ins_stamp_is_dropped(stall_s, read_inputs, bag_factory, tmp_path):
    records = bag_factory.build_records(20)
    for topic, time_s, message in records:
        if topic == INS_TOPIC and time_s >= stall_s:
            message.header = build_header(bag_factory.start_s + stall_s)
    events, warnings = read_inputs(bag_factory.write_ros2(tmp_path / "bag", records))
    assert max(get_stamps(events, Attitude, bag_factory.start_s)) == stall_s
    assert f"{INS_TOPIC}: repeats stamp" in warnings


def test_read_bag_repeated_camera_stamp_is_timed_by_arrival(read_inputs, bag_factory, tmp_path):
    records = bag_factory.build_records()
    for topic, _, message in records:
        if topic == CAMERA_TOPIC:
            message.header = build_header(bag_factory.start_s)
    events, _ = read_inputs(bag_factory.write_ros2(tmp_path / "bag", records))
    assert get_stamps(events, Frame, bag_factory.start_s) == [index / 2 + 0.2 for index in range(10)]


def test_read_bag_single_stale_fix_is_dropped(read_inputs, bag_factory, tmp_path):
    records = sorted(
        [*bag_factory.build_records(), ("/odd/gps", 2.5, bag_factory.build_fix(-60))], key=lambda record: record[1]
    )
    events, warnings = read_inputs(bag_factory.write_ros2(tmp_path / "bag", records))
    assert get_stamps(events, Fix, bag_factory.start_s) == [0, 1, 2, 3, 4]
    assert "/odd/gps: skipped 1: message with a repeated or outlying stamp" in warnings


def test_read_bag_recorder_stall_keeps_stamps(read_inputs, bag_factory, tmp_path):
    records = bag_factory.build_records(20)
    stalled_records = [
        (topic, 12 + time_s / 1e3 if 6 < time_s < 12.02 else time_s, message) for topic, time_s, message in records
    ]
    expected_events, _ = read_inputs(bag_factory.write_ros2(tmp_path / "expected", records))
    events, _ = read_inputs(bag_factory.write_ros2(tmp_path / "stalled", stalled_records))
    for event_type in (Fix, Attitude, Frame):
        assert get_stamps(events, event_type, bag_factory.start_s) == get_stamps(
            expected_events, event_type, bag_factory.start_s
        )


def test_read_bag_looped_replay_stays_in_time_order(read_inputs, bag_factory, tmp_path):
    records = [
        (topic, start_s + time_s, message)
        for start_s in (1e6, 1e6 + 20)
        for topic, time_s, message in bag_factory.build_records(20)
    ]
    events, warnings = read_inputs(bag_factory.write_ros2(tmp_path / "bag", records))
    stamps = get_stamps(events, Frame, bag_factory.start_s)
    assert len(stamps) >= 78
    assert all(0 < later - earlier <= 1.5 for earlier, later in pairwise(stamps))
    assert "jump back by 20 s" in warnings
