"""Disable the usage telemetry that OpenVINO and NNCF send on import."""

import sys


def block_telemetry() -> None:
    """Make `openvino_telemetry` unimportable, which disables telemetry. Call this before importing either library."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
