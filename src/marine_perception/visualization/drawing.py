"""Drawing primitives. Coordinates are pixels, with (0, 0) at the top-left corner of the image."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from marine_perception.visualization.colors import DARK_BLUE, Color
from marine_perception.visualization.text_rendering import blend_color, render_text_mask

FONT_SIZE_PX = 14  # at scale 1
_REFERENCE_AREA_PX2 = 1280 * 720  # an image of this area has scale 1
_MIN_SCALE = 0.85  # smaller text is not legible
_SUBPIXEL_BITS = 3


class Drawer:
    """Draw on a BGR image in place. Line widths and text sizes follow the image's size, by the factor `scale`."""

    def __init__(self, image: NDArray[np.uint8]) -> None:
        self.image = image
        self.height, self.width = image.shape[:2]
        self.scale = max(math.sqrt(self.width * self.height / _REFERENCE_AREA_PX2), _MIN_SCALE)
        self.line_width_px = round(self.scale)

    def get_font_size_px(self, relative_size: float = 1.0) -> int:
        """Return the font size that is `relative_size` times that of a label."""
        return round(FONT_SIZE_PX * self.scale * relative_size)

    def draw_lines(self, lines: Sequence[ArrayLike], color: Color, closed: bool = False, bold: bool = False) -> None:
        """Draw polylines, each [points, 2]."""
        thickness = 2 * self.line_width_px if bold else self.line_width_px
        points = [_to_fixed_point(line) for line in lines]
        cv2.polylines(self.image, points, closed, color, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)

    def draw_box(self, box: Sequence[float], color: Color, bold: bool = False) -> None:
        """Draw around `box` (left, top, right, bottom), with a dark inner edge that shows against a white hull."""
        left, top, right, bottom = (round(value) for value in box)
        edge_width = self.line_width_px
        color_width = (3 if bold else 2) * self.line_width_px
        for offset in range(edge_width + color_width):
            corners = (left - offset, top - offset), (right - 1 + offset, bottom - 1 + offset)
            cv2.rectangle(self.image, *corners, DARK_BLUE if offset < edge_width else color)

    def draw_translucent_box(self, box: Sequence[float], color: Color, opacity: float) -> None:
        """Draw a thin `box` (left, top, right, bottom) with `opacity` from 0 to 1."""
        left, top, right, bottom = (round(value) for value in box)
        region = self._get_region(left, top, right, bottom)
        if region.size:
            layer = region.copy()
            cv2.rectangle(layer, (0, 0), (region.shape[1] - 1, region.shape[0] - 1), color, self.line_width_px)
            cv2.addWeighted(layer, opacity, region, 1 - opacity, 0, dst=region)

    def draw_circle(self, center: ArrayLike, radius_px: float, color: Color, filled: bool = False) -> None:
        """Draw a circle around `center` [2]."""
        thickness = cv2.FILLED if filled else self.line_width_px
        radius = int(radius_px * 2**_SUBPIXEL_BITS)
        cv2.circle(self.image, _to_fixed_point(center).tolist(), radius, color, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)

    def fill_rectangle(self, rectangle: Sequence[float], color: Color) -> None:
        """Fill `rectangle` (left, top, right, bottom)."""
        left, top, right, bottom = (round(value) for value in rectangle)
        if left < right and top < bottom:
            cv2.rectangle(self.image, (left, top), (right - 1, bottom - 1), color, cv2.FILLED)

    def fill_polygons(self, polygons: Sequence[ArrayLike], color: Color, opacity: float) -> None:
        """Fill polygons, each [points, 2], together by the even-odd rule, with `opacity` from 0 to 1."""
        if not polygons:
            return
        points = [_to_fixed_point(polygon) for polygon in polygons]
        vertices = np.concatenate(points) >> _SUBPIXEL_BITS
        left, top = vertices.min(axis=0).clip(0)
        right, bottom = vertices.max(axis=0) + 2
        region = self._get_region(left, top, right, bottom)
        if region.size:
            layer = region.copy()
            offset = np.array([left, top], np.int32) << _SUBPIXEL_BITS
            cv2.fillPoly(layer, [polygon - offset for polygon in points], color, cv2.LINE_8, _SUBPIXEL_BITS)
            cv2.addWeighted(layer, opacity, region, 1 - opacity, 0, dst=region)

    def draw_image(self, image: NDArray[np.uint8], left: int, top: int, opacity: float = 1.0) -> None:
        """Draw a BGR `image` with its top-left corner at (`left`, `top`), and `opacity` from 0 to 1."""
        region, visible_part = self._clip_to_image(image, left, top)
        if region.size:
            cv2.addWeighted(visible_part, opacity, region, 1 - opacity, 0, dst=region)

    def draw_text(
        self, text: str, x: float, top: float, color: Color, relative_size: float = 1.0, centered: bool = False
    ) -> None:
        """Draw one line of `text` that starts at column `x`, or is `centered` on it."""
        mask = render_text_mask(text, self.get_font_size_px(relative_size))
        left = max(x - mask.shape[1] / 2, 0) if centered else x
        region, visible_part = self._clip_to_image(mask, round(left), round(top))
        if region.size:
            blend_color(region, visible_part, color)

    def _get_region(self, left: int, top: int, right: int, bottom: int) -> NDArray[np.uint8]:
        return self.image[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]

    def _clip_to_image(self, patch: NDArray, left: int, top: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Return the region of the image that `patch` covers at (`left`, `top`), and the part of `patch` inside it."""
        region = self._get_region(left, top, left + patch.shape[1], top + patch.shape[0])
        return region, patch[max(-top, 0) :, max(-left, 0) :][: region.shape[0], : region.shape[1]]


def _to_fixed_point(points: ArrayLike) -> NDArray[np.int32]:
    """Convert to OpenCV's subpixel coordinates, whose origin is the center of the first pixel."""
    return np.rint((np.asarray(points) - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
