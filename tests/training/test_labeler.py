import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from marine_perception.classes import SceneClass
from marine_perception.datasets.dataset import load_dataset
from marine_perception.datasets.sample import LabeledObject
from marine_perception.errors import InputError
from marine_perception.inference.model_directory import BUNDLED_MODELS_DIRECTORY
from marine_perception.inference.self_test import create_test_image
from marine_perception.training.labeling import labeler
from marine_perception.training.labeling.detr_labeler import select_objects

LABELED_BOX = (10.0, 10.0, 20.0, 10.0)
DETECTED_BOX = (60.0, 20.0, 20.0, 10.0)


class FakeDetrLabeler:
    def __init__(self, _):
        pass

    def complete_labels(self, sample):
        return select_objects(sample, torch.tensor([[60, 20, 80, 30, 0.99]]), None)


class FakeSamLabeler:
    def __init__(self, _):
        pass

    def segment_objects(self, _, objects):
        unit_triangle = np.array([[0, 0], [1, 0], [1, 1]], np.float32)
        return [replace(item, polygons=(unit_triangle * item.box[2:] + item.box[:2],)) for item in objects]


class FakeModelLabeler:
    def __init__(self, _):
        pass

    def predict_mask(self, image, _):
        return np.full(image.shape[:2], SceneClass.WATER, np.uint8)


@pytest.fixture
def run_labeler(tmp_path, monkeypatch):
    """Return a function that labels `tmp_path/data` with fake models, and returns the merged training split."""
    monkeypatch.setattr(labeler, "_create_worker_pool", lambda: ThreadPoolExecutor(1))
    monkeypatch.setattr(labeler, "locate_weights", lambda *_: tmp_path)
    monkeypatch.setattr(labeler, "DetrLabeler", FakeDetrLabeler)
    monkeypatch.setattr(labeler, "SamLabeler", FakeSamLabeler)
    monkeypatch.setattr(labeler, "ModelLabeler", FakeModelLabeler)

    def label_and_load(complete_boxes):
        labeler.label_dataset(tmp_path / "data", tmp_path / "labels", None, tmp_path, complete_boxes)
        return load_dataset([tmp_path / "data", tmp_path / "labels"], "train")

    return label_and_load


def write_sample(root, name, class_name=None, **image_fields):
    """Write an image and, with `class_name`, a COCO file that has one box of that class."""
    directory = root / "data/train"
    directory.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(directory / f"{name}.png"), np.full((50, 100, 3), 90, np.uint8))
    if class_name:
        document = {
            "images": [{"id": 1, "file_name": f"{name}.png", **image_fields}],
            "categories": [{"id": 1, "name": class_name}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": LABELED_BOX}],
        }
        (directory / f"{name}.json").write_text(json.dumps(document))


def summarize_objects(sample):
    return [(item.label, item.box, item.is_crowd, bool(item.polygons)) for item in sample.objects]


def test_complete_boxes_adds_segmented_ship_to_unlabeled_image(run_labeler, tmp_path):
    write_sample(tmp_path, "a")
    (sample,) = run_labeler(complete_boxes=True).samples
    assert summarize_objects(sample) == [("ship", DETECTED_BOX, False, True)]
    assert sample.labeled_classes == {"ship"}


@pytest.mark.parametrize("class_name", ["ship", "ferry"])
def test_complete_boxes_adds_ignore_region_to_labeled_image(run_labeler, tmp_path, class_name):
    write_sample(tmp_path, "a", class_name)
    (sample,) = run_labeler(complete_boxes=True).samples
    assert summarize_objects(sample) == [
        (class_name, LABELED_BOX, False, True),
        (class_name, DETECTED_BOX, True, False),
    ]


def test_complete_boxes_with_custom_classes_adds_no_class(run_labeler, tmp_path):
    write_sample(tmp_path, "a", "ferry")
    write_sample(tmp_path, "b", "tug")
    write_sample(tmp_path, "c")
    dataset = run_labeler(complete_boxes=True)
    assert dataset.object_classes == ("ferry", "tug")
    assert [sample.labeled_classes for sample in dataset.samples] == [{"ferry"}, {"tug"}, set()]
    assert dataset.samples[2].objects == []


def test_polygon_files_do_not_mark_other_classes_as_labeled(run_labeler, tmp_path):
    write_sample(tmp_path, "a", "ship")
    write_sample(tmp_path, "b", "buoy")
    samples = run_labeler(complete_boxes=False).samples
    assert [sample.labeled_classes for sample in samples] == [{"ship"}, {"buoy"}]
    assert all(item.polygons for sample in samples for item in sample.objects)


def test_polygon_files_skip_incompletely_labeled_class(run_labeler, tmp_path):
    write_sample(tmp_path, "a", "ship", hulls_labelled=False)
    (sample,) = run_labeler(complete_boxes=False).samples
    assert (sample.labeled_classes, sample.objects) == (set(), [LabeledObject("ship", LABELED_BOX)])


def test_label_dataset_resumed_writes_only_missing_files(run_labeler, tmp_path, monkeypatch):
    write_sample(tmp_path, "a", "ship")
    run_labeler(complete_boxes=True)
    mask_path = tmp_path / "labels/scene_train/train/a.png"
    mask_path.unlink()
    monkeypatch.setattr(labeler, "locate_weights", lambda name, _: pytest.fail(f"{name} is not needed"))
    assert run_labeler(complete_boxes=True).samples[0].scene_mask == mask_path


def test_label_dataset_non_empty_output_raises_input_error(tmp_path):
    write_sample(tmp_path, "a")
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/existing.txt").write_text("content")
    with pytest.raises(InputError, match="not empty"):
        labeler.label_dataset(tmp_path / "data", tmp_path / "labels", None)


def test_label_dataset_in_worker_process_writes_scene_mask(tmp_path):
    (tmp_path / "data/train").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "data/train/a.png"), create_test_image().source)
    assert (
        labeler.label_dataset(tmp_path / "data", tmp_path / "labels", tmp_path, BUNDLED_MODELS_DIRECTORY / "lookout")
        == 1
    )
    scene = load_dataset([tmp_path / "data", tmp_path / "labels"], "train").samples[0].read_scene_mask()
    assert [scene[5, 5], scene[-5, -5]] == [SceneClass.SKY, SceneClass.WATER]


@pytest.mark.parametrize(
    ("host_gib", "gpu_gib", "expected_count"), [(128, None, 14), (16, None, 4), (2, None, 1), (128, 8, 2)]
)
def test_worker_count_is_limited_by_memory(monkeypatch, host_gib, gpu_gib, expected_count):
    cuda = SimpleNamespace(is_available=lambda: gpu_gib is not None, mem_get_info=lambda: (gpu_gib * 2**30, 0))
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(labeler, "get_memory_size", lambda: host_gib * 2**30)
    monkeypatch.setattr(labeler, "torch", SimpleNamespace(cuda=cuda))
    assert labeler._compute_worker_count() == expected_count
