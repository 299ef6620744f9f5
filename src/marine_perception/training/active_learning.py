"""Select the most informative frames of a recording for labeling, and pre-label them."""

import heapq
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import cv2

from marine_perception.classes import SHIP, WAKE
from marine_perception.config import Config
from marine_perception.datasets.labelme import build_labelme_document
from marine_perception.datasets.sample import LabeledObject, Sample, compute_bounding_box
from marine_perception.errors import InputError
from marine_perception.files import require_empty_directory
from marine_perception.fusion.results import Picture, Sight
from marine_perception.io.events import Frame, get_event_time
from marine_perception.io.readers.inputs import Inputs, open_inputs
from marine_perception.io.run_log import RunLog
from marine_perception.pipeline import Pipeline
from marine_perception.vision.results import FrameResult

SELECTION_INTERVAL_S = 3.0  # at most one frame is selected per interval, because closer frames are near duplicates
MIN_SCORE_FACTOR = 0.4  # times vision.min_score; detections with lower scores are noise
MISSED_AIS_SHIP_PRIORITY = 2.0  # a missed ship outweighs one uncertain detection, whose priority is at most 1
VALIDATION_FRACTION = 0.2
JPEG_QUALITY = 95


@dataclass(frozen=True, order=True)
class _FrameCandidate:
    priority: float
    frame_index: int
    reason: str = field(compare=False)
    frame: Frame = field(compare=False)
    result: FrameResult = field(compare=False)


def pick_frames(
    recordings: Sequence[Path],
    output_directory: Path,
    max_count: int,
    config: Config,
    on_progress: Callable[[float], None],
) -> int:
    """Write up to `max_count` frames of `recordings` with LabelMe files, and return their number.

    The last `VALIDATION_FRACTION` in time go to `val/`, and the others to `train/`. `on_progress` receives the
    fraction of the input that has been read.
    """
    require_empty_directory(output_directory)
    threshold = config.vision.min_score
    sensitive_config = config.with_settings({"vision.min_score": MIN_SCORE_FACTOR * threshold}, "--pick")
    with open_inputs(list(recordings), sensitive_config, RunLog()) as inputs:
        candidates = _score_frames(Pipeline(sensitive_config, inputs.cameras), inputs, threshold, on_progress)
        best_per_interval = (max(group) for _, group in groupby(candidates, _get_interval_index))
        selected = sorted(heapq.nlargest(max_count, best_per_interval), key=lambda candidate: candidate.frame_index)
    if not selected:
        raise InputError(f"{', '.join(map(str, recordings))}: no frames to select from")
    train_count = len(selected) - int(VALIDATION_FRACTION * len(selected))
    for index, candidate in enumerate(selected):
        split = "train" if index < train_count else "val"
        _write_frame(candidate, output_directory / split / f"{candidate.frame_index:07d}.jpg", threshold)
    return len(selected)


def compute_uncertainty(scores: Sequence[float], threshold: float) -> float:
    """Return Σ exp(−d²) over `scores`, where d is the distance from `threshold` in log-odds."""
    clipped_scores = [min(max(score, 1e-3), 0.999) for score in (threshold, *scores)]
    threshold_logit, *logits = (math.log(score / (1 - score)) for score in clipped_scores)
    return sum(math.exp(-((logit - threshold_logit) ** 2)) for logit in logits)


def find_missed_ais_ships(fusion_result: Picture, camera: str | None) -> list[int]:
    """Return the MMSIs of the AIS ships inside the coverage of `camera` that no camera tracks."""
    heading_deg = fusion_result.own_ship.heading_deg
    if heading_deg is None:
        return []
    sectors = [
        sector for sector in fusion_result.coverage if sector.camera == camera and sector.sight is not Sight.BLIND
    ]
    mmsis = []
    for track in fusion_result.tracks:
        if not track.mmsi or track.label != SHIP or "camera" in track.sources or track.stale:
            continue
        if track.bearing_deg is None or track.range_m is None:
            continue
        bearing_deg = (track.bearing_deg - heading_deg) % 360
        if any(
            sector.start_deg <= bearing_deg < sector.end_deg and track.range_m < sector.range_m for sector in sectors
        ):
            mmsis.append(track.mmsi)
    return mmsis


def _score_frames(
    pipeline: Pipeline, inputs: Inputs, threshold: float, on_progress: Callable[[float], None]
) -> Iterator[_FrameCandidate]:
    frame_index = 0
    for event in inputs.read_events():
        if not isinstance(event, Frame):
            pipeline.process_event(event)
            continue
        result = pipeline.process_event(event)
        missed_mmsis = (
            find_missed_ais_ships(pipeline.picture(get_event_time(event)), event.camera) if event.camera else []
        )
        scores = [detection.score for detection in result.detections or ()] + [
            wake.score for wake in result.wakes or ()
        ]
        uncertainty = compute_uncertainty(scores, threshold)
        reasons = [
            f"{uncertainty:.1f} uncertain detections",
            *(f"AIS ship {mmsi} not detected" for mmsi in missed_mmsis),
        ]
        priority = math.sqrt(uncertainty) + MISSED_AIS_SHIP_PRIORITY * len(missed_mmsis)
        yield _FrameCandidate(priority, frame_index, "; ".join(reasons), event, result)
        frame_index += 1
        on_progress(inputs.progress)


def _get_interval_index(candidate: _FrameCandidate) -> float:
    """Return the index of the frame's selection interval. Each single image gets its own negative index."""
    if candidate.frame.camera is None:
        return -1 - candidate.frame_index
    return candidate.frame.stamp // SELECTION_INTERVAL_S


def _write_frame(candidate: _FrameCandidate, path: Path, threshold: float) -> None:
    result = candidate.result
    objects = [
        LabeledObject(detection.label, detection.box, detection.polygons)
        for detection in result.detections or ()
        if detection.score >= threshold
    ]
    objects += [
        LabeledObject(WAKE, compute_bounding_box(wake.polygons), wake.polygons)
        for wake in result.wakes or ()
        if wake.score >= threshold
    ]
    document = build_labelme_document(Sample(path.resolve(), path.name, result.width, result.height), objects, path)
    document["picked"] = f"{candidate.frame.source} at {candidate.frame.stamp:.3f} s: {candidate.reason}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".jpg", candidate.frame.image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes())
    path.with_suffix(".json").write_text(json.dumps(document), encoding="utf-8")
