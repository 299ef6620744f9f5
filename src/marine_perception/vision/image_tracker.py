"""Multi-object tracking of detections in the image. It needs no calibration."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.optimize import linear_sum_assignment

from marine_perception.geometry.boxes import compute_areas, compute_intersections
from marine_perception.parameters import Parameters
from marine_perception.vision import box_filter, time_to_contact
from marine_perception.vision.camera_motion import CameraMotion

MIN_TRACKED_SCORE = 0.05  # weaker detections are ignored
HIGH_SCORE = 0.3  # detections from this score are associated first
MAX_TRACK_COUNT = 256
MAX_TRACK_ID = 2**32 - 1  # Detection.msg stores a uint32

# Association. Costs are negative log-likelihoods.
CENTER_GATE = 13.8  # chi-square with 2 degrees of freedom, 99.9%
LOW_SCORE_CENTER_GATE = 9.2  # the same, 99%
MAX_COST = 12.0  # for one detection; it falls with the log of their number, as clutter density rises
SIZE_DEGREES_OF_FREEDOM = 4.0  # Student's t: a detector sometimes boxes a part of a vessel, or its mast too
TENTATIVE_COST = 2.0
COASTING_COST_PER_S = 1.0
CLASS_CHANGE_COST = 1.0

# Confirmation. The track score integrates the detection score above `min_persistent_score` over time.
REFERENCE_SCORE = 0.5  # takes `confirmation_time_s` to confirm
MAX_HIT_WEIGHT_S = 0.1  # a detection counts for the time since the previous one, up to this
MIN_MISS_TIME_S = 0.2  # shorter gaps are not penalized, so that the frame rate does not matter
MISS_PENALTY = 0.1  # in units of detection score
MIN_HIT_COUNT = 3
TENTATIVE_TIMEOUT_S = 0.7
MIN_TRACK_SCORE = -1.0  # 1 confirms
DUPLICATE_OVERLAP = 0.6  # intersection over the smaller area
DUPLICATE_AREA_RATIO = 0.1  # a much smaller box may be a boat in front of a ship


# Re-identification of a track that a yaw carried out of the frame and back.
OUT_OF_VIEW_TIMEOUT_S = 20.0
REENTRY_GATE_FRACTION = 0.1  # of the frame width
MAX_REENTRY_SIZE_RATIO = 2.0

# Reported score and class.
SCORE_TIME_CONSTANT_S = 0.5
INDEPENDENT_OBSERVATION_COUNT = 3  # that a confirmed track's mean score stands for
CLASS_TIME_CONSTANT_S = 10.0
CLASS_SWITCH_RATIO = 1.5
EDGE_MARGIN_FRACTION = 0.004  # of the frame width; a box this near an edge is truncated

_TRACK_DTYPE = np.dtype(
    [
        ("filter", box_filter.FILTER_DTYPE),
        ("growth", time_to_contact.GROWTH_DTYPE),
        ("track_id", np.int64),  # 0 while tentative
        ("track_score", np.float64),
        ("hit_count", np.int64),
        ("last_update_time", np.float64),
        ("has_left_view", np.bool_),  # since its last detection
        ("score_sum", np.float64),  # exponentially weighted, as is its weight
        ("score_weight", np.float64),
        ("class_index", np.int64),
        ("class_score", np.float64),
        ("rival_class_score", np.float64),
    ]
)


class ImageTrackerParameters(Parameters):
    """When a detection gets a `track_id`, and how long it keeps it."""

    enabled: bool = Field(
        default=True, description="Track detections in video. When false, scores and labels are those of one frame."
    )
    confirmation_time_s: float = Field(
        default=0.1,
        gt=0,
        le=60,
        description="Time to confirm an object that scores 0.5 in every frame. "
        "Lower scores take longer, and so do boxes that could be whitecaps.",
    )
    min_persistent_score: float = Field(
        default=0.15,
        ge=MIN_TRACKED_SCORE,
        lt=REFERENCE_SCORE,
        description="An object whose detection score stays below this is never confirmed.",
    )
    timeout_s: float = Field(
        default=3.0, gt=0, le=60, description="A confirmed track is deleted after this long without a detection."
    )


@dataclass(frozen=True)
class TrackedDetections:
    """The tracker's output for each detection, in the order of its input."""

    track_ids: NDArray[np.int64]  # 0 unless confirmed
    scores: NDArray[np.float64]  # never below the detection's own score
    labels: list[str]
    times_to_contact_s: NDArray[np.float64]  # NaN where there is none


class ImageTracker:
    """Associate one camera's detections over time, and confirm those that persist."""

    def __init__(self, parameters: ImageTrackerParameters | None = None) -> None:
        self.parameters = parameters or ImageTrackerParameters()
        self._last_track_id = 0
        self._class_indices: dict[str, int] = {}
        self.reset()

    @property
    def track_count(self) -> int:
        """The number of tentative and confirmed tracks."""
        return len(self._tracks)

    def reset(self) -> None:
        """Delete all tracks. Their ids are not reused."""
        self._tracks = np.zeros(0, _TRACK_DTYPE)
        self._stamp: float | None = None

    def update(
        self,
        boxes: NDArray[np.floating],
        scores: NDArray[np.floating],
        labels: NDArray[np.str_],
        stamp: float,
        frame_size: tuple[int, int],
        motion: CameraMotion | None = None,
        evidence_weights: NDArray[np.float64] | None = None,
    ) -> TrackedDetections:
        """Advance the tracks to a frame and associate its detections.

        Args:
            boxes: [N, 4] left, top, right and bottom in pixels, each with a positive width and height.
            scores: [N] detection scores, in descending order.
            labels: [N] class names.
            stamp: Capture time in seconds. A step backward, or forward by more than `timeout_s`, resets the tracker.
            frame_size: Width and height in pixels.
            motion: The camera's motion since the previous frame, if it is known.
            evidence_weights: [N] factors from 0 to 1 that delay confirmation where clutter is likely.
        """
        elapsed_s = self._predict(stamp, motion or CameraMotion(), frame_size)
        count = np.count_nonzero(scores >= MIN_TRACKED_SCORE)
        measurements = box_filter.measure_boxes(boxes[:count])
        classes = self._get_class_indices(labels[:count])
        is_duplicate = _find_duplicates(boxes[:count])
        is_truncated = _find_truncated(boxes, frame_size)

        rows, indices = self._associate(measurements, scores[:count], classes)
        box_filter.update_filters(self._tracks["filter"], rows, measurements[indices])
        hit_weights_s = np.minimum(stamp - self._tracks["last_update_time"][rows], MAX_HIT_WEIGHT_S)
        self._tracks["last_update_time"][rows] = stamp
        self._tracks["has_left_view"][rows] = False
        evidence = np.where(is_duplicate[indices], 0, scores[indices]) - self.parameters.min_persistent_score
        if evidence_weights is not None:
            evidence = np.where(evidence > 0, evidence_weights[indices] * evidence, evidence)
        self._update_track_scores(rows, evidence * hit_weights_s, elapsed_s)
        self._update_mean_scores(rows, scores[indices], hit_weights_s)
        self._update_classes(rows, classes[indices], scores[indices] * hit_weights_s)
        is_whole = ~is_truncated[indices]
        sizes_px = boxes[indices, 2:] - boxes[indices, :2]
        time_to_contact.add_sizes(self._tracks["growth"], rows[is_whole], sizes_px[is_whole], elapsed_s)
        self._confirm_tracks(frame_size)
        output = self._build_output(rows, indices, scores, labels, is_truncated)

        starts_track = (scores[:count] >= self.parameters.min_persistent_score) & ~is_duplicate
        starts_track[indices] = False
        self._initiate_tracks(measurements[starts_track], classes[starts_track], stamp)
        return output

    def _predict(self, stamp: float, motion: CameraMotion, frame_size: tuple[int, int]) -> float:
        """Delete the expired tracks, advance the others to `stamp`, and return the elapsed time in seconds."""
        elapsed_s = 0.0 if self._stamp is None else stamp - self._stamp
        if not 0 <= elapsed_s <= self.parameters.timeout_s:
            self.reset()
            elapsed_s = 0.0
        tracks = self._tracks
        is_confirmed = tracks["track_id"] > 0
        # A tentative track expires by frames that missed it, so that a slow camera can still confirm one.
        miss_time_s = stamp - elapsed_s - tracks["last_update_time"]
        is_plausible = (tracks["track_score"] > MIN_TRACK_SCORE) & (miss_time_s < TENTATIVE_TIMEOUT_S)
        out_of_view_timeout_s = max(OUT_OF_VIEW_TIMEOUT_S, self.parameters.timeout_s)
        timeouts_s = np.where(tracks["has_left_view"], out_of_view_timeout_s, self.parameters.timeout_s)
        is_recent = stamp - tracks["last_update_time"] <= timeouts_s
        is_kept = is_recent & (is_confirmed | is_plausible)
        if not is_kept.all():
            self._tracks = tracks = tracks[is_kept]
        self._stamp = stamp
        box_filter.predict_filters(tracks["filter"], elapsed_s, motion, frame_size[0])
        tracks["has_left_view"] |= ~_is_in_frame(tracks["filter"]["value"], frame_size)
        time_to_contact.advance_growth(tracks["growth"], elapsed_s)
        class_decay = np.exp(-elapsed_s / CLASS_TIME_CONSTANT_S)
        tracks["class_score"] *= class_decay
        tracks["rival_class_score"] *= class_decay
        return elapsed_s

    def _get_class_indices(self, labels: NDArray[np.str_]) -> NDArray[np.int64]:
        indices = self._class_indices
        return np.array([indices.setdefault(label, len(indices)) for label in labels.tolist()], np.int64)

    def _associate(
        self, measurements: NDArray[np.float64], scores: NDArray[np.floating], classes: NDArray[np.int64]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return matched track rows and detection indices: high scores first, then low scores for the other tracks."""
        tracks = self._tracks
        squared_innovation, log_spread = box_filter.compare_measurements(tracks["filter"], measurements)
        center_distance = squared_innovation[..., 0] + squared_innovation[..., 1]
        size_distance = squared_innovation[..., 2] + squared_innovation[..., 3]
        cost = center_distance / 2 + (SIZE_DEGREES_OF_FREEDOM + 2) / 2 * np.log1p(
            size_distance / SIZE_DEGREES_OF_FREEDOM
        )
        coasting_time_s = self._stamp - tracks["last_update_time"]
        coasting_cost = np.where(
            coasting_time_s <= self.parameters.timeout_s, COASTING_COST_PER_S * coasting_time_s, MAX_COST
        )
        cost += (log_spread + coasting_cost + np.where(tracks["track_id"] > 0, 0, TENTATIVE_COST))[:, None]
        cost += np.where(tracks["class_index"][:, None] == classes, 0, CLASS_CHANGE_COST) - np.log(scores)
        cost += np.log(max(len(scores), 1))
        is_high = scores >= HIGH_SCORE
        is_in_gate = (center_distance < np.where(is_high, CENTER_GATE, LOW_SCORE_CENTER_GATE)) & (cost < MAX_COST)

        high_rows, high_indices = _solve_assignment(cost, is_in_gate & is_high)
        is_in_gate[high_rows] = False
        low_rows, low_indices = _solve_assignment(cost, is_in_gate & ~is_high)
        return np.concatenate([high_rows, low_rows]), np.concatenate([high_indices, low_indices])

    def _update_track_scores(
        self, rows: NDArray[np.intp], hit_increments: NDArray[np.float64], elapsed_s: float
    ) -> None:
        tracks = self._tracks
        parameters = self.parameters
        is_missed = self._stamp - tracks["last_update_time"] > MIN_MISS_TIME_S
        increment = np.where(is_missed, -MISS_PENALTY * min(elapsed_s, MAX_HIT_WEIGHT_S), 0.0)
        increment[rows] = hit_increments
        confirmation_integral = (REFERENCE_SCORE - parameters.min_persistent_score) * parameters.confirmation_time_s
        tracks["track_score"] += increment / confirmation_integral
        tracks["hit_count"][rows] += 1

    def _update_mean_scores(
        self, rows: NDArray[np.intp], scores: NDArray[np.floating], weights_s: NDArray[np.float64]
    ) -> None:
        tracks = self._tracks
        decay = np.exp(-weights_s / SCORE_TIME_CONSTANT_S)
        tracks["score_sum"][rows] = decay * tracks["score_sum"][rows] + weights_s * scores
        tracks["score_weight"][rows] = decay * tracks["score_weight"][rows] + weights_s

    def _update_classes(
        self, rows: NDArray[np.intp], classes: NDArray[np.int64], weights: NDArray[np.floating]
    ) -> None:
        """Switch a track's class when detections of other classes outweigh those of its own."""
        tracks = self._tracks
        is_same = tracks["class_index"][rows] == classes
        own_score = tracks["class_score"][rows] + np.where(is_same, weights, 0)
        rival_score = tracks["rival_class_score"][rows] + np.where(is_same, 0, weights)
        is_switched = ~is_same & (rival_score > CLASS_SWITCH_RATIO * own_score)
        tracks["class_index"][rows[is_switched]] = classes[is_switched]
        tracks["class_score"][rows] = np.where(is_switched, rival_score, own_score)
        tracks["rival_class_score"][rows] = np.where(is_switched, own_score, rival_score)

    def _confirm_tracks(self, frame_size: tuple[int, int]) -> None:
        tracks = self._tracks
        is_ready = (tracks["track_id"] == 0) & (tracks["track_score"] >= 1) & (tracks["hit_count"] >= MIN_HIT_COUNT)
        for row in np.flatnonzero(is_ready).tolist():
            previous_row = self._find_reentered_track(row, frame_size)
            if previous_row is None:
                self._last_track_id = self._last_track_id % MAX_TRACK_ID + 1
                tracks["track_id"][row] = self._last_track_id
            else:
                tracks["track_id"][row] = tracks["track_id"][previous_row]
                tracks["track_id"][previous_row] = 0
                tracks["track_score"][previous_row] = -np.inf  # deleted at the next frame

    def _find_reentered_track(self, row: int, frame_size: tuple[int, int]) -> int | None:
        """Return the only confirmed track that left the view and is now predicted near track `row`, if there is one."""
        tracks = self._tracks
        values = tracks["filter"]["value"]
        difference = values - values[row]
        is_match = tracks["has_left_view"] & (tracks["track_id"] > 0) & _is_in_frame(values, frame_size)
        is_match &= tracks["class_index"] == tracks["class_index"][row]
        is_match &= np.hypot(difference[:, 0], difference[:, 1]) <= REENTRY_GATE_FRACTION * frame_size[0]
        is_match &= np.abs(difference[box_filter.LOG_SIZE].mean(axis=1)) <= np.log(MAX_REENTRY_SIZE_RATIO)
        return int(is_match.argmax()) if np.count_nonzero(is_match) == 1 else None

    def _build_output(
        self,
        rows: NDArray[np.intp],
        indices: NDArray[np.intp],
        scores: NDArray[np.floating],
        labels: NDArray[np.str_],
        is_truncated: NDArray[np.bool_],
    ) -> TrackedDetections:
        output = TrackedDetections(
            track_ids=np.zeros(len(scores), np.int64),
            scores=scores.astype(np.float64),
            labels=labels.tolist(),
            times_to_contact_s=np.full(len(scores), np.nan),
        )
        is_confirmed = self._tracks["track_id"][rows] > 0
        if not is_confirmed.any():
            return output
        tracks = self._tracks[rows[is_confirmed]]
        indices = indices[is_confirmed]
        output.track_ids[indices] = tracks["track_id"]
        mean_score = tracks["score_sum"] / tracks["score_weight"]
        output.scores[indices] = np.maximum(scores[indices], 1 - (1 - mean_score) ** INDEPENDENT_OBSERVATION_COUNT)
        output.times_to_contact_s[indices] = time_to_contact.estimate_time_to_contact(tracks["growth"])
        output.times_to_contact_s[is_truncated] = np.nan
        class_names = list(self._class_indices)
        for index, class_index in zip(indices.tolist(), tracks["class_index"].tolist(), strict=True):
            output.labels[index] = class_names[class_index]
        return output

    def _initiate_tracks(self, measurements: NDArray[np.float64], classes: NDArray[np.int64], stamp: float) -> None:
        """Start tentative tracks from the highest-scoring measurements, up to MAX_TRACK_COUNT tracks in all."""
        count = min(len(measurements), MAX_TRACK_COUNT - len(self._tracks))
        if count == 0:
            return
        tracks = np.zeros(len(self._tracks) + count, _TRACK_DTYPE)
        tracks[:-count] = self._tracks
        new_tracks = tracks[-count:]
        new_tracks["filter"] = box_filter.initialize_filters(measurements[:count])
        new_tracks["class_index"] = classes[:count]
        new_tracks["hit_count"] = 1
        new_tracks["last_update_time"] = stamp
        self._tracks = tracks


def _solve_assignment(
    cost: NDArray[np.float64], is_allowed: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the rows and columns of the cheapest allowed pairs. Leaving a pair unmatched costs MAX_COST."""
    rows, columns = linear_sum_assignment(np.where(is_allowed, cost, MAX_COST))
    is_matched = is_allowed[rows, columns]
    return rows[is_matched], columns[is_matched]


def _find_duplicates(boxes: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Mark each box that is nested with an earlier (higher-scoring) box of comparable size."""
    box_areas = compute_areas(boxes)
    smaller_area = np.minimum(box_areas[:, None], box_areas)
    is_nested = compute_intersections(boxes, boxes) > DUPLICATE_OVERLAP * smaller_area
    is_comparable = smaller_area > DUPLICATE_AREA_RATIO * np.maximum(box_areas[:, None], box_areas)
    return np.asarray(np.triu(is_nested & is_comparable, 1).any(axis=0))


def _is_in_frame(values: NDArray[np.float64], frame_size: tuple[int, int]) -> NDArray[np.bool_]:
    centers = values[box_filter.CENTER]
    return np.asarray(((centers >= 0) & (centers <= frame_size)).all(axis=1))


def _find_truncated(boxes: NDArray[np.floating], frame_size: tuple[int, int]) -> NDArray[np.bool_]:
    margin_px = EDGE_MARGIN_FRACTION * frame_size[0]
    is_at_edge = (boxes[:, :2] <= margin_px) | (boxes[:, 2:] >= np.subtract(frame_size, margin_px))
    return np.asarray(is_at_edge.any(axis=1))
