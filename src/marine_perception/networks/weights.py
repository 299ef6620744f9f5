"""Save and load a network as one safetensors file, whose metadata records its construction and its training."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from marine_perception.errors import InputError
from marine_perception.networks.network import Network
from marine_perception.networks.registry import build_network


def save_network(network: Network, path: Path, training_metadata: dict[str, Any]) -> None:
    """Write the unfused `network` to `path` atomically. `training_metadata` must be JSON-serializable."""
    specification = {key: getattr(network, key) for key in ("name", "object_classes", "scene_classes", "options")}
    tensors = {key: _convert_for_storage(value) for key, value in network.state_dict().items()}
    temporary_path = Path(f"{path}.partial")
    save_file(
        tensors,
        temporary_path,
        metadata={"network": json.dumps(specification), "training": json.dumps(training_metadata)},
    )
    temporary_path.replace(path)


def load_network(path: Path, **options: Any) -> Network:
    """Return the network at `path` in float32 and evaluation mode. `options` override the saved ones."""
    specification = read_metadata(path)["network"]
    network = build_network(
        specification["name"],
        specification["object_classes"],
        specification["scene_classes"],
        **(specification["options"] | options),
    )
    try:
        network.load_state_dict(load_file(path))
    except RuntimeError as error:
        raise InputError(f"{path}: the weights do not match {specification['name']} with {network.options}") from error
    return network.eval()


def read_metadata(path: Path) -> dict[str, Any]:
    """Return the `network` and `training` metadata of the weights file at `path`."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        return {key: json.loads(metadata[key]) for key in ("network", "training")}
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: cannot read the weights: {error}") from error
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: these weights were not written by `marine-perception train`") from error


def _convert_for_storage(tensor: Tensor) -> Tensor:
    """Convert weight tensors to float16. Vectors keep their dtype, because a variance can exceed float16's range."""
    return tensor.detach().to("cpu", torch.float16 if tensor.ndim > 1 else tensor.dtype).contiguous()
