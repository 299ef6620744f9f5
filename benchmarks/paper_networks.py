"""Time each bundled network on OpenVINO and in eager PyTorch on the CPU. It requires the train extra."""

import argparse
import statistics

import torch
from simulated_video import measure_frame_time_ms, render_frames

from marine_perception.inference.model import load_model
from marine_perception.inference.model_directory import WEIGHTS_FILENAME, find_available_models, find_model
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.networks.weights import load_network
from marine_perception.vision.dehaze import WORKING_SIDE_PX

SIDES_PX = {"lookout": 640, "rt-fognet": 640, "shipwake-yolo": 640, "msia-net": 640, "wsid": WORKING_SIDE_PX}
FRAME_COUNT = 5
ROUND_COUNT = 5


def print_timing_row(directory, frames):
    model = load_model(directory, "openvino")
    network = load_network(directory.path / WEIGHTS_FILENAME)
    tensors = [torch.from_numpy(frame.pixels).permute(0, 3, 1, 2).contiguous() / 255 for frame in frames]
    with torch.inference_mode():
        rounds = [
            (
                measure_frame_time_ms(lambda x, _: model.run(x), frames),
                measure_frame_time_ms(lambda x, _: network(x), tensors),
            )
            for _ in range(ROUND_COUNT)
        ]
    openvino_ms, eager_ms = (statistics.median(times) for times in zip(*rounds, strict=True))
    height, width = frames[0].padded_shape
    name = directory.manifest.network
    precision = model.backend.precision
    print(
        f"| {name} | {width}x{height} | {precision}"
        f" | {openvino_ms:.1f} | {eager_ms:.1f} | {eager_ms / openvino_ms:.1f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="", help="a models directory, instead of the bundled weights")
    models = parser.parse_args().models
    images = list(render_frames(FRAME_COUNT, 640, 360))
    print("| Network | Input | Precision | OpenVINO, ms | Eager PyTorch, ms | Ratio |\n" + "| --- " * 6 + "|")
    for name in find_available_models(models):
        print_timing_row(
            find_model(name, models), [NetworkInput.from_longer_side(image, SIDES_PX[name]) for image in images]
        )


if __name__ == "__main__":
    main()
