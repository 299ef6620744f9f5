import shutil

import av
import numpy as np
import pytest

from marine_perception.vision.results import FrameResult
from marine_perception.visualization.report import RunMetadata
from marine_perception.visualization.video import VideoWriter
from marine_perception.visualization.writer import VisualizationWriter


def read_frames(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="bgr24")) for frame in container.decode(video=0)]


def create_solid_frame(color, width=65, height=49):
    return np.full((height, width, 3), color, np.uint8)


def test_video_with_gaps_time_jumps_and_resizing_keeps_color_and_timing(tmp_path):
    video = VideoWriter(tmp_path / "video.mp4", 65, 49)
    for stamp, width in ((100.0, 65), (100.1, 65), (100.4, 200), (500.0, 65), (3.0, 30)):
        video.write_frame(create_solid_frame((30, 60, 220), width), stamp)
    video.close()
    frames = read_frames(tmp_path / "video.mp4")
    assert [time for time, _ in frames] == pytest.approx([0, 0.1, 0.4, 1.4, 2.4], abs=2e-3)
    for _, image in frames:
        assert image[25, 33] == pytest.approx((30, 60, 220), abs=8)


def test_video_never_closed_loses_at_most_two_seconds(tmp_path):
    video = VideoWriter(tmp_path / "video.mp4", 64, 48)
    for index in range(75):
        video.write_frame(create_solid_frame(3 * index), index / 10)
    shutil.copy(tmp_path / "video.mp4", tmp_path / "interrupted.mp4")
    video.close()
    assert len(read_frames(tmp_path / "interrupted.mp4")) >= 55


def test_mosaic_timed_out_camera_is_black(tmp_path):
    writer = VisualizationWriter(tmp_path, ["port", "starboard"])
    for index in range(8):
        for camera in ["port", "starboard"] if index < 3 else ["port"]:
            writer.add_frame(camera, create_solid_frame(200, 160, 90), FrameResult(index / 2, 160, 90), None)
    writer.close(RunMetadata("two"))
    frames = [image for _, image in read_frames(tmp_path / "annotated.mp4")]
    assert len(frames) == 8
    assert frames[2][270, [480, 1440], 0] == pytest.approx([200, 200], abs=8)
    assert frames[-1][270, [480, 1440], 0] == pytest.approx([200, 0], abs=8)
