import json
from pathlib import Path

import cv2
import numpy as np
import pytest

pytest.importorskip("pycocotools")

from marine_perception.classes import SCENE_CLASSES
from marine_perception.datasets.dataset import Dataset
from marine_perception.datasets.sample import LabeledObject, Sample
from marine_perception.errors import InputError
from marine_perception.evaluation.evaluate import score_runs
from marine_perception.export.quantization_accuracy import compute_accuracy_drop


def create_square(x, y, side=10):
    return [x, y, x + side, y, x + side, y + side, x, y + side]


def create_ship(x, y):
    return LabeledObject("ship", (x, y, 10, 10), (np.reshape(create_square(x, y), (4, 2)).astype(np.float32),))


def create_detection(score, x, y, polygon=None):
    return {"label": "ship", "score": score, "box": [x, y, 10, 10], "polygons": [polygon or create_square(x, y)]}


def write_run(directory, rows):
    lines = [json.dumps({"stamp": 0, "detections": [], "wakes": [], "scene": None} | row) for row in rows]
    (directory / "frames.jsonl").write_text("\n".join(lines))
    return [directory]


def create_sample(name, **labels):
    return Sample(Path(name), name, 100, 100, **labels)


def test_score_runs_detection_metrics_match_expected_values(tmp_path):
    samples = [
        create_sample("sea/a.jpg", objects=[create_ship(0, 0), create_ship(50, 50)], labeled_classes={"ship"}),
        create_sample("river/b.jpg"),  # its boats are unlabeled, so it has no false alarms
    ]
    rows = [
        {
            "source": "a.jpg",
            "detections": [
                create_detection(0.9, 0, 0),
                create_detection(0.8, 80, 0),
                create_detection(0.7, 50, 50, create_square(50, 50, 5)),
            ],
        },
        {"source": "b.jpg", "detections": [create_detection(0.99, 0, 0)]},
    ]
    scores = score_runs(write_run(tmp_path, rows), Dataset(samples, ("ship",), SCENE_CLASSES), 0.3)
    # Precision is 1 up to a recall of one half (51 of COCO's 101 steps), then 2/3. The small polygon is unmatched.
    assert scores["ship box AP50"] == pytest.approx(dict.fromkeys(("sea", "all"), (51 + 50 * 2 / 3) / 101))
    assert scores["ship mask AP50"]["sea"] == pytest.approx(51 / 101)
    assert scores["ship false alarms per image"]["all"] == 1


def test_score_runs_without_detections_scores_zero(tmp_path):
    dataset = Dataset(
        [create_sample("a.jpg", objects=[create_ship(0, 0)], labeled_classes={"ship"})], ("ship",), SCENE_CLASSES
    )
    assert score_runs(write_run(tmp_path, [{"source": "a.jpg"}]), dataset, 0.3)["ship box AP50"] == {"all": 0}


def test_score_runs_without_matching_frames_raises_input_error(tmp_path):
    dataset = Dataset([create_sample("a.jpg", labeled_classes={"ship"})], ("ship",), SCENE_CLASSES)
    with pytest.raises(InputError, match="no frame matches an image of this split"):
        score_runs(write_run(tmp_path, [{"source": "other.jpg"}]), dataset, 0.3)


def test_score_runs_scene_metrics_match_expected_values(tmp_path):
    scene, water = np.zeros((2, 100, 100), np.uint8)
    scene[40:] = 1
    water[50:] = 255
    for name, mask in (("scene", scene), ("water", water), ("dense", water // 255)):
        cv2.imwrite(str(tmp_path / f"{name}.png"), mask)
    points = [(5, 5, "sky"), (5, 45, "sky"), (5, 90, "water")]
    sample = create_sample("a.jpg", water_mask=tmp_path / "water.png", scene_mask=tmp_path / "dense.png", points=points)
    run_directories = write_run(tmp_path, [{"source": "a.jpg", "scene": "scene.png"}])
    scores = score_runs(run_directories, Dataset([sample], (), SCENE_CLASSES), 0.3)
    assert scores["water IoU"]["all"] == pytest.approx(5 / 6)
    assert scores["scene point accuracy"]["all"] == pytest.approx(0.75)
    assert scores["scene mIoU"]["all"] == pytest.approx((4 / 5 + 5 / 6) / 2)


def test_accuracy_drop_is_that_of_worst_head():
    fp32_scores = {"ship box AP50": {"a": 0.9, "b": 0.5, "all": 0.8}, "water IoU": {"all": 0.9}}
    int8_scores = {"ship box AP50": {"a": 0.9, "b": 0.46, "all": 0.8}, "water IoU": {"all": 0.99}}
    assert compute_accuracy_drop(fp32_scores, int8_scores) == pytest.approx(0.02)
