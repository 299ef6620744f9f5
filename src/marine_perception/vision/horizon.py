"""Estimate the far edge of the water and the visible horizon from a scene mask."""

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import UNLABELED, SceneClass
from marine_perception.vision.results import Horizon

COLUMN_COUNT = 40  # of the mask, sampled
MIN_INLIER_COUNT = 8
MAX_SLOPE = 1.0
INLIER_DISTANCE_MASK_PX = 2.5
SEARCH_RADIUS_MASK_PX = 3
PROFILE_HALF_WIDTH_PX = 4
MIN_EDGE_GRADIENT = 1.0  # grey levels per pixel; a weaker edge is fog or noise
INLIER_DISTANCE_PER_WIDTH = 1 / 2560
MIN_WATER_DEPTH_FRACTION = 1 / 24  # of the mask's height; a shorter run of water pixels is a misclassified speck
SHORELINE_KNOT_COUNT = 9
SHORELINE_WINDOW_COLUMN_COUNT = 3.5  # on each side of a knot
MAX_SHORELINE_SLOPE = 0.12  # relative to the fitted line; more would shear the vessels in the horizon band

_FIRST_INDICES, _SECOND_INDICES = np.triu_indices(COLUMN_COUNT, k=4)
_OCCLUDING_CLASSES = (int(SceneClass.SHIP), int(SceneClass.BUOY), UNLABELED)

Line = tuple[float, float]  # y = intercept + slope · x


def estimate_water_boundary(scene: NDArray[np.uint8], frame_height: int) -> Horizon | None:
    """Return the straight line, in source rows, beyond which there is no water, or None if `scene` has no water."""
    columns, rows = _find_water_top(scene)
    if not len(columns):
        return None
    # Ships and near land only lower the edge, so water above a line counts against it.
    line = fit_line_ransac(columns + 0.5, rows, INLIER_DISTANCE_MASK_PX, penalty_above=1.0)
    intercept, slope = line or (float(rows.min()), 0.0)
    scale = frame_height / scene.shape[0]
    return intercept * scale, (intercept + slope * scene.shape[1]) * scale


def estimate_shoreline(scene: NDArray[np.uint8], boundary: Horizon, frame_height: int) -> NDArray[np.float64]:
    """Bend `boundary` to follow banks and lens distortion. Return source rows at evenly spaced columns.

    Where a vessel or own ship hides the far edge of the water, the result stays on `boundary`.
    """
    height, width = scene.shape
    scale = frame_height / height
    columns, rows = _find_water_top(scene)
    is_visible = ~np.isin(scene[np.maximum(rows - 2, 0), columns], _OCCLUDING_CLASSES)
    offsets = np.where(is_visible, rows - np.interp(columns, (0, width), boundary) / scale, 0)
    knots = np.linspace(0, width, SHORELINE_KNOT_COUNT)
    is_in_window = np.abs(columns - knots[:, None]) <= SHORELINE_WINDOW_COLUMN_COUNT * width / COLUMN_COUNT
    sorted_offsets = np.sort(np.where(is_in_window, offsets, np.inf), axis=1)
    counts = is_in_window.sum(axis=1)
    knot_offsets = np.where(counts > 2, sorted_offsets[np.arange(len(knots)), counts // 3], 0)
    # Limit the slope by raising knots only, since distant vessels are at the highest edge.
    knot_offsets = (knot_offsets + MAX_SHORELINE_SLOPE * np.abs(knots - knots[:, None])).min(axis=1)
    knot_offsets -= knot_offsets.clip(-1, 1)  # one mask row is quantization
    return np.linspace(*boundary, SHORELINE_KNOT_COUNT) + knot_offsets * scale


def estimate_visible_horizon(scene: NDArray[np.uint8], image: NDArray[np.uint8]) -> Horizon | None:
    """Return the straight line between sea and sky in source rows, or None if too little of it is visible."""
    x, y = find_horizon_points(scene, image)
    width = image.shape[1]
    inlier_distance_px = max(0.5, INLIER_DISTANCE_PER_WIDTH * width)
    # A fog bank also has a sharp edge, a few pixels too low.
    if (line := fit_line_ransac(x, y, inlier_distance_px, penalty_above=1.0)) is None:
        return None
    intercept, slope = line
    inlier_x = x[np.abs(y - intercept - slope * x) <= inlier_distance_px]
    if len(inlier_x) < max(MIN_INLIER_COUNT, len(x) / 3) or np.ptp(inlier_x) < width / 3:
        return None
    return intercept, intercept + slope * width


def find_horizon_points(scene: NDArray[np.uint8], image: NDArray[np.uint8]) -> tuple[np.ndarray, np.ndarray]:
    """Return subpixel x and y of the points in `image` where sky meets water with a clear edge."""
    columns, rows = _find_water_top(scene)
    is_under_sky = (rows >= 2) & (scene[np.maximum(rows - 2, 0), columns] == SceneClass.SKY)
    x = columns[is_under_sky] + 0.5
    if (line := fit_line_ransac(x, rows[is_under_sky], INLIER_DISTANCE_MASK_PX, penalty_above=1.0)) is None:
        return np.empty(0), np.empty(0)
    intercept, slope = line
    scale_y, scale_x = np.divide(image.shape[:2], scene.shape)
    x_px = x * scale_x
    search_radius_px = round(SEARCH_RADIUS_MASK_PX * scale_y) + 2
    y_px, gradients = _find_strongest_edges(
        image, x_px, (intercept + slope * x) * scale_y, slope * scale_y / scale_x, search_radius_px
    )
    is_clear = gradients >= MIN_EDGE_GRADIENT
    return x_px[is_clear], y_px[is_clear]


def _find_water_top(scene: NDArray[np.uint8]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the sampled columns that contain water, and the first row of water in each.

    Own rails, which the ego mask leaves unlabeled, do not interrupt a run of water.
    """
    columns = (np.arange(COLUMN_COUNT) * 2 + 1) * scene.shape[1] // (2 * COLUMN_COUNT)
    samples = scene[:, columns]
    is_water = samples == SceneClass.WATER
    kernel = np.ones((max(1, int(len(scene) * MIN_WATER_DEPTH_FRACTION)), 1), np.uint8)
    is_long_run = cv2.erode((is_water | (samples == UNLABELED)).view(np.uint8), kernel, anchor=(0, 0)) > 0
    is_run_start = is_long_run & is_water
    has_water = is_run_start.any(axis=0)
    return columns[has_water], is_run_start.argmax(axis=0)[has_water]


def fit_line_ransac(x: np.ndarray, y: np.ndarray, inlier_distance: float, penalty_above: float) -> Line | None:
    """Fit a line to the inliers of the best line through two of at most COLUMN_COUNT points, sorted by `x`.

    Each inlier scores 1, and each outlier above the line scores -`penalty_above`. Return None with too few inliers.
    """
    if len(x) < MIN_INLIER_COUNT:
        return None
    is_valid_pair = len(x) > _SECOND_INDICES
    first = _FIRST_INDICES[is_valid_pair][::3]
    second = _SECOND_INDICES[is_valid_pair][::3]
    slopes = (y[second] - y[first]) / np.maximum(x[second] - x[first], 1e-6)
    residuals = y - y[first, None] - slopes[:, None] * (x - x[first, None])
    is_inlier = np.abs(residuals) <= inlier_distance
    scores = is_inlier.sum(axis=1) - penalty_above * (residuals < -inlier_distance).sum(axis=1)
    scores[np.abs(slopes) > MAX_SLOPE] -= COLUMN_COUNT
    inliers = is_inlier[scores.argmax()]
    if inliers.sum() < MIN_INLIER_COUNT or np.ptp(x[inliers]) == 0:
        return None
    centered_x = x[inliers] - x[inliers].mean()
    slope = float(centered_x @ y[inliers] / (centered_x @ centered_x))
    return float(y[inliers].mean() - slope * x[inliers].mean()), slope


def _find_strongest_edges(
    image: NDArray[np.uint8], x: np.ndarray, y: np.ndarray, slope: float, search_radius_px: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the subpixel row of the strongest vertical gradient near each point of a line, and that gradient."""
    column_offsets = np.arange(-PROFILE_HALF_WIDTH_PX, PROFILE_HALF_WIDTH_PX + 1)
    row_offsets = np.arange(-search_radius_px, search_radius_px + 1)
    rows = y[:, None, None] + row_offsets[:, None] + slope * column_offsets - 0.5
    columns = np.broadcast_to(x[:, None, None] + column_offsets - 0.5, rows.shape)
    map_x, map_y = (axis.reshape(-1, len(column_offsets)).astype(np.float32) for axis in (columns, rows))
    strips = cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    profiles = cv2.reduce(strips, 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F).reshape(len(x), -1, 3)
    gradients = np.abs(profiles[:, 2:] - profiles[:, :-2]).mean(axis=2) / 2
    peak_indices = gradients[:, 1:-1].argmax(axis=1) + 1
    above, peak, below = (gradients[np.arange(len(x)), peak_indices + offset] for offset in (-1, 0, 1))
    parabola_vertex = (0.5 * (below - above) / np.maximum(2 * peak - above - below, 1e-6)).clip(-0.5, 0.5)
    return y + row_offsets[1:-1][peak_indices] + parabola_vertex, peak
