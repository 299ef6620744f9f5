"""Parameters that only the live nodes use."""

from typing import Literal

from pydantic import Field

from marine_perception.parameters import Parameters


class RosParameters(Parameters):
    reliability: Literal["auto", "reliable", "best_effort"] = Field(
        default="auto",
        description="QoS reliability of the subscriptions. `auto` is reliable if every publisher of the topic is.",
    )
    image_transport: Literal["auto", "raw", "compressed"] = Field(
        default="auto", description="Which image topic is read. `auto` prefers raw frames if any arrive."
    )
    idle_rate_hz: float = Field(
        default=5.0, ge=1, le=50, description="Tracks are published after each frame, and at this rate without frames."
    )
    shed_period_s: float = Field(
        default=0.5, gt=0, le=10, description="Under overload, the wake and scene stages run only with this period."
    )
