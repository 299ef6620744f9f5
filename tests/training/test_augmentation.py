from dataclasses import replace
from itertools import islice
from random import Random

import cv2
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, default_collate

from marine_perception.classes import SCENE_CLASSES, UNLABELED, SceneClass
from marine_perception.datasets.dataset import Dataset
from marine_perception.datasets.sample import LabeledObject, Sample
from marine_perception.networks.batch import NOT_WATER, Batch
from marine_perception.networks.scene_loss import SceneLoss
from marine_perception.training.augmentation import copy_paste, photometric
from marine_perception.training.augmentation.canvas import Canvas
from marine_perception.training.augmentation.cutouts import extract_cutouts
from marine_perception.training.augmentation.dataset import STRIP_HEIGHT_PX, AugmentedDataset, compute_sampling_weights
from marine_perception.training.augmentation.decoded_sample import decode_sample
from marine_perception.training.augmentation.mosaic import tile_frame, tile_strip
from marine_perception.training.augmentation.on_board import (
    draw_breaking_sea,
    draw_lens_drops,
    draw_own_ship,
    draw_stanchions,
)

CLASSES = ("ship", "buoy", "wake")
HORIZON_ROW = 40


def create_canvas(sample):
    canvas = Canvas(sample.width, sample.height, CLASSES)
    canvas.warp_sample(decode_sample(sample, CLASSES, SCENE_CLASSES), np.eye(2, 3), (0, 0, sample.width, sample.height))
    return canvas


def create_batch(sample, batch_size):
    bgr_images, *labels = default_collate([create_canvas(sample).get_arrays()] * batch_size)
    return Batch(bgr_images.permute(0, 3, 1, 2) / 255, *labels)


def find_red_pixels(canvas):
    return (canvas.image[..., 2] > 128) & (canvas.image[..., 0] < 90)


def generate_pasted_canvases(sample):
    cutouts = extract_cutouts(decode_sample(sample, CLASSES, SCENE_CLASSES), CLASSES)
    augmenter = copy_paste.CopyPasteAugmenter(cutouts, CLASSES)
    random = Random(2)
    for _ in range(20):
        canvas = create_canvas(sample)
        augmenter.paste_objects(canvas, random)
        yield canvas


def test_tile_frame_keeps_labels_aligned_with_pixels(red_ship_sample):
    source = decode_sample(red_ship_sample, CLASSES, SCENE_CLASSES)
    random = Random(1)
    checked_count = 0
    for _ in range(60):
        canvas = Canvas(320, 192, CLASSES)
        tile_frame(canvas, lambda: source, random)
        is_red = find_red_pixels(canvas)
        assert (is_red[2::4, 2::4] != (canvas.scene == SceneClass.SHIP)).mean() < 0.02
        is_truncated = is_red[[0, -1]].any() or is_red[:, [0, -1]].any()
        if canvas.object_count == 1 and canvas.is_annotated[0].all() and not is_truncated:
            x, y, width, height = cv2.boundingRect(is_red.astype(np.uint8))
            assert canvas.boxes[0] == pytest.approx([x, y, x + width, y + height], abs=1.5)
            assert is_red[2::4, 2::4][canvas.instances == 1].mean() > 0.85
            checked_count += 1
    assert checked_count > 10


def test_tile_strip_covers_canvas_with_aligned_labels(red_ship_sample):
    source = decode_sample(red_ship_sample, CLASSES, SCENE_CLASSES)
    random = Random(1)
    object_count = 0
    for _ in range(30):
        canvas = Canvas(640, STRIP_HEIGHT_PX, CLASSES)
        tile_strip(canvas, lambda: source, random)
        is_red = find_red_pixels(canvas)
        assert (canvas.scene == UNLABELED).mean() < 0.15
        assert (is_red[2::4, 2::4] != (canvas.scene == SceneClass.SHIP)).mean() < 0.02
        for left, top, right, bottom in canvas.boxes[: canvas.object_count].round().astype(int):
            assert is_red[top:bottom, left:right].mean() > 0.8
        object_count += canvas.object_count
    assert object_count > 30


def test_augmented_dataset_with_strips_yields_uniform_batches_of_both_shapes(red_ship_sample):
    dataset = AugmentedDataset(Dataset([red_ship_sample], CLASSES, SCENE_CLASSES), (128, 64), {}, strip_batch_size=3)
    shapes = {(batch[0].shape, batch[-1].shape) for batch in islice(DataLoader(dataset, 3), 30)}
    assert shapes == {((3, 64, 128, 3), (3, 16, 32)), ((3, 96, 256, 3), (3, 24, 64))}


def test_augmented_dataset_samples_depend_only_on_seed(red_ship_sample):
    def generate_images(seed):
        dataset = AugmentedDataset(Dataset([red_ship_sample], CLASSES, SCENE_CLASSES), (128, 64), {})
        dataset.seed = seed
        return np.stack([arrays[0] for arrays in islice(dataset, 20)])

    assert np.array_equal(generate_images("1"), generate_images("1"))
    assert not np.array_equal(generate_images("1"), generate_images("2"))


def test_canvas_unlabeled_class_is_negative_only_where_scene_excludes_it(red_ship_sample):
    canvas = create_canvas(red_ship_sample)
    sky, ship, water = (canvas.is_annotated[:, row, 40].tolist() for row in (2, 25, 40))
    assert (sky, ship, water) == ([True, True, True], [True, False, True], [True, True, False])


def test_canvas_unlabeled_image_has_no_annotations(red_ship_sample):
    canvas = create_canvas(Sample(red_ship_sample.image_path, "a.png", 320, 192))
    assert not canvas.is_annotated.any()
    assert (canvas.scene == UNLABELED).all()


def test_canvas_ignore_region_is_neither_object_nor_negative(red_ship_sample):
    red_ship_sample.objects.append(LabeledObject("ship", (240, 140, 40, 20), is_crowd=True))
    canvas = create_canvas(red_ship_sample)
    assert canvas.object_count == 1
    assert not canvas.is_annotated[:, 35:40, 60:70].any()
    assert np.count_nonzero(~canvas.is_annotated[0]) == 5 * 10


def test_paste_objects_labels_visible_ships_on_water(red_ship_sample):
    pasted_count = 0
    for canvas in generate_pasted_canvases(red_ship_sample):
        for left, top, right, bottom in canvas.boxes[1 : canvas.object_count]:
            assert bottom >= HORIZON_ROW - 2
            assert canvas.image[int((top + bottom) / 2), int((left + right) / 2), 2] > 40
            pasted_count += 1
    assert pasted_count > 15


@pytest.mark.parametrize(("probability", "expects_shoreline"), [(1, True), (0, False)])
def test_paste_objects_at_shoreline_stay_at_far_edge_of_water(
    red_ship_sample, monkeypatch, probability, expects_shoreline
):
    monkeypatch.setattr(copy_paste, "SHORELINE_PROBABILITY", probability)
    boxes = np.concatenate(
        [canvas.boxes[1 : canvas.object_count] for canvas in generate_pasted_canvases(red_ship_sample)]
    )
    max_offsets = 8 + 0.2 * (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    assert len(boxes) > 15
    assert (boxes[:, 3] - HORIZON_ROW <= max_offsets).all() == expects_shoreline


@pytest.mark.parametrize("effect", [draw_own_ship, draw_stanchions, draw_lens_drops])
def test_on_board_effect_changes_image_but_no_object_label(red_ship_sample, effect):
    original = create_canvas(red_ship_sample)
    changed_count = 0
    for seed in range(20):
        canvas = create_canvas(red_ship_sample)
        effect(canvas, Random(seed))
        changed_count += not np.array_equal(canvas.image, original.image)
        assert np.array_equal(canvas.boxes, original.boxes)
        assert np.array_equal(canvas.instances, original.instances)
    assert changed_count > 12


@pytest.mark.parametrize("covered_class", [SceneClass.WATER, SceneClass.SKY])
def test_draw_own_ship_labels_deck_as_background_that_is_not_water(red_ship_sample, covered_class):
    is_deck_labeled = []
    for seed in range(20):
        canvas = create_canvas(red_ship_sample)
        canvas.scene[30:] = covered_class
        original_image = canvas.image.copy()
        draw_own_ship(canvas, Random(seed))
        is_covered = (canvas.image != original_image).any(axis=2).reshape(48, 4, 80, 4).all(axis=(1, 3))
        is_deck_labeled.extend(canvas.scene[-2:][is_covered[-2:]] == NOT_WATER)
        assert canvas.is_annotated[:, (canvas.scene == NOT_WATER) & (canvas.instances == 0)].all()
    assert len(is_deck_labeled) > 1000
    assert np.mean(is_deck_labeled) > 0.8


def test_draw_lens_drops_leaves_object_center_unchanged(red_ship_sample):
    for seed in range(40):
        canvas = create_canvas(red_ship_sample)
        draw_lens_drops(canvas, Random(seed))
        assert (canvas.image[97:103, 157:163] == (0, 0, 255)).all()


def test_draw_breaking_sea_changes_only_open_water(red_ship_sample):
    sample = replace(red_ship_sample, objects=[LabeledObject("buoy", (40, 150, 10, 10))])
    original = create_canvas(sample)
    is_changed = np.zeros((192, 320), bool)
    for seed in range(10):
        canvas = create_canvas(sample)
        draw_breaking_sea(canvas, Random(seed))
        is_changed |= (canvas.image != original.image).any(axis=2)
        assert np.array_equal(canvas.scene, original.scene)
    assert is_changed[140:].mean() > 0.5
    assert not is_changed[: HORIZON_ROW - 4].any()
    assert not is_changed[150:160, 40:50].any()


def test_draw_breaking_sea_skips_image_with_large_vessel(red_ship_sample):
    canvas = create_canvas(red_ship_sample)
    for seed in range(10):
        draw_breaking_sea(canvas, Random(seed))
    assert np.array_equal(canvas.image, red_ship_sample.read_image())


def test_photometric_augmentation_changes_images_but_no_labels(red_ship_sample):
    batch = create_batch(red_ship_sample, 16)
    torch.manual_seed(0)
    augmented = photometric.apply_photometric_augmentation(batch, has_standard_scene_classes=True)
    assert 0 <= augmented.images.min() <= augmented.images.max() <= 1
    assert augmented.images.mean(dim=(1, 2, 3)).std() > 0.03
    assert all(before is after for before, after in zip(batch[1:], augmented[1:], strict=True))


def augment_with_probabilities(sample, monkeypatch, night, thermal):
    monkeypatch.setattr(photometric, "HAZE_PROBABILITY", 0)
    monkeypatch.setattr(photometric, "NIGHT_PROBABILITY", night)
    monkeypatch.setattr(photometric, "THERMAL_PROBABILITY", thermal)
    torch.manual_seed(0)
    batch = create_batch(sample, 12)
    return photometric.apply_photometric_augmentation(batch._replace(images=batch.images.sqrt()), False).images


def test_photometric_night_images_are_dark(red_ship_sample, monkeypatch):
    day_images = augment_with_probabilities(red_ship_sample, monkeypatch, night=0, thermal=0)
    night_images = augment_with_probabilities(red_ship_sample, monkeypatch, night=1, thermal=0)
    assert night_images.mean(dim=(1, 2, 3)).max() < 0.26 < day_images.mean()


def test_photometric_thermal_images_are_gray_in_both_polarities(red_ship_sample, monkeypatch):
    images = augment_with_probabilities(red_ship_sample, monkeypatch, night=0, thermal=1)
    sky_colors = images[:, :, :30].mean(dim=(2, 3))
    water_colors = images[:, :, 150:].mean(dim=(2, 3))
    assert sky_colors.std(dim=1).max() < 0.01
    assert set((sky_colors[:, 0] > water_colors[:, 0]).tolist()) == {False, True}


def test_sampling_weights_favor_rare_classes(red_ship_sample):
    buoy_sample = Sample(red_ship_sample.image_path, "b.png", 320, 192, [LabeledObject("buoy", (1, 1, 5, 5))])
    weights = compute_sampling_weights([red_ship_sample] * 9 + [buoy_sample], CLASSES, {})
    assert weights[-1] > 1.5 * weights[0]


def test_decode_sample_with_only_water_mask_labels_the_rest_not_water(red_ship_sample, tmp_path):
    water_mask = np.where(red_ship_sample.read_scene_mask() == SceneClass.WATER, 255, 0).astype(np.uint8)
    cv2.imwrite(str(tmp_path / "water.png"), water_mask)
    sample = Sample(red_ship_sample.image_path, "a.png", 320, 192, water_mask=tmp_path / "water.png")
    sky_labels = torch.from_numpy(decode_sample(sample, CLASSES, SCENE_CLASSES).labels[None, :8, :8, 0])
    loss = SceneLoss(SCENE_CLASSES, is_weighted=False)(torch.zeros(1, 6, 8, 8), sky_labels)
    assert loss == pytest.approx(-np.log(5 / 6))
