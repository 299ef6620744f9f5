"""The base class of every group of parameters."""

from pydantic import BaseModel, ConfigDict


class Parameters(BaseModel):
    """Each field is declared once, with its bounds and description; YAML, ROS and the docs derive from it."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
