"""Time each stage of a 1080p frame on the GPU. tests/inference/backends/test_gpu.py checks the results."""

import argparse
import statistics
import time

from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.inference.self_test import create_test_image
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.pipeline import Stage, VisionPipeline

WARM_UP_RUN_COUNT = 20
TIMED_RUN_COUNT = 300


def print_timing(description, function):
    times_ms = []
    for _ in range(WARM_UP_RUN_COUNT + TIMED_RUN_COUNT):
        start_s = time.perf_counter()
        function()
        times_ms.append((time.perf_counter() - start_s) * 1000)
    times_ms = times_ms[WARM_UP_RUN_COUNT:]
    print(
        f"| {description} | {statistics.median(times_ms):.2f} | {statistics.quantiles(times_ms, n=20)[-1]:.2f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--profile", default="fast")
    parser.add_argument("--models", default="", help="a models directory, instead of the bundled weights")
    arguments = parser.parse_args()
    parameters = VisionParameters(
        backend=arguments.backend, profile=arguments.profile, models_directory=arguments.models
    )
    vision = VisionPipeline(parameters)
    image = NetworkInput(create_test_image().source, 1920, 1080).resized
    result = vision.process_frame(image, 0.0)
    print(f"{vision.backends}; test image: {len(result.detections)} detections, {len(result.wakes)} wakes")
    print("| Work | Median, ms | 95th percentile, ms |\n| --- | --- | --- |")
    print_timing("Frame to results, every default on", lambda: vision.process_frame(image, 0.0))
    vision.update_parameters(parameters.model_copy(update={"horizon_band": False}))
    print_timing("Without the horizon band", lambda: vision.process_frame(image, 0.0))
    detector = vision.models[Stage.DETECTION]
    frame = NetworkInput.from_longer_side(image, 640)
    band = image[500:596]
    print_timing("Of which upload, resizing, network and download", lambda: detector.run(frame))
    print_timing("The band's network", lambda: detector.run(NetworkInput.from_scale(band), ("boxes", "scores")))
    print_timing("The visibility gate", lambda: vision.dehaze_frame(image, 0.0))


if __name__ == "__main__":
    main()
