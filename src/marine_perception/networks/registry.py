"""The registry of networks, by the names that commands and weight files use."""

import inspect
from collections.abc import Sequence
from typing import Any, get_args

from marine_perception.errors import InputError
from marine_perception.networks.imagenet import Pretrained
from marine_perception.networks.lookout import Lookout
from marine_perception.networks.msia_net import MsiaNet
from marine_perception.networks.network import Network
from marine_perception.networks.rt_fognet import RtFogNet
from marine_perception.networks.shipwake_yolo import ShipwakeYolo
from marine_perception.networks.wsid import WsidStudent, WsidTeacher

NETWORKS: dict[str, type[Network]] = {
    "lookout": Lookout,
    "rt-fognet": RtFogNet,
    "shipwake-yolo": ShipwakeYolo,
    "msia-net": MsiaNet,
    "wsid": WsidStudent,
    "wsid-teacher": WsidTeacher,
}


def build_network(
    name: str,
    object_classes: Sequence[str] = (),
    scene_classes: Sequence[str] = (),
    pretrained: Pretrained = False,
    **options: Any,
) -> Network:
    """Return a new instance of the network `name`.

    A class list is ignored if the network has no head for it, and `pretrained` if it has no ImageNet backbone.
    `options` are the keyword-only arguments of its constructor. Raises `InputError` for an invalid name or option.
    """
    if name not in NETWORKS:
        raise InputError(f"unknown network {name!r}; choose from {', '.join(NETWORKS)}")
    parameters = inspect.signature(NETWORKS[name]).parameters
    keyword_parameters = [parameter for parameter in parameters.values() if parameter.kind is parameter.KEYWORD_ONLY]
    options = _resolve_options(name, options, keyword_parameters)
    available = {
        "object_classes": tuple(object_classes),
        "scene_classes": tuple(scene_classes),
        "pretrained": pretrained,
    }
    arguments: dict[str, Any] = {key: value for key, value in available.items() if key in parameters}
    for key, value in arguments.items():
        if value == ():
            raise InputError(f"{name} needs {key.replace('_', ' ')}, but {key} is empty")
    network = NETWORKS[name](**arguments, **options)
    network.name = name
    network.options = options
    network.object_classes = arguments.get("object_classes", ())
    network.scene_classes = arguments.get("scene_classes", ())
    return network


def _resolve_options(name: str, options: dict[str, Any], parameters: list[inspect.Parameter]) -> dict[str, Any]:
    """Validate `options` and add the defaults, so that a weight file does not depend on later defaults."""
    choices = {parameter.name: get_args(parameter.annotation) or (True, False) for parameter in parameters}
    for key, value in options.items():
        if key not in choices:
            raise InputError(f"{name} has no option {key!r}; it has {', '.join(choices) or 'none'}")
        if value not in choices[key]:
            raise InputError(f"{name}: {key} cannot be {value!r}; choose from {', '.join(map(str, choices[key]))}")
    return {parameter.name: parameter.default for parameter in parameters} | options
