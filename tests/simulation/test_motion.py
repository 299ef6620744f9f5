import math

import numpy as np
import pytest

from marine_perception.simulation.motion import Maneuver, Motion, WaveMotion


def test_motion_quarter_turn_to_port_ends_on_turning_circle():
    state = Motion(0, 0, 0, 5, (Maneuver(10, 5 * math.pi, turn_rate_radps=0.1),)).compute_state(10 + 5 * math.pi)
    assert state.position_m == pytest.approx([50 + 50, 50])
    assert state.yaw_rad == pytest.approx(math.pi / 2)


def test_motion_with_maneuvers_position_integrates_velocity():
    motion = Motion(3, -4, 1.0, 6, (Maneuver(0, 8, -0.1, 0.3), Maneuver(8, 5, 0, -0.5), Maneuver(20, 9, 0.2)))
    times_s = np.linspace(-5, 40, 45_001)
    state = motion.compute_state(times_s)
    assert np.gradient(state.position_m, times_s, axis=0) == pytest.approx(state.velocity_mps, abs=2e-3)
    assert state.speed_mps[-1] == pytest.approx(6 + 2.4 - 2.5)


def test_motion_overlapping_maneuvers_raises():
    with pytest.raises(ValueError, match="overlap"):
        Motion(0, 0, 0, 5, (Maneuver(0, 10), Maneuver(5, 10))).compute_state(1)


def test_wave_motion_roll_is_bounded_by_peak_amplitude():
    roll, _, _ = WaveMotion(roll_rad=0.2).compute_state(np.arange(0, 600, 0.1))
    assert 0.18 < np.abs(roll).max() <= 0.2
