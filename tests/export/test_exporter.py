import pytest
import torch

from marine_perception.errors import InputError
from marine_perception.export.exporter import export_model
from marine_perception.inference.model_directory import MODEL_CARD_FILENAME, ONNX_GRAPH_FILENAME, WEIGHTS_FILENAME
from marine_perception.inference.self_test import create_test_image
from marine_perception.networks.registry import build_network
from marine_perception.networks.weights import load_network, save_network
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.pipeline import Stage, VisionPipeline


def build_detector():
    torch.manual_seed(0)
    return build_network("rt-fognet", ("tug", "ferry"))


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("run")
    save_network(build_detector(), run_directory / WEIGHTS_FILENAME, {"steps": 7})
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_CACHE_HOME", str(run_directory / "cache"))
        export_model(run_directory, run_directory / "model", [], credits="Images by the harbor office.")
        yield run_directory / "model"


def test_exported_model_detects_custom_classes(model_directory):
    parameters = VisionParameters(
        profile="papers", backend="openvino", models_directory=str(model_directory), min_score=0
    )
    result = VisionPipeline(parameters, Stage.DETECTION).process_frame(create_test_image().source, 0.0)
    assert {detection.label for detection in result.detections} == {"tug", "ferry"}
    assert load_network(model_directory / WEIGHTS_FILENAME).object_classes == ("tug", "ferry")


def test_exported_graph_does_not_duplicate_weights(model_directory):
    graph_bytes = (model_directory / ONNX_GRAPH_FILENAME).stat().st_size
    assert graph_bytes < 0.1 * (model_directory / WEIGHTS_FILENAME).stat().st_size


def test_model_card_contains_training_metadata_and_credits(model_directory):
    card = (model_directory / MODEL_CARD_FILENAME).read_text()
    assert "| steps | 7 |" in card
    assert "harbor office" in card


def test_export_model_to_existing_directory_raises_input_error(model_directory):
    with pytest.raises(InputError, match="already exists"):
        export_model(model_directory.parent, model_directory, [])


def test_export_model_with_non_finite_weights_writes_nothing(tmp_path):
    network = build_detector()
    next(network.parameters()).data.fill_(float("nan"))
    save_network(network, tmp_path / WEIGHTS_FILENAME, {})
    with pytest.raises(InputError, match="not finite"):
        export_model(tmp_path, tmp_path / "model", [])
    assert [path.name for path in tmp_path.iterdir()] == [WEIGHTS_FILENAME]
