"""Conversion between dataclasses and ROS messages by field name, and CDR serialization.

ROS messages cannot represent None. It becomes NaN in a float, -1 in a signed integer, 0 in an unsigned integer, and an
empty string. A `message_type` is `sensor_msgs/Image`, `sensor_msgs/msg/Image`, or a name in PACKAGE such as `Track`.
"""

import dataclasses
import math
from collections.abc import Callable
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

PACKAGE = "marine_perception_msgs"
DEFINITIONS_DIRECTORY = Path(__file__).with_name("definitions")

Dataclass = TypeVar("Dataclass")
Converter = Callable[[Any], Any]


@cache
def load_typestore() -> Typestore:
    """Load the standard message types and those of PACKAGE. The types in use have the same layout since Humble."""
    typestore = get_typestore(Stores.ROS2_JAZZY)
    types = {}
    for path in DEFINITIONS_DIRECTORY.glob("*.msg"):
        types.update(get_types_from_msg(path.read_text(encoding="utf-8"), f"{PACKAGE}/msg/{path.stem}"))
    typestore.register(types)
    return typestore


def build_message(message_type: str, source: object = None, /, **fields: Any) -> Any:
    """Build a message from `fields`, and copy each remaining field from the attribute of `source` with that name.

    Without a `source`, the remaining fields encode None. Raises TypeError for a keyword that is not a field of the
    message, and AttributeError for a field that neither `fields` nor `source` provides.
    """
    message_class, encoders = _get_message_encoders(message_type)
    if unknown_names := fields.keys() - encoders.keys():
        raise TypeError(f"{_qualify_type_name(message_type)} has no field {', '.join(sorted(unknown_names))}")
    if source is None:
        return message_class(*[encode(fields.get(name)) for name, encode in encoders.items()])
    return message_class(
        *[encode(fields[name] if name in fields else getattr(source, name)) for name, encode in encoders.items()]
    )


def message_to_dataclass(dataclass_type: type[Dataclass], message: Any, /, **fields: Any) -> Dataclass:
    """Build a `dataclass_type` from `fields`, and copy each remaining field from `message`.

    Raises AttributeError for a field that neither provides, even if the dataclass has a default for it.
    """
    for name, decode in _get_dataclass_decoders(dataclass_type):  # type: ignore[arg-type]
        if name not in fields:
            fields[name] = decode(getattr(message, name))
    return dataclass_type(**fields)


def serialize_message(message: Any) -> bytes:
    """Serialize a `message` from `build_message` to CDR."""
    return bytes(load_typestore().serialize_cdr(message, message.__msgtype__))


def deserialize_message(data: bytes, message_type: str) -> Any:
    """Deserialize the CDR bytes `data`. Array fields are views of `data`, so an image is not copied."""
    return load_typestore().deserialize_cdr(memoryview(data), _qualify_type_name(message_type))


def to_time_message(stamp: float) -> Any:
    """Convert `stamp` (s) to a builtin_interfaces/Time. Rounds to microseconds, the precision of a float Unix time."""
    seconds, microseconds = divmod(round(max(stamp, 0.0) * 1e6), 1_000_000)
    return build_message("builtin_interfaces/Time", sec=seconds, nanosec=microseconds * 1000)


def time_to_seconds(time: Any) -> float:
    """Convert the builtin_interfaces/Time `time` to seconds."""
    return float(time.sec + time.nanosec * 1e-9)


def build_header(stamp: float, frame_id: str = "") -> Any:
    """Build a std_msgs/Header from `stamp`, in seconds, and `frame_id`."""
    return build_message("std_msgs/Header", stamp=to_time_message(stamp), frame_id=frame_id)


def _qualify_type_name(message_type: str) -> str:
    """Return `message_type` in the form PACKAGE/msg/NAME."""
    package, *_, name = message_type.split("/") if "/" in message_type else (PACKAGE, message_type)
    return f"{package}/msg/{name}"


@cache
def _get_message_encoders(message_type: str) -> tuple[type, dict[str, Converter]]:
    """Return the class of `message_type`, and an encoder for each field, in field order."""
    typestore = load_typestore()
    type_name = _qualify_type_name(message_type)
    _, field_definitions = typestore.fielddefs[type_name]
    encoders = {name: _build_field_encoder(*definition) for name, definition in field_definitions}
    return typestore.types[type_name], encoders


def _build_field_encoder(node_type: Nodetype, definition: Any) -> Converter:
    """Build the encoder of a field that rosbags describes by `node_type` and `definition`."""
    if node_type == Nodetype.NAME:
        return _build_nested_encoder(definition)
    if node_type == Nodetype.BASE:
        return _build_scalar_encoder(definition[0])
    (item_node_type, item_definition), length = definition
    if item_node_type == Nodetype.BASE and item_definition[0] != "string":
        dtype = np.dtype(item_definition[0])
        default_array = np.zeros(length if node_type == Nodetype.ARRAY else 0, dtype)
        return lambda values: default_array if values is None else np.ascontiguousarray(values, dtype).reshape(-1)
    encode_item = _build_field_encoder(item_node_type, item_definition)
    return lambda values: [encode_item(value) for value in values or ()]


def _build_nested_encoder(message_type: str) -> Converter:
    default_message = build_message(message_type)

    def encode_nested(value: Any) -> Any:
        if value is None:
            return default_message
        return value if hasattr(value, "__msgtype__") else build_message(message_type, value)

    return encode_nested


def _build_scalar_encoder(type_name: str) -> Converter:
    if type_name == "string":
        return _encode_string
    if type_name == "bool":
        return bool
    if type_name.startswith("float"):
        return lambda value: math.nan if value is None else value
    null_value = -1 if type_name.startswith("int") else 0
    return lambda value: null_value if value is None else int(value)


def _encode_string(value: str | Enum | None) -> Any:
    if value is None:
        return ""
    return value.value if isinstance(value, Enum) else value


@cache
def _get_dataclass_decoders(dataclass_type: Any) -> list[tuple[str, Converter]]:
    type_hints = get_type_hints(dataclass_type)
    return [(field.name, _build_field_decoder(type_hints[field.name])) for field in dataclasses.fields(dataclass_type)]


def _build_field_decoder(type_hint: Any) -> Converter:
    if type(None) not in get_args(type_hint):
        return type_hint
    value_type = get_args(type_hint)[0]
    return lambda value: None if _is_null_value(value) else value_type(value)


def _is_null_value(value: Any) -> bool:
    return not math.isfinite(value) if isinstance(value, float) else value in ("", -1)
