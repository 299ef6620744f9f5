"""Turns pydantic's validation errors into messages that name the parameter, its value and the fix."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

from marine_perception.geometry.parameters import CameraParameters

_MAX_VALUE_LENGTH = 60  # characters of a value in a message


def format_validation_error(error: Any, known_names: Sequence[str]) -> str:
    """Describe one entry of `ValidationError.errors()`. `known_names` are the dotted names to suggest for a typo."""
    location = error["loc"]
    name = ".".join(map(str, location))
    if error["type"] == "extra_forbidden":
        suggestion = _suggest_name(location, known_names)
        return f"unknown parameter {name}" + (f" (did you mean {suggestion}?)" if suggestion else "")
    if len(location) == 2 and location[0] == "cameras" and location[1] in CameraParameters.model_fields:
        return f"{name} must be under a camera's name: cameras.NAME.{location[1]}"
    value = error["input"]
    subject = f"{name} is {str(value)[:_MAX_VALUE_LENGTH]!r}" if isinstance(value, str | int | float) else name
    if error["type"] in ("model_type", "dict_type"):
        return f"{subject}: expected `name: value` lines under it, with a space after each colon"
    if error["type"] == "tuple_type":
        return f"{subject}: expected a list, in square brackets"
    hint = ""
    if error["type"] == "float_parsing":
        has_unit = re.search(r"[^\d\s,.\u2212-]", str(value))
        hint = ", without a unit: the name gives it" if has_unit else ", such as -1500.5, with no comma or space"
    message = error["msg"].removeprefix("Value error, ").replace(", unable to parse string as a number", "")
    return f"{subject}: {message[0].lower()}{message[1:]}{hint}"


def _suggest_name(location: tuple[Any, ...], known_names: Sequence[str]) -> str | None:
    if location[0] == "cameras":
        known_names = [re.sub(r"(?<=^cameras\.)[^.]+", lambda _: str(location[1]), name) for name in known_names]
    group = ".".join(map(str, location[:-1]))
    # If two groups have a parameter of the same name, the one in the user's group sorts last and is kept.
    sorted_names = sorted(known_names, key=lambda name: name.startswith(group))
    names_by_leaf = {name.rpartition(".")[2]: name for name in sorted_names}
    matches = difflib.get_close_matches(str(location[-1]).lower(), names_by_leaf, n=1)
    return names_by_leaf[matches[0]] if matches else None
