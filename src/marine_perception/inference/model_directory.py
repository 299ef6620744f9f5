"""The directory that `export` writes: graphs, weights, a model card, and a manifest with their checksums."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from marine_perception.errors import InputError

FORMAT_VERSION = 1
BUNDLED_MODELS_DIRECTORY = Path(__file__).parents[1] / "models"
MANIFEST_FILENAME = "manifest.json"
WEIGHTS_FILENAME = "weights.safetensors"
ONNX_GRAPH_FILENAME = "model.onnx"
MODEL_CARD_FILENAME = "README.md"
INT8_GRAPH_FILENAME = "int8.xml.gz"
INT8_WEIGHTS_FILENAME = "int8.bin"

OutputSummary = dict[str, list[float]]  # by output name; see self_test.summarize_outputs


class Manifest(BaseModel):
    """The contents of manifest.json. The field names are the file's keys."""

    format_version: int = FORMAT_VERSION
    network: str
    options: dict[str, str | bool | int]
    object_classes: tuple[str, ...]
    scene_classes: tuple[str, ...]
    outputs: tuple[str, ...]
    needs_suppression: bool  # the detections require non-maximum suppression
    bf16: bool  # bfloat16 was measured to reduce accuracy by less than 1 percentage point
    sha256: dict[str, str]  # by filename
    answers: dict[str, OutputSummary]  # reference outputs of the self-test: "float", and "int8" if that graph exists


@dataclass(frozen=True)
class ModelDirectory:
    """A model directory whose checksums have been verified."""

    path: Path
    manifest: Manifest

    @property
    def has_int8(self) -> bool:
        return "int8" in self.manifest.answers

    @property
    def fingerprint(self) -> str:
        """A cache key that depends on every graph and weight."""
        return " ".join(self.manifest.sha256.values())


def compute_file_checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest in `directory`. Raises InputError if it is missing, invalid or of another format version."""
    path = directory / MANIFEST_FILENAME
    try:
        document = json.loads(path.read_bytes())
        if document["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{path}: format_version is {document['format_version']}, but this release reads {FORMAT_VERSION};"
                " run `marine-perception export` on the directory again"
            )
        return Manifest.model_validate(document)
    except OSError as error:
        raise InputError(
            f"{directory}: not a model directory: cannot read {MANIFEST_FILENAME}: {error.strerror}"
        ) from error
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: not a manifest that `marine-perception export` wrote") from error


def load_model_directory(directory: Path) -> ModelDirectory:
    """Read the manifest in `directory`, and verify the checksum of every graph and weights file."""
    model_directory = ModelDirectory(directory, read_manifest(directory))
    filenames = [ONNX_GRAPH_FILENAME, WEIGHTS_FILENAME]
    if model_directory.has_int8:
        filenames += [INT8_GRAPH_FILENAME, INT8_WEIGHTS_FILENAME]
    for filename in filenames:
        path = directory / filename
        try:
            checksum = compute_file_checksum(path)
        except OSError as error:
            raise InputError(f"{path}: cannot be read: {error.strerror}") from error
        if checksum != model_directory.manifest.sha256.get(filename):
            raise InputError(f"{path}: is damaged or from another model: its SHA-256 differs from {MANIFEST_FILENAME}")
    return model_directory


def list_model_directories(models_directory: str) -> dict[str, Path]:
    """Return `models_directory` if it is a model directory, or else those in it, by network name."""
    root = Path(models_directory).expanduser()
    if (root / MANIFEST_FILENAME).is_file():
        return {read_manifest(root).network: root}
    directories: dict[str, Path] = {}
    for manifest_path in sorted(root.glob(f"[!.]*/{MANIFEST_FILENAME}")):
        directory = manifest_path.parent
        network = read_manifest(directory).network
        if network in directories:
            raise InputError(
                f"{root}: {directories[network].name} and {directory.name} are both {network}; specify one"
            )
        directories[network] = directory
    if not directories:
        raise InputError(
            f"{root}: contains no model directory (no {MANIFEST_FILENAME}); `marine-perception export` writes one"
        )
    return directories


def find_available_models(models_directory: str = "") -> dict[str, Path]:
    """Return each network's model directory. Those in `models_directory` override the bundled ones."""
    bundled = {path.name: path for path in sorted(BUNDLED_MODELS_DIRECTORY.glob("*")) if path.is_dir()}
    return bundled | (list_model_directories(models_directory) if models_directory else {})


def find_model(network: str, models_directory: str = "") -> ModelDirectory:
    """Load the model directory of `network` from `models_directory`, or else the bundled one."""
    directories = find_available_models(models_directory)
    if network not in directories:
        raise InputError(
            f"this installation has no weights for {network}: train and export it, and set vision.models_directory"
        )
    return load_model_directory(directories[network])
