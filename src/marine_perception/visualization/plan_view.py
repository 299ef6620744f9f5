"""A small head-up plot of the tracks around own ship, and of the cameras' coverage."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from marine_perception.fusion.results import Picture, Sector, Sight, Track
from marine_perception.visualization.colors import (
    AMBER,
    CATEGORY_COLORS,
    CYAN,
    DARK_BLUE,
    DARK_GRAY,
    GRAY,
    WHITE,
    get_category,
)
from marine_perception.visualization.drawing import Drawer
from marine_perception.visualization.formatting import format_distance
from marine_perception.visualization.label_slots import Rectangle

_RANGE_SCALES_M = (100, 250, 500, 1000, 2000, 4000, 8000, 16_000)
_DEFAULT_RANGE_M = 500  # while no track has a range
_FITTED_TRACK_COUNT = 3  # the range scale holds this many of the nearest tracks, and every alarm
_ZOOM_IN_DELAY_S = 5.0
_VECTOR_DURATION_S = 30.0
_MAX_VECTOR_LENGTH = 0.4  # of the radius
_BEARING_DASHES = ((0.7, 0.76), (0.82, 0.88), (0.94, 1.0))  # fractions of the radius
_CAPTION_OFFSET = 0.72  # of the radius, below the center
_CAPTION_TEXT_SIZE = 0.9  # relative to a label's
_BACKGROUND_OPACITY = 0.85
_COVERAGE_OPACITY = 0.2
_ARC_POINT_COUNT = 12

# Lengths in pixels at scale 1.
_RADIUS_PX = 96
_MARGIN_PX = 12
_TRACK_RADIUS_PX = 3.2
_OWN_SHIP_OUTLINE_PX = np.array([(0, -7), (4, 5), (-4, 5)])


class PlanView:
    """Draw the plot in the bottom right corner of consecutive frames, with a steady range scale."""

    def __init__(self) -> None:
        self._range_m = _RANGE_SCALES_M[0]
        self._range_stamp = -math.inf  # when the range scale was last needed in full

    def draw(self, drawer: Drawer, fusion_result: Picture) -> list[Rectangle]:
        """Draw the plot and return the rectangle that it takes. Without a heading or any coverage, draw nothing."""
        has_coverage = any(sector.sight is not Sight.BLIND for sector in fusion_result.coverage)
        if fusion_result.own_ship.heading_deg is None and not has_coverage:
            return []
        self._update_range_scale(fusion_result.tracks, fusion_result.stamp)
        radius_px = _RADIUS_PX * drawer.scale
        center = np.array([drawer.width, drawer.height]) - radius_px - _MARGIN_PX * drawer.scale

        rim = center + radius_px * _compute_directions(np.arange(0, 360, 5))
        drawer.fill_polygons([rim], DARK_BLUE, _BACKGROUND_OPACITY)
        self._draw_coverage(drawer, fusion_result.coverage, center, radius_px)
        drawer.draw_circle(center, radius_px, GRAY)
        drawer.draw_circle(center, radius_px / 2, DARK_GRAY)
        caption_top = center[1] + _CAPTION_OFFSET * radius_px
        drawer.draw_text(
            format_distance(self._range_m), center[0], caption_top, GRAY, _CAPTION_TEXT_SIZE, centered=True
        )
        drawer.draw_lines([center + drawer.scale * _OWN_SHIP_OUTLINE_PX], WHITE, closed=True)
        for track in sorted(fusion_result.tracks, key=lambda track: track.alarm):
            self._draw_track(drawer, track, fusion_result.own_ship.heading_deg, center, radius_px)
        left, top = (center - radius_px).tolist()
        return [(left, top, drawer.width, drawer.height)]

    def _update_range_scale(self, tracks: Sequence[Track], stamp: float) -> None:
        nearest_m = sorted(track.range_m for track in tracks if track.range_m is not None)[:_FITTED_TRACK_COUNT]
        required_m = max(
            [*nearest_m, *(track.range_m or 0 for track in tracks if track.alarm)], default=_DEFAULT_RANGE_M
        )
        range_m = next((scale_m for scale_m in _RANGE_SCALES_M if scale_m >= required_m), _RANGE_SCALES_M[-1])
        if range_m >= self._range_m or abs(stamp - self._range_stamp) > _ZOOM_IN_DELAY_S:
            self._range_m = range_m
            self._range_stamp = stamp

    def _draw_coverage(self, drawer: Drawer, coverage: Sequence[Sector], center: NDArray, radius_px: float) -> None:
        for sight, color in ((Sight.CLEAR, CYAN), (Sight.DEGRADED, AMBER)):
            wedges = []
            for sector in coverage:
                if sector.sight is sight:
                    directions = _compute_directions(np.linspace(sector.start_deg, sector.end_deg, _ARC_POINT_COUNT))
                    arc = directions * radius_px * min(sector.range_m / self._range_m, 1)
                    wedges.append(center + np.vstack([arc, (0, 0)]))
            drawer.fill_polygons(wedges, color, _COVERAGE_OPACITY)

    def _draw_track(
        self, drawer: Drawer, track: Track, heading_deg: float | None, center: NDArray, radius_px: float
    ) -> None:
        """Draw a dot with a velocity vector, a ring on the rim if out of range, or dashes for a bearing only."""
        if track.relative_bearing_deg is None:
            return
        color = CATEGORY_COLORS[get_category(track.label, track)]
        rim_offset = radius_px * _compute_directions(track.relative_bearing_deg)
        dot_radius_px = _TRACK_RADIUS_PX * drawer.scale
        if track.range_m is None:
            drawer.draw_lines([center + np.outer(dash, rim_offset) for dash in _BEARING_DASHES], color)
        elif track.range_m > self._range_m:
            drawer.draw_circle(center + rim_offset, dot_radius_px, color)
        else:
            position = center + rim_offset * track.range_m / self._range_m
            drawer.draw_circle(position, dot_radius_px, color, filled=True)
            if track.speed_mps is not None and track.course_deg is not None and heading_deg is not None:
                length_px = radius_px * min(track.speed_mps * _VECTOR_DURATION_S / self._range_m, _MAX_VECTOR_LENGTH)
                vector = length_px * _compute_directions(track.course_deg - heading_deg)
                drawer.draw_lines([(position, position + vector)], color)


def _compute_directions(relative_bearings_deg: ArrayLike) -> NDArray:
    """Return the unit vectors [..., 2] in the image for bearings clockwise from the bow, which points up."""
    angles_rad = np.radians(relative_bearings_deg)
    return np.stack([np.sin(angles_rad), -np.cos(angles_rad)], axis=-1)
