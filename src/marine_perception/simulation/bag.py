"""Generate the ROS 2 messages that own ship's sensors would publish in a scenario, and write them to a bag."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from marine_perception.geometry.geodesy import LocalProjection
from marine_perception.geometry.rotations import quaternion_from_rotation, rotation_from_rpy
from marine_perception.io.readers.bag import NMEA_SENTENCE_DEFINITION, NMEA_SENTENCE_TYPE
from marine_perception.simulation.motion import WaveMotion
from marine_perception.simulation.rendering.renderer import Renderer
from marine_perception.simulation.rig import NOMINAL_MOUNT, Rig, compute_body_pose
from marine_perception.simulation.scenario import Scenario
from marine_perception.simulation.transponders import generate_position_sentences, generate_static_sentences
from marine_perception.simulation.truth import TRUTH_FILENAME, write_truth

BASE_FRAME = "base_link"
CAMERA_FRAME = "camera_optical_frame"

_IMU_RATE_HZ = 50.0
_GNSS_RATE_HZ = 5.0
_ATTITUDE_SIGMA_RAD = np.radians(0.02)  # white noise
_FIX_SIGMA_M = 0.1  # white noise
_ATTITUDE_DRIFT_RAD = np.radians(0.04)  # peak of the slowly varying bias
_FIX_DRIFT_M = 0.6  # peak of the slowly varying bias
_ATTITUDE_DRIFT_TIME_SCALE = 4  # ratio of the drift's periods to those of WaveMotion
_FIX_DRIFT_TIME_SCALE = 15
_FIX_VARIANCES_M2 = (0.25, 0.25, 1.0)  # east, north and up, as reported
_FIRST_FRAME_TIME_S = 0.05
_FRAME_DELAY_S = 0.03  # from capture to publication
_JPEG_QUALITY = 85
_STATUS_FIX = 0  # constants of NavSatStatus and NavSatFix
_SERVICE_GPS = 1
_COVARIANCE_TYPE_DIAGONAL_KNOWN = 2
_UNSET_DURATION = QosTime(0, 0)
_LATCHED_QOS = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_UNSET_DURATION,
    lifespan=_UNSET_DURATION,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNSET_DURATION,
    avoid_ros_namespace_conventions=False,
)

TimedMessage = tuple[float, str, Any]  # publication time in seconds from the start, topic, message


class SerializedMessage(NamedTuple):
    topic: str
    type: str
    received_ns: int
    cdr: bytes


class SimulatedSensors:
    """Own ship's camera, GNSS, INS and AIS receiver. With `use_raw_images`, frames are Image, not CompressedImage."""

    def __init__(self, scenario: Scenario, rig: Rig, use_raw_images: bool = False) -> None:
        self.scenario = scenario
        self.rig = rig
        self.types = get_typestore(Stores.ROS2_HUMBLE)
        self.types.register(get_types_from_msg(NMEA_SENTENCE_DEFINITION, NMEA_SENTENCE_TYPE))
        self._use_raw_images = use_raw_images
        self._projection = LocalProjection(*scenario.origin_deg)

    def generate_messages(self, duration_s: float) -> Iterator[SerializedMessage]:
        """Generate the messages of the first `duration_s` in publication order. Frames are rendered lazily."""
        streams = [
            self._generate_transforms(),
            self._generate_camera_messages(),
            self._generate_imu_messages(),
            self._generate_fixes(),
            self._generate_nmea_messages(),
        ]
        for time_s, topic, message in heapq.merge(*streams, key=itemgetter(0)):
            if time_s >= duration_s:
                return
            cdr = bytes(self.types.serialize_cdr(message, message.__msgtype__))
            yield SerializedMessage(topic, message.__msgtype__, self._to_unix_ns(time_s), cdr)

    def _generate_transforms(self) -> Iterator[TimedMessage]:
        translation = self._build_vector(NOMINAL_MOUNT.position_m)
        rotation = self._build_quaternion(NOMINAL_MOUNT.rotation)
        transform = self._build_message("geometry_msgs/Transform", translation, rotation)
        header = self._build_header(0, BASE_FRAME)
        stamped_transform = self._build_message("geometry_msgs/TransformStamped", header, CAMERA_FRAME, transform)
        yield 0, "/tf_static", self._build_message("tf2_msgs/TFMessage", [stamped_transform])

    def _generate_camera_messages(self) -> Iterator[TimedMessage]:
        renderer = Renderer(self.scenario)
        for frame_index in count():
            time_s = _FIRST_FRAME_TIME_S + frame_index / self.rig.rate_hz
            publication_time_s = time_s + _FRAME_DELAY_S
            header = self._build_header(time_s - self.rig.time_offset_s, CAMERA_FRAME)
            yield publication_time_s, "/camera/camera_info", self._build_camera_info(header)
            image = renderer.render(self.rig.get_posed_camera(self.scenario, time_s), time_s).image
            if self._use_raw_images:
                height, width = image.shape[:2]
                message = self._build_message(
                    "sensor_msgs/Image",
                    header,
                    height,
                    width,
                    "bgr8",
                    is_bigendian=0,
                    step=3 * width,
                    data=image.ravel(),
                )
                yield publication_time_s, "/camera/image_raw", message
            else:
                jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].ravel()
                message = self._build_message("sensor_msgs/CompressedImage", header, "bgr8; jpeg compressed bgr8", jpeg)
                yield publication_time_s, "/camera/image_raw/compressed", message

    def _build_camera_info(self, header: Any) -> Any:
        intrinsics = self.rig.intrinsics
        projection_matrix = np.array(
            [[intrinsics.fx, 0, intrinsics.cx, 0], [0, intrinsics.fy, intrinsics.cy, 0], [0, 0, 1, 0]]
        )
        return self._build_message(
            "sensor_msgs/CameraInfo",
            header=header,
            height=intrinsics.height,
            width=intrinsics.width,
            distortion_model=intrinsics.model,
            d=np.array(intrinsics.distortion or [0.0] * 5),
            k=projection_matrix[:, :3].ravel(),
            r=np.eye(3).ravel(),
            p=projection_matrix.ravel(),
            binning_x=0,
            binning_y=0,
            roi=self._build_message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
        )

    def _generate_imu_messages(self) -> Iterator[TimedMessage]:
        rng = np.random.default_rng([self.scenario.seed, 2])
        unit_drift = WaveMotion(1, 1, 1, self.scenario.seed + 2)
        covariance = np.diag(np.full(3, _ATTITUDE_SIGMA_RAD**2 + _ATTITUDE_DRIFT_RAD**2 / 4)).ravel()
        unmeasured = self._build_vector((0, 0, 0)), np.array([-1.0] + [0.0] * 8)  # a vector and its covariance
        for sample_index in count():
            time_s = sample_index / _IMU_RATE_HZ
            position_m, rotation = compute_body_pose(self.scenario, time_s)
            bias_rad = _ATTITUDE_DRIFT_RAD * np.array(unit_drift.compute_state(time_s / _ATTITUDE_DRIFT_TIME_SCALE))
            error_rad = bias_rad + rng.normal(0, _ATTITUDE_SIGMA_RAD, 3)
            _, _, local_rotation_scale = self._projection.to_geodetic_with_scale(complex(*position_m[:2]))
            map_to_true_north = rotation_from_rpy(0, 0, -float(np.angle(local_rotation_scale)))
            orientation = self._build_quaternion(map_to_true_north @ rotation @ rotation_from_rpy(*error_rad))
            header = self._build_header(time_s, BASE_FRAME)
            message = self._build_message("sensor_msgs/Imu", header, orientation, covariance, *unmeasured, *unmeasured)
            yield time_s, "/ins/imu", message

    def _generate_fixes(self) -> Iterator[TimedMessage]:
        rng = np.random.default_rng([self.scenario.seed, 3])
        unit_drift = WaveMotion(1, 1, 1, self.scenario.seed + 3)
        for sample_index in count():
            time_s = sample_index / _GNSS_RATE_HZ
            bias_m = _FIX_DRIFT_M * np.array(unit_drift.compute_state(time_s / _FIX_DRIFT_TIME_SCALE))
            error_m = bias_m + rng.normal(0, _FIX_SIGMA_M, 3)
            east_m, north_m, up_m = compute_body_pose(self.scenario, time_s)[0] + error_m
            latitude_deg, longitude_deg = self._projection.to_geodetic(complex(east_m, north_m))
            message = self._build_message(
                "sensor_msgs/NavSatFix",
                header=self._build_header(time_s, BASE_FRAME),
                status=self._build_message("sensor_msgs/NavSatStatus", _STATUS_FIX, _SERVICE_GPS),
                latitude=float(latitude_deg),
                longitude=float(longitude_deg),
                altitude=float(up_m),
                position_covariance=np.diag(_FIX_VARIANCES_M2).ravel(),
                position_covariance_type=_COVARIANCE_TYPE_DIAGONAL_KNOWN,
            )
            yield time_s, "/gnss/fix", message

    def _generate_nmea_messages(self) -> Iterator[TimedMessage]:
        streams = [
            generate_sentences(self.scenario, target, target.ais)
            for target in self.scenario.targets
            if target.ais
            for generate_sentences in (generate_position_sentences, generate_static_sentences)
        ]
        for time_s, sentence in heapq.merge(*streams, key=itemgetter(0)):
            header = self._build_header(time_s, BASE_FRAME)
            yield time_s, "/nmea", self._build_message("nmea_msgs/Sentence", header, sentence)

    def _build_message(self, message_type: str, *fields: Any, **named_fields: Any) -> Any:
        return self.types.types[message_type.replace("/", "/msg/")](*fields, **named_fields)

    def _to_unix_ns(self, time_s: float) -> int:
        return round(self.scenario.start_stamp * 1e3) * 10**6 + round(time_s * 1e9)

    def _build_header(self, time_s: float, frame_id: str) -> Any:
        stamp = self._build_message("builtin_interfaces/Time", *divmod(self._to_unix_ns(time_s), 10**9))
        return self._build_message("std_msgs/Header", stamp, frame_id)

    def _build_vector(self, values: ArrayLike) -> Any:
        return self._build_message("geometry_msgs/Vector3", *np.asarray(values, float))

    def _build_quaternion(self, rotation: NDArray) -> Any:
        return self._build_message("geometry_msgs/Quaternion", *quaternion_from_rotation(rotation))


def write_bag(
    bag_directory: Path,
    sensors: SimulatedSensors,
    duration_s: float,
    on_progress: Callable[[float], object] = lambda fraction: None,
) -> None:
    """Write `duration_s` of messages and the ground truth to `bag_directory`, which must be empty or not exist.

    The bag has the SQLite format that Humble and later play. `on_progress` receives the completed fraction.
    """
    connections = {}
    if bag_directory.is_dir():
        bag_directory.rmdir()  # Writer creates the directory; rmdir fails unless it is empty
    with Writer(bag_directory, version=8) as writer:
        write_truth(bag_directory / TRUTH_FILENAME, sensors.scenario, sensors.rig, duration_s)
        for topic, message_type, received_ns, cdr in sensors.generate_messages(duration_s):
            if topic not in connections:
                qos_profiles = [_LATCHED_QOS] if topic == "/tf_static" else []
                connections[topic] = writer.add_connection(
                    topic, message_type, typestore=sensors.types, offered_qos_profiles=qos_profiles
                )
            writer.write(connections[topic], received_ns, cdr)
            on_progress((received_ns * 1e-9 - sensors.scenario.start_stamp) / duration_s)
