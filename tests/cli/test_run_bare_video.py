"""What `run` prints and writes for a video without a parameter file. The vision results are given, not computed."""

import json
import signal

import numpy as np
import pytest
from typer.testing import CliRunner

from marine_perception import Pipeline
from marine_perception.cli.app import build_app
from marine_perception.config import Config
from marine_perception.vision.results import Detection, FrameResult, Visibility, VisibilityCondition
from marine_perception.visualization.video import VideoWriter

WIDTH = 320
HEIGHT = 180
IMAGE = np.full((HEIGHT, WIDTH, 3), 100, np.uint8)
# With a field of view of 90°, these are 26.57° to port, dead ahead and 26.57° to starboard.
DETECTIONS = (
    Detection("ship", 0.9, (70, 85, 20, 10), track_id=1),
    Detection("buoy", 0.9, (150, 85, 20, 10), track_id=2),
    Detection("ship", 0.3, (230, 85, 20, 10)),
)


class FixedVision:
    """Replaces VisionPipeline, and returns DETECTIONS for every frame."""

    fallbacks = ()

    def __init__(self):
        self.backends = {}

    def reset(self):
        pass

    def prefetch_frame(self, image):
        pass

    def process_frame(self, image, stamp, horizon, **options):
        return FrameResult(stamp, WIDTH, HEIGHT, Visibility(VisibilityCondition.CLEAR, 0.0), DETECTIONS)


@pytest.fixture(autouse=True)
def use_fixed_vision(monkeypatch):
    monkeypatch.setattr(Pipeline, "vision", lambda self, camera: FixedVision())
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)


def run_video(directory, *options):
    """Return what `run` prints for a video of 5 frames, and the bearings in its last frame."""
    video = VideoWriter(directory / "video.mp4", WIDTH, HEIGHT)
    for index in range(5):
        video.write_frame(IMAGE, index / 2)
    video.close()
    arguments = ["run", str(directory / "video.mp4"), "--out", str(directory / "results"), "--no-pictures", *options]
    result = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
    last_row = json.loads((directory / "results" / "frames.jsonl").read_text().splitlines()[-1])
    return result.output, [detection["relative_bearing_deg"] for detection in last_row["detections"]]


def test_run_bare_video_counts_objects_and_names_flags(tmp_path):
    output, bearings_deg = run_video(tmp_path)
    assert "5 frames and 2 tracked objects" in output
    assert "--fov adds bearing" in output
    assert "--height adds range" in output
    assert "of the time" not in output
    assert bearings_deg == [None, None, None]


def test_run_with_fov_writes_relative_bearings(tmp_path):
    output, bearings_deg = run_video(tmp_path, "--fov", "90")
    assert bearings_deg == pytest.approx([333.43, 0, 26.57], abs=0.01)
    assert "--fov" not in output
    assert "--height adds range" in output


def test_pipeline_relative_bearing_includes_mount_yaw():
    settings = {"horizontal_fov_deg": 90, "height_m": 2, "yaw_deg": 90}  # looking to port
    config = Config().with_settings({f"cameras.camera.{name}": value for name, value in settings.items()}, "test")
    detections = Pipeline(config).add_image(IMAGE, 0.0).detections
    assert [detection.relative_bearing_deg for detection in detections] == pytest.approx(
        [243.43, 270, 296.57], abs=0.01
    )
