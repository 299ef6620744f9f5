import json
import math

import pytest
from typer.testing import CliRunner

from marine_perception import Config, InputError, offline
from marine_perception.cli.app import build_app
from marine_perception.cli.camera_options import apply_camera_options

NOON_S = 1_717_243_200.0  # 2024-06-01T12:00:00Z


def test_run_camera_options_override_parameter_file(tmp_path, monkeypatch):
    def raise_config(inputs, output_directory, config, **options):
        raise RuntimeError(config)

    monkeypatch.setattr(offline, "run", raise_config)
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    config_path = tmp_path / "boat.yaml"
    config_path.write_text(json.dumps({"cameras": {"bow": {"height_m": 9, "pitch_deg": 2}, "stern": None}}))
    options = ["--fov", "65", "--height", "2.5", "--start-time", "2024-06-01T12:00:00Z", "--config", str(config_path)]

    result = CliRunner().invoke(build_app(), ["run", "video.mp4", "--out", str(tmp_path / "out"), *options])

    (config,) = result.exception.args
    cameras = {name: (one.horizontal_fov_deg, one.height_m, one.pitch_deg) for name, one in config.cameras.items()}
    assert cameras == {"bow": (65, 2.5, 2), "stern": (65, 2.5, 0)}
    assert config.inputs.video_start == NOON_S


def test_camera_options_absent_leave_config_unchanged():
    assert apply_camera_options(Config(), None, None, None).model_fields_set == set()


def test_height_with_raised_origin_is_measured_from_water():
    config = Config().with_settings({"fusion.origin_height_m": 1.0})
    assert apply_camera_options(config, None, 3.0).cameras["camera"].height_m == 2.0


@pytest.mark.parametrize("fov_deg", [0, -60, 170, math.nan])
def test_fov_out_of_range_names_option(fov_deg):
    with pytest.raises(InputError, match=r"^--fov .*horizontal_fov_deg"):
        apply_camera_options(Config(), fov_deg, None)


@pytest.mark.parametrize("height_m", [0, -2, 501, math.inf])
def test_height_out_of_range_names_option(height_m):
    with pytest.raises(InputError, match=r"^--height .*height_m"):
        apply_camera_options(Config(), None, height_m)


def test_fov_with_calibrated_focal_length_is_rejected():
    config = Config().with_settings({"cameras.bow.fx_px": 900})
    with pytest.raises(InputError, match=r"conflicts with cameras\.bow\.fx_px = 900"):
        apply_camera_options(config, 60, None)


@pytest.mark.parametrize(
    "text", ["2024-06-01T12:00:00Z", "2024-06-01 12:00:00", "2024-06-01T14:00+02:00", "20240601_120000", "1717243200"]
)
def test_start_time_supported_format_gives_unix_time(text):
    assert apply_camera_options(Config(), None, None, text).inputs.video_start == NOON_S


@pytest.mark.parametrize(
    "text", ["noon", "", "-5", "12:00:00", "2024-06-01", "01/06/2024 12:00", "2024-13-01 12:00:00"]
)
def test_start_time_incomplete_or_ambiguous_is_rejected(text):
    with pytest.raises(InputError, match=r"^--start-time"):
        apply_camera_options(Config(), None, None, text)
