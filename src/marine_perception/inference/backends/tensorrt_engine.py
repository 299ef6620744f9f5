"""Build TensorRT engines from ONNX graphs."""

import logging
from pathlib import Path

import tensorrt as trt

from marine_perception.inference.backends.base import INPUT_NAME
from marine_perception.inference.errors import BackendUnavailableError
from marine_perception.inference.preprocessing import MIN_SIDE_PX

LOG_LINES_PER_PHASE = 10
MAX_LOGGED_PHASE_DEPTH = 2

logger = logging.getLogger(__name__)
TRT_LOGGER = trt.Logger(trt.Logger.WARNING)


def build_engine(
    graph_path: Path, output_names: tuple[str, ...], optimal_shape: tuple[int, int], max_shape: tuple[int, int]
) -> bytes:
    """Build and serialize an engine that computes `output_names` for inputs up to `max_shape` (height, width).

    The network is strongly typed, as TensorRT 11 requires, so each layer has the precision that the graph gives it.
    """
    builder = trt.Builder(TRT_LOGGER)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, TRT_LOGGER)
    if not parser.parse_from_file(str(graph_path)):
        parser_errors = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise BackendUnavailableError(f"tensorrt: cannot read {graph_path}: {parser_errors}")
    for tensor in [network.get_output(index) for index in range(network.num_outputs)]:
        if tensor.name not in output_names:
            network.unmark_output(tensor)
    profile = builder.create_optimization_profile()
    profile.set_shape(INPUT_NAME, (1, MIN_SIDE_PX, MIN_SIDE_PX, 3), (1, *optimal_shape, 3), (1, *max_shape, 3))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    progress = _ProgressLogger()
    config.progress_monitor = progress
    logger.warning("building a TensorRT engine for %s; this takes minutes, and is cached", graph_path.parent.name)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise BackendUnavailableError(
            f"tensorrt: building {graph_path} failed in '{progress.phase}'; see TensorRT's log"
        )
    return bytes(engine)


class _ProgressLogger(trt.IProgressMonitor):
    """Logs the progress of the top-level build phases. The method names are TensorRT's."""

    def __init__(self) -> None:
        trt.IProgressMonitor.__init__(self)
        self.phase = ""
        self._step_counts: dict[str, int] = {}
        self._depths: dict[str | None, int] = {}

    def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
        self.phase = phase_name
        self._step_counts[phase_name] = num_steps
        self._depths[phase_name] = self._depths.get(parent_phase, 0) + 1

    def step_complete(self, phase_name: str, step: int) -> bool:
        step_count = self._step_counts[phase_name]
        if (
            self._depths[phase_name] <= MAX_LOGGED_PHASE_DEPTH
            and (step + 1) % max(1, step_count // LOG_LINES_PER_PHASE) == 0
        ):
            logger.warning("TensorRT: %s, %d of %d", phase_name, step + 1, step_count)
        return True

    def phase_finish(self, phase_name: str) -> None:
        self._step_counts.pop(phase_name, None)
