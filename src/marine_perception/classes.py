"""The object and scene classes that labels, networks and results have in common."""

from enum import IntEnum

SHIP = "ship"
BUOY = "buoy"
WAKE = "wake"


class SceneClass(IntEnum):
    """Pixel values of a scene mask."""

    SKY = 0
    WATER = 1
    SHIP = 2
    BUOY = 3
    DOCK = 4
    OBSTACLE = 5


SCENE_CLASSES = tuple(member.name.lower() for member in SceneClass)
UNLABELED = 255
