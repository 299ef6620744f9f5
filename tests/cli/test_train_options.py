import pytest

from marine_perception.cli.train import _parse_assignments
from marine_perception.errors import InputError


@pytest.mark.parametrize(
    ("text", "expected_value"),
    [("false", False), ("off", False), ("Yes", True), ("n", "n"), ("0.5", 0.5), ("1e-3", 0.001), ("[1, 2]", [1, 2])],
)
def test_parse_assignments_yaml_value_has_expected_type(text, expected_value):
    value = _parse_assignments("--option", [f"name={text}"])["name"]
    assert (value, type(value)) == (expected_value, type(expected_value))


@pytest.mark.parametrize("assignment", ["name", "name=[1"])
def test_parse_assignments_malformed_argument_names_flag(assignment):
    with pytest.raises(InputError, match=r"^--option name"):
        _parse_assignments("--option", [assignment])
