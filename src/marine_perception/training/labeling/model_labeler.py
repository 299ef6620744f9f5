"""Scene masks from an exported model: faster than DINOv2, but only as accurate as that model is on the data."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from marine_perception.classes import SCENE_CLASSES
from marine_perception.errors import InputError
from marine_perception.inference.backends.base import DENSE_STRIDE
from marine_perception.inference.model import load_model
from marine_perception.inference.model_directory import load_model_directory
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.training.labeling.constraints import apply_label_constraints

INPUT_SIDE_PX = 640
BOUNDARY_WIDTH_DIVISOR = 20  # the boundary width of `apply_label_constraints` is the image height over this


class ModelLabeler:
    """The model in `model_directory`, which must have the standard scene classes."""

    def __init__(self, model_directory: Path) -> None:
        self._model = load_model(load_model_directory(model_directory), threads=1)
        if self._model.manifest.scene_classes != SCENE_CLASSES:
            raise InputError(f"--teacher {model_directory}: must have the scene classes {', '.join(SCENE_CLASSES)}")

    def predict_mask(self, image: NDArray[np.uint8], allowed: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Return the scene mask [H, W] of a BGR `image`, restricted to the class bit sets `allowed` [H, W]."""
        network_input = NetworkInput.from_longer_side(image, INPUT_SIDE_PX)
        probabilities = softmax(self._model.run(network_input, ["scene"])["scene"], axis=-1)
        probabilities = cv2.resize(probabilities, None, fx=DENSE_STRIDE, fy=DENSE_STRIDE)
        probabilities = cv2.resize(probabilities[: network_input.height, : network_input.width], image.shape[1::-1])
        return apply_label_constraints(image, probabilities, allowed, len(image) // BOUNDARY_WIDTH_DIVISOR)
