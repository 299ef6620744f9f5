"""The `overlay` node: draws results on the image that produced them, while its output has subscribers."""

from dataclasses import replace
from typing import Any

from marine_perception_msgs.msg import Coverage, Tracks, VisionResult
from sensor_msgs.msg import Image

from marine_perception.config import Config
from marine_perception.conversions.codec import message_to_dataclass, time_to_seconds
from marine_perception.conversions.tracks import from_tracks_message
from marine_perception.conversions.vision import from_vision_result_message
from marine_perception.errors import InputError
from marine_perception.fusion.results import Picture, Sector
from marine_perception.io.image_decoding import decode_message
from marine_perception.vision.results import FrameResult
from marine_perception.visualization.camera_status import ROS_HINTS
from marine_perception.visualization.overlay import OverlayRenderer
from marine_perception_ros.nodes.camera import CameraNode
from marine_perception_ros.subscriptions import TopicCandidate

_SYNCHRONIZER_QUEUE_SIZE = 15  # frames
# These FrameResult fields arrive at a lower rate during overload, or from separate nodes, so the latest is reused.
_CACHED_FIELDS = ("visibility", "wakes", "scene")
_MAX_FIELD_AGE_S = 0.6
_MAX_FUSION_MESSAGE_AGE_S = 1.0


class OverlayNode(CameraNode):
    """Pairs each image with the `results` message of the same stamp, and adds the latest tracks and coverage."""

    def load_resources(self, config: Config) -> None:
        super().load_resources(config)
        try:
            from cv_bridge import CvBridge
            from message_filters import SimpleFilter, TimeSynchronizer

            self._bridge = CvBridge()
            self._bridge.encoding_to_cvtype2("bgr8")  # loads the extension, which fails with an incompatible NumPy
        except (ImportError, AttributeError) as error:
            raise InputError(f"the overlay requires cv_bridge and message_filters; tracks do not: {error}") from error
        self._image_filter = SimpleFilter()
        self._result_filter = SimpleFilter()
        self._synchronizer = TimeSynchronizer([self._image_filter, self._result_filter], _SYNCHRONIZER_QUEUE_SIZE)
        self._synchronizer.registerCallback(self._publish_overlay)

    def create_interfaces(self, config: Config) -> None:
        self._encoding = config.inputs.encoding
        self._last_image_stamp = 0.0
        self._renderer = OverlayRenderer(self.camera, ROS_HINTS)
        self._latest_results_by_field: dict[str, FrameResult] = {}
        self._fusion_messages: dict[type, tuple[float, Any]] = {}  # the latest receive time and message, by type
        self._overlay_publisher = self.add_publisher(Image, f"{self.camera}/overlay", depth=1)
        options = {"raw": False, "is_required": lambda: self._overlay_publisher.has_subscribers}
        self.add_subscription(self.get_image_candidates(config), self._on_image, depth=2, **options)
        result_candidates = [TopicCandidate(f"{self.camera}/results", VisionResult)]
        self.add_subscription(result_candidates, self._on_result, depth=5, **options)
        for candidate in (TopicCandidate("tracks", Tracks), TopicCandidate("coverage", Coverage)):
            self.add_subscription([candidate], self._on_fusion_message, depth=1, optional=True, **options)

    def _on_image(self, message: Any) -> None:
        stamp = time_to_seconds(message.header.stamp)
        if stamp < self._last_image_stamp:
            # After a backward time jump, the synchronizer would retain the later stamps and drop every new message.
            for queue in self._synchronizer.queues:
                queue.clear()
        self._last_image_stamp = stamp
        self._image_filter.signalMessage(message)

    def _on_result(self, message: Any) -> None:
        result = from_vision_result_message(message, time_to_seconds(message.header.stamp))
        for field_name in _CACHED_FIELDS:
            if getattr(result, field_name) is not None:
                self._latest_results_by_field[field_name] = result
        if message.has_detections:
            self._result_filter.signalMessage(message)

    def _on_fusion_message(self, message: Any) -> None:
        self._fusion_messages[type(message)] = (self.get_time_s(), message)

    def _publish_overlay(self, image_message: Any, result_message: Any) -> None:
        result = self._merge_cached_fields(result_message)
        try:
            image = decode_message(image_message, self._encoding)
        except InputError:  # the vision node reports it; an exception here would leave the synchronizer's lock held
            return
        overlay = self._renderer.draw_frame(image, result, self._build_fusion_result())
        self._overlay_publisher.publisher.publish(self._bridge.cv2_to_imgmsg(overlay, "bgr8", image_message.header))

    def _merge_cached_fields(self, result_message: Any) -> FrameResult:
        result = from_vision_result_message(result_message, time_to_seconds(result_message.header.stamp))
        fields = {
            field_name: getattr(cached_result, field_name)
            for field_name, cached_result in self._latest_results_by_field.items()
            if abs(cached_result.stamp - result.stamp) < _MAX_FIELD_AGE_S
        }
        if "wakes" in fields and not result_message.has_wakes:  # `ship` indexes another message's detections
            fields["wakes"] = tuple(replace(wake, ship=None) for wake in fields["wakes"])
        return replace(result, **fields)

    def _build_fusion_result(self) -> Picture | None:
        tracks_message = self._get_recent_message(Tracks)
        if tracks_message is None:
            return None
        coverage_message = self._get_recent_message(Coverage)
        sector_messages = coverage_message.sectors if coverage_message else ()
        sectors = tuple(message_to_dataclass(Sector, sector) for sector in sector_messages)
        return replace(from_tracks_message(tracks_message), coverage=sectors)

    def _get_recent_message(self, message_type: type) -> Any:
        """Return the latest fusion message of this type, or None if it is missing or expired."""
        if message_type not in self._fusion_messages:
            return None
        receive_time_s, message = self._fusion_messages[message_type]
        return message if abs(self.get_time_s() - receive_time_s) < _MAX_FUSION_MESSAGE_AGE_S else None
