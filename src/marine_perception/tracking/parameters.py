"""The parameters of fusion and tracking."""

from pydantic import Field, model_validator

from marine_perception.parameters import Parameters

_BODY_ORIGIN = "the body frame's origin"


class FusionParameters(Parameters):
    """Own-ship geometry, sensor noise, track management and alarm thresholds."""

    own_mmsi: int | None = Field(
        default=None, ge=1, le=999_999_999, description="Own ship's MMSI. AIS reports with it create no track."
    )
    origin_height_m: float = Field(
        default=0.0, ge=-50, le=500, description=f"Height of {_BODY_ORIGIN} above the water."
    )
    antenna_forward_m: float = Field(default=0.0, ge=-500, le=500, description=f"GNSS antenna ahead of {_BODY_ORIGIN}.")
    antenna_left_m: float = Field(default=0.0, ge=-100, le=100, description=f"GNSS antenna to port of {_BODY_ORIGIN}.")
    antenna_up_m: float = Field(default=0.0, ge=-50, le=100, description=f"GNSS antenna above {_BODY_ORIGIN}.")
    station_latitude_deg: float | None = Field(
        default=None, ge=-90, le=90, description="A fixed shore station's latitude."
    )
    station_longitude_deg: float | None = Field(
        default=None, ge=-180, le=180, description="A fixed shore station's longitude."
    )
    station_heading_deg: float = Field(
        default=0.0, ge=0, le=360, description="True heading of a fixed station's body frame."
    )

    heading_sigma_deg: float = Field(
        default=0.5, gt=0, le=20, description="Standard deviation of the combined heading and camera yaw bias."
    )
    tilt_sigma_deg: float = Field(
        default=0.15, gt=0, le=10, description="Standard deviation of the combined attitude and camera tilt bias."
    )
    heave_sigma_m: float = Field(
        default=0.15, ge=0, le=10, description="Standard deviation of the camera's height above the water."
    )
    box_sigma_px: float = Field(default=1.5, gt=0, le=50, description="Standard deviation of a small box's edges.")
    use_horizon: bool = Field(default=True, description="Refine roll and pitch from the visible horizon.")
    radar_range_sigma_m: float = Field(
        default=15.0, gt=0, le=1000, description="Standard deviation of a radar contact's range."
    )
    radar_bearing_sigma_deg: float = Field(
        default=1.0, gt=0, le=20, description="Standard deviation of a radar contact's bearing."
    )

    confirm_s: float = Field(
        default=1.5, ge=0, le=60, description="Duration of continuous detections that confirms a camera track."
    )
    coast_s: float = Field(
        default=20.0, gt=0, le=600, description="Time without measurements after which a track without AIS is deleted."
    )
    max_tracks: int = Field(
        default=5000,
        ge=1,
        le=100_000,
        description="Maximum number of tracks. Those with the lowest collision risk are deleted first.",
    )
    obstacle_range_m: float = Field(
        default=300.0, gt=0, le=5000, description="Maximum range of obstacle and shoreline points."
    )
    manoeuvre_model: str = Field(
        default="", description="Path of custom AIS maneuver model weights; empty for the bundled ones."
    )

    alarm_cpa_m: float = Field(
        default=150.0, gt=0, le=20_000, description="CPA below which a collision alarm is raised."
    )
    alarm_tcpa_s: float = Field(
        default=180.0, gt=0, le=7200, description="TCPA below which a collision alarm is raised."
    )

    camera_timeout_s: float = Field(
        default=1.0, gt=0, le=600, description="Time without a frame after which a camera is blind."
    )
    attitude_timeout_s: float = Field(default=2.0, gt=0, le=600, description="Maximum age of an attitude or heading.")
    fix_timeout_s: float = Field(default=3.0, gt=0, le=600, description="Maximum age of a GNSS fix.")
    ais_timeout_s: float = Field(
        default=200.0, gt=0, le=7200, description="Time without an AIS report after which the receiver is stale."
    )
    radar_timeout_s: float = Field(
        default=10.0, gt=0, le=600, description="Time without a contact after which the radar is stale."
    )
    clock_jump_s: float = Field(
        default=3.0, gt=0, le=3600, description="A backward time jump larger than this resets the tracker."
    )

    @model_validator(mode="after")
    def _validate_station_position(self) -> "FusionParameters":
        if (self.station_latitude_deg is None) != (self.station_longitude_deg is None):
            raise ValueError("station_latitude_deg and station_longitude_deg must both be set, or neither")
        return self


# These take effect through `Fusion.update_parameters`, without a reset.
DYNAMIC_PARAMETERS = (
    "alarm_cpa_m",
    "alarm_tcpa_s",
    "confirm_s",
    "coast_s",
    "max_tracks",
    "obstacle_range_m",
    "use_horizon",
)
