"""Locate pretrained models. This is the only module that downloads anything, and it announces each request."""

import os
import sys
from pathlib import Path

from marine_perception.errors import InputError

WEIGHTS_FILENAME = "model.safetensors"


def locate_weights(hub_name: str, pretrained_directory: Path | None) -> Path:
    """Return the directory of the model `hub_name`, such as "facebook/dinov2-small".

    It is the model's subdirectory of `pretrained_directory`. Only if that is None is the Hugging Face hub used.
    """
    if pretrained_directory is not None:
        model_directory = pretrained_directory / hub_name.split("/")[-1]
        if not (model_directory / WEIGHTS_FILENAME).is_file():
            raise InputError(f"{model_directory}: no {WEIGHTS_FILENAME}; copy the files of {hub_name} there")
        return model_directory
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import snapshot_download

    print(f"Fetching {hub_name} from huggingface.co, unless it is cached.", file=sys.stderr)
    try:
        return Path(snapshot_download(hub_name, allow_patterns=["*.json", "*.safetensors"]))
    except OSError as error:
        raise InputError(f"{hub_name}: download failed ({error}); pass a local directory with --pretrained") from error
