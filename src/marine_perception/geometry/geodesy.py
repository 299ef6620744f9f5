"""Local map projection around any origin. A map point or vector is the complex number east + i·north, in meters."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

ComplexArray = NDArray[np.complex128]
FloatArray = NDArray[np.float64]

_SEMI_MAJOR_AXIS_M = 6_378_137.0  # WGS 84
_ECCENTRICITY = 0.0818191908426215  # WGS 84
_E2 = _ECCENTRICITY**2
# Series from conformal latitude χ to geodetic latitude: the coefficients of sin 2χ, sin 4χ, sin 6χ and sin 8χ.
_LATITUDE_SERIES_COEFFICIENTS = np.array(
    [
        _E2 / 2 + 5 * _E2**2 / 24 + _E2**3 / 12 + 13 * _E2**4 / 360,
        7 * _E2**2 / 48 + 29 * _E2**3 / 240 + 811 * _E2**4 / 11520,
        7 * _E2**3 / 120 + 81 * _E2**4 / 1120,
        4279 * _E2**4 / 161280,
    ]
)
_LATITUDE_SERIES_HARMONICS = np.array([2.0, 4.0, 6.0, 8.0])


class LocalProjection:
    """Oblique stereographic projection of WGS 84. The scale is 1 at the origin and 1.00006 at 100 km from it.

    The projection is conformal, so near any point the map frame differs from the local east-north frame only by a
    rotation and a scale. One complex factor, `local_rotation_scale`, holds both: a local vector times that factor is
    the vector in the map frame. The poles and the antimeridian need no special handling.
    """

    def __init__(self, latitude_deg: float, longitude_deg: float) -> None:
        self.latitude_deg = latitude_deg
        self.longitude_deg = longitude_deg
        sine, cosine, meters_per_rad = _map_to_conformal_sphere(np.radians(latitude_deg))
        self._origin_sine = float(sine)
        self._origin_cosine = float(cosine)
        self._diameter_m = 2 * float(meters_per_rad)

    def project(self, latitude_deg: ArrayLike, longitude_deg: ArrayLike) -> tuple[ComplexArray, ComplexArray]:
        """Return the map point [...] and the `local_rotation_scale` [...] of each geodetic position [...]."""
        sine, cosine, meters_per_rad = _map_to_conformal_sphere(np.radians(latitude_deg))
        phasor: ComplexArray = np.exp(1j * np.radians(np.subtract(longitude_deg, self.longitude_deg)))
        # The polar projection is phasor·sine/cosine. A Möbius transformation moves its center from pole to origin.
        numerator = self._origin_cosine * sine * phasor - self._origin_sine * cosine
        denominator = self._origin_cosine * cosine + self._origin_sine * sine * phasor
        point = -1j * self._diameter_m * numerator / denominator
        local_rotation_scale = phasor * (self._diameter_m / 2) / (meters_per_rad * denominator * denominator)
        return point, local_rotation_scale

    def to_geodetic(self, point: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """Return the latitude [...] and longitude [...], in degrees, of each map `point` [...]."""
        normalized_point = np.asarray(point) * (1j / self._diameter_m)
        numerator = self._origin_cosine * normalized_point + self._origin_sine
        denominator = self._origin_cosine - self._origin_sine * normalized_point
        conformal_latitude_rad = np.pi / 2 - 2 * np.arctan2(np.abs(numerator), np.abs(denominator))
        series_terms = np.sin(conformal_latitude_rad[..., None] * _LATITUDE_SERIES_HARMONICS)
        latitude_rad = conformal_latitude_rad + series_terms @ _LATITUDE_SERIES_COEFFICIENTS
        longitude_deg = np.degrees(np.angle(numerator * np.conj(denominator))) + self.longitude_deg
        return np.degrees(latitude_rad), (longitude_deg + 180) % 360 - 180

    def to_geodetic_with_scale(self, point: ArrayLike) -> tuple[FloatArray, FloatArray, ComplexArray]:
        """Return the latitude and longitude, in degrees, and the `local_rotation_scale` of each map `point` [...]."""
        latitude_deg, longitude_deg = self.to_geodetic(point)
        _, local_rotation_scale = self.project(latitude_deg, longitude_deg)
        return latitude_deg, longitude_deg, local_rotation_scale


def _map_to_conformal_sphere(latitude_rad: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the sine and cosine of half the conformal colatitude, and ellipsoid meters per radian of the sphere."""
    e_sin_latitude = _ECCENTRICITY * np.sin(latitude_rad)
    conformal_factor = ((1 + e_sin_latitude) / (1 - e_sin_latitude)) ** (_ECCENTRICITY / 2)
    half_colatitude_rad = np.pi / 4 - latitude_rad / 2
    sine = np.sin(half_colatitude_rad) * conformal_factor
    cosine = np.cos(half_colatitude_rad)
    norm = np.hypot(sine, cosine)
    denominator = conformal_factor * np.sqrt(1 - e_sin_latitude * e_sin_latitude)
    return sine / norm, cosine / norm, _SEMI_MAJOR_AXIS_M * norm * norm / denominator
