"""The summary of an offline run, which is also written as summary.json."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Summary:
    """Counts, warnings and timings of one run."""

    out: Path  # the output directory
    inputs: tuple[str, ...]  # the inputs' names
    frames: int  # frame count
    reports: int  # count of AIS, radar and own-ship reports
    tracks: int  # count of distinct track IDs
    notes: tuple[str, ...]  # warnings about what was skipped or assumed, with the causes
    backends: dict[str, str]  # the inference backend of each network
    timings_s: dict[str, float]  # time spent in each stage; the stages overlap
    wall_s: float
    interrupted: bool
    objects: int = 0  # distinct `track_id` values in frames.jsonl, summed over the cameras
