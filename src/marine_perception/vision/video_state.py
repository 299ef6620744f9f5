"""What vision carries from one video frame to the next: camera motion, the learned ego mask and the image tracks."""

import math
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import SceneClass
from marine_perception.inference.preprocessing import NetworkInput
from marine_perception.vision.camera_motion import FLOW_WINDOW_PX, CameraMotion, CameraMotionEstimator, reduce_to_gray
from marine_perception.vision.detection import DetectionArray
from marine_perception.vision.ego_mask import EgoMask, LearnedEgoMask
from marine_perception.vision.ego_mask_estimator import EgoMaskEstimator
from marine_perception.vision.image_tracker import ImageTracker, ImageTrackerParameters
from marine_perception.vision.integral_image import average_in_boxes, compute_integral
from marine_perception.vision.persistent_detail import apply_morphology
from marine_perception.vision.results import Detection, Horizon

MAX_FRAME_GAP_S = 3.0  # after a longer gap, camera motion and the ego mask are estimated again
MAX_SCENE_AGE_S = 2.0  # an overloaded node segments only some frames
MIN_EXCLUDED_BOX_FRACTION = 0.05  # of the frame's width; a larger vessel could dominate the optical flow

# A whitecap lasts a second or two, so confirmation is slower for a box that could be one.
SURROUNDED_BY_WATER_WEIGHT = 0.3  # the box is entirely below the water boundary
ONLY_WATER_WEIGHT = 0.08  # the box is near, and the scene mask has only water in it
MIN_ONLY_WATER_FRACTION = 0.95  # of the box
MIN_NEAR_DEPTH_FRACTION = 0.03  # of the frame's height; nearer the boundary, boats are too small to be segmented


class VideoState:
    """Call `begin_frame` and then `track_detections` for each frame of one camera."""

    def __init__(self, tracker_parameters: ImageTrackerParameters) -> None:
        self.tracker = ImageTracker(tracker_parameters)
        self.reset()

    def reset(self) -> None:
        """Discard all that earlier frames gave. Track ids are not reused."""
        self.tracker.reset()
        self._frame_size = 0, 0
        self._reset_estimators()

    def _reset_estimators(self) -> None:
        self._stamp = -math.inf
        self._motion_estimator = CameraMotionEstimator()
        self._motion = CameraMotion()
        self._had_predicted_horizon = False
        self._ego_mask_estimator = EgoMaskEstimator()
        self._learned_mask: LearnedEgoMask | None = None
        self._scene: NDArray[np.uint8] | None = None
        self._scene_stamp = -math.inf
        self._water_boundary: Horizon | None = None
        self._vessel_boxes = np.empty((0, 4), np.float32)

    @property
    def background_flow(self) -> NDArray[np.float32]:
        """The optical flow into the current frame, as in FrameResult.background_flow."""
        return self._motion.flow

    def begin_frame(
        self,
        frame: NetworkInput,
        stamp: float,
        *,
        predicted_horizon: Horizon | None,
        visible_horizon: Horizon | None,
        water_boundary: Horizon | None,
        scene: NDArray[np.uint8] | None,
        user_mask: EgoMask | None,
        learn_ego_mask: bool,
    ) -> EgoMask | None:
        """Estimate the camera's motion, and return `user_mask`, else the learned ego mask, else None.

        A change of frame size or a backward step of `stamp` (seconds) resets the state. Lines are in source rows,
        and `scene` holds SceneClass values at any resolution.
        """
        frame_size = frame.source.shape[1], frame.source.shape[0]
        if frame_size != self._frame_size or stamp < self._stamp:
            self.reset()
        elif stamp - self._stamp > MAX_FRAME_GAP_S:
            self._reset_estimators()
        self._frame_size = frame_size
        self._stamp = stamp
        gray = reduce_to_gray(frame.resized)
        if scene is not None:
            self._scene = np.asarray(cv2.resize(scene, gray.shape[::-1], interpolation=cv2.INTER_NEAREST), np.uint8)
            self._scene_stamp = stamp
        elif stamp - self._scene_stamp > MAX_SCENE_AGE_S:
            self._scene = None

        source_scale = frame_size[0] / gray.shape[1]
        water_boundary = water_boundary or predicted_horizon
        self._water_boundary = water_boundary
        horizon = self._select_horizon(predicted_horizon, visible_horizon)
        get_excluded = partial(self._create_exclusion_mask, gray.shape, source_scale, user_mask or self._learned_mask)
        self._motion = self._motion_estimator.update(gray, stamp, source_scale, horizon, water_boundary, get_excluded)
        if user_mask is None and learn_ego_mask:
            self._update_learned_mask(gray, source_scale, water_boundary)
        return user_mask or self._learned_mask

    def track_detections(
        self, candidates: DetectionArray, min_score: float
    ) -> tuple[DetectionArray, tuple[Detection, ...]]:
        """Track this frame's `candidates`, and return those whose score then reaches `min_score`, best first.

        The two results describe the same objects in the same order. The detections have no polygons.
        """
        tracked = self.tracker.update(
            candidates.boxes,
            candidates.scores,
            candidates.labels,
            self._stamp,
            self._frame_size,
            self._motion,
            self._compute_evidence_weights(candidates.boxes),
        )
        self._vessel_boxes = candidates.boxes[tracked.track_ids > 0]
        scores = tracked.scores.astype(np.float32)
        order = np.argsort(-scores, kind="stable")
        order = order[scores[order] >= min_score]
        selected = replace(candidates, scores=scores, labels=np.array(tracked.labels, str))[order]
        identities = zip(tracked.track_ids[order].tolist(), tracked.times_to_contact_s[order].tolist(), strict=True)
        return selected, tuple(
            Detection(
                *selected.get_fields(index),
                track_id=track_id or None,
                time_to_contact_s=None if math.isnan(time_to_contact_s) else time_to_contact_s,
            )
            for index, (track_id, time_to_contact_s) in enumerate(identities)
        )

    def _compute_evidence_weights(self, boxes: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return a weight for each box that is low where it could be a whitecap or glitter."""
        weights = np.ones(len(boxes))
        if self._water_boundary is None:
            return weights
        boundary_rows = np.interp((boxes[:, 0] + boxes[:, 2]) / 2, (0, self._frame_size[0]), self._water_boundary)
        weights[boxes[:, 1] > boundary_rows] = SURROUNDED_BY_WATER_WEIGHT
        is_near = boxes[:, 3] > boundary_rows + MIN_NEAR_DEPTH_FRACTION * self._frame_size[1]
        if self._scene is not None and is_near.any():
            water_integral = compute_integral(self._scene == int(SceneClass.WATER))
            is_only_water = average_in_boxes(water_integral, boxes, self._frame_size) >= MIN_ONLY_WATER_FRACTION
            weights[is_near & is_only_water] = ONLY_WATER_WEIGHT
        return weights

    def _select_horizon(self, predicted: Horizon | None, visible: Horizon | None) -> Horizon | None:
        """Prefer the attitude's horizon. Skip a frame when the source changes: the offset between them is no motion."""
        has_source_changed = self._had_predicted_horizon != (predicted is not None)
        self._had_predicted_horizon = predicted is not None
        return None if has_source_changed else predicted or visible

    def _create_exclusion_mask(
        self, shape: tuple[int, ...], source_scale: float, ego_mask: EgoMask | None
    ) -> NDArray[np.bool_]:
        excluded = ego_mask.resize(shape) if ego_mask else np.zeros(shape, bool)
        if self._scene is not None:
            is_ship = self._scene == int(SceneClass.SHIP)
            excluded |= apply_morphology(is_ship, cv2.MORPH_DILATE, FLOW_WINDOW_PX)
        for left, top, right, bottom in (self._vessel_boxes / source_scale).astype(int).tolist():
            if right - left >= MIN_EXCLUDED_BOX_FRACTION * shape[1]:
                excluded[top : bottom + 2, left : right + 2] = True
        return excluded

    def _update_learned_mask(self, gray: NDArray[np.uint8], source_scale: float, boundary: Horizon | None) -> None:
        mask = self._ego_mask_estimator.update(gray, self._stamp, source_scale, self._motion, boundary, self._scene)
        if mask is None:
            self._learned_mask = None
            return
        if self._learned_mask is None or mask is not self._learned_mask.mask:
            self._learned_mask = LearnedEgoMask(mask, self._frame_size, gray)
        self._learned_mask.gray = gray
        self._learned_mask.scene = self._scene
