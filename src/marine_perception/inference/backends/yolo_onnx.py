"""Run a user's YOLO-style ONNX detector on the CPU, and convert its output to the backends' format."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.errors import InputError
from marine_perception.inference.backends.base import Outputs
from marine_perception.inference.backends.openvino import build_cpu_config, get_openvino_core, read_graph
from marine_perception.inference.model import check_finite
from marine_perception.inference.preprocessing import NetworkInput, pad_image
from marine_perception.inference.self_test import create_test_image

END_TO_END_MAX_ROWS = 1000


class YoloOnnx:
    """A detector whose input is [1, 3, H, W] RGB in 0..1. Its first output, in pixels, has one of these layouts:

    [1, 4 + classes, anchors]  center, size and class scores (YOLOv8, v9, 11)
    [1, anchors, 5 + classes]  center, size, objectness and class scores (YOLOv5, v7)
    [1, objects, 6]            corners, score and class (YOLOv10, 26)
    """

    description = "openvino fp32"

    def __init__(self, path: str, labels: str, thread_count: int = 0) -> None:
        """Load `path`. `labels` maps the class indices to report to their names, as in "0=ship,1=buoy"."""
        self._path = Path(path).expanduser()
        if not self._path.is_file():
            raise InputError(f"{self._path}: detector_onnx is not a file")
        label_by_index = {int(index): label.strip() for index, label in (pair.split("=") for pair in labels.split(","))}
        self.classes = tuple(label_by_index.values())
        self._class_indices = list(label_by_index)
        graph = read_graph(self._path)
        shape = graph.input(0).get_partial_shape()
        sizes = [dimension.get_length() if dimension.is_static else None for dimension in shape]
        if len(graph.inputs) != 1 or len(sizes) != 4 or sizes[0] not in (1, None) or sizes[1] not in (3, None):
            raise InputError(f"{self._path}: a YOLO detector takes one [1, 3, H, W] input; this takes {shape}")
        self._static_shape = (sizes[2], sizes[3]) if sizes[2] and sizes[3] else None
        compiled_model = get_openvino_core().compile_model(graph, "CPU", build_cpu_config("fp32", thread_count))
        self._request = compiled_model.create_infer_request()
        self.run(create_test_image())

    @property
    def takes_any_size(self) -> bool:
        return self._static_shape is None

    def run(self, frame: NetworkInput) -> Outputs:
        """Return `boxes` [N, 4] in the resized pixels of `frame`, and `scores` [N, len(classes)]."""
        height, width = self._static_shape or frame.padded_shape
        network_input = frame
        if self._static_shape:
            scale = min(np.divide((height, width), frame.source.shape[:2]))
            network_input = NetworkInput.from_scale(frame.source, scale)
        blob = cv2.dnn.blobFromImage(pad_image(network_input.resized, height, width), 1 / 255, swapRB=True)
        output = self._request.infer(blob)[0].astype(np.float32)
        check_finite({"output": output}, str(self._path))
        boxes, scores = self._decode_output(output)
        return {"boxes": boxes * np.tile(network_input.to_source / frame.to_source, 2), "scores": scores}

    def _decode_output(self, output: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        if output.ndim != 3 or min(output.shape[1:]) < 5:
            raise InputError(f"{self._path}: the output shape {list(output.shape)} matches no YOLO layout")
        rows = output[0]
        if rows.shape[1] == 6 and len(rows) <= END_TO_END_MAX_ROWS and (rows[:, 5] == rows[:, 5].round()).all():
            return rows[:, :4], np.where(rows[:, 5:6] == self._class_indices, rows[:, 4:5], np.float32(0))
        if len(rows) < rows.shape[1]:
            rows = rows.T
            scores = rows[:, 4:]
        else:
            scores = rows[:, 5:] * rows[:, 4:5]
        max_index = max(self._class_indices)
        if max_index >= scores.shape[1]:
            raise InputError(f"{self._path}: has {scores.shape[1]} classes, but detector_labels has index {max_index}")
        scores = scores[:, self._class_indices]
        if scores.min() < 0 or scores.max() > 1:
            raise InputError(f"{self._path}: class scores span {scores.min():g} to {scores.max():g}; expected 0 to 1")
        centers = rows[:, :2]
        half_sizes = rows[:, 2:4] / 2
        return np.concatenate([centers - half_sizes, centers + half_sizes], axis=1), scores
