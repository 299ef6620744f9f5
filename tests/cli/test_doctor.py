import importlib.util

import pytest
from typer.testing import CliRunner

from marine_perception.cli.app import build_app
from marine_perception.cli.checks import system_checks
from marine_perception.cli.checks.bag_checks import check_bag
from marine_perception.config import Config
from marine_perception.fusion.diagnostics import DiagnosticLevel
from marine_perception.io.readers.bag import Bag
from marine_perception.simulation.bag import SimulatedSensors, write_bag
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import Rig


def write_simulated_bag(path, **rig_options):
    write_bag(
        path,
        SimulatedSensors(create_encounter_scenario(has_fog=False), Rig.from_image_size(160, 90, 5, **rig_options)),
        3,
    )
    return path


def get_failed_checks(path, settings=None):
    with Bag(path) as bag:
        return [
            result
            for result in check_bag(bag, Config().with_settings(settings or {}))
            if result.level != DiagnosticLevel.OK
        ]


def test_check_dds_small_kernel_buffer_suggests_fix_without_changing_it(tmp_path):
    limit_path = tmp_path / "rmem_max"
    limit_path.write_text("212992\n")
    result = next(system_checks.check_dds(6_000_000, limit_path))
    assert (
        result.level == DiagnosticLevel.WARNING
        and "208 KiB" in result.message
        and "rmem_max=16777216" in result.suggested_fix
    )
    assert limit_path.read_text() == "212992\n"
    limit_path.write_text("16777216\n")
    assert not any("receive buffer" in result.message for result in system_checks.check_dds(6_000_000, limit_path))


@pytest.mark.skipif(importlib.util.find_spec("tensorrt") is not None, reason="TensorRT is installed")
def test_check_gpu_without_tensorrt_suggests_fix(monkeypatch):
    monkeypatch.setattr(system_checks, "has_nvidia_device", lambda: True)
    (result,) = system_checks.check_gpu()
    assert result.level == DiagnosticLevel.WARNING and "python3-libnvinfer" in result.suggested_fix


def test_doctor_valid_bag_passes_without_writing_files(tmp_path, monkeypatch):
    bag = write_simulated_bag(tmp_path / "bag")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.is_file()}
    cli_result = CliRunner().invoke(build_app(), ["doctor", str(bag)])
    assert (
        cli_result.exit_code == 0
        and "lookout passes its self-test" in cli_result.output
        and "/ins/imu: 50.0 Hz" in cli_result.output
    )
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.is_file()} == modification_times
    assert not get_failed_checks(bag)
    assert "height_m" in get_failed_checks(bag, {"ins.base_frame": "hull"})[0].suggested_fix


def test_check_bag_camera_clock_offset_is_measured(tmp_path):
    bag = write_simulated_bag(tmp_path / "bag", time_offset_s=37)
    (result,) = get_failed_checks(bag)
    assert "37.030 s before" in result.message and "time_offset_s" in result.suggested_fix
    assert not get_failed_checks(bag, {"cameras.camera.time_offset_s": 37})


def test_doctor_missing_models_exits_with_error(tmp_path):
    (tmp_path / "boat.yaml").write_text("vision: {models_directory: nowhere}")
    cli_result = CliRunner().invoke(build_app(), ["doctor", "--config", str(tmp_path / "boat.yaml")])
    assert cli_result.exit_code == 1 and "ERROR   models" in cli_result.output and "nowhere" in cli_result.output
