"""Load and run the network of each stage. Stages may share one."""

from collections.abc import Mapping

from marine_perception.inference.backends.base import Outputs
from marine_perception.inference.model import Model, load_model
from marine_perception.inference.model_directory import find_model
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.stages import DEHAZER, NETWORKS, OUTPUTS, Stage

StageOutputs = dict[Stage, Outputs]


def load_models(parameters: VisionParameters, stages: Stage) -> dict[Stage, Model]:
    """Load the model of each of `stages`, except a detector that `vision.detector_onnx` replaces."""
    networks = {stage: name for stage, name in NETWORKS[parameters.profile].items() if stage in stages}
    if parameters.detector_onnx:
        networks.pop(Stage.DETECTION, None)
    if Stage.VISIBILITY in stages and parameters.uses_dehazer:
        networks[Stage.VISIBILITY] = DEHAZER
    directories = {name: find_model(name, parameters.models_directory) for name in networks.values()}
    models_by_network = {
        name: load_model(directory, parameters.backend, parameters.reduced_precision, parameters.threads)
        for name, directory in directories.items()
    }
    return {stage: models_by_network[name] for stage, name in networks.items()}


def run_networks(models: Mapping[Stage, Model], frame: NetworkInput, requested_stages: Stage) -> StageOutputs:
    """Run each network once, and compute only the outputs that `requested_stages` read."""
    required_models = {stage: models[stage] for stage in OUTPUTS if stage in requested_stages and stage in models}
    outputs_by_model = {
        model: model.run(
            frame, [name for stage in required_models if required_models[stage] is model for name in OUTPUTS[stage]]
        )
        for model in dict.fromkeys(required_models.values())
    }
    return {stage: outputs_by_model[model] for stage, model in required_models.items()}
