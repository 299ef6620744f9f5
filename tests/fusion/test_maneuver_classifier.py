import math

import numpy as np
import pytest
from fusion_rig import FusionTestRig

from marine_perception.fusion.results import KNOWN_STATES
from marine_perception.simulation.motion import Maneuver, Motion
from marine_perception.vision.results import Wake, WakeCues

CASES = [
    (6, 0, 0, "course_keeping"),
    (0, 0, 0, "stopped"),
    (6, 2, 0, "turning_port"),
    (6, -2, 0, "turning_starboard"),
    (6, 0, 0.1, "accelerating"),
    (6, 0, -0.1, "decelerating"),
]


def compute_position_and_velocity(motion, time_s):
    state = motion.compute_state(time_s)
    return complex(*state.position_m), complex(*state.velocity_mps)


@pytest.mark.parametrize("interval_s", [3, 10, 30])
@pytest.mark.parametrize(("speed", "turn_deg_s", "acceleration", "expected"), CASES)
def test_navigational_state_from_ais_matches_maneuver(interval_s, speed, turn_deg_s, acceleration, expected):
    rig = FusionTestRig()
    motion = Motion(0, 0, 1.0, speed, (Maneuver(60, 60, math.radians(turn_deg_s), acceleration),))
    for time_s in range(0, 91, interval_s):
        rig.add_ais_report(time_s, *compute_position_and_velocity(motion, time_s))
    (track,) = rig.get_result(90).tracks
    assert track.state == expected == KNOWN_STATES[np.argmax(track.state_probabilities)]
    assert sum(track.state_probabilities) == pytest.approx(1)


@pytest.mark.parametrize(("speed", "turn_deg_s", "acceleration", "expected"), CASES)
def test_navigational_state_from_elevated_camera_matches_maneuver(speed, turn_deg_s, acceleration, expected):
    rig = FusionTestRig(height_m=20, station_latitude_deg=50.0, station_longitude_deg=-1.0)
    motion = Motion(-120, 200, 0.0, speed, (Maneuver(20, 30, math.radians(turn_deg_s), acceleration),))
    (track,) = rig.run_steps(
        np.arange(0, 40, 0.33),
        lambda time_s: [rig.create_detection(time_s, compute_position_and_velocity(motion, time_s)[0])],
    )[-1].tracks
    assert track.state == expected


def track_with_wake(rig, position, corners, times_s):
    for time_s in times_s:
        points = position(time_s) + np.array(corners)
        polygon = (
            rig.get_posed_camera(time_s)
            .project(np.column_stack([points.real, points.imag, 0 * points.real]))
            .astype(np.float32)
        )
        wake = Wake(0.8, (polygon,), 0, WakeCues(0, 0, None, None))
        (result,) = rig.run_steps(
            [time_s], lambda time_s: [rig.create_detection(time_s, position(time_s))], wakes=(wake,)
        )
    return result.tracks[0]


def test_wake_cues_on_sea_surface_indicate_turn_direction():
    wake_outline = np.array([-5 + 2j, -45 + 2j, -45 - 2j, -5 - 2j])
    port_to_starboard_ratios = []
    for deviation_deg in (15, -15):
        rig = FusionTestRig(height_m=30, station_latitude_deg=50.0, station_longitude_deg=-1.0)
        track = track_with_wake(
            rig,
            lambda time_s: 120j + 5 * time_s,
            wake_outline * np.exp(-1j * math.radians(deviation_deg)),
            np.arange(0, 6, 0.25),
        )
        assert (track.wake.length, track.wake.area, track.wake.centroid_offset) == pytest.approx(
            (40, 160, 25), rel=0.05
        )
        assert math.degrees(track.wake.axis_deviation_rad) == pytest.approx(deviation_deg, abs=3)
        port_to_starboard_ratios.append(track.state_probabilities[4] / track.state_probabilities[5])
    assert port_to_starboard_ratios[0] > 2 > 0.5 > port_to_starboard_ratios[1]


def test_navigational_state_bearing_only_track_with_wake_is_under_way():
    track = track_with_wake(
        FusionTestRig(height_m=2), lambda time_s: 900j + 5 * time_s, [0, -40 + 30j, -40 - 30j], np.arange(0, 4, 0.25)
    )
    assert (track.range_m, track.wake, track.state) == (None, None, "course_keeping")
