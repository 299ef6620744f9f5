"""Propose an ego mask from the static texture in a whole recording, for the user to review."""

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.calibration.observations import EstimationFailure
from marine_perception.vision.camera_motion import reduce_to_gray
from marine_perception.vision.persistent_detail import (
    DetailAverage,
    apply_morphology,
    extract_detail,
    fill_to_bottom_edge,
)

MIN_FRAME_COUNT = 20
MIN_PERSISTENCE_RATIO = 0.82  # persistent over changing detail energy
MAX_SKY_FRAME_FRACTION = 0.1
SKY_MARGIN_SIZE_PX = 11  # on a steady deck the horizon persists too
CLOSING_SIZE_PX = 7
OPENING_SIZE_PX = 5
MIN_AREA_FRACTION = 0.003  # of the pixels below the sky
MAX_AREA_FRACTION = 0.8


class EgoMaskProposer:
    """Average the detail of a recording's frames, which all have one size."""

    def __init__(self) -> None:
        self._average: DetailAverage | None = None
        self._sky_counts = np.zeros((), np.float32)

    def add_frame(self, image: NDArray[np.uint8], is_sky: NDArray[np.bool_]) -> None:
        """Add a BGR frame and its sky mask, which may have any resolution."""
        gray = reduce_to_gray(image)
        if self._average is None:
            self._average = DetailAverage(gray.shape)
        self._average.add(extract_detail(gray))
        self._sky_counts = self._sky_counts + cv2.resize(is_sky.astype(np.float32), gray.shape[::-1])

    def propose_mask(self) -> NDArray[np.uint8] | EstimationFailure:
        """Return a mask that is 255 on all that persistent detail encloses together with the bottom edge."""
        if self._average is None or self._average.sample_count < MIN_FRAME_COUNT:
            return EstimationFailure(f"at least {MIN_FRAME_COUNT} frames are required")
        persistent_energy, changing_energy = self._average.compute_energies()
        is_sky = self._sky_counts > MAX_SKY_FRAME_FRACTION * self._average.sample_count
        is_below_sky = ~apply_morphology(is_sky, cv2.MORPH_DILATE, SKY_MARGIN_SIZE_PX)
        is_persistent = is_below_sky & (persistent_energy > MIN_PERSISTENCE_RATIO * changing_energy)
        outline = apply_morphology(is_persistent, cv2.MORPH_CLOSE, CLOSING_SIZE_PX)
        mask = apply_morphology(fill_to_bottom_edge(outline), cv2.MORPH_OPEN, OPENING_SIZE_PX)
        area_fraction = np.count_nonzero(mask) / max(int(np.count_nonzero(is_below_sky)), 1)
        if area_fraction < MIN_AREA_FRACTION:
            return EstimationFailure("nothing at the bottom of the image is static")
        if area_fraction > MAX_AREA_FRACTION:
            return EstimationFailure("nearly all of the image is static; record under way")
        return np.where(mask, 255, 0).astype(np.uint8)
