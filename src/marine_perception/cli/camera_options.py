"""The options `--fov`, `--height` and `--start-time`, which are short forms of parameters."""

from typing import TYPE_CHECKING, Annotated

import typer

from marine_perception.errors import InputError

if TYPE_CHECKING:
    from marine_perception.config import Config

FovOption = Annotated[
    float | None,
    typer.Option(
        "--fov",
        metavar="DEGREES",
        help="Horizontal field of view; adds bearings. Sets cameras.NAME.horizontal_fov_deg for every camera.",
    ),
]
HeightOption = Annotated[
    float | None,
    typer.Option(
        "--height",
        metavar="METERS",
        help="Camera height above the water; with --fov, adds range and CPA. Sets cameras.NAME.height_m likewise.",
    ),
]
StartTimeOption = Annotated[
    str | None,
    typer.Option(
        "--start-time",
        metavar="TIME",
        help="Time of the first video frame, such as 2024-06-01T12:00:00Z, or Unix seconds. Sets inputs.video_start.",
    ),
]


def apply_camera_options(
    config: "Config", fov_deg: float | None, height_m: float | None, start_time: str | None = None
) -> "Config":
    """Return `config` with each option that is not None applied to every camera.

    Args:
        config: The parameters before the options.
        fov_deg: Horizontal field of view of an undistorted lens.
        height_m: Camera height above the water. `fusion.origin_height_m` is subtracted from it.
        start_time: A date and time, in UTC unless it has an offset, or Unix seconds.

    Raises:
        InputError: An option is out of range, or conflicts with a calibration in `config`.
    """
    for name, camera in config.cameras.items():
        if fov_deg is not None:
            if camera.fx_px is not None:
                raise InputError(f"--fov {fov_deg:g} conflicts with cameras.{name}.fx_px = {camera.fx_px:g}; omit one")
            config = config.with_settings({f"cameras.{name}.horizontal_fov_deg": fov_deg}, f"--fov {fov_deg:g}")
        if height_m is not None:
            origin_height_m = config.fusion.origin_height_m
            option = f"--height {height_m:g}"
            if origin_height_m:
                option += f", minus fusion.origin_height_m = {origin_height_m:g}"
            config = config.with_settings({f"cameras.{name}.height_m": height_m - origin_height_m}, option)
    if start_time is not None:
        start_s = _parse_start_time(start_time, config.inputs.date_order)
        config = config.with_settings({"inputs.video_start": start_s}, f"--start-time {start_time}")
    return config


def _parse_start_time(text: str, date_order: str) -> float:
    from marine_perception.io.readers.time_parsing import MIN_UNIX_TIME_S, TimeParser

    expected = "expected a date and time, such as 2024-06-01T12:00:00Z or 2024-06-01T14:00:00+02:00, or Unix seconds"
    try:
        start_s = TimeParser("--start-time", date_order, lambda: [text]).parse_time(text)
    except ValueError:
        raise InputError(f"--start-time {text}: {expected}") from None
    if ":" in text and start_s < MIN_UNIX_TIME_S:
        raise InputError(f"--start-time {text} has no date: {expected}")
    return start_s
