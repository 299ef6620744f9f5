"""The result of one check."""

from dataclasses import dataclass

from marine_perception.fusion.diagnostics import DiagnosticLevel


@dataclass(frozen=True)
class CheckResult:
    subject: str
    level: DiagnosticLevel
    message: str
    suggested_fix: str = ""
