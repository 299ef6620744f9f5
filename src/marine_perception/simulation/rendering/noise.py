"""Tileable random textures, synthesized from their spectra."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from marine_perception.simulation.motion import GRAVITY_MPS2

Field = NDArray[Any]  # float32; the type stubs of OpenCV and NumPy do not preserve that dtype


def compute_ramp(values: NDArray | float, zero_at: float, one_at: float) -> Field:
    """Map `values` linearly so that `zero_at` gives 0 and `one_at` gives 1, and clip to that range."""
    return np.clip((np.asarray(values, np.float32) - np.float32(zero_at)) / np.float32(one_at - zero_at), 0, 1)


def generate_fractal_noise(
    rng: np.random.Generator, shape: tuple[int, int], exponent: float, corner_cycles: float = 3.0
) -> Field:
    """Generate unit-variance noise whose amplitude is frequency ** -`exponent` above `corner_cycles` per width."""
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])) * shape[1]
    amplitude = (frequency**2 + corner_cycles**2) ** (-exponent / 2)
    amplitude[0, 0] = 0
    field = np.fft.irfft2(amplitude * np.exp(2j * np.pi * rng.random(amplitude.shape)), shape)
    return (field / field.std()).astype(np.float32)


def sample_tile(tile: Field, u: Field, v: Field) -> Field:
    """Sample a square `tile` from `pad_tile` bilinearly. The texture coordinates `u` and `v` have period 1."""
    size = np.float32(len(tile) - 1)
    return cv2.remap(tile, (u - np.floor(u)) * size, (v - np.floor(v)) * size, cv2.INTER_LINEAR)


def pad_tile(tile: Field) -> Field:
    """Append the first row and column, so that interpolation wraps around."""
    return cv2.copyMakeBorder(tile, 0, 1, 0, 1, cv2.BORDER_WRAP)


@dataclass(frozen=True)
class WaveTile:
    """The spectrum of a square of wind waves that follow the deep-water dispersion relation."""

    slope_spectrum: NDArray[np.complex64]
    frequency_radps: Field

    @classmethod
    def from_random_spectrum(cls, rng: np.random.Generator, side_m: float, size: int = 256) -> "WaveTile":
        """Create a tile of `size` × `size` samples that covers `side_m`, with a random wind direction."""
        cycles = np.fft.fftfreq(size) * size
        wave_vector = cycles[None, :] + 1j * cycles[:, None]
        wavenumber = np.maximum(np.abs(wave_vector), 1e-3)  # cycles per tile
        directional_spread = 0.6 + 0.4 * np.cos(np.angle(wave_vector) - rng.uniform(0, 2 * np.pi))
        band_pass = np.exp(-((6 / wavenumber) ** 2) - (wavenumber / (size / 3.5)) ** 2)
        amplitude = directional_spread * wavenumber**-2.35 * band_pass
        height_spectrum = amplitude * (rng.normal(size=wavenumber.shape) + 1j * rng.normal(size=wavenumber.shape))
        slope_spectrum = 1j * wave_vector * height_spectrum
        slope_spectrum /= np.sqrt(np.sum(np.abs(slope_spectrum) ** 2) / 2)
        frequency_radps = np.sqrt(GRAVITY_MPS2 * 2 * np.pi * wavenumber / side_m)
        return cls(slope_spectrum.astype(np.complex64), frequency_radps.astype(np.float32))

    def compute_slopes(self, time_s: float) -> tuple[Field, Field]:
        """Compute two padded tiles of surface slope at `time_s`, each of unit variance."""
        phase = self.frequency_radps * np.float32(time_s)
        spectrum = self.slope_spectrum * (np.cos(phase) - 1j * np.sin(phase))
        real, imaginary = cv2.split(cv2.idft(spectrum.view(np.float32).reshape(*phase.shape, 2)))
        return pad_tile(real), pad_tile(imaginary)
