"""Converts a bag's messages to frames and reports, in time order."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

from marine_perception.config import Config
from marine_perception.conversions.sensors import InsReader, build_camera_setup, from_nav_sat_fix_message, get_nmea_text
from marine_perception.conversions.static_transforms import StaticTransforms
from marine_perception.errors import InputError
from marine_perception.geometry.parameters import CameraParameters
from marine_perception.io.events import CameraChange, Event, Frame, get_event_time
from marine_perception.io.image_decoding import decode_message, get_encoding_warning
from marine_perception.io.ordering import ReorderBuffer
from marine_perception.io.readers.bag import Bag
from marine_perception.io.readers.bag_clock import BagClock
from marine_perception.io.readers.bag_topics import BagTopics, select_topics
from marine_perception.io.run_log import RunLog
from marine_perception.navigation.nmea import NmeaDecoder
from marine_perception.navigation.reports import Report

_MAX_JITTER_S = 0.5  # how much a message's latency may exceed its topic's median
_MAX_BUFFERED_MESSAGE_COUNT = 5000
_TF_SAMPLE_COUNT = 200  # messages of /tf that are checked for constant transforms
_CAMERA_INFO_SAMPLE_COUNT = 3  # the first undamaged one is used
_MAX_LISTED_TOPIC_COUNT = 20  # in an error message


@dataclass
class _CameraState:
    name: str
    parameters: CameraParameters
    is_rectified: bool
    camera_info: Any = None
    setup_key: object = None  # the values from which the last CameraChange was built


class _EncodedFrame(NamedTuple):
    topic: str
    message: Any
    stamp: float
    camera_info: Any
    timed_by_arrival: bool


class BagEventReader:
    """The `EventReader` of a ROS bag."""

    def __init__(self, bag: Bag, config: Config, run_log: RunLog) -> None:
        self.name = bag.path.resolve().name
        self.progress = 0.0
        self.topics = topics = select_topics(bag, config)
        self.cameras = tuple(topics.cameras)
        self._bag = bag
        self._config = config
        self._run_log = run_log
        self._cameras_by_image_topic = {}
        self._cameras_by_info_topic = {}
        for name, camera_topics in topics.cameras.items():
            camera = _CameraState(name, config.cameras.get(name, CameraParameters()), camera_topics.is_rectified)
            self._cameras_by_image_topic[camera_topics.image] = camera
            if camera_topics.info:
                self._cameras_by_info_topic[camera_topics.info] = camera
                samples = bag.read_first_messages(camera_topics.info, _CAMERA_INFO_SAMPLE_COUNT)
                camera.camera_info = next((message for _, message in samples), None)

        time_offsets_s = {topic: 0.0 for topic in (topics.ins, topics.fix, *topics.nmea) if topic}
        for topic, camera in self._cameras_by_image_topic.items():
            time_offsets_s[topic] = camera.parameters.time_offset_s
        if not time_offsets_s:
            listed_topics = list(bag.topics.values())[:_MAX_LISTED_TOPIC_COUNT]
            topic_list = ", ".join(f"{topic.name} ({topic.type})" for topic in listed_topics)
            raise InputError(f"{bag.path}: no image, NavSatFix, Imu, Odometry or NMEA topic among {topic_list}")
        self._selected_topics = {*time_offsets_s, *self._cameras_by_info_topic}
        run_log.add_warning(f"{self.name}: read {', '.join(time_offsets_s)}")
        self._clock = BagClock(bag, topics, time_offsets_s, config.inputs.clock_tolerance_s, run_log)
        self._transforms = _read_static_transforms(bag, topics)
        self._ins_reader = InsReader(config.ins, self._transforms)
        self._nmea_decoders = {topic: NmeaDecoder(config.nmea) for topic in topics.nmea}
        self._last_frame_time_s = -math.inf

    def read_events(self) -> Iterator[Event]:
        """Yield the events in time order. Images stay encoded until they leave the reorder buffer."""
        for item in self._read_sorted_items():
            if isinstance(item, _EncodedFrame):
                yield from self._decode_frame(item)
            else:
                yield item
        for topic, decoder in self._nmea_decoders.items():
            self._run_log.merge_skip_counts(topic, decoder.skipped)
        for warning in self._bag.warnings:
            self._run_log.add_warning(warning)

    def _read_sorted_items(self) -> Iterator[_EncodedFrame | Report]:
        span_s = self._clock.latency_spread_s + _MAX_JITTER_S
        buffer: ReorderBuffer[_EncodedFrame | Report] = ReorderBuffer(span_s, _MAX_BUFFERED_MESSAGE_COUNT)
        total_count = sum(self._bag.topics[topic].count for topic in self._selected_topics)
        for read_count, record in enumerate(self._bag.read_records(self._selected_topics), 1):
            self.progress = read_count / total_count
            topic = record.channel.topic
            try:
                message = self._bag.decode_record(record)
            except InputError as error:
                self._run_log.count_skipped(topic, str(error))
                continue
            if topic in self._cameras_by_info_topic:
                self._cameras_by_info_topic[topic].camera_info = message
                continue
            stamp = self._clock.synchronize(topic, message, record.received_ns * 1e-9)
            if stamp is None:
                continue
            if camera := self._cameras_by_image_topic.get(topic):
                frame = _EncodedFrame(topic, message, stamp, camera.camera_info, self._clock.is_timed_by_arrival(topic))
                yield from buffer.push(stamp + camera.parameters.time_offset_s, frame)
            else:
                for report in self._convert_to_reports(topic, message, stamp):
                    yield from buffer.push(get_event_time(report), report)
        yield from buffer.drain()

    def _convert_to_reports(self, topic: str, message: Any, stamp: float) -> list[Report]:
        if topic in self._nmea_decoders:
            return self._nmea_decoders[topic].decode(get_nmea_text(message), stamp)
        if topic == self.topics.fix:
            return [from_nav_sat_fix_message(message, stamp, self._transforms, self._config.ins.base_frame)]
        return self._ins_reader.convert_message(message, stamp)

    def _decode_frame(self, encoded: _EncodedFrame) -> Iterator[Event]:
        topic = encoded.topic
        camera = self._cameras_by_image_topic[topic]
        encoding = self._config.inputs.encoding
        time_offset_s = camera.parameters.time_offset_s
        time_s = encoded.stamp + time_offset_s
        try:
            if time_s < self._last_frame_time_s:
                raise InputError("frame recorded too late to be sorted into time order")
            image = decode_message(encoded.message, encoding)
        except InputError as error:
            self._run_log.count_skipped(topic, str(error))
            return
        self._last_frame_time_s = time_s
        if warning := get_encoding_warning(encoding or getattr(encoded.message, "encoding", "")):
            self._run_log.add_warning(f"{topic}: {warning}")
        frame_id = encoded.message.header.frame_id
        base_frame = self._config.ins.base_frame
        setup = build_camera_setup(
            encoded.camera_info, frame_id, self._transforms, base_frame, camera.parameters, camera.is_rectified
        )
        setup_key = setup.intrinsics, setup.error_message, frame_id
        if camera.setup_key != setup_key:
            camera.setup_key = setup_key
            yield CameraChange(time_s, camera.name, setup)
        yield Frame(encoded.stamp, camera.name, topic, image, time_offset_s, timed_by_arrival=encoded.timed_by_arrival)


def _read_static_transforms(bag: Bag, topics: BagTopics) -> StaticTransforms:
    """Read /tf_static, and the constant transforms on /tf, where older drivers publish them."""
    samples_by_child_frame = defaultdict(list)
    for topic in topics.transforms:
        for _, message in bag.read_first_messages(topic, _TF_SAMPLE_COUNT):
            for transform_stamped in message.transforms:
                samples_by_child_frame[transform_stamped.child_frame_id].append(transform_stamped)
    constant_transforms = [
        samples[0]
        for samples in samples_by_child_frame.values()
        if all(sample.transform == samples[0].transform for sample in samples)
    ]
    transforms = StaticTransforms()
    transforms.add_message(SimpleNamespace(transforms=constant_transforms))
    for record in bag.read_records(topics.static_transforms):
        with suppress(InputError):  # the camera then reports `no_transform`
            transforms.add_message(bag.decode_record(record))
    return transforms
