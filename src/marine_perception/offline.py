"""The offline driver: runs recordings through the pipeline and writes a result directory."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from marine_perception.config import Config
from marine_perception.errors import InputError
from marine_perception.files import require_empty_directory
from marine_perception.fusion.diagnostics import DiagnosticLevel, HealthStatus
from marine_perception.fusion.results import Picture
from marine_perception.io.background_worker import BackgroundWorker
from marine_perception.io.events import CameraChange, Event, Frame, get_event_time
from marine_perception.io.prefetch import PrefetchReader
from marine_perception.io.readers.inputs import Inputs, open_inputs
from marine_perception.io.run_log import RunLog
from marine_perception.io.summary import Summary
from marine_perception.io.writers.results import ResultWriter
from marine_perception.pipeline import Pipeline
from marine_perception.visualization.camera_status import FLAG_SUGGESTIONS

MAX_BRIDGED_GAP_S = 200.0  # above the 180 s AIS interval of a ship at anchor; longer gaps get no periodic rows
_MAX_STARTUP_FAULT_COUNT = 2  # every input is missing in the first periods


def run(
    inputs: Sequence[Path | str],
    out: Path | str,
    config: Config | None = None,
    *,
    fps: float | None = None,
    pictures: bool = True,
    progress: Callable[[float], None] | None = None,
) -> Summary:
    """Process recordings as `marine-perception run` does. The results stay readable however the run ends.

    Args:
        inputs: Bags, videos, images, NMEA logs, AIS CSV files, or directories of them.
        out: The output directory, which must be new or empty.
        config: The parameters; the defaults if None.
        fps: Read images as a sequence, or a video, at this frame rate.
        pictures: Write annotated.mp4 and report.html.
        progress: Called with the completed fraction, from 0 to 1.

    Raises:
        InputError: An input cannot be used.
    """
    start_time_s = time.perf_counter()
    output_directory = Path(out)
    config = config or Config()
    run_log = RunLog()
    require_empty_directory(output_directory)
    with (
        open_inputs([Path(path) for path in inputs], config, run_log, fps) as opened_inputs,
        closing(PrefetchReader(opened_inputs)) as reader,
    ):
        pipeline = Pipeline(config, opened_inputs.cameras)
        vision_pipelines = [pipeline.vision(camera) for camera in opened_inputs.cameras]
        if opened_inputs.has_single_images:
            vision_pipelines.append(pipeline.vision(None))
        for fallback_reason in vision_pipelines[0].fallbacks if vision_pipelines else ():
            run_log.add_warning(fallback_reason)
        if reader.is_empty():
            raise InputError(f"the input has no usable frame or report: {'; '.join(run_log.format_lines())}")
        result_writer = ResultWriter(output_directory, config, opened_inputs.cameras, pictures)
        runner = _OfflineRunner(pipeline, opened_inputs, result_writer, run_log)
        is_interrupted = True
        try:
            for event in reader.read_events(lambda frame: pipeline.vision(frame.camera).prefetch_frame(frame.image)):
                runner.process_event(event)
                if progress:
                    progress(reader.progress)
            runner.write_final_result()
            is_interrupted = False
        finally:
            reader.close()
            backends = vision_pipelines[0].backends if vision_pipelines else {}
            summary = runner.close(backends, reader.busy_s, start_time_s, is_interrupted)
    return summary


class _OfflineRunner:
    """Passes events to the pipeline, and writes a fusion result for each frame and each `outputs.track_period_s`."""

    def __init__(self, pipeline: Pipeline, inputs: Inputs, result_writer: ResultWriter, run_log: RunLog) -> None:
        self._pipeline = pipeline
        self._inputs = inputs
        self._result_writer = result_writer
        self._run_log = run_log
        self._write_worker = BackgroundWorker("write")
        self._period_s = pipeline.config.outputs.track_period_s
        self._now_s = -math.inf
        self._next_period_index = 0
        self._frame_count = 0
        self._report_count = 0
        self._period_count = 0
        self._vision_s = 0.0
        self._fusion_s = 0.0
        self._fault_counts: Counter[tuple[str, str]] = Counter()  # periods, by input and cause
        self._last_faults: dict[tuple[str, str], HealthStatus] = {}

    def process_event(self, event: Event) -> None:
        """Write the periodic results that are due before `event`, then process it."""
        if not isinstance(event, Frame) or event.camera is not None:
            self._advance_time(get_event_time(event))
        if isinstance(event, Frame):
            self._process_frame(event)
            return
        self._pipeline.process_event(event)
        if not isinstance(event, CameraChange):
            self._report_count += 1

    def write_final_result(self) -> None:
        """Write a periodic result at the time of the latest event."""
        if self._now_s > -math.inf:
            self._write_periodic_result(self._now_s)

    def close(self, backends: dict[str, str], reading_s: float, start_time_s: float, is_interrupted: bool) -> Summary:
        """Finish the result files and return the summary. `start_time_s` is a `time.perf_counter` value."""
        try:
            self._write_worker.close()
        finally:
            if is_interrupted:
                self._run_log.add_warning("the run was stopped early: the results cover only its first part")
            self._log_missing_inputs()
            timings_s = {"reading": reading_s, "vision": self._vision_s, "fusion": self._fusion_s}
            summary = Summary(
                out=self._result_writer.output_directory,
                inputs=tuple(reader.name for reader in self._inputs.readers),
                frames=self._frame_count,
                reports=self._report_count,
                tracks=self._result_writer.track_count,
                notes=tuple(self._run_log.format_lines()),
                backends=backends,
                timings_s=timings_s | {"writing": self._write_worker.busy_s},
                wall_s=time.perf_counter() - start_time_s,
                interrupted=is_interrupted,
                objects=self._result_writer.object_count,
            )
            self._result_writer.close(summary)
        return summary

    def _advance_time(self, time_s: float) -> None:
        if time_s - self._now_s > MAX_BRIDGED_GAP_S:
            self.write_final_result()
            self._next_period_index = math.ceil(time_s / self._period_s)
        while self._next_period_index * self._period_s < time_s:
            self._write_periodic_result(self._next_period_index * self._period_s)
            self._next_period_index += 1
        self._now_s = max(self._now_s, time_s)

    def _process_frame(self, frame: Frame) -> None:
        start_time_s = time.perf_counter()
        frame_result = self._pipeline.process_event(frame)
        self._vision_s += time.perf_counter() - start_time_s
        fusion_result = None if frame.camera is None else self._compute_fusion_result(self._now_s)
        self._write_worker.submit(partial(self._result_writer.add_frame, frame, frame_result, fusion_result))
        self._frame_count += 1

    def _write_periodic_result(self, now_s: float) -> None:
        fusion_result = self._compute_fusion_result(now_s)
        self._write_worker.submit(partial(self._result_writer.add_periodic_result, fusion_result))
        self._period_count += 1
        for status in fusion_result.health:
            if status.level != DiagnosticLevel.OK:
                self._fault_counts[status.input, status.cause] += 1
                self._last_faults[status.input, status.cause] = status

    def _compute_fusion_result(self, now_s: float) -> Picture:
        """Return the result at `now_s`, and write the tracks at each report since the previous result."""
        start_time_s = time.perf_counter()
        report_tracks = self._pipeline.fusion.pop_report_tracks()
        fusion_result = self._pipeline.picture(now_s)
        self._fusion_s += time.perf_counter() - start_time_s
        if report_tracks:
            self._write_worker.submit(partial(self._result_writer.add_tracks, report_tracks))
        return fusion_result

    def _log_missing_inputs(self) -> None:
        if not self._frame_count:
            self._run_log.add_warning("no images: frames.jsonl is empty, and there is no annotated video")
        absent_inputs = []
        for (name, cause), count in self._fault_counts.items():
            status = self._last_faults[name, cause]
            is_permanent = count == self._period_count
            if name == "attitude" and not self._inputs.cameras:
                continue
            if is_permanent and status.is_unconfigured and cause == "no_data":
                absent_inputs.append(name)
            elif is_permanent or count > _MAX_STARTUP_FAULT_COUNT:
                percentage = f"{count / self._period_count:.0%}" if count * 100 >= self._period_count else "under 1%"
                subject = name if is_permanent and status.is_unconfigured else f"{name}, {percentage} of the time"
                self._run_log.add_warning(f"{subject}: {status.message} {FLAG_SUGGESTIONS.get(cause, '')}".rstrip())
        if absent_inputs:
            self._run_log.add_warning(f"no data from: {', '.join(absent_inputs)}")
