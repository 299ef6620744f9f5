"""The stages of vision, and the network that runs each in each profile."""

from enum import Flag, auto
from typing import Literal

from marine_perception.errors import InputError

Profile = Literal["fast", "papers"]


class Stage(Flag):
    """A part of the pipeline. In the `papers` profile each has its own network and its own node."""

    VISIBILITY = auto()
    DETECTION = auto()
    WAKES = auto()  # with the hull polygons
    SCENE = auto()
    ALL = VISIBILITY | DETECTION | WAKES | SCENE


DEHAZER = "wsid"
NETWORKS: dict[Profile, dict[Stage, str]] = {
    "fast": {Stage.DETECTION: "lookout", Stage.WAKES: "lookout", Stage.SCENE: "lookout"},
    "papers": {Stage.DETECTION: "rt-fognet", Stage.WAKES: "shipwake-yolo", Stage.SCENE: "msia-net"},
}
OUTPUTS = {
    Stage.DETECTION: ("boxes", "scores"),
    Stage.WAKES: ("boxes", "scores", "coefficients", "prototypes", "foam"),
    Stage.SCENE: ("scene",),
}


def get_stages_for_network(network: str) -> tuple[Profile, Stage]:
    """Return the profile that runs `network`, and the stages that it runs in that profile."""
    for profile, networks in NETWORKS.items():
        if stages := sum(stage.value for stage, name in networks.items() if name == network):
            return profile, Stage(stages)
    if network != DEHAZER:
        raise InputError(f"{network} is not a network that vision runs")
    return "fast", Stage.VISIBILITY
