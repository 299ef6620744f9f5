"""All parameters, in groups. One YAML file serves `run --config` and the launch argument `params_file`."""

import os
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.reader import ReaderError

from marine_perception.config.io_parameters import InputParameters, OutputParameters
from marine_perception.config.ros_parameters import RosParameters
from marine_perception.config.validation_messages import format_validation_error
from marine_perception.errors import InputError
from marine_perception.geometry.parameters import CameraParameters
from marine_perception.navigation.parameters import InsParameters, NmeaParameters, TargetOutputParameters
from marine_perception.parameters import Parameters
from marine_perception.tracking.parameters import FusionParameters
from marine_perception.vision.parameters import VisionParameters

DEFAULT_CAMERA = "camera"
MAX_CONFIG_BYTES = 1 << 20
MAX_CAMERAS = 16

_MAX_SETTING_COUNT = 10_000
_MAX_NESTING_DEPTH = 8  # bounds the expansion of recursive YAML anchors
_MAX_REPORTED_ERROR_COUNT = 5
_VISION_SUBGROUPS = ("vision.visibility", "vision.image_tracker")
_NODE_SETTINGS = ("use_sim_time", "params_file", "autostart", "start_type_description_service")  # in `ros2 param dump`
_PATH_SETTINGS = ("vision.models_directory", "vision.detector_onnx", "vision.own_hull_mask", "fusion.manoeuvre_model")


class Config(Parameters):
    """The validated, immutable values of all parameters."""

    cameras: dict[str, CameraParameters] = Field(
        default_factory=lambda: {DEFAULT_CAMERA: CameraParameters()},
        max_length=MAX_CAMERAS,
        description="One entry for each camera. Its name is the prefix of its topics: `NAME/image_raw`.",
    )
    vision: VisionParameters = Field(default_factory=VisionParameters, description="The networks.")
    fusion: FusionParameters = Field(default_factory=FusionParameters, description="Own ship, tracking and alarms.")
    ins: InsParameters = Field(default_factory=InsParameters, description="Imu and Odometry messages, and TF.")
    nmea: NmeaParameters = Field(default_factory=NmeaParameters, description="NMEA 0183 and AIS input.")
    nmea_out: TargetOutputParameters = Field(
        default_factory=TargetOutputParameters, description="TTM and TLL sentences for a chart plotter."
    )
    inputs: InputParameters = Field(default_factory=InputParameters, description="How files and images are read.")
    outputs: OutputParameters = Field(default_factory=OutputParameters, description="The files that `run` writes.")
    ros: RosParameters = Field(default_factory=RosParameters, description="The live nodes.")

    def get_vision_parameters(self, camera: str) -> VisionParameters:
        """Return `vision`, with `{camera}` in `own_hull_mask` replaced by the name `camera`."""
        return self.vision.model_copy(update={"own_hull_mask": self.vision.own_hull_mask.replace("{camera}", camera)})

    def get_settings(self) -> dict[str, Any]:
        """Return every value by its dotted name, such as `vision.min_score`."""
        return dict(_flatten_tree(self.model_dump()))

    def with_settings(self, settings: Mapping[str, Any], origin: str = "parameters") -> "Config":
        """Return a copy with the dotted names in `settings` set. Raise InputError, prefixed by `origin`, if invalid."""
        return _build_config({**dict(_flatten_tree(self.model_dump(exclude_unset=True))), **settings}, origin)


def load_config(path: Path | str | None = None) -> Config:
    """Return the defaults, overridden by the YAML file at `path`, in which paths are relative to its directory."""
    if not path:
        return Config()
    path = Path(path)
    settings: dict[str, Any] = {}
    for index, (name, value) in enumerate(_flatten_tree(_read_parameter_file(path))):
        if index > _MAX_SETTING_COUNT:
            raise InputError(f"{path}: over {_MAX_SETTING_COUNT} parameters")
        name = name.rpartition("ros__parameters.")[2]  # a ROS 2 parameter file's wrapper
        if settings.setdefault(name, value) is not value and settings[name] != value:
            raise InputError(f"{path}: {name} is set twice")
    for name in _NODE_SETTINGS:
        settings.pop(name, None)
    video_start = settings.get("inputs.video_start")
    if isinstance(video_start, datetime):
        settings["inputs.video_start"] = video_start.replace(tzinfo=video_start.tzinfo or timezone.utc).timestamp()
    for name in _PATH_SETTINGS:
        if isinstance(settings.get(name), str) and settings[name]:
            settings[name] = str(path.resolve().parent / os.path.expanduser(settings[name]))  # noqa: PTH111
    return _build_config(settings, str(path))


def _read_parameter_file(path: Path) -> dict[Any, Any]:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(f"{path}: a parameter file must be at most {MAX_CONFIG_BYTES >> 20} MB")
        # YAML 1.2: 045 is decimal, and a duplicate key is an error.
        document = YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ReaderError as error:
        raise InputError(f"{path}: not UTF-8 text, at position {error.position}; save it as UTF-8") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f", line {mark.line + 1}" if mark else ""
        cause = ", ".join(filter(None, (getattr(error, part, None) for part in ("context", "problem"))))
        hint = "; put a Windows path in single quotes" if "escape" in cause else ""
        raise InputError(f"{path}{location}: not valid YAML: {cause or error}{hint}") from None
    if not isinstance(document, dict | None):
        raise InputError(f"{path}: expected groups of parameters, such as `vision:`")
    return document or {}


def _flatten_tree(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and value and prefix.count(".") < _MAX_NESTING_DEPTH:
            yield from _flatten_tree(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _build_config(settings: Mapping[str, Any], origin: str) -> Config:
    tree: dict[str, Any] = {}
    for name, value in settings.items():
        *groups, leaf = name.split(".")
        node = tree
        for group in groups:
            node = node.setdefault(group, {})
            if not isinstance(node, dict):
                raise InputError(f"{origin}: {group} is a group of parameters, not a value")
        is_group = not groups or groups == ["cameras"] or name in _VISION_SUBGROUPS
        if is_group and value in (None, {}):  # a key with no entries under it
            node.setdefault(leaf, {})
        else:
            node[leaf] = value
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        known_names = [*Config.model_fields, *Config().get_settings()]
        messages = [format_validation_error(entry, known_names) for entry in error.errors()[:_MAX_REPORTED_ERROR_COUNT]]
        raise InputError(f"{origin}: {'; '.join(messages)}") from None
