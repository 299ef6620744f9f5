"""The error model of simulated measurements."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from marine_perception.geometry.geodesy import FloatArray


@dataclass(frozen=True)
class SensorNoise:
    """Standard deviations, probabilities and rates of the measurement errors."""

    mount_roll_pitch_sigma_deg: float = 0.1
    mount_yaw_sigma_deg: float = 0.3
    ins_roll_pitch_sigma_deg: float = 0.05  # INS and GNSS errors are correlated over 30 s
    ins_yaw_sigma_deg: float = 0.25
    gnss_sigma_m: float = 1.5
    box_sigma_px: float = 1.0  # of each edge, times hypot(1, 0.02 side_px); correlation 0.5 between frames
    box_outlier_probability: float = 0.02  # an outlier has five times that error
    miss_probability: float = 0.15  # of a large vessel, correlated over about 1 s
    clutter_per_frame: float = 0.3  # mean count of new false objects, each lasting one to three frames
    ais_loss_probability: float = 0.15
    ais_max_delay_s: float = 2.0
    wake_miss_probability: float = 0.2
    wake_log_length_sigma: float = 0.2
    wake_axis_sigma_deg: float = 2.0  # in the image


def sample_gauss_markov(rng: np.random.Generator, shape: tuple[int, ...], correlation_samples: float) -> FloatArray:
    """Sample first-order Gauss-Markov noise of unit variance, correlated over `correlation_samples` along axis 0."""
    correlation = math.exp(-1 / correlation_samples)
    innovations = rng.normal(size=shape)
    innovations[1:] *= math.sqrt(1 - correlation * correlation)
    return lfilter([1], [1, -correlation], innovations, axis=0)
