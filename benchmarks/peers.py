"""Time three YOLO26n models under OpenVINO. speed.py runs this script in the peers' environment.

The models are built from their configurations, with random weights. Inference takes the same time, and no
objects are detected, so the peers do no mask post-processing.

Usage: peers.py DIRECTORY VIDEO FRAME_COUNT. Each line on standard input names a task; the response is one line of JSON.
"""

import itertools
import json
import os
import sys
import time
from pathlib import Path

import cv2
import numpy as np

MODELS = {"yolo26n": "detect", "yolo26n-seg": "segment", "yolo26n-sem": "semantic"}
SHAPE = (384, 640)
CALIBRATION_FRAME_COUNT = 4


def decode_frames(video):
    capture = cv2.VideoCapture(str(video))
    while (frame := capture.read()[1]) is not None:
        yield frame


def preprocess_frame(frame):
    resized = cv2.resize(frame, (640, 360))
    padded = cv2.copyMakeBorder(resized, 12, 12, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
    return cv2.dnn.blobFromImage(padded, 1 / 255, swapRB=True)


def export_model(name, directory, frames):
    """Run Ultralytics' OpenVINO export, in floating point and in INT8."""
    import torch
    from ruamel.yaml import YAML
    from ultralytics import YOLO

    data = directory / "calibration"
    for subdirectory in ("images", "labels", "masks"):
        (data / subdirectory / "val").mkdir(parents=True, exist_ok=True)
    for index, frame in enumerate(frames):
        cv2.imwrite(str(data / f"images/val/{index}.jpg"), frame)
        cv2.imwrite(str(data / f"masks/val/{index}.png"), np.zeros(frame.shape[:2], np.uint8))
        (data / f"labels/val/{index}.txt").write_text("0 0.1 0.1 0.5 0.1 0.5 0.5\n")
    description = {"path": str(data), "train": "images/val", "val": "images/val", "names": {0: "ship", 1: "other"}}
    YAML(typ="safe", pure=True).dump(description | {"masks_dir": "masks"}, data / "data.yaml")

    model = YOLO(f"{name}.yaml")
    for module in model.model.modules():  # without real statistics, activations decay to slow subnormal numbers
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.model.train()(torch.from_numpy(np.concatenate([preprocess_frame(frame) for frame in frames])))
    model.save(directory / f"{name}.pt")
    YOLO(directory / f"{name}.pt").export(format="openvino", imgsz=SHAPE)
    YOLO(directory / f"{name}.pt").export(format="openvino", imgsz=SHAPE, quantize=8, data=str(data / "data.yaml"))


def measure_frame_time_ms(process_frame, frames):
    start_s = time.perf_counter()
    frame_count = 0
    for frame in frames:
        process_frame(frame)
        frame_count += 1
    return (time.perf_counter() - start_s) * 1000 / frame_count


def select_fastest_precision(name, directory, frames):
    """Return the name, directory and infer request of the model's fastest precision on this CPU."""
    import openvino

    core = openvino.Core()
    trials = []
    hints = ["f32", *(["bf16"] if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES") else [])]
    for suffix, hint in itertools.product(("", "_int8"), hints):
        exported = directory / f"{name}{suffix}_openvino_model"
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": hint}
        request = core.compile_model(exported / f"{name}.xml", "CPU", settings).create_infer_request()
        time_ms = min(measure_frame_time_ms(request.infer, [preprocess_frame(frames[0])]) for _ in range(8))
        trials.append((time_ms, "int8" if suffix else hint, exported, request))
    return min(trials, key=lambda trial: trial[0])[1:]


def main(directory, video, frame_count):
    responses = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # the peers print their progress
    directory.mkdir(parents=True, exist_ok=True)
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0", YOLO_CONFIG_DIR=str(directory))
    sys.modules["openvino_telemetry"] = None
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    frames = list(itertools.islice(decode_frames(video), frame_count))
    for name in MODELS:
        if not (directory / f"{name}_int8_openvino_model").is_dir():
            export_model(name, directory, frames[:CALIBRATION_FRAME_COUNT])
    precisions, exported, requests = zip(
        *(select_fastest_precision(name, directory, frames) for name in MODELS), strict=True
    )
    predictors = [YOLO(path, task=task) for path, task in zip(exported, MODELS.values(), strict=True)]

    def run_networks(frame):
        pixels = preprocess_frame(frame)
        for request in requests:
            request.infer(pixels, share_inputs=True, share_outputs=True)

    def predict(frame):
        for predictor in predictors:
            predictor.predict(frame, imgsz=SHAPE, device="cpu", verbose=False)

    predict(frames[0])
    tasks = {
        "precisions": lambda: dict(zip(MODELS, precisions, strict=True)),
        "networks": lambda: measure_frame_time_ms(run_networks, frames),
        "predict": lambda: measure_frame_time_ms(predict, frames),
        "video": lambda: measure_frame_time_ms(predict, decode_frames(video)),
    }
    for line in sys.stdin:
        print(json.dumps(tasks[line.strip()]()), file=responses)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), int(sys.argv[3]))
