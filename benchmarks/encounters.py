"""Score fusion on seeded simulated measurements: identity, covariance consistency, alarms and navigational states.

    python benchmarks/encounters.py [--count 200] [--first 200] [--sensors ais camera wakes] [--jobs 2]
                                   [--wakes-like FRAMES_JSONL]

All data are simulated.
"""

import argparse
import json
import math
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from marine_perception.fusion.engine import Fusion
from marine_perception.fusion.results import KNOWN_STATES, NavigationalState, Picture, Track
from marine_perception.geometry.camera import Intrinsics, Mount
from marine_perception.geometry.geodesy import LocalProjection
from marine_perception.geometry.rotations import compass_to_yaw, wrap_angle
from marine_perception.navigation.reports import AisReport
from marine_perception.simulation.measurements import SimulatedMeasurements, simulate_measurements
from marine_perception.simulation.motion import Maneuver, Motion, WaveMotion
from marine_perception.simulation.scenario import Scenario, Target, TargetType, Transponder
from marine_perception.simulation.sensor_noise import SensorNoise
from marine_perception.tracking.ais_history import STOPPED_MPS
from marine_perception.tracking.ais_maneuver_model import ACCELERATING_MPS2, TURNING_RAD_S
from marine_perception.vision.results import FrameResult
from marine_perception.vision.wake_features import compute_shape_moments

DURATION_S = 240
RATE_HZ = 5.0
TIMES_S = np.arange(DURATION_S)
INTRINSICS = Intrinsics.from_field_of_view(1920, 1080, 90)
MOUNT = Mount.from_angles((2.0, 0.0, 4.0))
CHI_SQUARED_95 = 5.991  # with two degrees of freedom
MIN_VISIBLE_S = 10  # a vessel is detectable once it has been visible this long, or an AIS report has been received
MIN_MATCHED_FRACTION = 0.3  # a track that matches its best target less often is false
ALARM_LEAD_TIME_S = 60
STATE_WARM_UP_S = 30
MAX_TURN_DELAY_S = 60
NEAR_TARGET_INDEX = 0
FAR_TARGET_INDEX = 1


@dataclass
class Metrics:
    counts: Counter = field(default_factory=Counter)
    state_confusion: Counter = field(default_factory=Counter)  # by true and reported state
    turn_delays_s: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class TrackSample(NamedTuple):
    time_s: int
    track: Track
    distances: np.ndarray  # to each target; see compute_normalized_distances


def create_vessel(rng: np.random.Generator, own_ship: Motion, index: int, cpa_m: float, has_maneuvers: bool) -> Target:
    """Create a vessel that starts ahead of `own_ship`, and would pass it at `cpa_m` without maneuvers."""
    forward = np.exp(1j * own_ship.yaw_rad)
    length_m = math.exp(rng.uniform(math.log(7), math.log(60 if cpa_m < 200 else 200)))
    while True:
        velocity = rng.uniform(2.5, 9) * np.exp(1j * rng.uniform(-math.pi, math.pi))
        relative_velocity = velocity - own_ship.speed_mps * forward
        tcpa_s = rng.uniform(130, 220)
        cpa_offset = 1j * rng.choice([-1, 1]) * cpa_m * relative_velocity / abs(relative_velocity)
        start = cpa_offset - relative_velocity * tcpa_s
        if abs(relative_velocity) > 1.5 and abs(np.angle(start / forward)) < 0.7:
            break
    maneuvers: tuple[Maneuver, ...] = ()
    if has_maneuvers:
        turn = Maneuver(0, rng.uniform(20, 40), rng.choice([-1, 1]) * math.radians(rng.uniform(0.7, 3)))
        speed_change = Maneuver(0, 20, 0, rng.choice([-abs(velocity) / 50, 0.1]))
        first, second = [turn, speed_change][:: rng.choice([-1, 1])]
        maneuvers = replace(first, start_s=rng.uniform(40, 80)), replace(second, start_s=rng.uniform(130, 170))
    has_ais = length_m > 40 or rng.random() < 0.5
    ais = Transponder(257_000_100 + index, length_m > 20, rng.uniform(0, 0.35) * length_m) if has_ais else None
    motion = Motion(start.real, start.imag, np.angle(velocity), abs(velocity), maneuvers)
    return Target(f"V{index}", TargetType.MOTORBOAT, length_m, length_m**0.75 / 1.8, motion, ais, int(rng.integers(99)))


def create_scenario(seed: int) -> Scenario:
    """Create a vessel that passes within 50 m, one that passes beyond 500 m, two that maneuver, and a buoy."""
    rng = np.random.default_rng(seed)
    own_ship = Motion(0, 0, yaw_rad=rng.uniform(-math.pi, math.pi), speed_mps=rng.uniform(2, 6))
    buoy_offset = own_ship.speed_mps * rng.uniform(60, 220) + 1j * rng.choice([-1, 1]) * rng.uniform(30, 150)
    buoy_position = np.exp(1j * own_ship.yaw_rad) * buoy_offset
    targets = (
        create_vessel(rng, own_ship, NEAR_TARGET_INDEX, rng.uniform(0, 50), has_maneuvers=False),
        create_vessel(rng, own_ship, FAR_TARGET_INDEX, rng.uniform(500, 1200), has_maneuvers=False),
        create_vessel(rng, own_ship, 2, rng.uniform(80, 400), has_maneuvers=True),
        create_vessel(rng, own_ship, 3, rng.uniform(200, 800), has_maneuvers=True),
        Target("buoy", TargetType.BUOY, 1.5, 1.5, Motion(buoy_position.real, buoy_position.imag)),
    )
    wave_motion = WaveMotion(math.radians(10), math.radians(3), 0.3, seed)
    return Scenario(
        own_ship, wave_motion, targets, seed=seed, origin_deg=(rng.uniform(-75, 75), rng.uniform(-180, 180))
    )


def run_fusion(scenario: Scenario, measurements: SimulatedMeasurements, sensors: str) -> list[Picture]:
    """Return the fusion result at each second, from the measurements that had arrived by then."""
    fusion = Fusion()
    fusion.set_camera("camera", INTRINSICS, MOUNT)
    results: list[Picture] = []
    for arrival_stamp, measurement in measurements.arrivals:
        while len(results) < DURATION_S and arrival_stamp > scenario.start_stamp + len(results):
            results.append(fusion.picture(scenario.start_stamp + len(results)))
        if not isinstance(measurement, FrameResult):
            fusion.add(measurement)
        elif sensors != "ais":
            fusion.add_frame("camera", measurement if sensors == "wakes" else replace(measurement, wakes=None))
    return results


def compute_detectability(
    scenario: Scenario, measurements: SimulatedMeasurements, sensors: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return two [seconds, targets] masks: a track is expected now, and the target has been detectable so far."""
    has_ais_report = np.zeros((DURATION_S, len(scenario.targets)), bool)
    index_by_mmsi = {target.ais.mmsi: index for index, target in enumerate(scenario.targets) if target.ais}
    for arrival_stamp, measurement in measurements.arrivals:
        if isinstance(measurement, AisReport) and measurement.latitude_deg is not None:
            has_ais_report[arrival_stamp - scenario.start_stamp <= TIMES_S, index_by_mmsi[measurement.mmsi]] = True
    is_visible = measurements.is_visible[(TIMES_S * RATE_HZ).astype(int)] & (sensors != "ais")
    return has_ais_report | is_visible, has_ais_report | (np.cumsum(is_visible, axis=0) >= MIN_VISIBLE_S)


def compute_normalized_distances(track: Track, offsets: np.ndarray, lengths_m: np.ndarray) -> np.ndarray:
    """Return the distance to each target in gates: 2° in bearing and half the range, plus half the hull and 20 m."""
    ranges_m = np.abs(offsets)
    cross_range_m = np.abs(wrap_angle(compass_to_yaw(track.bearing_deg or 0.0) - np.angle(offsets))) * ranges_m
    cross_range_distances = cross_range_m / (math.radians(2) * ranges_m + lengths_m / 2 + 20)
    if track.range_m is None:
        return np.maximum(cross_range_distances, 0.5)
    return np.maximum(cross_range_distances, np.abs(track.range_m - ranges_m) / (ranges_m / 2 + lengths_m / 2 + 20))


def classify_true_states(target: Target) -> list[NavigationalState]:
    truth = target.motion.compute_state(TIMES_S)
    conditions = {
        NavigationalState.STOPPED: truth.speed_mps < STOPPED_MPS,
        NavigationalState.TURNING_PORT: truth.turn_rate_radps > TURNING_RAD_S,
        NavigationalState.TURNING_STARBOARD: truth.turn_rate_radps < -TURNING_RAD_S,
        NavigationalState.ACCELERATING: truth.acceleration_mps2 > ACCELERATING_MPS2,
        NavigationalState.DECELERATING: truth.acceleration_mps2 < -ACCELERATING_MPS2,
    }
    return [
        next((state for state, is_true in conditions.items() if is_true[time_s]), NavigationalState.COURSE_KEEPING)
        for time_s in TIMES_S
    ]


def score_scenario(scenario: Scenario, measurements: SimulatedMeasurements, sensors: str) -> Metrics:
    metrics = Metrics()
    counts = metrics.counts
    targets = scenario.targets
    projection = LocalProjection(*scenario.origin_deg)
    positions = np.stack([target.motion.compute_state(TIMES_S).position_m @ (1, 1j) for target in targets], axis=1)
    offsets = positions - (scenario.own_ship.compute_state(TIMES_S).position_m @ (1, 1j))[:, None]
    lengths_m = np.array([target.length_m for target in targets])
    is_expected, was_detectable = compute_detectability(scenario, measurements, sensors)

    samples_by_id: dict[int, list[TrackSample]] = defaultdict(list)
    for time_s, result in enumerate(run_fusion(scenario, measurements, sensors)):
        for track in result.tracks:
            distances = compute_normalized_distances(track, offsets[time_s], lengths_m)
            samples_by_id[track.id].append(TrackSample(time_s, track, distances))
    matched_seconds = np.zeros((len(samples_by_id), len(targets)))
    best_tracks: list[dict[int, Track]] = [{} for _ in targets]  # by target and second
    min_distances = np.full(is_expected.shape, np.inf)
    for track_index, samples in enumerate(samples_by_id.values()):
        times_s = [sample.time_s for sample in samples]
        distances = np.array([sample.distances for sample in samples])
        matched_seconds[track_index] = ((distances < 1) & is_expected[times_s]).sum(axis=0)
        target_index = int(np.minimum(distances, 1).mean(axis=0).argmin())
        is_matched = distances[:, target_index] < 1
        counts["reported"] += len(samples)
        if is_matched.mean() < MIN_MATCHED_FRACTION:
            counts["false tracks"] += 1
            if any(sample.track.alarm for sample in samples):
                counts["false alarms"] += 1
                metrics.failures.append(f"seed {scenario.seed}: a false track from {times_s[0]} s raised an alarm")
            continue
        # A correct track on a vessel that is too small or outside the image is neither required nor penalized.
        counts["reported"] -= int((is_matched & ~is_expected[times_s, target_index]).sum())
        for time_s, track, target_distances in samples:
            if target_distances[target_index] < min_distances[time_s, target_index]:
                min_distances[time_s, target_index] = target_distances[target_index]
                best_tracks[target_index][time_s] = track
            score_covariance(metrics, projection, track, positions[time_s, target_index])
    counts["expected"] = int(is_expected.sum())
    counts["identified"] = int(matched_seconds[linear_sum_assignment(matched_seconds, maximize=True)].sum())

    deadline_s = int(np.abs(offsets[:, NEAR_TARGET_INDEX]).argmin()) - ALARM_LEAD_TIME_S
    if was_detectable[deadline_s, NEAR_TARGET_INDEX]:
        counts["near"] += 1
        if (near_track := best_tracks[NEAR_TARGET_INDEX].get(deadline_s)) and near_track.alarm:
            counts["near alarmed"] += 1
        else:
            metrics.failures.append(
                f"seed {scenario.seed}: no alarm {ALARM_LEAD_TIME_S} s before the near vessel's CPA"
            )
    if was_detectable[-1, FAR_TARGET_INDEX]:
        counts["far"] += 1
        if any(track.alarm for track in best_tracks[FAR_TARGET_INDEX].values()):
            counts["far alarmed"] += 1
            metrics.failures.append(f"seed {scenario.seed}: the far vessel raised an alarm")
    for target, tracks_by_second in zip(targets, best_tracks, strict=True):
        if target.ais:  # the same vessels for every choice of sensors, so that the scores are comparable
            score_states(metrics, target, tracks_by_second)
    return metrics


def score_covariance(metrics: Metrics, projection: LocalProjection, track: Track, true_position: complex) -> None:
    """Count whether `true_position` is inside the 95% confidence region of `track`, if it has a position."""
    if track.latitude_deg is None or track.longitude_deg is None:
        return
    position, local_rotation_scale = projection.project(track.latitude_deg, track.longitude_deg)
    error = (true_position - position) / local_rotation_scale
    error_m = np.array([error.real, error.imag])
    group = "AIS" if track.mmsi else "no AIS"
    metrics.counts[f"regions {group}"] += 1
    if error_m @ np.linalg.solve(track.covariance[:2, :2], error_m) < CHI_SQUARED_95:
        metrics.counts[f"inside {group}"] += 1


def score_states(metrics: Metrics, target: Target, tracks_by_second: dict[int, Track]) -> None:
    true_states = classify_true_states(target)
    states = [
        tracks_by_second[time_s].state if time_s in tracks_by_second else NavigationalState.UNKNOWN
        for time_s in range(DURATION_S)
    ]
    metrics.state_confusion.update(zip(true_states[STATE_WARM_UP_S:], states[STATE_WARM_UP_S:], strict=True))
    for turn in (maneuver for maneuver in target.motion.maneuvers if maneuver.turn_rate_radps):
        start_s = math.ceil(turn.start_s)
        window_s = range(start_s, start_s + MAX_TURN_DELAY_S)
        detection_time_s = next((time_s for time_s in window_s if states[time_s] is true_states[start_s]), math.inf)
        metrics.turn_delays_s.append(detection_time_s - turn.start_s)


def estimate_wake_noise(path: Path) -> SensorNoise:
    """Estimate wake noise from the frames.jsonl of a clip of one steady wake, as residuals from a quadratic trend."""
    frames = [json.loads(line)["wakes"] for line in path.read_text().splitlines()]
    best_wakes = {index: max(wakes, key=lambda wake: wake["score"]) for index, wakes in enumerate(frames) if wakes}
    if len(best_wakes) < 10:
        raise SystemExit(f"{path} has a wake in only {len(best_wakes)} frames; 10 are needed")
    shapes = [
        compute_shape_moments([np.reshape(polygon, (-1, 2)) for polygon in wake["polygons"]])
        for wake in best_wakes.values()
    ]
    log_lengths = np.log([shape.length for shape in shapes])
    features = np.column_stack([log_lengths, np.unwrap([2 * shape.axis_rad for shape in shapes])])
    design_matrix = np.vander(list(best_wakes), 3)
    residuals = features - design_matrix @ np.linalg.lstsq(design_matrix, features, rcond=None)[0]
    log_length_sigma, double_axis_sigma_rad = residuals.std(axis=0)
    miss_probability = 1 - len(best_wakes) / len(frames)
    axis_sigma_deg = math.degrees(double_axis_sigma_rad / 2)
    print(f"wakes: {miss_probability:.0%} missed, length ±{log_length_sigma:.0%}, axis ±{axis_sigma_deg:.1f}°")
    return SensorNoise(
        wake_miss_probability=miss_probability,
        wake_log_length_sigma=log_length_sigma,
        wake_axis_sigma_deg=axis_sigma_deg,
    )


def evaluate_seed(seed: int, sensor_choices: list[str], noise: SensorNoise) -> list[Metrics]:
    scenario = create_scenario(seed)
    measurements = simulate_measurements(scenario, INTRINSICS, MOUNT, DURATION_S, RATE_HZ, noise)
    return [score_scenario(scenario, measurements, sensors) for sensors in sensor_choices]


def format_percentage(count: int, total: int) -> str:
    return f"{100 * count / max(total, 1):.1f}% of {total}"


def print_metrics(sensors: str, all_metrics: list[Metrics]) -> None:
    counts: Counter = sum((metrics.counts for metrics in all_metrics), Counter())
    confusion: Counter = sum((metrics.state_confusion for metrics in all_metrics), Counter())
    delays_s = np.array([delay for metrics in all_metrics for delay in metrics.turn_delays_s])
    state_f1 = [
        2 * confusion[state, state] / max(sum(count * pair.count(state) for pair, count in confusion.items()), 1)
        for state in KNOWN_STATES[1:]
    ]
    detected_turns = format_percentage(np.isfinite(delays_s).sum(), len(delays_s))
    hours = len(all_metrics) * DURATION_S / 3600
    inside_counts = [counts["inside AIS"], counts["inside no AIS"]]
    region_counts = [counts["regions AIS"], counts["regions no AIS"]]
    print(f"\n{sensors}: {len(all_metrics)} simulated encounters, {hours:.1f} h")
    print(f"  identity F1             {2 * counts['identified'] / (counts['expected'] + counts['reported']):.3f}")
    print(f"  inside the 95% region   {format_percentage(sum(inside_counts), sum(region_counts))}")
    print(f"    with AIS, without     {', '.join(map(format_percentage, inside_counts, region_counts))}")
    print(f"  CPA < 50 m alarmed      {format_percentage(counts['near alarmed'], counts['near'])}")
    print(f"  CPA > 500 m alarmed     {format_percentage(counts['far alarmed'], counts['far'])}")
    print(
        f"  false tracks per hour   {counts['false tracks'] / hours:.2f}, alarmed {counts['false alarms'] / hours:.2f}"
    )
    print(f"  state macro-F1          {np.mean(state_f1):.3f} {np.round(state_f1, 2)}")
    print(f"  turn detection delay    median {np.median(delays_s):.1f} s, detected {detected_turns}")
    for metrics in all_metrics:
        for failure in metrics.failures:
            print(f"  {failure}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--first", type=int, default=200, help="the first seed; nothing was tuned on 200 to 999")
    parser.add_argument("--sensors", nargs="+", default=["ais", "camera", "wakes"], choices=["ais", "camera", "wakes"])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--wakes-like", type=Path, metavar="FRAMES_JSONL", help="take the wake noise from a real run")
    arguments = parser.parse_args()
    noise = estimate_wake_noise(arguments.wakes_like) if arguments.wakes_like else SensorNoise()
    seeds = range(arguments.first, arguments.first + arguments.count)
    with ProcessPoolExecutor(arguments.jobs) as executor:
        results = list(executor.map(partial(evaluate_seed, sensor_choices=arguments.sensors, noise=noise), seeds))
    for sensors, all_metrics in zip(arguments.sensors, zip(*results, strict=True), strict=True):
        print_metrics(sensors, list(all_metrics))


if __name__ == "__main__":
    main()
