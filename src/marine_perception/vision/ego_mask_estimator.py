"""Learn from video which pixels show own ship.

Staying at the same pixels is not enough: so does a vessel that keeps station, and all that a fixed camera sees.
Structure that is attached to the bottom edge of the image is masked only on one of two kinds of evidence:

- `RigidStructureEstimator`: it stays still while the distant scene rolls and pitches. Any other vessel moves with
  the distant scene then.
- `SurroundingStructureEstimator`: for a stabilized camera, in which own ship moves instead. It is one rigid body that
  spans the view below the water boundary with water visible through it, and it does not follow the distant scene.
"""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import SceneClass
from marine_perception.vision.camera_motion import (
    MIN_INLIER_COUNT,
    CameraMotion,
    compute_depth_below_line,
    create_far_field_mask,
    detect_corners,
    fit_similarity,
    track_points,
)
from marine_perception.vision.persistent_detail import (
    HIGH_PASS_KERNEL,
    DetailAverage,
    apply_morphology,
    average_locally,
    extract_detail,
    fill_to_bottom_edge,
)
from marine_perception.vision.results import Horizon

# Lengths in pixels refer to the mask, which has half the size of the reduced gray image.
SAMPLE_PERIOD_S = 0.19  # just under 0.2, so that timestamp jitter at 5, 10 or 30 Hz skips no sample
MIN_SAMPLE_WEIGHT = 0.07  # a time constant of 14 samples
MIN_SAMPLE_COUNT = 7
MIN_PERSISTENCE_RATIO = 1.5  # persistent over changing detail energy
MAX_MOTION_ERROR_RATIO = 0.7  # error of the measured motion over that of the opposite motion
CLOSING_SIZE_PX = 3
HALO_EROSION_SIZE_PX = 3  # the high-pass filter spreads an edge beyond its object
BOTTOM_ROW = -1
MIN_AREA_FRACTION = 0.002
MAX_QUIET_ENERGY = 12.0  # changing detail of a plain surface, gray levels squared
MIN_SOLID_FRACTION = 0.8  # of a hole, that must be quiet and not water for it to be filled
MAX_INTERIOR_HOLE_FRACTION = 0.005  # of the image; larger holes are filled only at the bottom edge

MOTION_HISTORY_LENGTH = 15  # samples
MIN_OSCILLATION_PX = 0.1
MAX_OSCILLATION_PX = 1.0  # the linear model of a shifted edge holds up to here
MIN_RIGIDITY_RATIO = 3.0  # the change that the oscillation would cause, over the observed change
MIN_CONNECTED_RIGIDITY_RATIO = 1.5  # hysteresis; the ratio of an object that follows the oscillation is below 1
MIN_ATTACHMENT_PERSISTENCE_RATIO = 8.0  # of a vertical post, for which pitch gives no evidence
MAX_RIGID_BOUNDARY_FRACTION = 0.15  # of the columns; if more of the water boundary is still, nothing oscillates

BOUNDARY_MARGIN_PX = 3
FEATURE_SPACING_PX = 4
MIN_CONNECTED_PERSISTENCE_RATIO = 0.6  # hysteresis; a similarity transform aligns the ends of rails poorly
MIN_SPAN_FRACTION = 0.75  # of the image width
MIN_RETAINED_SPAN_FRACTION = 0.25  # once there is a mask
MIN_SEE_THROUGH_FRACTION = 0.4  # water, of the area under the structure's upper outline
MIN_SCENE_TRAVEL_PX = 1.0
MIN_RELATIVE_TRAVEL_PX = 2.0
RECENTER_OFFSET_FRACTION = 0.04  # of the image width
MAX_POSE_OFFSET_FRACTION = 0.15
GROWTH_SIZE_PX = 3  # a known structure grows by at most one pixel per sample
MAX_ALIGNMENT_FAILURE_COUNT = 3  # consecutive samples


@dataclass(frozen=True)
class Sample:
    """One frame at the size of the mask, with the motion of the distant scene since the previous sample."""

    gray: NDArray[np.uint8]
    detail: NDArray[np.float32]
    scene_shift_px: NDArray[np.float64]  # [2, 2] x and y at the left and the right end of the water boundary
    is_water: NDArray[np.bool_] | None
    depth_px: NDArray[np.float32] | None  # below the water boundary


class EgoMaskEstimator:
    """Estimate the ego mask of one camera from frames of one size."""

    def __init__(self) -> None:
        self._rigid = RigidStructureEstimator()
        self._surrounding = SurroundingStructureEstimator()
        self._scene_motion = np.eye(3)  # since the last sample, in source pixels
        self._sample_stamp = -np.inf
        self._previous_detail: NDArray[np.float32] | None = None
        self._mask: NDArray[np.bool_] | None = None

    def update(
        self,
        gray: NDArray[np.uint8],
        stamp: float,
        source_scale: float,
        motion: CameraMotion,
        water_boundary: Horizon | None = None,
        scene: NDArray[np.uint8] | None = None,
    ) -> NDArray[np.bool_] | None:
        """Return the mask, at half the size of `gray`, or None if there is none. An unchanged mask is the same array.

        Args:
            gray: The frame from `reduce_to_gray`.
            stamp: Capture time in seconds.
            source_scale: Source pixels per pixel of `gray`.
            motion: The camera's motion since the previous frame.
            water_boundary: The far edge of the water in source rows.
            scene: SceneClass values at any resolution. Without it, only rigid outlines are found.
        """
        self._scene_motion[:2] = motion.transform @ self._scene_motion
        is_sample = stamp - self._sample_stamp >= SAMPLE_PERIOD_S
        if not (is_sample or self._surrounding.has_mask):
            return self._mask
        size = max(gray.shape[1] // 2, 1), max(gray.shape[0] // 2, 1)
        small_gray = np.asarray(cv2.resize(gray, size, interpolation=cv2.INTER_AREA), np.uint8)
        if is_sample:
            sample = self._create_sample(small_gray, source_scale * gray.shape[1] / size[0], water_boundary, scene)
            self._sample_stamp = stamp
            self._rigid.update(sample)
            self._surrounding.update(sample)
        else:
            self._surrounding.align(small_gray)
        masks = [mask for mask in (self._rigid.mask, self._surrounding.compute_mask()) if mask is not None]
        self._mask = None
        if masks:
            mask = apply_morphology(np.logical_or.reduce(masks), cv2.MORPH_ERODE, HALO_EROSION_SIZE_PX)
            self._mask = mask if np.count_nonzero(mask) >= MIN_AREA_FRACTION * mask.size else None
        return self._mask

    def _create_sample(
        self, gray: NDArray[np.uint8], source_scale: float, boundary: Horizon | None, scene: NDArray[np.uint8] | None
    ) -> Sample:
        height, width = gray.shape
        detail = extract_detail(gray)
        transform = self._scene_motion[:2] / [1, 1, source_scale]
        end_rows = np.divide(boundary, source_scale) if boundary else (height / 2, height / 2)
        ends = np.array([[0, width], end_rows, [1, 1]])
        shift_px = (transform @ ends - ends[:2]).T
        far_field = create_far_field_mask(gray.shape, boundary, source_scale)
        is_water = None
        if scene is not None:
            small_scene = cv2.resize(scene, (width, height), interpolation=cv2.INTER_NEAREST)
            is_water = small_scene == int(SceneClass.WATER)
            far_field &= ~apply_morphology(small_scene == int(SceneClass.SHIP), cv2.MORPH_DILATE, HIGH_PASS_KERNEL[0])
        if self._previous_detail is None or not _is_motion_visible(self._previous_detail, detail, transform, far_field):
            shift_px[:] = 0
        self._previous_detail = detail
        self._scene_motion = np.eye(3)
        depth_px = compute_depth_below_line(gray.shape, boundary, source_scale) if boundary else None
        return Sample(gray, detail, shift_px, is_water, depth_px)


class RigidStructureEstimator:
    """Find the detail that does not move while the distant scene oscillates vertically.

    Yaw and steady drift are no evidence, because a vessel can keep station through a turn or along a shore.
    """

    def __init__(self) -> None:
        self.mask: NDArray[np.bool_] | None = None
        self._average: DetailAverage | None = None
        self._is_rigid = np.zeros((), bool)
        self._vertical_shifts_px: deque[NDArray[np.float64]] = deque(maxlen=MOTION_HISTORY_LENGTH)

    def update(self, sample: Sample) -> None:
        """Add a sample and recompute `mask`. A pixel stays rigid for as long as its detail persists."""
        if self._average is None:
            self._average = DetailAverage(sample.detail.shape)
        self._average.add(sample.detail, MIN_SAMPLE_WEIGHT)
        self._vertical_shifts_px.append(sample.scene_shift_px[:, 1])
        if self._average.sample_count < MIN_SAMPLE_COUNT:
            return
        oscillation_px = self._compute_oscillation(sample.detail.shape[1])
        if oscillation_px.max() == 0 and self.mask is None:
            return
        persistent_energy, changing_energy = self._average.compute_energies()
        gradient = cv2.Sobel(self._average.mean, cv2.CV_32F, 0, 1, ksize=1, scale=0.5)
        expected_change = average_locally(np.square(gradient, dtype=np.float32)) * np.square(oscillation_px)
        is_persistent = persistent_energy > MIN_PERSISTENCE_RATIO * changing_energy
        rigidity_ratio = expected_change / changing_energy
        is_candidate = is_persistent & (rigidity_ratio > MIN_CONNECTED_RIGIDITY_RATIO)
        self._is_rigid = self._is_rigid & is_persistent
        if not _is_boundary_covered(is_candidate, sample.depth_px):
            self._is_rigid |= _select_components(is_candidate, rigidity_ratio > MIN_RIGIDITY_RATIO)
        if not self._is_rigid.any():
            self.mask = None
            return
        outline = apply_morphology(self._is_rigid, cv2.MORPH_CLOSE, CLOSING_SIZE_PX)
        solid = _fill_solid_holes(outline, changing_energy, sample.is_water)
        is_still = persistent_energy > MIN_ATTACHMENT_PERSISTENCE_RATIO * changing_energy
        self.mask = solid & _select_components(solid | is_still, BOTTOM_ROW)

    def _compute_oscillation(self, width: int) -> NDArray[np.float32]:
        """Return the RMS vertical motion of the distant scene in each column, after removing its linear trend."""
        # The change of detail saturates beyond MAX_OSCILLATION_PX, so one large step must count no more than that.
        shifts_px = np.clip(np.array(self._vertical_shifts_px), -MAX_OSCILLATION_PX, MAX_OSCILLATION_PX)
        offsets_px = np.cumsum(shifts_px, axis=0)
        offsets_px -= offsets_px.mean(axis=0)
        time = np.arange(len(offsets_px)) - (len(offsets_px) - 1) / 2
        residuals_px = offsets_px - np.outer(time, time @ offsets_px) / (time @ time)
        right_weight = np.linspace(0, 1, width)
        rms_px = np.sqrt(np.square(residuals_px @ [1 - right_weight, right_weight]).mean(axis=0))
        return np.where(rms_px < MIN_OSCILLATION_PX, 0, np.minimum(rms_px, MAX_OSCILLATION_PX)).astype(np.float32)


class SurroundingStructureEstimator:
    """Align the near field to a running template, and find the rails and deck that surround the camera."""

    def __init__(self) -> None:
        self._restart()

    def _restart(self) -> None:
        self._average: DetailAverage | None = None
        self._template = np.zeros((0, 0), np.float32)
        self._template_mask: NDArray[np.bool_] | None = None
        self._features = np.empty((0, 2), np.float32)
        self._pose = np.eye(2, 3)  # from the template to the frame
        self._failure_count = 0
        self._scene_offset_px = np.zeros(2)
        self._has_scene_moved = False
        self._has_moved_relatively = False

    @property
    def has_mask(self) -> bool:
        """Whether there is a mask, which must then be aligned to every frame."""
        return self._template_mask is not None

    def update(self, sample: Sample) -> None:
        """Add a sample. It is skipped without a scene mask and a water boundary."""
        if sample.is_water is None or sample.depth_px is None:
            return
        if sample.is_water[BOTTOM_ROW].all() and not self.has_mask:
            self._restart()
            return
        if self._average is not None:
            self._failure_count = 0 if self.align(sample.gray) else self._failure_count + 1
            if self._failure_count > (MAX_ALIGNMENT_FAILURE_COUNT if self.has_mask else 0):
                self._restart()
        if self._average is None:
            self._average = DetailAverage(sample.detail.shape)
            self._template = sample.gray.astype(np.float32)
        else:
            self._update_travel(sample)
        if self._failure_count:
            return
        offset_px = np.abs(_compute_anchor_offset(self._pose, sample.gray.shape)).max()
        if self.has_mask and offset_px > RECENTER_OFFSET_FRACTION * sample.gray.shape[1]:
            self._recenter_template(self._average, sample.gray)
        weight = self._average.add(self._warp_to_template(sample.detail), MIN_SAMPLE_WEIGHT)
        cv2.accumulateWeighted(self._warp_to_template(sample.gray), self._template, weight)
        depth_px = self._warp_to_template(sample.depth_px)
        self._features = detect_corners(
            self._template.astype(np.uint8), depth_px > 2 * BOUNDARY_MARGIN_PX, FEATURE_SPACING_PX
        )
        has_evidence = self._has_scene_moved and self._has_moved_relatively
        if self.has_mask or (has_evidence and self._average.sample_count >= MIN_SAMPLE_COUNT):
            is_water = self._warp_to_template(sample.is_water.view(np.uint8)) > 0
            self._template_mask = self._find_structure(self._average, is_water, depth_px)

    def _find_structure(
        self, average: DetailAverage, is_water: NDArray[np.bool_], depth_px: NDArray[np.float32]
    ) -> NDArray[np.bool_] | None:
        """Return the structure in the template. Once found, it is kept for as long as its detail persists."""
        persistent_energy, changing_energy = average.compute_energies()
        persistence_ratio = persistent_energy / changing_energy
        is_candidate = (persistence_ratio > MIN_CONNECTED_PERSISTENCE_RATIO) & (depth_px > BOUNDARY_MARGIN_PX)
        is_persistent = _select_components(is_candidate, persistence_ratio > MIN_PERSISTENCE_RATIO)
        is_persistent = apply_morphology(is_persistent, cv2.MORPH_CLOSE, CLOSING_SIZE_PX)
        attached = _select_components(is_persistent, BOTTOM_ROW)
        is_found = average.sample_count >= MIN_SAMPLE_COUNT and _is_surrounding(attached, is_water, depth_px)
        outline = attached if is_found else np.zeros_like(attached)
        if self._template_mask is not None:
            outline |= is_persistent & apply_morphology(self._template_mask, cv2.MORPH_DILATE, GROWTH_SIZE_PX)
        if outline.any(axis=0).mean() < MIN_RETAINED_SPAN_FRACTION:
            return None
        return _fill_solid_holes(outline, changing_energy, is_water)

    def _recenter_template(self, average: DetailAverage, gray: NDArray[np.uint8]) -> None:
        """Move the template to the current pose, so that it covers the parts of own ship that came into view."""
        average.warp(self._pose)
        self._template = gray.astype(np.float32)
        self._template_mask = self.compute_mask()
        self._pose = np.eye(2, 3)

    def align(self, gray: NDArray[np.uint8]) -> bool:
        """Update the pose of the template in `gray`, and return whether that succeeded."""
        if len(self._features) < MIN_INLIER_COUNT:
            return False
        tracked, is_tracked = track_points(
            self._template.astype(np.uint8), self._warp_to_template(gray), self._features
        )
        correction = fit_similarity(self._features[is_tracked], tracked[is_tracked], gray.shape[1])
        if correction is None:
            return False
        pose = self._pose @ np.vstack([correction, [0, 0, 1]])
        if np.abs(_compute_anchor_offset(pose, gray.shape)).max() > MAX_POSE_OFFSET_FRACTION * gray.shape[1]:
            return False
        self._pose = pose
        return True

    def compute_mask(self) -> NDArray[np.bool_] | None:
        """Return the mask at the current pose."""
        if self._template_mask is None:
            return None
        mask = self._template_mask.view(np.uint8)
        return cv2.warpAffine(mask, self._pose, mask.shape[::-1], borderMode=cv2.BORDER_REPLICATE) > 0

    def _update_travel(self, sample: Sample) -> None:
        self._scene_offset_px += sample.scene_shift_px.mean(axis=0)
        relative_offset_px = self._scene_offset_px - _compute_anchor_offset(self._pose, sample.gray.shape)
        self._has_scene_moved |= bool(np.hypot(*self._scene_offset_px) >= MIN_SCENE_TRAVEL_PX)
        self._has_moved_relatively |= bool(np.hypot(*relative_offset_px) >= MIN_RELATIVE_TRAVEL_PX)

    def _warp_to_template(self, image: np.ndarray) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, self._pose, image.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _compute_anchor_offset(pose: NDArray[np.float64], shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Return how far `pose` moves the center of the image."""
    center = np.array([shape[1] / 2, shape[0] / 2, 1])
    return pose @ center - center[:2]


def _is_motion_visible(
    previous: NDArray[np.float32],
    current: NDArray[np.float32],
    transform: NDArray[np.float64],
    region: NDArray[np.bool_],
) -> bool:
    """Check `transform` against the pixels of `region`, so that a wrong estimate cannot mask a static scene.

    It is compared with the opposite motion, since interpolation lowers the error of any motion on noise.
    """
    mask = region.view(np.uint8)
    forward_error, backward_error = (
        cv2.norm(current, cv2.warpAffine(previous, transform, previous.shape[::-1], flags=flags), cv2.NORM_L2SQR, mask)
        for flags in (cv2.INTER_LINEAR, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    )
    static_error = cv2.norm(current, previous, cv2.NORM_L2SQR, mask)
    return forward_error < min(static_error, MAX_MOTION_ERROR_RATIO * backward_error)


def _is_boundary_covered(mask: NDArray[np.bool_], depth_px: NDArray[np.float32] | None) -> bool:
    if depth_px is None:
        return False
    return bool((mask & (np.abs(depth_px) <= BOUNDARY_MARGIN_PX)).any(axis=0).mean() > MAX_RIGID_BOUNDARY_FRACTION)


def _label_components(mask: NDArray[np.bool_], connectivity: int) -> tuple[int, NDArray[np.int32]]:
    count, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=connectivity)
    return count, np.asarray(labels, np.int32)


def _select_components(mask: NDArray[np.bool_], seeds: NDArray[np.bool_] | int) -> NDArray[np.bool_]:
    """Return the connected components of `mask` that contain a seed. `seeds` is a mask or a row index."""
    count, labels = _label_components(mask, connectivity=8)
    is_selected = np.zeros(count, bool)
    is_selected[labels[seeds]] = True
    is_selected[0] = False
    return is_selected.take(labels)


def _fill_solid_holes(
    outline: NDArray[np.bool_], changing_energy: NDArray[np.float32], is_water: NDArray[np.bool_] | None
) -> NDArray[np.bool_]:
    """Add the plain surfaces that `outline` encloses, but not the water or the vessels that are seen through it."""
    if is_water is None:
        return outline
    holes = fill_to_bottom_edge(outline) & ~outline
    holes[-1] &= holes[-2]  # drop the lines along the edges that only closed the outline
    holes[:, [0, -1]] &= holes[:, [1, -2]]
    count, labels = _label_components(holes, connectivity=4)
    hole_areas = np.bincount(labels[holes], minlength=count)
    solid_areas = np.bincount(labels[holes & ~is_water & (changing_energy < MAX_QUIET_ENERGY)], minlength=count)
    is_eligible = hole_areas <= MAX_INTERIOR_HOLE_FRACTION * outline.size
    is_eligible[labels[-1]] = True
    is_filled = is_eligible & (solid_areas > MIN_SOLID_FRACTION * hole_areas)
    return outline | is_filled.take(labels)


def _is_surrounding(outline: NDArray[np.bool_], is_water: NDArray[np.bool_], depth_px: NDArray[np.float32]) -> bool:
    """Return whether `outline` spans the view, stays below the water boundary and has water visible through it."""
    if outline.any(axis=0).mean() < MIN_SPAN_FRACTION or depth_px[outline].min() < 2 * BOUNDARY_MARGIN_PX:
        return False
    is_under_outline = np.logical_or.accumulate(outline, axis=0)
    return bool((is_water & ~outline)[is_under_outline].mean() >= MIN_SEE_THROUGH_FRACTION)
