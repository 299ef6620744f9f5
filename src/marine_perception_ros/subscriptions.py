"""A subscription that adapts its topic and QoS to the publishers, and diagnoses missing messages."""

import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSCompatibility, QoSProfile, ReliabilityPolicy, qos_check_compatible
from rosbags.serde import SerdeError

from marine_perception.conversions.codec import deserialize_message
from marine_perception.conversions.sensors import get_header_stamp
from marine_perception.errors import InputError
from marine_perception.fusion.diagnostics import DiagnosticLevel, HealthStatus
from marine_perception_ros.qos_events import NO_SUBSCRIPTION_EVENTS

FAULT_HOLD_S = 5.0  # a transient fault stays on /diagnostics this long

_DEFAULT_ACTIVITY_TIMEOUT_S = 5.0  # for a subscription without `timeout_s`
_MAX_GAP_RATIO = 2.5  # longest interval between stamps, divided by the median interval
_STAMP_HISTORY_LENGTH = 50
_MAX_SUGGESTED_TOPICS = 10
_OUTPUT_TOPIC_SUFFIXES = ("/nmea_out", "/scene", "/overlay", "/image_dehazed")  # never suggested as inputs

_Status = tuple[DiagnosticLevel, str, str]  # level, cause and message


@dataclass(eq=False)
class TopicCandidate:
    """A topic and message type that can supply an AdaptiveSubscription, which maintains the other fields."""

    topic: str
    message_type: Any
    resolved_topic: str = ""
    publishers: list[Any] = field(default_factory=list)
    subscription: Any = None
    last_usable_time_s: float = -math.inf

    @property
    def type_name(self) -> str:
        """The ROS name of `message_type`."""
        return get_type_name(self.message_type)


def get_type_name(message_type: Any) -> str:
    """Return the ROS name of a message class, such as `sensor_msgs/msg/Image`."""
    package = message_type.__module__.partition(".")[0]
    return f"{package}/msg/{message_type.__name__}"


class AdaptiveSubscription:
    """Receives from the first candidate that delivers usable messages. Internal times are monotonic seconds.

    Args:
        node: The node that owns the subscriptions.
        candidates: In order of preference. A later one is subscribed only while no earlier one delivers.
        callback: Receives each message. It returns False for an unusable message, and raises InputError or
            ValueError for an invalid one, which is counted and skipped.
        reliability: `reliable`, `best_effort`, or `auto` for reliable if every publisher is.
        depth: The QoS history depth.
        timeout_s: The time without messages after which the status is `silent`. None disables that status.
        optional: Whether a topic without publishers is OK instead of an error.
        latched: Whether to request transient-local durability if a publisher offers it.
        raw: Whether to decode the serialized bytes with the core's codec, which avoids rclpy's copies.
        is_required: Returns whether to subscribe at all. It is polled by `update_subscriptions`.
    """

    def __init__(
        self,
        node: Node,
        candidates: Sequence[TopicCandidate],
        callback: Callable[[Any], bool | None],
        *,
        reliability: str = "auto",
        depth: int = 100,
        timeout_s: float | None = None,
        optional: bool = False,
        latched: bool = False,
        raw: bool = True,
        is_required: Callable[[], bool] = lambda: True,
    ) -> None:
        self._node = node
        self._candidates = candidates
        self._callback = callback
        self._reliability = reliability
        self._depth = depth
        self._timeout_s = timeout_s
        self._activity_timeout_s = timeout_s or _DEFAULT_ACTIVITY_TIMEOUT_S
        self._optional = optional
        self._latched = latched
        self._raw = raw
        self._is_required = is_required
        self._type_names = {candidate.type_name for candidate in candidates}
        self._wrong_type_publishers: list[Any] = []
        self._stamps: deque[float] = deque(maxlen=_STAMP_HISTORY_LENGTH)
        self._last_receive_time_s = -math.inf
        self._wait_start_time_s = time.monotonic()
        self._skipped_count = 0
        self._last_skip_time_s = -math.inf
        self._last_skip_reason = ""
        self.active_candidate = candidates[0]  # the source of the latest message
        for candidate in candidates:
            candidate.resolved_topic = node.resolve_topic_name(candidate.topic)
        self.update_subscriptions()

    def update_subscriptions(self) -> None:
        """Query the ROS graph, and create or destroy subscriptions to match the current publishers."""
        self._update_publishers()
        if self._is_required():
            selected = self._select_candidates()
        else:
            selected = []
            self._wait_start_time_s = time.monotonic()
        for candidate in self._candidates:
            if candidate.subscription is None:
                continue
            if candidate not in selected or candidate.subscription.qos_profile != self._build_qos_profile(candidate):
                self._destroy_subscription(candidate)
        for candidate in selected:
            if candidate.subscription is None:
                self._create_subscription(candidate)

    def close(self) -> None:
        """Destroy every subscription."""
        for candidate in self._candidates:
            if candidate.subscription:
                self._destroy_subscription(candidate)

    def record_skipped_message(self, reason: str) -> None:
        """Count an invalid message. The status reports `reason` for FAULT_HOLD_S."""
        self._skipped_count += 1
        self._last_skip_time_s = time.monotonic()
        self._last_skip_reason = reason

    def get_health(self) -> HealthStatus:
        """Return the diagnostic status, named after the first candidate's topic."""
        return HealthStatus(self._candidates[0].topic, *self._get_status())

    def _update_publishers(self) -> None:
        self._wrong_type_publishers = []
        for candidate in self._candidates:
            publishers = self._node.get_publishers_info_by_topic(candidate.resolved_topic)
            candidate.publishers = [info for info in publishers if info.topic_type == candidate.type_name]
            self._wrong_type_publishers += [info for info in publishers if info.topic_type not in self._type_names]

    def _select_candidates(self) -> list[TopicCandidate]:
        """Return the candidates with publishers, up to the first that is new or delivering."""
        published = [candidate for candidate in self._candidates if candidate.publishers]
        selected_by_topic: dict[str, TopicCandidate] = {}  # DDS allows one type per topic
        for candidate in published or self._candidates[:1]:
            selected_by_topic.setdefault(candidate.topic, candidate)
            if candidate.subscription is None or self._is_delivering(candidate):
                break
        return list(selected_by_topic.values())

    def _get_status(self) -> _Status:
        now_s = time.monotonic()
        if not self._is_required():
            return DiagnosticLevel.OK, "idle", "not subscribed: the outputs have no subscribers"
        for candidate in self._candidates:
            if candidate.subscription and (mismatch := _find_qos_mismatch(candidate)):
                return DiagnosticLevel.ERROR, "qos_mismatch", f"{candidate.resolved_topic}: {mismatch}"
        topic = self.active_candidate.resolved_topic
        if now_s - self._last_skip_time_s < FAULT_HOLD_S:
            message = f"{topic}: {self._skipped_count} messages skipped; last error: {self._last_skip_reason}"
            return DiagnosticLevel.WARNING, "bad_messages", message
        if now_s - self._last_receive_time_s < self._activity_timeout_s:
            return self._get_rate_status(topic)
        published_topics = [candidate.resolved_topic for candidate in self._candidates if candidate.publishers]
        if not published_topics:
            return self._get_no_publisher_status()
        elapsed_s = now_s - max(self._last_receive_time_s, self._wait_start_time_s)
        if self._timeout_s is None or elapsed_s < self._timeout_s:
            return DiagnosticLevel.OK, "waiting", f"{published_topics[0]} has a publisher"
        message = f"{published_topics[0]} has a publisher, but no message for {elapsed_s:.1f} s"
        return DiagnosticLevel.STALE, "silent", f"{message} (timeout {self._timeout_s:g} s)"

    def _get_rate_status(self, topic: str) -> _Status:
        intervals_s = [later - earlier for earlier, later in pairwise(self._stamps) if later > earlier]
        if not intervals_s or self._timeout_s is None:
            return DiagnosticLevel.OK, "ok", f"{topic}: receiving messages"
        message = f"{topic}: {1 / statistics.fmean(intervals_s):.1f} Hz, longest gap {max(intervals_s):.2f} s"
        if max(intervals_s) > _MAX_GAP_RATIO * statistics.median(intervals_s):
            return DiagnosticLevel.WARNING, "gaps", f"{message}; messages are lost before they reach this node"
        return DiagnosticLevel.OK, "ok", message

    def _get_no_publisher_status(self) -> _Status:
        topic = self._candidates[0].resolved_topic
        if self._wrong_type_publishers:
            actual_type = self._wrong_type_publishers[0].topic_type
            expected_types = " or ".join(sorted(self._type_names))
            return DiagnosticLevel.ERROR, "wrong_type", f"{topic} has type {actual_type}; expected {expected_types}"
        message = f"{topic} has no publisher"
        if suggested_topics := self._find_topics_of_same_type():
            message += f"; topics of the same type: {', '.join(suggested_topics[:_MAX_SUGGESTED_TOPICS])}"
        level = DiagnosticLevel.OK if self._optional else DiagnosticLevel.ERROR
        return level, "no_publisher", message

    def _find_topics_of_same_type(self) -> list[str]:
        return [
            topic
            for topic, type_names in self._node.get_topic_names_and_types()
            if self._type_names.intersection(type_names)
            and not topic.endswith(_OUTPUT_TOPIC_SUFFIXES)
            and self._node.count_publishers(topic)
        ]

    def _build_qos_profile(self, candidate: TopicCandidate) -> QoSProfile:
        if self._reliability == "auto" or self._latched:
            # Best effort matches any publisher, but loses a large frame if any one of its fragments is lost.
            reliabilities = {publisher.qos_profile.reliability for publisher in candidate.publishers}
            is_reliable = reliabilities == {ReliabilityPolicy.RELIABLE}
        else:
            is_reliable = self._reliability == "reliable"
        durabilities = {publisher.qos_profile.durability for publisher in candidate.publishers}
        is_latched = self._latched and DurabilityPolicy.TRANSIENT_LOCAL in durabilities
        return QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if is_latched else DurabilityPolicy.VOLATILE,
        )

    def _is_delivering(self, candidate: TopicCandidate) -> bool:
        return time.monotonic() - candidate.last_usable_time_s < self._activity_timeout_s

    def _create_subscription(self, candidate: TopicCandidate) -> None:
        candidate.last_usable_time_s = time.monotonic()
        candidate.subscription = self._node.create_subscription(
            candidate.message_type,
            candidate.topic,
            partial(self._on_message, candidate),
            self._build_qos_profile(candidate),
            raw=self._raw,
            **NO_SUBSCRIPTION_EVENTS,
        )

    def _destroy_subscription(self, candidate: TopicCandidate) -> None:
        self._node.destroy_subscription(candidate.subscription)
        candidate.subscription = None
        candidate.last_usable_time_s = -math.inf

    def _on_message(self, candidate: TopicCandidate, message: Any) -> None:
        now_s = time.monotonic()
        if candidate is not self.active_candidate:
            preferred_candidates = self._candidates[: self._candidates.index(candidate)]
            if any(map(self._is_delivering, preferred_candidates)):
                return
            self._stamps.clear()
        self.active_candidate = candidate
        self._last_receive_time_s = now_s
        try:
            if self._raw:
                message = deserialize_message(message, candidate.type_name)
            self._stamps.append(get_header_stamp(message) or now_s)
            if self._callback(message) is not False:
                candidate.last_usable_time_s = now_s
        except (InputError, SerdeError, ValueError) as error:
            self.record_skipped_message(str(error))


def _find_qos_mismatch(candidate: TopicCandidate) -> str:
    """Describe the first publisher whose QoS is incompatible with the subscription's, or return an empty string."""
    for publisher in candidate.publishers:
        compatibility, reasons = qos_check_compatible(publisher.qos_profile, candidate.subscription.qos_profile)
        if compatibility == QoSCompatibility.ERROR:
            first_reason = reasons.split(";")[0].removeprefix("ERROR: ")
            return f"incompatible QoS of the publisher in node {publisher.node_name}: {first_reason}"
    return ""
