"""The OpenVINO backend, for CPUs."""

import gzip
import io
import logging
import threading
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from marine_perception.errors import InputError
from marine_perception.inference.backends.base import MAX_CACHED_SHAPES, Outputs
from marine_perception.inference.cache import CacheEntry
from marine_perception.inference.model_directory import INT8_GRAPH_FILENAME, INT8_WEIGHTS_FILENAME
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.inference.telemetry import block_telemetry

logger = logging.getLogger(__name__)


@cache
def get_openvino_core() -> Any:
    """Return the process's `openvino.Core`. The first call imports OpenVINO, without its telemetry."""
    block_telemetry()
    import openvino

    return openvino.Core()


def has_cpu_capability(capability: str) -> bool:
    """Return whether this CPU natively supports a format such as "BF16"."""
    return capability in get_openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def read_graph(path: Path) -> Any:
    """Read an ONNX file or a model directory's INT8 graph as an `openvino.Model`."""
    try:
        if path.name == INT8_GRAPH_FILENAME:
            weights = path.with_name(INT8_WEIGHTS_FILENAME).read_bytes()
            return get_openvino_core().read_model(gzip.decompress(path.read_bytes()), weights)
        return get_openvino_core().read_model(str(path))
    except RuntimeError as error:
        raise InputError(f"{path}: OpenVINO cannot read it: {str(error).strip().splitlines()[-1]}") from error


def build_cpu_config(precision: str, thread_count: int) -> dict[str, Any]:
    """Build the CPU plugin's properties. A `thread_count` of 0 uses every core."""
    return {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
        "INFERENCE_NUM_THREADS": thread_count,
        "ENABLE_CPU_PINNING": False,  # other processes share the cores
    }


class OpenVinoBackend:
    """Compiles the graph for each input shape and set of outputs, so that unrequested heads are not computed.

    `run` is thread-safe: each calling thread has its own infer requests, and thus its own output buffers.
    """

    name = "openvino"

    def __init__(self, graph_path: Path, fingerprint: str, precision: str, thread_count: int = 0) -> None:
        self.precision = precision
        self._graph_path = graph_path
        self._fingerprint = fingerprint
        load_compiled_model = partial(_load_compiled_model, graph_path, fingerprint, precision, thread_count)
        get_compiled_model = lru_cache(MAX_CACHED_SHAPES)(load_compiled_model)

        @lru_cache(MAX_CACHED_SHAPES)
        def get_request(shape: tuple[int, ...], output_names: tuple[str, ...], _thread_id: int) -> Any:
            return get_compiled_model(shape, output_names).create_infer_request()

        self._get_request = get_request

    def clone(self, thread_count: int) -> "OpenVinoBackend":
        """Return an independent backend for the same graph that uses `thread_count` threads."""
        return OpenVinoBackend(self._graph_path, self._fingerprint, self.precision, thread_count)

    def run(self, frame: NetworkInput, output_names: tuple[str, ...]) -> Outputs:
        request = self._get_request(frame.pixels.shape, output_names, threading.get_ident())
        results = request.infer(frame.pixels, share_inputs=True, share_outputs=True)
        return {name: result[0] for name, result in zip(output_names, results.to_tuple(), strict=True)}


def _load_compiled_model(
    graph_path: Path,
    fingerprint: str,
    precision: str,
    thread_count: int,
    shape: tuple[int, ...],
    output_names: tuple[str, ...],
) -> Any:
    """Import the compiled model from the disk cache, or compile and cache it."""
    core = get_openvino_core()
    import openvino

    config = build_cpu_config(precision, thread_count)
    cpu_identity = [core.get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    cache_entry = CacheEntry(fingerprint, precision, shape, output_names, openvino.__version__, cpu_identity)
    if (cached_model := cache_entry.read()) is not None:
        try:
            return core.import_model(io.BytesIO(cached_model), "CPU", config)
        except RuntimeError:
            logger.warning("%s: cannot be imported on this machine; recompiling", cache_entry.path)
    graph = read_graph(graph_path)
    pruned_graph = openvino.Model([graph.output(name).get_node() for name in output_names], graph.get_parameters())
    pruned_graph.reshape(list(shape))
    compiled_model = core.compile_model(pruned_graph, "CPU", config)
    stream = io.BytesIO()
    compiled_model.export_model(stream)
    cache_entry.write(stream.getvalue())
    return compiled_model
