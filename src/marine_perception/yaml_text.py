"""Loads YAML files of other tools, whose scalars must not be interpreted."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import BaseConstructor

from marine_perception.errors import InputError


class _LastKeyWinsConstructor(BaseConstructor):
    """Keeps the last value of a duplicate key, as PyYAML, and so the tools that write these files, do."""

    def check_mapping_key(self, node: Any, key_node: Any, mapping: Any, key: Any, value: Any) -> bool:
        return True


def load_yaml_as_text(path: Path) -> Any:
    """Return the document with every scalar as a string, so that `no` is not False. Raise InputError if invalid."""
    yaml = YAML(typ="base", pure=True)
    yaml.Constructor = _LastKeyWinsConstructor
    try:
        return yaml.load(path.read_bytes())
    except YAMLError as error:
        raise InputError(f"{path}: not valid YAML ({error})") from error
