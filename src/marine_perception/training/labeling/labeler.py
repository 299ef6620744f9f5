"""Label a data set: missing boxes, then polygons, then the scene. Each result is a file, so a stopped run resumes."""

import json
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from rich.progress import track
from safetensors.torch import load_file, save

from marine_perception.classes import SCENE_CLASSES, SHIP
from marine_perception.datasets.dataset import Dataset, load_splits
from marine_perception.datasets.label_formats import PARTIAL_FLAG
from marine_perception.datasets.labelme import build_labelme_document
from marine_perception.datasets.sample import LabeledObject, Sample
from marine_perception.errors import InputError
from marine_perception.files import write_atomically
from marine_perception.training.hardware import get_memory_size
from marine_perception.training.hub import locate_weights
from marine_perception.training.labeling.constraints import compute_allowed_classes
from marine_perception.training.labeling.detr_labeler import DETR_HUB_NAME, DetrLabeler, get_vessel_classes
from marine_perception.training.labeling.dino_labeler import (
    DINO_HUB_NAME,
    LabeledPatches,
    PatchFeatureExtractor,
    fit_classifier,
    sample_labeled_patches,
    upsample_scene_mask,
)
from marine_perception.training.labeling.model_labeler import ModelLabeler
from marine_perception.training.labeling.sam_labeler import SAM_HUB_NAME, SamLabeler

CLASSIFIER_FILENAME = "scene_classifier.safetensors"
INITIAL_CLASSIFIER_PATH = Path(__file__).parent / CLASSIFIER_FILENAME
SOURCE_FILENAME = "source.txt"  # contains the path of the labeled data set
MAX_POINT_SAMPLE_COUNT = 1000  # the classifier is linear: more samples would add time, not accuracy
MAX_AREA_SAMPLE_COUNT = 300
MAX_WORKER_COUNT = 14
BYTES_PER_WORKER = 4 * 2**30  # budget of host and of GPU memory; each worker loads its own copy of the models
MIN_SEGMENTED_SIDE_PX = 8

Result = TypeVar("Result")
Job = tuple[Sample, Path]  # a sample, and the path of the label file to write for it


def label_dataset(
    data_directory: Path,
    output_directory: Path,
    pretrained: Path | None,
    teacher: Path | None = None,
    complete_boxes: bool = False,
) -> int:
    """Write polygons and scene masks for the training split of `data_directory`, and return its image count.

    Args:
        data_directory: The data set, which is not modified.
        output_directory: A new or empty directory, or that of an earlier call for the same data set.
        pretrained: A directory of hub models, or None to download them.
        teacher: A model directory whose scene output replaces DINOv2.
        complete_boxes: Whether DETR first adds the vessels that have no box. If the data set has vessel classes
            other than `ship`, which DETR cannot distinguish, it only adds ignore regions.
    """
    dataset = load_splits([data_directory]).get("train")
    if dataset is None:
        raise InputError(f"{data_directory}: has no training images")
    if dataset.scene_classes != SCENE_CLASSES:
        raise InputError(f"{data_directory}: `label` supports only the scene classes {', '.join(SCENE_CLASSES)}")
    if teacher:
        ModelLabeler(teacher)  # rejects an unsuitable model before anything is written
    _prepare_output_directory(output_directory, data_directory)

    def load_merged_samples() -> list[Sample]:
        return load_splits([data_directory, output_directory])["train"].samples

    pool = _create_worker_pool()
    try:
        if complete_boxes:
            _write_boxes(pool, dataset, output_directory, pretrained)
        _write_polygons(pool, load_merged_samples(), output_directory, pretrained)
        _write_scenes(pool, load_merged_samples(), output_directory, pretrained, teacher)
    finally:
        pool.shutdown(cancel_futures=True)
    return len(dataset.samples)


def _prepare_output_directory(output_directory: Path, data_directory: Path) -> None:
    if output_directory.resolve().is_relative_to(data_directory.resolve()):
        raise InputError(f"--out {output_directory}: must be outside {data_directory}, to keep model labels separate")
    source = str(data_directory.resolve())
    source_path = output_directory / SOURCE_FILENAME
    if source_path.is_file() and source_path.read_text() == source:
        return
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise InputError(f"--out {output_directory}: is not empty, and contains no earlier labels for {data_directory}")
    output_directory.mkdir(parents=True, exist_ok=True)
    source_path.write_text(source)


def _write_boxes(pool: Executor, dataset: Dataset, output_directory: Path, pretrained: Path | None) -> None:
    has_custom_classes = bool(get_vessel_classes(dataset.object_classes) - {SHIP})

    def needs_boxes(sample: Sample) -> bool:
        if get_vessel_classes(sample.labeled_classes):
            return bool(sample.objects)  # an image labeled as empty is trusted
        return not has_custom_classes

    samples = list(filter(needs_boxes, dataset.samples))
    if jobs := _prepare_jobs(samples, output_directory / "boxes_train", ".json"):
        write_file = partial(_write_box_file, weights_directory=locate_weights(DETR_HUB_NAME, pretrained))
        _run_jobs(pool, write_file, jobs, "Detecting vessels")


def _write_box_file(sample: Sample, path: Path, weights_directory: Path) -> None:
    objects = _load_once(DetrLabeler, weights_directory).complete_labels(sample)
    # A COCO file declares its categories complete, so it names one that the sample already has, if there is any.
    class_name = min(get_vessel_classes(sample.labeled_classes), default=SHIP)
    annotations = [
        {
            "image_id": 1,
            "category_id": 1,
            "bbox": [round(value, 1) for value in item.box],
            "iscrowd": int(item.is_crowd),
        }
        for item in objects
    ]
    document = {
        "info": {"description": "model-labelled"},
        "images": [{"id": 1, "file_name": sample.name, "width": sample.width, "height": sample.height}],
        "categories": [{"id": 1, "name": class_name}],
        "annotations": annotations,
    }
    write_atomically(path, json.dumps(document).encode())


def _write_polygons(pool: Executor, samples: Sequence[Sample], output_directory: Path, pretrained: Path | None) -> None:
    samples = [sample for sample in samples if _find_unsegmented_objects(sample)]
    if jobs := _prepare_jobs(samples, output_directory / "outlines_train", ".json"):
        write_file = partial(_write_polygon_file, weights_directory=locate_weights(SAM_HUB_NAME, pretrained))
        _run_jobs(pool, write_file, jobs, "Segmenting objects")


def _find_unsegmented_objects(sample: Sample) -> list[LabeledObject]:
    # A polygon file for a class outside `labeled_classes` would duplicate its objects and declare it complete.
    return [
        item
        for item in sample.objects
        if item.label in sample.labeled_classes
        if not item.polygons and not item.is_crowd and max(item.box[2:]) >= MIN_SEGMENTED_SIDE_PX
    ]


def _write_polygon_file(sample: Sample, path: Path, weights_directory: Path) -> None:
    labeler = _load_once(SamLabeler, weights_directory)
    objects = labeler.segment_objects(sample.read_image(), _find_unsegmented_objects(sample))
    document = build_labelme_document(sample, objects, path) | {"flags": {PARTIAL_FLAG: True}}
    write_atomically(path, json.dumps(document).encode())


def _write_scenes(
    pool: Executor, samples: Sequence[Sample], output_directory: Path, pretrained: Path | None, teacher: Path | None
) -> None:
    samples_without_mask = [sample for sample in samples if sample.scene_mask is None]
    jobs = _prepare_jobs(samples_without_mask, output_directory / "scene_train", ".png")
    if not jobs:
        return
    if teacher:
        write_file = partial(_write_model_scene_file, model_directory=teacher)
    else:
        weights_directory = locate_weights(DINO_HUB_NAME, pretrained)
        classifier_path = output_directory / CLASSIFIER_FILENAME
        if not classifier_path.exists():
            _write_classifier(pool, samples, classifier_path, weights_directory)
        write_file = partial(
            _write_dino_scene_file, weights_directory=weights_directory, classifier_path=classifier_path
        )
    _run_jobs(pool, write_file, jobs, "Labeling scenes")


def _write_model_scene_file(sample: Sample, path: Path, model_directory: Path) -> None:
    labeler = _load_once(ModelLabeler, model_directory)
    _write_mask(path, labeler.predict_mask(sample.read_image(), compute_allowed_classes(sample)))


def _write_dino_scene_file(sample: Sample, path: Path, weights_directory: Path, classifier_path: Path) -> None:
    image = sample.read_image()
    features = _load_once(PatchFeatureExtractor, weights_directory).extract_features(image)
    logits = features @ _load_once(load_file, classifier_path)["weights"]
    _write_mask(path, upsample_scene_mask(image, logits, compute_allowed_classes(sample)))


def _write_mask(path: Path, mask: NDArray[np.uint8]) -> None:
    write_atomically(path, cv2.imencode(".png", mask, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1].tobytes())


def _write_classifier(pool: Executor, samples: Sequence[Sample], path: Path, weights_directory: Path) -> None:
    point_samples = [sample for sample in samples if sample.points]
    area_samples = [sample for sample in samples if not sample.points and (sample.objects or sample.has_scene_labels)]
    selected = _subsample_evenly(point_samples, MAX_POINT_SAMPLE_COUNT) + _subsample_evenly(
        area_samples, MAX_AREA_SAMPLE_COUNT
    )
    weights = load_file(INITIAL_CLASSIFIER_PATH)["weights"]
    if selected:
        extract_patches = partial(_extract_patches, weights_directory=weights_directory)
        results = _map_with_progress(pool, extract_patches, "Fitting", selected)
        weights = fit_classifier([LabeledPatches(*map(torch.from_numpy, arrays)) for arrays in results], weights)
    write_atomically(path, save({"weights": weights}))


def _extract_patches(sample: Sample, weights_directory: Path) -> list[np.ndarray]:
    """Return `LabeledPatches` as NumPy arrays, because each tensor sent between processes holds a file descriptor."""
    features = _load_once(PatchFeatureExtractor, weights_directory).extract_features(sample.read_image())
    return [tensor.numpy() for tensor in sample_labeled_patches(sample, features)]


def _subsample_evenly(samples: list[Sample], max_count: int) -> list[Sample]:
    return samples[:: len(samples) // max_count + 1]


@cache
def _load_once(load: Callable[[Path], Any], path: Path) -> Any:
    return load(path)


def _prepare_jobs(samples: Sequence[Sample], directory: Path, suffix: str) -> list[Job]:
    """Return the samples whose file under `directory` does not exist yet, and create the parent directories."""
    jobs = [(sample, directory / Path(sample.name).with_suffix(suffix)) for sample in samples]
    pending_jobs = [(sample, path) for sample, path in jobs if not path.exists()]
    for parent in {path.parent for _, path in pending_jobs}:
        parent.mkdir(parents=True, exist_ok=True)
    return pending_jobs


def _run_jobs(pool: Executor, write_file: Callable[[Sample, Path], None], jobs: list[Job], description: str) -> None:
    samples, paths = zip(*jobs, strict=True)
    _map_with_progress(pool, write_file, description, samples, paths)


def _map_with_progress(
    pool: Executor, function: Callable[..., Result], description: str, *arguments: Sequence[Any]
) -> list[Result]:
    return list(track(pool.map(function, *arguments), description, total=len(arguments[0])))


def _create_worker_pool() -> Executor:
    """Return a process pool. Threads would contend for the interpreter lock, and leave a GPU idle."""
    return ProcessPoolExecutor(_compute_worker_count(), multiprocessing.get_context("spawn"), _initialize_worker)


def _compute_worker_count() -> int:
    """Return one worker per core, as far as host and GPU memory allow."""
    memory_bytes = get_memory_size()
    if torch.cuda.is_available():
        memory_bytes = min(memory_bytes, torch.cuda.mem_get_info()[0])
    return max(min(os.cpu_count() or 1, MAX_WORKER_COUNT, memory_bytes // BYTES_PER_WORKER), 1)


def _initialize_worker() -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
