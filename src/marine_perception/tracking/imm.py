"""An interacting multiple model (IMM) filter, vectorized over N tracks and M = 3 modes.

The state is position and velocity in the map frame, the course's turn rate (counterclockwise), the acceleration along
the course, and three values that only a camera observes: the biases of its bearing and of its depression angle to this
target, each in units of its own standard deviation, and the logarithm of the target's height. Because the biases are
states, many frames with the same pitch error do not average to a wrong range with a small variance.

In each mode, the turn rate and the acceleration are first-order Gauss-Markov processes.
Planar vectors are complex numbers, east + i·north.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from marine_perception.geometry.geodesy import ComplexArray, FloatArray

EAST, NORTH, EAST_RATE, NORTH_RATE, TURN_RATE, ACCELERATION, BEARING_BIAS, DEPRESSION_BIAS, LOG_HEIGHT = range(9)
STATE_SIZE = 9
MODE_COUNT = 3
INITIAL_SPEED_SIGMA_MPS = 4.0

# Tuning values for each mode: steady, maneuvering, agile.
MODE_PRIOR = np.array([0.85, 0.13, 0.02])
_RATE_TIME_CONSTANT_S = np.array([4.0, 20.0, 6.0])
_TURN_RATE_SIGMA_RAD_S = np.radians([0.05, 1.5, 6.0])
_ACCELERATION_SIGMA_MPS2 = np.array([0.003, 0.08, 0.4])
_VELOCITY_NOISE_MPS_PER_SQRT_S = np.array([0.02, 0.04, 0.4])
_MANEUVERING_MODE = 1

# Tuning values common to all modes.
_MODE_TIME_CONSTANT_S = 25.0
_BIAS_TIME_CONSTANT_S = 90.0
_LOG_HEIGHT_NOISE_PER_SQRT_S = 0.004
_RETRODICTION_NOISE_MPS_PER_SQRT_S = 0.15
_INITIAL_HEIGHT_M = 8.0
_COURSE_REGULARIZATION_MPS = 0.3  # the course's direction vector shrinks to 0 below about this speed
_STATIONARY_NOISE_FRACTION = 0.3  # of the velocity noise, at zero speed
_NOISE_RAMP_SPEED_MPS = 4.0
_STUDENT_T_DEGREES_OF_FREEDOM = 12
_MIN_MODE_PROBABILITY = 1e-9
_MAX_STATIONARY_PROBABILITY = 0.98  # keeps the covariance positive definite

# Fractions of a step: the whole step, then the two Gauss-Legendre nodes that integrate the process noise.
_STEP_FRACTIONS = np.array([1.0, 0.5 - 12**-0.5, 0.5 + 12**-0.5])
# The columns of the noise gain, which follow those of the transition Jacobian: one for each source and node.
_TURN_NOISE = slice(9, 11)
_ACCELERATION_NOISE = slice(11, 13)
_EAST_NOISE = slice(13, 15)
_NORTH_NOISE = slice(15, 17)
_AUGMENTED_SIZE = 17

_IDENTITY = np.eye(STATE_SIZE)
_VELOCITY_INDICES = np.array([EAST_RATE, NORTH_RATE])


class ImmState(NamedTuple):
    """One Gaussian for each mode of each track."""

    mean: FloatArray  # [N, M, STATE_SIZE]
    covariance: FloatArray  # [N, M, STATE_SIZE, STATE_SIZE]
    mode_probability: FloatArray  # [N, M]

    def select_tracks(self, indices: NDArray) -> "ImmState":
        """Return the states of the tracks at `indices`."""
        return ImmState(self.mean[indices], self.covariance[indices], self.mode_probability[indices])


class GaussianState(NamedTuple):
    """One Gaussian for each track, with the modes combined."""

    mean: FloatArray  # [N, STATE_SIZE]
    covariance: FloatArray  # [N, STATE_SIZE, STATE_SIZE]

    @property
    def position(self) -> ComplexArray:
        return view_as_complex(self.mean)[:, 0]

    @property
    def velocity(self) -> ComplexArray:
        return view_as_complex(self.mean)[:, 1]


class Measurement(NamedTuple):
    """K values for each track, linearized at the combined estimate. A missing value has a zero row and unit noise."""

    residual: FloatArray  # [N, K] measured minus predicted
    jacobian: FloatArray  # [N, K, STATE_SIZE]
    noise: FloatArray  # [N, K, K] covariance


def view_as_complex(mean: FloatArray) -> ComplexArray:
    """Return a writable view [..., 2] of the position and velocity in the contiguous array `mean` [..., >= 4]."""
    # NumPy 1.21 cannot `view` a slice.
    return np.ndarray((*mean.shape[:-1], 2), np.complex128, mean.data, 0, (*mean.strides[:-1], 16))


def build_covariance(
    direction: ComplexArray, along_sigma: FloatArray | float, across_sigma: FloatArray | float
) -> FloatArray:
    """Return the covariances [N, 2, 2] with these standard deviations along and across each unit `direction` [N]."""
    axis = np.ascontiguousarray(direction).view(np.float64).reshape(-1, 2)
    across_variance = np.square(across_sigma)
    excess_variance = np.reshape(np.square(along_sigma) - across_variance, (-1, 1, 1))
    isotropic_covariance = np.reshape(across_variance, (-1, 1, 1)) * _IDENTITY[:2, :2]
    return excess_variance * axis[:, :, None] * axis[:, None, :] + isotropic_covariance


def initialize_state(
    position: ComplexArray, position_covariance: FloatArray, speed_sigma_mps: FloatArray | float
) -> ImmState:
    """Return states with zero mean velocity at `position` [N] (m), whose covariance is [N, 2, 2] (m²)."""
    track_count = len(position)
    mean = np.zeros((track_count, MODE_COUNT, STATE_SIZE))
    view_as_complex(mean)[..., 0] = position[:, None]
    covariance = np.zeros((track_count, MODE_COUNT, STATE_SIZE, STATE_SIZE))
    covariance[..., :2, :2] = position_covariance[:, None]
    covariance[..., _VELOCITY_INDICES, _VELOCITY_INDICES] = np.reshape(np.square(speed_sigma_mps), (-1, 1, 1))
    covariance[..., TURN_RATE, TURN_RATE] = _TURN_RATE_SIGMA_RAD_S**2
    covariance[..., ACCELERATION, ACCELERATION] = _ACCELERATION_SIGMA_MPS2**2
    return reset_camera_states(ImmState(mean, covariance, np.tile(MODE_PRIOR, (track_count, 1))))


def reset_camera_states(state: ImmState) -> ImmState:
    """Set the values that only a camera observes to their priors, in place, and return `state`."""
    state.mean[..., BEARING_BIAS:] = 0, 0, np.log(_INITIAL_HEIGHT_M)
    state.covariance[..., BEARING_BIAS:] = _IDENTITY[:, BEARING_BIAS:]
    state.covariance[..., BEARING_BIAS:, :] = _IDENTITY[BEARING_BIAS:]
    return state


def combine_modes(state: ImmState) -> GaussianState:
    """Return the mean and covariance of each track's mixture of modes."""
    probability = state.mode_probability[:, None]
    mean = probability @ state.mean
    deviation = state.mean - mean
    within_modes = probability @ state.covariance.reshape(-1, MODE_COUNT, STATE_SIZE * STATE_SIZE)
    between_modes = (_transpose_matrices(deviation) * probability) @ deviation
    return GaussianState(mean[:, 0], within_modes.reshape(-1, STATE_SIZE, STATE_SIZE) + between_modes)


def predict(state: ImmState, elapsed_s: FloatArray) -> ImmState:
    """Mix the modes and propagate each track by its own non-negative `elapsed_s` [N]."""
    if not elapsed_s.any():
        return state
    mean, covariance, mode_probability = _mix_modes(state, elapsed_s)
    step_s = elapsed_s[:, None]
    node_times_s = step_s[..., None] * _STEP_FRACTIONS
    rate_decay_minus_one = np.expm1(node_times_s / -_RATE_TIME_CONSTANT_S[:, None])
    rate_noise_gain = np.sqrt(step_s / _RATE_TIME_CONSTANT_S)
    kinematic_rows = _propagate_kinematics(mean, step_s, node_times_s, rate_decay_minus_one, rate_noise_gain)

    rate_decay = 1 + rate_decay_minus_one
    bias_decay = np.exp(step_s / -_BIAS_TIME_CONSTANT_S)
    mean[..., TURN_RATE:BEARING_BIAS] *= rate_decay[..., :1]
    mean[..., BEARING_BIAS:LOG_HEIGHT] *= bias_decay[..., None]

    # With the transition Jacobian F and the noise gain G, the new covariance is [F·P, G]·[F, G]ᵀ.
    augmented = np.zeros((*mean.shape[:2], STATE_SIZE, _AUGMENTED_SIZE))
    augmented[..., 0:4:2, :] = kinematic_rows.real
    augmented[..., 1:4:2, :] = kinematic_rows.imag
    augmented[..., TURN_RATE, TURN_RATE] = rate_decay[..., 0]
    augmented[..., ACCELERATION, ACCELERATION] = rate_decay[..., 0]
    turn_noise_gain = rate_noise_gain * _TURN_RATE_SIGMA_RAD_S
    acceleration_noise_gain = rate_noise_gain * _ACCELERATION_SIGMA_MPS2
    augmented[..., TURN_RATE, _TURN_NOISE] = rate_decay[..., 1:] * turn_noise_gain[..., None]
    augmented[..., ACCELERATION, _ACCELERATION_NOISE] = rate_decay[..., 1:] * acceleration_noise_gain[..., None]
    augmented[..., BEARING_BIAS, BEARING_BIAS] = bias_decay
    augmented[..., DEPRESSION_BIAS, DEPRESSION_BIAS] = bias_decay
    augmented[..., LOG_HEIGHT, LOG_HEIGHT] = 1
    augmented_transpose = _transpose_matrices(augmented)
    augmented[..., :STATE_SIZE] = augmented[..., :STATE_SIZE] @ covariance
    covariance = augmented @ augmented_transpose

    # Over a step much longer than the time constant, two nodes omit most of the rates' own variance.
    integrated_fraction = rate_noise_gain * rate_noise_gain * (rate_decay[..., 1] ** 2 + rate_decay[..., 2] ** 2)
    omitted_fraction = np.maximum(1 - rate_decay[..., 0] ** 2 - integrated_fraction, 0)
    covariance[..., TURN_RATE, TURN_RATE] += omitted_fraction * _TURN_RATE_SIGMA_RAD_S**2
    covariance[..., ACCELERATION, ACCELERATION] += omitted_fraction * _ACCELERATION_SIGMA_MPS2**2
    bias_noise_variance = 1 - bias_decay * bias_decay
    covariance[..., BEARING_BIAS, BEARING_BIAS] += bias_noise_variance
    covariance[..., DEPRESSION_BIAS, DEPRESSION_BIAS] += bias_noise_variance
    covariance[..., LOG_HEIGHT, LOG_HEIGHT] += _LOG_HEIGHT_NOISE_PER_SQRT_S**2 * step_s
    return ImmState(mean, covariance, mode_probability)


def retrodict_state(estimate: GaussianState, lag_s: FloatArray) -> GaussianState:
    """Return each estimate `lag_s` [N] before its own time, for gating and predicting a delayed measurement."""
    if not lag_s.any():
        return estimate
    transition, noise = _build_retrodiction_matrices(estimate.mean, lag_s)
    mean = (transition @ estimate.mean[..., None])[..., 0]
    return GaussianState(mean, transition @ estimate.covariance @ _transpose_matrices(transition) + noise)


def update(
    state: ImmState, measurement: Measurement, lag_s: FloatArray, observer: tuple[complex, complex] | None = None
) -> ImmState:
    """Apply a measurement taken `lag_s` [N] before the state's own time. A delayed one is retrodicted, not replayed.

    With an `observer`, a camera's position (m) and velocity (m/s), the correction is made in log-polar coordinates
    around it.
    """
    residual, jacobian, noise = measurement
    combined_mean = state.mode_probability[:, None] @ state.mean
    if lag_s.any():
        transition, process_noise = _build_retrodiction_matrices(combined_mean[:, 0], lag_s)
        noise = noise + jacobian @ process_noise @ _transpose_matrices(jacobian)
        jacobian = jacobian @ transition
    jacobian_transpose = _transpose_matrices(jacobian)
    innovation = (residual[:, None] - (state.mean - combined_mean) @ jacobian_transpose)[..., None]
    cross_covariance = state.covariance @ jacobian_transpose[:, None]
    innovation_covariance = jacobian[:, None] @ cross_covariance + noise[:, None]
    innovation_precision = np.linalg.inv(innovation_covariance)
    gain = cross_covariance @ innovation_precision
    correction = (gain @ innovation)[..., 0]
    mean = state.mean + correction

    # The Joseph form stays positive definite for variances of very different magnitudes.
    joseph_factor = _IDENTITY - gain @ jacobian[:, None]
    noise_term = gain @ noise[:, None] @ _transpose_matrices(gain)
    covariance = joseph_factor @ state.covariance @ _transpose_matrices(joseph_factor) + noise_term
    if observer is not None:
        covariance = _apply_log_polar_correction(
            view_as_complex(state.mean), view_as_complex(correction), observer, view_as_complex(mean), covariance
        )
    covariance = (covariance + covariance.swapaxes(-1, -2)) / 2

    # The likelihood is Student's t, so that one outlier does not decide the mode.
    squared_distance = (innovation * (innovation_precision @ innovation)).sum(axis=(2, 3))
    exponent = -(_STUDENT_T_DEGREES_OF_FREEDOM + residual.shape[1]) / 2
    kernel = (1 + squared_distance / _STUDENT_T_DEGREES_OF_FREEDOM) ** exponent
    likelihood = kernel / np.sqrt(np.linalg.det(innovation_covariance))
    probability = state.mode_probability * likelihood
    probability = np.maximum(probability / probability.sum(axis=1, keepdims=True), _MIN_MODE_PROBABILITY)
    return ImmState(mean, covariance, probability / probability.sum(axis=1, keepdims=True))


def apply_stationary_prior(estimate: GaussianState, prior_odds: FloatArray) -> GaussianState:
    """Mix in the hypothesis that the target is stationary, so that a buoy's noise is not reported as its speed.

    The posterior odds are `prior_odds` [N] times the ratio of the estimate's density at zero velocity to the prior's.
    """
    mean, covariance = estimate
    velocity_precision = np.linalg.inv(covariance[:, 2:4, 2:4])
    velocity = mean[:, 2:4, None]
    weighted_velocity = velocity_precision @ velocity
    squared_distance = (velocity * weighted_velocity).sum(axis=(1, 2))
    density_at_zero = np.exp(squared_distance / -2) * np.sqrt(np.linalg.det(velocity_precision))
    odds = prior_odds * density_at_zero * INITIAL_SPEED_SIGMA_MPS**2
    probability = np.minimum(odds / (1 + odds), _MAX_STATIONARY_PROBABILITY)[:, None, None]
    cross_covariance = covariance[:, :, 2:4]
    mean_shift = cross_covariance @ weighted_velocity
    conditioning_term = cross_covariance @ velocity_precision @ covariance[:, 2:4]
    covariance_change = (1 - probability) * mean_shift * mean_shift.swapaxes(1, 2) - conditioning_term
    return GaussianState(mean - (probability * mean_shift)[..., 0], covariance + probability * covariance_change)


def reproject_state(state: ImmState, position: ComplexArray, rotation_scale: ComplexArray) -> ImmState:
    """Return `state` in a map frame where its mean is at `position` [N] and vectors are times `rotation_scale` [N]."""
    mean = state.mean.copy()
    kinematics = view_as_complex(mean)
    kinematics[..., 0] -= (kinematics[..., 0] * state.mode_probability).sum(axis=1, keepdims=True)
    kinematics *= rotation_scale[:, None, None]
    kinematics[..., 0] += position[:, None]
    return ImmState(mean, transform_covariance(state.covariance, rotation_scale[:, None]), state.mode_probability)


def transform_covariance(covariance: FloatArray, scale: ComplexArray, shear: ComplexArray | float = 0.0) -> FloatArray:
    """Return the covariance [..., S, S] of (scale·position, scale·velocity + shear·position, other values)."""
    size = covariance.shape[-1]
    complex_rows = np.zeros((*scale.shape, 2, 4), np.complex128)
    complex_rows[..., 0, EAST] = scale
    complex_rows[..., 1, EAST_RATE] = scale
    complex_rows[..., 1, EAST] = shear
    complex_rows[..., 1::2] = 1j * complex_rows[..., ::2]
    jacobian = np.empty((*scale.shape, size, size))
    jacobian[:] = _IDENTITY[:size, :size]
    jacobian[..., 0:4:2, :4] = complex_rows.real
    jacobian[..., 1:4:2, :4] = complex_rows.imag
    return jacobian @ covariance @ _transpose_matrices(jacobian)


def _mix_modes(state: ImmState, elapsed_s: FloatArray) -> ImmState:
    """Blend each mode with the combined estimate, since a mode either persists or is redrawn from MODE_PRIOR."""
    combined = combine_modes(state)
    redraw_probability = -np.expm1(elapsed_s / -_MODE_TIME_CONSTANT_S)[:, None]
    incoming_probability = redraw_probability * MODE_PRIOR
    mode_probability = (1 - redraw_probability) * state.mode_probability + incoming_probability
    mixing_weight = (incoming_probability / mode_probability)[..., None]
    deviation = combined.mean[:, None] - state.mean
    covariance_change = combined.covariance[:, None] - state.covariance
    covariance_change += (deviation * (1 - mixing_weight))[..., :, None] * deviation[..., None, :]
    covariance_change *= mixing_weight[..., None]
    return ImmState(state.mean + mixing_weight * deviation, state.covariance + covariance_change, mode_probability)


def _propagate_kinematics(
    mean: FloatArray,
    step_s: FloatArray,
    node_times_s: FloatArray,
    rate_decay_minus_one: FloatArray,
    rate_noise_gain: FloatArray,
) -> ComplexArray:
    """Advance position and velocity in `mean`, in place. Return their complex rows [N, M, 2, 17] of [F, G]."""
    kinematics = view_as_complex(mean)
    velocity = kinematics[..., 1].copy()
    turn_rate = mean[..., TURN_RATE]
    acceleration = mean[..., ACCELERATION]
    speed = np.abs(velocity)
    direction = velocity / np.hypot(speed, _COURSE_REGULARIZATION_MPS)

    # The first and second time integrals of a decaying unit rate, at each node.
    time_constant_s = _RATE_TIME_CONSTANT_S[:, None]
    first_integral = -time_constant_s * rate_decay_minus_one
    second_integral = time_constant_s * (node_times_s - first_integral)
    turn_angle = turn_rate * first_integral[..., 0]
    rotation = np.exp(1j * turn_angle)
    chord_direction = np.exp(1j * turn_rate * second_integral[..., 0] / np.maximum(step_s, 1e-9))
    chord = chord_direction / (1 + turn_angle * turn_angle / 24)  # chord length over arc length, to second order
    kinematics[..., 0] += (velocity * step_s + acceleration * direction * second_integral[..., 0]) * chord
    kinematics[..., 1] = (velocity + acceleration * direction * first_integral[..., 0]) * rotation

    rows = np.zeros((*speed.shape, 2, _AUGMENTED_SIZE), np.complex128)
    rows[..., 0, EAST] = 1
    rows[..., 0, NORTH] = 1j
    rows[..., 0, EAST_RATE] = step_s * chord
    rows[..., 1, EAST_RATE] = rotation
    rows[..., NORTH_RATE] = 1j * rows[..., EAST_RATE]
    # [N, M, position or velocity, node]
    response = np.stack([second_integral * chord[..., None], first_integral * rotation[..., None]], axis=2)
    rows[..., TURN_RATE] = response[..., 0] * (1j * velocity)[..., None]
    rows[..., ACCELERATION] = response[..., 0] * direction[..., None]

    turn_noise_gain = rate_noise_gain * _TURN_RATE_SIGMA_RAD_S
    acceleration_noise_gain = rate_noise_gain * _ACCELERATION_SIGMA_MPS2
    rows[..., _TURN_NOISE] = response[..., 1:] * (1j * velocity * turn_noise_gain)[..., None, None]
    rows[..., _ACCELERATION_NOISE] = response[..., 1:] * (direction * acceleration_noise_gain)[..., None, None]
    noise_fraction = np.minimum(_STATIONARY_NOISE_FRACTION + speed / _NOISE_RAMP_SPEED_MPS, 1.0)
    velocity_noise_gain = (np.sqrt(step_s / 2) * _VELOCITY_NOISE_MPS_PER_SQRT_S * noise_fraction)[..., None]
    rows[..., 0, _EAST_NOISE] = velocity_noise_gain * node_times_s[..., 1:]
    rows[..., 1, _EAST_NOISE] = velocity_noise_gain
    rows[..., _NORTH_NOISE] = 1j * rows[..., _EAST_NOISE]
    return rows


def _build_retrodiction_matrices(mean: FloatArray, lag_s: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the backward transition matrix and its process noise, both [N, STATE_SIZE, STATE_SIZE]."""
    velocity = view_as_complex(mean)[:, 1]
    direction = velocity / np.hypot(np.abs(velocity), _COURSE_REGULARIZATION_MPS)
    transition = np.tile(_IDENTITY, (len(mean), 1, 1))
    transition[:, EAST, EAST_RATE] = -lag_s
    transition[:, NORTH, NORTH_RATE] = -lag_s
    effective_lag_s = lag_s / (1 + lag_s / _RATE_TIME_CONSTANT_S[_MANEUVERING_MODE])
    for column, acceleration in ((TURN_RATE, 1j * velocity), (ACCELERATION, direction)):
        response = np.stack([acceleration * lag_s * effective_lag_s / 2, -acceleration * effective_lag_s], axis=1)
        transition[:, :4, column] = response.view(np.float64)
    velocity_variance = _RETRODICTION_NOISE_MPS_PER_SQRT_S**2 * lag_s
    position_variance = velocity_variance * lag_s * lag_s / 3
    noise = np.zeros((len(mean), STATE_SIZE, STATE_SIZE))
    noise[:, EAST, EAST] = position_variance
    noise[:, NORTH, NORTH] = position_variance
    noise[:, EAST_RATE, EAST_RATE] = velocity_variance
    noise[:, NORTH_RATE, NORTH_RATE] = velocity_variance
    return transition, noise


def _apply_log_polar_correction(
    prior: ComplexArray,
    correction: ComplexArray,
    observer: tuple[complex, complex],
    posterior: ComplexArray,
    covariance: FloatArray,
) -> FloatArray:
    """Apply `correction` in log range and bearing, write the result to `posterior`, and return its covariance.

    A Cartesian correction leaves the covariance's major axis along the previous bearing, so the next bearing appears
    to intersect it and to observe the range. This is the modified polar filter (Aidala and Hammel) in map coordinates.
    """
    observer_position, observer_velocity = observer
    offset = prior[..., 0] - observer_position
    offset = np.where(offset == 0, 1.0, offset)
    relative_velocity = prior[..., 1] - observer_velocity
    log_polar_step = correction[..., 0] / offset
    log_polar_step /= np.maximum(np.abs(log_polar_step), 1.0)
    scale = np.exp(log_polar_step)
    velocity_change = correction[..., 1] - relative_velocity * log_polar_step
    posterior[..., 0] = observer_position + offset * scale
    posterior[..., 1] = observer_velocity + scale * (relative_velocity + velocity_change)
    return transform_covariance(covariance, scale, scale * velocity_change / offset)


def _transpose_matrices(matrices: FloatArray) -> FloatArray:
    """Return a transposed copy, since NumPy multiplies stacks of contiguous matrices several times faster."""
    return matrices.swapaxes(-1, -2).copy()
