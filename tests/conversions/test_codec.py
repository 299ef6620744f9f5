import math
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from marine_perception.conversions import codec


def test_build_message_missing_source_attribute_raises():
    with pytest.raises(AttributeError, match="'z'"):
        codec.build_message("geometry_msgs/Point", SimpleNamespace(x=1.0, y=2.0))


def test_build_message_unknown_keyword_raises():
    with pytest.raises(TypeError, match="has no field height"):
        codec.build_message("geometry_msgs/Point", height=1.0)


def test_build_message_none_attribute_becomes_nan():
    assert math.isnan(codec.build_message("geometry_msgs/Point", SimpleNamespace(x=1.0, y=2.0, z=None)).z)


def test_message_to_dataclass_missing_message_field_raises():
    @dataclass
    class Position:
        x: float
        height: float = 0.0

    with pytest.raises(AttributeError, match="'height'"):
        codec.message_to_dataclass(Position, codec.build_message("geometry_msgs/Point", x=1.0))
