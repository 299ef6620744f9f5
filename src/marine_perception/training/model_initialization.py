"""Create the network that a run starts from, and select the samples that can train it."""

from dataclasses import replace
from pathlib import Path

from marine_perception.datasets.dataset import Dataset
from marine_perception.errors import InputError
from marine_perception.inference.model_directory import WEIGHTS_FILENAME
from marine_perception.networks.imagenet import Pretrained
from marine_perception.networks.network import Network
from marine_perception.networks.registry import build_network
from marine_perception.networks.weights import load_network
from marine_perception.training import hub
from marine_perception.training.config import TrainingConfig
from marine_perception.training.tasks import TrainingDefaults


def resolve_weights_path(path: Path) -> Path:
    """Return the weights file in a run or model directory, or `path` itself if it is not a directory."""
    return path / WEIGHTS_FILENAME if path.is_dir() else path


def initialize_network(defaults: TrainingDefaults, config: TrainingConfig, dataset: Dataset) -> Network:
    """Return a new network, with every tensor of `config.initial_weights` whose name and shape match.

    Initial weights keep their object classes if `dataset` has no others.
    """
    classes = tuple(name for name in dataset.object_classes if name not in defaults.ignored_classes)
    if config.initial_weights is None:
        pretrained: Pretrained = False
        if defaults.backbone:
            pretrained = hub.locate_weights(defaults.backbone, config.pretrained) / hub.WEIGHTS_FILENAME
        return build_network(defaults.network, classes, dataset.scene_classes, pretrained, **config.options)
    source = load_network(resolve_weights_path(config.initial_weights), **config.options)
    if source.name != defaults.network:
        raise InputError(f"--from {config.initial_weights}: contains {source.name}, not {defaults.network}")
    if set(classes) <= set(source.object_classes):
        classes = source.object_classes
    network = build_network(defaults.network, classes, dataset.scene_classes, **source.options)
    shapes = {key: tensor.shape for key, tensor in network.state_dict().items()}
    matching_tensors = {key: tensor for key, tensor in source.state_dict().items() if tensor.shape == shapes.get(key)}
    network.load_state_dict(matching_tensors, strict=False)
    return network


def filter_labeled_samples(dataset: Dataset, network: Network, defaults: TrainingDefaults) -> Dataset:
    """Return the samples with a label for one of the network's heads, with the network's object classes.

    A recipe with its own task needs no labels, and keeps every sample.
    """
    if defaults.build_task is not None:
        return dataset
    classes = network.object_classes or dataset.object_classes
    trains_objects = any(item.label in network.object_classes for sample in dataset.samples for item in sample.objects)
    trains_scene = bool(network.scene_classes) and any(sample.has_scene_labels for sample in dataset.samples)
    if not trains_objects and not trains_scene:
        expected_classes = ", ".join(network.object_classes or network.scene_classes)
        raise InputError(f"the training split has no labels that {network.name} can learn ({expected_classes})")
    samples = [
        sample
        for sample in dataset.samples
        if sample.has_scene_labels or (trains_objects and sample.labeled_classes & set(classes))
    ]
    return replace(dataset, samples=samples, object_classes=classes)
