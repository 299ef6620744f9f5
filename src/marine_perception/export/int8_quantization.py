"""Quantize a graph to INT8 for the CPU, with NNCF's post-training quantization."""

import gzip
import logging
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
from numpy.typing import NDArray

from marine_perception.datasets.dataset import Dataset
from marine_perception.inference.backends.openvino import get_openvino_core
from marine_perception.inference.model_directory import INT8_GRAPH_FILENAME, INT8_WEIGHTS_FILENAME
from marine_perception.inference.preprocessing import MIN_SIDE_PX, NetworkInput

CALIBRATION_IMAGE_COUNT = 72
HAZE_PROBABILITY = 0.25
STRIP_PROBABILITY = 0.25
CONVOLUTION_TYPES = ("Convolution", "GroupConvolution", "ConvolutionBackpropData")
SQUEEZE_EXCITATION_SCOPE = "/se/"  # in the names of timm's squeeze-excitation operations


@dataclass(frozen=True)
class QuantizationSettings:
    calibration_size: tuple[int, int]  # width and height in pixels; no size suits every network
    float_layer_count: int  # MobileNetV3's first convolutions quantize badly
    float_channel_gates: bool  # a few channels before a squeeze-excitation gate span a far wider range than the rest


QUANTIZATION_ATTEMPTS = (  # fastest first
    QuantizationSettings((384, 256), float_layer_count=2, float_channel_gates=False),
    QuantizationSettings((640, 384), float_layer_count=2, float_channel_gates=True),
    QuantizationSettings((384, 256), float_layer_count=5, float_channel_gates=True),
)


def sample_calibration_images(dataset: Dataset, size: tuple[int, int]) -> list[NDArray[np.uint8]]:
    """Return network inputs drawn evenly from each image directory, some hazy and some shaped like the horizon band."""
    generator = random.Random(0)
    samples_by_directory = defaultdict(list)
    for sample in dataset.samples:
        samples_by_directory[sample.directory].append(sample)
    groups = list(samples_by_directory.values())
    images = []
    for index in range(CALIBRATION_IMAGE_COUNT):
        image = NetworkInput(generator.choice(groups[index % len(groups)]).read_image(), *size).resized
        if generator.random() < HAZE_PROBABILITY:
            image = np.asarray(cv2.convertScaleAbs(image, alpha=0.3, beta=140), np.uint8)
        if generator.random() < STRIP_PROBABILITY:
            top = (len(image) - MIN_SIDE_PX) // 2
            image = image[top : top + MIN_SIDE_PX]
        images.append(NetworkInput.from_scale(image).pixels)
    return images


def write_int8_graph(graph: onnx.ModelProto, dataset: Dataset, settings: QuantizationSettings, directory: Path) -> None:
    """Calibrate `graph` on images of `dataset`, and write the INT8 graph and its weights into `directory`."""
    core = get_openvino_core()  # first, since it blocks the telemetry that importing NNCF would send
    import nncf
    import openvino
    from nncf.quantization.range_estimator import RangeEstimatorParametersSet
    from openvino.passes import ConstantFolding, Manager

    model = core.read_model(graph.SerializeToString())
    # The ONNX reader reshapes depthwise weights in the graph. Unless that is folded, they are quantized along the
    # wrong axis, and then run in floating point.
    passes = Manager()
    passes.register_pass(ConstantFolding())
    passes.run_passes(model)
    operations = model.get_ordered_ops()
    float_operations = [
        *_find_decoding_operations(operations),
        *_find_variance_operations(operations),
        *_find_first_layers(operations, settings.float_layer_count),
        *(_find_channel_gates(operations) if settings.float_channel_gates else ()),
    ]
    float_names = sorted({operation.get_friendly_name() for operation in float_operations})
    images = sample_calibration_images(dataset, settings.calibration_size)
    nncf.set_log_level(logging.ERROR)
    quantized = nncf.quantize(
        model,
        nncf.Dataset(images),
        subset_size=len(images),
        preset=nncf.QuantizationPreset.MIXED,
        ignored_scope=nncf.IgnoredScope(names=float_names, validate=False),
        # The default ranges clip rare strong activations, which are the response to an object.
        advanced_parameters=nncf.AdvancedQuantizationParameters(
            activations_range_estimator_params=RangeEstimatorParametersSet.MINMAX
        ),
    )
    xml_path = (directory / INT8_WEIGHTS_FILENAME).with_suffix(".xml")
    openvino.save_model(quantized, xml_path, compress_to_fp16=False)
    (directory / INT8_GRAPH_FILENAME).write_bytes(gzip.compress(xml_path.read_bytes(), mtime=0))
    xml_path.unlink()


def _get_input_names(operation: Any) -> list[str]:
    return [value.get_node().name for value in operation.input_values()]


def _find_decoding_operations(operations: list[Any]) -> Iterator[Any]:
    """Yield the operations that no convolution depends on, such as box decoding."""
    upstream_names: set[str] = set()
    for operation in reversed(operations):
        if operation.get_type_name() in CONVOLUTION_TYPES or operation.name in upstream_names:
            upstream_names.update(_get_input_names(operation))
        else:
            yield operation


def _find_variance_operations(operations: list[Any]) -> Iterator[Any]:
    """Yield SimAM's operations from each square up to its sigmoid."""
    squared_names: set[str] = set()
    for operation in operations:
        input_names = _get_input_names(operation)
        type_name = operation.get_type_name()
        is_square = type_name == "Power" or (type_name == "Multiply" and len(set(input_names)) == 1)
        if is_square or (squared_names.intersection(input_names) and type_name != "Sigmoid"):
            squared_names.add(operation.name)
            yield operation


def _find_first_layers(operations: list[Any], layer_count: int) -> Iterator[Any]:
    """Yield the operations that are at most `layer_count` convolutions from the input."""
    depths: dict[str, int] = {}
    for operation in operations:
        depth = max((depths[name] for name in _get_input_names(operation)), default=0)
        if operation.get_type_name() in CONVOLUTION_TYPES:
            depth += 1
        depths[operation.name] = depth
        if depth <= layer_count:
            yield operation


def _find_channel_gates(operations: list[Any]) -> Iterator[Any]:
    """Yield the pooling and the multiplication of each squeeze-excitation block."""
    for operation in operations:
        is_gate_type = operation.get_type_name() in ("ReduceMean", "Multiply")
        if is_gate_type and SQUEEZE_EXCITATION_SCOPE in operation.get_friendly_name():
            yield operation
