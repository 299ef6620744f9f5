"""Camera model: intrinsics, mount, and projection between pixels and the sea surface.

Pixel coordinates are arrays [..., 2], as in a FrameResult: x right, y down, (0, 0) at the top-left corner of the image.
The center of the first pixel is therefore (0.5, 0.5). `cx` and `cy` keep the convention of CameraInfo and OpenCV, in
which that center is (0, 0).
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from marine_perception.errors import InputError
from marine_perception.geometry import distortion as lens_distortion
from marine_perception.geometry import sea_surface
from marine_perception.geometry.geodesy import FloatArray
from marine_perception.geometry.rotations import BODY_FROM_OPTICAL, rotation_from_rotvec, rotation_from_rpy

_ASPECT_RATIO_TOLERANCE = 0.005  # relative; allows for image sizes that were rounded to whole pixels
# An optical frame has y down. If z is nearly up and y nearly level, the transform is that of a body frame.
_BODY_FRAME_MIN_Z_UP = 0.9
_BODY_FRAME_MAX_Y_UP = 0.4
_HORIZON_SAMPLE_COUNT = 9
_MIN_HORIZON_VARIANCE_RATIO = 0.1  # of x to y along the horizon; a lower ratio is a line steeper than 72°
_ALIGNMENT_COLUMN_FRACTIONS = np.array([0.2, 0.8])  # of the image width: where two horizon lines are compared
_ALIGNMENT_REFINEMENT_COUNT = 3


@dataclass(frozen=True)
class Intrinsics:
    """Camera intrinsics in pixels, as in CameraInfo. Rays are in the optical frame: x right, y down, z forward."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "plumb_bob"  # CameraInfo's distortion_model
    distortion: tuple[float, ...] = ()  # in CameraInfo's order; omitted coefficients are 0

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (self.fx, self.fy, self.cx, self.cy, *self.distortion))):
            raise InputError(
                f"camera intrinsics must be finite, got fx={self.fx}, fy={self.fy}, cx={self.cx}, cy={self.cy}, "
                f"distortion={self.distortion}"
            )
        if min(self.width, self.height, self.fx, self.fy) <= 0:
            raise InputError(
                f"the camera is not calibrated: width={self.width}, height={self.height}, fx={self.fx:g} and "
                f"fy={self.fy:g} must all be positive"
            )
        lens_distortion.validate_coefficients(self.model, self.distortion)

    @classmethod
    def from_field_of_view(cls, width: int, height: int, horizontal_deg: float) -> "Intrinsics":
        """Build an undistorted pinhole model with square pixels and a horizontal field of view of `horizontal_deg`."""
        focal_length_px = width / 2 / math.tan(math.radians(horizontal_deg) / 2)
        return cls(width, height, focal_length_px, focal_length_px, (width - 1) / 2, (height - 1) / 2)

    @property
    def is_pinhole(self) -> bool:
        """Whether straight lines project to straight lines."""
        return self.model != "equidistant" and not any(self.distortion)

    def resize(self, width: int, height: int) -> "Intrinsics":
        """Return the intrinsics for images scaled to `width` x `height` pixels.

        Raises InputError if the aspect ratio changes, because cropping cannot be distinguished from stretching.
        """
        scale_x = width / self.width
        scale_y = height / self.height
        if abs(scale_x / scale_y - 1) > _ASPECT_RATIO_TOLERANCE:
            raise InputError(
                f"the calibration is for {self.width}x{self.height} but the frames are {width}x{height}, "
                "a different aspect ratio"
            )
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * scale_x,
            fy=self.fy * scale_y,
            cx=(self.cx + 0.5) * scale_x - 0.5,
            cy=(self.cy + 0.5) * scale_y - 0.5,
        )

    def unproject_pixels(self, pixels: ArrayLike) -> FloatArray:
        """Return the unit ray [..., 3] through each of `pixels` [..., 2], in the optical frame."""
        centered_px = np.asarray(pixels, np.float64) - (self.cx + 0.5, self.cy + 0.5)
        normalized: FloatArray = centered_px / (self.fx, self.fy)
        if self.model == "equidistant":
            return lens_distortion.unproject_equidistant(normalized, self.distortion)
        if any(self.distortion) and normalized.size:
            normalized = lens_distortion.undistort_radial_tangential(centered_px, self.fx, self.fy, self.distortion)
        rays = np.ones((*normalized.shape[:-1], 3))
        rays[..., :2] = normalized
        return rays / np.sqrt((rays * rays).sum(axis=-1, keepdims=True))

    def project_rays(self, rays: ArrayLike) -> FloatArray:
        """Return the pixel [..., 2] of each of `rays` [..., 3], which may have any length.

        The pixel is NaN for a ray outside the valid domain of the lens model, such as one behind a pinhole camera.
        """
        rays = np.asarray(rays, np.float64)
        if self.model == "equidistant":
            x, y = lens_distortion.project_equidistant(rays, self.distortion)
        else:
            depth = np.where(rays[..., 2] > 0, rays[..., 2], np.nan)
            x = rays[..., 0] / depth
            y = rays[..., 1] / depth
            if any(self.distortion):
                x, y = lens_distortion.distort_radial_tangential(x, y, self.distortion)
        return np.stack([x * self.fx + self.cx + 0.5, y * self.fy + self.cy + 0.5], axis=-1)


@dataclass(frozen=True, eq=False)
class Mount:
    """Camera extrinsics: the pose of the optical frame in own ship's body frame (x forward, y left, z up)."""

    position_m: FloatArray  # [3]
    rotation: FloatArray  # [3, 3] body from optical

    def __post_init__(self) -> None:
        if not (np.isfinite(self.position_m).all() and np.isfinite(self.rotation).all()):
            raise InputError(
                f"the camera transform must be finite, got position_m={np.asarray(self.position_m).tolist()}, "
                f"rotation={self.rotation.tolist()}"
            )
        if self.rotation[2, 2] > _BODY_FRAME_MIN_Z_UP and abs(self.rotation[2, 1]) < _BODY_FRAME_MAX_Y_UP:
            raise InputError(
                "the camera's frame has z up, so it is a body frame; images need the optical frame (z forward, y down)"
            )

    @classmethod
    def from_angles(
        cls, position_m: ArrayLike, roll_rad: float = 0.0, pitch_rad: float = 0.0, yaw_rad: float = 0.0
    ) -> "Mount":
        """Build a mount at `position_m` [3] (forward, left, up).

        With all angles zero, the optical axis is level and points over the bow. Positive roll lowers the right side of
        the camera, positive pitch points it down, and positive yaw points it to port.
        """
        rotation = rotation_from_rpy(roll_rad, pitch_rad, yaw_rad) @ BODY_FROM_OPTICAL
        return cls(np.asarray(position_m, np.float64), rotation)


@dataclass(frozen=True, eq=False)
class PosedCamera:
    """Camera intrinsics and pose at one timestamp. The world frame is east-north-up, with z = 0 on the sea surface."""

    intrinsics: Intrinsics
    position_m: FloatArray  # [3]
    rotation: FloatArray  # [3, 3] world from optical

    @classmethod
    def from_body(
        cls, intrinsics: Intrinsics, mount: Mount, position_m: ArrayLike, rotation: FloatArray
    ) -> "PosedCamera":
        """Compose `mount` with the pose of the body frame: `position_m` [3] and `rotation` [3, 3], world from body."""
        return cls(intrinsics, rotation @ mount.position_m + np.asarray(position_m), rotation @ mount.rotation)

    @property
    def height_m(self) -> float:
        """The height of the camera above the sea surface."""
        return float(self.position_m[2])

    def unproject_pixels(self, pixels: ArrayLike) -> FloatArray:
        """Return the unit ray [..., 3] through each of `pixels` [..., 2], in the world frame."""
        return self.intrinsics.unproject_pixels(pixels) @ self.rotation.T

    def compute_directions(self, pixels: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """Return the azimuth [...] and the depression [...] of each of `pixels` [..., 2].

        The azimuth is in radians counterclockwise from east. The depression is the tangent of the angle below the
        horizontal plane.
        """
        rays = self.unproject_pixels(pixels)
        horizontal_length = np.maximum(np.hypot(rays[..., 0], rays[..., 1]), 1e-9)
        return np.arctan2(rays[..., 1], rays[..., 0]), -rays[..., 2] / horizontal_length

    def project(self, points_m: ArrayLike) -> FloatArray:
        """Return the pixel [..., 2] of each of `points_m` [..., 3]; NaN for a point that the lens cannot image.

        A point is east, north, and height above the curved sea surface.
        """
        rays = np.asarray(points_m, np.float64) - self.position_m
        rays[..., 2] -= sea_surface.compute_curvature_drop_m(np.hypot(rays[..., 0], rays[..., 1]))
        return self.intrinsics.project_rays(rays @ self.rotation)

    def intersect_sea_surface(self, pixels: ArrayLike) -> FloatArray:
        """Return east and north [..., 2], in meters, of the sea surface at `pixels` [..., 2]; NaN above the horizon."""
        azimuth_rad, depression = self.compute_directions(pixels)
        range_m = sea_surface.depression_to_range(depression, self.height_m)
        return self.position_m[:2] + np.stack([range_m * np.cos(azimuth_rad), range_m * np.sin(azimuth_rad)], axis=-1)

    def predict_horizon(self) -> tuple[float, float] | None:
        """Return the rows, at the left and right image edges, of the least-squares line through the sea horizon.

        The rows may lie outside the image. Returns None if the horizon cannot be projected or is nearly vertical.
        """
        intrinsics = self.intrinsics
        half_fov_rad = math.atan(intrinsics.width / 2 / intrinsics.fx)
        axis_azimuth_rad = math.atan2(self.rotation[1, 2], self.rotation[0, 2])
        azimuths_rad = axis_azimuth_rad + np.linspace(-half_fov_rad, half_fov_rad, _HORIZON_SAMPLE_COUNT)
        up_components = np.full(_HORIZON_SAMPLE_COUNT, -sea_surface.compute_dip(self.height_m))
        rays = np.stack([np.cos(azimuths_rad), np.sin(azimuths_rad), up_components], axis=-1)
        pixels = intrinsics.project_rays(rays @ self.rotation)
        pixels = pixels[np.isfinite(pixels[:, 0])]
        if len(pixels) < 2:
            return None
        centroid = pixels.mean(axis=0)
        x, y = (pixels - centroid).T
        if x @ x <= _MIN_HORIZON_VARIANCE_RATIO * (y @ y):
            return None
        gradient = (x @ y) / (x @ x)
        left_row = centroid[1] - gradient * centroid[0]
        right_row = centroid[1] + gradient * (intrinsics.width - centroid[0])
        return float(left_row), float(right_row)

    def align_to_horizon(self, horizon: tuple[float, float]) -> tuple["PosedCamera", float]:
        """Correct roll and pitch so that `predict_horizon()` equals `horizon`, the measured rows at the image edges.

        Returns the corrected camera and the angle of the correction in radians. The azimuth is not corrected.
        """
        camera, correction_rad = self._rotate_toward_horizon(horizon)
        if not self.intrinsics.is_pinhole:
            # The curvature of the projected horizon depends on its position in the image, so one step is not exact.
            for _iteration in range(_ALIGNMENT_REFINEMENT_COUNT):
                camera, _ = camera._rotate_toward_horizon(horizon)
        return camera, correction_rad

    def _rotate_toward_horizon(self, measured_horizon: tuple[float, float]) -> tuple["PosedCamera", float]:
        predicted_horizon = self.predict_horizon()
        if predicted_horizon is None:
            return self, math.pi / 2
        # Both lines are unprojected in the same way, so the error of fitting a line to a distorted horizon cancels.
        columns = np.broadcast_to(_ALIGNMENT_COLUMN_FRACTIONS * self.intrinsics.width, (2, 2))
        horizons = predicted_horizon, measured_horizon
        rows = np.array([left + (right - left) * _ALIGNMENT_COLUMN_FRACTIONS for left, right in horizons])
        rays = self.unproject_pixels(np.stack([columns, rows], axis=-1))
        normals = np.cross(rays[:, 0], rays[:, 1])
        predicted_normal, measured_normal = normals / np.linalg.norm(normals, axis=1, keepdims=True)
        axis = np.cross(measured_normal, predicted_normal)
        sine = float(np.linalg.norm(axis))
        angle_rad = math.atan2(sine, measured_normal @ predicted_normal)
        correction = rotation_from_rotvec(axis * (angle_rad / max(sine, 1e-12)))
        return replace(self, rotation=correction @ self.rotation), angle_rad
