"""The diagnostic status of each input."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

UNCONFIGURED_CAUSES = frozenset({"no_camera", "no_calibration", "no_transform", "no_heading"})
_OPTIONAL_INPUTS = frozenset({"gnss", "attitude", "ais"})


class DiagnosticLevel(int, Enum):
    """The levels of diagnostic_msgs/DiagnosticStatus."""

    OK = 0
    WARNING = 1
    ERROR = 2
    STALE = 3


class Diagnosis(NamedTuple):
    """The fields of a HealthStatus other than the input's name."""

    level: DiagnosticLevel
    cause: str
    message: str


@dataclass(frozen=True, slots=True)
class HealthStatus:
    """The diagnostic status of one input."""

    input: str  # "gnss", "attitude", "ais", "radar", "tracker", or a camera's name
    level: DiagnosticLevel
    cause: str  # a fixed code, such as "ok", "no_data", "silent", "no_fix" or "knocked"
    message: str  # human-readable, with the measured values

    @property
    def is_unconfigured(self) -> bool:
        """Whether the cause is a calibration or an optional sensor that was never given, rather than a fault.

        A frozen, blinded or dark camera reports that first, so it is never unconfigured.
        """
        return self.cause in UNCONFIGURED_CAUSES or (self.cause == "no_data" and self.input in _OPTIONAL_INPUTS)
