import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marine_perception.tracking import imm

deterministic = settings(max_examples=40, derandomize=True, deadline=None)
POSITION_JACOBIAN = np.eye(2, imm.STATE_SIZE)[None]


def create_moving_state(velocity, turn_rate_rad_s=0.0):
    state = imm.initialize_state(np.array([0j]), np.eye(2)[None] * 100, 2.0)
    imm.view_as_complex(state.mean)[..., 1] = velocity
    state.mean[..., imm.TURN_RATE] = turn_rate_rad_s
    return state


def test_update_position_measurement_gives_weighted_mean():
    measurement = imm.Measurement(np.array([[10.0, 0]]), POSITION_JACOBIAN, np.eye(2)[None] * 25)
    estimate = imm.combine_modes(imm.update(create_moving_state(0j), measurement, np.zeros(1)))
    assert estimate.position[0] == pytest.approx(8)
    assert estimate.covariance[0, 0, 0] == pytest.approx(20)


def test_predict_positive_turn_rate_turns_to_port():
    estimate = imm.combine_modes(imm.predict(create_moving_state(10 + 0j, turn_rate_rad_s=0.1), np.array([0.2])))
    assert estimate.velocity[0] == pytest.approx(10 * np.exp(0.02j), abs=0.01)
    assert estimate.position[0] == pytest.approx(2 + 0.02j, abs=0.002)


def test_predict_one_long_step_approximates_many_short_steps():
    stepped = create_moving_state(6 + 2j)
    for _ in range(20):
        stepped = imm.predict(stepped, np.array([0.5]))
    short = imm.combine_modes(stepped)
    long = imm.combine_modes(imm.predict(create_moving_state(6 + 2j), np.array([10.0])))
    assert long.position == pytest.approx(short.position)
    assert np.diag(long.covariance[0])[:4] == pytest.approx(np.diag(short.covariance[0])[:4], rel=0.1)


@deterministic
@given(st.integers(0, 10**6))
def test_covariance_random_updates_stays_positive_definite(seed):
    rng = np.random.default_rng(seed)
    state = create_moving_state(5 + 0j)
    for _ in range(25):
        state = imm.predict(state, 10 ** rng.uniform(-3, 3.5, 1))
        sigma = 10 ** rng.uniform(-1, 2)
        measurement = imm.Measurement(rng.standard_t(3, (1, 2)) * sigma, POSITION_JACOBIAN, np.eye(2)[None] * sigma**2)
        observer = (-900 + 0j, 2j) if rng.random() < 0.5 else None
        state = imm.update(state, measurement, rng.choice([0, 0.1, 2, 30], 1), observer)
        np.linalg.cholesky(state.covariance)
        np.linalg.cholesky(imm.apply_stationary_prior(imm.combine_modes(state), np.ones(1)).covariance)
        assert np.isfinite(state.mean).all()
        assert state.mode_probability.sum() == pytest.approx(1)
