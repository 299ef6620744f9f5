"""The infinite iterable data set of augmented training samples."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from random import Random

import cv2
import numpy as np
from numpy.typing import NDArray
from torch.utils.data import IterableDataset, get_worker_info

from marine_perception.classes import SCENE_CLASSES
from marine_perception.datasets.dataset import Dataset
from marine_perception.datasets.sample import Sample
from marine_perception.errors import InputError
from marine_perception.training.augmentation.artifacts import (
    apply_jpeg_compression,
    draw_text_overlay,
    reduce_resolution,
)
from marine_perception.training.augmentation.canvas import Canvas
from marine_perception.training.augmentation.copy_paste import CopyPasteAugmenter
from marine_perception.training.augmentation.cutouts import Cutout, extract_cutouts
from marine_perception.training.augmentation.decoded_sample import SCENE_CHANNEL, DecodedSample, decode_sample
from marine_perception.training.augmentation.mosaic import tile_frame, tile_strip
from marine_perception.training.augmentation.on_board import (
    draw_breaking_sea,
    draw_lens_drops,
    draw_own_ship,
    draw_stanchions,
)
from marine_perception.training.hardware import get_memory_size

Effect = Callable[[Canvas, Random], None]
SampleArrays = tuple[NDArray[np.generic], ...]

STRIP_PROBABILITY = 0.35
STRIP_HEIGHT_PX = 96
PASTE_PROBABILITY = 0.45
STRIP_PASTE_PROBABILITY = 0.65
FRAME_EFFECTS: dict[Effect, float] = {  # probabilities, in the order of application
    draw_breaking_sea: 0.15,
    draw_own_ship: 0.2,
    draw_stanchions: 0.05,
    draw_lens_drops: 0.06,
    draw_text_overlay: 0.08,
    reduce_resolution: 0.05,
    apply_jpeg_compression: 0.12,
}
STRIP_EFFECTS: dict[Effect, float] = {
    draw_breaking_sea: 0.1,
    draw_stanchions: 0.12,
    draw_lens_drops: 0.05,
    draw_text_overlay: 0.03,
    reduce_resolution: 0.35,
    apply_jpeg_compression: 0.15,
}
SCENE_DEPENDENT_EFFECTS = (draw_breaking_sea, draw_own_ship, draw_stanchions)
CACHE_MEMORY_FRACTION = 0.3
CACHE_BYTES_PER_PIXEL = 7  # the image, its half-size copy and the labels
MAX_CUTOUT_COUNT = 10_000
MAX_DECODER_THREAD_COUNT = 16


class AugmentedDataset(IterableDataset[SampleArrays]):
    """Random mosaics of `dataset`. The constructor decodes every sample, so that bad files fail before training.

    Args:
        dataset: The training split.
        size: Width and height of a frame in pixels.
        directory_weights: Factors on the sampling weights, by image directory.
        has_effects: Whether to apply `FRAME_EFFECTS` and `STRIP_EFFECTS`.
        strip_batch_size: If positive, some runs of this many samples are strips shaped like the horizon ROI. It must
            equal the loader's batch size.
    """

    def __init__(
        self,
        dataset: Dataset,
        size: tuple[int, int],
        directory_weights: Mapping[str, float],
        has_effects: bool = True,
        strip_batch_size: int = 0,
    ) -> None:
        self.seed = "0"
        self.scene_class_counts = np.zeros(len(dataset.scene_classes))
        self._dataset = dataset
        self._size = size
        self._has_effects = has_effects
        self._strip_batch_size = strip_batch_size
        self._has_standard_scene_classes = dataset.scene_classes == SCENE_CLASSES
        weights = compute_sampling_weights(dataset.samples, dataset.object_classes, directory_weights)
        self._cumulative_weights = list(accumulate(weights))
        self._cache: dict[int, DecodedSample] = {}
        self._copy_paste = CopyPasteAugmenter(self._scan_samples(), dataset.object_classes)

    def __iter__(self) -> Iterator[SampleArrays]:
        worker = get_worker_info()
        if worker is not None:
            cv2.setNumThreads(0)
        random = Random(f"{self.seed} {worker and worker.id}")
        while True:
            is_strip = self._strip_batch_size > 0 and random.random() < STRIP_PROBABILITY
            for _ in range(max(self._strip_batch_size, 1)):
                canvas = self.compose_strip(random) if is_strip else self.compose_frame(random)
                yield canvas.get_arrays()

    def compose_frame(self, random: Random) -> Canvas:
        """Return one augmented sample of the frame size."""
        canvas = Canvas(*self._size, self._dataset.object_classes)
        tile_frame(canvas, lambda: self._choose_sample(random), random)
        if random.random() < PASTE_PROBABILITY:
            self._copy_paste.paste_objects(canvas, random)
        self._apply_effects(canvas, FRAME_EFFECTS, random)
        return canvas

    def compose_strip(self, random: Random) -> Canvas:
        """Return one augmented sample of twice the frame width and `STRIP_HEIGHT_PX` rows."""
        canvas = Canvas(2 * self._size[0], STRIP_HEIGHT_PX, self._dataset.object_classes)
        tile_strip(canvas, lambda: self._choose_sample(random), random)
        if random.random() < STRIP_PASTE_PROBABILITY:
            self._copy_paste.paste_objects(canvas, random)
        self._apply_effects(canvas, STRIP_EFFECTS, random)
        return canvas

    def _apply_effects(self, canvas: Canvas, probabilities: Mapping[Effect, float], random: Random) -> None:
        if not self._has_effects:
            return
        for effect, probability in probabilities.items():
            is_applicable = self._has_standard_scene_classes or effect not in SCENE_DEPENDENT_EFFECTS
            if random.random() < probability and is_applicable:
                effect(canvas, random)

    def _choose_sample(self, random: Random) -> DecodedSample:
        (index,) = random.choices(range(len(self._cumulative_weights)), cum_weights=self._cumulative_weights)
        return self._cache.get(index) or self._decode_sample(index)

    def _decode_sample(self, index: int) -> DecodedSample:
        return decode_sample(self._dataset.samples[index], self._dataset.object_classes, self._dataset.scene_classes)

    def _scan_samples(self) -> list[Cutout]:
        """Fill the cache and `scene_class_counts`, and return the cutouts for copy-paste augmentation."""
        cache_limit_bytes = CACHE_MEMORY_FRACTION * get_memory_size()
        sample_bytes = (CACHE_BYTES_PER_PIXEL * sample.width * sample.height for sample in self._dataset.samples)
        cumulative_bytes = list(accumulate(sample_bytes))
        cutouts: list[Cutout] = []

        def scan_sample(index: int) -> tuple[NDArray[np.int64], list[Cutout]]:
            source = self._decode_sample(index)
            if cumulative_bytes[index] <= cache_limit_bytes:
                self._cache[index] = source
            needs_cutouts = self._has_standard_scene_classes and len(cutouts) < MAX_CUTOUT_COUNT
            class_counts = np.bincount(source.labels[::8, ::8, SCENE_CHANNEL].ravel(), minlength=256)
            return class_counts, extract_cutouts(source, self._dataset.object_classes) if needs_cutouts else []

        with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_DECODER_THREAD_COUNT)) as pool:
            for class_counts, sample_cutouts in pool.map(scan_sample, range(len(cumulative_bytes))):
                self.scene_class_counts += class_counts[: len(self.scene_class_counts)]
                cutouts += sample_cutouts
        return cutouts[:MAX_CUTOUT_COUNT]


def compute_sampling_weights(
    samples: Sequence[Sample], classes: Sequence[str], directory_weights: Mapping[str, float]
) -> list[float]:
    """Return a weight per sample that favors small directories, images with many objects, and rare `classes`."""
    directory_sizes = Counter(sample.directory for sample in samples)
    if unknown := sorted(set(directory_weights) - set(directory_sizes)):
        raise InputError(
            f"--weight: no training images in '{unknown[0]}'; the directories are {', '.join(directory_sizes)}"
        )
    labels_by_sample = [
        [item.label for item in sample.objects if item.label in classes and not item.is_crowd] for sample in samples
    ]
    image_counts = Counter(label for labels in labels_by_sample for label in set(labels))
    max_image_count = max(image_counts.values(), default=1)
    weights = []
    for sample, labels in zip(samples, labels_by_sample, strict=True):
        directory_factor = directory_weights.get(sample.directory, 1.0) * directory_sizes[sample.directory] ** -0.3
        object_count_factor = (1 + min(len(labels), 4)) ** 0.5
        rarity_factor = max((max_image_count / image_counts[label] for label in labels), default=1) ** 0.3
        weights.append(directory_factor * object_count_factor * rarity_factor)
    return weights
