"""Time one simulated radar scan of 100 and of 1,000 targets through `Pipeline`, with default parameters.

    python benchmarks/scan_timing.py [--stone-soup PYTHON] [--cpu-time]

The time covers creating and adding the contacts, and `Pipeline.picture`, which also computes CPAs and states.
PYTHON is an interpreter with `pip install stonesoup`. It is timed on the same scans of 100 targets, in the same run.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import datetime, timedelta

import numpy as np

POSITION_SIGMA_M = 5.0
TARGETS_PER_KM2 = 10
DETECTION_PROBABILITY = 0.95
SCAN_COUNT = 40
WARM_UP_SCAN_COUNT = 28
MIN_TRACKED_FRACTION = 0.5
START_STAMP = 1_750_000_000.0

# Takes the scan's time in seconds and its contacts [N, 2] east and north of own ship. Returns the track count.
ProcessScan = Callable[[int, np.ndarray], int]


def simulate_scans(target_count: int) -> list[np.ndarray]:
    """Simulate one scan per second of a square centered on own ship, with one false contact per 20 targets."""
    rng = np.random.default_rng(0)
    half_side_m = 500 * (target_count / TARGETS_PER_KM2) ** 0.5
    start_positions_m = rng.uniform(-half_side_m, half_side_m, (target_count, 2))
    velocities_mps = rng.normal(0, 3, (target_count, 2))
    scans = []
    for time_s in range(SCAN_COUNT):
        positions_m = (start_positions_m + time_s * velocities_mps)[rng.random(target_count) < DETECTION_PROBABILITY]
        clutter_m = rng.uniform(-half_side_m, half_side_m, (target_count // 20, 2))
        scans.append(np.vstack([positions_m + rng.normal(0, POSITION_SIGMA_M, positions_m.shape), clutter_m]))
    return scans


def create_pipeline_tracker() -> ProcessScan:
    from marine_perception import Pipeline
    from marine_perception.navigation.reports import Fix, Heading, RadarContact

    pipeline = Pipeline(cameras=[])

    def process_scan(time_s: int, points_m: np.ndarray) -> int:
        stamp = START_STAMP + time_s
        pipeline.add(Fix(stamp, 59.3, 10.6))
        pipeline.add(Heading(stamp, 0.0))
        ranges_m = np.hypot(*points_m.T)
        bearings_deg = np.degrees(np.arctan2(*points_m.T)) % 360
        for range_m, bearing_deg in zip(ranges_m.tolist(), bearings_deg.tolist(), strict=True):
            pipeline.add(RadarContact(stamp, range_m, bearing_deg))
        return len(pipeline.picture(stamp).tracks)

    return process_scan


def create_stone_soup_tracker() -> ProcessScan:
    """Create the tracker of its multi-target tutorial: a constant-velocity Kalman filter, global nearest neighbor."""
    from stonesoup.dataassociator.neighbour import GNNWith2DAssignment
    from stonesoup.deleter.time import UpdateTimeStepsDeleter
    from stonesoup.hypothesiser.distance import DistanceHypothesiser
    from stonesoup.initiator.simple import SimpleMeasurementInitiator
    from stonesoup.measures import Mahalanobis
    from stonesoup.models.measurement.linear import LinearGaussian
    from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
    from stonesoup.predictor.kalman import KalmanPredictor
    from stonesoup.types.detection import Detection
    from stonesoup.types.state import GaussianState
    from stonesoup.updater.kalman import KalmanUpdater

    sensor = LinearGaussian(4, (0, 2), np.eye(2) * POSITION_SIGMA_M**2)
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(0.05)] * 2))
    updater = KalmanUpdater(sensor)
    deleter = UpdateTimeStepsDeleter(3)
    associator = GNNWith2DAssignment(DistanceHypothesiser(predictor, updater, Mahalanobis(), missed_distance=4))
    initiator = SimpleMeasurementInitiator(GaussianState(np.zeros(4), np.diag([0, 16.0, 0, 16.0])), sensor)
    tracks: set = set()

    def process_scan(time_s: int, points_m: np.ndarray) -> int:
        timestamp = datetime(2025, 1, 1) + timedelta(seconds=time_s)
        unassociated = {Detection(point, timestamp=timestamp, measurement_model=sensor) for point in points_m}
        for track, hypothesis in associator.associate(tracks, set(unassociated), timestamp).items():
            track.append(updater.update(hypothesis) if hypothesis else hypothesis.prediction)
            unassociated.discard(hypothesis.measurement)
        tracks.difference_update(deleter.delete_tracks(tracks))
        tracks.update(initiator.initiate(unassociated, timestamp))
        return len(tracks)

    return process_scan


def measure_scan_time(process_scan: ProcessScan, target_count: int, clock: Callable[[], float]) -> tuple[float, int]:
    """Return the median milliseconds per scan after the warm-up, and the final track count."""
    durations_s = []
    for time_s, points_m in enumerate(simulate_scans(target_count)):
        start_s = clock()
        track_count = process_scan(time_s, points_m)
        durations_s.append(clock() - start_s)
    if track_count < MIN_TRACKED_FRACTION * target_count:
        sys.exit(f"only {track_count} tracks for {target_count} targets, so the timing is not representative")
    return 1000 * float(np.median(durations_s[WARM_UP_SCAN_COUNT:])), track_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stone-soup", metavar="PYTHON")
    parser.add_argument("--cpu-time", action="store_true", help="measure process CPU time, for a loaded machine")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    if arguments.as_peer:
        print(json.dumps(measure_scan_time(create_stone_soup_tracker(), 100, clock)))
        return
    base_ms, track_count = measure_scan_time(create_pipeline_tracker(), 100, clock)
    print(f"100 targets:   {base_ms:.2f} ms per scan, {track_count} tracks")
    scan_ms, track_count = measure_scan_time(create_pipeline_tracker(), 1000, clock)
    print(f"1,000 targets: {scan_ms:.2f} ms per scan, {track_count} tracks; {scan_ms / base_ms:.1f} times as long")
    if arguments.stone_soup:
        command = [arguments.stone_soup, __file__, "--as-peer", *(["--cpu-time"] if arguments.cpu_time else [])]
        scan_ms, track_count = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        print(
            f"Stone Soup, 100 targets: {scan_ms:.0f} ms per scan, {track_count} tracks;"
            f" {scan_ms / base_ms:.0f} times as long"
        )


if __name__ == "__main__":
    main()
