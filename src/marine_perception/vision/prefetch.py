"""Run the networks on upcoming frames, which a recording provides and a live camera does not."""

import os
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from marine_perception.inference.model import Model
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.vision.stage_models import StageOutputs, run_networks
from marine_perception.vision.stages import Stage

STREAM_COUNT = 2
MAX_PENDING_FRAMES = 4


class InferencePrefetcher:
    """Distribute frames over inference streams, each with a thread and models: small networks parallelize poorly."""

    def __init__(self, models: Mapping[Stage, Model]) -> None:
        streams = [(ThreadPoolExecutor(1, "prefetch"), clone_stream_models(models)) for _ in range(STREAM_COUNT)]
        self._streams = cycle(streams)
        self._pending: deque[tuple[NetworkInput, Future[StageOutputs]]] = deque(maxlen=MAX_PENDING_FRAMES)

    def submit_frame(self, frame: NetworkInput) -> None:
        """Start every stage's network on `frame`."""
        executor, models = next(self._streams)
        self._pending.append((frame, executor.submit(_run_and_copy_outputs, models, frame)))

    def pop_frame(self, image: NDArray[np.uint8]) -> tuple[NetworkInput, Future[StageOutputs]] | None:
        """Return the submitted frame whose source is the array `image`, and its outputs. Discard earlier frames."""
        while any(frame.source is image for frame, _ in self._pending):
            frame, outputs = self._pending.popleft()
            if frame.source is image:
                return frame, outputs
        return None


def clone_stream_models(models: Mapping[Stage, Model]) -> dict[Stage, Model]:
    """Return clones of `models` that use one stream's fraction of the cores."""
    thread_count = max(len(os.sched_getaffinity(0)) // STREAM_COUNT, 1)
    clones = {model: model.clone(thread_count) for model in models.values()}
    return {stage: clones[model] for stage, model in models.items()}


def _run_and_copy_outputs(models: Mapping[Stage, Model], frame: NetworkInput) -> StageOutputs:
    """Return copies, because the stream's next frame overwrites the output buffers."""
    stage_outputs = run_networks(models, frame, Stage.ALL)
    return {stage: {name: outputs[name].copy() for name in outputs} for stage, outputs in stage_outputs.items()}
