"""Measure how often real images are classified as hazy. Usage: visibility_gate.py DATA

The thresholds were chosen on the even-numbered hazy images, in name order, and on training images.
"""

import sys
import time
from collections import Counter
from pathlib import Path

import cv2

from marine_perception.datasets.dataset import load_splits
from marine_perception.vision.visibility import VisibilityClassifier


def main(data):
    splits = load_splits([data])
    hazy = [sample for sample in splits["train"].samples if sample.directory == "haze"]
    groups = {"haze, fitted on": hazy[::2], "haze, held out": hazy[1::2]}
    for sample in splits["val"].samples:
        groups.setdefault(f"{sample.directory}, val", []).append(sample)
    for name, samples in groups.items():
        counts = Counter(VisibilityClassifier().update(sample.read_image(), 0).condition.value for sample in samples)
        print(f"{name}: {counts['hazy']} of {len(samples)} hazy ({counts['hazy'] / len(samples):.0%}) {dict(counts)}")

    cv2.setNumThreads(1)
    classifier = VisibilityClassifier()
    frame = cv2.resize(hazy[0].read_image(), (1920, 1080))
    start_s = time.process_time()
    for stamp in range(1000):
        classifier.update(frame, stamp, (500, 520))
    print(f"{time.process_time() - start_s:.2f} ms of CPU for each 1080p frame")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
