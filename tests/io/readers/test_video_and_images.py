import socket

import av
import cv2
import numpy as np
import pytest

from marine_perception.errors import InputError
from marine_perception.io.events import Frame


def write_image(path, gray_level=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", np.full((8, 8, 3), gray_level, np.uint8))[1])
    return path


def write_video(path, times_ms=range(0, 500, 100), rotation=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=1000, width=64, height=32)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, time_ms in enumerate(times_ms):
            pixels = np.random.default_rng(index).integers(0, 60, (32, 64, 3), np.uint8)
            pixels[:, :16] = (0, 0, 255)
            frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
            frame.pts = time_ms
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def test_read_directory_of_images_uses_natural_order_and_fps(read_inputs, tmp_path):
    for name in ("f10.PNG", "f9 é.jpg", "deeper/f1.png", ".hidden.png"):
        write_image(tmp_path / name)
    (tmp_path / "bad.jpg").write_bytes(b"\xff\xd8\xff nothing more")
    (tmp_path / "readme.txt").write_text("Taken in June")
    frames, warnings = read_inputs(tmp_path)
    assert [(frame.source, frame.camera) for frame in frames] == [(name, None) for name in ("f9 é.jpg", "f10.PNG")]
    assert "bad.jpg: skipped 1" in warnings
    assert "deeper is ignored" in warnings
    frames, _ = read_inputs(tmp_path, fps=4)
    assert [(frame.stamp, frame.camera) for frame in frames] == [(0.25, "camera"), (0.5, "camera")]


def test_read_images_with_same_filename_have_distinct_sources(read_inputs, tmp_path):
    paths = [write_image(tmp_path / directory / "1.png") for directory in "ab"]
    assert [frame.source for frame in read_inputs(tmp_path)[0]] == ["a/1.png", "b/1.png"]
    assert [frame.source for frame in read_inputs(*paths)[0]] == list(map(str, paths))


def test_read_video_variable_frame_rate_preserves_stamps_and_colors(read_inputs, tmp_path):
    frames, warnings = read_inputs(write_video(tmp_path / "a:b.mp4", [0, 100, 400]))
    assert [frame.stamp for frame in frames] == pytest.approx([0, 0.1, 0.4])
    assert np.abs(frames[0].image[16, 4] - np.array([0, 0, 255])).max() < 12
    assert "relative clock" in warnings


def test_read_video_rotation_metadata_is_applied(read_inputs, tmp_path):
    image = read_inputs(write_video(tmp_path / "a.mp4", rotation=-90))[0][
        0
    ].image  # clockwise, so the left edge is the top
    assert image.shape == (64, 32, 3)
    assert image[4, 16, 2] > 200


def test_read_videos_of_one_camera_are_concatenated_and_merged_with_log(read_inputs, tmp_path):
    (tmp_path / "ais.csv").write_text("time,mmsi,lat,lon\n1700000000.25,1,50,1")
    paths = [write_video(tmp_path / "a.mp4"), write_video(tmp_path / "b.mkv"), tmp_path / "ais.csv"]
    events, _ = read_inputs(*paths, inputs__video_start=1_700_000_000)
    names = [event.source if isinstance(event, Frame) else "ais" for event in events]
    assert names == ["a.mp4"] * 3 + ["ais"] + ["a.mp4"] * 2 + ["b.mkv"] * 5
    assert "set inputs.video_start" in read_inputs(*paths)[1]


def test_read_videos_named_after_cameras_are_interleaved(read_inputs, tmp_path):
    paths = [write_video(tmp_path / f"{name}_01.mp4", [0, 100]) for name in ("bow", "stern")]
    frames, _ = read_inputs(*paths, cameras__stern__time_offset_s=-0.05, cameras__bow__yaw_deg=0)
    assert [frame.camera for frame in frames] == ["stern", "bow", "stern", "bow"]


def test_read_video_truncated_file_yields_leading_frames(read_inputs, tmp_path):
    path = write_video(tmp_path / "a.avi", range(50))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    frames, warnings = read_inputs(path)
    assert 0 < len(frames) < 50
    assert "truncated" in warnings


def test_read_video_playlist_opens_no_connection(read_inputs, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "a.mp4").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n")
        with pytest.raises(InputError, match=r"a\.mp4"):
            read_inputs(tmp_path / "a.mp4")
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.mp4", b"\0\0\0\x18ftypmp42" + bytes(100), "not a readable video"),
        ("a.jpg", b"hello", "not a complete image"),
        ("a.bag", b"#ROSBAG V2.0\n", "no readable message"),
        ("a.txt", b"Dear diary\n" * 500, "not a ROS bag, video, image, NMEA log or AIS CSV"),
        ("a.log", b"", "empty"),
        ("a.log", None, "no such file"),
    ],
)
def test_read_unusable_input_error_names_file_and_cause(read_inputs, tmp_path, name, data, cause):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_inputs(tmp_path / name)
