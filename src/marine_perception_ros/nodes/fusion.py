"""The `fusion` node: combines vision results, AIS, radar and own-ship sensors into tracks, coverage and obstacles."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from marine_perception_msgs import msg
from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from sensor_msgs.msg import CameraInfo, Imu, NavSatFix, PointCloud2
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from marine_perception.classes import SceneClass
from marine_perception.config import Config
from marine_perception.conversions.codec import build_header, build_message
from marine_perception.conversions.markers import to_markers_message
from marine_perception.conversions.reports import (
    from_ais_report_message,
    from_instrument_report_message,
    from_radar_contact_message,
)
from marine_perception.conversions.sensors import (
    InsReader,
    build_camera_setup,
    from_nav_sat_fix_message,
    get_header_stamp,
)
from marine_perception.conversions.static_transforms import StaticTransforms
from marine_perception.conversions.tracks import to_coverage_message, to_point_cloud_message, to_tracks_message
from marine_perception.conversions.vision import from_vision_result_message
from marine_perception.fusion.diagnostics import DiagnosticLevel, HealthStatus
from marine_perception.io.events import CameraChange, ProcessedFrame
from marine_perception.io.writers.ttm_encoder import TtmEncoder
from marine_perception.navigation.reports import Attitude, Report
from marine_perception.navigation.time_synchronization import TimeSynchronizer
from marine_perception.pipeline import Pipeline
from marine_perception.tracking.parameters import DYNAMIC_PARAMETERS
from marine_perception_ros import topics
from marine_perception_ros.nodes.base import PerceptionNode
from marine_perception_ros.publishers import LazyPublisher
from marine_perception_ros.subscriptions import TopicCandidate

_INS = "INS"
_GNSS = "GNSS"
_MIN_HORIZON_PERIOD_S = 0.05
_ACKNOWLEDGMENT_TIMEOUT_S = 1
# The topic, the message type and the conversion to a report.
_REPORT_TOPICS = (
    ("ais/reports", msg.AisReport, from_ais_report_message),
    ("radar/contacts", msg.RadarContact, from_radar_contact_message),
    ("nmea/instruments", msg.InstrumentReport, from_instrument_report_message),
)


@dataclass
class _CameraState:
    name: str
    horizon_publisher: LazyPublisher
    info_message: Any = None
    image_size: tuple[int, int] | None = None  # width and height of the latest frame, in pixels


class FusionNode(PerceptionNode):
    """Publishes after each frame on which detection ran, and otherwise at `ros.idle_rate_hz`."""

    parameter_groups = ("cameras", "fusion", "ins", "inputs", "nmea_out")
    dynamic_parameters = tuple(f"fusion.{name}" for name in DYNAMIC_PARAMETERS)

    def load_resources(self, config: Config) -> None:
        self._pipeline = Pipeline(config)

    def update_parameters(self, config: Config) -> None:
        self._pipeline.fusion.update_parameters(config.fusion)

    def create_interfaces(self, config: Config) -> None:
        self._config = config
        self._synchronizer = TimeSynchronizer(config.inputs.clock_tolerance_s, (_INS, _GNSS))
        self._transforms = StaticTransforms()
        self._ins_reader = InsReader(config.ins, self._transforms)
        self._ttm_encoder = TtmEncoder(config.nmea_out)
        self._fusion_statuses: Sequence[HealthStatus] = ()
        self._dependency_statuses: list[HealthStatus] = []
        self._newest_frame_stamp = 0.0
        self._last_horizon_stamp = -math.inf
        self._last_attitude_time_s = -math.inf  # monotonic

        self._tracks_publisher = self.add_publisher(msg.Tracks, "tracks")
        self._coverage_publisher = self.add_publisher(msg.Coverage, "coverage")
        self._markers_publisher = self.add_publisher(MarkerArray, "markers")
        self._obstacles_publisher = self.add_publisher(PointCloud2, "obstacles")
        self._open_water_publisher = self.add_publisher(PointCloud2, "open_water")
        self._nmea_publisher = self.add_publisher(String, "nmea_out", topics.REPORT_QUEUE_DEPTH)
        self._idle_timer = self.add_timer(1 / config.ros.idle_rate_hz, self._publish_outputs)
        self._cameras = [self._create_camera_interfaces(config, name) for name in config.cameras]
        self._subscribe_to_navigation(config)
        self._subscribe_to_transforms()

    def destroy_interfaces(self) -> None:
        self._publish_sentences(self._ttm_encoder.report_all_lost())
        # Unacknowledged messages would be lost when the publisher is destroyed.
        self._nmea_publisher.publisher.wait_for_all_acked(Duration(seconds=_ACKNOWLEDGMENT_TIMEOUT_S))

    def get_health(self) -> Sequence[HealthStatus]:
        return [*self._fusion_statuses, self._get_clock_status(), *self._dependency_statuses]

    def _create_camera_interfaces(self, config: Config, name: str) -> _CameraState:
        camera = _CameraState(name, self.add_publisher(msg.Horizon, f"{name}/horizon", depth=1))
        self.add_subscription(
            [TopicCandidate(topics.get_camera_info_topic(config, name), CameraInfo)],
            partial(self._on_camera_info, camera),
            depth=1,
            latched=True,
            optional=True,
        )
        result_candidates = [TopicCandidate(f"{name}/results", msg.VisionResult)]
        self.add_subscription(result_candidates, partial(self._on_result, camera), depth=5)
        return camera

    def _subscribe_to_navigation(self, config: Config) -> None:
        # Each topic is optional, since NMEA can supply the same data. The core reports data that no source supplies.
        fix_candidates = [TopicCandidate(topics.get_fix_topic(config), NavSatFix)]
        self.add_subscription(fix_candidates, self._on_fix, timeout_s=config.fusion.fix_timeout_s, optional=True)
        ins_candidates = [
            TopicCandidate(topics.get_imu_topic(config), Imu),
            TopicCandidate(topics.get_odometry_topic(config), Odometry),
        ]
        self.add_subscription(ins_candidates, self._on_ins, timeout_s=config.fusion.attitude_timeout_s, optional=True)
        for topic, message_type, convert_message in _REPORT_TOPICS:
            self.add_subscription(
                [TopicCandidate(topic, message_type)],
                partial(self._on_report, convert_message),
                depth=topics.REPORT_QUEUE_DEPTH,
                optional=True,
            )

    def _subscribe_to_transforms(self) -> None:
        try:
            from tf2_msgs.msg import TFMessage
        except ImportError:
            message = "tf2_msgs is not installed, so camera mounts come only from the `cameras` parameters"
            status = HealthStatus("/tf_static", DiagnosticLevel.WARNING, "not_installed", message)
            self._dependency_statuses.append(status)
        else:
            candidates = [TopicCandidate("/tf_static", TFMessage)]
            self.add_subscription(candidates, self._transforms.add_message, latched=True, optional=True)

    def _on_fix(self, message: Any) -> None:
        stamp = self._synchronizer.synchronize(_GNSS, get_header_stamp(message), self.get_time_s())
        if stamp is not None:
            fix = from_nav_sat_fix_message(message, stamp, self._transforms, self._config.ins.base_frame)
            self._pipeline.process_event(fix)

    def _on_ins(self, message: Any) -> bool:
        """Process an Imu or Odometry message. Return False if it has no orientation, to try the next topic."""
        stamp = self._synchronizer.synchronize(_INS, get_header_stamp(message), self.get_time_s())
        if stamp is None:
            return True
        reports = self._ins_reader.convert_message(message, stamp)
        has_orientation = isinstance(reports[0], Attitude)
        if has_orientation:
            self._last_attitude_time_s = time.monotonic()
        elif time.monotonic() - self._last_attitude_time_s < self._config.fusion.attitude_timeout_s:
            return False  # an IMU without orientation, while odometry supplies one
        for report in reports:
            self._pipeline.process_event(report)
        if has_orientation and abs(stamp - self._last_horizon_stamp) >= _MIN_HORIZON_PERIOD_S:
            self._last_horizon_stamp = stamp
            self._publish_horizons(stamp)
        return has_orientation

    def _on_report(self, convert_message: Callable[[Any, float], Report], message: Any) -> None:
        stamp = self._synchronizer.synchronize_report(get_header_stamp(message), self.get_time_s())
        self._pipeline.process_event(convert_message(message, stamp))

    def _on_camera_info(self, camera: _CameraState, message: Any) -> None:
        camera.info_message = message

    def _on_result(self, camera: _CameraState, message: Any) -> None:
        parameters = self._config.cameras[camera.name]
        stamp = self._synchronizer.synchronize(
            camera.name, get_header_stamp(message), self.get_time_s(), message.delay_s, parameters.time_offset_s
        )
        if stamp is None:
            return
        camera.image_size = (message.width, message.height)
        capture_time_s = stamp + parameters.time_offset_s
        base_frame = self._config.ins.base_frame
        is_rectified = topics.is_rectified(self._config, camera.name)
        setup = build_camera_setup(
            camera.info_message, message.header.frame_id, self._transforms, base_frame, parameters, is_rectified
        )
        self._pipeline.process_event(CameraChange(capture_time_s, camera.name, setup))
        result = from_vision_result_message(message, stamp)
        timed_by_arrival = self._synchronizer.is_timed_by_arrival(camera.name)
        self._pipeline.process_event(ProcessedFrame(camera.name, result, message.has_detections, timed_by_arrival))
        if message.has_detections:
            self._newest_frame_stamp = capture_time_s
            self._publish_outputs()
            self._idle_timer.reset()

    def _get_clock_status(self) -> HealthStatus:
        synchronizer = self._synchronizer
        if synchronizer.faults:
            message = "; ".join(f"{sensor}: {fault.message}" for sensor, fault in synchronizer.faults.items())
            return HealthStatus("stamps", DiagnosticLevel.WARNING, "timed_by_arrival", message)
        if abs(synchronizer.offset_s) > synchronizer.tolerance_s:
            message = f"the sensors' clock is {synchronizer.offset_s:+,.2f} s from the node's; outputs follow it"
            return HealthStatus("stamps", DiagnosticLevel.WARNING, "clock_offset", message)
        return HealthStatus("stamps", DiagnosticLevel.OK, "ok", "the sensors' clocks agree")

    def _publish_horizons(self, stamp: float) -> None:
        for camera in self._cameras:
            if camera.image_size is None:
                continue
            width, height = camera.image_size
            camera_stamp = stamp - self._config.cameras[camera.name].time_offset_s
            rows = self._pipeline.fusion.predict_horizon(camera.name, camera_stamp, width, height)
            if rows:
                camera.horizon_publisher.publish_if_subscribed(_to_horizon_message, rows, height, camera_stamp)

    def _publish_outputs(self) -> None:
        fusion_result = self._pipeline.picture(self._synchronizer.update_time(self.get_time_s()))
        frame_id = self._config.ins.base_frame
        self._fusion_statuses = fusion_result.health
        self._tracks_publisher.publish_if_subscribed(
            to_tracks_message, fusion_result, frame_id, self._newest_frame_stamp
        )
        self._coverage_publisher.publish_if_subscribed(to_coverage_message, fusion_result, frame_id)
        self._markers_publisher.publish_if_subscribed(to_markers_message, fusion_result, frame_id)
        if self._nmea_publisher.has_subscribers:
            self._publish_sentences(self._ttm_encoder.update(fusion_result))
        if self._obstacles_publisher.has_subscribers or self._open_water_publisher.has_subscribers:
            self._publish_point_clouds(fusion_result.stamp, frame_id)

    def _publish_point_clouds(self, stamp: float, frame_id: str) -> None:
        obstacles = self._pipeline.fusion.obstacles(stamp)
        self._obstacles_publisher.publish_if_subscribed(
            to_point_cloud_message, obstacles.points_m, obstacles.classes, stamp, frame_id
        )
        # No empty cloud is published: a costmap detects blind cameras by the timeout of this topic.
        if len(obstacles.free_m):
            self._open_water_publisher.publish_if_subscribed(
                to_point_cloud_message, obstacles.free_m, SceneClass.WATER, stamp, frame_id
            )

    def _publish_sentences(self, sentences: list[str]) -> None:
        for sentence in sentences:
            self._nmea_publisher.publisher.publish(String(data=sentence))


def _to_horizon_message(rows: Sequence[float], image_height: int, stamp: float) -> Any:
    return build_message("Horizon", header=build_header(stamp), rows=[row / image_height for row in rows])
