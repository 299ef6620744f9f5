"""The built-in encounter scenario, and random targets."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marine_perception.simulation.motion import Maneuver, Motion, WaveMotion
from marine_perception.simulation.scenario import FogBank, Scenario, Shore, Target, TargetType, Transponder, Weather


class _TargetLimits(NamedTuple):
    min_length_m: float
    max_length_m: float
    length_beam_ratio: float
    max_speed_mps: float


_TARGET_LIMITS = {
    TargetType.CARGO: _TargetLimits(90, 220, 6.5, 9),
    TargetType.TANKER: _TargetLimits(80, 200, 6.0, 7),
    TargetType.FERRY: _TargetLimits(28, 110, 4.5, 10),
    TargetType.TRAWLER: _TargetLimits(12, 35, 3.4, 5),
    TargetType.TUG: _TargetLimits(16, 32, 3.0, 6),
    TargetType.MOTORBOAT: _TargetLimits(5, 15, 3.0, 12),
    TargetType.SAILBOAT: _TargetLimits(7, 14, 3.1, 3.5),
    TargetType.BUOY: _TargetLimits(0.9, 2.8, 1.0, 0),
}
_VESSEL_TYPE_NAMES = [target_type.value for target_type in TargetType if target_type is not TargetType.BUOY]
_OWN_SPEED_MPS = 5.0
_OWN_YAW_RAD = math.radians(60)  # heading 030; at 000 or 045, swapped axes would go undetected
_FIRST_MMSI = 257_990_000
_MIN_CLASS_A_LENGTH_M = 20
_MOVING_PROBABILITY = 0.7
_TURNING_PROBABILITY = 0.4


def create_encounter_scenario(
    seed: int = 0, vessel_count: int = 4, has_fog: bool = True, visibility_m: float = 40_000.0
) -> Scenario:
    """Create the demo's scenario.

    A ferry crosses from starboard inside the alarm's CPA limit, a motorboat without AIS turns ahead of own ship, a
    trawler decelerates, a cargo ship crosses far ahead, and a buoy passes to starboard.

    Args:
        seed: varies the sea, the sky, the colors and, by up to 2%, the ranges.
        vessel_count: the first four vessels are those above; the rest are random traffic.
        has_fog: adds a fog bank on the port bow.
        visibility_m: visibility outside the fog bank.
    """
    rng = np.random.default_rng(seed)

    def create_relative_motion(
        forward_m: float, left_m: float, relative_yaw_deg: float = 0, speed_mps: float = 0, *maneuvers: Maneuver
    ) -> Motion:
        position = complex(forward_m, left_m) * np.exp(1j * _OWN_YAW_RAD) * rng.uniform(0.98, 1.02)
        return Motion(position.real, position.imag, _OWN_YAW_RAD + math.radians(relative_yaw_deg), speed_mps, maneuvers)

    ferry_motion = create_relative_motion(420, -190, 110, 3.5)
    motorboat_motion = create_relative_motion(80, -36, 48, 8.0, Maneuver(6, 13, turn_rate_radps=math.radians(-6)))
    trawler_motion = create_relative_motion(500, 150, 35, 4.0, Maneuver(8, 20, acceleration_mps2=-0.12))
    cargo_motion = create_relative_motion(1700, 250, -100, 7)
    ferry_ais = Transponder(_FIRST_MMSI + 1, antenna_aft_m=-8)
    cargo_ais = Transponder(_FIRST_MMSI + 3, antenna_aft_m=55)
    vessels = [
        Target("NORDLYS", TargetType.FERRY, 48, 10.5, ferry_motion, ferry_ais, seed + 1),
        Target("motor boat", TargetType.MOTORBOAT, 10, 3.3, motorboat_motion, None, seed + 5),
        Target("HAVORN", TargetType.TRAWLER, 24, 7, trawler_motion, Transponder(_FIRST_MMSI + 2), seed + 3),
        Target("BALTIC TRADER", TargetType.CARGO, 150, 23, cargo_motion, cargo_ais, seed + 4),
    ][:vessel_count]
    for index in range(len(vessels), vessel_count):
        azimuth_rad = _OWN_YAW_RAD + rng.uniform(-1.2, 1.2)
        range_m = rng.uniform(500, 3500)
        vessel = create_random_target(rng, TargetType(rng.choice(_VESSEL_TYPE_NAMES)), azimuth_rad, range_m)
        ais = Transponder(_FIRST_MMSI + index, is_class_a=vessel.length_m > _MIN_CLASS_A_LENGTH_M)
        vessels.append(replace(vessel, name=f"{vessel.target_type.name} {index}", ais=ais))
    buoy = Target("buoy", TargetType.BUOY, 2.2, 2.2, create_relative_motion(200, -22), None, seed + 6)
    fog_center = create_relative_motion(1300, 680)
    fog = FogBank(fog_center.east_m, fog_center.north_m, radius_m=180, visibility_m=120)
    return Scenario(
        own_ship=Motion(0, 0, _OWN_YAW_RAD, _OWN_SPEED_MPS),
        wave_motion=WaveMotion(math.radians(4), math.radians(1.5), 0.12, seed),
        targets=(*vessels, buoy),
        weather=Weather(sun_yaw_rad=_OWN_YAW_RAD - 2.3, visibility_m=visibility_m, fog=fog if has_fog else None),
        shore=Shore(4500, _OWN_YAW_RAD - 1.5, _OWN_YAW_RAD - 0.22, height_m=300),
        seed=seed,
    )


def create_random_target(
    rng: np.random.Generator, target_type: TargetType, azimuth_rad: float, range_m: float
) -> Target:
    """Create a target without AIS, at `azimuth_rad` (counterclockwise from east) and `range_m` from the origin.

    Its size, course and speed are random within the limits of `target_type`. It may be stationary, or turn after 30 s.
    """
    limits = _TARGET_LIMITS[target_type]
    length_m = rng.uniform(limits.min_length_m, limits.max_length_m)
    speed_mps = limits.max_speed_mps * rng.uniform(0.4, 1)
    if rng.random() >= _MOVING_PROBABILITY:
        speed_mps = 0.0
    turn_rate_radps = rng.uniform(-0.2, 0.2) * speed_mps / length_m
    if rng.random() >= _TURNING_PROBABILITY:
        turn_rate_radps = 0.0
    east_m = range_m * math.cos(azimuth_rad)
    north_m = range_m * math.sin(azimuth_rad)
    motion = Motion(east_m, north_m, rng.uniform(0, math.tau), speed_mps, (Maneuver(30, 40, turn_rate_radps),))
    beam_m = length_m / limits.length_beam_ratio
    return Target(target_type.value, target_type, length_m, beam_m, motion, None, int(rng.integers(2**31)))
