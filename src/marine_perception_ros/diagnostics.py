"""A node's statuses on /diagnostics, and the core's log records on /rosout."""

import logging
import socket
import time
from collections.abc import Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from marine_perception.conversions.codec import build_header, build_message, serialize_message
from marine_perception.fusion.diagnostics import DiagnosticLevel, HealthStatus

_QUEUE_DEPTH = 10
_MIN_LOGGED_DURATION_S = 3.0  # shorter faults, such as those during DDS discovery, are not logged


class RosLogHandler(logging.Handler):
    """Forwards log records to a node's logger, and stores the latest message in `last_message`."""

    def __init__(self, node: Node) -> None:
        super().__init__(logging.INFO)
        self._node = node
        self.last_message = ""

    def emit(self, record: logging.LogRecord) -> None:
        """Log `record` as a ROS warning or info message."""
        self.last_message = record.getMessage()
        if record.levelno >= logging.WARNING:
            self._node.get_logger().warning(self.last_message)
        else:
            self._node.get_logger().info(self.last_message)


def forward_core_log(node: Node) -> RosLogHandler:
    """Forward the records of the `marine_perception` logger to `node`, and return the handler."""
    handler = RosLogHandler(node)
    core_logger = logging.getLogger("marine_perception")
    core_logger.setLevel(logging.INFO)
    core_logger.addHandler(handler)
    return handler


class DiagnosticsPublisher:
    """Publishes a node's statuses on /diagnostics, and logs each persistent change of cause."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._qualified_name = f"{node.get_namespace().rstrip('/')}/{node.get_name()}"
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", _QUEUE_DEPTH)
        # By input name. The cause is empty while the input is OK.
        self._current_causes: dict[str, str] = {}
        self._cause_start_times_s: dict[str, float] = {}
        self._logged_causes: dict[str, str] = {}

    def publish_statuses(self, statuses: Sequence[HealthStatus], stamp: float) -> None:
        """Publish `statuses` as one DiagnosticArray. `stamp` is in seconds of the node's clock."""
        status_messages = [self._to_status_message(status) for status in statuses]
        message = build_message("diagnostic_msgs/DiagnosticArray", header=build_header(stamp), status=status_messages)
        self._publisher.publish(serialize_message(message))
        for status in statuses:
            self._log_cause_change(status)

    def _to_status_message(self, status: HealthStatus) -> Any:
        return build_message(
            "diagnostic_msgs/DiagnosticStatus",
            level=status.level,
            name=f"{self._qualified_name}: {status.input}",
            message=status.message,
            hardware_id=socket.gethostname(),
            values=[build_message("diagnostic_msgs/KeyValue", key="cause", value=status.cause)],
        )

    def _log_cause_change(self, status: HealthStatus) -> None:
        cause = "" if status.level == DiagnosticLevel.OK or status.input == "state" else status.cause
        if self._current_causes.get(status.input) != cause:
            self._current_causes[status.input] = cause
            self._cause_start_times_s[status.input] = time.monotonic()
        duration_s = time.monotonic() - self._cause_start_times_s[status.input]
        if duration_s > _MIN_LOGGED_DURATION_S and self._logged_causes.get(status.input, "") != cause:
            self._logged_causes[status.input] = cause
            if cause:
                self._node.get_logger().warning(f"{status.input}: {status.message}")
            else:
                self._node.get_logger().info(f"{status.input}: recovered")
