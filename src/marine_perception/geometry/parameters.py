"""Parameters that override a camera's mount from TF and its intrinsics from CameraInfo."""

import math

from pydantic import Field, model_validator

from marine_perception.errors import InputError
from marine_perception.geometry.camera import Intrinsics, Mount
from marine_perception.geometry.distortion import validate_coefficients
from marine_perception.parameters import Parameters

# Each key is a parameter without which the listed ones have no effect.
_DEPENDENT_PARAMETERS = {
    "height_m": ("forward_m", "left_m", "roll_deg", "pitch_deg", "yaw_deg"),
    "fx_px": ("fy_px", "cx_px", "cy_px", "distortion"),
}
_MAX_PRINCIPAL_POINT_OFFSET = 0.2  # from the image center, as a fraction of the width


class CameraParameters(Parameters):
    """Setting `height_m` overrides the mount from TF. Setting `fx_px` or `horizontal_fov_deg` overrides CameraInfo."""

    height_m: float | None = Field(
        default=None, gt=0, le=500, description="Camera position above the origin of the body frame."
    )
    forward_m: float = Field(
        default=0.0, ge=-500, le=500, description="Camera position ahead of the origin of the body frame."
    )
    left_m: float = Field(
        default=0.0, ge=-100, le=100, description="Camera position to port of the origin of the body frame."
    )
    roll_deg: float = Field(default=0.0, ge=-180, le=180, description="Camera roll. Positive lowers its right side.")
    pitch_deg: float = Field(default=0.0, ge=-60, le=90, description="Camera pitch. Positive points down.")
    yaw_deg: float = Field(
        default=0.0, ge=-360, le=360, description="Camera yaw. 0 points over the bow; positive points to port."
    )
    time_offset_s: float = Field(
        default=0.0, description="Added to a frame's stamp to give its capture time on the INS clock."
    )

    horizontal_fov_deg: float | None = Field(
        default=None, ge=1, lt=170, description="Horizontal field of view of a lens without distortion."
    )
    fx_px: float | None = Field(default=None, gt=0, description="Horizontal focal length, at the frames' resolution.")
    fy_px: float | None = Field(default=None, gt=0, description="Vertical focal length; `fx_px` if unset.")
    cx_px: float | None = Field(default=None, description="Column of the principal point; the image center if unset.")
    cy_px: float | None = Field(default=None, description="Row of the principal point; the image center if unset.")
    distortion_model: str = Field(
        default="plumb_bob",
        pattern="^(plumb_bob|rational_polynomial|equidistant)$",
        description="Distortion model, as in CameraInfo. Used only with `fx_px`.",
    )
    distortion: tuple[float, ...] = Field(
        default=(), max_length=8, description="Distortion coefficients, in CameraInfo's order."
    )

    @model_validator(mode="after")
    def _validate_dependencies(self) -> "CameraParameters":
        for required_name, dependent_names in _DEPENDENT_PARAMETERS.items():
            set_names = [name for name in dependent_names if getattr(self, name)]
            if set_names and getattr(self, required_name) is None:
                raise ValueError(f"{set_names[0]} has no effect without {required_name}")
        try:
            validate_coefficients(self.distortion_model, self.distortion)
        except InputError as error:
            raise ValueError(str(error)) from None
        return self

    @property
    def overrides_intrinsics(self) -> bool:
        """Whether `build_intrinsics` replaces CameraInfo."""
        return self.fx_px is not None or self.horizontal_fov_deg is not None

    def build_mount(self) -> Mount | None:
        """Return the mount that the parameters specify, or None if `height_m` is unset."""
        if self.height_m is None:
            return None
        angles_rad = map(math.radians, (self.roll_deg, self.pitch_deg, self.yaw_deg))
        return Mount.from_angles((self.forward_m, self.left_m, self.height_m), *angles_rad)

    def build_intrinsics(self, width: int, height: int) -> Intrinsics | None:
        """Return intrinsics for `width` x `height` images, or None if `fx_px` and `horizontal_fov_deg` are unset.

        Raises InputError if `cx_px` is so far from the image center that it must be for another resolution.
        """
        if self.fx_px is not None:
            cx = (width - 1) / 2 if self.cx_px is None else self.cx_px
            cy = (height - 1) / 2 if self.cy_px is None else self.cy_px
            if self.cx_px is not None and abs(cx / width - 0.5) > _MAX_PRINCIPAL_POINT_OFFSET:
                raise InputError(
                    f"cx_px is {cx:g}, far from the center of {width}x{height} frames; "
                    "the intrinsics are for another resolution"
                )
            fy = self.fy_px or self.fx_px
            return Intrinsics(width, height, self.fx_px, fy, cx, cy, self.distortion_model, self.distortion)
        if self.horizontal_fov_deg is not None:
            return Intrinsics.from_field_of_view(width, height, self.horizontal_fov_deg)
        return None
