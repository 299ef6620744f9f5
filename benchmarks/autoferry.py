"""Track and score the Autoferry scenarios (Helgesen et al. 2022) through `Pipeline`, with default parameters.

    python benchmarks/autoferry.py DIRECTORY --out OUTPUT_DIRECTORY

Lidar and radar detections are added as `RadarContact`s, and own ship's positions as `Fix`es. The data set's camera
bearings are not used, because the API accepts no bearing-only measurement. Entries are added in file order, and each
estimate uses only the entries up to its own. OUTPUT_DIRECTORY/scenarioN.json maps the index of each lidar and radar
entry to [north_m, east_m, speed_mps] of each track that is not stale.
"""

import argparse
import gzip
import json
import math
import re
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from marine_perception import Pipeline
from marine_perception.geometry.geodesy import LocalProjection
from marine_perception.navigation.reports import Fix, RadarContact

LIDAR_ID = 1
RADAR_ID = 2
PROJECTION = LocalProjection(63.4389029083, 10.39908278)  # the origin of the data set's positions
GOSPA_CUTOFF_M = 20.0
MIN_SCORED_SPEED_MPS = 0.75  # moored boats have no ground truth
# Recorded once with Stone Soup 1.9 (constant velocity, nearest neighbor). This script does not run it.
STONE_SOUP_GOSPA_M = {2: 18.4, 4: 22.8, 5: 21.3, 13: 13.3, 16: 12.5}

Estimates = dict[int, list[list[float]]]  # by entry index: north_m, east_m and speed_mps of each track


def read_json(path: Path) -> list:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return json.load(file)


def track_scenario(entries: list[dict], sensor_ids: tuple[int, ...]) -> Estimates:
    """Add the detections of `sensor_ids`, and return the tracks at every lidar and radar entry."""
    pipeline = Pipeline(cameras=[])
    estimates: Estimates = {}
    for index, entry in enumerate(entries):
        if entry["sensorID"] not in (LIDAR_ID, RADAR_ID):
            continue
        stamp = entry["time"]
        own_north_m, own_east_m = entry["ownshipPosition"][:2]
        latitude_deg, longitude_deg = PROJECTION.to_geodetic(complex(own_east_m, own_north_m))
        pipeline.add(Fix(stamp, float(latitude_deg), float(longitude_deg)))
        if entry["sensorID"] in sensor_ids:
            for north_m, east_m in np.array(entry.get("measurement", []), float).reshape(2, -1).T:
                bearing_deg = math.degrees(math.atan2(east_m, north_m)) % 360
                pipeline.add(RadarContact(stamp, math.hypot(north_m, east_m), bearing_deg))
        estimates[index] = []
        for track in pipeline.picture(stamp).tracks:
            if track.latitude_deg is not None and track.longitude_deg is not None and not track.stale:
                position = complex(PROJECTION.project(track.latitude_deg, track.longitude_deg)[0])
                estimates[index].append([position.imag, position.real, track.speed_mps or 0.0])
    return estimates


def compute_rms_gospa(estimates: Estimates, truth: list) -> float:
    """Compute the RMS of GOSPA with p = α = 2, in meters, over the moving tracks."""
    squared_errors = []
    for index, tracks in estimates.items():
        targets = truth[index] if isinstance(truth[index], list) else [truth[index]]
        true_positions = np.array([complex(*target["position"][:2]) for target in targets])
        positions = np.array([complex(north, east) for north, east, speed in tracks if speed > MIN_SCORED_SPEED_MPS])
        costs = np.minimum(np.abs(true_positions[:, None] - positions), GOSPA_CUTOFF_M) ** 2
        cardinality_cost = GOSPA_CUTOFF_M**2 / 2 * abs(len(true_positions) - len(positions))
        squared_errors.append(costs[linear_sum_assignment(costs)].sum() + cardinality_cost)
    return math.sqrt(np.mean(squared_errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    paths = {
        int(re.findall(r"\d+", path.name)[0]): path for path in arguments.directory.rglob("scenario*_detections.json*")
    }
    if not paths:
        parser.error(f"{arguments.directory} contains no scenarioN_detections.json or .json.gz")
    arguments.out.mkdir(parents=True, exist_ok=True)
    print(f"{'RMS GOSPA (m)':14}{'radar and lidar':>17}{'radar only':>17}{'Stone Soup':>17}")
    scores = []
    for number, path in sorted(paths.items()):
        entries = read_json(path)
        estimates = track_scenario(entries, (LIDAR_ID, RADAR_ID))
        (arguments.out / f"scenario{number}.json").write_text(json.dumps(estimates))
        truth_path = path.with_name(path.name.replace("detections", "groundTruth"))
        if not truth_path.exists():
            print(f"scenario {number:<5} not scored: {truth_path.name} is missing")
            continue
        truth = read_json(truth_path)
        radar_gospa_m = compute_rms_gospa(track_scenario(entries, (RADAR_ID,)), truth)
        scores.append((compute_rms_gospa(estimates, truth), radar_gospa_m, STONE_SOUP_GOSPA_M.get(number, math.nan)))
        print(f"scenario {number:<5}" + "".join(f"{value:17.2f}" for value in scores[-1]), flush=True)
    if scores:
        print(f"{'mean':14}" + "".join(f"{value:17.2f}" for value in np.mean(scores, axis=0)))
    if ratios := [our_m / peer_m for our_m, _, peer_m in scores if math.isfinite(peer_m)]:
        print(f"mean difference from Stone Soup, with radar and lidar: {np.mean(ratios) - 1:+.0%}")


if __name__ == "__main__":
    main()
