"""A model directory and an interrupted training run from commit dbc1aa3 load completely."""

import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from marine_perception import Config, Pipeline
from marine_perception.cli.app import build_app
from marine_perception.inference.model_directory import load_model_directory
from marine_perception.inference.self_test import create_test_image

TRAIN_COMMAND = "train stills --out run --from model --steps 4 --size 64 64 --batch-size 2 --weight simulated=2"
FIXTURE_ROOT = "/tmp/fixtures"  # plan.json stores the absolute path of the data


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def interrupted_run(release_files, tmp_path, monkeypatch):
    """Make the working directory the one in which TRAIN_COMMAND was interrupted after two steps."""
    for name in ("stills", "model", "run"):
        shutil.copytree(release_files / name, tmp_path / name)
    plan_path = tmp_path / "run/plan.json"
    plan_path.write_text(plan_path.read_text().replace(FIXTURE_ROOT, str(tmp_path.resolve())))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run"


def test_manifest_keeps_every_field(release_files):
    stored = json.loads((release_files / "model/manifest.json").read_text())
    loaded = load_model_directory(release_files / "model").manifest.model_dump(mode="json", by_alias=True)
    assert {key: loaded[key] for key in stored} == stored


def test_model_directory_passes_self_test_and_runs(release_files):
    pipeline = Pipeline(Config().with_settings({"vision.models_directory": str(release_files / "model")}))
    result = pipeline.look(create_test_image().source)
    assert {model.directory.path for model in pipeline.vision("camera").models.values()} == {release_files / "model"}
    assert result.scene.shape == (360, 640)


def test_load_network_restores_every_tensor(release_files, torch):
    from safetensors.torch import load_file

    from marine_perception.networks.weights import load_network

    stored = load_file(release_files / "model/weights.safetensors")
    loaded = load_network(release_files / "model/weights.safetensors").state_dict()
    assert loaded.keys() == stored.keys()
    assert [name for name in stored if not torch.equal(loaded[name].float(), stored[name].float())] == []


def test_load_network_reproduces_stored_outputs(release_files, torch):
    from marine_perception.networks.weights import load_network

    images = torch.from_numpy(create_test_image().pixels).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        scene = load_network(release_files / "model/weights.safetensors")(images)["scene"]
    assert scene[0, :, ::8, ::8].numpy() == pytest.approx(
        np.load(release_files / "expected/scene_logits.npy"), abs=0.01
    )


def test_train_resumes_with_every_tensor_and_optimizer_state(interrupted_run, torch, monkeypatch):
    from lightning.pytorch import LightningModule

    from marine_perception.networks.weights import read_metadata

    checkpoint = torch.load(interrupted_run / "last.ckpt", weights_only=True)
    stored_optimizer = checkpoint["optimizer_states"][0]
    steps = []

    def check_restored_state(module, *_):
        steps.append(module.global_step)
        if len(steps) == 1:
            tolerances = {"rtol": 0, "atol": 0, "check_device": False}
            torch.testing.assert_close(module.state_dict(), checkpoint["state_dict"], **tolerances)
            optimizer = module.trainer.optimizers[0]
            torch.testing.assert_close(optimizer.state_dict()["state"], stored_optimizer["state"], **tolerances)
            for parameter, state in optimizer.state.items():
                assert {value.shape for name, value in state.items() if name != "step"} == {parameter.shape}

    monkeypatch.setattr(LightningModule, "on_train_batch_start", check_restored_state)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # the run was started on a CPU
    result = CliRunner().invoke(build_app(), TRAIN_COMMAND, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert steps == [2, 3]
    assert read_metadata(interrupted_run / "weights.safetensors")["training"]["steps"] == 4


def test_train_compares_every_key_of_stored_plan(interrupted_run, torch):
    plan_path = interrupted_run / "plan.json"
    plan = json.loads(plan_path.read_text())
    for key in plan:
        plan_path.write_text(json.dumps(plan | {key: "modified"}))
        error = CliRunner().invoke(build_app(), TRAIN_COMMAND).exception
        assert key in str(error)
        assert "modified" in str(error)
