"""Summarize each input's health over a run, for the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from marine_perception.fusion.diagnostics import DiagnosticLevel, HealthStatus
from marine_perception.visualization.camera_status import COMMAND_LINE_HINTS
from marine_perception.visualization.timeline import TimelineSample

_INPUT_NAMES = {"gnss": "GNSS", "attitude": "heading or attitude", "ais": "AIS"}


@dataclass(frozen=True)
class HealthSpan:
    """Consecutive samples in which an input has one state."""

    state: str  # a DiagnosticLevel's name in lower case, "unconfigured" or "none"; also a CSS class name
    sample_count: int
    stamp: float  # of the first sample, as is the message
    message: str

    @property
    def is_fault(self) -> bool:
        return self.state not in ("ok", "unconfigured", "none")


@dataclass(frozen=True)
class HealthSummary:
    """The health section of the report."""

    strips: dict[str, list[HealthSpan]]  # by input
    absent_inputs: list[str]  # optional sensors from which nothing was ever received; they get no strip
    hints: list[str]  # which missing input would add what


def summarize_health(samples: Sequence[TimelineSample]) -> HealthSummary:
    """Return the strips, absent inputs and setup hints of a run's timeline `samples`."""
    strips = {}
    absent_inputs = []
    hints = []
    for name in sorted({name for sample in samples for name in sample.health}):
        statuses = [sample.health[name] for sample in samples if name in sample.health]
        causes = [status.cause for status in statuses]
        hints += [hint for cause, hint in COMMAND_LINE_HINTS.items() if 2 * causes.count(cause) > len(causes)]
        if all(status.is_unconfigured and status.cause == "no_data" for status in statuses):
            absent_inputs.append(_INPUT_NAMES.get(name, name))
        elif name != "tracker" or any(status.level is not DiagnosticLevel.OK for status in statuses):
            strips[name] = _build_spans(samples, name)
    return HealthSummary(strips, absent_inputs, list(dict.fromkeys(hints)))


def _build_spans(samples: Sequence[TimelineSample], input_name: str) -> list[HealthSpan]:
    spans = []
    for state, group in groupby(samples, key=lambda sample: _get_state(sample.health.get(input_name))):
        span_samples = list(group)
        status = span_samples[0].health.get(input_name)
        message = status.message if status else "nothing reported"
        spans.append(HealthSpan(state, len(span_samples), span_samples[0].stamp, message))
    return spans


def _get_state(status: HealthStatus | None) -> str:
    if status is None:
        return "none"
    return "unconfigured" if status.is_unconfigured else status.level.name.lower()
