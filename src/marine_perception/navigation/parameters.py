"""Parameters of NMEA input, NMEA target output and the INS."""

from typing import Literal

from pydantic import Field, model_validator

from marine_perception.parameters import Parameters


class NmeaParameters(Parameters):
    sources: tuple[str, ...] = Field(
        default=(),
        description="Sources that the NMEA node reads in addition to its topic: `udp://:10110`, `tcp://HOST:PORT`, "
        "`serial:///dev/ttyUSB0?baud=38400` or `file:///path/to.log`.",
    )
    require_checksum: bool = Field(
        default=True, description="Skip sentences without a checksum, which may be truncated."
    )


class TargetOutputParameters(Parameters):
    period_s: float = Field(default=2.0, ge=0.1, le=60, description="Interval between two reports of the same target.")
    max_targets: int = Field(
        default=30,
        ge=1,
        le=1000,
        description="Maximum number of targets per period, in descending order of collision risk.",
    )
    first_number: int = Field(default=1, ge=0, le=999, description="Lowest target number.")
    last_number: int = Field(
        default=99, ge=0, le=999, description="Highest target number. Many chart plotters accept at most 99."
    )
    sentences: tuple[Literal["TTM", "TLL"], ...] = Field(
        default=("TTM", "TLL"), description="Sentence types sent for each target."
    )
    talker: str = Field(
        default="RA", pattern="^[A-Z]{2}$", description="Talker ID. Chart plotters expect that of a radar."
    )
    include_ais: bool = Field(
        default=True, description="Also report vessels with AIS, which a chart plotter may already display."
    )

    @model_validator(mode="after")
    def _validate_number_range(self) -> "TargetOutputParameters":
        if self.first_number > self.last_number:
            raise ValueError(f"first_number = {self.first_number} is above last_number = {self.last_number}")
        return self


class InsParameters(Parameters):
    convention: Literal["enu", "ned"] = Field(
        default="enu",
        description="Axis convention of the INS orientation: `enu` (REP 103: x forward, z up, yaw from east) or `ned` "
        "(x forward, z down, yaw from north).",
    )
    heading_offset_deg: float = Field(
        default=0.0,
        ge=-180,
        le=180,
        description="Added to the INS heading, to correct magnetic variation (east positive) and misalignment.",
    )
    base_frame: str = Field(
        default="base_link", min_length=1, description="TF name of own ship's body frame: x forward, y left, z up."
    )
