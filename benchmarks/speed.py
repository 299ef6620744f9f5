"""Time the `fast` profile and three YOLO26n models under OpenVINO on one video, in alternating rounds.

By default the input is the demo's simulated encounter at 1080p, with its calibration, GNSS, INS and AIS. A VIDEO has no
such data, so it gets an assumed calibration and the GNSS and heading of a stationary vessel. The benchmark fails if the
camera updates no track.

The peers are under the AGPL, so the first run installs them into a separate environment, .venv-peers.
"""

import argparse
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict, deque
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import av
from peers import decode_frames
from simulated_video import RATE_HZ, measure_frame_time_ms, render_frames, write_video

from marine_perception import Config, Pipeline, run
from marine_perception.io.readers.inputs import open_inputs
from marine_perception.io.run_log import RunLog
from marine_perception.navigation.reports import Report
from marine_perception.navigation.sentences import compute_checksum
from marine_perception.simulation.bag import SimulatedSensors, write_bag
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import CAMERA_PITCH_RAD, CAMERA_POSITION_M, FIELD_OF_VIEW_DEG, Rig
from marine_perception.simulation.scenario import Scenario
from marine_perception.simulation.truth import read_rows

BENCHMARKS_DIRECTORY = Path(__file__).resolve().parent
PEERS_ENVIRONMENT = BENCHMARKS_DIRECTORY.parent / ".venv-peers"
PEER_PACKAGES = ["ultralytics-opencv-headless==8.4.190", "nncf", "ruamel.yaml"]
TIMED_FRAME_COUNT = 30
WARM_UP_S = 3.0  # untimed: the networks compile, and the first tracks are confirmed
SIMULATED_FRAME_COUNT = 100
COMPARISONS = [  # our task, the peers' task, description
    ("equal work", "predict", "Equal work: frame to boxes, instances and scene, without the horizon band"),
    ("equal work", "networks", "The same, against the peers' networks without post-processing"),
    ("tracks", "predict", "Frame to tracks, every default on"),
    ("run", "video", "`run --no-pictures`, every default on; decoding counted for both, start-up for neither"),
]


class Recording(NamedTuple):
    video_path: Path
    navigation_paths: list[Path]
    settings: dict[str, float]  # the calibration


class NavigationSensors(SimulatedSensors):
    """The simulated sensors, without the camera."""

    def generate_messages(self, duration_s):
        messages = super().generate_messages(duration_s)
        return (message for message in messages if message.topic in ("/ins/imu", "/gnss/fix", "/nmea"))


def simulate_recording(directory):
    print(f"Simulating {SIMULATED_FRAME_COUNT} frames")
    write_video(directory / "camera.mp4", render_frames(SIMULATED_FRAME_COUNT))
    sensors = NavigationSensors(create_encounter_scenario(), Rig.from_image_size(64, 64, rate_hz=0.1))
    write_bag(directory / "navigation", sensors, SIMULATED_FRAME_COUNT / RATE_HZ)
    settings = {
        "cameras.camera.horizontal_fov_deg": FIELD_OF_VIEW_DEG,
        "cameras.camera.forward_m": CAMERA_POSITION_M[0],
        "cameras.camera.height_m": CAMERA_POSITION_M[2],
        "cameras.camera.pitch_deg": math.degrees(CAMERA_PITCH_RAD),
    }
    return Recording(directory / "camera.mp4", [directory / "navigation"], settings)


def create_stationary_recording(video_path, field_of_view_deg, height_m, directory):
    """Pair `video_path` with an NMEA log of a stationary vessel. Roll and pitch come from the visible horizon."""
    with av.open(str(video_path)) as container:
        duration_s = container.duration / av.time_base
    bodies = []
    for time_s in range(math.ceil(duration_s) + 1):
        utc = time.gmtime(Scenario.start_stamp + time_s)
        bodies += [time.strftime("GPRMC,%H%M%S,A,5918.0,N,01034.8,E,0.0,0.0,%d%m%y,,,A", utc), "HEHDT,0.0,T"]
    log_path = directory / "navigation.nmea"
    log_path.write_text("".join(f"${body}*{compute_checksum(body):02X}\n" for body in bodies))
    settings = {"cameras.camera.horizontal_fov_deg": field_of_view_deg, "cameras.camera.height_m": height_m}
    return Recording(video_path, [log_path], settings)


def install_peers():
    python_path = PEERS_ENVIRONMENT / "bin" / "python"
    if not (PEERS_ENVIRONMENT / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS_ENVIRONMENT], check=True)
        packages = [*PEER_PACKAGES, f"openvino=={version('openvino')}"]
        subprocess.run([python_path, "-m", "pip", "install", *packages], check=True)
        (PEERS_ENVIRONMENT / "installed").touch()
    return python_path


def measure_run(input_paths, config, pictures=False):
    """Return the milliseconds per frame of `run` after its first event, and the count of camera tracks."""
    progress_times_s = []
    with tempfile.TemporaryDirectory() as output_directory:
        summary = run(
            input_paths,
            output_directory,
            config,
            pictures=pictures,
            progress=lambda _: progress_times_s.append(time.perf_counter()),
        )
        frame_time_ms = (time.perf_counter() - progress_times_s[0]) * 1000 / (summary.frames - 1)
        rows = read_rows(Path(output_directory, "tracks.jsonl"))
    return frame_time_ms, len({row["id"] for row in rows if "camera" in row["sources"]})


def measure_frame_to_tracks(config, frames, rate_hz, reports):
    """Return the milliseconds per frame of the last TIMED_FRAME_COUNT `frames`, and the count of camera tracks in them.

    The time covers adding the `reports` that precede a frame, adding the frame, and `Pipeline.picture`.
    """
    pipeline = Pipeline(config)
    pending_reports = deque(reports)
    durations_s = []
    pictures = []
    for index, frame in enumerate(frames):
        stamp = config.inputs.video_start + index / rate_hz
        start_s = time.perf_counter()
        while pending_reports and pending_reports[0].stamp <= stamp:
            pipeline.add(pending_reports.popleft())
        pipeline.add_image(frame, stamp)
        pictures.append(pipeline.picture(stamp))
        durations_s.append(time.perf_counter() - start_s)
    tracks = [track for picture in pictures[-TIMED_FRAME_COUNT:] for track in picture.tracks]
    camera_track_count = len({track.id for track in tracks if "camera" in track.sources})
    return 1000 * statistics.mean(durations_s[-TIMED_FRAME_COUNT:]), camera_track_count


def read_reports(navigation_paths):
    with open_inputs(navigation_paths, Config(), RunLog()) as inputs:
        return [event for event in inputs.read_events() if isinstance(event, Report)]


def measure_rounds(recording, config, request_peer_task, round_count):
    """Return each task's milliseconds per frame in each round, and a description of the conditions."""
    with av.open(str(recording.video_path)) as container:
        rate_hz = float(container.streams.video[0].average_rate)
    frame_count = round(WARM_UP_S * rate_hz) + TIMED_FRAME_COUNT
    frames = list(itertools.islice(decode_frames(recording.video_path), frame_count))
    if len(frames) <= TIMED_FRAME_COUNT:
        sys.exit(f"{recording.video_path}: has {len(frames)} readable frames; more than {TIMED_FRAME_COUNT} are needed")
    reports = read_reports(recording.navigation_paths)
    vision = Pipeline(config.with_settings({"vision.horizon_band": False})).vision("camera")
    input_paths = [recording.video_path, *recording.navigation_paths]
    times_ms = defaultdict(list)
    track_counts = {}
    for _ in range(round_count):
        vision.reset()
        times_ms["equal work"].append(measure_frame_time_ms(vision.process_frame, frames[:TIMED_FRAME_COUNT]))
        times_ms["networks"].append(request_peer_task("networks"))
        frame_time_ms, track_counts["Pipeline"] = measure_frame_to_tracks(config, frames, rate_hz, reports)
        times_ms["tracks"].append(frame_time_ms)
        times_ms["predict"].append(request_peer_task("predict"))
        frame_time_ms, track_counts["run"] = measure_run(input_paths, config)
        times_ms["run"].append(frame_time_ms)
        times_ms["video"].append(request_peer_task("video"))
        if not all(track_counts.values()):
            sys.exit(f"{recording.video_path}: the timing does not include tracking; camera tracks: {track_counts}")
    height, width = frames[0].shape[:2]
    return times_ms, f"{width}x{height}, {vision.backends}, {len(reports)} reports, camera tracks: {track_counts}"


def compare_with_peers(recording, config, peers_python, peer_models_directory, round_count):
    script_path = BENCHMARKS_DIRECTORY / "peers.py"
    command = [peers_python, script_path, peer_models_directory, recording.video_path, str(TIMED_FRAME_COUNT)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as peers:

        def request_peer_task(task):
            print(task, file=peers.stdin)
            return json.loads(peers.stdout.readline() or sys.exit("peers.py failed; its error is above"))

        precisions = request_peer_task("precisions")
        times_ms, conditions = measure_rounds(recording, config, request_peer_task, round_count)
    print(f"\n{len(os.sched_getaffinity(0))} cores, median of {round_count} rounds, ms per frame")
    print(f"Ours: {conditions}.\nPeers, on the CPU: {precisions}.\n")
    print("| Work | Ours | Peers | Ratio |\n| --- | --- | --- | --- |")
    for our_task, peer_task, description in COMPARISONS:
        our_ms = statistics.median(times_ms[our_task])
        peer_ms = statistics.median(times_ms[peer_task])
        print(f"| {description} | {our_ms:.1f} | {peer_ms:.1f} | {peer_ms / our_ms:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", nargs="?", type=Path, help="a video to use instead of the simulated encounter")
    parser.add_argument("--fov", type=float, default=60, help="the video's horizontal field of view, in degrees")
    parser.add_argument("--height", type=float, default=3, help="the video camera's height above the water, in meters")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--models", default="", help="a models directory, instead of the bundled weights")
    parser.add_argument("--peers-python", type=Path, help="an interpreter that has Ultralytics, OpenVINO and NNCF")
    parser.add_argument("--peer-models", type=Path, default=PEERS_ENVIRONMENT / "models", help="their export cache")
    arguments = parser.parse_args()
    peers_python = arguments.peers_python or install_peers()
    with tempfile.TemporaryDirectory() as temporary_directory:
        if arguments.video:
            recording = create_stationary_recording(
                arguments.video, arguments.fov, arguments.height, Path(temporary_directory)
            )
        else:
            recording = simulate_recording(Path(temporary_directory))
        settings = {"vision.models_directory": arguments.models, "inputs.video_start": Scenario.start_stamp}
        config = Config().with_settings(recording.settings | settings)
        compare_with_peers(recording, config, peers_python, arguments.peer_models, arguments.rounds)


if __name__ == "__main__":
    main()
