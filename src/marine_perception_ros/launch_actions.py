"""Actions for launch files. Like launch_options.py, this module runs on ROS's own interpreter."""

import copy
import os
from collections.abc import Callable
from typing import Any

from launch import Action, LaunchContext
from launch.actions import ExecuteProcess, GroupAction, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch.events.process import ProcessExited
from launch_ros.substitutions import ExecutableInPackage

from marine_perception.errors import InputError
from marine_perception_ros.launch_options import LaunchOptions, read_launch_options, resolve_params_file

NodeFactory = Callable[[LaunchOptions], list[Action]]


def start_after_parameter_check(create_nodes: NodeFactory) -> Action:
    """Return an action that runs `check_parameters` on `params_file`, and then the actions from `create_nodes`.

    It reads the launch arguments `params_file`, `bag`, `demo`, `use_sim_time` and, if declared, `profile`.
    If the file or an argument is invalid, no node starts and launch exits with status 1.
    """
    return OpaqueFunction(function=_start_parameter_check, args=[create_nodes])


def shut_down_on_failure(event: ProcessExited, _: LaunchContext) -> Action | None:
    """Shut launch down if the process exited with an error. Pass this function as an action's `on_exit`."""
    if event.returncode:
        return Shutdown(reason=f"{event.process_name} exited with status {event.returncode}")
    return None


def _start_parameter_check(context: LaunchContext, create_nodes: NodeFactory) -> list[Action]:
    params_file = resolve_params_file(context.launch_configurations["params_file"], _get_flag(context, "demo"))
    # Event handlers run after the including file's GroupAction has ended, so its scope is saved here. The scope holds
    # the launch arguments, and the values of PushRosNamespace, SetRemap, SetParameter and SetEnvironmentVariable.
    configurations = {name: copy.copy(value) for name, value in context.launch_configurations.items()}
    restore_scope = OpaqueFunction(function=_restore_scope, args=[configurations, dict(os.environ)])

    def on_check_exit(event: ProcessExited, exit_context: LaunchContext) -> Action | None:
        if exit_context.is_shutdown:
            return None
        if event.returncode:
            raise InputError(f"params_file {params_file!r} failed check_parameters; no node was started")
        return GroupAction([restore_scope, OpaqueFunction(function=_start_nodes, args=[create_nodes])])

    executable = ExecutableInPackage("check_parameters", "marine_perception")
    return [ExecuteProcess(cmd=[executable, params_file], output="screen", on_exit=on_check_exit)]


def _restore_scope(context: LaunchContext, configurations: dict[str, Any], environment: dict[str, str]) -> None:
    context.launch_configurations.clear()
    context.launch_configurations.update(configurations)
    os.environ.clear()
    os.environ.update(environment)


def _start_nodes(context: LaunchContext, create_nodes: NodeFactory) -> list[Action]:
    options = read_launch_options(
        params_file=context.launch_configurations["params_file"],
        profile=context.launch_configurations.get("profile", ""),
        bag=context.launch_configurations["bag"],
        demo=_get_flag(context, "demo"),
        use_sim_time=_get_flag(context, "use_sim_time"),
    )
    return create_nodes(options)


def _get_flag(context: LaunchContext, name: str) -> bool:
    return bool(IfCondition(context.launch_configurations[name]).evaluate(context))
