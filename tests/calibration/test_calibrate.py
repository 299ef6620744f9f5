from dataclasses import replace

import cv2
import pytest
from typer.testing import CliRunner

from marine_perception.cli.app import build_app
from marine_perception.cli.calibrate import execute_calibrate
from marine_perception.cli.simulate import execute_simulate
from marine_perception.config import load_config
from marine_perception.errors import InputError
from marine_perception.simulation.bag import SimulatedSensors, write_bag
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import Rig


def test_calibrate_with_lens_distortion_recovers_mount_and_time_offset(tmp_path):
    rig = Rig.from_image_size(rate_hz=2, mount_error_deg=(1.5, -2.0, 2.0), time_offset_s=0.25)
    distorted_intrinsics = replace(rig.intrinsics, distortion=(-0.25, 0.06, 0.0, 0.0, 0.0))
    write_bag(
        tmp_path / "bag",
        SimulatedSensors(create_encounter_scenario(), replace(rig, intrinsics=distorted_intrinsics)),
        34,
    )
    (tmp_path / "initial.yaml").write_text("fusion: {alarm_cpa_m: 80}\ncameras: {camera: {time_offset_s: 0.1}}")
    arguments = [
        "calibrate",
        str(tmp_path / "bag"),
        "--out",
        str(tmp_path / "out"),
        "--config",
        str(tmp_path / "initial.yaml"),
    ]
    output = CliRunner().invoke(build_app(), arguments, catch_exceptions=False).output

    config = load_config(tmp_path / "out/config.yaml")
    camera = config.cameras["camera"]
    assert (camera.roll_deg, camera.pitch_deg) == pytest.approx((1.5, 1.0), abs=0.1), output
    assert camera.yaw_deg == pytest.approx(2.0, abs=0.3), output
    assert camera.time_offset_s == pytest.approx(0.25, abs=0.02), output
    assert (camera.forward_m, camera.height_m, config.fusion.alarm_cpa_m) == (2, 6, 80)
    assert cv2.imread(str(tmp_path / "out/camera/before_and_after.jpg")).shape == (1440, 1280, 3)
    assert not (tmp_path / "out/camera/own_hull.png").exists()


@pytest.mark.parametrize(("duration", "expected_message"), [(2, "attitude"), (6, "no parameter file")])
def test_calibrate_short_bag_raises_without_writing_config(tmp_path, duration, expected_message):
    execute_simulate(tmp_path / "bag", duration_s=duration, size="320x180", rate_hz=2, vessel_count=0)
    with pytest.raises(InputError, match=expected_message):
        execute_calibrate(tmp_path / "bag", tmp_path / "out")
    assert not (tmp_path / "out/config.yaml").exists()
