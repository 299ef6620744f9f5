"""Simulated video, and per-frame timing, for the speed benchmarks."""

import time

import av

from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rendering.renderer import Renderer
from marine_perception.simulation.rig import Rig

RATE_HZ = 10


def render_frames(frame_count, width=1920, height=1080, **scenario_options):
    """Yield frames of the demo's encounter. `scenario_options` are those of `create_encounter_scenario`."""
    scenario = create_encounter_scenario(**scenario_options)
    rig = Rig.from_image_size(width, height, rate_hz=RATE_HZ)
    renderer = Renderer(scenario)
    for index in range(frame_count):
        time_s = index / RATE_HZ
        yield renderer.render(rig.get_posed_camera(scenario, time_s), time_s).image


def write_video(path, frames):
    """Encode the BGR `frames` as H.264 at RATE_HZ."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=RATE_HZ, options={"preset": "veryfast"})
        for frame in frames:
            if not stream.codec_context.is_open:
                stream.height, stream.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="bgr24")))
        container.mux(stream.encode())


def measure_frame_time_ms(process_frame, frames):
    """Return the mean wall time of `process_frame(frame, stamp)`, after one untimed call."""
    process_frame(frames[0], 0.0)
    start_s = time.perf_counter()
    for index, frame in enumerate(frames, start=1):
        process_frame(frame, index / RATE_HZ)
    return (time.perf_counter() - start_s) * 1000 / len(frames)
