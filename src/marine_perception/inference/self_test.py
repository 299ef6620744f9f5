"""The start-up self-test: compare a backend's outputs on a synthetic image with those stored at export."""

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.inference.backends.base import Outputs
from marine_perception.inference.model_directory import OutputSummary
from marine_perception.inference.preprocessing import NetworkInput

# RMS difference divided by the reference's RMS. FP16 rounding gives about 0.01, and an all-zero output gives 1.
MAX_RELATIVE_ERROR = 0.2
# Manifests store summaries of the test image, so changing the image or these two constants invalidates them.
TOP_SCORE_COUNT = 8
SUMMARY_GRID_SIZE = (4, 3)


def create_test_image() -> NetworkInput:
    """Create a 640 × 360 image of a ship. It uses only integer arithmetic, so it is identical on every platform."""
    y, x = np.mgrid[:360, :640]
    ripple = (x * 7 + y * y * 3) // 40 % 9 * (y // 60) + (x * x + y * 131) % 7
    sky = np.stack([235 - y // 12, 190 + y // 6, 150 + y // 3])
    sea = np.stack([150 - y // 8, 120 - y // 8, 70 - y // 10]) + ripple
    image = np.where(y < 190, sky, sea).transpose(1, 2, 0).astype(np.uint8)
    is_foam = (y > 226) & (y < 244 - x // 60) & (x < 470) & (ripple % 3 > 0)
    is_hull = (y >= 178 - np.maximum(x - 400, 0) // 6) & (y < 232) & (x >= 130 + y // 8) & (x < 640 - y * 3 // 4)
    is_bridge = (y >= 122) & (y < 178) & (x >= 175) & (x < 250)
    is_window = is_bridge & (y % 14 < 4) & (x % 10 > 3)
    is_funnel = (y >= 98) & (y < 122) & (x >= 184) & (x < 202)
    is_container = (y >= 150) & (y < 178) & (x >= 264) & (x < 400) & (x % 34 > 2)
    is_mast = (y >= 120) & (y < 174) & (abs(x - 455) < 2)
    image[is_foam] = (240, 238, 232)
    image[is_hull] = (60, 38, 28)
    image[is_hull & (y > 218)] = (40, 45, 150)
    image[is_bridge] = (238, 240, 240)
    image[is_window] = (50, 45, 40)
    image[is_funnel] = (40, 60, 180)
    image[is_container] = (50, 100, 170)
    image[is_mast] = (230, 230, 230)
    return NetworkInput.from_scale(np.ascontiguousarray(image))


def summarize_outputs(outputs: Outputs) -> OutputSummary:
    """Reduce each of `outputs` to a few values that do not depend on the order of anchor points."""
    summary: dict[str, NDArray[np.floating]] = {}
    for name, output in outputs.items():
        if output.ndim == 3:
            channels = cv2.split(output)
            summary[name] = np.stack(
                [cv2.resize(channel, SUMMARY_GRID_SIZE, interpolation=cv2.INTER_AREA) for channel in channels]
            )
    if "scores" in outputs:
        scores = outputs["scores"].max(axis=1)
        summary["scores"] = np.sqrt(np.sort(scores)[-TOP_SCORE_COUNT:])
        weights = np.square(scores, dtype=np.float64) + 1e-30
        summary["boxes"] = np.average(outputs["boxes"], axis=0, weights=weights)
    return {name: [float(f"{value:.4g}") for value in values.ravel()] for name, values in summary.items()}


def compare_outputs(outputs: Outputs, reference: OutputSummary) -> str | None:
    """Return an error message for the first of `outputs` that differs from `reference`, or None if all agree."""
    summary = summarize_outputs(outputs)
    for name, expected in reference.items():
        if len(summary.get(name, ())) != len(expected):
            return f"output `{name}` is missing or has the wrong size"
        reference_norm = max(float(np.linalg.norm(expected)), 1e-9)
        relative_error = np.linalg.norm(np.subtract(summary[name], expected)) / reference_norm
        if not relative_error <= MAX_RELATIVE_ERROR:
            return (
                f"output `{name}` differs from the reference by {relative_error:.0%} (limit {MAX_RELATIVE_ERROR:.0%})"
            )
    return None
