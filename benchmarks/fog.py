"""Score detection in dense simulated fog with and without WSID, and compare WSID with the dark-channel prior.

The fog model shares no code with training: it has slanted bands, blur and shot noise, and ignores scene labels.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

from marine_perception.datasets.dataset import load_dataset
from marine_perception.evaluation.evaluate import MIN_EVALUATION_SCORE
from marine_perception.evaluation.metrics import ALL, BOX_AP, Scorer
from marine_perception.training.dehazing_losses import compute_ssim
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.pipeline import Stage, VisionPipeline
from marine_perception.vision.results import VisibilityCondition

FULL_WELL_ELECTRONS = 5000
READ_NOISE = 1.5 / 255  # together about 3.5 gray levels in fog


def add_fog(image, rng):
    """Add fog with a transmission from 0.1 to 0.3."""
    height, width = image.shape[:2]
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    bands = np.sin(rng.uniform(2, 7) * (y + rng.uniform(-0.5, 0.5) * x) + rng.uniform(0, 7))
    transmission = np.clip(rng.uniform(0.1, 0.3) + 0.06 * (y - 0.5) + 0.02 * bands, 0.1, 0.3)[..., None]
    airlight = rng.uniform(0.7, 0.92) + rng.uniform(0, 0.03) * np.array([1, 0, -1])
    light = cv2.GaussianBlur(image, (0, 0), 0.5) / 255 * transmission + airlight * (1 - transmission)
    measured = rng.poisson(light * FULL_WELL_ELECTRONS) / FULL_WELL_ELECTRONS + rng.normal(0, READ_NOISE, light.shape)
    return np.clip(255 * measured, 0, 255).round().astype(np.uint8)


def apply_dark_channel_prior(image):
    """Dehaze with 15 px patches, ω = 0.95, a guided filter and a minimum transmission of 0.1."""
    colors = image.astype(np.float32) / 255
    patch = np.ones((15, 15), np.uint8)
    dark = cv2.erode(colors.min(2), patch)
    airlight = colors[dark >= np.quantile(dark, 0.999)].mean(0)
    raw_transmission = 1 - 0.95 * cv2.erode((colors / airlight).min(2), patch)
    guide = colors.mean(2)

    def apply_box_filter(x):
        return cv2.blur(x, (61, 61))

    slope = (
        apply_box_filter(guide * raw_transmission) - apply_box_filter(guide) * apply_box_filter(raw_transmission)
    ) / (apply_box_filter(guide**2) - apply_box_filter(guide) ** 2 + 1e-3)
    transmission = np.maximum(
        apply_box_filter(slope) * guide
        + apply_box_filter(apply_box_filter(raw_transmission) - slope * apply_box_filter(guide)),
        0.1,
    )[..., None]
    return np.clip(255 * ((colors - airlight) / transmission + airlight), 0, 255).round().astype(np.uint8)


def compute_psnr_and_ssim(image, clear):
    pair = (torch.from_numpy(x).permute(2, 0, 1)[None] / 255 for x in (image, clear))
    return cv2.PSNR(image, clear), float(compute_ssim(*pair))


def compute_ship_ap(vision, dataset, images):
    scorer = Scorer(dataset, {}, alarm_score=1)
    for sample, image in zip(dataset.samples, images, strict=True):
        vision.reset()
        scorer.add_result(sample, vision.process_frame(image, 0.0, is_still=True))
    return scorer.compute_scores()[f"ship {BOX_AP}"][ALL]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--subset", default="photos", help="the image directory whose val split is used")
    parser.add_argument("--models", default="", help="a models directory, instead of the bundled weights")
    parser.add_argument("--profiles", nargs="*", default=["fast"])
    arguments = parser.parse_args()
    dataset = load_dataset([arguments.data], "val")
    dataset = replace(dataset, samples=[sample for sample in dataset.samples if sample.directory == arguments.subset])
    settings = {"models_directory": arguments.models, "min_score": MIN_EVALUATION_SCORE}

    rng = np.random.default_rng(0)
    dehazer = VisionPipeline(VisionParameters(dehaze="when_hazy", **settings), Stage.VISIBILITY)

    def dehaze_if_hazy(images):
        results = []
        for image in images:
            dehazer.reset()
            results.append(dehazer.dehaze_frame(image, 0.0))
        return [image for image, _ in results], sum(
            visibility.condition is VisibilityCondition.HAZY for _, visibility in results
        )

    clear = [sample.read_image() for sample in dataset.samples]
    fog = [add_fog(image, rng) for image in clear]
    (dehazed_clear, clear_hazy_count) = dehaze_if_hazy(clear)
    (dehazed_fog, fog_hazy_count) = dehaze_if_hazy(fog)
    print(
        f"Of {len(clear)} images, {clear_hazy_count} are classified as hazy without fog and {fog_hazy_count} with it."
    )
    conditions = {
        "clear": clear,
        "clear, WSID when hazy": dehazed_clear,
        "fog": fog,
        "fog, WSID when hazy": dehazed_fog,
        "fog, dark-channel prior": [apply_dark_channel_prior(image) for image in fog],
    }
    pipelines = [
        VisionPipeline(VisionParameters(profile=name, **settings), Stage.DETECTION) for name in arguments.profiles
    ]
    print("images | " + "".join(f"{name}: ship AP50 (of clear) | " for name in arguments.profiles) + "PSNR dB | SSIM")
    baselines = {}
    for name, images in conditions.items():
        cells = [name]
        for vision in pipelines:
            precision = compute_ship_ap(vision, dataset, images)
            cells.append(f"{precision:.3f} ({precision / baselines.setdefault(vision, precision):.0%})")
        if name.startswith("fog"):
            psnr, ssim = np.mean([compute_psnr_and_ssim(*pair) for pair in zip(images, clear, strict=True)], 0)
            cells += [f"{psnr:.1f}", f"{ssim:.3f}"]
        print(" | ".join(cells), flush=True)


if __name__ == "__main__":
    main()
