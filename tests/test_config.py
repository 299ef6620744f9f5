import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marine_perception.config import Config, load_config
from marine_perception.errors import InputError


@pytest.fixture
def load_text(tmp_path):
    def load_text(text):
        (tmp_path / "boat.yaml").write_text(text, encoding="utf-8")
        return load_config(tmp_path / "boat.yaml")

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        "cameras:\n  bow: {height_m: 45}\nvision:\n  min_score: 0.5\n",
        "\ufeffcameras.bow.height_m: 045\r\nvision.min_score: 5e-1\r\nfusion:\r\n",
        "/**:\n  ros__parameters:\n    use_sim_time: true\n"
        "    cameras: {bow: {height_m: '45'}}\n    vision.min_score: .5",
    ],
)
def test_load_config_equivalent_yaml_gives_same_config(load_text, text):
    assert load_text(text) == Config.model_validate(
        {"cameras": {"bow": {"height_m": 45}}, "vision": {"min_score": 0.5}}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vision: {min_scor: 0.5}", r"unknown parameter vision.min_scor \(did you mean vision.min_score\?\)"),
        ("min_score: 0.5", "did you mean vision.min_score"),
        ("camera: {height_m: 2}", "did you mean cameras"),
        ("cameras: {height_m: 2}", r"cameras.NAME.height_m"),
        ("cameras: {bow: {height_ft: 6}}", "did you mean cameras.bow.height_m"),
        ("cameras: {bow: {height_m: 6 ft}}", "cameras.bow.height_m is '6 ft'.* without a unit"),
        ("cameras: {bow: {horizontal_fov_deg: 0.9}}", "horizontal_fov_deg is '0.9'"),
        ("vision: {min_score: 50}", "vision.min_score is '50'.* less than or equal to 1"),
        ("vision: {min_score: .nan}", "vision.min_score"),
        ("vision: {min_score: 0.5}\nvision: {int8: false}", "line 2.*duplicate"),
        ("vision:\n\tmin_score: 0.5", "line 2"),
        ("vision:\n  min_score: 0,4", "no comma"),
        ("vision:\n  min_score:0.4", "space after each colon"),
        ("nmea: {sources: 'udp://:10110'}", "square brackets"),
        ('vision: {own_hull_mask: "C:\\masks"}', "single quotes"),
        ("vision:\n---\nfusion:", "single document"),
        ("- vision", "expected groups"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: &a {b: *a, c: *a, d: *a, e: *a}", "over 10000 parameters"),
    ],
)
def test_load_config_invalid_yaml_error_names_cause(load_text, text, message):
    with pytest.raises(InputError, match=f"boat.yaml.*{message}"):
        load_text(text)


def test_load_config_empty_file_gives_defaults(load_text):
    assert load_text("# nothing yet\n") == Config()


def test_load_config_missing_file_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_config(tmp_path / "absent.yaml")


def test_load_config_non_utf8_file_error_names_encoding(tmp_path):
    (tmp_path / "boat.yaml").write_text("# 45° lens", "cp1252")
    with pytest.raises(InputError, match="save it as UTF-8"):
        load_config(tmp_path / "boat.yaml")


@pytest.mark.parametrize("start", ["2023-11-14 22:13:20", "2023-11-14T23:13:20+01:00"])
def test_load_config_video_start_date_gives_unix_time(load_text, start):
    assert load_text(f"inputs:\n  video_start: {start}").inputs.video_start == 1_700_000_000


def test_load_config_empty_subgroup_gives_defaults(load_text):
    assert load_text("vision:\n  visibility:\n  image_tracker:") == Config()


def test_load_config_mask_path_is_relative_to_file_with_camera_substituted(load_text, tmp_path):
    config = load_text("vision: {own_hull_mask: 'masks/{camera}.png'}")
    assert config.get_vision_parameters("bow").own_hull_mask == str(tmp_path / "masks/bow.png")


def test_with_settings_round_trip_preserves_other_values(load_text):
    config = load_text("cameras: {bow: , stern: {height_m: 180}}")
    assert Config().with_settings(config.get_settings()) == config
    assert list(config.with_settings({"vision.min_score": 0.1}).cameras) == ["bow", "stern"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from([*Config().get_settings(), *Config.model_fields, "vision.min_score.x", "cameras.a"]),
    st.none() | st.floats() | st.integers() | st.text(max_size=3) | st.lists(st.integers(), max_size=2),
)
def test_with_settings_random_value_is_accepted_or_error_names_group(name, value):
    try:
        assert isinstance(Config().with_settings({name: value}), Config)
    except InputError as error:
        assert name.split(".")[0] in str(error)


def test_parameters_page_is_current_with_loadable_example(load_text):
    root = Path(__file__).parents[1]
    command = [sys.executable, root / "scripts/write_parameters_page.py", "--check"]
    assert subprocess.run(command, capture_output=True, text=True).stderr == ""
    example = (root / "docs/parameters.md").read_text(encoding="utf-8").split("```yaml")[1].split("```")[0]
    assert load_text(example).cameras["bow"].height_m == 2.1
