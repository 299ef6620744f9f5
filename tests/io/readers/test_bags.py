import shutil
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marine_perception.conversions.codec import build_header, build_message, deserialize_message
from marine_perception.errors import InputError
from marine_perception.io.events import CameraChange, Frame, get_event_time
from marine_perception.io.readers.bag import Bag
from marine_perception.navigation.reports import Attitude, Fix, Heading, Unavailable

BAG_WRITERS = {
    "mcap": lambda bag_factory, path, records: bag_factory.write_ros2(path, records),
    "sqlite": lambda bag_factory, path, records: bag_factory.write_ros2(path, records, "SQLITE3"),
    "mcap, zstd chunks": lambda bag_factory, path, records: bag_factory.write_ros2(path, records, "MCAP", "STORAGE"),
    "sqlite, zstd file": lambda bag_factory, path, records: bag_factory.write_ros2(path, records, "SQLITE3", "FILE"),
    "sqlite, zstd messages": lambda bag_factory, path, records: bag_factory.write_ros2(
        path, records, "SQLITE3", "MESSAGE"
    ),
    "ros 1": lambda bag_factory, path, records: bag_factory.write_ros1(path.with_suffix(".bag"), records),
    "ros 1, bz2": lambda bag_factory, path, records: bag_factory.write_ros1(path.with_suffix(".bag"), records, "BZ2"),
    "ros 1, lz4": lambda bag_factory, path, records: bag_factory.write_ros1(path.with_suffix(".bag"), records, "LZ4"),
}


def to_comparable(events):
    return [(event.stamp, event.image.tobytes()) if isinstance(event, Frame) else event for event in events]


def filter_events(event_type, events):
    return [event for event in events if isinstance(event, event_type)]


def get_data_file(bag):
    return bag if bag.is_file() else next(file for file in bag.iterdir() if file.name != "metadata.yaml")


@pytest.fixture(scope="module")
def reference_bag(bag_factory, tmp_path_factory):
    return bag_factory.write_ros2(tmp_path_factory.mktemp("plain") / "bag", bag_factory.build_records())


def test_read_bag_nonstandard_topic_names_yields_events_in_capture_order(reference_bag, read_inputs, bag_factory):
    events, _ = read_inputs(reference_bag)
    assert [len(filter_events(event_type, events)) for event_type in (Fix, Attitude, Frame, CameraChange)] == [
        5,
        50,
        10,
        1,
    ]
    assert list(map(get_event_time, events)) == sorted(map(get_event_time, events))
    frames = filter_events(Frame, events)
    assert [frame.stamp - bag_factory.start_s for frame in frames] == [index / 2 for index in range(10)]
    assert (frames[0].camera, frames[0].source) == ("camera", "/cam/image_raw/compressed")


@pytest.mark.parametrize("bag_format", BAG_WRITERS)
def test_read_bag_any_format_without_metadata_gives_same_events(
    bag_format, reference_bag, read_inputs, bag_factory, tmp_path
):
    bag = BAG_WRITERS[bag_format](bag_factory, tmp_path / "bag", bag_factory.build_records())
    expected_events = to_comparable(read_inputs(reference_bag)[0])
    assert to_comparable(read_inputs(bag)[0]) == expected_events
    assert (
        to_comparable(read_inputs(shutil.copy(get_data_file(bag), tmp_path / f"50% #1? {get_data_file(bag).name}"))[0])
        == expected_events
    )


def test_read_bag_split_files_are_read_in_time_order(reference_bag, read_inputs, bag_factory, tmp_path):
    records = bag_factory.build_records()
    (tmp_path / "split").mkdir()
    for name, file_records in (("trip_9", records[:30]), ("trip_10", records[30:])):
        shutil.copy(get_data_file(bag_factory.write_ros2(tmp_path / name, file_records)), tmp_path / "split")
    assert to_comparable(read_inputs(tmp_path / "split")[0]) == to_comparable(read_inputs(reference_bag)[0])


@pytest.mark.parametrize("bag_format", BAG_WRITERS)
def test_read_bag_truncated_file_recovers_leading_frames(bag_format, read_inputs, bag_factory, tmp_path):
    bag = BAG_WRITERS[bag_format](bag_factory, tmp_path / "bag", bag_factory.build_records(60))
    original = to_comparable(filter_events(Frame, read_inputs(bag)[0]))
    file = get_data_file(bag)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    events, warnings = read_inputs(bag)
    frames = to_comparable(filter_events(Frame, events))
    assert len(original) * 0.4 < len(frames) < len(original)
    assert frames == original[: len(frames)]
    assert "truncated" in warnings


def test_read_bag_sqlite_journal_is_replayed_without_modifying_bag(read_inputs, bag_factory, tmp_path):
    file = get_data_file(bag_factory.write_ros2(tmp_path / "bag", bag_factory.build_records(), "SQLITE3"))
    database = sqlite3.connect(file)
    database.execute("PRAGMA journal_mode = WAL")
    rows = database.execute("SELECT * FROM messages WHERE id > 30").fetchall()
    database.execute("DELETE FROM messages WHERE id > 30")
    database.commit()
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
    database.commit()
    crashed_bag = shutil.copytree(file.parent, tmp_path / "crashed")
    database.close()
    original_files = {path: path.read_bytes() for path in crashed_bag.iterdir()}
    assert len(filter_events(Frame, read_inputs(crashed_bag)[0])) == 10
    assert {path: path.read_bytes() for path in crashed_bag.iterdir()} == original_files


def test_read_bag_corrupt_messages_are_counted_as_skipped(read_inputs, bag_factory, tmp_path):
    truncated_image = bag_factory.build_image(9)
    truncated_image.data = truncated_image.data[:100]
    records = [
        *bag_factory.build_records(),
        ("/odd/gps", 8, b"\0\1\0\0"),
        ("/cam/image_raw/compressed", 9, truncated_image),
    ]
    events, warnings = read_inputs(bag_factory.write_ros2(tmp_path / "bag", records))
    assert (len(filter_events(Fix, events)), len(filter_events(Frame, events))) == (5, 10)
    assert "/odd/gps: skipped 1" in warnings
    assert "compressed: skipped 1: not a complete JPEG or PNG" in warnings


def test_select_topics_ambiguous_candidates_require_parameter(read_inputs, bag_factory, tmp_path):
    records = [
        *bag_factory.build_records(),
        ("/spare/gps", 9, bag_factory.build_fix(9)),
        ("/imu/data_raw", 9, bag_factory.build_imu(9, quaternion_w=0.0)),
    ]
    bag = bag_factory.write_ros2(
        tmp_path / "bag", [*records, ("/mast/image_raw/compressed", 9, bag_factory.build_image(9))]
    )
    with pytest.raises(InputError, match=r"/cam/image_raw/compressed, /mast/image_raw/compressed.*image_topics"):
        read_inputs(bag)
    mast_settings = {"inputs__image_topics": ["mast/image_raw/compressed"]}
    with pytest.raises(InputError, match=r"/odd/gps, /spare/gps.*fix_topic"):
        read_inputs(bag, **mast_settings)
    with pytest.raises(InputError, match="= /gps is not in the bag; the candidates are: /odd/gps, /spare/gps"):
        read_inputs(bag, **mast_settings, inputs__fix_topic="/gps")
    events, _ = read_inputs(bag, **mast_settings, inputs__fix_topic="/spare/gps")
    assert [len(filter_events(event_type, events)) for event_type in (Fix, Frame, Unavailable)] == [1, 1, 0]


def test_select_topics_several_calibrated_cameras_follow_configuration(read_inputs, bag_factory, tmp_path):
    records = [
        (f"/boat/{name}/{topic}", 0, message)
        for name in ("bow", "stern")
        for topic, message in (
            ("image_raw/compressed", bag_factory.build_image(0)),
            ("camera_info", bag_factory.build_camera_info()),
        )
    ]
    bag = bag_factory.write_ros2(tmp_path / "bag", records)
    assert [frame.camera for frame in filter_events(Frame, read_inputs(bag)[0])] == ["boat/bow", "boat/stern"]
    change, frame = read_inputs(bag, cameras__stern__height_m=2)[0]
    assert (frame.camera, change.setup.intrinsics.fx, change.setup.error_message) == ("stern", 30, "")


@pytest.mark.parametrize(
    ("clock_offset_s", "expected_warning"), [(-37, "37.20 s behind"), (-1.7e9 + 50, "s behind"), (-2e9, "are zero")]
)
def test_read_bag_camera_on_other_clock_is_timed_by_arrival(
    clock_offset_s, expected_warning, read_inputs, bag_factory, tmp_path
):
    events, warnings = read_inputs(
        bag_factory.write_ros2(tmp_path / "bag", bag_factory.build_records(camera_offset_s=clock_offset_s))
    )
    assert filter_events(Frame, events)[2].stamp == pytest.approx(bag_factory.start_s + 1.2, abs=1e-3)
    assert expected_warning in warnings
    assert "timed by arrival" in warnings
    assert all(frame.timed_by_arrival for frame in filter_events(Frame, events))


def test_read_bag_configured_time_offset_keeps_stamps(read_inputs, bag_factory, tmp_path):
    bag = bag_factory.write_ros2(tmp_path / "bag", bag_factory.build_records(camera_offset_s=-37))
    events, warnings = read_inputs(bag, cameras__camera__time_offset_s=37)
    assert get_event_time(filter_events(Frame, events)[2]) == bag_factory.start_s + 1
    assert "arrival" not in warnings


def test_read_bag_recorded_from_slow_replay_keeps_stamps(reference_bag, read_inputs, bag_factory, tmp_path):
    records = [(topic, 1e6 + time_s * 1.5, message) for topic, time_s, message in bag_factory.build_records()]
    assert to_comparable(read_inputs(bag_factory.write_ros2(tmp_path / "bag", records))[0]) == to_comparable(
        read_inputs(reference_bag)[0]
    )


def test_select_topics_string_without_nmea_is_ignored(read_inputs, bag_factory, tmp_path):
    records = [
        (topic, 0, build_message("std_msgs/String", data=text))
        for topic, text in [("/a", "hello"), ("/b", "$HEHDT,1,T*30")]
    ]
    events, warnings = read_inputs(bag_factory.write_ros2(tmp_path / "bag", records))
    assert events == [Heading(bag_factory.start_s, 1)]
    assert "/a" not in warnings


def test_read_bag_without_usable_topic_lists_topics(read_inputs, bag_factory, tmp_path):
    bag = bag_factory.write_ros2(
        tmp_path / "bag", [("/depth", 0, build_message("sensor_msgs/Range", header=build_header(1)))]
    )
    with pytest.raises(InputError, match=r"no image.*/depth \(sensor_msgs/msg/Range\)"):
        read_inputs(bag)


def test_to_cdr_ros1_message_deserializes_as_ros2(bag_factory, tmp_path):
    with Bag(bag_factory.write_ros1(tmp_path / "old.bag", bag_factory.build_records())) as bag:
        assert (
            deserialize_message(bag.to_cdr(next(bag.read_records({"/odd/gps"}))), "sensor_msgs/NavSatFix").latitude
            == 50
        )


@pytest.mark.parametrize("bag_format", ["mcap", "sqlite", "ros 1"])
def test_read_bag_random_corruption_gives_events_or_input_error(bag_format, read_inputs, bag_factory, tmp_path):
    file = get_data_file(BAG_WRITERS[bag_format](bag_factory, tmp_path / "bag", bag_factory.build_records(1)))
    original = file.read_bytes()

    @settings(max_examples=25, derandomize=True, deadline=None)
    @given(st.floats(0, 1), st.binary(min_size=1, max_size=16), st.booleans())
    def check_corruption(offset_fraction, garbage, is_truncated):
        offset = int(offset_fraction * len(original))
        file.write_bytes(original[:offset] + garbage + (b"" if is_truncated else original[offset + len(garbage) :]))
        try:
            assert len(read_inputs(file)[0]) <= 14
        except InputError as error:
            assert file.name in str(error)

    check_corruption()


def test_read_bag_real_recordings_give_expected_counts(read_inputs, shared_data):
    events, _ = read_inputs(shared_data / "bags/ros1_imu_gnss.bag")
    assert (len(filter_events(Fix, events)), len(filter_events(Attitude, events))) == (989, 11865)
    events, warnings = read_inputs(shared_data / "bags/ros2_mcap_imu_gnss")
    assert (len(filter_events(Unavailable, events)), len(filter_events(Attitude, events))) == (263, 1196)
    assert events[-1].stamp - events[0].stamp < 120
    assert "modem_imu: stamps are zero" in warnings


def test_camera_parameters_matching_no_topic_give_warning(bag_factory, read_inputs, tmp_path):
    records = [(f"/{name}/image_raw/compressed", 0.2, bag_factory.build_image(0)) for name in ("port", "starboard")]
    records += [(f"/{name}/camera_info", 0.2, bag_factory.build_camera_info()) for name in ("port", "starboard")]
    _, warnings = read_inputs(bag_factory.write_ros2(tmp_path / "bag", records), cameras__camera__height_m=2.0)
    assert "cameras.camera matches no input; these cameras have no parameters: port, starboard" in warnings
