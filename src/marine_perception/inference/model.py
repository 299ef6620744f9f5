"""Load a model directory on the fastest backend that passes the self-test."""

import copy
import logging
import platform
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from marine_perception.errors import InputError
from marine_perception.inference.backends.base import Backend, Outputs
from marine_perception.inference.backends.openvino import OpenVinoBackend, has_cpu_capability
from marine_perception.inference.errors import BackendUnavailableError, InferenceError
from marine_perception.inference.model_directory import INT8_GRAPH_FILENAME, ONNX_GRAPH_FILENAME, ModelDirectory
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.inference.self_test import compare_outputs, create_test_image

NVIDIA_DEVICE_PATHS = ("/dev/nvidiactl", "/dev/nvmap", "/dev/dxg")  # discrete GPU, Jetson, WSL

logger = logging.getLogger(__name__)


class Model:
    """A network on a backend that has passed the self-test. Every output is checked to be finite.

    `fallbacks` has the error message of each faster backend that failed.
    """

    def __init__(self, directory: ModelDirectory, backend: Backend, fallbacks: Iterable[str] = ()) -> None:
        self.directory = directory
        self.manifest = directory.manifest
        self.backend = backend
        self.fallbacks = tuple(fallbacks)
        reference = self.manifest.answers["int8" if backend.precision == "int8" else "float"]
        if error_message := compare_outputs(self.run(create_test_image()), reference):
            raise InferenceError(f"{directory.path}: fails its self-test on {self.description}: {error_message}")

    @property
    def description(self) -> str:
        return f"{self.backend.name} {self.backend.precision}"

    def clone(self, thread_count: int) -> "Model":
        """Return an independent copy of an OpenVINO model that uses `thread_count` threads."""
        assert isinstance(self.backend, OpenVinoBackend)
        clone = copy.copy(self)
        clone.backend = self.backend.clone(thread_count)
        return clone

    def run(self, frame: NetworkInput, requested_outputs: Iterable[str] | None = None) -> Outputs:
        """Compute the `requested_outputs` that the network has, or all. The next call may overwrite the arrays."""
        output_names = self.manifest.outputs
        if requested_outputs is not None:
            output_names = tuple(sorted(set(requested_outputs) & set(output_names), key=output_names.index))
        outputs = self.backend.run(frame, output_names)
        check_finite(outputs, f"{self.manifest.network} on {self.description}")
        return outputs


def check_finite(outputs: Outputs, model_description: str) -> None:
    """Raise InferenceError if one of `outputs` contains NaN or infinity."""
    for name, output in outputs.items():
        if not np.isfinite(output).all():
            raise InferenceError(f"{model_description}: output `{name}` is not finite; the frame has no result")


def load_model(
    directory: ModelDirectory, backend: str = "auto", reduced_precision: bool = True, threads: int = 0
) -> Model:
    """Load `directory` on the fastest backend that works, and log each one that fails. Raises InputError if all do.

    `backend`, `reduced_precision` and `threads` are the `vision` parameters of those names.
    """
    error_messages: list[str] = []
    for create_backend in _list_backend_factories(directory, backend, reduced_precision, threads):
        try:
            model = Model(directory, create_backend(), error_messages)
        except (BackendUnavailableError, InferenceError) as error:
            error_messages.append(str(error))
            continue
        for error_message in error_messages:
            logger.warning("%s; falling back to %s", error_message, model.description)
        logger.info("%s runs on %s", directory.manifest.network, model.description)
        return model
    raise InputError("; ".join(error_messages))


def has_nvidia_device() -> bool:
    return any(Path(path).exists() for path in NVIDIA_DEVICE_PATHS)


def check_tensorrt_version(version: str) -> None:
    """Raise BackendUnavailableError unless `version` is from 10.3 to 11."""
    major, minor = (int(part) for part in version.split(".")[:2])
    if not (10, 3) <= (major, minor) < (12, 0):
        raise BackendUnavailableError(f"tensorrt: version {version} is not supported; install 10.3 to 11")


def _list_backend_factories(
    directory: ModelDirectory, backend: str, reduced_precision: bool, thread_count: int
) -> Iterator[Callable[[], Backend]]:
    should_try_gpu = backend == "auto" and has_nvidia_device()
    if backend == "tensorrt" or should_try_gpu:
        yield partial(_create_tensorrt_backend, directory)
    if backend == "cuda" or should_try_gpu:
        yield partial(_create_cuda_backend, directory)
    if backend in ("auto", "openvino"):
        create_backend = partial(OpenVinoBackend, fingerprint=directory.fingerprint, thread_count=thread_count)
        # OpenVINO emulates INT8 on Arm, which is slower than floating point.
        if reduced_precision and directory.has_int8 and platform.machine().lower() in ("x86_64", "amd64"):
            yield partial(create_backend, directory.path / INT8_GRAPH_FILENAME, precision="int8")
        if reduced_precision and directory.manifest.bf16 and has_cpu_capability("BF16"):
            yield partial(create_backend, directory.path / ONNX_GRAPH_FILENAME, precision="bf16")
        yield partial(create_backend, directory.path / ONNX_GRAPH_FILENAME, precision="fp32")


def _create_tensorrt_backend(directory: ModelDirectory) -> Backend:
    try:
        import tensorrt

        check_tensorrt_version(tensorrt.__version__)
        from marine_perception.inference.backends.tensorrt import TensorRtBackend
    except ImportError as error:
        raise BackendUnavailableError(
            f"tensorrt: {error}; install TensorRT and `marine-perception[tensorrt]`"
        ) from error
    return TensorRtBackend(directory)


def _create_cuda_backend(directory: ModelDirectory) -> Backend:
    try:
        from marine_perception.inference.backends.cuda import CudaBackend
    except ImportError as error:
        raise BackendUnavailableError(f"cuda: {error}; install `marine-perception[train]`") from error
    return CudaBackend(directory)
