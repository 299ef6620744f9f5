"""The `vision` node of the `fast` profile, which is also the base class of the `papers` profile's four nodes."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from marine_perception_msgs.msg import Detections, Horizon, Visibility, VisionResult, Wakes
from sensor_msgs.msg import Image

from marine_perception.config import Config
from marine_perception.conversions.sensors import get_header_stamp
from marine_perception.conversions.vision import (
    to_detections_message,
    to_image_message,
    to_visibility_message,
    to_vision_result_message,
    to_wakes_message,
)
from marine_perception.errors import InputError
from marine_perception.fusion.diagnostics import DiagnosticLevel, HealthStatus
from marine_perception.inference.errors import InferenceError
from marine_perception.io.image_decoding import decode_message, get_encoding_warning
from marine_perception.navigation.time_synchronization import RepeatedStampTimer
from marine_perception.vision.parameters import DYNAMIC_PARAMETERS, VisionParameters
from marine_perception.vision.pipeline import Stage, VisionPipeline
from marine_perception.vision.results import FrameResult
from marine_perception_ros.frame_queue import LatestFrameQueue
from marine_perception_ros.nodes.camera import CameraNode
from marine_perception_ros.publishers import LazyPublisher
from marine_perception_ros.subscriptions import FAULT_HOLD_S, TopicCandidate

_NO_STAGES = Stage(0)
_WARM_UP_IMAGE_SIZE = (1920, 1080)  # width and height in pixels
_MAX_HORIZON_AGE_S = 0.3  # roll moves an older horizon out of the horizon ROI


class _QueuedFrame(NamedTuple):
    message: Any
    stamp: float
    receive_time_s: float  # monotonic


class _StageTopic(NamedTuple):
    message_type: Any
    name: str  # relative to the camera's name
    build_message: Callable[[FrameResult, Any], Any]


def _to_scene_message(result: FrameResult, header: Any) -> Any:
    assert result.scene is not None
    return to_image_message(result.scene, header)


_STAGE_TOPICS = {
    Stage.VISIBILITY: _StageTopic(Visibility, "visibility", to_visibility_message),
    Stage.DETECTION: _StageTopic(Detections, "detections", to_detections_message),
    Stage.WAKES: _StageTopic(Wakes, "wakes", to_wakes_message),
    Stage.SCENE: _StageTopic(Image, "scene", _to_scene_message),
}


class VisionNode(CameraNode):
    """Processes the latest frame on the worker thread, running only the stages whose outputs have subscribers."""

    parameter_groups = ("vision", "inputs")
    dynamic_parameters = tuple(f"vision.{name}" for name in DYNAMIC_PARAMETERS)
    published_stages = Stage.ALL

    def get_vision_parameters(self, config: Config) -> VisionParameters:
        """Return the parameters of this node's VisionPipeline."""
        return config.get_vision_parameters(self.camera)

    def get_loaded_stages(self) -> Stage:
        """Return the stages whose networks are loaded during the configure transition."""
        return self.published_stages

    def get_fusion_stages(self) -> Stage:
        """Return the stages to run while the `results` topic has subscribers."""
        return self.published_stages

    def load_resources(self, config: Config) -> None:
        super().load_resources(config)
        self._pipeline = VisionPipeline(self.get_vision_parameters(config), self.get_loaded_stages())
        self._pipeline.warm_up(*_WARM_UP_IMAGE_SIZE)

    def release_resources(self) -> None:
        if hasattr(self, "_pipeline"):
            del self._pipeline

    def update_parameters(self, config: Config) -> None:
        self.submit_job(self._pipeline.update_parameters, self.get_vision_parameters(config))

    def create_interfaces(self, config: Config) -> None:
        self._encoding = config.inputs.encoding
        self._encoding_warning: str | None = None
        self._last_inference_error = ""
        self._last_inference_error_time_s = -math.inf
        self._horizon_message: Any = None
        self._last_stamp = -math.inf
        self._repeat_timer = RepeatedStampTimer()
        self._frame_queue: LatestFrameQueue[_QueuedFrame] = LatestFrameQueue(config.ros.shed_period_s)
        self._create_publishers()
        self._image_subscription = self.add_subscription(
            self.get_image_candidates(config),
            self._on_image,
            depth=2,
            timeout_s=config.fusion.camera_timeout_s,
            is_required=lambda: bool(self._get_subscribed_stages()),
        )
        horizon_candidates = [TopicCandidate(f"{self.camera}/horizon", Horizon)]
        self.add_subscription(horizon_candidates, self._on_horizon, depth=1, optional=True, reliability="best_effort")

    def get_health(self) -> Sequence[HealthStatus]:
        now_s = time.monotonic()
        return self._get_network_health(now_s), self._frame_queue.get_health(now_s)

    def _create_publishers(self) -> None:
        self._result_publisher = self.add_publisher(VisionResult, f"{self.camera}/results")
        self._stage_publishers = {
            stage: self.add_publisher(topic.message_type, f"{self.camera}/{topic.name}")
            for stage, topic in _STAGE_TOPICS.items()
            if stage & self.published_stages
        }
        self._dehazed_publisher: LazyPublisher | None = None
        if Stage.VISIBILITY & self.published_stages:
            self._dehazed_publisher = self.add_publisher(Image, f"{self.camera}/image_dehazed", depth=2)
        self._detections_2d_publisher: LazyPublisher | None = None
        if Stage.DETECTION & self.published_stages:
            try:
                from marine_perception_ros.standard_detections import Detection2DArray, to_detection_2d_array
            except ImportError:  # vision_msgs is optional
                return
            self._detections_2d_publisher = self.add_publisher(Detection2DArray, f"{self.camera}/detections_2d")
            self._to_detection_2d_array = to_detection_2d_array

    def _get_network_health(self, now_s: float) -> HealthStatus:
        if now_s - self._last_inference_error_time_s < FAULT_HOLD_S:
            return HealthStatus("networks", DiagnosticLevel.ERROR, "inference_failed", self._last_inference_error)
        backends = ", ".join(f"{network} on {backend}" for network, backend in self._pipeline.backends.items())
        if self._pipeline.fallbacks:
            message = "; ".join((backends, *self._pipeline.fallbacks))
            return HealthStatus("networks", DiagnosticLevel.WARNING, "fell_back", message)
        if self._encoding_warning:
            return HealthStatus("networks", DiagnosticLevel.WARNING, "unfamiliar_frames", self._encoding_warning)
        return HealthStatus("networks", DiagnosticLevel.OK, "ok", backends or "no network is required")

    def _get_subscribed_stages(self) -> Stage:
        stages = self.published_stages if self._result_publisher.has_subscribers else _NO_STAGES
        publishers = [
            *self._stage_publishers.items(),
            (Stage.VISIBILITY, self._dehazed_publisher),
            (Stage.DETECTION, self._detections_2d_publisher),
        ]
        for stage, publisher in publishers:
            if publisher and publisher.has_subscribers:
                stages |= stage
        return stages

    def _on_horizon(self, message: Any) -> None:
        self._horizon_message = message

    def _on_image(self, message: Any) -> None:
        now_s = time.monotonic()
        stamp = get_header_stamp(message) or now_s
        # A stalled driver repeats its stamp with its image, and `frozen` is detected only while time advances.
        stamp += self._repeat_timer.update(stamp, now_s)
        self._frame_queue.put_frame(_QueuedFrame(message, stamp, now_s), now_s)
        self.submit_job(self._process_latest_frame)

    def _process_latest_frame(self) -> None:
        frame = self._frame_queue.pop_frame()
        if frame is None:
            return
        requested_stages = self._get_subscribed_stages()
        if self._result_publisher.has_subscribers:
            requested_stages |= self.get_fusion_stages()
        stages = self._frame_queue.select_stages_under_load(requested_stages, time.monotonic())
        if not stages:
            return
        try:
            result = self._run_stages(frame, stages)
        except InferenceError as error:
            self._last_inference_error = str(error)
            self._last_inference_error_time_s = time.monotonic()
        except InputError as error:
            self._image_subscription.record_skipped_message(str(error))
        else:
            self._publish_result(result, frame.message.header, stages, time.monotonic() - frame.receive_time_s)

    def _run_stages(self, frame: _QueuedFrame, stages: Stage) -> FrameResult:
        image = decode_message(frame.message, self._encoding)
        self._encoding_warning = get_encoding_warning(self._encoding or getattr(frame.message, "encoding", ""))
        if frame.stamp < self._last_stamp:
            self._pipeline.reset()
        self._last_stamp = frame.stamp
        height, width = image.shape[:2]
        horizon_rows = self._get_horizon_rows(frame.stamp, height)
        if not (self._dehazed_publisher and self._dehazed_publisher.has_subscribers):
            return self._pipeline.process_frame(image, frame.stamp, horizon_rows, requested_stages=stages)

        image, visibility = self._pipeline.dehaze_frame(image, frame.stamp, horizon_rows)
        self._dehazed_publisher.publish_if_subscribed(to_image_message, image, frame.message.header)
        remaining_stages = stages & ~Stage.VISIBILITY
        if remaining_stages:
            result = self._pipeline.process_frame(image, frame.stamp, horizon_rows, requested_stages=remaining_stages)
        else:
            result = FrameResult(frame.stamp, width, height)
        return replace(result, visibility=visibility)

    def _get_horizon_rows(self, stamp: float, image_height: int) -> tuple[float, float] | None:
        """Return fusion's horizon rows at the left and right image edges, or None if they are missing or expired."""
        message = self._horizon_message
        if message is None or abs((get_header_stamp(message) or 0) - stamp) >= _MAX_HORIZON_AGE_S:
            return None
        return float(message.rows[0] * image_height), float(message.rows[1] * image_height)

    def _publish_result(self, result: FrameResult, header: Any, stages: Stage, delay_s: float) -> None:
        has_detections = bool(stages & Stage.DETECTION)
        self._result_publisher.publish_if_subscribed(
            to_vision_result_message, result, header, delay_s, not has_detections
        )
        for stage, publisher in self._stage_publishers.items():
            if stage & stages and (stage != Stage.WAKES or result.wakes is not None):
                publisher.publish_if_subscribed(_STAGE_TOPICS[stage].build_message, result, header)
        if has_detections and self._detections_2d_publisher and self._detections_2d_publisher.has_subscribers:
            self._detections_2d_publisher.publisher.publish(self._to_detection_2d_array(result, header))
