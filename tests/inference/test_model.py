import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock

import numpy as np
import pytest

from marine_perception.errors import InputError
from marine_perception.inference import model as model_module
from marine_perception.inference.backends import openvino as openvino_backend
from marine_perception.inference.backends.base import MAX_CACHED_SHAPES
from marine_perception.inference.backends.openvino import OpenVinoBackend
from marine_perception.inference.errors import BackendUnavailableError, InferenceError
from marine_perception.inference.model import Model, check_tensorrt_version, load_model
from marine_perception.inference.model_directory import (
    BUNDLED_MODELS_DIRECTORY,
    MANIFEST_FILENAME,
    WEIGHTS_FILENAME,
    find_model,
)
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.inference.self_test import create_test_image

NETWORKS = sorted(path.parent.name for path in BUNDLED_MODELS_DIRECTORY.glob(f"*/{MANIFEST_FILENAME}"))


@pytest.fixture(scope="module")
def lookout():
    return load_model(find_model("lookout"), "openvino")


class CorruptingBackend:
    """Wraps `backend`, and passes each output through `corrupt_output`."""

    def __init__(self, backend, corrupt_output):
        self.backend = backend
        self.corrupt_output = corrupt_output
        self.name = "corrupting"
        self.precision = backend.precision

    def run(self, frame, outputs):
        return {
            name: self.corrupt_output(name, value.copy()) for name, value in self.backend.run(frame, outputs).items()
        }


@pytest.mark.parametrize("zeroed_output", ["scores", "boxes", "scene", "prototypes"])
def test_self_test_all_zero_output_raises(lookout, zeroed_output):
    with pytest.raises(InferenceError, match=r"fails its self-test on corrupting"):
        Model(
            lookout.directory,
            CorruptingBackend(
                lookout.backend, lambda name, value: np.zeros_like(value) if name == zeroed_output else value
            ),
        )


@pytest.mark.parametrize("non_finite_value", [np.nan, np.inf])
def test_run_non_finite_output_raises_inference_error(lookout, non_finite_value):
    backend = CorruptingBackend(lookout.backend, lambda _, value: value)
    model = Model(lookout.directory, backend)
    backend.corrupt_output = lambda name, value: np.full_like(value, non_finite_value) if name == "scores" else value
    with pytest.raises(InferenceError, match="`scores` is not finite"):
        model.run(create_test_image())


def test_load_model_unavailable_gpu_falls_back_only_in_auto_mode(monkeypatch, caplog):
    def raise_unavailable(directory):
        raise BackendUnavailableError("cuda: no GPU")

    monkeypatch.setattr(model_module, "has_nvidia_device", lambda: True)
    monkeypatch.setattr(model_module, "_create_cuda_backend", raise_unavailable)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    model = load_model(find_model("lookout"))
    assert model.backend.name == "openvino"
    assert [reason.split(":")[0] for reason in model.fallbacks] == ["tensorrt", "cuda"]
    assert "falling back to openvino" in caplog.text
    with pytest.raises(InputError, match=r"install TensorRT and `marine-perception\[tensorrt\]`"):
        load_model(find_model("lookout"), "tensorrt")


@pytest.mark.parametrize("version", ["8.6.1", "10.2.0", "12.0.0"])
def test_check_tensorrt_version_unsupported_raises(version):
    with pytest.raises(BackendUnavailableError, match=f"version {version} is not supported"):
        check_tensorrt_version(version)


@pytest.mark.parametrize("version", ["10.3.0", "11.4.0.106"])
def test_check_tensorrt_version_supported_returns(version):
    assert check_tensorrt_version(version) is None


@pytest.mark.parametrize("network", NETWORKS)
def test_bundled_onnx_untraced_shape_matches_pytorch(network):
    torch = pytest.importorskip("torch")
    from marine_perception.networks.weights import load_network

    directory = find_model(network)
    frame = NetworkInput(create_test_image().source, 288, 160)
    backend = OpenVinoBackend(directory.path / "model.onnx", directory.fingerprint, "fp32")
    outputs = backend.run(frame, directory.manifest.outputs)
    with torch.no_grad():
        images = torch.from_numpy(frame.pixels).permute(0, 3, 1, 2) / 255
        reference = load_network(directory.path / WEIGHTS_FILENAME)(images)
    for name, expected in reference.items():
        if expected.ndim == 4:
            difference = outputs[name] - expected[0].permute(1, 2, 0).numpy()
            assert np.abs(difference).mean() < 0.01 * float(expected.abs().mean()), name
    if "scores" in reference:
        top_index = int(outputs["scores"].max(axis=1).argmax())
        anchor_index = int((reference["boxes"][0] - torch.tensor(outputs["boxes"][top_index])).abs().sum(1).argmin())
        assert outputs["scores"].max() == pytest.approx(float(reference["scores"].max()), abs=0.02)
        assert outputs["boxes"][top_index] == pytest.approx(reference["boxes"][0, anchor_index].numpy(), abs=1)


def test_get_openvino_core_does_not_import_telemetry():
    script = (
        "import sys; from marine_perception.inference.backends.openvino import get_openvino_core; get_openvino_core();"
        "print([name for name, module in sys.modules.items() if module and name.startswith('openvino_telemetry')])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_openvino_backend_many_shapes_evicts_least_recently_used(monkeypatch):
    compiled_widths = []

    def load_fake_model(*arguments):
        compiled_widths.append(arguments[-2][2])
        return MagicMock()

    monkeypatch.setattr(openvino_backend, "_load_compiled_model", load_fake_model)
    backend = OpenVinoBackend(None, "", "fp32")
    video_width = 96
    image_widths = [128 + 32 * index for index in range(3 * MAX_CACHED_SHAPES)]
    for image_width in [*image_widths, image_widths[0]]:
        for width in (video_width, image_width):
            backend.run(NetworkInput.from_scale(np.zeros((96, width, 3), np.uint8)), ())
    assert (compiled_widths.count(video_width), compiled_widths.count(image_widths[0])) == (1, 2)


def test_openvino_backend_second_thread_does_not_overwrite_outputs(lookout):
    frame = create_test_image()
    scene = lookout.run(frame)["scene"]
    expected_scene = scene.copy()
    with ThreadPoolExecutor(1) as executor:
        other_scene = executor.submit(lookout.run, NetworkInput.from_scale(255 - frame.source)).result()["scene"]
    assert not np.array_equal(other_scene, expected_scene)
    assert np.array_equal(scene, expected_scene)


def test_compile_kernel_for_jetson_orin_returns_elf():
    pytest.importorskip("cuda.bindings")
    pytest.importorskip("nvidia", reason="NVRTC is not installed")
    from marine_perception.inference.backends.cuda_device import compile_kernel

    assert compile_kernel("87").startswith(b"\x7fELF")


@pytest.mark.parametrize("size", [(1920, 1080), (480, 640), (320, 200)])
def test_letterbox_image_in_pytorch_matches_opencv(size):
    torch = pytest.importorskip("torch")
    from marine_perception.inference.backends.cuda import letterbox_image

    frame = NetworkInput.from_longer_side(NetworkInput(create_test_image().source, *size).resized, 640)
    pixels = letterbox_image(torch.from_numpy(frame.source), frame.geometry).numpy()
    assert np.abs(pixels.astype(int) - frame.pixels).max() <= 2
