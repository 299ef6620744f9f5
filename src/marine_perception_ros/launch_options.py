"""Resolve the launch arguments and the parameter file into the values that select and configure the nodes.

`ros2 launch` runs on ROS's own interpreter, which lacks the core's dependencies. This module therefore imports only
what `launch` itself depends on, and reads only the two settings that determine the node graph.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import yaml
from ament_index_python import get_package_share_directory

from marine_perception.errors import InputError

PROFILE_EXECUTABLES = {"fast": ("vision",), "papers": ("dehaze", "detect", "wake", "scene")}

# The defaults of marine_perception.config.Config; tests/ros/test_launch_options.py compares them.
_DEFAULT_PROFILE = "fast"
_DEFAULT_CAMERA = "camera"

_IMAGE_PUBLISHERS = ("player", "dehaze", "overlay")
_BYTES_PER_MIB = 1 << 20
_NODE_ENVIRONMENT = {
    # With the default thresholds, glibc maps and zeroes new pages for every frame.
    "MALLOC_MMAP_THRESHOLD_": str(32 * _BYTES_PER_MIB),
    "MALLOC_TRIM_THRESHOLD_": str(256 * _BYTES_PER_MIB),
    # The matrices are small, and idle BLAS threads would busy-wait on the cores that inference uses.
    "OPENBLAS_NUM_THREADS": "1",
}


@dataclass(frozen=True)
class LaunchOptions:
    """The resolved launch arguments. Paths are absolute, and `bag` is empty if no bag is played."""

    params_file: str
    profile: str
    cameras: tuple[str, ...]
    bag: str
    demo: bool
    use_sim_time: bool

    def get_node_name(self, executable: str, camera: str) -> str:
        """Return `executable`, with the camera's name as a suffix if there are several cameras."""
        if len(self.cameras) == 1:
            return executable
        suffix = camera.strip("/").replace("/", "_")
        return f"{executable}_{suffix}"


class _StringLoader(yaml.SafeLoader):
    """Loads every scalar as a string, so that YAML 1.1 does not turn a camera named `on` into a boolean."""

    yaml_implicit_resolvers: ClassVar = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}  # merge keys only


def get_config_directory() -> Path:
    """Return the installed directory of sample parameter files and viewer layouts."""
    return Path(get_package_share_directory("marine_perception"), "config")


def resolve_params_file(params_file: str, demo: bool) -> str:
    """Return the absolute path of `params_file`, or of the installed default if it is empty."""
    if params_file:
        return _to_absolute_path(params_file)
    return str(get_config_directory() / ("demo.yaml" if demo else "default.yaml"))


def read_launch_options(
    params_file: str = "", profile: str = "", bag: str = "", demo: bool = False, use_sim_time: bool = False
) -> LaunchOptions:
    """Combine the launch arguments of these names with `cameras` and `vision.profile` from the parameter file.

    The file must already have passed `check_parameters`. Raises InputError for an invalid `profile` or `bag`.
    """
    if profile and profile not in PROFILE_EXECUTABLES:
        raise InputError(f"profile is {profile!r}; expected {' or '.join(map(repr, PROFILE_EXECUTABLES))}")
    if bag and demo:
        raise InputError(f"bag is {bag!r} and demo is true; set one of them, not both")
    if bag and not Path(bag).expanduser().exists():
        raise InputError(f"bag is {bag!r}: no such file or directory")
    params_file = resolve_params_file(params_file, demo)
    settings = _read_settings(Path(params_file))
    return LaunchOptions(
        params_file=params_file,
        profile=profile or settings.get("vision.profile", _DEFAULT_PROFILE),
        cameras=_get_camera_names(settings),
        bag=_to_absolute_path(bag) if bag else "",
        demo=demo,
        use_sim_time=use_sim_time or demo or bool(bag),
    )


def get_node_environment(executable: str) -> dict[str, str]:
    """Return the environment variables to add for `executable`. Variables that are already set are omitted."""
    environment = dict(_NODE_ENVIRONMENT)
    # The profile's UDP transport would override Humble's ROS_LOCALHOST_ONLY.
    if executable in _IMAGE_PUBLISHERS and os.environ.get("ROS_LOCALHOST_ONLY") != "1":
        environment["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(get_config_directory() / "fastdds.xml")
    return {name: value for name, value in environment.items() if name not in os.environ}


def _read_settings(path: Path) -> dict[str, Any]:
    """Return the file's values by dotted name, without any `ros__parameters` wrapper."""
    document = yaml.load(path.read_bytes(), _StringLoader)
    if not isinstance(document, dict):
        return {}
    return {name.rpartition("ros__parameters.")[2]: value for name, value in _iterate_leaves(document)}


def _iterate_leaves(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        if isinstance(value, dict) and value:
            yield from _iterate_leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _get_camera_names(settings: Mapping[str, Any]) -> tuple[str, ...]:
    names = [name.split(".")[1] for name in settings if name.startswith("cameras.")]
    if not names and "cameras" not in settings:
        return (_DEFAULT_CAMERA,)
    return tuple(dict.fromkeys(names))


def _to_absolute_path(path: str) -> str:
    return str(Path(path).expanduser().resolve())
