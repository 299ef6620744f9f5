import pytest

from marine_perception.navigation.time_synchronization import ClockFaultType, TimeSynchronizer

START_S = 1_750_000_000.0


def feed_sensors(synchronizer, start_s=START_S, count=10, **offsets_s):
    """Send messages at 10 Hz, with a zero stamp for an offset of None. Return the last stamps and receive time."""
    for step in range(count):
        receive_time_s = start_s + step / 10
        stamps = {
            sensor: synchronizer.synchronize(
                sensor, None if offset_s is None else receive_time_s + offset_s, receive_time_s
            )
            for sensor, offset_s in offsets_s.items()
        }
    return stamps, receive_time_s


@pytest.fixture
def synchronizer():
    return TimeSynchronizer(tolerance_s=2.0, navigation_sensors=("ins", "gnss"))


def test_synchronize_stamps_within_tolerance_are_kept(synchronizer):
    stamps, now_s = feed_sensors(synchronizer, ins=-0.01, gnss=-0.2, camera=-0.1)
    assert stamps == {"ins": now_s - 0.01, "gnss": now_s - 0.2, "camera": now_s - 0.1}
    assert (synchronizer.update_time(now_s), synchronizer.faults, synchronizer.offset_s) == (now_s, {}, 0)


@pytest.mark.parametrize(
    ("offset_s", "expected_message"),
    [(None, "zero"), (37.0, "37.00 s ahead of"), (500 - START_S, "1,749,999,500.00 s behind")],
)
def test_synchronize_camera_on_other_clock_is_timed_by_arrival(synchronizer, offset_s, expected_message):
    stamps, now_s = feed_sensors(synchronizer, camera=offset_s, ins=0.0)
    assert stamps["camera"] == pytest.approx(now_s, abs=1e-3)
    assert synchronizer.is_timed_by_arrival("camera")
    assert expected_message in synchronizer.faults["camera"].message


def test_synchronize_ins_offset_with_camera_on_local_clock_times_ins_by_arrival(synchronizer):
    stamps, now_s = feed_sensors(synchronizer, ins=500 - START_S, camera=0.0)
    assert stamps == pytest.approx({"ins": now_s, "camera": now_s}, abs=1e-3)


def test_synchronize_replay_without_clock_topic_follows_ins(synchronizer):
    stamps, now_s = feed_sensors(synchronizer, ins=-1e7, camera=-1e7 - 0.1)
    assert stamps["camera"] == pytest.approx(now_s - 1e7 - 0.1, abs=1e-3)
    assert synchronizer.update_time(now_s + 5) == pytest.approx(now_s + 5 - 1e7, abs=1e-3)
    for ais_stamp in (now_s - 3, now_s - 3 - 1e7):  # from the NMEA node, and from the bag
        assert synchronizer.synchronize_report(ais_stamp, now_s + 5) == pytest.approx(now_s - 3 - 1e7, abs=1e-3)


def test_synchronize_single_outlier_is_dropped(synchronizer):
    _, now_s = feed_sensors(synchronizer, ins=0.0, camera=0.0)
    assert synchronizer.synchronize("camera", now_s - 20, now_s) is None
    assert synchronizer.synchronize("ins", now_s + 1e6, now_s) is None
    assert synchronizer.synchronize("camera", now_s - 0.2, now_s) == now_s - 0.2
    assert synchronizer.update_time(now_s) == now_s


def test_synchronize_backlog_keeps_stamps(synchronizer):
    _, now_s = feed_sensors(synchronizer, gnss=0.0, ins=0.0)
    stamps = [now_s + step / 10 for step in range(1, 51)]
    assert [synchronizer.synchronize("ins", stamp, now_s + 5) for stamp in stamps] == stamps


def test_synchronize_persistent_lateness_is_timed_by_arrival(synchronizer):
    _, now_s = feed_sensors(synchronizer, ins=0.0, camera=0.0)
    stamps, now_s = feed_sensors(synchronizer, now_s + 4, 30, ins=0.0, camera=-3.0)
    assert stamps["camera"] == pytest.approx(now_s, abs=1e-3)
    assert synchronizer.faults["camera"].fault_type is ClockFaultType.CLOCK_OFFSET


def test_synchronize_slow_inference_keeps_stamp(synchronizer):
    feed_sensors(synchronizer, ins=0.0)
    stamps = [synchronizer.synchronize("camera", START_S - 4, START_S + 1, delay_s=5.0) for _ in range(5)]
    assert stamps == [START_S - 4] * 5


def test_update_time_late_local_clock_causes_no_jump(synchronizer):
    for step in range(10):
        synchronizer.synchronize("ins", START_S + step / 10, 0.0)
    assert synchronizer.update_time(0.0) == pytest.approx(START_S + 0.9, abs=1e-3)
    assert synchronizer.update_time(START_S + 1) == START_S + 1


def test_synchronize_repeated_ins_stamp_is_dropped(synchronizer):
    feed_sensors(synchronizer, ins=0.0)
    stamps = [synchronizer.synchronize("ins", START_S + 1, START_S + 1 + step / 10) for step in range(100)]
    assert stamps[20:] == [None] * 80
    assert synchronizer.update_time(START_S + 11) > START_S + 9
    assert "repeats" in synchronizer.faults["ins"].message


@pytest.mark.parametrize("stamp", [None, 500.0])
def test_synchronize_sentence_without_usable_stamp_gets_arrival_time(synchronizer, stamp):
    assert synchronizer.synchronize_sentence("nmea", stamp, START_S) == START_S
