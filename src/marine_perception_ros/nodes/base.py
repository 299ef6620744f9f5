"""The base class of the nodes: lifecycle, parameters, subscriptions, publishers and diagnostics."""

import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidTopicNameException
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from marine_perception.config import Config
from marine_perception.errors import InputError
from marine_perception.fusion.diagnostics import DiagnosticLevel, HealthStatus
from marine_perception_ros.diagnostics import DiagnosticsPublisher, forward_core_log
from marine_perception_ros.parameters import ParameterBridge
from marine_perception_ros.publishers import LazyPublisher
from marine_perception_ros.qos_events import NO_PUBLISHER_EVENTS
from marine_perception_ros.subscriptions import AdaptiveSubscription, TopicCandidate

_DIAGNOSTICS_PERIOD_S = 0.25
_CLOCK_TIMEOUT_S = 1.0
_UNCONFIGURED = HealthStatus("state", DiagnosticLevel.WARNING, "unconfigured", "not configured")
_INACTIVE = HealthStatus("state", DiagnosticLevel.WARNING, "inactive", "configured, but not active")
_ACTIVE = HealthStatus("state", DiagnosticLevel.OK, "active", "active")
_FINALIZED = HealthStatus("state", DiagnosticLevel.STALE, "finalized", "shut down")


class PerceptionNode(LifecycleNode):
    """A lifecycle node that configures and activates itself unless the parameter `autostart` is false.

    Subclasses override the hook of each transition: `load_resources` (configure), `create_interfaces` (activate),
    `destroy_interfaces` (deactivate) and `release_resources` (cleanup).
    """

    parameter_groups: tuple[str, ...] = ()  # the Config groups that are declared as ROS parameters
    dynamic_parameters: tuple[str, ...] = ()  # the dotted names that may change while the node is configured

    def __init__(self, name: str) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.declare_node_parameters()
        self._parameter_bridge = ParameterBridge(
            self, ("ros", *self.parameter_groups), self.dynamic_parameters, self.update_parameters
        )
        self._diagnostics = DiagnosticsPublisher(self)
        self._log_handler = forward_core_log(self)
        self._lifecycle_status = _UNCONFIGURED
        self._adaptive_subscriptions: list[AdaptiveSubscription] = []
        self._lazy_publishers: list[LazyPublisher] = []
        self._managed_timers: list[Any] = []
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._failed_job: Future | None = None
        self._last_clock_value_s = 0.0
        self._last_clock_change_time_s = time.monotonic()
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)  # timers must keep running if /clock stops
        self.create_timer(_DIAGNOSTICS_PERIOD_S, self._on_diagnostics_timer, clock=self._steady_clock)

    def declare_node_parameters(self, **defaults: Any) -> None:
        """Declare the parameters that are not part of the Config, with `defaults` by name."""
        for name, default in {"params_file": "", "autostart": True, **defaults}.items():
            if not self.has_parameter(name):
                self.declare_parameter(name, default)

    def load_resources(self, config: Config) -> None:
        """Load whatever is slow or can fail. This runs on the worker thread, and may raise InputError."""

    def create_interfaces(self, config: Config) -> None:
        """Call `add_subscription`, `add_publisher` and `add_timer`."""

    def destroy_interfaces(self) -> None:
        """Publish final messages and stop threads. The publishers are destroyed afterwards."""

    def release_resources(self) -> None:
        """Release what `load_resources` loaded."""

    def update_parameters(self, config: Config) -> None:
        """Apply the values of `dynamic_parameters` in `config`."""

    def get_health(self) -> Sequence[HealthStatus]:
        """Return the node's diagnostic statuses, other than those of its subscriptions."""
        return ()

    def add_subscription(
        self, candidates: Sequence[TopicCandidate], callback: Callable[[Any], bool | None], **options: Any
    ) -> AdaptiveSubscription:
        """Create an AdaptiveSubscription with these arguments, which exists until deactivation."""
        options.setdefault("reliability", self._parameter_bridge.config.ros.reliability)
        subscription = AdaptiveSubscription(self, candidates, callback, **options)
        self._adaptive_subscriptions.append(subscription)
        return subscription

    def add_publisher(self, message_type: Any, topic: str, depth: int = 5) -> LazyPublisher:
        """Create a reliable, volatile publisher with history `depth`, which exists until deactivation."""
        publisher = LazyPublisher(self.create_publisher(message_type, topic, depth, **NO_PUBLISHER_EVENTS))
        self._lazy_publishers.append(publisher)
        return publisher

    def add_timer(self, period_s: float, callback: Callable[[], None]) -> Any:
        """Create a timer on the steady clock, which exists until deactivation."""
        timer = self.create_timer(period_s, callback, clock=self._steady_clock)
        self._managed_timers.append(timer)
        return timer

    def submit_job(self, job: Callable[..., None], *arguments: Any) -> None:
        """Run `job(*arguments)` on the worker thread. If it raises, the process exits so that launch respawns it."""
        self._worker.submit(job, *arguments).add_done_callback(self._on_job_done)

    def get_time_s(self) -> float:
        """Return the time of the node's clock in seconds, which follows /clock under `use_sim_time`."""
        return float(self.get_clock().now().nanoseconds * 1e-9)

    def run(self, stop_event: threading.Event) -> None:
        """Spin the node until `stop_event` is set."""
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        if self.get_parameter("autostart").value and self.trigger_configure() == TransitionCallbackReturn.SUCCESS:
            self.trigger_activate()
        while not stop_event.is_set():
            executor.spin_once()
            if self._failed_job:
                self._failed_job.result()  # raises the job's exception
        self._deactivate_node()

    def on_configure(self, _: LifecycleState) -> TransitionCallbackReturn:
        return self._run_transition("configure", self._configure_node, _INACTIVE)

    def on_activate(self, _: LifecycleState) -> TransitionCallbackReturn:
        return self._run_transition("activate", self._activate_node, _ACTIVE)

    def on_deactivate(self, _: LifecycleState) -> TransitionCallbackReturn:
        return self._run_transition("deactivate", self._deactivate_node, _INACTIVE)

    def on_cleanup(self, _: LifecycleState) -> TransitionCallbackReturn:
        return self._run_transition("clean up", self._clean_up_node, _UNCONFIGURED)

    def on_shutdown(self, _: LifecycleState) -> TransitionCallbackReturn:
        return self._run_transition("shut down", self._clean_up_node, _FINALIZED)

    def _run_transition(
        self, transition_name: str, action: Callable[[], None], target_status: HealthStatus
    ) -> TransitionCallbackReturn:
        try:
            action()
        except Exception as error:  # rclpy would discard the exception without logging it
            is_user_error = isinstance(error, InputError | InvalidTopicNameException)
            self.get_logger().error(f"cannot {transition_name}: {error if is_user_error else traceback.format_exc()}")
            self._deactivate_node()
            message = f"cannot {transition_name}: {error}"
            self._lifecycle_status = HealthStatus("state", DiagnosticLevel.ERROR, "failed", message)
            return TransitionCallbackReturn.FAILURE
        self._lifecycle_status = target_status
        return TransitionCallbackReturn.SUCCESS

    def _configure_node(self) -> None:
        load_job = self._worker.submit(self.load_resources, self._parameter_bridge.reload_config())
        while not wait([load_job], _DIAGNOSTICS_PERIOD_S).done:  # building a TensorRT engine takes minutes
            progress = self._log_handler.last_message or "loading"
            status = HealthStatus("state", DiagnosticLevel.WARNING, "configuring", progress)
            self._diagnostics.publish_statuses([status], self.get_time_s())
        load_job.result()
        self._parameter_bridge.is_configured = True

    def _activate_node(self) -> None:
        self.create_interfaces(self._parameter_bridge.config)

    def _deactivate_node(self) -> None:
        for subscription in self._adaptive_subscriptions:
            subscription.close()
        for timer in self._managed_timers:
            self.destroy_timer(timer)
        self._worker.submit(lambda: None).result()  # wait for the queued jobs, which use the publishers
        if self._lifecycle_status is _ACTIVE:
            self._lifecycle_status = _INACTIVE
            self.destroy_interfaces()
        for lazy_publisher in self._lazy_publishers:
            self.destroy_publisher(lazy_publisher.publisher)
        self._adaptive_subscriptions = []
        self._lazy_publishers = []
        self._managed_timers = []

    def _clean_up_node(self) -> None:
        self._deactivate_node()
        self._worker.submit(self.release_resources).result()
        self._parameter_bridge.is_configured = False

    def _on_job_done(self, job: Future) -> None:
        if job.exception():
            self._failed_job = job

    def _on_diagnostics_timer(self) -> None:
        for subscription in self._adaptive_subscriptions:
            subscription.update_subscriptions()
        statuses = [self._lifecycle_status]
        if self._lifecycle_status is _ACTIVE:
            statuses += [subscription.get_health() for subscription in self._adaptive_subscriptions]
            statuses += self.get_health()
        if self.get_parameter("use_sim_time").value:
            statuses.append(self._check_sim_clock())
        self._diagnostics.publish_statuses(statuses, self.get_time_s())

    def _check_sim_clock(self) -> HealthStatus:
        clock_value_s = self.get_time_s()
        if clock_value_s != self._last_clock_value_s:
            self._last_clock_value_s = clock_value_s
            self._last_clock_change_time_s = time.monotonic()
        if clock_value_s == 0:
            message = "use_sim_time is true, but no message was received on /clock"
            return HealthStatus("clock", DiagnosticLevel.ERROR, "no_clock", message)
        stopped_s = time.monotonic() - self._last_clock_change_time_s
        if stopped_s > _CLOCK_TIMEOUT_S:
            message = f"/clock has not advanced for {stopped_s:.0f} s"
            return HealthStatus("clock", DiagnosticLevel.WARNING, "clock_stopped", message)
        return HealthStatus("clock", DiagnosticLevel.OK, "ok", "following /clock")
