"""Time series of angles, with interpolation across the ±π discontinuity."""

from bisect import bisect_left
from typing import NamedTuple

from marine_perception.geometry.rotations import wrap_angle

_MAX_RATE_BASELINE_S = 0.2  # the longest interval that extrapolation requests for its rate estimate
_MIN_RATE_BASELINE_S = 1e-3


class InterpolatedAngles(NamedTuple):
    """Angles and their rates at one timestamp."""

    angles_rad: list[float]
    rates_rad_s: list[float]
    error_factor_s2: float  # times the angular acceleration, it is the interpolation error in radians


class AngleSeries:
    """Samples of a fixed number of angles, sorted by stamp. Samples may be added out of order."""

    def __init__(self, history_s: float) -> None:
        """Keep at least the last `history_s` seconds of samples."""
        self.stamps: list[float] = []
        self._samples: list[tuple[float, ...]] = []
        self._history_s = history_s

    def add_sample(self, stamp: float, angles_rad: tuple[float, ...]) -> None:
        """Insert `angles_rad`, unless there is already a sample at `stamp`."""
        index = bisect_left(self.stamps, stamp)
        if index < len(self.stamps) and self.stamps[index] == stamp:
            return
        self.stamps.insert(index, stamp)
        self._samples.insert(index, angles_rad)
        expired_count = count_expired_stamps(self.stamps, stamp, self._history_s)
        del self.stamps[:expired_count]
        del self._samples[:expired_count]

    def interpolate_angles(self, stamp: float, timeout_s: float) -> InterpolatedAngles | None:
        """Interpolate or extrapolate linearly to `stamp`. Returns None if no sample is within `timeout_s` of it."""
        stamps = self.stamps
        if not stamps:
            return None
        end_index = min(bisect_left(stamps, stamp), len(stamps) - 1)
        end_stamp = stamps[end_index]
        extrapolation_s = max(stamp - end_stamp, 0.0)
        # A baseline that is shorter than the extrapolation interval would amplify the samples' noise.
        baseline_index = bisect_left(stamps, end_stamp - min(extrapolation_s, _MAX_RATE_BASELINE_S))
        start_index = max(min(end_index - 1, baseline_index), 0)
        start_stamp = stamps[start_index]
        nearest_index = end_index if end_stamp - stamp < stamp - start_stamp else start_index
        nearest_sample = self._samples[nearest_index]
        offset_s = stamp - stamps[nearest_index]
        if abs(offset_s) > timeout_s:
            return None
        baseline_s = end_stamp - start_stamp
        if not _MIN_RATE_BASELINE_S < baseline_s <= 2 * timeout_s:
            return InterpolatedAngles(list(nearest_sample), [0.0] * len(nearest_sample), abs(offset_s))
        angle_pairs = zip(self._samples[start_index], self._samples[end_index], strict=True)
        rates_rad_s = [wrap_angle(end_rad - start_rad) / baseline_s for start_rad, end_rad in angle_pairs]
        angles_rad = [angle + rate * offset_s for angle, rate in zip(nearest_sample, rates_rad_s, strict=True)]
        return InterpolatedAngles(angles_rad, rates_rad_s, abs((stamp - start_stamp) * (stamp - end_stamp)) / 2)


def count_expired_stamps(stamps: list[float], now: float, history_s: float) -> int:
    """Return how many of the sorted `stamps` are more than `history_s` older than `now`.

    Returns 0 until the oldest is twice that old, so that the caller deletes in batches.
    """
    if now - stamps[0] <= 2 * history_s:
        return 0
    return bisect_left(stamps, now - history_s)
