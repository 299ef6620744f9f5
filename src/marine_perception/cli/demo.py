"""`marine-perception demo`."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from marine_perception.cli.run import run_and_print_summary
from marine_perception.cli.simulate import execute_simulate

if TYPE_CHECKING:
    from marine_perception.simulation.truth import Score


def execute_demo(
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="A new or empty directory. By default out/demo, then out/demo-2..."),
    ] = None,
    profile: Annotated[str, typer.Option(metavar="NAME", help="fast or papers.")] = "fast",
    duration_s: Annotated[
        float, typer.Option("--duration", min=2, max=600, metavar="S", help="Seconds to simulate.")
    ] = 30.0,
) -> None:
    """Simulate an encounter, run vision and fusion on it, and compare the tracks with the ground truth."""
    from marine_perception.config import Config
    from marine_perception.files import require_empty_directory
    from marine_perception.simulation.truth import TRUTH_FILENAME, read_rows, score_tracks
    from marine_perception.visualization.writer import REPORT_FILENAME, VIDEO_FILENAME

    config = Config().with_settings({"vision.profile": profile}, "the command line")
    candidate_directories = (Path("out", f"demo-{number}" if number > 1 else "demo") for number in count(1))
    output_directory = output_directory or next(path for path in candidate_directories if not path.exists())
    require_empty_directory(output_directory)
    bag_path = output_directory / "bag"
    results_directory = output_directory / "results"

    execute_simulate(bag_path, duration_s)
    run_and_print_summary([bag_path], results_directory, config, fps=None, pictures=True)
    _print_score(score_tracks(read_rows(results_directory / "tracks.jsonl"), read_rows(bag_path / TRUTH_FILENAME)))
    print(
        f"\nAnnotated video: {(results_directory / VIDEO_FILENAME).resolve()}\n"
        f"Report:          {(results_directory / REPORT_FILENAME).resolve()}"
    )


def _print_score(score: "Score") -> None:
    from rich.console import Console
    from rich.table import Table

    def format_value(value: float | None, unit: str) -> str:
        return "-" if value is None else f"{value:.1f} {unit}"

    print("\nTracks against the simulation's ground truth (errors are medians):")
    table = Table(
        "Target", "AIS", "Range", "Tracked", "IDs", "Position", "Speed", "CPA", "Alarm", box=None, padding=(0, 1, 0, 0)
    )
    for target in score.targets:
        ais_status = "yes" if target.mmsi else "none"
        if target.identities and not target.right_mmsi:
            ais_status = "wrong"
        table.add_row(
            target.name,
            ais_status,
            f"{target.range_m:.0f} m",
            f"{target.tracked:.0%}",
            str(target.identities),
            format_value(target.position_error_m, "m"),
            format_value(target.speed_error_mps, "m/s"),
            format_value(target.cpa_error_m, "m"),
            "yes" if target.alarmed else "no",
        )
    Console().print(table)
    print(f"False tracks: {score.false_tracks}. Tracks with a bearing only: {score.bearing_only_tracks}.")
