"""Score an exported model, or the output of `run`, on a data set."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rich.console import Console
from rich.progress import track

from marine_perception.classes import SCENE_CLASSES
from marine_perception.datasets.dataset import Dataset
from marine_perception.datasets.sample import Sample
from marine_perception.errors import InputError
from marine_perception.evaluation.metrics import Scorer, Scores
from marine_perception.inference.model_directory import list_model_directories
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.pipeline import Stage, VisionPipeline
from marine_perception.vision.results import Detection, FrameResult, Polygon, Wake, WakeCues
from marine_perception.vision.segmentation import get_scene_values
from marine_perception.vision.stages import DEHAZER, get_stages_for_network

MIN_EVALUATION_SCORE = 0.01  # average precision also needs the low-score detections


def score_vision(
    parameters: VisionParameters, dataset: Dataset, stages: Stage = Stage.ALL
) -> tuple[Scores, VisionPipeline]:
    """Process each labeled sample as `run` does a single image, and return the scores and the pipeline.

    False alarms are counted at `parameters.min_score`.
    """
    vision = VisionPipeline(parameters.model_copy(update={"min_score": MIN_EVALUATION_SCORE}), stages)
    scorer = Scorer(dataset, vision.scene_values, parameters.min_score)
    samples = [sample for sample in dataset.samples if sample.labeled_classes or sample.has_scene_labels]
    if not samples:
        raise InputError(f"none of the {len(dataset.samples)} images of the split has labels")
    console = Console(stderr=True)
    for sample in track(samples, "scoring", console=console, transient=True, disable=not console.is_terminal):
        vision.reset()
        result = vision.process_frame(sample.read_image(), 0.0, is_still=True, full_size_scene=sample.has_scene_labels)
        scorer.add_result(sample, result)
    return scorer.compute_scores(), vision


def score_models(
    directories: dict[str, str], parameters: VisionParameters, dataset: Dataset
) -> Iterator[tuple[str, Scores, dict[str, str]]]:
    """Yield the name, scores and backends of each entry of `directories`, in which "" means the bundled models.

    If all their networks belong to one profile and `parameters` sets none, that profile is used.
    """
    networks = {
        network for directory in directories.values() if directory for network in list_model_directories(directory)
    }
    profiles = {get_stages_for_network(network)[0] for network in networks - {DEHAZER}}
    profile = parameters.profile
    if len(profiles) == 1 and "profile" not in parameters.model_fields_set:
        profile = profiles.pop()
    for name, directory in directories.items():
        model_parameters = parameters.model_copy(update={"profile": profile, "models_directory": directory})
        scores, vision = score_vision(model_parameters, dataset)
        yield name, scores, vision.backends


def score_runs(run_directories: list[Path], dataset: Dataset, alarm_score: float) -> Scores:
    """Score the frames in output directories of `run`, which are matched to samples by their source paths.

    An unmatched detection with a score of at least `alarm_score` is a false alarm.
    """
    filename_counts = Counter(sample.image_path.name for sample in dataset.samples)
    samples = {
        sample.image_path.name: sample for sample in dataset.samples if filename_counts[sample.image_path.name] == 1
    }
    samples |= {sample.name: sample for sample in dataset.samples}
    scorer = Scorer(dataset, get_scene_values(SCENE_CLASSES), alarm_score)
    scored_names = set()
    for directory in run_directories:
        for row in _read_json_lines(directory / "frames.jsonl"):
            parts = Path(row["source"]).parts
            path_suffixes = ("/".join(parts[start:]) for start in range(len(parts)))
            sample = next((samples[suffix] for suffix in path_suffixes if suffix in samples), None)
            if sample is None and filename_counts[parts[-1]] > 1:
                raise InputError(
                    f"{directory}: several labeled images are named {parts[-1]}; run on their parent directory"
                )
            if sample is not None and sample.name not in scored_names:
                scored_names.add(sample.name)
                scorer.add_result(sample, _parse_frame_result(row, directory, sample))
    if not scored_names:
        raise InputError(f"{', '.join(map(str, run_directories))}: no frame matches an image of this split")
    return scorer.compute_scores()


def _read_json_lines(path: Path) -> Iterator[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        for line_number, line in enumerate(lines, start=1):
            try:
                row = json.loads(line)
            except ValueError as error:
                raise InputError(f"{path}, line {line_number}: not valid JSON") from error
            yield row


def _parse_frame_result(row: dict[str, Any], run_directory: Path, sample: Sample) -> FrameResult:
    detections = None
    if row["detections"] is not None:
        detections = tuple(
            Detection(entry["label"], entry["score"], tuple(entry["box"]), _parse_polygons(entry))
            for entry in row["detections"]
        )
    wakes = None
    if row["wakes"] is not None:
        wakes = tuple(
            Wake(entry["score"], _parse_polygons(entry), None, WakeCues(0, 0, None, None)) for entry in row["wakes"]
        )
    scene = None
    if row.get("scene") and sample.has_scene_labels:
        mask = cv2.imread(str(run_directory / row["scene"]), cv2.IMREAD_GRAYSCALE)
        if mask is None:
            raise InputError(f"{run_directory / row['scene']}: not a readable scene mask")
        scene = np.asarray(mask, np.uint8)
    return FrameResult(row["stamp"], sample.width, sample.height, None, detections, wakes, scene)


def _parse_polygons(entry: dict[str, Any]) -> tuple[Polygon, ...]:
    return tuple(np.array(values, np.float32).reshape(-1, 2) for values in entry.get("polygons") or ())
