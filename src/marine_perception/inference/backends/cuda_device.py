"""CUDA driver wrappers for the TensorRT backend: buffers, a stream, graphs and a letterboxing kernel."""

import ctypes
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.bindings import driver, nvrtc
from numpy.typing import DTypeLike

from marine_perception.inference.errors import InferenceError
from marine_perception.inference.preprocessing import PADDING_VALUE, InputGeometry

BLOCK_SIDE = 16
# Computes `NetworkInput.pixels`: average pooling by `pool_size`, bilinear interpolation, BGR to RGB, and padding.
LETTERBOX_KERNEL = b"""
extern "C" __global__ void letterbox(const unsigned char* bgr, unsigned char* rgb, int source_height, int source_width,
                                     int height, int width, int padded_height, int padded_width, int pool_size,
                                     int padding_value) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= padded_width || y >= padded_height) return;
  unsigned char* pixel = rgb + 3 * (y * padded_width + x);
  if (x >= width || y >= height) {
    pixel[0] = pixel[1] = pixel[2] = padding_value;
    return;
  }
  const int columns = source_width / pool_size, rows = source_height / pool_size;
  const float u = fmaxf((x + 0.5f) * columns / width - 0.5f, 0.f), v = fmaxf((y + 0.5f) * rows / height - 0.5f, 0.f);
  const float x_weight = u - (int)u, y_weight = v - (int)v;
  float sum[3] = {0.f, 0.f, 0.f};
  for (int corner = 0; corner < 4; ++corner) {
    const int right = corner & 1, lower = corner >> 1;
    const int left = min((int)u + right, columns - 1) * pool_size;
    const int top = min((int)v + lower, rows - 1) * pool_size;
    const float weight =
        (right ? x_weight : 1 - x_weight) * (lower ? y_weight : 1 - y_weight) / (pool_size * pool_size);
    for (int row = top; row < top + pool_size; ++row)
      for (int column = left; column < left + pool_size; ++column)
        for (int channel = 0; channel < 3; ++channel)
          sum[channel] += weight * bgr[3 * (row * source_width + column) + channel];
  }
  for (int channel = 0; channel < 3; ++channel) pixel[2 - channel] = sum[channel] + 0.5f;
}
"""


def call_cuda(function: Callable[..., tuple], *arguments: Any) -> Any:
    """Call a CUDA binding and return its result, if any. Raises InferenceError unless its status is success."""
    status, *results = function(*arguments)
    if int(status):
        raise InferenceError(f"CUDA: {function.__name__} failed with {status.name}")
    return results[0] if results else None


def compile_kernel(capability: str) -> bytes:
    """Compile LETTERBOX_KERNEL to a cubin for a compute `capability` such as "87"."""
    program = call_cuda(nvrtc.nvrtcCreateProgram, LETTERBOX_KERNEL, b"letterbox.cu", 0, [], [])
    call_cuda(nvrtc.nvrtcCompileProgram, program, 1, [f"--gpu-architecture=sm_{capability}".encode()])
    cubin = bytearray(call_cuda(nvrtc.nvrtcGetCUBINSize, program))
    call_cuda(nvrtc.nvrtcGetCUBIN, program, cubin)
    call_cuda(nvrtc.nvrtcDestroyProgram, program)
    return bytes(cubin)


class Buffer:
    """An `array` in pinned host memory, and device memory of the same size at `address`."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        size_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        host_pointer = call_cuda(driver.cuMemAllocHost, size_bytes)
        memory = (ctypes.c_byte * size_bytes).from_address(int(host_pointer))
        weakref.finalize(memory, driver.cuMemFreeHost, host_pointer)  # runs after the array's last view is released
        self.array = np.ctypeslib.as_array(memory).view(dtype).reshape(shape)
        self.address = int(call_cuda(driver.cuMemAlloc, size_bytes))
        weakref.finalize(self, driver.cuMemFree, self.address)


class Graph:
    """A CUDA graph of the operations that `enqueue` submits to `stream`."""

    def __init__(self, stream: Any, enqueue: Callable[[], None]) -> None:
        self._stream = stream
        call_cuda(driver.cuStreamBeginCapture, stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            enqueue()
        finally:
            captured_graph = call_cuda(driver.cuStreamEndCapture, stream)
        self._graph = call_cuda(driver.cuGraphInstantiate, captured_graph, 0)
        call_cuda(driver.cuGraphDestroy, captured_graph)
        weakref.finalize(self, driver.cuGraphExecDestroy, self._graph)

    def run(self) -> None:
        """Launch the graph and wait for it to complete."""
        call_cuda(driver.cuGraphLaunch, self._graph, self._stream)
        call_cuda(driver.cuStreamSynchronize, self._stream)


class Gpu:
    """The first visible GPU, in the primary context that TensorRT also uses. Work is queued on one stream."""

    def __init__(self) -> None:
        call_cuda(driver.cuInit, 0)
        device = call_cuda(driver.cuDeviceGet, 0)
        attributes = driver.CUdevice_attribute
        major = call_cuda(driver.cuDeviceGetAttribute, attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
        minor = call_cuda(driver.cuDeviceGetAttribute, attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
        capability = f"{major}{minor}"
        name = call_cuda(driver.cuDeviceGetName, 256, device).partition(b"\0")[0].decode()
        self.identity = f"{name}, sm_{capability}, driver {call_cuda(driver.cuDriverGetVersion)}"
        self._context = call_cuda(driver.cuDevicePrimaryCtxRetain, device)
        self.make_current()
        self.stream = call_cuda(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        module = call_cuda(driver.cuModuleLoadData, compile_kernel(capability))
        self._letterbox_kernel = call_cuda(driver.cuModuleGetFunction, module, b"letterbox")

    def make_current(self) -> None:
        """Bind the context to the calling thread. Each thread must call this before the other methods."""
        call_cuda(driver.cuCtxSetCurrent, self._context)

    def upload_buffer(self, buffer: Buffer) -> None:
        call_cuda(driver.cuMemcpyHtoDAsync, buffer.address, buffer.array.ctypes.data, buffer.array.nbytes, self.stream)

    def download_buffer(self, buffer: Buffer) -> None:
        call_cuda(driver.cuMemcpyDtoHAsync, buffer.array.ctypes.data, buffer.address, buffer.array.nbytes, self.stream)

    def letterbox_image(self, source: Buffer, pixels: Buffer, geometry: InputGeometry) -> None:
        """Enqueue LETTERBOX_KERNEL, from the device memory of `source` to that of `pixels`."""
        integers = (*geometry, *geometry.padded_shape, 2**geometry.halving_count, PADDING_VALUE)
        argument_types = (ctypes.c_void_p,) * 2 + (ctypes.c_int,) * len(integers)
        arguments = (source.address, pixels.address, *integers), argument_types
        padded_height, padded_width = geometry.padded_shape
        grid = (padded_width // BLOCK_SIDE, padded_height // BLOCK_SIDE, 1)
        block = (BLOCK_SIDE, BLOCK_SIDE, 1)
        call_cuda(driver.cuLaunchKernel, self._letterbox_kernel, *grid, *block, 0, self.stream, arguments, 0)

    def capture_graph(self, enqueue: Callable[[], None]) -> Graph:
        """Run `enqueue` once, because TensorRT initializes lazily for each shape, and then capture it."""
        enqueue()
        call_cuda(driver.cuStreamSynchronize, self.stream)
        return Graph(self.stream, enqueue)
