"""`marine-perception doctor`."""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

_LEVEL_LABELS = ("ok", "warning", "ERROR")  # by DiagnosticLevel


def execute_doctor(
    bag_path: Annotated[
        Path | None, typer.Argument(metavar="[BAG]", help="Also check this bag's topics, rates and clocks.")
    ] = None,
    config_path: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help="The YAML parameter file to check against.")
    ] = None,
) -> None:
    """Check the installation, GPU, models, DDS and a bag, and suggest fixes. Read-only; exits with 1 on an error."""
    from marine_perception.cli.checks import system_checks
    from marine_perception.cli.checks.bag_checks import check_bag, get_raw_frame_bytes
    from marine_perception.config import load_config
    from marine_perception.fusion.diagnostics import DiagnosticLevel
    from marine_perception.io.readers.bag import Bag

    config = load_config(config_path)
    bag_results = []
    frame_bytes = system_checks.FULL_HD_BYTES
    if bag_path:
        with Bag(bag_path) as bag:
            bag_results = list(check_bag(bag, config))
            frame_bytes = get_raw_frame_bytes(bag) or frame_bytes
    max_level = DiagnosticLevel.OK
    for result in chain(
        system_checks.check_installation(),
        system_checks.check_gpu(),
        system_checks.check_models(config),
        system_checks.check_ros(),
        system_checks.check_dds(frame_bytes),
        bag_results,
    ):
        max_level = max(max_level, result.level)
        print(f"{_LEVEL_LABELS[result.level]:8}{result.subject}: {result.message}", flush=True)
        if result.suggested_fix:
            print(f"{'':8}  fix: {result.suggested_fix}")
    if max_level == DiagnosticLevel.ERROR:
        raise typer.Exit(1)
