"""The AIVDM sentences of simulated vessels, at the reporting rates of ITU-R M.1371."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from pyais.encode import encode_dict

from marine_perception.geometry.geodesy import LocalProjection
from marine_perception.navigation.reports import KNOT_MPS
from marine_perception.simulation.scenario import Scenario, Target, TargetType, Transponder

STATIC_INTERVAL_S = 360.0

_SHIP_TYPE_CODES = {
    TargetType.CARGO: 70,
    TargetType.TANKER: 80,
    TargetType.FERRY: 60,
    TargetType.TRAWLER: 30,
    TargetType.TUG: 52,
    TargetType.MOTORBOAT: 37,
    TargetType.SAILBOAT: 36,
}
_HEADING_NOT_AVAILABLE = 511
_POSITION_SIGMA_M = 1.5
_SPEED_SIGMA_KN = 0.05
_COURSE_SIGMA_DEG = 0.4
_FIRST_REPORT_RANGE_S = (0.1, 2.0)  # early, so that a short bag contains every vessel

TimedSentence = tuple[float, str]  # seconds from the start of the scenario, and the sentence


def get_reporting_interval_s(is_class_a: bool, speed_kn: float, is_turning: bool) -> float:
    """Return the interval between position reports of a vessel that is neither anchored nor moored."""
    if not is_class_a:
        return 30.0 if speed_kn > 2 else 180.0
    if speed_kn > 23:
        return 2.0
    if speed_kn > 14:
        return 2.0 if is_turning else 6.0
    return 10 / 3 if is_turning else 10.0


def generate_position_sentences(scenario: Scenario, target: Target, ais: Transponder) -> Iterator[TimedSentence]:
    """Generate the position reports of `target` (message 1 or 18) indefinitely."""
    rng = np.random.default_rng([scenario.seed, ais.mmsi])
    projection = LocalProjection(*scenario.origin_deg)
    time_s = rng.uniform(*_FIRST_REPORT_RANGE_S)
    for report_index in count():
        state = target.motion.compute_state(time_s)
        noisy_center = complex(*(state.position_m + rng.normal(0, _POSITION_SIGMA_M, 2)))
        antenna = noisy_center - ais.antenna_aft_m * np.exp(1j * state.yaw_rad)
        latitude_deg, longitude_deg, local_rotation_scale = projection.to_geodetic_with_scale(antenna)
        speed_kn = float(state.speed_mps) / KNOT_MPS
        course_deg = float(state.course_deg + np.angle(local_rotation_scale, deg=True))
        fields = {
            "type": 1 if ais.is_class_a else 18,
            "lat": float(latitude_deg),
            "lon": float(longitude_deg),
            "accuracy": True,
            "speed": round(abs(speed_kn + rng.normal(0, _SPEED_SIGMA_KN)), 1),
            "course": round(course_deg + rng.normal(0, _COURSE_SIGMA_DEG), 1) % 360,
            "heading": round(course_deg) % 360 if ais.is_class_a else _HEADING_NOT_AVAILABLE,
            "second": int(scenario.start_stamp + time_s) % 60,
        }
        if ais.is_class_a:
            fields |= {"status": 0, "turn": -60 * math.degrees(state.turn_rate_radps)}  # deg/min, to starboard
        yield from _encode_sentences(time_s, ais, fields, channel="AB"[report_index % 2])
        time_s += get_reporting_interval_s(ais.is_class_a, speed_kn, is_turning=bool(state.turn_rate_radps))


def generate_static_sentences(scenario: Scenario, target: Target, ais: Transponder) -> Iterator[TimedSentence]:
    """Generate the name, type and dimensions of `target` (message 5 or 24) every STATIC_INTERVAL_S, indefinitely."""
    to_stern_m = round(target.length_m / 2 - ais.antenna_aft_m)
    to_port_m = round(target.beam_m / 2)
    name_fields = {"shipname": target.name.upper()}
    vessel_fields = {
        "ship_type": _SHIP_TYPE_CODES[target.target_type],
        "callsign": f"SIM{ais.mmsi % 1000}",
        "to_bow": round(target.length_m) - to_stern_m,
        "to_stern": to_stern_m,
        "to_port": to_port_m,
        "to_starboard": round(target.beam_m) - to_port_m,
    }
    if ais.is_class_a:
        messages = [{"type": 5, **name_fields, **vessel_fields}]
    else:
        messages = [{"type": 24, "partno": 0, **name_fields}, {"type": 24, "partno": 1, **vessel_fields}]
    first_time_s = np.random.default_rng([scenario.seed, ais.mmsi, 5]).uniform(*_FIRST_REPORT_RANGE_S)
    for time_s in count(first_time_s, STATIC_INTERVAL_S):
        for fields in messages:
            yield from _encode_sentences(time_s, ais, fields, channel="A")


def _encode_sentences(time_s: float, ais: Transponder, fields: dict[str, Any], channel: str) -> list[TimedSentence]:
    sentences = encode_dict({"mmsi": ais.mmsi, **fields}, talker_id="AI", sentence_type="VDM", radio_channel=channel)
    return [(time_s, sentence) for sentence in sentences]
