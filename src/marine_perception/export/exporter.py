"""Export a training run as a model directory."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from marine_perception.datasets.dataset import load_splits
from marine_perception.errors import InputError
from marine_perception.evaluation.metrics import Scores
from marine_perception.export.int8_quantization import QUANTIZATION_ATTEMPTS, write_int8_graph
from marine_perception.export.model_card import build_model_card
from marine_perception.export.onnx_export import externalize_weights, trace_onnx_graph
from marine_perception.export.quantization_accuracy import MAX_ACCURACY_DROP, PrecisionEvaluator, compute_accuracy_drop
from marine_perception.inference.backends.openvino import OpenVinoBackend, has_cpu_capability
from marine_perception.inference.export_wrapper import ExportWrapper
from marine_perception.inference.model import load_model
from marine_perception.inference.model_directory import (
    INT8_GRAPH_FILENAME,
    INT8_WEIGHTS_FILENAME,
    MANIFEST_FILENAME,
    MODEL_CARD_FILENAME,
    ONNX_GRAPH_FILENAME,
    WEIGHTS_FILENAME,
    Manifest,
    compute_file_checksum,
    load_model_directory,
)
from marine_perception.inference.self_test import create_test_image, summarize_outputs
from marine_perception.networks.network import Network
from marine_perception.networks.weights import load_network, read_metadata
from marine_perception.vision.stages import DEHAZER


def export_model(
    run_path: Path,
    output_directory: Path,
    data_directories: list[Path],
    credits: str = "",
    print_message: Callable[[str], None] = lambda _: None,
) -> Manifest:
    """Write a model directory atomically, and return its manifest.

    Args:
        run_path: A training run, a model directory or a weights file.
        output_directory: A new or empty directory.
        data_directories: If not empty, INT8 is calibrated on their train split and validated on their val split.
        credits: Markdown for the model card's section on data and licenses.
        print_message: Receives one line for each check.
    """
    weights_path = run_path / WEIGHTS_FILENAME if run_path.is_dir() else run_path
    network = load_network(weights_path)
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise InputError(f"--out {output_directory}: already exists; export to a new directory")
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory.parent, prefix=".export-") as temporary_directory:
        directory = Path(temporary_directory) / network.name
        directory.mkdir()
        shutil.copyfile(weights_path, directory / WEIGHTS_FILENAME)
        manifest = _write_float_model(network, directory)
        print_message(
            f"ONNX agrees with PyTorch on {load_model(load_model_directory(directory), 'openvino').description}"
        )
        scores: dict[str, Scores] = {}
        if data_directories:
            manifest, scores = _add_reduced_precision(network, manifest, directory, data_directories, print_message)
        card = build_model_card(manifest, read_metadata(weights_path)["training"], scores, credits)
        (directory / MODEL_CARD_FILENAME).write_text(card, encoding="utf-8")
        directory.replace(output_directory)
    return manifest


def _write_float_model(network: Network, directory: Path) -> Manifest:
    with torch.no_grad():
        batched_outputs = ExportWrapper(network)(torch.from_numpy(create_test_image().pixels))
    outputs = {name: output[0].numpy() for name, output in batched_outputs.items()}
    if not all(np.isfinite(output).all() for output in outputs.values()):
        raise InputError(f"{network.name}: its output is not finite; the training run diverged")
    graph = trace_onnx_graph(ExportWrapper(network, torch.float16), tuple(outputs))
    externalize_weights(graph, directory / WEIGHTS_FILENAME)
    (directory / ONNX_GRAPH_FILENAME).write_bytes(graph.SerializeToString())
    manifest = Manifest(
        network=network.name,
        options=network.options,
        object_classes=network.object_classes,
        scene_classes=network.scene_classes,
        outputs=tuple(outputs),
        needs_suppression=network.needs_suppression,
        bf16=False,
        sha256={},
        answers={"float": summarize_outputs(outputs)},
    )
    return _write_manifest(manifest, directory)


def _write_manifest(manifest: Manifest, directory: Path, **changes: object) -> Manifest:
    """Write and return `manifest` with `changes` and the checksums of the model files in `directory`."""
    filenames = [
        name
        for name in (ONNX_GRAPH_FILENAME, WEIGHTS_FILENAME, INT8_GRAPH_FILENAME, INT8_WEIGHTS_FILENAME)
        if (directory / name).exists()
    ]
    manifest = manifest.model_copy(
        update={"sha256": {name: compute_file_checksum(directory / name) for name in filenames}, **changes}
    )
    (directory / MANIFEST_FILENAME).write_text(manifest.model_dump_json(), encoding="utf-8")
    return manifest


def _write_int8_manifest(manifest: Manifest, directory: Path) -> Manifest:
    """Write and return `manifest` with the reference outputs of the INT8 graph in `directory`."""
    graph_path = directory / INT8_GRAPH_FILENAME
    checksums = compute_file_checksum(graph_path) + compute_file_checksum(directory / INT8_WEIGHTS_FILENAME)
    outputs = OpenVinoBackend(graph_path, checksums, "int8").run(create_test_image(), manifest.outputs)
    return _write_manifest(manifest, directory, answers=manifest.answers | {"int8": summarize_outputs(outputs)})


def _add_reduced_precision(
    network: Network,
    manifest: Manifest,
    directory: Path,
    data_directories: list[Path],
    print_message: Callable[[str], None],
) -> tuple[Manifest, dict[str, Scores]]:
    """Add an INT8 graph, or else allow bfloat16, if the accuracy drop is below the limit. Also return the scores."""
    splits = load_splits(data_directories)
    if missing_splits := [split for split in ("train", "val") if split not in splits]:
        raise InputError(f"{', '.join(map(str, data_directories))}: the '{missing_splits[0]}' split is empty")
    evaluator = PrecisionEvaluator(directory, splits["val"])
    _, fp32_scores = evaluator.measure_scores()

    def validate_precision(precision_name: str) -> dict[str, Scores] | None:
        """Return the scores by precision of the directory as it is, or None if the reduced precision is rejected."""
        precision, scores = evaluator.measure_scores()
        accuracy_drop = compute_accuracy_drop(fp32_scores, scores)
        if precision == "fp32":
            print_message(f"{precision_name} fails its self-test")
            return None
        print_message(f"{precision_name} reduces accuracy by {100 * accuracy_drop:.2f} percentage points")
        return {"fp32": fp32_scores, precision: scores} if accuracy_drop < MAX_ACCURACY_DROP else None

    # WSID's thin layers at full resolution are hardly faster in INT8 than in FP32, and slower than in bfloat16.
    if network.name != DEHAZER:
        float_graph = trace_onnx_graph(ExportWrapper(network), manifest.outputs)
        for settings in QUANTIZATION_ATTEMPTS:
            write_int8_graph(float_graph, splits["train"], settings, directory)
            int8_manifest = _write_int8_manifest(manifest, directory)
            if scores := validate_precision("INT8"):
                return int8_manifest, scores
            for name in (INT8_GRAPH_FILENAME, INT8_WEIGHTS_FILENAME):
                (directory / name).unlink()
    bf16_manifest = _write_manifest(manifest, directory, bf16=True)
    if has_cpu_capability("BF16") and (scores := validate_precision("bfloat16")):
        return bf16_manifest, scores
    return _write_manifest(manifest, directory), {"fp32": fp32_scores}
