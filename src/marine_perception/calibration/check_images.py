"""Images for the visual verification of a calibration."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.calibration.observations import AisShip, CalibrationData, Observation
from marine_perception.calibration.solver import Calibration, compute_mount_angles_rad
from marine_perception.calibration.yaw_fit import predict_silhouette
from marine_perception.geometry.camera import PosedCamera
from marine_perception.visualization.colors import DARK_BLUE, GREEN, RED, WHITE
from marine_perception.visualization.drawing import Drawer

# Sizes are pixels at a drawing scale of 1.
_BRACKET_HEIGHT_PX = 12
_LABEL_OFFSET_PX = 3
_TITLE_BAR_HEIGHT_PX = 30
_TITLE_X_PX = 10
_TITLE_Y_PX = 4
_TITLE_FONT_SCALE = 1.25
_MASK_THRESHOLD = 127


def draw_comparison(
    image: NDArray, observation: Observation, data: CalibrationData, calibration: Calibration
) -> NDArray:
    """Draw the predicted horizon and AIS ships on the undistorted BGR `image` [H, W, 3] of `observation`.

    Returns an image [2H, W, 3]: the initial mount of `data` at the top, and `calibration` at the bottom.
    """
    frame_data = replace(data, observations=(observation,))
    width = image.shape[1]
    panels = []
    for title, color, angles_rad, time_offset_s in (
        ("Before", RED, compute_mount_angles_rad(data.mount), 0.0),
        ("After", GREEN, calibration.angles_rad, calibration.time_offset_s),
    ):
        drawer = Drawer(image.copy())
        (camera,) = frame_data.build_posed_cameras(angles_rad, time_offset_s)
        if horizon := camera.predict_horizon():
            drawer.draw_lines([[(0, horizon[0]), (width, horizon[1])]], color)
        for ship in observation.ships:
            _draw_ship_bracket(drawer, ship, camera, time_offset_s, color)
        drawer.fill_rectangle((0, 0, width, _TITLE_BAR_HEIGHT_PX * drawer.scale), DARK_BLUE)
        text = f"{title}: predicted horizon and AIS ships"
        drawer.draw_text(text, _TITLE_X_PX * drawer.scale, _TITLE_Y_PX * drawer.scale, color, _TITLE_FONT_SCALE)
        panels.append(drawer.image)
    return np.vstack(panels)


def draw_mask_preview(image: NDArray, mask: NDArray) -> NDArray:
    """Return a copy of the BGR `image` [H, W, 3], tinted red where `mask` (0 or 255, of any size) is set."""
    is_masked = cv2.resize(mask, image.shape[1::-1]) > _MASK_THRESHOLD
    preview = image.copy()
    preview[is_masked] = preview[is_masked] // 2 + np.array(RED, np.uint8) // 2
    return preview


def _draw_ship_bracket(
    drawer: Drawer, ship: AisShip, camera: PosedCamera, time_offset_s: float, color: tuple[int, int, int]
) -> None:
    """Draw a bracket under the predicted waterline of `ship`, labeled with its MMSI."""
    azimuth_rad, width_rad, range_m = predict_silhouette(ship, camera, time_offset_s)
    endpoints_m = [
        (*camera.position_m[:2] + range_m * np.array([math.cos(edge_rad), math.sin(edge_rad)]), 0)
        for edge_rad in (azimuth_rad + width_rad / 2, azimuth_rad - width_rad / 2)
    ]
    top_px = camera.project(endpoints_m)
    if not (np.abs(top_px) < 2 * camera.intrinsics.width).all():  # behind the camera, or far outside the image
        return
    bottom_px = top_px + np.array([0, _BRACKET_HEIGHT_PX * drawer.scale])
    drawer.draw_lines([[top_px[0], *bottom_px, top_px[1]]], color, bold=True)
    drawer.draw_text(str(ship.mmsi), bottom_px[0, 0], bottom_px[:, 1].max() + _LABEL_OFFSET_PX * drawer.scale, WHITE)
