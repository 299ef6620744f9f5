import io

import numpy as np
import pytest
import torch
from onnx import load_from_string
from torch import nn
from torch._subclasses import FakeTensorMode

from marine_perception.classes import SCENE_CLASSES, UNLABELED
from marine_perception.errors import InputError
from marine_perception.inference.telemetry import block_telemetry
from marine_perception.networks.iou import compute_paired_iou
from marine_perception.networks.registry import build_network
from marine_perception.networks.weights import load_network, read_metadata, save_network

CLASSES = ("ship", "buoy", "wake")
SUPERVISED_NETWORKS = ["lookout", "rt-fognet", "shipwake-yolo", "msia-net"]
GELAN_OPTIONS = {"iaff": False, "saconv": False, "isac_down": False, "isac_sppelan": False, "box_loss": "ciou"}
DDRNET_OPTIONS = {"edge_branch": False, "simam": False, "dffm": False, "importance": False}


def build_test_network(name, classes=CLASSES, **options):
    return build_network(name, classes, SCENE_CLASSES, **options)


def create_class_names(count):
    return [str(index) for index in range(count)]


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


def build_perturbed_network(name, **options):
    """Return a network with no zero parameter and with updated batch norm statistics, so that every branch matters."""
    network = build_test_network(name, **options)
    with torch.no_grad():
        for parameter in network.parameters():
            noise = 0.02 * torch.randn_like(parameter)
            if parameter.ndim == 1 or not parameter.any():
                parameter += noise
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1.0
                module.eps = 0.1
        network(torch.rand(2, 3, 96, 96))
    return network.eval()


@pytest.mark.parametrize(
    ("class_count", "ds_sppf", "training_count", "inference_count"),
    [(80, False, 2_775_504, 2_299_248), (80, True, 2_922_960, 2_446_704), (9, True, 2_857_990, 2_414_363)],
)
def test_rt_fognet_parameter_counts(class_count, ds_sppf, training_count, inference_count):
    network = build_test_network("rt-fognet", create_class_names(class_count), ds_sppf=ds_sppf)
    assert (count_parameters(network), count_parameters(network.copy_for_inference())) == (
        training_count,
        inference_count,
    )


@pytest.mark.parametrize(
    ("size", "baseline", "shipwake"),
    [("c", 27_363_654, 25_616_204), ("s", 7_664_038, 6_777_724), ("t", 2_161_046, 1_948_316)],
)
def test_shipwake_parameter_counts(size, baseline, shipwake):
    assert (
        count_parameters(
            build_test_network("shipwake-yolo", create_class_names(2), size=size, **GELAN_OPTIONS).copy_for_inference()
        )
        == baseline
    )
    assert (
        count_parameters(build_test_network("shipwake-yolo", create_class_names(2), size=size).copy_for_inference())
        == shipwake
    )


@pytest.mark.parametrize(
    ("name", "options", "expected_count"),
    [("msia-net", DDRNET_OPTIONS, 5_695_142), ("msia-net", {}, 5_766_191), ("wsid", {}, 1_685_928)],
)
def test_msia_net_and_wsid_parameter_counts(name, options, expected_count):
    assert count_parameters(build_test_network(name, **options)) == expected_count


@pytest.mark.parametrize(
    ("name", "baseline", "addition"),
    [("shipwake-yolo", GELAN_OPTIONS, key) for key in GELAN_OPTIONS]
    + [("msia-net", DDRNET_OPTIONS, key) for key in DDRNET_OPTIONS],
)
def test_each_option_changes_baseline_loss(name, baseline, addition, make_batch):
    batch = make_batch([(8, 8, 40, 32, 0)], [(20, 28, 60, 52, 1)])
    losses = []
    for options in (baseline, {key: value for key, value in baseline.items() if key != addition}):
        torch.manual_seed(0)
        with torch.no_grad():
            losses.append(sum(build_test_network(name, **options).compute_loss(batch).values()))
    assert torch.stack(losses).isfinite().all()
    assert losses[0] != losses[1]


def test_shipwake_foam_option_adds_trained_wake_head(make_batch):
    without_foam, with_foam = (
        build_test_network("shipwake-yolo", ("ship", "wake"), foam=foam) for foam in (False, True)
    )
    batch = make_batch([(8, 8, 40, 32, 0)], [(20, 28, 60, 52, 1)])
    batch = batch._replace(is_annotated=batch.is_annotated[:, :2])
    assert count_parameters(with_foam) - count_parameters(without_foam) == 32 + 1
    assert with_foam(batch.images)["foam"].shape == (2, 1, 16, 16)
    with_foam.compute_loss(batch)["foam"].backward()
    assert with_foam.foam.weight.grad.any()
    assert "foam" not in without_foam(batch.images) | without_foam.compute_loss(batch)


def test_load_network_defaults_missing_option(tmp_path):
    network = build_test_network("shipwake-yolo")
    path = tmp_path / "weights.safetensors"
    del network.options["foam"]
    save_network(network, path, {})
    assert load_network(path).foam is None


@pytest.mark.parametrize(
    ("name", "options"), [*((name, {}) for name in SUPERVISED_NETWORKS), ("shipwake-yolo", {"size": "c"})]
)
def test_inference_copy_matches_unfused_network(name, options):
    network = build_perturbed_network(name, **options).double()
    images = torch.rand(1, 3, 32, 64).double()
    fused = network.copy_for_inference()
    assert count_parameters(fused) < count_parameters(network)
    with torch.no_grad():
        torch.testing.assert_close(fused(images), network(images), rtol=1e-5, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*SUPERVISED_NETWORKS, "wsid"])
def test_onnx_matches_pytorch_at_untraced_size(name):
    block_telemetry()
    import openvino

    network = build_perturbed_network(name)
    images = torch.rand(1, 3, 32, 160)
    with torch.no_grad():
        expected = network(images)
    graph = io.BytesIO()
    torch.onnx.export(
        network.copy_for_inference(),
        (torch.rand(1, 3, 64, 96),),
        graph,
        dynamo=False,
        input_names=["images"],
        output_names=list(expected),
        dynamic_axes={"images": {2: "height", 3: "width"}},
    )
    assert {node.domain for node in load_from_string(graph.getvalue()).graph.node} == {""}
    core = openvino.Core()
    model = core.read_model(graph.getvalue())
    model.reshape(list(images.shape))
    outputs = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(images.numpy())
    for key, value in expected.items():
        np.testing.assert_allclose(outputs[key], value, rtol=2e-3, atol=2e-3, err_msg=key)


@pytest.mark.parametrize("name", SUPERVISED_NETWORKS)
def test_loss_of_unlabeled_image_is_zero_with_finite_gradients(name, make_batch):
    batch = make_batch([])
    batch = batch._replace(is_annotated=~batch.is_annotated, scene=torch.full_like(batch.scene, UNLABELED))
    network = build_test_network(name)
    total = sum(network.compute_loss(batch).values())
    total.backward()
    assert total == 0
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize("name", SUPERVISED_NETWORKS)
def test_loss_does_not_synchronize_with_host(name, make_batch):
    """Fake tensors have shapes but no values, so anything that a CUDA graph could not capture raises."""
    network = build_test_network(name)
    batch = make_batch([(8, 8, 40, 32, 0)], [])
    with FakeTensorMode(allow_non_fake_inputs=True) as mode, torch.autocast("cpu", torch.bfloat16):
        losses = network.compute_loss(type(batch)(*map(mode.from_tensor, batch)))
    assert {(loss.shape, loss.dtype) for loss in losses.values()} == {((), torch.float32)}


def test_lookout_overfits_ship_and_tiny_buoy(make_batch):
    batch = make_batch([(8, 32, 48, 56, 0), (38, 14, 42, 17, 1)], [(16, 8, 56, 40, 2)])
    network = build_test_network("lookout")
    optimizer = torch.optim.Adam(network.parameters(), 4e-3, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 80)
    for _ in range(70):
        optimizer.zero_grad()
        sum(network.compute_loss(batch).values()).backward()
        optimizer.step()
        schedule.step()
    outputs = network(batch.images)
    for slot in range(2):
        score, anchor_index = outputs["scores"][0, :, slot].max(0)
        assert score > 0.3
        assert compute_paired_iou(outputs["boxes"][0, anchor_index], batch.boxes[0, slot]) > 0.5
    assert (outputs["scene"].argmax(1) == batch.scene).float().mean() > 0.9


def test_load_network_restores_saved_network(tmp_path):
    network = build_test_network("rt-fognet", ["tug", "ferry"], ds_sppf=False).eval()
    path = tmp_path / "weights.safetensors"
    save_network(network, path, {"steps": 3})
    loaded = load_network(path)
    images = torch.rand(1, 3, 64, 64)
    assert (loaded.object_classes, loaded.scene_classes, loaded.options) == (("tug", "ferry"), (), network.options)
    assert read_metadata(path)["training"] == {"steps": 3}
    torch.testing.assert_close(loaded(images), network(images), rtol=1e-2, atol=1e-2)


@pytest.fixture
def weights_path(tmp_path):
    path = tmp_path / "weights.safetensors"
    save_network(build_test_network("rt-fognet", ds_sppf=False), path, {})
    return path


def test_load_network_head_option_selects_suppression(weights_path):
    assert not load_network(weights_path).needs_suppression
    assert load_network(weights_path, head="one-to-many").needs_suppression


def test_load_network_incompatible_option_raises_input_error(weights_path):
    with pytest.raises(InputError, match="do not match"):
        load_network(weights_path, ds_sppf=True)


def test_load_network_truncated_file_raises_input_error(weights_path):
    weights_path.write_bytes(weights_path.read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot read"):
        load_network(weights_path)


@pytest.mark.parametrize(
    ("name", "classes", "options", "expected_message"),
    [
        ("yolo", CLASSES, {}, "choose from lookout"),
        ("rt-fognet", (), {}, "needs object classes"),
        ("rt-fognet", CLASSES, {"sppf": False}, "it has ds_sppf, head"),
        ("shipwake-yolo", CLASSES, {"size": "x"}, "choose from c, s, t"),
        ("msia-net", CLASSES, {"dffm": "maybe"}, "choose from True, False"),
    ],
)
def test_build_network_invalid_argument_lists_choices(name, classes, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        build_test_network(name, classes, **options)
