"""The results of vision for one frame. Coordinates are source pixels: x right, y down, (0, 0) the top-left corner."""

from dataclasses import dataclass, field
from enum import Enum

import numpy as np
from numpy.typing import NDArray

Box = tuple[float, float, float, float]  # x, y, width, height
Polygon = NDArray[np.float32]  # [points, 2]
Horizon = tuple[float, float]  # its row at the left and at the right edge of the frame


class VisibilityCondition(str, Enum):
    """How well the camera sees."""

    CLEAR = "clear"
    HAZY = "hazy"
    GLARE = "glare"
    DARK = "dark"
    BLINDED = "blinded"  # black, white or covered
    FROZEN = "frozen"


@dataclass(frozen=True)
class Visibility:
    """The visibility classification of a frame."""

    condition: VisibilityCondition
    haze: float  # 0 clear to 1 opaque
    dehazed: bool = False


@dataclass(frozen=True)
class Detection:
    """A ship or a buoy, with its hull polygons if it was segmented."""

    label: str
    score: float
    box: Box
    polygons: tuple[Polygon, ...] = ()
    track_id: int | None = None  # from 1, for each camera; None until the image tracker confirms it, and in a still
    time_to_contact_s: float | None = None  # from box growth; None unless a confirmed, untruncated box grows
    relative_bearing_deg: float | None = None  # clockwise from the bow, in [0, 360); Pipeline sets it given intrinsics


@dataclass(frozen=True)
class WakeCues:
    """A wake relative to its hull, in pixels in the image or in meters on the water. None means undefined."""

    length: float
    area: float
    centroid_offset: float | None
    axis_deviation_rad: float | None  # from the wake's axis to the hull's, counterclockwise seen from above


@dataclass(frozen=True)
class Wake:
    """A wake, and the detection that causes it."""

    score: float
    polygons: tuple[Polygon, ...]
    ship: int | None  # index into the frame's detections
    cues: WakeCues  # in the image


@dataclass(frozen=True)
class FrameResult:
    """The results for one frame. None means that the stage did not run; an empty tuple, that it found nothing."""

    stamp: float  # capture time, s
    width: int
    height: int
    visibility: Visibility | None = None
    detections: tuple[Detection, ...] | None = None
    wakes: tuple[Wake, ...] | None = None
    scene: NDArray[np.uint8] | None = None  # SceneClass values; covers the whole frame, usually at a lower resolution
    horizon: Horizon | None = None  # the visible line between sea and sky, where there is one
    search_scale: float = 1.0  # detector input pixels per source pixel, along the horizon
    ego_mask: tuple[Polygon, ...] = ()  # own ship's outlines and their holes; fill them together by the even-odd rule
    # [N, 2, 2] points of the distant background: x and y in the previous frame, then in this one. Empty if unmeasured.
    background_flow: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 2, 2), np.float32), compare=False)
