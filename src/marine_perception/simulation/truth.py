"""Write the ground truth of a simulated bag, and score tracks against it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from marine_perception.fusion.results import NavigationalState
from marine_perception.geometry.geodesy import LocalProjection
from marine_perception.simulation.motion import Kinematics
from marine_perception.simulation.rig import Rig
from marine_perception.simulation.scenario import Scenario

TRUTH_FILENAME = "truth.jsonl"

_MIN_GATE_M = 30.0
_GATE_RANGE_FRACTION = 0.25
_MAX_STOPPED_SPEED_MPS = 0.25

Row = Mapping[str, Any]


def write_truth(path: Path, scenario: Scenario, rig: Rig, duration_s: float) -> None:
    """Write one JSON row per target and second to `path`, with the field names of tracks.jsonl."""
    projection = LocalProjection(*scenario.origin_deg)
    with path.open("w") as file:
        for time_s in range(int(duration_s) + 1):
            own_ship = scenario.own_ship.compute_state(time_s)
            camera = rig.get_posed_camera(scenario, time_s)
            for target in scenario.targets:
                state = target.motion.compute_state(time_s)
                position = complex(*state.position_m)
                latitude_deg, longitude_deg, local_rotation_scale = projection.to_geodetic_with_scale(position)
                # The CPA is computed independently of geometry.cpa, which these rows evaluate.
                offset_m = state.position_m - own_ship.position_m
                velocity_mps = state.velocity_mps - own_ship.velocity_mps
                tcpa_s = None
                if velocity_mps.any():
                    tcpa_s = float(-(offset_m @ velocity_mps) / (velocity_mps @ velocity_mps))
                x, y = camera.project(np.append(state.position_m, 0))
                row = {
                    "stamp": scenario.start_stamp + time_s,
                    "name": target.name,
                    "label": target.label,
                    "mmsi": target.ais.mmsi if target.ais else None,
                    "latitude_deg": float(latitude_deg),
                    "longitude_deg": float(longitude_deg),
                    "speed_mps": float(state.speed_mps),
                    "course_deg": float(state.course_deg + np.angle(local_rotation_scale, deg=True)) % 360,
                    "state": _classify_state(state).value,
                    "length_m": target.length_m,
                    "range_m": float(np.hypot(*offset_m)),
                    "cpa_m": float(np.hypot(*(offset_m + velocity_mps * max(tcpa_s or 0, 0)))),
                    "tcpa_s": tcpa_s,
                    "in_view": bool(0 < x < rig.intrinsics.width and 0 < y < rig.intrinsics.height),
                }
                file.write(json.dumps(row) + "\n")


def _classify_state(state: Kinematics) -> NavigationalState:
    if state.speed_mps < _MAX_STOPPED_SPEED_MPS:
        return NavigationalState.STOPPED
    if state.turn_rate_radps:
        return NavigationalState.TURNING_PORT if state.turn_rate_radps > 0 else NavigationalState.TURNING_STARBOARD
    if state.acceleration_mps2:
        return NavigationalState.ACCELERATING if state.acceleration_mps2 > 0 else NavigationalState.DECELERATING
    return NavigationalState.COURSE_KEEPING


def read_rows(path: Path) -> list[Row]:
    """Read a JSON Lines file, such as truth.jsonl or tracks.jsonl."""
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


@dataclass(frozen=True)
class TargetScore:
    """The tracking metrics of one target. Errors are medians, or None if the target was never tracked."""

    name: str
    mmsi: int | None
    range_m: float
    tracked: float  # fraction of the seconds in which the target had AIS or was in view
    identities: int  # count of matched track IDs; ideally 1
    right_mmsi: bool  # the matched tracks had the target's MMSI, if it has one, and never another
    position_error_m: float | None
    speed_error_mps: float | None
    cpa_error_m: float | None
    alarmed: bool


@dataclass(frozen=True)
class Score:
    """The result of `score_tracks`."""

    targets: tuple[TargetScore, ...]
    false_tracks: int  # unmatched in most of the seconds in which they had a position
    bearing_only_tracks: int  # never had a position, and are not scored


class _Match(NamedTuple):
    truth: Row
    track: Row
    position_error_m: float


def score_tracks(tracks: Iterable[Row], truth: Iterable[Row]) -> Score:
    """Match tracks one to one with targets at each second, within 30 m, the target's length or a quarter of its range.

    Args:
        tracks: rows of tracks.jsonl. Each needs `stamp`, `id`, `latitude_deg`, `longitude_deg`, `speed_mps`,
            `course_deg`, `mmsi` and `cpa_m`, with None for no estimate. `alarm` is optional.
        truth: rows of truth.jsonl.
    """
    truth_by_stamp: dict[float, list[Row]] = defaultdict(list)
    for row in truth:
        truth_by_stamp[row["stamp"]].append(row)
    start_stamp = min(truth_by_stamp)
    first_row = truth_by_stamp[start_stamp][0]
    projection = LocalProjection(first_row["latitude_deg"], first_row["longitude_deg"])
    tracks_by_stamp: dict[float, dict[int, Row]] = defaultdict(dict)
    track_ids = set()
    # The row nearest to a whole second is sorted last, and overwrites the track's other rows for that second.
    for row in sorted(tracks, key=lambda row: -abs((row["stamp"] - start_stamp + 0.5) % 1 - 0.5)):
        track_ids.add(row["id"])
        if row["latitude_deg"] is not None:
            tracks_by_stamp[start_stamp + round(row["stamp"] - start_stamp)][row["id"]] = row

    matches_by_name: dict[str, list[_Match]] = defaultdict(list)
    for stamp, truth_rows in truth_by_stamp.items():
        for match in _match_rows(projection, stamp, truth_rows, list(tracks_by_stamp[stamp].values())):
            matches_by_name[match.truth["name"]].append(match)

    position_counts = Counter(track_id for stamp in truth_by_stamp for track_id in tracks_by_stamp[stamp])
    match_counts = Counter(match.track["id"] for matches in matches_by_name.values() for match in matches)
    rows_by_target = zip(*truth_by_stamp.values(), strict=True)
    return Score(
        targets=tuple(_score_target(rows, matches_by_name[rows[0]["name"]]) for rows in rows_by_target),
        false_tracks=sum(2 * match_counts[track_id] < count for track_id, count in position_counts.items()),
        bearing_only_tracks=len(track_ids - set(position_counts)),
    )


def _match_rows(projection: LocalProjection, stamp: float, truth_rows: list[Row], tracks: list[Row]) -> list[_Match]:
    true_positions = [_extrapolate_position(projection, row, stamp) for row in truth_rows]
    track_positions = [_extrapolate_position(projection, row, stamp) for row in tracks]
    errors_m = np.abs(np.subtract.outer(true_positions, track_positions))
    gates_m = np.array([max(_MIN_GATE_M, row["length_m"], _GATE_RANGE_FRACTION * row["range_m"]) for row in truth_rows])
    truth_indices, track_indices = linear_sum_assignment(np.minimum(errors_m / gates_m[:, None], 1))
    return [
        _Match(truth_rows[truth_index], tracks[track_index], errors_m[truth_index, track_index])
        for truth_index, track_index in zip(truth_indices, track_indices, strict=True)
        if errors_m[truth_index, track_index] < gates_m[truth_index]
    ]


def _extrapolate_position(projection: LocalProjection, row: Row, stamp: float) -> complex:
    distance_m = (row["speed_mps"] or 0) * (stamp - row["stamp"])
    displacement = distance_m * 1j * np.exp(-1j * np.radians(row["course_deg"] or 0))
    return complex(projection.project(row["latitude_deg"], row["longitude_deg"])[0] + displacement)


def _score_target(truth_rows: tuple[Row, ...], matches: list[_Match]) -> TargetScore:
    def compute_median(values: list[float]) -> float | None:
        return float(np.median(values)) if values else None

    def compute_median_error(field: str) -> float | None:
        return compute_median(
            [abs(track[field] - true[field]) for true, track, _ in matches if track[field] is not None]
        )

    mmsi = truth_rows[0]["mmsi"]
    matched_mmsis = {match.track["mmsi"] for match in matches}
    detectable_stamps = {row["stamp"] for row in truth_rows if row["mmsi"] or row["in_view"]}
    return TargetScore(
        name=truth_rows[0]["name"],
        mmsi=mmsi,
        range_m=float(np.median([row["range_m"] for row in truth_rows])),
        tracked=sum(match.truth["stamp"] in detectable_stamps for match in matches) / max(len(detectable_stamps), 1),
        identities=len({match.track["id"] for match in matches}),
        right_mmsi=bool(matches) and matched_mmsis - {None} == {mmsi} - {None},
        position_error_m=compute_median([match.position_error_m for match in matches]),
        speed_error_mps=compute_median_error("speed_mps"),
        cpa_error_m=compute_median_error("cpa_m"),
        alarmed=any(match.track.get("alarm") for match in matches),
    )
