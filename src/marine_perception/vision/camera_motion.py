"""Estimate how the distant scene moves in the image between consecutive frames, without calibration."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.vision.results import Horizon

# Lengths in pixels refer to the reduced gray image, whose longer side is GRAY_SIZE_PX.
GRAY_SIZE_PX = 320
MAX_FEATURE_COUNT = 32
MIN_INLIER_COUNT = 6
MIN_INLIER_FRACTION = 0.5
MIN_INLIER_SPAN_FRACTION = 0.12  # of the image width; a narrower cluster is more likely one moving object
FEATURE_QUALITY = 0.02  # relative to the strongest corner
FEATURE_SPACING_PX = 8
FEATURE_LIFETIME_S = 0.5
MIN_EIGENVALUE = 5e-4  # OpenCV's normalized gradient eigenvalue; sensor noise in fog or a clear sky is below it
FLOW_WINDOW_PX = 11
PYRAMID_LEVEL_COUNT = 3
FLOW_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03)
FLOW_MARGIN_PX = 40  # rows above and below the features that are searched
RANSAC_THRESHOLD_PX = 1.0
MAX_SCALE_CHANGE = 0.1
FAR_FIELD_HEIGHT_FRACTION = 0.3  # of the image height, above the water boundary
FAR_FIELD_DEPTH_PX = 1  # below the water boundary; waves that are nearer have their own motion
DEFAULT_BOUNDARY_FRACTION = 0.5  # of the image height, when the water boundary is unknown
MAX_HORIZON_DISAGREEMENT_PX = 3.0


@dataclass(frozen=True)
class CameraMotion:
    """The image motion of the distant scene from the previous frame to this one."""

    transform: NDArray[np.float64] = field(default_factory=lambda: np.eye(2, 3))  # [2, 3] affine, source pixels
    is_horizontal_measured: bool = False  # yaw
    is_vertical_measured: bool = False  # roll and pitch
    # [N, 2, 2] the inliers of `transform`, as in FrameResult.background_flow
    flow: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 2, 2), np.float32))


class CameraMotionEstimator:
    """Track corners at and above the water boundary with sparse optical flow, and fall back on the horizon."""

    def __init__(self) -> None:
        self._previous_gray = np.empty((0, 0), np.uint8)
        self._previous_horizon: Horizon | None = None
        self._features = np.empty((0, 2), np.float32)
        self._feature_stamp = -np.inf

    def update(
        self,
        gray: NDArray[np.uint8],
        stamp: float,
        source_scale: float,
        horizon: Horizon | None = None,
        water_boundary: Horizon | None = None,
        get_excluded: Callable[[], NDArray[np.bool_]] | None = None,
    ) -> CameraMotion:
        """Return the motion since the previous call.

        Args:
            gray: The frame from `reduce_to_gray`.
            stamp: Capture time in seconds.
            source_scale: Source pixels per pixel of `gray`.
            horizon: The horizon in source rows, from the attitude or the image. It measures roll and pitch.
            water_boundary: The far edge of the water in source rows. It only selects where features are taken.
            get_excluded: Returns the pixels of `gray` on which no feature is taken: own ship and other vessels.
        """
        measured = self._track_features(gray, source_scale) if gray.shape == self._previous_gray.shape else None
        motion = measured or CameraMotion()
        if horizon is not None and self._previous_horizon is not None:
            source_width = gray.shape[1] * source_scale
            tolerance_px = MAX_HORIZON_DISAGREEMENT_PX * source_scale
            motion = _reconcile_with_horizon(motion, self._previous_horizon, horizon, source_width, tolerance_px)
        if measured is None or stamp - self._feature_stamp >= FEATURE_LIFETIME_S or self._needs_features():
            far_field = create_far_field_mask(gray.shape, water_boundary or horizon, source_scale)
            if get_excluded:
                far_field &= ~get_excluded()
            self._features = detect_corners(gray, far_field, FEATURE_SPACING_PX)
            self._feature_stamp = stamp
        self._previous_gray = gray
        self._previous_horizon = horizon
        return motion

    def _needs_features(self) -> bool:
        return len(self._features) < 2 * MIN_INLIER_COUNT

    def _track_features(self, gray: NDArray[np.uint8], source_scale: float) -> CameraMotion | None:
        if len(self._features) < MIN_INLIER_COUNT:
            return None
        top = max(int(self._features[:, 1].min()) - FLOW_MARGIN_PX, 0)
        bottom = int(self._features[:, 1].max()) + FLOW_MARGIN_PX
        offset = np.array([0, top], np.float32)
        tracked, is_tracked = track_points(self._previous_gray[top:bottom], gray[top:bottom], self._features - offset)
        previous = self._features[is_tracked]
        self._features = tracked[is_tracked] + offset
        transform = fit_similarity(previous, self._features, gray.shape[1])
        if transform is None:
            return None
        residuals_px = np.linalg.norm(previous @ transform[:, :2].T + transform[:, 2] - self._features, axis=1)
        flow = np.stack([previous, self._features], axis=1)[residuals_px <= RANSAC_THRESHOLD_PX]
        transform[:, 2] *= source_scale
        return CameraMotion(transform, True, True, (flow + 0.5) * source_scale)


def reduce_to_gray(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Convert a BGR image to gray, with its longer side resized to GRAY_SIZE_PX."""
    scale = GRAY_SIZE_PX / max(image.shape[:2])
    size = max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)
    return np.asarray(cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), size, interpolation=cv2.INTER_AREA), np.uint8)


def compute_depth_below_line(shape: tuple[int, ...], line: Horizon, source_scale: float) -> NDArray[np.float32]:
    """Return the rows by which each pixel of a reduced image lies below `line`, which is in source rows."""
    line_rows = np.linspace(line[0], line[1], shape[1], dtype=np.float32) / np.float32(source_scale)
    return np.arange(shape[0], dtype=np.float32)[:, None] + np.float32(0.5) - line_rows


def create_far_field_mask(
    shape: tuple[int, ...], water_boundary: Horizon | None, source_scale: float
) -> NDArray[np.bool_]:
    """Select the strip of a reduced image that holds the far shore, the horizon and low clouds."""
    default_row = DEFAULT_BOUNDARY_FRACTION * shape[0] * source_scale
    depth_px = compute_depth_below_line(shape, water_boundary or (default_row, default_row), source_scale)
    return (depth_px <= FAR_FIELD_DEPTH_PX) & (depth_px > -FAR_FIELD_HEIGHT_FRACTION * shape[0])


def track_points(
    previous: NDArray[np.uint8], current: NDArray[np.uint8], points: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return where the [N, 2] `points` of `previous` are in `current`, and which of them were tracked."""
    tracked, status, _ = cv2.calcOpticalFlowPyrLK(
        previous,
        current,
        points,
        np.empty_like(points),
        winSize=(FLOW_WINDOW_PX, FLOW_WINDOW_PX),
        maxLevel=PYRAMID_LEVEL_COUNT,
        criteria=FLOW_CRITERIA,
        minEigThreshold=MIN_EIGENVALUE,
    )
    tracked = np.asarray(tracked, np.float32)
    is_inside = ((tracked >= 0) & (tracked < current.shape[::-1])).all(axis=1)
    return tracked, (status.ravel() == 1) & is_inside


def fit_similarity(
    previous: NDArray[np.float32], current: NDArray[np.float32], image_width: int
) -> NDArray[np.float64] | None:
    """Fit a [2, 3] similarity transform to [N, 2] point pairs. Return None unless a widespread majority agrees."""
    if len(previous) < MIN_INLIER_COUNT:
        return None
    transform, inlier_flags = cv2.estimateAffinePartial2D(
        previous, current, ransacReprojThreshold=RANSAC_THRESHOLD_PX, maxIters=50, refineIters=2
    )
    if transform is None:
        return None
    inlier_columns = previous[inlier_flags.ravel() == 1, 0]
    if len(inlier_columns) < max(MIN_INLIER_COUNT, MIN_INLIER_FRACTION * len(previous)):
        return None
    is_widespread = np.ptp(inlier_columns) >= MIN_INLIER_SPAN_FRACTION * image_width
    is_scale_plausible = abs(np.hypot(transform[0, 0], transform[1, 0]) - 1) <= MAX_SCALE_CHANGE
    return np.asarray(transform, np.float64) if is_widespread and is_scale_plausible else None


def detect_corners(gray: NDArray[np.uint8], region: NDArray[np.bool_], spacing_px: int) -> NDArray[np.float32]:
    """Return the [N, 2] positions of the strongest corners of `gray` inside `region`."""
    region_rows = np.flatnonzero(region.any(axis=1))
    if not len(region_rows):
        return np.empty((0, 2), np.float32)
    rows = slice(region_rows[0], region_rows[-1] + 3)
    corners = cv2.goodFeaturesToTrack(
        gray[rows], MAX_FEATURE_COUNT, FEATURE_QUALITY, spacing_px, mask=region[rows].view(np.uint8)
    )
    if corners is None:
        return np.empty((0, 2), np.float32)
    return (corners.reshape(-1, 2) + np.array([0, rows.start])).astype(np.float32)


def _reconcile_with_horizon(
    motion: CameraMotion, previous: Horizon, current: Horizon, width: float, tolerance_px: float
) -> CameraMotion:
    """Keep the optical flow if it maps `previous` onto `current`; otherwise use the motion of the horizon.

    The two disagree when the flow follows marks on the lens, a caption or a passing ship.
    """
    if motion.is_vertical_measured:
        columns, rows = motion.transform @ np.array([[0, width], previous, [1, 1]])
        expected_rows = current[0] + (current[1] - current[0]) * columns / width
        if np.abs(rows - expected_rows).max() <= tolerance_px:
            return motion
    roll_rad = np.arctan2(current[1] - current[0], width) - np.arctan2(previous[1] - previous[0], width)
    transform = np.asarray(cv2.getRotationMatrix2D((width / 2, sum(previous) / 2), -np.degrees(roll_rad), 1), float)
    transform[1, 2] += (sum(current) - sum(previous)) / 2
    return CameraMotion(transform, is_vertical_measured=True)
