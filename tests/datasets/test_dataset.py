import json

import cv2
import numpy as np
import pytest
from PIL import Image

from marine_perception.datasets.dataset import load_dataset, load_splits
from marine_perception.datasets.label_formats import PARTIAL_FLAG
from marine_perception.datasets.labelme import build_labelme_document
from marine_perception.datasets.sample import LabeledObject
from marine_perception.errors import InputError
from marine_perception.training.augmentation.decoded_sample import decode_sample

BOX = (20.0, 10.0, 40.0, 20.0)
TRIANGLE = [20, 10, 60, 10, 60, 30]


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        cv2.imwrite(str(path), content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), newline="")


def write_image(path):
    write_file(path, np.full((50, 100, 3), 90, np.uint8))


def create_coco_document(file_name, category_id=7, **annotation):
    return {
        "images": [{"id": 1, "file_name": file_name, "width": 100, "height": 50}],
        "categories": [{"id": 7, "name": "Tug"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": category_id, "bbox": BOX, **annotation}],
    }


LAYOUTS = {
    "coco": ("train2017/a.jpg", {"annotations/instances_train2017.json": create_coco_document("a.jpg")}),
    "roboflow": ("train/a.jpg", {"train/_annotations.coco.json": create_coco_document("a.jpg")}),
    "windows path": ("images/sea/a.jpg", {"labels/train.json": create_coco_document("C:\\data\\sea\\A.JPG")}),
    "yolo": ("images/train/a.jpg", {"data.yaml": "names: {0: tug}", "labels/train/a.txt": "0 0.4 0.4 0.4 0.4"}),
    "yolo polygon": ("train/images/a.png", {"data.yaml": "names: [tug]", "train/labels/a.txt": "0 .2 .2 .6 .2 .6 .6"}),
    "yolo from windows": (
        "train/a.jpg",
        {"classes.txt": "\ufeffTug\r\n\r\n", "train/a.txt": "\r\n0\t.4\t.4\t.4\t.4\r\n"},
    ),
    "labelme": (
        "train/a.jpg",
        {"train/a.json": {"shapes": [{"label": "tug", "shape_type": "rectangle", "points": [[60, 30], [20, 10]]}]}},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_load_dataset_each_layout_gives_same_object(tmp_path, layout):
    image_name, files = LAYOUTS[layout]
    write_image(tmp_path / image_name)
    for name, content in files.items():
        write_file(tmp_path / name, content)
    dataset = load_dataset([tmp_path], "train")
    (sample,) = dataset.samples
    assert dataset.object_classes == ("tug",)
    assert sample.labeled_classes == {"tug"}
    assert [item.box for item in sample.objects] == [pytest.approx(BOX)]


def test_load_splits_same_filename_keeps_labels_per_split(tmp_path):
    write_file(tmp_path / "classes.txt", "tug\nferry")
    for index, split in enumerate(("train", "valid")):
        write_image(tmp_path / split / "images/a.jpg")
        write_file(tmp_path / split / "labels/a.txt", f"{index} .4 .4 .4 .4")
    splits = load_splits([tmp_path])
    assert {name: dataset.samples[0].objects[0].label for name, dataset in splits.items()} == {
        "train": "tug",
        "val": "ferry",
    }


def test_load_dataset_without_splits_holds_out_one_tenth(tmp_path):
    for index in range(100):
        write_image(tmp_path / f"{index}.png")
    assert 4 <= len(load_dataset([tmp_path], "val").samples) <= 18


def test_load_dataset_reports_all_errors_together(tmp_path):
    write_image(tmp_path / "images/a.jpg")
    write_file(tmp_path / "labels/missing_train.json", create_coco_document("gone.jpg"))
    write_file(tmp_path / "labels/stray_train.json", create_coco_document("a.jpg", category_id=9))
    write_file(tmp_path / "labels/cut_train.json", '{"images": [')
    write_file(tmp_path / "images/broken.jpg", "not an image")
    with pytest.raises(InputError) as error_info:
        load_dataset([tmp_path], "train")
    for expected_message in (
        "'gone.jpg' is missing",
        "class 9",
        "cut_train.json: malformed",
        "broken.jpg: not a readable",
    ):
        assert expected_message in str(error_info.value)


@pytest.mark.parametrize(
    ("line", "expected_message"), [("3 .4 .4 .4 .4", "line 1: class 3 is out of range"), ("0 40 20 40 20", "fractions")]
)
def test_load_dataset_invalid_yolo_line_raises_input_error(tmp_path, line, expected_message):
    write_image(tmp_path / "train/a.jpg")
    write_file(tmp_path / "classes.txt", "tug")
    write_file(tmp_path / "train/a.txt", line)
    with pytest.raises(InputError, match=expected_message):
        load_dataset([tmp_path], "train")


def test_load_dataset_empty_split_raises_input_error(tmp_path):
    write_image(tmp_path / "train/a.jpg")
    with pytest.raises(InputError, match="'val' split is empty"):
        load_dataset([tmp_path], "val")


def test_palette_mask_keeps_class_indices(tmp_path):
    write_image(tmp_path / "images/train/a.jpg")
    write_file(tmp_path / "scene_classes.txt", "sea\nland\nice")
    mask = Image.fromarray(np.full((50, 100), 2, np.uint8))
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    (tmp_path / "masks/train").mkdir(parents=True)
    mask.save(tmp_path / "masks/train/a.png")
    dataset = load_dataset([tmp_path], "train")
    assert dataset.scene_classes == ("sea", "land", "ice")
    assert (dataset.samples[0].read_scene_mask() == 2).all()
    with pytest.raises(InputError, match="class 2 is out of range"):
        decode_sample(dataset.samples[0], (), ("sea", "land"))


def test_later_directory_adds_polygons_but_no_objects(tmp_path):
    primary_directory = tmp_path / "primary"
    secondary_directory = tmp_path / "secondary"
    write_image(primary_directory / "images/a.jpg")
    write_file(primary_directory / "labels/train.json", create_coco_document("a.jpg"))
    polygon = np.array(TRIANGLE, np.float32).reshape(-1, 2) + 1
    secondary_objects = [LabeledObject("tug", BOX, (polygon,)), LabeledObject("tug", (70, 30, 10, 10))]
    path = secondary_directory / "outlines_train/a.json"
    write_file(
        path, build_labelme_document(load_dataset([primary_directory], "train").samples[0], secondary_objects, path)
    )
    (item,) = load_dataset([primary_directory, secondary_directory], "train").samples[0].objects
    assert item.box == BOX
    np.testing.assert_array_equal(item.polygons[0], polygon)


def test_real_data_has_published_split_counts(shared_data):
    splits = load_splits([shared_data])
    assert {name: len(dataset.samples) for name, dataset in splits.items()} == {"train": 7374, "val": 998}
    assert not any("clips" in sample.image_path.parts for sample in splits["train"].samples)


YOLO_LINE = "0 .4 .4 .4 .4"
CLASS_FILES = {"data.yaml": "names: [tug]"}
RECTANGLE = {"label": "tug", "shape_type": "rectangle", "points": [[20, 10], [60, 30]]}
LOWER_HALF = np.repeat(np.array([0, 1], np.uint8), 2500).reshape(50, 100)


def write_dataset(root, image_name, files):
    write_image(root / image_name)
    for name, content in files.items():
        write_file(root / name, content)


@pytest.mark.parametrize(
    ("image_name", "files"),
    [
        ("Images/Train/a.jpg", {**CLASS_FILES, "Labels/Train/a.txt": YOLO_LINE, "preview.png": LOWER_HALF}),
        ("sea-test/train/a.jpg", {"sea-test/data.yaml": "names: [tug]", "sea-test/train/a.txt": YOLO_LINE}),
        ("train/a.jpg", {"train/_darknet.labels": "tug", "train/a.txt": YOLO_LINE}),
        ("train/a.jpg", {"data.yaml": "names: {1: tug}", "train/a.txt": "1 .4 .4 .4 .4"}),
        ("train/a.jpg", {"classes.txt": "ferry", "train/classes.txt": "tug", "train/a.txt": YOLO_LINE}),
        ("train/a.jpg", {**CLASS_FILES, "train/a.txt": "0 0,4 0,4 0,4 0,4"}),
        ("train/a.jpg", {**CLASS_FILES, "train/a.txt": "0,0.4,0.4,0.4,0.4,"}),
        ("train/a.jpg", {"train/x.json": create_coco_document("a.jpg", "7", image_id="1", iscrowd="0")}),
        ("train/a.jpg", {"train/a.json": {"shapes": [RECTANGLE | {"label": "\uff34ug", "shape_type": "Rectangle"}]}}),
        (
            "train/a.jpg",
            {
                "train/_annotations.coco.json": create_coco_document("a.jpg")
                | {
                    "categories": [
                        {"id": 0, "name": "boats", "supercategory": "none"},
                        {"id": 7, "name": "tug", "supercategory": "boats"},
                    ]
                }
            },
        ),
    ],
)
def test_load_dataset_accepts_format_variants(tmp_path, image_name, files):
    write_dataset(tmp_path, image_name, files)
    dataset = load_dataset([tmp_path], "train")
    ((item,),) = [sample.objects for sample in dataset.samples]
    assert (dataset.object_classes, item.label, item.box, item.is_crowd) == (("tug",), "tug", pytest.approx(BOX), False)


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({"data.yaml": "names: tug", "a.txt": YOLO_LINE}, "names must be a list"),
        ({**CLASS_FILES, "a.txt": "tug .4 .4 .4 .4"}, "line 1: expected only numbers"),
        ({"x.json": create_coco_document("a.jpg", image_id=2)}, "image_id 2 is not among"),
        (
            {"x.json": create_coco_document("a.jpg") | {"images": create_coco_document("a.jpg")["images"] * 2}},
            "same id",
        ),
        ({"x.json": {"images": [], "annotations": []}}, "categories"),
        ({"x.json": create_coco_document(None)}, "malformed"),
        ({"x.json": create_coco_document("a.jpg", bbox=[0.2, 0.2, 0.4, 0.4])}, "fractions"),
        ({"x.json": create_coco_document("a.jpg", bbox=[60, 30, -40, -20])}, "negative"),
        ({"a.json": {"shapes": [RECTANGLE | {"points": [[None, 1], [2, 3]]}]}}, "not a number"),
        ({"a.json": {"shapes": [RECTANGLE | {"label": None}]}}, "no name"),
        ({"a.json": {"shapes": [RECTANGLE], "imageWidth": 200, "imageHeight": 100}}, "100x50, not 200x100"),
        ({"a.json": {"shapes": [{"label": "watr", "shape_type": "point", "points": [[1, 1]]}]}}, "'watr'"),
        ({"a.xml": "<annotation></annotation>"}, "Pascal VOC"),
        ({"a_mask.png": LOWER_HALF}, "put masks under masks/"),
    ],
)
def test_load_splits_invalid_labels_raise_input_error(tmp_path, files, expected_message):
    write_dataset(tmp_path, "a.jpg", files)
    with pytest.raises(InputError, match=expected_message):
        load_splits([tmp_path])


def test_load_splits_non_utf8_class_list_raises_input_error(tmp_path):
    write_dataset(tmp_path, "a.jpg", {"a.txt": YOLO_LINE})
    (tmp_path / "classes.txt").write_text("bøye", "cp1252")
    with pytest.raises(InputError, match=r"classes\.txt: not UTF-8"):
        load_splits([tmp_path])


def test_load_splits_reads_split_lists(tmp_path):
    write_image(tmp_path / "images/a.jpg")
    write_dataset(tmp_path, "images/b.jpg", {"train.txt": "./images/a.jpg", "val.txt": "C:\\sea\\images\\b.jpg\r\n"})
    splits = load_splits([tmp_path])
    assert {name: dataset.samples[0].name for name, dataset in splits.items()} == {"train": "a.jpg", "val": "b.jpg"}


@pytest.mark.parametrize(
    "mask", [LOWER_HALF.astype(np.uint16), np.dstack([LOWER_HALF] * 3), np.dstack([0 * LOWER_HALF] * 2 + [LOWER_HALF])]
)
def test_masks_of_any_depth_or_channel_count_keep_values(tmp_path, mask):
    write_dataset(tmp_path, "images/train/a.jpg", {"water/a.png": mask, "masks/a_mask.png": mask})
    (sample,) = load_dataset([tmp_path], "train").samples
    np.testing.assert_array_equal(sample.read_water_mask(), LOWER_HALF > 0)
    np.testing.assert_array_equal(sample.read_scene_mask(), LOWER_HALF)


@pytest.mark.parametrize(
    ("name", "mask", "expected_message"),
    [
        ("a.png", np.dstack([255 * LOWER_HALF, LOWER_HALF, 0 * LOWER_HALF]), "contains colors"),
        ("a.png", LOWER_HALF.astype(np.uint16) * 257, "class 257"),
        ("a.png", "not an image", "not a readable"),
        ("a.bmp", LOWER_HALF, "must be a PNG"),
    ],
)
def test_scene_mask_without_class_indices_raises_input_error(tmp_path, name, mask, expected_message):
    write_dataset(tmp_path, "images/train/a.jpg", {f"masks/{name}": mask})
    with pytest.raises(InputError, match=expected_message):
        load_dataset([tmp_path], "train").samples[0].read_scene_mask()


def test_later_directory_adds_ignore_regions_to_labeled_class(tmp_path):
    write_dataset(tmp_path / "primary", "images/a.jpg", {"train.json": create_coco_document("a.jpg")})
    write_file(tmp_path / "secondary/train.json", create_coco_document("a.jpg", bbox=[70, 30, 10, 10], iscrowd=1))
    (sample,) = load_dataset([tmp_path / "primary", tmp_path / "secondary"], "train").samples
    assert sample.objects == [LabeledObject("tug", BOX), LabeledObject("tug", (70, 30, 10, 10), is_crowd=True)]


def test_later_directory_resolves_name_shared_with_subdirectory(tmp_path):
    write_image(tmp_path / "primary/images/a.jpg")
    write_image(tmp_path / "primary/images/sea/a.jpg")
    write_file(tmp_path / "secondary/labels.json", create_coco_document("a.jpg"))
    splits = load_splits([tmp_path / "primary", tmp_path / "secondary"])
    object_counts = {sample.name: len(sample.objects) for dataset in splits.values() for sample in dataset.samples}
    assert object_counts == {"a.jpg": 1, "sea/a.jpg": 0}


@pytest.mark.parametrize(("flags", "expected_classes"), [({}, {"tug", "buoy"}), ({PARTIAL_FLAG: True}, {"tug"})])
def test_labelme_partial_flag_limits_labeled_classes(tmp_path, flags, expected_classes):
    write_dataset(tmp_path, "train/a.jpg", {"train/a.json": {"shapes": [RECTANGLE], "flags": flags}})
    write_dataset(tmp_path, "train/b.jpg", {"train/b.json": {"shapes": [RECTANGLE | {"label": "buoy"}]}})
    assert load_dataset([tmp_path], "train").samples[0].labeled_classes == expected_classes


def write_binary_mask(root, directory, mode):
    write_image(root / "images/train/a.jpg")
    (root / directory).mkdir()
    Image.fromarray(LOWER_HALF > 0).convert(mode).save(root / directory / "a.png")


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "RGBA", "I;16"])
def test_binary_scene_masks_raise_input_error(tmp_path, mode):
    write_binary_mask(tmp_path, "masks", mode)
    with pytest.raises(InputError, match=r"masks: every mask is binary .* rename the directory to water/"):
        load_splits([tmp_path])


@pytest.mark.parametrize("mode", ["1", "L"])
def test_binary_water_masks_are_read(tmp_path, mode):
    write_binary_mask(tmp_path, "water", mode)
    np.testing.assert_array_equal(load_dataset([tmp_path], "train").samples[0].read_water_mask(), LOWER_HALF > 0)


def test_one_bit_scene_masks_with_custom_classes_are_read(tmp_path):
    write_binary_mask(tmp_path, "masks", "1")
    write_file(tmp_path / "scene_classes.txt", "land\nwater")
    np.testing.assert_array_equal(load_dataset([tmp_path], "train").samples[0].read_scene_mask(), LOWER_HALF)


def test_partly_unlabeled_sky_mask_among_index_masks_is_read(tmp_path):
    write_binary_mask(tmp_path, "masks", "L")
    write_dataset(tmp_path, "images/train/b.jpg", {"masks/b.png": LOWER_HALF})
    np.testing.assert_array_equal(load_dataset([tmp_path], "train").samples[0].read_scene_mask(), 255 * LOWER_HALF)
