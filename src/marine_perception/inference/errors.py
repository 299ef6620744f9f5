"""Inference errors."""

from marine_perception.errors import InputError


class InferenceError(InputError):
    """A network failed or produced invalid output. The frame has no result, which differs from an empty result."""


class BackendUnavailableError(InputError):
    """This machine cannot run the backend. The message names the missing requirement."""
