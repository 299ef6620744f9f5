"""Checks a bag's topics, rates and clocks, and the diagnostics that fusion gives for its first 30 s."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from marine_perception.cli.checks.check_result import CheckResult
from marine_perception.config import Config
from marine_perception.conversions.sensors import get_header_stamp
from marine_perception.fusion.diagnostics import DiagnosticLevel
from marine_perception.io.events import Frame, ProcessedFrame, get_event_time
from marine_perception.io.readers.bag import Bag
from marine_perception.io.readers.bag_events import BagEventReader
from marine_perception.io.readers.bag_topics import IMAGE, BagTopics
from marine_perception.io.run_log import RunLog
from marine_perception.pipeline import Pipeline
from marine_perception.vision.results import FrameResult, Visibility, VisibilityCondition

_SAMPLE_DURATION_S = 30.0
_CLOCK_SAMPLE_COUNT = 20
_MAX_GAP_PERIODS = 5  # a longer interval between messages, in mean periods, is a dropout
_MIN_INS_RATE_HZ = 10.0
_CLOCK_FIX = "synchronize the sensors' clocks (chrony or PTP), or set the camera's time_offset_s"
_FIXES_BY_CAUSE = {
    "no_calibration": "record camera_info, or set the camera's horizontal_fov_deg or fx_px",
    "no_transform": "record /tf_static, or set the camera's height_m and angles",
    "no_pose": "record an Imu or Odometry topic with an orientation, or NMEA with a heading",
    "no_tilt": "record an Imu or Odometry topic with an orientation, or keep the horizon in view",
    "no_attitude": "set inputs.ins_topic to a topic that has an orientation",
    "heading_disagrees": "check ins.convention and ins.heading_offset_deg",
    "no_data": "record this sensor, if the vessel has one",
    "clock": _CLOCK_FIX,
}


def check_bag(bag: Bag, config: Config) -> Iterator[CheckResult]:
    """Yield the results of all bag checks. Raise InputError if the choice of topics is ambiguous."""
    run_log = RunLog()
    reader = BagEventReader(bag, config, run_log)
    run_log.warnings.clear()  # the list of topics, which the results below replace
    yield CheckResult("bag", DiagnosticLevel.OK, f"{bag.end_s - bag.start_s:,.1f} s, {len(bag.topics)} topics")
    topic_results = list(_check_topics(bag, reader.topics, config))
    yield from topic_results
    yield from _check_fusion(reader, config)
    clock_prefixes = tuple(f"{result.subject}: stamps are " for result in topic_results if result.suggested_fix)
    for warning in dict.fromkeys([*run_log.format_lines(), *bag.warnings]):
        if not warning.startswith(clock_prefixes):
            yield CheckResult("bag", DiagnosticLevel.WARNING, warning)


def get_raw_frame_bytes(bag: Bag) -> int:
    """Return the size of the bag's largest raw frames, or 0 if it has none."""
    topics = [name for name, topic in bag.topics.items() if topic.type == IMAGE]
    return max((len(image.data) for topic in topics for _, image in bag.read_first_messages(topic, 1)), default=0)


def _check_topics(bag: Bag, topics: BagTopics, config: Config) -> Iterator[CheckResult]:
    time_offsets_s = {topic: 0.0 for topic in (topics.ins, topics.fix) if topic}
    for name, camera in topics.cameras.items():
        time_offsets_s[camera.image] = config.cameras[name].time_offset_s if name in config.cameras else 0.0
    receive_times_s = defaultdict(list)
    for record in bag.read_records(time_offsets_s):
        receive_time_s = record.received_ns * 1e-9
        if receive_time_s >= bag.start_s + _SAMPLE_DURATION_S:
            break
        receive_times_s[record.channel.topic].append(receive_time_s)
    for topic, time_offset_s in time_offsets_s.items():
        intervals_s = np.diff(receive_times_s[topic])
        if not intervals_s.any():
            yield CheckResult(topic, DiagnosticLevel.WARNING, f"under 2 messages in the first {_SAMPLE_DURATION_S:g} s")
            continue
        rate_hz = 1 / intervals_s.mean()
        suggested_fix = ""
        if intervals_s.max() > _MAX_GAP_PERIODS / rate_hz:
            suggested_fix = "check for an unreliable link, a full disk, or best-effort QoS"
        elif topic == topics.ins and rate_hz < _MIN_INS_RATE_HZ:
            suggested_fix = f"roll compensation needs at least {_MIN_INS_RATE_HZ:g} Hz"
        level = DiagnosticLevel.WARNING if suggested_fix else DiagnosticLevel.OK
        yield CheckResult(topic, level, f"{rate_hz:.1f} Hz, longest gap {intervals_s.max():.2f} s", suggested_fix)
        yield _check_clock(bag, topic, time_offset_s, config.inputs.clock_tolerance_s)
    for topic in topics.nmea:
        yield CheckResult(topic, DiagnosticLevel.OK, f"{bag.topics[topic].count:,} NMEA messages")


def _check_clock(bag: Bag, topic: str, time_offset_s: float, tolerance_s: float) -> CheckResult:
    delays_s = [
        receive_time_s - stamp - time_offset_s
        for receive_time_s, message in bag.read_first_messages(topic, _CLOCK_SAMPLE_COUNT)
        if (stamp := get_header_stamp(message))
    ]
    if not delays_s:
        return CheckResult(topic, DiagnosticLevel.WARNING, "stamps are zero", "make the driver stamp the capture time")
    delay_s = float(np.median(delays_s))
    description = f"stamped {abs(delay_s):,.3f} s {'before' if delay_s >= 0 else 'after'} it was recorded"
    if abs(delay_s) > tolerance_s:
        return CheckResult(topic, DiagnosticLevel.WARNING, description, _CLOCK_FIX)
    return CheckResult(topic, DiagnosticLevel.OK, description)


def _check_fusion(reader: BagEventReader, config: Config) -> Iterator[CheckResult]:
    pipeline = Pipeline(config, reader.cameras)
    end_s = _process_sample(reader, pipeline)
    if not reader.cameras:
        yield CheckResult("camera", DiagnosticLevel.WARNING, "the bag has no image topic", _FIXES_BY_CAUSE["no_data"])
    if end_s is None:
        return
    for status in pipeline.picture(end_s).health:
        if status.input == "tracker":
            continue
        level = DiagnosticLevel.WARNING if status.level == DiagnosticLevel.STALE else status.level
        is_valid_camera = level == DiagnosticLevel.OK and status.input in reader.cameras
        message = "calibrated, mounted and synchronized" if is_valid_camera else status.message
        yield CheckResult(status.input, level, message, _FIXES_BY_CAUSE.get(status.cause, ""))


def _process_sample(reader: BagEventReader, pipeline: Pipeline) -> float | None:
    """Process the start of the bag with empty vision results. Return the time reached, or None if it has no event."""
    start_s = None
    now_s = None
    for event in reader.read_events():
        if isinstance(event, Frame):
            height, width = event.image.shape[:2]
            result = FrameResult(event.stamp, width, height, Visibility(VisibilityCondition.CLEAR, 0.0), detections=())
            pipeline.process_event(ProcessedFrame(event.camera or "", result))  # `_check_clock` reports clock faults
            time_s = get_event_time(event)
        else:
            pipeline.process_event(event)
            time_s = event.stamp
        if start_s is None or now_s is None:
            start_s = time_s
            now_s = time_s
        if int(time_s) > int(now_s):
            pipeline.picture(time_s)
        now_s = max(now_s, time_s)
        if now_s > start_s + _SAMPLE_DURATION_S:
            break
    return now_s
