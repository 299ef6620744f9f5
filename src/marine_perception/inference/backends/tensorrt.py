"""The TensorRT backend, for versions 10.3 to 11. It does not require PyTorch."""

from functools import lru_cache
from typing import Any

import numpy as np
import tensorrt as trt

from marine_perception.inference.backends.base import INPUT_NAME, MAX_CACHED_SHAPES, Outputs
from marine_perception.inference.backends.cuda_device import Buffer, Gpu
from marine_perception.inference.backends.tensorrt_engine import TRT_LOGGER, build_engine
from marine_perception.inference.cache import CacheEntry
from marine_perception.inference.errors import BackendUnavailableError, InferenceError
from marine_perception.inference.model_directory import ONNX_GRAPH_FILENAME, ModelDirectory
from marine_perception.inference.preprocessing import InputGeometry, NetworkInput
from marine_perception.inference.self_test import compare_outputs, create_test_image

SIZE_STEP_PX = 640  # an engine's maximum height and width are multiples of this
MIN_BAND_ASPECT_RATIO = 4
DETECTION_OUTPUTS = ("boxes", "scores")


class TensorRtBackend:
    """Runs a model directory's ONNX graph. Use it from one thread at a time."""

    name = "tensorrt"
    precision = "fp16"

    def __init__(self, directory: ModelDirectory) -> None:
        try:
            gpu = Gpu()
        except RuntimeError as error:  # the CUDA bindings raise this for a missing library
            raise BackendUnavailableError(f"tensorrt: {error}") from error
        engines = _EngineCache(gpu, directory)

        @lru_cache(MAX_CACHED_SHAPES)
        def get_context(geometry: InputGeometry, output_names: tuple[str, ...]) -> _ExecutionContext:
            return _ExecutionContext(gpu, engines.get_engine(geometry, output_names), geometry, output_names)

        self._gpu = gpu
        self._get_context = get_context

    def run(self, frame: NetworkInput, output_names: tuple[str, ...]) -> Outputs:
        self._gpu.make_current()
        return self._get_context(frame.geometry, output_names).run(frame)


class _EngineCache:
    """The engines of one model. A build takes minutes, so each engine serves every shape up to a maximum.

    The horizon band's engine computes only DETECTION_OUTPUTS. The others compute every output.
    """

    def __init__(self, gpu: Gpu, directory: ModelDirectory) -> None:
        self._gpu = gpu
        self._directory = directory
        self._runtime = trt.Runtime(TRT_LOGGER)
        self._engines: dict[tuple, Any] = {}

    def get_engine(self, geometry: InputGeometry, output_names: tuple[str, ...]) -> Any:
        """Return an engine that accepts `geometry` and computes `output_names`. Loads or builds it on first use."""
        height, width = geometry.padded_shape
        max_shape = height + -height % SIZE_STEP_PX, width + -width % SIZE_STEP_PX
        is_band = output_names == DETECTION_OUTPUTS and width > MIN_BAND_ASPECT_RATIO * height
        key = max_shape, DETECTION_OUTPUTS if is_band else self._directory.manifest.outputs
        if key not in self._engines:
            self._engines[key] = self._load_engine(geometry.padded_shape, *key)
        return self._engines[key]

    def _load_engine(
        self, optimal_shape: tuple[int, int], max_shape: tuple[int, int], output_names: tuple[str, ...]
    ) -> Any:
        """Load the engine from the disk cache, or build it. It must pass the self-test to be used or cached."""
        directory = self._directory
        cache_entry = CacheEntry(directory.fingerprint, trt.__version__, self._gpu.identity, max_shape, output_names)
        if (serialized_engine := cache_entry.read()) is not None:
            engine = self._runtime.deserialize_cuda_engine(serialized_engine)
            if self._run_self_test(engine, output_names) is None:
                return engine
        serialized_engine = build_engine(directory.path / ONNX_GRAPH_FILENAME, output_names, optimal_shape, max_shape)
        engine = self._runtime.deserialize_cuda_engine(serialized_engine)
        if error_message := self._run_self_test(engine, output_names):
            raise InferenceError(f"tensorrt: the new engine for {directory.path} fails its self-test: {error_message}")
        cache_entry.write(serialized_engine)
        return engine

    def _run_self_test(self, engine: Any, output_names: tuple[str, ...]) -> str | None:
        """Return an error message, or None if `engine` passes."""
        if engine is None:
            return "deserialization failed"
        frame = create_test_image()
        summaries = self._directory.manifest.answers["float"]
        reference = {name: summary for name, summary in summaries.items() if name in output_names}
        context = _ExecutionContext(self._gpu, engine, frame.geometry, output_names)
        return compare_outputs(context.run(frame), reference)


class _ExecutionContext:
    """A TensorRT context, its buffers and its CUDA graph. The graph fixes the context to one input geometry."""

    def __init__(self, gpu: Gpu, engine: Any, geometry: InputGeometry, output_names: tuple[str, ...]) -> None:
        context = engine.create_execution_context()
        input_shape = (1, *geometry.padded_shape, 3)
        if context is None or not context.set_input_shape(INPUT_NAME, input_shape):
            raise InferenceError(
                f"tensorrt: cannot create a context for {geometry.width}x{geometry.height}; see TensorRT's log"
            )
        self._context = context  # must outlive the graph's launches
        self._output_names = output_names
        self._source = Buffer(geometry.source_shape, np.uint8)
        self._buffers = {INPUT_NAME: Buffer(input_shape, np.uint8)}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            if name != INPUT_NAME:
                self._buffers[name] = Buffer(tuple(context.get_tensor_shape(name)), np.float32)
            context.set_tensor_address(name, self._buffers[name].address)

        def enqueue_inference() -> None:
            gpu.upload_buffer(self._source)
            gpu.letterbox_image(self._source, self._buffers[INPUT_NAME], geometry)
            if not context.execute_async_v3(int(gpu.stream)):
                raise InferenceError("tensorrt: execute_async_v3 failed; see TensorRT's log")
            for name in output_names:
                gpu.download_buffer(self._buffers[name])

        self._graph = gpu.capture_graph(enqueue_inference)

    def run(self, frame: NetworkInput) -> Outputs:
        np.copyto(self._source.array, frame.source)
        self._graph.run()
        return {name: self._buffers[name].array[0] for name in self._output_names}
