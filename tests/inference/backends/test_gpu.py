"""Tests of the GPU backends. They require an NVIDIA GPU, but neither OpenVINO nor real data."""

import numpy as np
import pytest

from marine_perception.classes import SceneClass
from marine_perception.inference.model import has_nvidia_device, load_model
from marine_perception.inference.model_directory import (
    BUNDLED_MODELS_DIRECTORY,
    MANIFEST_FILENAME,
    WEIGHTS_FILENAME,
    find_model,
)
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.inference.self_test import create_test_image
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.pipeline import VisionPipeline

pytestmark = pytest.mark.skipif(not has_nvidia_device(), reason="this machine has no NVIDIA GPU")

NETWORKS = sorted(path.parent.name for path in BUNDLED_MODELS_DIRECTORY.glob(f"*/{MANIFEST_FILENAME}"))
SIZES = [(1920, 1080), (1280, 720), (3840, 2160), (480, 640), (320, 200)]


def resize_test_image(width, height):
    return NetworkInput(create_test_image().source, width, height).resized


@pytest.fixture(params=["cuda", "tensorrt"])
def backend(request):
    pytest.importorskip({"cuda": "torch", "tensorrt": "tensorrt"}[request.param])
    return request.param


@pytest.mark.parametrize("size", SIZES)
def test_letterbox_kernel_in_cuda_graph_matches_cpu(size):
    pytest.importorskip("cuda.bindings")
    from marine_perception.inference.backends.cuda_device import Buffer, Gpu

    gpu = Gpu()
    test_image = resize_test_image(*size)
    frames = [NetworkInput.from_longer_side(image, 640) for image in (test_image, 255 - test_image)]
    source = Buffer(frames[0].source.shape, np.uint8)
    pixels = Buffer(frames[0].pixels.shape, np.uint8)

    def enqueue():
        gpu.upload_buffer(source)
        gpu.letterbox_image(source, pixels, frames[0].geometry)
        gpu.download_buffer(pixels)

    graph = gpu.capture_graph(enqueue)
    for frame in frames:
        source.array[:] = frame.source
        graph.run()
        assert np.abs(pixels.array.astype(int) - frame.pixels).max() <= 2


@pytest.mark.parametrize("network", NETWORKS)
def test_fp16_backend_extreme_images_match_fp32(backend, network):
    torch = pytest.importorskip("torch")
    from marine_perception.inference.export_wrapper import ExportWrapper
    from marine_perception.networks.weights import load_network

    directory = find_model(network)
    model = load_model(directory, backend)
    reference = ExportWrapper(load_network(directory.path / WEIGHTS_FILENAME))
    assert model.description == f"{backend} fp16"
    ship = create_test_image().source
    glare = np.where(np.random.default_rng(0).random((*ship.shape[:2], 1)) < 0.3, 255, ship).astype(np.uint8)
    for image in (ship, np.full_like(ship, 255), np.zeros_like(ship), glare):
        frame = NetworkInput.from_scale(image)
        with torch.no_grad():
            expected = {name: value[0].numpy() for name, value in reference(torch.from_numpy(frame.pixels)).items()}
        for name, value in model.run(frame).items():
            if name == "scores":
                assert value.max() == pytest.approx(expected[name].max(), abs=0.05)
            elif value.ndim == 3:
                assert np.abs(value - expected[name]).mean() < 0.05 * np.abs(expected[name]).mean() + 0.005, name


def test_backend_changing_frame_size_gives_consistent_results(backend):
    vision = VisionPipeline(VisionParameters(backend=backend))
    results = [
        vision.process_frame(resize_test_image(*size), 0.0)
        for size in [(1920, 1080), (640, 360), (3840, 2160), (1920, 1080)]
    ]
    assert [detection.box for detection in results[-1].detections] == [
        detection.box for detection in results[0].detections
    ]
    for result in results:
        assert (result.scene[5, 5], result.scene[-5, -5]) == (SceneClass.SKY, SceneClass.WATER)
        assert (result.scene == results[0].scene).mean() > 0.95
