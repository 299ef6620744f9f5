"""The overlay's colors, as blue, green and red from 0 to 255."""

from marine_perception.classes import BUOY
from marine_perception.fusion.results import Track

Color = tuple[int, int, int]

WHITE = (255, 255, 255)
LIGHT_GRAY = (225, 218, 210)
GRAY = (175, 165, 155)
DARK_GRAY = (100, 90, 80)
DARK_BLUE = (38, 26, 16)
DARK_RED = (30, 28, 165)
RED = (70, 70, 255)
AMBER = (40, 190, 255)
GREEN = (130, 235, 110)
CYAN = (255, 225, 90)
MAGENTA = (255, 130, 235)

# The keys are also CSS class names in the report.
CATEGORY_COLORS = {"alarm": RED, "buoy": MAGENTA, "ais": GREEN, "other": AMBER}


def get_category(class_label: str, track: Track | None) -> str:
    """Return the key in CATEGORY_COLORS for an object of class `class_label`, with its fused `track` if it has one."""
    if track and track.alarm:
        return "alarm"
    if class_label == BUOY:
        return "buoy"
    return "ais" if track and track.mmsi else "other"
