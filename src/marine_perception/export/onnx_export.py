"""Trace a network to ONNX, and make the graph read its weight tensors from the safetensors file."""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from marine_perception.inference.backends.base import INPUT_NAME
from marine_perception.inference.export_wrapper import PER_ANCHOR_OUTPUTS, ExportWrapper
from marine_perception.inference.preprocessing import MIN_SIDE_PX

OPSET = 17
MIN_EXTERNAL_ELEMENT_COUNT = 1024  # smaller tensors stay in the graph
_HEADER_LENGTH_BYTES = 8  # a safetensors file is this length field, a JSON header, then the data


def trace_onnx_graph(wrapper: ExportWrapper, output_names: tuple[str, ...]) -> onnx.ModelProto:
    """Return the graph of `wrapper` in its own dtype, with dynamic height and width. `output_names` are in order."""
    example_input = torch.zeros(1, MIN_SIDE_PX, MIN_SIDE_PX, 3, dtype=torch.uint8)
    stream = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes seconds where its successor takes minutes.
        warnings.simplefilter("ignore")
        output_axes = {
            name: {1: f"{name}_height", 2: f"{name}_width"} for name in output_names if name not in PER_ANCHOR_OUTPUTS
        }
        torch.onnx.export(
            wrapper,
            (example_input,),
            stream,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[INPUT_NAME],
            output_names=list(output_names),
            dynamic_axes=output_axes | {INPUT_NAME: {1: "height", 2: "width"}},
        )
    return onnx.load_from_string(stream.getvalue())


def externalize_weights(model: onnx.ModelProto, weights_path: Path) -> None:
    """Replace the FP16 `model`'s convolution weights, in place, with references into the file `weights_path`.

    The file must be in the graph's directory. Fusing batch norm scaled each output channel of a weight tensor; that
    scale and the bias become nodes after the convolution, which every runtime fuses again. A weight tensor that is a
    sum of parallel branches stays in the graph.
    """
    graph = model.graph
    stored_tensors = load_file(weights_path)
    byte_ranges = _read_byte_ranges(weights_path)
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    # The exporter stores equal tensors once, and gives the rest an alias.
    aliases = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Identity"}
    input_references = [name for node in graph.node for name in node.input]
    nodes = []
    for node in graph.node:
        nodes.append(node)
        if node.op_type not in ("Conv", "ConvTranspose") or node.input[1] not in initializers:
            continue
        weight = initializers[node.input[1]]
        key = weight.name.removeprefix("network.")
        if (
            key not in stored_tensors
            or stored_tensors[key].size < MIN_EXTERNAL_ELEMENT_COUNT
            or weight.data_location == TensorProto.EXTERNAL
        ):
            continue
        fused_weight = numpy_helper.to_array(weight)
        if not np.array_equal(fused_weight, stored_tensors[key]):
            scale = _fit_channel_scale(stored_tensors[key], fused_weight)
            if scale is None or node.op_type != "Conv" or input_references.count(weight.name) > 1:
                continue
            bias = node.input.pop()
            nodes += _build_scale_nodes(
                node, scale, numpy_helper.to_array(initializers[aliases.get(bias, bias)]), graph
            )
        weight.ClearField("raw_data")
        weight.data_location = TensorProto.EXTERNAL
        for field, value in zip(("location", "offset", "length"), (weights_path.name, *byte_ranges[key]), strict=True):
            weight.external_data.add(key=field, value=str(value))
    referenced_names = {name for node in nodes for name in node.input}
    referenced_initializers = [tensor for tensor in graph.initializer if tensor.name in referenced_names]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, referenced_initializers))


def _read_byte_ranges(weights_path: Path) -> dict[str, tuple[int, int]]:
    """Return the offset and length in bytes of each tensor in a safetensors file."""
    with weights_path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(_HEADER_LENGTH_BYTES), "little")
        header = json.loads(file.read(header_bytes))
    data_offsets = {key: entry["data_offsets"] for key, entry in header.items() if key != "__metadata__"}
    return {
        key: (_HEADER_LENGTH_BYTES + header_bytes + start, end - start) for key, (start, end) in data_offsets.items()
    }


def _fit_channel_scale(stored_weight: np.ndarray, fused_weight: np.ndarray) -> np.ndarray | None:
    """Return the factor per output channel that converts `stored_weight` to `fused_weight`, or None if none does."""
    if stored_weight.shape != fused_weight.shape:
        return None
    stored_rows, fused_rows = (
        weight.reshape(len(weight), -1).astype(np.float64) for weight in (stored_weight, fused_weight)
    )
    scale = (stored_rows * fused_rows).sum(axis=1) / np.maximum(np.square(stored_rows).sum(axis=1), 1e-30)
    is_exact = np.allclose(stored_rows * scale[:, None], fused_rows, rtol=2e-3, atol=1e-6)
    return scale if is_exact and np.abs(scale).max() < np.finfo(np.float16).max else None


def _build_scale_nodes(
    conv: onnx.NodeProto, scale: np.ndarray, bias: np.ndarray, graph: onnx.GraphProto
) -> list[onnx.NodeProto]:
    """Rename the output of `conv`, and return the Mul and Add nodes that produce its original output."""
    output_name = conv.output[0]
    for name, values in (("scale", scale), ("bias", bias)):
        per_channel = values.astype(np.float16).reshape(1, -1, 1, 1)
        graph.initializer.append(numpy_helper.from_array(per_channel, f"{output_name}_{name}"))
    conv.output[0] = f"{output_name}_raw"
    return [
        helper.make_node("Mul", [f"{output_name}_raw", f"{output_name}_scale"], [f"{output_name}_scaled"]),
        helper.make_node("Add", [f"{output_name}_scaled", f"{output_name}_bias"], [output_name]),
    ]
