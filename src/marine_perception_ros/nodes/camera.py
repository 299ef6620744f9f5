"""The base class of the nodes that subscribe to one camera's images."""

from typing import Any

from sensor_msgs.msg import CompressedImage, Image

from marine_perception.config import Config
from marine_perception.errors import InputError
from marine_perception_ros.nodes.base import PerceptionNode
from marine_perception_ros.subscriptions import TopicCandidate
from marine_perception_ros.topics import COMPRESSED_SUFFIX, get_image_topic, resolve_compressed_topic


class CameraNode(PerceptionNode):
    """Serves the camera that the parameter `camera` names, or the first of `cameras` if that is empty."""

    def declare_node_parameters(self, **defaults: Any) -> None:
        super().declare_node_parameters(camera="", **defaults)

    def load_resources(self, config: Config) -> None:
        self.camera: str = self.get_parameter("camera").value or next(iter(config.cameras))
        if self.camera not in config.cameras:
            raise InputError(f"camera is {self.camera!r}; expected one of `cameras`: {', '.join(config.cameras)}")

    def get_image_candidates(self, config: Config) -> list[TopicCandidate]:
        """Return the image topics that `ros.image_transport` allows, in order of preference."""
        topic = get_image_topic(config, self.camera)
        if topic.endswith(COMPRESSED_SUFFIX):
            return [TopicCandidate(topic, CompressedImage)]
        candidates = []
        if config.ros.image_transport in ("raw", "auto"):
            candidates.append(TopicCandidate(topic, Image))
        if config.ros.image_transport in ("compressed", "auto"):
            candidates.append(TopicCandidate(resolve_compressed_topic(self, topic), CompressedImage))
        return candidates
