"""Write docs/parameters.md from the parameters' declarations. With --check, fail if the page is out of date."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from marine_perception.config import Config

PAGE_PATH = Path(__file__).resolve().parents[1] / "docs" / "parameters.md"
INTRODUCTION = """\
# Parameters

One YAML file serves `marine-perception run --config FILE` and `ros2 launch ... params_file:=FILE`. Set only what
differs from the defaults:

```yaml
cameras:
  bow: {height_m: 2.1, pitch_deg: 3, horizontal_fov_deg: 90}
vision:
  min_score: 0.4
fusion:
  alarm_cpa_m: 100
```

- A name ends in its unit, and its value is a bare number. An unknown name, a value out of range or a duplicate key is
  rejected, and the error names it.
- Dotted names (`vision.min_score: 0.4`) and ROS 2's `ros__parameters` wrapper are also accepted.
- Paths under `vision` are relative to the file. In `vision.own_hull_mask`, `{camera}` stands for each camera's name.
- [Nodes](nodes.md) lists the parameters that can change at run time. [Getting started](getting-started.md#terms)
  defines Lookout, WSID, the horizon band and the ego mask.

`python scripts/write_parameters_page.py` writes this page from the declarations in the code.
"""
BOUND_SYMBOLS = {
    "minimum": "≥",
    "exclusiveMinimum": ">",
    "maximum": "≤",
    "exclusiveMaximum": "<",
    "multipleOf": "multiple of",
}


def format_allowed_values(schema: dict[str, Any]) -> str:
    schema = schema.get("anyOf", [schema])[0]
    if "items" in schema:
        return f"list of {format_allowed_values(schema['items'])}"
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if schema.get("pattern", "").startswith("^("):
        return ", ".join(f"`{value}`" for value in schema["pattern"].strip("^()$").split("|"))
    bounds = [f"{sign} {schema[key]:,.10g}" for key, sign in BOUND_SYMBOLS.items() if key in schema]
    return ", ".join([schema["type"], *bounds])


def generate_rows(group: dict[str, Any], definitions: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, schema in group["properties"].items():
        if "$ref" in schema:
            yield from generate_rows(definitions[schema["$ref"].rpartition("/")[2]], definitions, f"{prefix}{name}.")
        else:
            default = "unset" if schema["default"] is None else f"`{json.dumps(schema['default'])}`"
            yield f"| `{prefix}{name}` | {default} | {format_allowed_values(schema)} | {schema['description']} |"


def format_page() -> str:
    schema = Config.model_json_schema()
    lines = [INTRODUCTION]
    for name, field in schema["properties"].items():
        group = schema["$defs"][field.get("additionalProperties", field)["$ref"].rpartition("/")[2]]
        title = f"{name}.NAME" if "additionalProperties" in field else name
        description = " ".join(filter(None, (field["description"], name == "cameras" and group.get("description"))))
        lines += [f"## `{title}`\n", f"{description}\n", "| Name | Default | Allowed | Meaning |", "|---|---|---|---|"]
        lines += [*generate_rows(group, schema["$defs"]), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    if "--check" not in sys.argv:
        PAGE_PATH.write_text(format_page(), encoding="utf-8")
    elif PAGE_PATH.read_text(encoding="utf-8") != format_page():
        sys.exit(f"{PAGE_PATH.name} is out of date: run python scripts/{Path(__file__).name}")
