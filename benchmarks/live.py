"""Publish simulated sensors on the wall clock, for the benchmarks of the live nodes. They require `make ros`."""

import queue
import struct
import threading
import time
from pathlib import Path

import numpy as np
from marine_perception_msgs.msg import Tracks
from rclpy.qos import qos_profile_sensor_data
from ros_harness import list_nodes
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, NavSatFix
from std_msgs.msg import String

from marine_perception.conversions.codec import build_message, serialize_message, time_to_seconds
from marine_perception_ros.launch_options import get_config_directory

MESSAGE_TYPES = {
    "/camera/image_raw": Image,
    "/camera/image_raw/compressed": CompressedImage,
    "/camera/camera_info": CameraInfo,
    "/ins/imu": Imu,
    "/gnss/fix": NavSatFix,
    "/nmea": String,
}
PREFETCH_MESSAGE_COUNT = 200
CLOCK_TICKS_PER_S = 100  # the unit of CPU times in /proc/PID/stat


def get_node_specs(profile="fast", include_overlay=False):
    specs = list_nodes(profile, str(get_config_directory() / "demo.yaml"))
    return {spec.name: spec for spec in specs if include_overlay or spec.name != "overlay"}


def generate_timed_messages(sensors, duration_s):
    """Yield (seconds from the start, topic, CDR bytes). The time is the header's stamp, so the camera has no delay."""
    for topic, message_type, _, data in sensors.generate_messages(duration_s):
        if topic in MESSAGE_TYPES:
            message = sensors.types.deserialize_cdr(memoryview(data), message_type)
            if topic == "/nmea":
                data = serialize_message(build_message("std_msgs/String", data=message.sentence))
            yield time_to_seconds(message.header.stamp) - sensors.scenario.start_stamp, topic, data


def restamp_messages(messages, start_stamp):
    """Add `start_stamp` to the time of each of `messages`, and write the sum to its header."""
    for time_s, topic, data in messages:
        stamp = start_stamp + time_s
        if topic != "/nmea":
            packed_stamp = struct.pack("<iI", *divmod(round(stamp * 1e9), 10**9))
            data = b"".join((data[:4], packed_stamp, memoryview(data)[12:]))  # it follows the 4-byte CDR header
        yield stamp, topic, data


class SensorPublisher:
    """Publishes each message at its stamp, unless its topic is in `disabled_topics`."""

    def __init__(self, ros, use_raw_images, best_effort=False):
        self.image_topic = "/camera/image_raw" if use_raw_images else "/camera/image_raw/compressed"
        self.disabled_topics = set()
        self._publishers = {
            topic: ros.node.create_publisher(message_type, topic, qos_profile_sensor_data if best_effort else 5)
            for topic, message_type in MESSAGE_TYPES.items()
            if topic == self.image_topic or "image" not in topic
        }
        self._queue = queue.Queue(PREFETCH_MESSAGE_COUNT)
        self._is_stopping = False
        self.thread = threading.Thread(target=self._publish_messages, daemon=True)

    def has_subscribers(self):
        return all(publisher.get_subscription_count() for publisher in self._publishers.values())

    def start_publishing(self, messages):
        """Publish `messages`. A second thread prefetches them, so that rendering a frame delays no message."""
        threading.Thread(target=self._prefetch_messages, args=[messages], daemon=True).start()
        self.thread.start()

    def stop_publishing(self):
        self._is_stopping = True
        self.thread.join()

    def _prefetch_messages(self, messages):
        for message in messages:
            if self._is_stopping:
                break
            self._queue.put(message)
        self._queue.put(None)

    def _publish_messages(self):
        for stamp, topic, data in iter(self._queue.get, None):
            time.sleep(max(stamp - time.time(), 0))
            if topic not in self.disabled_topics:
                self._publishers[topic].publish(data)


class TrackMonitor:
    """Records the latency from each frame's stamp to its first Tracks message."""

    def __init__(self, ros):
        self.latencies_s = {}  # by frame stamp
        self.latest_message = None
        self.non_finite_count = 0
        ros.subscribe(Tracks, "tracks", self._on_tracks)

    def _on_tracks(self, message):
        self.latest_message = message
        self.non_finite_count += sum(not np.isfinite(track.covariance).all() for track in message.tracks)
        if frame_stamp := time_to_seconds(message.newest_frame):
            self.latencies_s.setdefault(frame_stamp, time.time() - frame_stamp)


def format_latencies(latencies_s):
    return "median {:.0f}, 95% {:.0f}, max {:.0f} ms".format(*np.percentile(list(latencies_s), [50, 95, 100]) * 1e3)


def read_resource_usage(process):
    """Return the CPU seconds and the resident megabytes of `process`."""
    stat_fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = map(int, stat_fields[11:13])
    resident_kb = Path(f"/proc/{process.pid}/status").read_text().partition("VmRSS:")[2].split()[0]
    return (user_ticks + system_ticks) / CLOCK_TICKS_PER_S, int(resident_kb) / 1024
