"""The `papers` profile: one node for each network, so that each can run alone or on its own computer."""

import os

from sensor_msgs.msg import Image

from marine_perception.config import Config
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.pipeline import Stage
from marine_perception_ros.nodes.vision import VisionNode
from marine_perception_ros.subscriptions import TopicCandidate

_LOW_PRIORITY_NICENESS = 5


class DehazeNode(VisionNode):
    """Classifies visibility and dehazes with WSID."""

    published_stages = Stage.VISIBILITY


class _NetworkNode(VisionNode):
    """Subscribes to `image_dehazed` if dehazing is enabled, and falls back to the camera's images if it times out."""

    def get_vision_parameters(self, config: Config) -> VisionParameters:
        return super().get_vision_parameters(config).model_copy(update={"profile": "papers", "dehaze": "never"})

    def get_image_candidates(self, config: Config) -> list[TopicCandidate]:
        self._dehazed_candidate = TopicCandidate(f"{self.camera}/image_dehazed", Image)
        camera_candidates = super().get_image_candidates(config)
        return [self._dehazed_candidate, *camera_candidates] if config.vision.uses_dehazer else camera_candidates


class DetectNode(_NetworkNode):
    """Detects ships and buoys with RT-FogNet.

    It also classifies the visibility of images that bypass the dehaze node. Otherwise, after that node fails, fusion
    would report a black image as clear.
    """

    published_stages = Stage.DETECTION

    def get_loaded_stages(self) -> Stage:
        return self.published_stages | Stage.VISIBILITY

    def get_fusion_stages(self) -> Stage:
        if self._image_subscription.active_candidate is self._dehazed_candidate:
            return self.published_stages
        return self.get_loaded_stages()


class _LowPriorityNode(_NetworkNode):
    """Runs at a lower scheduling priority than detection."""

    def __init__(self, name: str) -> None:
        os.nice(_LOW_PRIORITY_NICENESS)  # before any thread starts, so that all inherit it
        super().__init__(name)


class WakeNode(_LowPriorityNode):
    """Segments hulls and wakes with Shipwake-YOLO."""

    published_stages = Stage.WAKES


class SceneNode(_LowPriorityNode):
    """Segments the water scene with MSIA-Net."""

    published_stages = Stage.SCENE
