"""The core's Config, exposed as a node's ROS parameters."""

from collections.abc import Callable, Collection
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from marine_perception.config import Config, load_config
from marine_perception.errors import InputError


class ParameterBridge:
    """Builds a validated Config from the defaults, `params_file` and the node's overrides, in rising priority.

    Args:
        node: The node that declares the parameters.
        groups: The Config groups to declare as ROS parameters.
        dynamic_names: The dotted names of the parameters or groups that may change while `is_configured` is true.
        on_update: Called with the new Config after such a change.
    """

    def __init__(
        self, node: Node, groups: Collection[str], dynamic_names: Collection[str], on_update: Callable[[Config], None]
    ) -> None:
        self._node = node
        self._groups = groups
        self._dynamic_prefixes = tuple(f"{name}." for name in (*dynamic_names, "use_sim_time"))
        self._on_update = on_update
        self.config = Config()
        self.is_configured = False
        self._overrides = {
            name: _get_value(parameter)
            for name, parameter in node.get_parameters_by_prefix("").items()
            if _is_config_parameter(name)
        }
        node.add_on_set_parameters_callback(self._on_set_parameters)

    def reload_config(self) -> Config:
        """Read `params_file`, apply the overrides and declare each value as a ROS parameter. Raises InputError."""
        try:
            file_config = load_config(self._node.get_parameter("params_file").value)
            self.config = file_config.with_settings(self._overrides)
        finally:  # also after an invalid value, so that the user can correct it with `ros2 param set`
            self._declare_parameters()
        return self.config

    def _declare_parameters(self) -> None:
        self._node.remove_on_set_parameters_callback(self._on_set_parameters)
        for name, value in self.config.get_settings().items():
            if name.partition(".")[0] not in self._groups or name in self._overrides:
                continue
            if self._node.has_parameter(name):
                self._node.undeclare_parameter(name)
            descriptor = ParameterDescriptor(description=self._get_description(name), dynamic_typing=True)
            self._node.declare_parameter(name, list(value) if isinstance(value, tuple) else value, descriptor)
        self._node.add_on_set_parameters_callback(self._on_set_parameters)

    def _get_description(self, name: str) -> str:
        *group_names, field_name = name.split(".")
        group: Any = self.config
        for group_name in group_names:
            group = group[group_name] if isinstance(group, dict) else getattr(group, group_name)
        return str(type(group).model_fields[field_name].description)

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        static_names = [parameter.name for parameter in parameters if not self._is_dynamic(parameter.name)]
        if self.is_configured and static_names:
            reason = f"{static_names[0]} cannot change while the node is configured; run deactivate and cleanup first"
            return SetParametersResult(successful=False, reason=reason)
        changes = {
            parameter.name: _get_value(parameter) for parameter in parameters if _is_config_parameter(parameter.name)
        }
        try:
            config = self.config.with_settings(changes)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        if self.is_configured:
            self._on_update(config)
        self.config = config
        self._overrides |= changes
        return SetParametersResult(successful=True)

    def _is_dynamic(self, name: str) -> bool:
        return f"{name}.".startswith(self._dynamic_prefixes)


def _is_config_parameter(name: str) -> bool:
    return name.partition(".")[0] in Config.model_fields


def _get_value(parameter: Parameter) -> Any:
    """Return the parameter's value, with an array converted to a list."""
    return parameter.value.tolist() if hasattr(parameter.value, "tolist") else parameter.value
