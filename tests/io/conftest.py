import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from marine_perception.config import Config
from marine_perception.conversions.codec import build_header, build_message, load_typestore, serialize_message
from marine_perception.io.readers.inputs import open_inputs
from marine_perception.io.run_log import RunLog

START_S = 1_700_000_000.0


@pytest.fixture(scope="session")
def read_inputs():
    """Return a function that gives the events of some paths, and the run log as one string."""

    def read_inputs(*paths, fps=None, **settings):
        config = Config().with_settings({name.replace("__", "."): value for name, value in settings.items()})
        run_log = RunLog()
        with open_inputs(paths, config, run_log, fps) as inputs:
            return list(inputs.read_events()), "\n".join(run_log.format_lines())

    return read_inputs


class BagFactory:
    """Writes bags from records of (topic, receive time, message). All times are relative to `start_s`."""

    start_s = START_S

    def build_fix(self, time_s, clock_offset_s=0.0):
        return build_message(
            "sensor_msgs/NavSatFix",
            header=build_header(START_S + time_s + clock_offset_s),
            latitude=50.0,
            longitude=-1.0,
            status=build_message("sensor_msgs/NavSatStatus", status=0),
        )

    def build_imu(self, time_s, quaternion_w=1.0):
        orientation = build_message("geometry_msgs/Quaternion", x=0.0, y=0.0, z=0.0, w=quaternion_w)
        return build_message("sensor_msgs/Imu", header=build_header(START_S + time_s), orientation=orientation)

    def build_image(self, time_s, clock_offset_s=0.0):
        pixels = np.random.default_rng(round(time_s * 100)).integers(0, 256, (24, 32, 3), np.uint8)
        header = build_header(START_S + time_s + clock_offset_s, "optical")
        return build_message(
            "sensor_msgs/CompressedImage", header=header, format="png", data=cv2.imencode(".png", pixels)[1]
        )

    def build_camera_info(self):
        return build_message("sensor_msgs/CameraInfo", width=32, height=24, k=[30, 0, 15.5, 0, 30, 11.5, 0, 0, 1])

    def build_records(self, duration_s=5, camera_topic="/cam/image_raw/compressed", camera_offset_s=0.0):
        """Return fixes at 1 Hz, IMU messages at 10 Hz, and frames at 2 Hz that are received 0.2 s after capture."""
        records = [("/odd/gps", index + 0.01, self.build_fix(index)) for index in range(duration_s)]
        records += [("/xsens/data", index / 10, self.build_imu(index / 10)) for index in range(duration_s * 10)]
        for index in range(duration_s * 2):
            records.append((camera_topic, index / 2 + 0.2, self.build_image(index / 2, camera_offset_s)))
        return sorted(records, key=lambda record: record[1])

    def write_ros2(self, path, records, storage="MCAP", compression="NONE"):
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        with writer:
            unknown_connection = writer.add_connection(
                "/sonar", "acme/msg/Ping", msgdef="acme/Missing ping", rihs01="RIHS01_00"
            )
            writer.write(unknown_connection, int(START_S * 1e9), b"\0\1\0\0junk")
            self._write_records(writer, records, load_typestore(), serialize_message)
        return path

    def write_ros1(self, path, records, compression=None):
        def serialize_ros1(message):
            return load_typestore().cdr_to_ros1(serialize_message(message), message.__msgtype__)

        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 4000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
        with writer:
            self._write_records(writer, records, get_typestore(Stores.ROS1_NOETIC), serialize_ros1)
        return path

    def _write_records(self, writer, records, typestore, serialize):
        types = {topic: message.__msgtype__ for topic, _, message in records if not isinstance(message, bytes)}
        connections = {topic: writer.add_connection(topic, name, typestore=typestore) for topic, name in types.items()}
        for topic, time_s, message in records:
            received_ns = int(START_S) * 10**9 + round(time_s * 1e9)
            writer.write(connections[topic], received_ns, message if isinstance(message, bytes) else serialize(message))


@pytest.fixture(scope="session")
def bag_factory():
    return BagFactory()
