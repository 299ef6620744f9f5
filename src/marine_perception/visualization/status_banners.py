"""Draw a camera's warning, alarms that have no label, and the setup hint."""

from collections.abc import Sequence

from marine_perception.visualization.camera_status import CameraStatus, Severity
from marine_perception.visualization.colors import AMBER, DARK_BLUE, LIGHT_GRAY, RED, WHITE, Color
from marine_perception.visualization.drawing import Drawer
from marine_perception.visualization.label_slots import Rectangle
from marine_perception.visualization.text_rendering import render_text_panel

# Lengths in pixels at scale 1.
_BORDER_WIDTH_PX = 5
_BANNER_HEIGHT_PX = 28
_BANNER_TEXT_TOP_PX = 3
_HINT_MARGIN_PX = 7

_BANNER_TEXT_SIZE = 1.25  # relative to a label's
_HINT_TEXT_SIZE = 0.93
_HINT_OPACITY = 0.7
_MAX_NAMED_ALARM_COUNT = 2


def draw_status(drawer: Drawer, status: CameraStatus, unlabeled_alarms: Sequence[str]) -> list[Rectangle]:
    """Draw `status`, and a banner that names the `unlabeled_alarms`. Return the rectangles that their text takes.

    Every warning frames the whole image, so that it cannot pass for a clear view. A blind camera is also crossed out.
    """
    banners: list[tuple[str, Color]] = []
    if status.severity:
        color = AMBER if status.severity is Severity.DEGRADED else RED
        banners.append((status.warning, color))
        _draw_border(drawer, color)
    if status.severity is Severity.BLIND:
        diagonals = [[(0, 0), (drawer.width, drawer.height)], [(drawer.width, 0), (0, drawer.height)]]
        drawer.draw_lines(diagonals, RED, bold=True)
    if unlabeled_alarms:
        names = ", ".join(unlabeled_alarms[:_MAX_NAMED_ALARM_COUNT])
        unnamed_count = len(unlabeled_alarms) - _MAX_NAMED_ALARM_COUNT
        suffix = f" and {unnamed_count} more" if unnamed_count > 0 else ""
        banners.append((f"CPA ALARM, not in sight: {names}{suffix}", RED))

    rectangles = [_draw_banner(drawer, text, color, row) for row, (text, color) in enumerate(banners)]
    if status.hint:
        rectangles.append(_draw_hint(drawer, status.hint))
    return rectangles


def _draw_border(drawer: Drawer, color: Color) -> None:
    thickness = _BORDER_WIDTH_PX * drawer.scale
    drawer.fill_rectangle((0, 0, thickness, drawer.height), color)
    drawer.fill_rectangle((drawer.width - thickness, 0, drawer.width, drawer.height), color)
    drawer.fill_rectangle((0, drawer.height - thickness, drawer.width, drawer.height), color)


def _draw_banner(drawer: Drawer, text: str, color: Color, row: int) -> Rectangle:
    height = _BANNER_HEIGHT_PX * drawer.scale
    rectangle = 0, row * height, drawer.width, (row + 1) * height
    drawer.fill_rectangle(rectangle, color)
    text_top = rectangle[1] + _BANNER_TEXT_TOP_PX * drawer.scale
    text_color = WHITE if color == RED else DARK_BLUE
    drawer.draw_text(text, drawer.width / 2, text_top, text_color, _BANNER_TEXT_SIZE, centered=True)
    return rectangle


def _draw_hint(drawer: Drawer, text: str) -> Rectangle:
    panel = render_text_panel(((text, LIGHT_GRAY),), DARK_BLUE, drawer.get_font_size_px(_HINT_TEXT_SIZE))
    left = round(_HINT_MARGIN_PX * drawer.scale)
    top = drawer.height - left - panel.shape[0]
    drawer.draw_image(panel, left, top, _HINT_OPACITY)
    return left, top, left + panel.shape[1], top + panel.shape[0]
