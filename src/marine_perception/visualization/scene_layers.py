"""Draw what lies under the objects: the water's edge, wakes and the ego mask."""

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.classes import SceneClass
from marine_perception.geometry.boxes import xywh_to_xyxy
from marine_perception.vision.results import FrameResult
from marine_perception.visualization.colors import CYAN, DARK_BLUE, DARK_GRAY, WHITE
from marine_perception.visualization.drawing import Drawer

_WAKE_OPACITY = 0.3
_EGO_MASK_OPACITY = 0.3
_MAX_CONTOUR_WIDTH_PX = 640  # wider scene masks are reduced to this before their contours are traced
_MIN_CONTOUR_POINT_COUNT = 7
_MIN_PERIMETER_FRACTION = 0.25  # of the mask's width; shorter contours are segmentation noise
_CONTOUR_TOLERANCE_PX = 1.1


def draw_scene_layers(drawer: Drawer, result: FrameResult) -> None:
    """Draw the water's edge, wakes and ego mask of `result`, scaled to the drawer's image."""
    image_size = np.array([drawer.width, drawer.height])
    source_scale = image_size / (result.width, result.height)
    if result.scene is not None:
        edges = _trace_water_edge(result.scene, result)
        drawer.draw_lines([edge * image_size for edge in edges], CYAN)
    for wake in result.wakes or ():
        polygons = [polygon * source_scale for polygon in wake.polygons]
        drawer.fill_polygons(polygons, CYAN, _WAKE_OPACITY)
        drawer.draw_lines(polygons, WHITE, closed=True)
    ego_polygons = [polygon * source_scale for polygon in result.ego_mask]
    drawer.fill_polygons(ego_polygons, DARK_BLUE, _EGO_MASK_OPACITY)
    drawer.draw_lines(ego_polygons, DARK_GRAY, closed=True)


def _trace_water_edge(scene: NDArray[np.uint8], result: FrameResult) -> list[NDArray]:
    """Return the water's boundary as polylines [points, 2], in fractions of the frame's size.

    Boundaries with vessels, buoys, own ship and the frame's border are left out, as are those in a confirmed box.
    """
    if scene.shape[1] > _MAX_CONTOUR_WIDTH_PX:
        reduced_height = max(_MAX_CONTOUR_WIDTH_PX * scene.shape[0] // scene.shape[1], 1)
        reduced = cv2.resize(scene, (_MAX_CONTOUR_WIDTH_PX, reduced_height), interpolation=cv2.INTER_NEAREST)
        scene = np.asarray(reduced, np.uint8)
    scene_size = np.array([scene.shape[1], scene.shape[0]])
    water = np.equal(scene, np.uint8(SceneClass.WATER)).view(np.uint8)
    excluded = cv2.inRange(scene, np.array(SceneClass.SHIP), np.array(SceneClass.BUOY))
    source_scale = scene_size / (result.width, result.height)
    confirmed_boxes = xywh_to_xyxy([detection.box for detection in result.detections or () if detection.track_id])
    for left, top, right, bottom in (confirmed_boxes * np.tile(source_scale, 2)).astype(int).tolist():
        cv2.rectangle(excluded, (left, top), (right, bottom), 255, cv2.FILLED)
    if result.ego_mask:
        ego_points = [np.rint(polygon * source_scale).astype(np.int32) for polygon in result.ego_mask]
        cv2.fillPoly(excluded, ego_points, 255)
        cv2.polylines(excluded, ego_points, True, 255, 3)
    excluded = cv2.dilate(excluded, np.ones((3, 3), np.uint8))
    excluded[[0, -1]] = 255
    excluded[:, [0, -1]] = 255

    edges = []
    for contour in cv2.findContours(water, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        points = np.asarray(contour[:, 0], np.int32)
        if len(points) < _MIN_PERIMETER_FRACTION * scene.shape[1]:
            continue
        is_drawn = excluded[points[:, 1], points[:, 0]] == 0
        segments = np.split(points, np.flatnonzero(np.diff(is_drawn)) + 1)
        first_drawn_index = 0 if is_drawn[0] else 1
        for segment in segments[first_drawn_index::2]:
            if len(segment) >= _MIN_CONTOUR_POINT_COUNT:
                simplified = cv2.approxPolyDP(segment, _CONTOUR_TOLERANCE_PX, False)[:, 0]
                edges.append(np.add(simplified, (0.5, 0)) / scene_size)
    return edges
