"""The names of the sensor topics, which the `inputs` parameters can change."""

from rclpy.node import Node

from marine_perception.config import Config
from marine_perception.errors import InputError
from marine_perception.io.readers.bag_topics import CameraTopics

COMPRESSED_SUFFIX = "/compressed"
REPORT_QUEUE_DEPTH = 1000  # messages; a shore AIS network sends its sentences in bursts


def get_image_topic(config: Config, camera: str) -> str:
    """Return the image topic of `camera`. `inputs.image_topics` is paired with `cameras` by index."""
    image_topics = config.inputs.image_topics
    if not image_topics:
        return f"{camera}/image_raw"
    if len(image_topics) != len(config.cameras):
        raise InputError(f"inputs.image_topics has {len(image_topics)} topics for {len(config.cameras)} cameras")
    return image_topics[list(config.cameras).index(camera)]


def resolve_compressed_topic(node: Node, raw_topic: str) -> str:
    """Return the compressed topic of `raw_topic`. Unless it is remapped itself, it follows the raw one's remapping."""
    topic = raw_topic + COMPRESSED_SUFFIX
    is_remapped = node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True)
    return topic if is_remapped else str(node.resolve_topic_name(raw_topic)) + COMPRESSED_SUFFIX


def is_rectified(config: Config, camera: str) -> bool:
    """Return whether the name of the camera's image topic marks its images as rectified."""
    return CameraTopics(get_image_topic(config, camera), None).is_rectified


def get_camera_info_topic(config: Config, camera: str) -> str:
    """Return the `camera_info` topic in the namespace of the camera's image topic."""
    raw_topic = get_image_topic(config, camera).removesuffix(COMPRESSED_SUFFIX)
    namespace, separator, _ = raw_topic.rpartition("/")
    return f"{namespace}{separator}camera_info"


def get_fix_topic(config: Config) -> str:
    """Return the NavSatFix topic."""
    return config.inputs.fix_topic or "gnss/fix"


def get_imu_topic(config: Config) -> str:
    """Return the Imu topic."""
    return config.inputs.ins_topic or "ins/imu"


def get_odometry_topic(config: Config) -> str:
    """Return the Odometry topic."""
    return config.inputs.ins_topic or "ins/odometry"
