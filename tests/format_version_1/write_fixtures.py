"""Write fixtures.tar.xz with the code of commit dbc1aa3. All data in it are simulated.

    git worktree add /tmp/release dbc1aa3
    PYTHONPATH=/tmp/release/src python tests/format_version_1/write_fixtures.py /tmp/release /tmp/fixtures

The imports are that commit's. Every stored tensor repeats PATTERN_LENGTH values, so that 50 MB of them compress.
"""

import dataclasses
import json
import os
import re
import shutil
import sys
import tarfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import yaml
from marine_perception.messages.codec import deserialise
from marine_perception.networks.catalogue import build_network
from marine_perception.runtime.model_folder import SHIPPED_MODELS, read_manifest
from marine_perception.runtime.self_test import known_picture
from marine_perception.training.learner import Learner
from rosbags.rosbag2 import Reader

from marine_perception.cli import build_app
from marine_perception.config import Config, _flatten, load_config
from marine_perception.networks.weights import load_network, read_metadata, save_network

FIXTURE_SOURCE_DIRECTORY = Path(__file__).resolve().parent
PATTERN_LENGTH = 7
TRAIN_COMMAND = "train stills --out run --from model --steps 4 --size 64 64 --batch-size 2 --weight simulated=2"


def run_command(command):
    build_app()(command.split(), standalone_mode=False)


def tile_pattern(tensor):
    """Overwrite `tensor` with repetitions of its first PATTERN_LENGTH values in memory order."""
    values = tensor.as_strided((tensor.numel(),), (1,))
    values.copy_(values[:PATTERN_LENGTH].repeat(len(values) // PATTERN_LENGTH + 1)[: len(values)])


def write_model():
    bundled = read_manifest(SHIPPED_MODELS / "lookout")
    torch.manual_seed(0)
    network = build_network("lookout", bundled.object_classes, bundled.scene_classes, **bundled.options)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.02 * torch.randn_like(parameter)
            tile_pattern(parameter)
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                module.bias += 1.0  # keeps most ReLUs linear, so that rounding errors are not amplified
        pixels = torch.from_numpy(known_picture().pixels).permute(0, 3, 1, 2) / 255
        network.eval()
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.train()
        network(torch.cat([pixels, 1 - pixels]))
        for name, buffer in network.named_buffers():
            if "running" in name:
                tile_pattern(buffer)
            if name.endswith("running_var"):
                buffer += 0.05
    training_record = read_metadata(SHIPPED_MODELS / "lookout/weights.safetensors")["training"]
    save_network(network.eval(), Path("weights.safetensors"), training_record)
    run_command("export weights.safetensors --out model")
    with torch.no_grad():
        scene = load_network(Path("weights.safetensors"))(pixels)["scene"]
    np.save("expected/scene_logits.npy", scene[0, :, ::8, ::8].numpy())
    Path("weights.safetensors").unlink()


def write_checkpoint():
    original_step = Learner.training_step

    def fail_at_step_2(module, *arguments):
        if module.global_step == 2:
            raise InterruptedError
        return original_step(module, *arguments)

    with mock.patch.object(Learner, "training_step", fail_at_step_2), suppress(InterruptedError):
        run_command(TRAIN_COMMAND)
    checkpoint = torch.load("run/last.ckpt", weights_only=True)
    optimizer_states = checkpoint["optimizer_states"][0]["state"].values()
    for tensors in (checkpoint["state_dict"], *optimizer_states):
        for tensor in tensors.values():
            if tensor.numel() > PATTERN_LENGTH:
                tile_pattern(tensor)
    torch.save(checkpoint, "run/last.ckpt")


def write_results():
    run_command("simulate --out stills --stills 3 --size 320x192 --seed 1003")
    run_command("run stills/images --out still_results --no-pictures")
    run_command("evaluate stills --results still_results --split train --out expected/scores.json")


def write_result_bag():
    run_command("simulate --out trip --duration 5 --size 960x540 --rate 2")
    run_command("run trip --out trip_results --bag --nmea --no-pictures")
    shutil.rmtree("trip")
    with Reader("trip_results/results") as reader:
        messages = [
            [connection.topic, received_ns, dataclasses.asdict(deserialise(data, connection.msgtype))]
            for connection, received_ns, data in reader.messages()
        ]
    Path("expected/messages.json").write_text(json.dumps(messages, default=np.ndarray.tolist))


def write_calibration():
    run_command("simulate --out trip --duration 34 --size 640x360 --rate 2 --mount-error 1.5 -2 2 --time-offset 0.25")
    run_command("calibrate trip --out calibration")
    shutil.rmtree("trip")
    for check_image in Path("calibration").glob("*/*.jpg"):
        check_image.unlink()


def write_parameter_files(release_directory):
    Path("parameters").mkdir(exist_ok=True)
    for path in (*release_directory.glob("config/*.yaml"), FIXTURE_SOURCE_DIRECTORY / "every_parameter.yaml"):
        if path.name != "nav2_costmap.yaml":  # Nav2 reads this one
            shutil.copy(path, "parameters")
    Path("examples").mkdir(exist_ok=True)
    for page in release_directory.glob("docs/*.md"):
        for index, (language, code) in enumerate(re.findall(r"```(python|yaml)\n(.*?)```", page.read_text(), re.S)):
            path_format = "examples/{}-{}.py" if language == "python" else "parameters/{}-{}.yaml"
            Path(path_format.format(page.stem, index)).write_text(code)
    settings = {
        str(path): dict(_flatten(load_config(path).model_dump(mode="json", exclude_unset=True)))
        for path in (*Path("parameters").iterdir(), Path("calibration/config.yaml"))
    }
    every_name = set(dict(_flatten(yaml.safe_load(Path("parameters/every_parameter.yaml").read_text()))))
    assert set(Config().settings()) <= every_name, set(Config().settings()) - every_name
    Path("expected/settings.json").write_text(json.dumps(settings).replace(str(Path.cwd()), "{root}"))


def main():
    release_directory, output_directory = (Path(argument).resolve() for argument in sys.argv[1:3])
    (output_directory / "expected").mkdir(parents=True, exist_ok=True)
    os.chdir(output_directory)
    writers = {
        "model": write_model,
        "still_results": write_results,
        "run": write_checkpoint,
        "trip_results": write_result_bag,
        "calibration": write_calibration,
    }
    for directory, write in writers.items():
        if not Path(directory).exists():
            write()
    write_parameter_files(release_directory)
    with tarfile.open(FIXTURE_SOURCE_DIRECTORY / "fixtures.tar.xz", "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path)


if __name__ == "__main__":
    main()
