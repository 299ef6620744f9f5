import pytest

from marine_perception.errors import InputError
from marine_perception.yaml_text import load_yaml_as_text


@pytest.mark.parametrize(
    ("text", "expected_names"), [("names: [no, 007, 1e3]", ["no", "007", "1e3"]), ("names: [a]\nnames: [b]", ["b"])]
)
def test_load_yaml_as_text_valid_file_keeps_scalars_as_written(text, expected_names, tmp_path):
    (tmp_path / "data.yaml").write_text(text)
    assert load_yaml_as_text(tmp_path / "data.yaml") == {"names": expected_names}


def test_load_yaml_as_text_invalid_file_raises_input_error(tmp_path):
    (tmp_path / "data.yaml").write_text("names: [a")
    with pytest.raises(InputError, match=r"data\.yaml: not valid YAML"):
        load_yaml_as_text(tmp_path / "data.yaml")
