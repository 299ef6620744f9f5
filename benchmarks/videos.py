"""Score `run` on the real videos: AP, IDF1, own ship as a vessel, false tracks, and the continuity of identities.

ByteTrack and BoT-SORT come from the `trackers` package (Apache-2.0) and receive the same detections as the image
tracker. Each is run at several thresholds, and its best is reported. That package requires opencv-python, which would
overwrite opencv-python-headless, so install it without its dependencies:

    pip install motmetrics matplotlib requests && pip install --no-deps trackers supervision pydeprecate defusedxml

The first third of each usvtrack sequence was used in development, so the last two thirds are also scored alone.
The ego mask was developed on all of sequence_16.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import motmetrics
import numpy as np
from peers import decode_frames

from marine_perception.classes import SHIP
from marine_perception.config import Config
from marine_perception.evaluation.video_metrics import (
    IOU_THRESHOLD,
    compute_average_precision,
    convert_to_corners,
    read_detections,
    read_mot_truth,
    select_tracked_ships,
)
from marine_perception.geometry.boxes import compute_iou
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.offline import run
from marine_perception.vision.camera_motion import CameraMotionEstimator, reduce_to_gray
from marine_perception.vision.image_tracker import MIN_TRACKED_SCORE, ImageTracker
from marine_perception.vision.results import Detection

AP_MIN_SCORE = 0.01
USVTRACK_RATE_HZ = 30
EGO_LEARNING_TIME_S = 3
PEER_THRESHOLDS = (0.2, 0.3, 0.5, None)  # to start a track and to count as a high score; None is the package's default

# Model-labelled. A box that reaches below this row, and overlaps no true vessel, is on own ship's rails or deck.
OWN_SHIP_ROWS = {"sequence_16": 620, "sequence_3": 420}
NEGATIVE_VIDEOS = ("breaking_waves", "foam", "ds02_glitter")
# Model-labelled. For each interval in which the object is visible: frame index and center column at keyframes.
# The object is the only one between OBJECT_ROWS near that column.
OBJECT_COLUMNS = {
    "ds03_fog_boat": [{0: 35, 18: 80, 53: 192, 71: 245, 87: 295, 101: 340, 121: 422, 137: 501, 156: 618, 162: 636}],
    "ds14_fog_buoy": [
        {0: 380, 16: 397, 32: 404, 47: 451, 50: 475, 56: 543, 62: 626},
        {90: 631, 100: 540, 109: 454, 126: 331, 144: 215, 161: 118, 169: 101, 176: 101, 184: 113, 195: 148}
        | {208: 216, 221: 267, 234: 302, 249: 312, 257: 293, 277: 282, 332: 266, 350: 253, 387: 216},
    ],
}
OBJECT_ROWS = {"ds03_fog_boat": (180, 215), "ds14_fog_buoy": (272, 340)}
MAX_COLUMN_ERROR_PX = 20
VIDEO_NAMES = (*OWN_SHIP_ROWS, *NEGATIVE_VIDEOS, *OBJECT_COLUMNS)


def run_video(video, output_directory, settings):
    """Return each frame's detections. Results that are already in `output_directory` are reused."""
    if not (output_directory / "summary.json").exists():
        run([video], output_directory, Config().with_settings(settings), pictures=False)
    return read_detections(output_directory / "frames.jsonl")


def compute_idf1(frames, truths):
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for detections, truth in zip(frames, truths, strict=True):
        track_ids, overlaps = select_tracked_ships(detections, truth)
        accumulator.update(truth.object_ids, track_ids, np.where(overlaps >= IOU_THRESHOLD, 1 - overlaps, np.nan))
    return float(motmetrics.metrics.create().compute(accumulator, metrics=["idf1"])["idf1"].iloc[0])


def format_scores(compute_score, frames, truths):
    start = len(frames) // 3
    return f"{compute_score(frames, truths):.3f} (last two thirds {compute_score(frames[start:], truths[start:]):.3f})"


def compute_own_ship_rate(frames, truths, own_ship_row):
    """Return the fraction of frames, after the learning time, in which own ship is reported as a vessel."""
    has_own_ship = []
    for detections, truth in list(zip(frames, truths, strict=True))[EGO_LEARNING_TIME_S * USVTRACK_RATE_HZ :]:
        boxes = convert_to_corners([detection.box for detection in detections if detection.label == SHIP])
        is_unmatched = compute_iou(boxes, truth.boxes).max(axis=1, initial=0) < IOU_THRESHOLD
        has_own_ship.append((is_unmatched & (boxes[:, 3] > own_ship_row)).any())
    return np.mean(has_own_ship)


def run_peer(tracker, frames, images):
    """Return the peer's tracked ships in each frame, and its CPU time per frame in ms. `images` may hold None."""
    import supervision

    tracked_frames = []
    cpu_time_s = 0.0
    for detections, image in zip(frames, images, strict=True):
        ships = [ship for ship in detections if ship.label == SHIP and ship.score >= MIN_TRACKED_SCORE]
        boxes = convert_to_corners([ship.box for ship in ships])
        peer_input = supervision.Detections(boxes, confidence=np.array([ship.score for ship in ships]))
        start_s = time.process_time()
        output = tracker.update(peer_input, image)
        cpu_time_s += time.process_time() - start_s
        tracked_frames.append(
            [
                Detection(SHIP, 1.0, (left, top, right - left, bottom - top), track_id=int(track_id) + 1)
                for (left, top, right, bottom), track_id in zip(output.xyxy, output.tracker_id, strict=True)
                if track_id >= 0
            ]
        )
    return tracked_frames, 1e3 * cpu_time_s / len(frames)


def time_image_tracker(frames, video):
    """Return the CPU time per frame of camera motion and tracking, in ms, from the frame that the network receives."""
    tracker = ImageTracker()
    motion_estimator = CameraMotionEstimator()
    cpu_time_s = 0.0
    for index, (detections, image) in enumerate(zip(frames, decode_frames(video), strict=True)):
        resized = NetworkInput.from_longer_side(image, Config().vision.input_size_px).resized
        boxes = convert_to_corners([detection.box for detection in detections])
        scores = np.array([detection.score for detection in detections])
        labels = np.array([detection.label for detection in detections], str)
        stamp = index / USVTRACK_RATE_HZ
        start_s = time.process_time()
        gray = reduce_to_gray(resized)
        motion = motion_estimator.update(gray, stamp, image.shape[1] / gray.shape[1])
        tracker.update(boxes, scores, labels, stamp, image.shape[1::-1], motion)
        cpu_time_s += time.process_time() - start_s
    return 1e3 * cpu_time_s / len(frames)


def report_peers(video, frames, truths):
    from trackers import BoTSORTTracker, ByteTrackTracker

    for name, tracker_class in (("ByteTrack", ByteTrackTracker), ("BoT-SORT", BoTSORTTracker)):
        results = []
        for threshold in PEER_THRESHOLDS:
            options = {"track_activation_threshold": threshold, "high_conf_det_threshold": threshold}
            tracker = tracker_class(frame_rate=USVTRACK_RATE_HZ, **(options if threshold else {}))
            images = decode_frames(video) if tracker_class is BoTSORTTracker else [None] * len(frames)
            tracked_frames, cpu_time_ms = run_peer(tracker, frames, images)
            results.append((compute_idf1(tracked_frames, truths), threshold or "default", tracked_frames, cpu_time_ms))
        _, threshold, tracked_frames, cpu_time_ms = max(results, key=lambda result: result[0])
        scores = format_scores(compute_idf1, tracked_frames, truths)
        print(f"  {name} IDF1 {scores} at threshold {threshold}; {cpu_time_ms:.1f} ms of CPU per frame")
    print(f"  The image tracker with camera motion: {time_image_tracker(frames, video):.1f} ms of CPU per frame")


def report_usvtrack(video, frames, output_directory, settings, with_peers):
    truths = read_mot_truth(video.with_suffix(".gt.txt"), len(frames))
    ap_settings = settings | {"vision.min_score": AP_MIN_SCORE}
    all_frames = run_video(video, output_directory / "all_scores", ap_settings)
    print(f"  AP {format_scores(compute_average_precision, all_frames, truths)}")
    print(f"  IDF1 {format_scores(compute_idf1, frames, truths)}")
    own_ship_rate = compute_own_ship_rate(frames, truths, OWN_SHIP_ROWS[video.stem])
    print(f"  Own ship is a vessel in {own_ship_rate:.1%} of the frames after {EGO_LEARNING_TIME_S} s")
    if with_peers:
        untracked_settings = ap_settings | {"vision.image_tracker.enabled": False}
        untracked_frames = run_video(video, output_directory / "untracked", untracked_settings)
        print(f"  AP without the tracker {format_scores(compute_average_precision, untracked_frames, truths)}")
        report_peers(video, untracked_frames, truths)


def report_identity(name, frames):
    min_row, max_row = OBJECT_ROWS[name]
    frame_counts = Counter()
    visible_count = 0
    for keyframes in OBJECT_COLUMNS[name]:
        for index in range(min(keyframes), max(keyframes) + 1):
            column = np.interp(index, list(keyframes), list(keyframes.values()))
            visible_count += 1
            for detection in frames[index]:
                x, y, width, height = detection.box
                is_object = abs(x + width / 2 - column) <= MAX_COLUMN_ERROR_PX and min_row <= y + height / 2 <= max_row
                if is_object and detection.track_id is not None:
                    frame_counts[detection.track_id] += 1
    fractions = ", ".join(f"{count / visible_count:.1%}" for _, count in frame_counts.most_common()) or "none"
    print(f"  The object is visible in {visible_count} frames. Each of its ids covers: {fractions}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", type=Path, help="the directory that holds usvtrack/, lake/ and rough_sea/")
    parser.add_argument("--only", nargs="+", choices=VIDEO_NAMES, default=VIDEO_NAMES, help="the videos to score")
    parser.add_argument("--models", default="", help="a models directory, in place of the bundled weights")
    parser.add_argument("--profile", default="fast")
    parser.add_argument("--no-peers", action="store_true", help="skip ByteTrack and BoT-SORT")
    parser.add_argument("--out", type=Path, help="keep the runs in this directory, and reuse those already there")
    arguments = parser.parse_args()
    settings = {"vision.models_directory": arguments.models, "vision.profile": arguments.profile}
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in arguments.only:
            video = next(arguments.videos.glob(f"*/{name}.mp4"), None)
            if video is None:
                parser.error(f"{arguments.videos} has no */{name}.mp4")
            output_directory = (arguments.out or Path(temporary_directory)) / name
            frames = run_video(video, output_directory / "default", settings)
            track_ids = {detection.track_id for detections in frames for detection in detections} - {None}
            print(f"{name}: {len(frames)} frames, {len(track_ids)} confirmed tracks", flush=True)
            if name in OWN_SHIP_ROWS:
                report_usvtrack(video, frames, output_directory, settings, not arguments.no_peers)
            elif name in OBJECT_COLUMNS:
                report_identity(name, frames)


if __name__ == "__main__":
    main()
