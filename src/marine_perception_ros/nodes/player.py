"""The `player` node: replays a bag or a simulated encounter on the other nodes' input topics, with /clock."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, NavSatFix
from std_msgs.msg import String

from marine_perception.config import Config, load_config
from marine_perception.conversions.codec import build_message, serialize_message, to_time_message
from marine_perception.conversions.sensors import get_nmea_text
from marine_perception.errors import InputError
from marine_perception.io.readers.bag import Bag
from marine_perception.io.readers.bag_topics import COMPRESSED_IMAGE, IMU, BagTopics, select_topics
from marine_perception.simulation.bag import SimulatedSensors
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import Rig
from marine_perception_ros import topics

_DEMO_DURATION_S = 30.0
_DEMO_FRAME_RATE_HZ = 5.0
_CLOCK_STEP_S = 0.02
_SETTLING_TIME_S = 0.5  # lets the nodes finish one pass, and receive /clock before the next
_SUBSCRIBER_TIMEOUT_S = 30.0
_SUBSCRIBER_TIMEOUT_AFTER_CAMERAS_S = 3.0
_SUBSCRIBER_POLL_PERIOD_S = 0.1
_MAX_LAG_S = 0.2  # beyond this lag, playback slows down instead of publishing a burst
_CAMERA_QUEUE_DEPTH = 5
_TRANSFORM_QUEUE_DEPTH = 100
_WARNING_THROTTLE_S = 5


class _RecordedMessage(NamedTuple):
    receive_time_s: float
    topic: str  # as recorded
    data: bytes  # CDR


_MessageReader = Callable[[], Iterator[_RecordedMessage]]  # each call starts from the first message


class PlayerNode(Node):
    """Plays the parameter `bag`, or the simulation if `demo` is true, at `rate` times real time."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.declare_parameters("", [("params_file", ""), ("bag", ""), ("demo", False), ("loop", False), ("rate", 1.0)])
        self._clock_publisher = self.create_publisher(Clock, "/clock", 1)
        self._routes: dict[str, Any] = {}  # the publisher of each recorded topic
        self._image_publishers: list[Any] = []

    def run(self, stop_event: threading.Event) -> None:
        """Play until the bag ends or `stop_event` is set. Raises InputError for an invalid parameter or bag."""
        self._stop_event = stop_event
        self._playback_rate = self.get_parameter("rate").value
        if not self._playback_rate > 0:
            raise InputError(f"rate is {self._playback_rate}; expected a value greater than 0")
        config = load_config(self.get_parameter("params_file").value)
        if self.get_parameter("demo").value:
            self._play_messages(self._create_demo_reader(config), loop=True)
            return
        with Bag(Path(self.get_parameter("bag").value)) as bag:
            self._play_messages(self._create_bag_reader(bag, config), self.get_parameter("loop").value)
            for warning in bag.warnings:
                self.get_logger().warning(warning)

    def _create_demo_reader(self, config: Config) -> _MessageReader:
        sensors = SimulatedSensors(create_encounter_scenario(), Rig.from_image_size(rate_hz=_DEMO_FRAME_RATE_HZ))
        camera = next(iter(config.cameras))
        self._add_camera_routes(
            config, camera, "/camera/image_raw/compressed", "/camera/camera_info", is_compressed=True
        )
        self._add_route("/gnss/fix", NavSatFix, topics.get_fix_topic(config))
        self._add_route("/ins/imu", Imu, topics.get_imu_topic(config))
        self._add_route("/nmea", String, "nmea")
        self._add_transform_route("/tf_static")
        cached_messages: list[_RecordedMessage] = []  # rendered in the first pass, and replayed in later ones

        def render_messages() -> Iterator[_RecordedMessage]:
            for topic, type_name, receive_time_ns, data in sensors.generate_messages(_DEMO_DURATION_S):
                if topic == "/nmea":
                    data = _serialize_as_string(sensors.types.deserialize_cdr(data, type_name))
                if topic in self._routes:
                    cached_messages.append(_RecordedMessage(receive_time_ns * 1e-9, topic, data))
                    yield cached_messages[-1]

        return lambda: iter(cached_messages) if cached_messages else render_messages()

    def _create_bag_reader(self, bag: Bag, config: Config) -> _MessageReader:
        selection = select_topics(bag, config)
        self._add_sensor_routes(bag, selection, config)
        if not self._routes:
            raise InputError(f"{bag.path}: has no image, NavSatFix, Imu, Odometry or NMEA topic")
        for topic in selection.static_transforms:
            self._add_transform_route(topic)

        def read_messages() -> Iterator[_RecordedMessage]:
            for record in bag.read_records(self._routes):
                topic = record.channel.topic
                try:
                    if topic in selection.static_transforms:  # ROS 1 bags may use tf/tfMessage
                        data = serialize_message(build_message("tf2_msgs/TFMessage", bag.decode_record(record)))
                    elif topic in selection.nmea:
                        data = _serialize_as_string(bag.decode_record(record))
                    else:
                        data = bag.to_cdr(record)
                except InputError as error:
                    self.get_logger().warning(f"{topic}: {error}", throttle_duration_sec=_WARNING_THROTTLE_S)
                else:
                    yield _RecordedMessage(record.received_ns * 1e-9, topic, data)

        return read_messages

    def _add_sensor_routes(self, bag: Bag, selection: BagTopics, config: Config) -> None:
        for name, camera in selection.cameras.items():
            if name not in config.cameras:
                camera_names = ", ".join(selection.cameras)
                raise InputError(f"{bag.path}: has the cameras {camera_names}; list them under `cameras`")
            if camera.is_rectified != topics.is_rectified(config, name):
                raise InputError(f"{bag.path}: {camera.image} is rectified; name it in inputs.image_topics")
            is_compressed = bag.topics[camera.image].type == COMPRESSED_IMAGE
            self._add_camera_routes(config, name, camera.image, camera.info, is_compressed)
        if selection.fix:
            self._add_route(selection.fix, NavSatFix, topics.get_fix_topic(config))
        if selection.ins and bag.topics[selection.ins].type == IMU:
            self._add_route(selection.ins, Imu, topics.get_imu_topic(config))
        elif selection.ins:
            self._add_route(selection.ins, Odometry, topics.get_odometry_topic(config))
        for topic in selection.nmea:
            self._add_route(topic, String, "nmea")

    def _add_route(
        self, recorded_topic: str, message_type: Any, topic: str, qos: QoSProfile | int = topics.REPORT_QUEUE_DEPTH
    ) -> None:
        self._routes[recorded_topic] = self.create_publisher(message_type, topic, qos)

    def _add_camera_routes(
        self, config: Config, camera: str, image_topic: str, info_topic: str | None, is_compressed: bool
    ) -> None:
        raw_topic = topics.get_image_topic(config, camera).removesuffix(topics.COMPRESSED_SUFFIX)
        if is_compressed:
            compressed_topic = topics.resolve_compressed_topic(self, raw_topic)
            self._add_route(image_topic, CompressedImage, compressed_topic, _CAMERA_QUEUE_DEPTH)
        else:
            self._add_route(image_topic, Image, raw_topic, _CAMERA_QUEUE_DEPTH)
        self._image_publishers.append(self._routes[image_topic])
        if info_topic:
            self._add_route(info_topic, CameraInfo, topics.get_camera_info_topic(config, camera), _CAMERA_QUEUE_DEPTH)

    def _add_transform_route(self, recorded_topic: str) -> None:
        try:
            from tf2_msgs.msg import TFMessage
        except ImportError:
            self.get_logger().warning(f"tf2_msgs is not installed, so {recorded_topic} is not played")
        else:
            latched_qos = QoSProfile(depth=_TRANSFORM_QUEUE_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            self._add_route(recorded_topic, TFMessage, "/tf_static", latched_qos)

    def _play_messages(self, read_messages: _MessageReader, loop: bool) -> None:
        self._wait_for_subscribers()
        self.get_logger().info(f"playing {', '.join(self._routes)}")
        while not self._stop_event.is_set():
            self._play_single_pass(read_messages())
            self._stop_event.wait(_SETTLING_TIME_S)
            if not loop:
                self.get_logger().info("reached the end of the bag")
                return

    def _wait_for_subscribers(self) -> None:
        """Wait until every topic has a subscriber, so that no message is lost while the networks load."""
        deadline_s = time.monotonic() + _SUBSCRIBER_TIMEOUT_S
        while time.monotonic() < deadline_s and not self._stop_event.wait(_SUBSCRIBER_POLL_PERIOD_S):
            if all(publisher.get_subscription_count() for publisher in self._routes.values()):
                return
            image_subscriber_counts = [publisher.get_subscription_count() for publisher in self._image_publishers]
            if image_subscriber_counts and all(image_subscriber_counts):
                deadline_s = min(deadline_s, time.monotonic() + _SUBSCRIBER_TIMEOUT_AFTER_CAMERAS_S)

    def _play_single_pass(self, messages: Iterator[_RecordedMessage]) -> None:
        first_message = next(messages, None)
        if first_message is None:
            return
        clock_s = first_message.receive_time_s
        self._publish_clock(clock_s)
        self._stop_event.wait(_SETTLING_TIME_S)
        self._time_origin_s = time.monotonic() - clock_s / self._playback_rate  # the monotonic time of bag time 0
        for message in itertools.chain([first_message], messages):
            while clock_s + _CLOCK_STEP_S <= message.receive_time_s and self._sleep_until(clock_s + _CLOCK_STEP_S):
                clock_s += _CLOCK_STEP_S
                self._publish_clock(clock_s)
            if not self._sleep_until(max(message.receive_time_s, clock_s)):
                return
            self._routes[message.topic].publish(message.data)

    def _sleep_until(self, bag_time_s: float) -> bool:
        """Sleep until `bag_time_s` is due. Return False if the node is stopping."""
        remaining_s = self._time_origin_s + bag_time_s / self._playback_rate - time.monotonic()
        if remaining_s < -_MAX_LAG_S:
            self._time_origin_s -= remaining_s + _MAX_LAG_S
        return not self._stop_event.wait(max(remaining_s, 0))

    def _publish_clock(self, clock_s: float) -> None:
        message = build_message("rosgraph_msgs/Clock", clock=to_time_message(clock_s))
        self._clock_publisher.publish(serialize_message(message))


def _serialize_as_string(sentence: Any) -> bytes:
    """Serialize an NMEA message as std_msgs/String, which needs no nmea_msgs. The receiver stamps it from /clock."""
    return serialize_message(build_message("std_msgs/String", data=get_nmea_text(sentence)))
