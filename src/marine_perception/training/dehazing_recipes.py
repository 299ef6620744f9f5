"""The training defaults of WSID's stages, by their names in `train --network`."""

from functools import partial
from pathlib import Path

from marine_perception.datasets.dataset import load_dataset
from marine_perception.errors import InputError
from marine_perception.networks.network import Network
from marine_perception.networks.weights import load_network
from marine_perception.networks.wsid import RESNET_NAME, WsidTeacher
from marine_perception.training import hub
from marine_perception.training.config import TrainingConfig
from marine_perception.training.dehazing import DehazeAdaptationTask, DehazeDistillationTask, DehazeReconstructionTask
from marine_perception.training.model_initialization import resolve_weights_path
from marine_perception.training.tasks import TrainingDefaults, TrainingTask

RESNET_HUB_NAME = f"timm/{RESNET_NAME}"
REAL_HAZE_DIRECTORY = "haze"


def _locate_resnet_weights(config: TrainingConfig) -> Path:
    return hub.locate_weights(RESNET_HUB_NAME, config.pretrained) / hub.WEIGHTS_FILENAME


def _build_reconstruction_task(network: Network, config: TrainingConfig) -> TrainingTask:
    return DehazeReconstructionTask(network, _locate_resnet_weights(config))


def _build_distillation_task(network: Network, config: TrainingConfig) -> TrainingTask:
    if config.teacher is None:
        raise InputError("--network wsid needs --teacher: train wsid-teacher first, and pass its run")
    teacher = load_network(resolve_weights_path(config.teacher))
    if not isinstance(teacher, WsidTeacher):
        raise InputError(f"--teacher {config.teacher}: contains {teacher.name}, not wsid-teacher")
    return DehazeDistillationTask(network, teacher, _locate_resnet_weights(config))


def _build_adaptation_task(network: Network, config: TrainingConfig) -> TrainingTask:
    if config.initial_weights is None:
        raise InputError("--network wsid-adaptation needs --from, with a trained wsid run or model")
    samples = load_dataset(config.data_directories, "train").samples
    hazy_samples = [sample for sample in samples if REAL_HAZE_DIRECTORY in Path(sample.name).parts]
    if not hazy_samples:
        raise InputError(f"--network wsid-adaptation needs real hazy training images under '{REAL_HAZE_DIRECTORY}/'")
    hazy_images = (sample.read_image() for sample in hazy_samples)
    return DehazeAdaptationTask(network, hazy_images, _locate_resnet_weights(config))


_build_defaults = partial(TrainingDefaults, batch_size=24, size=(320, 192), cpu_batch_size=4, cpu_size=(160, 96))

DEHAZING_DEFAULTS = {
    "wsid-teacher": _build_defaults(
        "wsid-teacher",
        steps=20_000,
        learning_rate=7e-4,
        backbone=RESNET_HUB_NAME,
        build_task=_build_reconstruction_task,
    ),
    "wsid": _build_defaults("wsid", steps=20_000, learning_rate=2e-3, build_task=_build_distillation_task),
    "wsid-adaptation": _build_defaults("wsid", steps=400, learning_rate=5e-5, build_task=_build_adaptation_task),
}
