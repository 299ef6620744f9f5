"""Run the installed nodes as processes and observe their topics, without launch. For tests and benchmarks."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import rclpy
from ament_index_python import get_package_prefix
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile

from marine_perception.conversions.codec import deserialize_message
from marine_perception.fusion.diagnostics import DiagnosticLevel, HealthStatus
from marine_perception_ros.launch_options import PROFILE_EXECUTABLES, get_node_environment, read_launch_options
from marine_perception_ros.subscriptions import get_type_name

Result = TypeVar("Result")

_SPIN_TIMEOUT_S = 0.02
_STOP_TIMEOUT_S = 20.0
_LOG_TAIL_LENGTH = 2000  # characters of each log in a timeout's message


@dataclass(frozen=True)
class NodeSpec:
    """The executable, node name and ROS parameters of one node process."""

    executable: str
    name: str
    parameters: dict[str, Any]


def list_nodes(profile: str = "", params_file: str = "", **launch_arguments: Any) -> list[NodeSpec]:
    """Return the nodes that full.launch.py starts for these arguments. tests/ros/test_launch.py compares the two."""
    options = read_launch_options(params_file, profile, **launch_arguments)
    common_parameters = {"params_file": options.params_file, "use_sim_time": options.use_sim_time}
    specs = [NodeSpec(name, name, common_parameters) for name in ("nmea", "fusion")]
    for camera in options.cameras:
        parameters = {**common_parameters, "camera": camera, "vision.profile": options.profile}
        for executable in (*PROFILE_EXECUTABLES[options.profile], "overlay"):
            specs.append(NodeSpec(executable, options.get_node_name(executable, camera), parameters))
    if options.bag or options.demo:
        parameters = {"params_file": options.params_file, "bag": options.bag, "demo": options.demo}
        specs.append(NodeSpec("player", "player", parameters))
    return specs


def get_executable_path(executable: str) -> Path:
    """Return the path of an installed executable of the ROS package."""
    return Path(get_package_prefix("marine_perception"), "lib", "marine_perception", executable)


class Harness:
    """A context manager with its own DDS domain. Each process writes its output to `log_directory`/NAME.log."""

    def __init__(self, log_directory: Path, domain: int, namespace: str = "") -> None:
        self._log_directory = log_directory
        self._namespace = namespace
        self.environment = {**os.environ, "ROS_DOMAIN_ID": str(domain), "PYTHONUNBUFFERED": "1"}
        self._context = rclpy.Context()
        rclpy.init(context=self._context, domain_id=domain)
        self.node = rclpy.create_node("harness", namespace=namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self.processes: dict[str, subprocess.Popen] = {}
        self.health: dict[str, HealthStatus] = {}  # the latest status, by "NODE: INPUT"
        self.subscribe(DiagnosticArray, "/diagnostics", self._on_diagnostics)

    def __enter__(self) -> "Harness":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_nodes()
        self._executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown(context=self._context)

    def start_node(self, spec: NodeSpec, *ros_arguments: str, wrapper: Sequence[str] = ()) -> None:
        """Start a node with extra `ros_arguments`. `wrapper` is a command prefix, such as `nsenter`."""
        command = [*wrapper, str(get_executable_path(spec.executable)), "--ros-args"]
        command += ["-r", f"__node:={spec.name}", "-r", f"__ns:=/{self._namespace}"]
        for name, value in spec.parameters.items():
            command += ["-p", f"{name}:={json.dumps(value)}"]
        self.start_process(spec.name, [*command, *ros_arguments], get_node_environment(spec.executable))

    def start_process(self, name: str, command: Sequence[str], extra_environment: dict[str, str] | None = None) -> None:
        """Start `command` in the harness's DDS domain, and store it in `processes` under `name`."""
        environment = self.environment | (extra_environment or {})
        with (self._log_directory / f"{name}.log").open("a") as log_file:
            self.processes[name] = subprocess.Popen(command, env=environment, stdout=log_file, stderr=log_file)

    def read_log(self, name: str) -> str:
        """Return the output of the process `name` so far."""
        return (self._log_directory / f"{name}.log").read_text()

    def stop_nodes(self, *names: str) -> dict[str, int]:
        """Send SIGINT to the named processes, or to all, and return their exit codes by name."""
        processes = {name: self.processes.pop(name) for name in names or list(self.processes)}
        for process in processes.values():
            process.send_signal(signal.SIGINT)
        for process in processes.values():
            try:
                process.wait(_STOP_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                process.kill()
        return {name: process.wait() for name, process in processes.items()}

    def subscribe(
        self, message_type: Any, topic: str, callback: Callable[[Any], object], qos: QoSProfile | int = 200
    ) -> Any:
        """Call `callback` with each message on `topic`, decoded by the core's codec. Return the subscription."""

        def on_message(data: bytes) -> None:
            callback(deserialize_message(data, get_type_name(message_type)))

        return self.node.create_subscription(message_type, topic, on_message, qos, raw=True)

    def collect_messages(self, message_type: Any, topic: str, qos: QoSProfile | int = 200) -> list[Any]:
        """Return a list to which each message on `topic` is appended while the harness spins."""
        messages: list[Any] = []
        self.subscribe(message_type, topic, messages.append, qos)
        return messages

    def spin_for(self, duration_s: float) -> None:
        """Run callbacks for `duration_s` seconds."""
        deadline = time.monotonic() + duration_s
        while time.monotonic() < deadline:
            self._executor.spin_once(_SPIN_TIMEOUT_S)

    def wait_until(self, condition: Callable[[], Result], timeout_s: float = 60.0) -> Result:
        """Run callbacks until `condition` returns a true value, and return that value. Raises TimeoutError."""
        deadline = time.monotonic() + timeout_s
        while not (result := condition()):
            if time.monotonic() > deadline:
                statuses = [f"{name}: {status.cause}: {status.message}" for name, status in self.health.items()]
                logs = [path.read_text()[-_LOG_TAIL_LENGTH:] for path in self._log_directory.glob("*.log")]
                raise TimeoutError("\n".join([f"condition not met within {timeout_s:g} s", *statuses, *logs]))
            self._executor.spin_once(_SPIN_TIMEOUT_S)
        return result

    def wait_for_cause(self, name: str, *causes: str) -> HealthStatus:
        """Wait until the diagnostic status `name` ("NODE: INPUT") has one of `causes`, and return it."""
        self.wait_until(lambda: name in self.health and self.health[name].cause in causes)
        return self.health[name]

    def call_service(self, service_type: Any, service_name: str, request: Any) -> Any:
        """Wait for the service, send `request` and return the response."""
        client = self.node.create_client(service_type, service_name)
        self.wait_until(client.service_is_ready)
        future = client.call_async(request)
        self.wait_until(future.done)
        return future.result()

    def set_parameter(self, node_name: str, name: str, value: Any) -> Any:
        """Set one parameter of a node, and return the SetParametersResult."""
        request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
        return self.call_service(SetParameters, f"{node_name}/set_parameters", request).results[0]

    def request_transition(self, node_name: str, label: str) -> bool:
        """Request the lifecycle transition `label`, such as `activate`, and return whether it succeeded."""
        request = ChangeState.Request(transition=Transition(label=label))
        return self.call_service(ChangeState, f"{node_name}/change_state", request).success

    def _on_diagnostics(self, message: Any) -> None:
        for status in message.status:
            qualified_node_name, _, input_name = status.name.partition(": ")
            node_name = qualified_node_name.rpartition("/")[2]
            cause = status.values[0].value
            level = DiagnosticLevel(status.level)
            self.health[f"{node_name}: {input_name}"] = HealthStatus(input_name, level, cause, status.message)
