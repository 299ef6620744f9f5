"""The entry point of every installed executable."""

import argparse
import signal
import sys
import threading
from importlib import import_module

from marine_perception.errors import InputError

# The module under marine_perception_ros.nodes and the class, by executable.
_NODE_CLASSES = {
    "vision": ("vision", "VisionNode"),
    "dehaze": ("papers", "DehazeNode"),
    "detect": ("papers", "DetectNode"),
    "wake": ("papers", "WakeNode"),
    "scene": ("papers", "SceneNode"),
    "nmea": ("nmea", "NmeaNode"),
    "fusion": ("fusion", "FusionNode"),
    "overlay": ("overlay", "OverlayNode"),
    "player": ("player", "PlayerNode"),
}
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_INPUT_ERROR_EXIT_STATUS = 2


def main(executable: str) -> None:
    """Run the node named `executable` until SIGINT or SIGTERM, or run `check_parameters`."""
    # Installed before the slow imports. rclpy's handlers would close the context before a node's final messages.
    stop_event = threading.Event()
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, lambda *_: stop_event.set())
    try:
        if executable == "check_parameters":
            _check_parameters()
        else:
            _run_node(executable, stop_event)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(_INPUT_ERROR_EXIT_STATUS)
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error} in {sys.executable}. Build with `make ros`, which installs the dependencies.")
    finally:
        # Ctrl-C delivers SIGINT twice: from the terminal and from launch.
        for signal_number in _STOP_SIGNALS:
            signal.signal(signal_number, signal.SIG_IGN)


def _check_parameters() -> None:
    from marine_perception.config import load_config

    parser = argparse.ArgumentParser(description="Validate a parameter file. Exit with status 2 if it is invalid.")
    parser.add_argument("params_file")
    load_config(parser.parse_args().params_file)


def _run_node(executable: str, stop_event: threading.Event) -> None:
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    module_name, class_name = _NODE_CLASSES[executable]
    node_class = getattr(import_module(f"marine_perception_ros.nodes.{module_name}"), class_name)
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = node_class(executable)
    try:
        node.run(stop_event)
    finally:
        node.destroy_node()
        rclpy.shutdown()
