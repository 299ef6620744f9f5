"""Replay a forward and backward pass as one CUDA graph, since a small network is limited by kernel launches."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

WARM_UP_STEP_COUNT = 2  # cuDNN selects its algorithms in these, which it cannot do during capture


class CapturedStep:
    """The loss terms and gradients of `losses`, in bfloat16, for batches with the shapes of `batch`."""

    def __init__(self, losses: nn.Module, batch: Sequence[Tensor]) -> None:
        self._losses = losses
        self._parameters = [parameter for parameter in losses.parameters() if parameter.requires_grad]
        self._inputs = [tensor.clone() for tensor in batch]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_STEP_COUNT):
                self._compute_step()
        torch.cuda.current_stream().wait_stream(stream)
        self._graph = torch.cuda.CUDAGraph()
        # The data loader pins memory on another thread meanwhile, which the default mode forbids.
        with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
            self._terms, self._gradients = self._compute_step()

    def replay(self, batch: Sequence[Tensor]) -> Tensor:
        """Return the loss terms of `batch`. The next call overwrites them."""
        for static_input, tensor in zip(self._inputs, batch, strict=True):
            static_input.copy_(tensor)
        self._graph.replay()
        return self._terms

    def assign_gradients(self) -> None:
        """Set each parameter's `grad` to that of the last replay."""
        for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
            parameter.grad = gradient

    def _compute_step(self) -> tuple[Tensor, list[Tensor | None]]:
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            terms = self._losses(*self._inputs)
        with torch.autocast("cuda", enabled=False):
            gradients = torch.autograd.grad(terms.sum(), self._parameters, allow_unused=True)
        # The optimizer's fused kernels need each gradient in its parameter's memory layout.
        return terms.detach(), [
            None if gradient is None else torch.empty_like(parameter).copy_(gradient)
            for parameter, gradient in zip(self._parameters, gradients, strict=True)
        ]
