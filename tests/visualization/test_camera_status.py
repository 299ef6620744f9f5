from dataclasses import replace

import pytest

from marine_perception.fusion.results import Sight
from marine_perception.vision.results import FrameResult, Visibility, VisibilityCondition
from marine_perception.visualization.camera_status import COMMAND_LINE_HINTS, Severity, get_camera_status

RESULT = FrameResult(0.0, 640, 360, Visibility(VisibilityCondition.CLEAR, 0.1), (), (), horizon=(180.0, 180.0))


@pytest.mark.parametrize(
    ("camera_parameters", "expected_flags"),
    [
        ({}, ["--fov", "--height"]),
        ({"horizontal_fov_deg": 60}, ["--height"]),
        ({"horizontal_fov_deg": 60, "height_m": 2}, []),
    ],
)
def test_camera_status_hint_names_only_missing_flags(camera_parameters, expected_flags, fuse_frame):
    status = get_camera_status("camera", RESULT, fuse_frame(RESULT, **camera_parameters), COMMAND_LINE_HINTS)
    assert status.severity is None
    assert status.hint
    assert [word for word in status.hint.split() if word.startswith("--")] == expected_flags


def test_camera_status_coverage_alone_gives_same_hint(fuse_frame):
    fusion_result = fuse_frame(RESULT)
    expected = get_camera_status("camera", RESULT, fusion_result, COMMAND_LINE_HINTS)
    assert get_camera_status("camera", RESULT, replace(fusion_result, health=()), COMMAND_LINE_HINTS) == expected


@pytest.mark.parametrize(
    ("sight", "cause", "expected_severity"),
    [
        (Sight.CLEAR, "ok", None),
        (Sight.DEGRADED, "no_scene", Severity.DEGRADED),
        (Sight.BLIND, "hazy", Severity.UNRELIABLE),
        (Sight.BLIND, "dark", Severity.UNRELIABLE),
        (Sight.BLIND, "no_pose", Severity.UNRELIABLE),
        (Sight.BLIND, "no_detections", Severity.BLIND),
        (Sight.BLIND, "unknown_cause", Severity.BLIND),
    ],
)
def test_camera_status_severity_follows_coverage(sight, cause, expected_severity, create_fusion_result):
    status = get_camera_status("camera", RESULT, create_fusion_result(0, sight=sight, cause=cause), COMMAND_LINE_HINTS)
    assert status.severity is expected_severity
    assert ("BLIND" in status.warning) == (expected_severity is Severity.BLIND)
