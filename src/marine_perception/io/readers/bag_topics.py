"""Selects a bag's camera, GNSS, INS and NMEA topics by message type."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from marine_perception.config import Config
from marine_perception.conversions.sensors import InsReader, get_nmea_text
from marine_perception.conversions.static_transforms import StaticTransforms
from marine_perception.errors import InputError
from marine_perception.io.readers.bag import NMEA_SENTENCE_TYPE, Bag
from marine_perception.navigation.reports import Attitude
from marine_perception.navigation.sentences import find_sentences

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
NAV_SAT_FIX = "sensor_msgs/msg/NavSatFix"
IMU = "sensor_msgs/msg/Imu"
ODOMETRY = "nav_msgs/msg/Odometry"
STRING = "std_msgs/msg/String"
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")

_SAMPLE_MESSAGE_COUNT = 20
_DERIVED_IMAGE_TOPIC = re.compile(r"/(overlay|scene|image_dehazed)(/compressed)?$|depth|disparity", re.IGNORECASE)
_STANDARD_IMAGE_TOPIC = re.compile(r"(^|/)image(_raw|_color|_mono|_rect|_rect_color)?(/compressed)?$")
_NMEA_OUTPUT_SUFFIX = "/nmea_out"  # the fusion node's own sentences


@dataclass(frozen=True)
class CameraTopics:
    image: str
    info: str | None

    @property
    def is_rectified(self) -> bool:
        return "rect" in re.split(r"[/_]", self.image)


@dataclass(frozen=True)
class BagTopics:
    cameras: dict[str, CameraTopics]  # by the camera's name in the configuration, or else by its topics' prefix
    fix: str | None
    ins: str | None  # Imu or Odometry
    nmea: tuple[str, ...]
    static_transforms: tuple[str, ...]
    transforms: tuple[str, ...]


def select_topics(bag: Bag, config: Config) -> BagTopics:
    """Return the topics to read. Raise InputError if there are several candidates and `config.inputs` names none."""
    ins_reader = InsReader(config.ins, StaticTransforms())

    def has_orientation(message: Any) -> bool:
        return isinstance(ins_reader.convert_message(message, 0.0)[0], Attitude)

    def is_nmea(message: Any) -> bool:
        return any(find_sentences(line, Counter(), False) for line in get_nmea_text(message).splitlines())

    imu_topics = _list_topics(bag, IMU)
    odometry_topics = _list_topics(bag, ODOMETRY)
    ins_topics = (
        _filter_topics(bag, imu_topics, has_orientation)
        or _filter_topics(bag, odometry_topics, has_orientation)
        or (imu_topics + odometry_topics)[:1]
    )
    fix_topics = _list_topics(bag, NAV_SAT_FIX)
    nmea_topics = _list_topics(bag, NMEA_SENTENCE_TYPE) + _filter_topics(bag, _list_topics(bag, STRING), is_nmea)
    tf_topics = _list_topics(bag, *TF_TYPES)
    inputs = config.inputs
    return BagTopics(
        cameras=_select_cameras(bag, config),
        fix=_select_topic(bag, "fix_topic", inputs.fix_topic, (NAV_SAT_FIX,), fix_topics, ("gnss/fix",)),
        ins=_select_topic(bag, "ins_topic", inputs.ins_topic, (IMU, ODOMETRY), ins_topics, ("ins/imu", "ins/odometry")),
        nmea=tuple(topic for topic in nmea_topics if not f"/{topic}".endswith(_NMEA_OUTPUT_SUFFIX)),
        static_transforms=tuple(topic for topic in tf_topics if topic.endswith("static")),
        transforms=tuple(topic for topic in tf_topics if not topic.endswith("static")),
    )


def _select_cameras(bag: Bag, config: Config) -> dict[str, CameraTopics]:
    def find_configured_name(prefix: str) -> str | None:
        return next((name for name in config.cameras if f"/{prefix}".endswith("/" + name.strip("/"))), None)

    image_types = IMAGE, COMPRESSED_IMAGE
    requested_topics = [_resolve_topic(bag, "image_topics", topic, image_types) for topic in config.inputs.image_topics]
    image_topics = requested_topics or [
        topic for topic in _list_topics(bag, *image_types) if not _DERIVED_IMAGE_TOPIC.search(topic)
    ]
    topics_by_prefix: dict[str, list[str]] = defaultdict(list)
    for topic in image_topics:
        topics_by_prefix[_get_camera_prefix(topic)].append(topic)
    if not requested_topics and "cameras" in config.model_fields_set:
        configured = {prefix: topics for prefix, topics in topics_by_prefix.items() if find_configured_name(prefix)}
        topics_by_prefix = configured or topics_by_prefix

    info_topics = _list_topics(bag, CAMERA_INFO)
    is_only_camera = len(topics_by_prefix) == 1
    cameras: dict[str, CameraTopics] = {}
    for prefix, topics in topics_by_prefix.items():
        info_topic = next((topic for topic in info_topics if _get_camera_prefix(topic) == prefix), None)
        if info_topic is None and is_only_camera and len(info_topics) == 1:
            info_topic = info_topics[0]
        name = find_configured_name(prefix)
        if not name and is_only_camera and len(config.cameras) == 1:
            name = next(iter(config.cameras))
        if not _is_one_camera(topics) or not (is_only_camera or requested_topics or info_topic or name):
            candidates = ", ".join(topic for group in topics_by_prefix.values() for topic in group)
            raise InputError(f"{bag.path}: several image topics ({candidates}); set inputs.image_topics")
        image_topic = min(topics, key=lambda topic: ("mono" in topic, "rect" in topic, -bag.topics[topic].count, topic))
        if not name or name in cameras:
            name = prefix or image_topic
        cameras[name] = CameraTopics(image_topic, info_topic)
    return cameras


def _is_one_camera(topics: list[str]) -> bool:
    """Return whether `topics` are the raw, rectified and compressed versions of one image stream."""
    has_standard_names = all(_STANDARD_IMAGE_TOPIC.search(topic) for topic in topics)
    return has_standard_names or len({topic.removesuffix("/compressed") for topic in topics}) == 1


def _get_camera_prefix(topic: str) -> str:
    stem = topic.strip("/").removesuffix("/compressed")
    return stem.rpartition("/")[0] or ("" if stem == "camera_info" or stem.startswith("image") else stem)


def _select_topic(
    bag: Bag,
    parameter_name: str,
    requested_topic: str,
    message_types: tuple[str, ...],
    candidates: list[str],
    preferred_suffixes: tuple[str, ...],
) -> str | None:
    if requested_topic:
        return _resolve_topic(bag, parameter_name, requested_topic, message_types)
    candidates = [topic for topic in candidates if topic.endswith(preferred_suffixes)] or candidates
    if len(candidates) > 1:
        type_name = bag.topics[candidates[0]].type.rpartition("/")[2]
        raise InputError(
            f"{bag.path}: several {type_name} topics ({', '.join(candidates)}); set inputs.{parameter_name}"
        )
    return candidates[0] if candidates else None


def _resolve_topic(bag: Bag, parameter_name: str, requested_topic: str, message_types: tuple[str, ...]) -> str:
    candidates = _list_topics(bag, *message_types)
    for topic in candidates:
        if topic.strip("/") == requested_topic.strip("/"):
            return topic
    raise InputError(
        f"{bag.path}: inputs.{parameter_name} = {requested_topic} is not in the bag; "
        f"the candidates are: {', '.join(candidates) or 'none'}"
    )


def _list_topics(bag: Bag, *message_types: str) -> list[str]:
    return sorted(name for name, topic in bag.topics.items() if topic.type in message_types)


def _filter_topics(bag: Bag, topics: list[str], predicate: Callable[[Any], bool]) -> list[str]:
    return [
        topic
        for topic in topics
        if any(predicate(message) for _, message in bag.read_first_messages(topic, _SAMPLE_MESSAGE_COUNT))
    ]
