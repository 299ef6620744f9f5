"""The PyTorch CUDA backend: FP16, channels-last, and one CUDA graph from upload to download."""

from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from marine_perception.inference.backends.base import MAX_CACHED_SHAPES, Outputs
from marine_perception.inference.errors import BackendUnavailableError, InferenceError
from marine_perception.inference.export_wrapper import ExportWrapper
from marine_perception.inference.model_directory import WEIGHTS_FILENAME, ModelDirectory
from marine_perception.inference.preprocessing import PADDING_VALUE, InputGeometry, NetworkInput
from marine_perception.networks.weights import load_network

WARM_UP_RUN_COUNT = 3


def letterbox_image(source: Tensor, geometry: InputGeometry) -> Tensor:
    """Compute `NetworkInput.pixels` from `source`, [H, W, 3] uint8 BGR on any device."""
    image = source[None]
    if source.shape[:2] != (geometry.height, geometry.width):
        planes = F.avg_pool2d(image.permute(0, 3, 1, 2).float(), 2**geometry.halving_count)
        planes = F.interpolate(planes, (geometry.height, geometry.width), mode="bilinear", align_corners=False)
        image = planes.round().to(torch.uint8).permute(0, 2, 3, 1)
    padded_height, padded_width = geometry.padded_shape
    padding = (0, 0, 0, padded_width - geometry.width, 0, padded_height - geometry.height)
    return F.pad(image.flip(3), padding, value=PADDING_VALUE)


class CudaBackend:
    """Runs a model directory's PyTorch weights. Use it from one thread at a time."""

    name = "cuda"
    precision = "fp16"

    def __init__(self, directory: ModelDirectory) -> None:
        if not torch.cuda.is_available():
            raise BackendUnavailableError(f"cuda: PyTorch {torch.__version__} finds no GPU; install a CUDA build of it")
        try:
            network = ExportWrapper(load_network(directory.path / WEIGHTS_FILENAME), torch.float16).cuda()
            network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            self._stream = torch.cuda.Stream()
        except RuntimeError as error:
            raise BackendUnavailableError(f"cuda: {error}") from error
        self._get_context = lru_cache(MAX_CACHED_SHAPES)(partial(_ExecutionContext, network))

    def run(self, frame: NetworkInput, output_names: tuple[str, ...]) -> Outputs:
        try:
            with torch.no_grad(), torch.cuda.stream(self._stream):
                context = self._get_context(frame.geometry, output_names)
                np.copyto(context.host_source.numpy(), frame.source)
                context.graph.replay()
                self._stream.synchronize()
        except RuntimeError as error:
            raise InferenceError(f"cuda: {error}") from error
        return {name: output.numpy()[0] for name, output in context.host_outputs.items()}


class _ExecutionContext:
    """Pinned host buffers and the CUDA graph between them, for one input geometry."""

    def __init__(self, network: ExportWrapper, geometry: InputGeometry, output_names: tuple[str, ...]) -> None:
        self.host_source = torch.zeros(geometry.source_shape, dtype=torch.uint8).pin_memory()
        self._device_source = torch.zeros_like(self.host_source, device="cuda")
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            for _ in range(WARM_UP_RUN_COUNT):
                outputs = network(letterbox_image(self._device_source, geometry))
            self.host_outputs = {name: torch.empty(outputs[name].shape).pin_memory() for name in output_names}
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=torch.cuda.current_stream(), capture_error_mode="thread_local"):
                self._device_source.copy_(self.host_source, non_blocking=True)
                outputs = network(letterbox_image(self._device_source, geometry))
                for name, host_output in self.host_outputs.items():
                    host_output.copy_(outputs[name].contiguous(), non_blocking=True)
