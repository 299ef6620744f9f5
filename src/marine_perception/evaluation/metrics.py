"""Detection and segmentation metrics of vision results against labels. Average precision is that of pycocotools."""

import contextlib
import io
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import cv2
import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from marine_perception.classes import UNLABELED, WAKE
from marine_perception.datasets.dataset import Dataset
from marine_perception.datasets.sample import LabeledObject, Sample, compute_bounding_box
from marine_perception.vision.results import FrameResult, Polygon

ALL = "all"  # the key of a metric over all directories
BOX_AP = "box AP50"
MASK_AP = "mask AP50"
FALSE_ALARMS = "false alarms per image"
WATER_IOU = "water IoU"
POINT_ACCURACY = "scene point accuracy"
SCENE_IOU = "scene mIoU"
MIN_MATCH_IOU = 0.5
MAX_DETECTIONS_PER_IMAGE = 100  # as in COCO
_ROOT_DIRECTORY = "."  # reported only as part of ALL

Scores = dict[str, dict[str, float]]  # by metric, such as "ship box AP50", then by image directory or ALL
_ScoredObject = tuple[float, LabeledObject]


class _ImageObjects(NamedTuple):
    """The true and predicted objects of one class in one image."""

    sample: Sample
    ground_truth: list[LabeledObject]
    predictions: list[_ScoredObject]


class Scorer:
    """Accumulate metrics one image at a time, without storing pixels.

    A class is scored only on images where it is labeled, and its masks only where all of its objects have polygons.

    Args:
        dataset: The labeled split.
        scene_values: The pixel value of each scene class in the results.
        alarm_score: The minimum score at which an unmatched detection is a false alarm.
    """

    def __init__(self, dataset: Dataset, scene_values: dict[str, int], alarm_score: float) -> None:
        self._dataset = dataset
        self._scene_values = scene_values
        self._alarm_score = alarm_score
        self._images: dict[tuple[str, str], list[_ImageObjects]] = defaultdict(list)  # by class and metric
        # Pixel or point counts, by directory, then by metric and class.
        self._correct_counts: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        self._total_counts: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)

    def add_result(self, sample: Sample, result: FrameResult) -> None:
        """Compare `result` with the labels of `sample`."""
        for label in sample.labeled_classes:
            predictions = _get_predictions(result, label)
            if predictions is None:
                continue
            ground_truth = [item for item in sample.objects if item.label == label]
            if label != WAKE:
                self._images[label, BOX_AP].append(_ImageObjects(sample, ground_truth, predictions))
            has_true_masks = all(item.polygons for item in ground_truth) and (ground_truth or label == WAKE)
            if result.wakes is not None and has_true_masks:
                predicted_masks = [(score, item) for score, item in predictions if item.polygons]
                self._images[label, MASK_AP].append(_ImageObjects(sample, ground_truth, predicted_masks))
        if result.scene is not None:
            self._add_scene(
                sample, cv2.resize(result.scene, (sample.width, sample.height), interpolation=cv2.INTER_NEAREST)
            )

    def compute_scores(self) -> Scores:
        """Return every metric that the results so far have labels for."""
        scores: Scores = defaultdict(dict)
        for (label, metric), images in sorted(self._images.items()):
            directories = sorted({image.sample.directory for image in images} - {_ROOT_DIRECTORY})
            for directory in [*directories, ALL]:
                selected = [image for image in images if directory in (ALL, image.sample.directory)]
                if all(item.is_crowd for image in selected for item in image.ground_truth):
                    continue
                precision, alarm_count = _compute_average_precision(selected, metric == MASK_AP, self._alarm_score)
                scores[f"{label} {metric}"][directory] = precision
                if metric == BOX_AP or label == WAKE:
                    scores[f"{label} {FALSE_ALARMS}"][directory] = alarm_count / len(selected)
        for directory in sorted(set(self._total_counts) - {_ROOT_DIRECTORY}):
            for metric in (WATER_IOU, POINT_ACCURACY, SCENE_IOU):
                class_scores = [
                    self._correct_counts[directory][key] / total
                    for key, total in self._total_counts[directory].items()
                    if key[0] == metric and total
                ]
                if class_scores:
                    scores[metric][directory] = float(np.mean(class_scores))
        return dict(scores)

    def _add_scene(self, sample: Sample, scene: np.ndarray) -> None:
        def add_counts(metric: str, class_name: str, correct_count: int, total_count: int) -> None:
            for directory in {sample.directory, ALL}:
                self._correct_counts[directory][metric, class_name] += correct_count
                self._total_counts[directory][metric, class_name] += total_count

        def add_overlap(metric: str, class_name: str, expected: np.ndarray, predicted: np.ndarray) -> None:
            intersection = int(np.count_nonzero(expected & predicted))
            union = int(np.count_nonzero(expected | predicted))
            add_counts(metric, class_name, intersection, union)

        if (is_water := sample.read_water_mask()) is not None and "water" in self._scene_values:
            add_overlap(WATER_IOU, "water", is_water, scene == self._scene_values["water"])
        if (true_scene := sample.read_scene_mask()) is not None:
            is_labeled = true_scene != UNLABELED
            for index, name in enumerate(self._dataset.scene_classes):
                add_overlap(SCENE_IOU, name, true_scene == index, (scene == self._scene_values.get(name)) & is_labeled)
        for x, y, name in sample.points:
            predicted_value = scene[min(int(y), sample.height - 1), min(int(x), sample.width - 1)]
            add_counts(POINT_ACCURACY, name, int(predicted_value == self._scene_values.get(name)), 1)


def _get_predictions(result: FrameResult, label: str) -> list[_ScoredObject] | None:
    """Return the objects of class `label` in `result`, or None if the stage that predicts them did not run."""
    if label == WAKE:
        if result.wakes is None:
            return None
        return [
            (wake.score, LabeledObject(WAKE, compute_bounding_box(wake.polygons), wake.polygons))
            for wake in result.wakes
        ]
    if result.detections is None:
        return None
    return [
        (item.score, LabeledObject(label, item.box, item.polygons)) for item in result.detections if item.label == label
    ]


def _compute_average_precision(images: list[_ImageObjects], use_masks: bool, alarm_score: float) -> tuple[float, int]:
    """Return the AP at `MIN_MATCH_IOU`, and the number of unmatched predictions that score at least `alarm_score`."""
    samples = [image.sample for image in images]
    with contextlib.redirect_stdout(io.StringIO()):
        ground_truth = _build_coco_index(
            samples, [[(1.0, item) for item in image.ground_truth] for image in images], use_masks
        )
        predictions = _build_coco_index(samples, [image.predictions for image in images], use_masks)
        evaluator = COCOeval(ground_truth, predictions, "segm" if use_masks else "bbox")
        evaluator.params.iouThrs = np.array([MIN_MATCH_IOU])
        evaluator.params.maxDets = [MAX_DETECTIONS_PER_IMAGE]
        evaluator.params.areaRng = [[0, np.inf]]
        evaluator.params.areaRngLbl = [ALL]
        evaluator.evaluate()
        evaluator.accumulate()
    alarm_count = sum(
        np.count_nonzero((matches["dtMatches"][0] == 0) & (np.array(matches["dtScores"]) >= alarm_score))
        for matches in evaluator.evalImgs
        if matches
    )
    return float(evaluator.eval["precision"].mean()), int(alarm_count)


def _build_coco_index(samples: list[Sample], objects_by_image: list[list[_ScoredObject]], use_masks: bool) -> COCO:
    images = []
    annotations: list[dict[str, Any]] = []
    for image_id, (sample, objects) in enumerate(zip(samples, objects_by_image, strict=True)):
        images.append({"id": image_id, "width": sample.width, "height": sample.height})
        for score, item in objects:
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": 1,
                "score": score,
                "iscrowd": int(item.is_crowd),
                "bbox": list(item.box),
                "area": item.box[2] * item.box[3],
            }
            if use_masks:
                annotation["segmentation"] = _encode_run_lengths(item.polygons, sample)
            annotations.append(annotation)
    index = COCO()
    index.dataset = {"images": images, "categories": [{"id": 1}], "annotations": annotations}
    index.createIndex()
    return index


def _encode_run_lengths(polygons: tuple[Polygon, ...], sample: Sample) -> dict[str, Any]:
    flat_polygons = [polygon.ravel().tolist() for polygon in polygons]
    return coco_mask.merge(coco_mask.frPyObjects(flat_polygons, sample.height, sample.width))
