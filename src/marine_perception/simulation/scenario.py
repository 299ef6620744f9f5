"""The contents of a simulated world. Positions are meters east and north of its origin; times are from its start."""

from dataclasses import dataclass
from enum import Enum

from marine_perception.classes import BUOY, SHIP
from marine_perception.simulation.motion import Motion, WaveMotion


class TargetType(str, Enum):
    """The mesh types that the renderer can draw."""

    CARGO = "cargo"
    TANKER = "tanker"
    FERRY = "ferry"
    TRAWLER = "trawler"
    TUG = "tug"
    MOTORBOAT = "motorboat"
    SAILBOAT = "sailboat"
    BUOY = "buoy"


@dataclass(frozen=True)
class Transponder:
    """A vessel's AIS transponder. Its antenna is on the centerline, `antenna_aft_m` aft of the hull's center."""

    mmsi: int
    is_class_a: bool = True
    antenna_aft_m: float = 0.0


@dataclass(frozen=True)
class Target:
    """A vessel or a buoy. `seed` selects its colors and mesh details."""

    name: str
    target_type: TargetType
    length_m: float
    beam_m: float
    motion: Motion
    ais: Transponder | None = None
    seed: int = 0

    @property
    def is_buoy(self) -> bool:
        return self.target_type is TargetType.BUOY

    @property
    def label(self) -> str:
        """The object class that a detector should report."""
        return BUOY if self.is_buoy else SHIP


@dataclass(frozen=True)
class FogBank:
    """A circular fog patch with a Gaussian density profile."""

    east_m: float
    north_m: float
    radius_m: float
    visibility_m: float  # at the center


@dataclass(frozen=True)
class Shore:
    """Hills along an arc about the origin."""

    distance_m: float
    start_yaw_rad: float
    end_yaw_rad: float  # counterclockwise from `start_yaw_rad`
    height_m: float


@dataclass(frozen=True)
class Weather:
    """Illumination, atmosphere and sea state."""

    sun_yaw_rad: float = -0.6
    sun_elevation_rad: float = 0.6
    cloud_cover: float = 0.4  # 0 to 1
    roughness: float = 0.5  # 0 (calm) to 1 (rough)
    visibility_m: float = 40_000.0
    water_bgr: tuple[float, float, float] = (0.30, 0.21, 0.07)
    fog: FogBank | None = None


@dataclass(frozen=True)
class Scenario:
    """Own ship, the targets and the environment."""

    own_ship: Motion
    wave_motion: WaveMotion
    targets: tuple[Target, ...]
    weather: Weather = Weather()
    shore: Shore | None = None
    seed: int = 0
    origin_deg: tuple[float, float] = (59.30, 10.58)  # latitude and longitude, in the outer Oslofjord
    start_stamp: float = 1_750_000_000.0
