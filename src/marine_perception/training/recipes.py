"""The training defaults for each value of `train --network`."""

from functools import partial

from marine_perception.classes import BUOY, WAKE
from marine_perception.networks.lookout import BACKBONE_NAME
from marine_perception.training.dehazing_recipes import DEHAZING_DEFAULTS
from marine_perception.training.tasks import TrainingDefaults

# A detector trained from random initialization misses ships taller than its training images, hence `cpu_size`.
_build_detector_defaults = partial(
    TrainingDefaults, steps=20_000, learning_rate=3e-3, cpu_batch_size=3, cpu_size=(640, 416)
)

TRAINING_DEFAULTS = {
    "lookout": TrainingDefaults("lookout", steps=20_000, learning_rate=3e-3, backbone=f"timm/{BACKBONE_NAME}"),
    "rt-fognet": _build_detector_defaults("rt-fognet", ignored_classes=(WAKE,)),
    "shipwake-yolo": _build_detector_defaults("shipwake-yolo", ignored_classes=(BUOY,)),
    "msia-net": TrainingDefaults("msia-net", steps=10_000, learning_rate=2e-3),
    **DEHAZING_DEFAULTS,
}
