"""Parameters of the inputs and the result files."""

from typing import Literal

from pydantic import Field

from marine_perception.parameters import Parameters


class InputParameters(Parameters):
    encoding: str = Field(default="", description="Overrides the encoding field of raw images.")
    image_topics: tuple[str, ...] = Field(
        default=(), description="Image topics, one for each camera. If empty, a bag's is selected by type."
    )
    fix_topic: str = Field(default="", description="The NavSatFix topic. If empty, a bag's is selected by type.")
    ins_topic: str = Field(default="", description="The Imu or Odometry topic. If empty, a bag's is selected by type.")
    clock_tolerance_s: float = Field(
        default=2.0,
        gt=0,
        le=86_400,
        description="A topic whose stamps differ from the common clock by more than this is timed by arrival.",
    )
    date_order: Literal["auto", "day_first", "month_first"] = Field(
        default="auto",
        description="Order of dates such as 01/02/2024 in a log or CSV. `auto` rejects an ambiguous file.",
    )
    video_start: float | None = Field(
        default=None,
        ge=0,
        le=4e9,
        description="Start of a video or image sequence, to align it with a log: Unix time or, in YAML, a date.",
    )


class OutputParameters(Parameters):
    track_period_s: float = Field(
        default=1.0, ge=0.01, le=3600, description="Period of each track's rows, in addition to one row at each report."
    )
    scene_masks: bool = Field(
        default=False, description="Write a scene mask for each video frame, as for single images."
    )
    bag: bool = Field(default=False, description="Also write the results as a ROS 2 MCAP bag, `results/`.")
    nmea: bool = Field(default=False, description="Also write TTM and TLL sentences, `targets.nmea`.")
