"""`marine-perception calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from marine_perception.cli.progress import show_progress
from marine_perception.errors import InputError

_DEFAULT_OUTPUT_DIRECTORY = Path("calibration")


def execute_calibrate(
    bag: Annotated[Path, typer.Argument(metavar="BAG", help="At least a minute under way, with a visible horizon.")],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="A new or empty directory.")
    ] = _DEFAULT_OUTPUT_DIRECTORY,
    config_path: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="The initial YAML parameter file.")
    ] = None,
) -> None:
    """Estimate each camera's roll, pitch, yaw and time offset, and propose a mask for own ship's hull."""
    from marine_perception.calibration import runner
    from marine_perception.calibration.observations import EstimationFailure
    from marine_perception.config import load_config
    from marine_perception.io.run_log import RunLog

    run_log = RunLog()
    with show_progress("Calibrating") as on_progress:
        results = runner.calibrate_from_bag(bag, output_directory, load_config(config_path), run_log, on_progress)
    for line in run_log.format_lines():
        print(line.encode(errors="replace").decode())
    for camera, result in results.items():
        print(f"\n{camera}")
        for name, estimate in result.estimates.items():
            if isinstance(estimate, EstimationFailure):
                description = f"unchanged, not estimated: {estimate.reason}"
            else:
                description = f"-> {estimate.value:7.3f} ± {estimate.sigma:.3f}  ({estimate.summary})"
            print(f"  {name:<14}{result.initial_values[name]:8.3f} {description}")
        if isinstance(result.ego_mask_path, EstimationFailure):
            print(f"  No own-hull mask: {result.ego_mask_path.reason}.")
        else:
            print(
                f"  If own_hull_preview.jpg is red only on own ship, set vision.own_hull_mask to {result.ego_mask_path}"
            )
    if not any(result.settings for result in results.values()):
        raise InputError(f"{bag}: no mount angle or time offset could be estimated; no parameter file was written")
    print(f"\nCheck images are in {output_directory}.")
    print(f"Use {output_directory / runner.CONFIG_FILENAME} as --config or params_file.")
