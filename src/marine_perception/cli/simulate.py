"""`marine-perception simulate`."""

import math
import re
from pathlib import Path
from typing import Annotated

import typer

from marine_perception.cli.progress import show_progress
from marine_perception.errors import InputError

_VALID_SIDES_PX = range(64, 4097)
_MAX_MOUNT_ERROR_DEG = 45


def execute_simulate(
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="A new or empty directory, which becomes the bag.")
    ],
    duration_s: Annotated[
        float, typer.Option("--duration", min=1, max=86_400, metavar="S", help="Seconds to simulate.")
    ] = 30.0,
    size: Annotated[str, typer.Option(metavar="WxH", help="Frame size in pixels, up to 4096 per side.")] = "1280x720",
    rate_hz: Annotated[float, typer.Option("--rate", min=0.1, max=120, metavar="HZ", help="Frame rate.")] = 10.0,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="The same seed gives the same messages.")] = 0,
    vessel_count: Annotated[
        int, typer.Option("--vessels", min=0, max=1000, help="Vessel count. Those after the fourth are random traffic.")
    ] = 4,
    fog: Annotated[bool, typer.Option(help="Add a fog bank on the port bow.")] = True,
    visibility_m: Annotated[
        float,
        typer.Option("--visibility", min=50, max=100_000, metavar="M", help="Overall visibility; under 1000 is fog."),
    ] = 40_000.0,
    raw: Annotated[bool, typer.Option("--raw", help="Write Image messages instead of CompressedImage.")] = False,
    mount_error_deg: Annotated[
        tuple[float, float, float],
        typer.Option("--mount-error", metavar="ROLL PITCH YAW", help="Degrees between the true mount and that in TF."),
    ] = (0.0, 0.0, 0.0),
    time_offset_s: Annotated[
        float, typer.Option("--time-offset", min=-60, max=60, metavar="S", help="Stamp the frames this much too early.")
    ] = 0.0,
    image_count: Annotated[
        int | None,
        typer.Option("--stills", min=1, max=100_000, metavar="N", help="Write N varied, labeled images and no bag."),
    ] = None,
) -> None:
    """Write a ROS 2 bag of an encounter, with its ground truth: camera, GNSS, INS and AIS."""
    from marine_perception.files import require_empty_directory
    from marine_perception.simulation.bag import SimulatedSensors, write_bag
    from marine_perception.simulation.encounters import create_encounter_scenario
    from marine_perception.simulation.rig import Rig
    from marine_perception.simulation.synthetic_dataset import write_synthetic_dataset
    from marine_perception.simulation.truth import TRUTH_FILENAME

    width, height = _parse_size(size)
    if not all(abs(angle_deg) <= _MAX_MOUNT_ERROR_DEG for angle_deg in mount_error_deg):
        raise InputError(
            f"--mount-error is {mount_error_deg}: each angle must be within {_MAX_MOUNT_ERROR_DEG} degrees"
        )
    if math.isnan(duration_s + rate_hz + visibility_m + time_offset_s):
        raise InputError("--duration, --rate, --visibility and --time-offset must be numbers")
    require_empty_directory(output_directory)

    with show_progress("Simulating") as on_progress:
        if image_count:
            write_synthetic_dataset(output_directory, range(seed, seed + image_count), width, height, on_progress)
        else:
            rig = Rig.from_image_size(width, height, rate_hz, mount_error_deg, time_offset_s)
            scenario = create_encounter_scenario(seed, vessel_count, fog, visibility_m)
            write_bag(output_directory, SimulatedSensors(scenario, rig, raw), duration_s, on_progress)
    if image_count:
        print(f"Wrote {image_count} labeled images to {output_directory}")
    else:
        print(f"Wrote a bag of {duration_s:g} s to {output_directory}, with its ground truth in {TRUTH_FILENAME}")


def _parse_size(size: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})[x×]([0-9]{1,6})", size.strip().lower())
    width, height = map(int, match.groups()) if match else (0, 0)
    if width not in _VALID_SIDES_PX or height not in _VALID_SIDES_PX:
        raise InputError(
            f"--size is {size!r}: expected WIDTHxHEIGHT, each from {_VALID_SIDES_PX[0]} to {_VALID_SIDES_PX[-1]}"
        )
    return width, height
