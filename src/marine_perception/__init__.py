"""Vessel detection and tracking from cameras, AIS and GNSS/INS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from marine_perception.config import Config, load_config
    from marine_perception.errors import InputError
    from marine_perception.fusion.results import Picture, Track
    from marine_perception.io.summary import Summary
    from marine_perception.offline import run
    from marine_perception.pipeline import Pipeline
    from marine_perception.vision.results import FrameResult

__all__ = ["Config", "FrameResult", "InputError", "Picture", "Pipeline", "Summary", "Track", "load_config", "run"]

# Imported on first use, so that commands start quickly and training needs none of the runtime's dependencies.
_MODULES_BY_NAME = {
    "Config": "config",
    "FrameResult": "vision.results",
    "InputError": "errors",
    "Picture": "fusion.results",
    "Pipeline": "pipeline",
    "Summary": "io.summary",
    "Track": "fusion.results",
    "load_config": "config",
    "run": "offline",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
