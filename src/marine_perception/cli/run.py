"""`marine-perception run`."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from marine_perception.cli.camera_options import FovOption, HeightOption, StartTimeOption, apply_camera_options
from marine_perception.cli.progress import show_progress
from marine_perception.errors import InputError

if TYPE_CHECKING:
    from marine_perception.config import Config

_MAX_PRINTED_NOTE_COUNT = 25
# With Python's default of 5 ms, the inference thread waits that long for the writer thread several times per frame.
_THREAD_SWITCH_INTERVAL_S = 0.001


def execute_run(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="ROS bags, videos, images, image directories, NMEA logs or AIS CSVs."),
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="A new or empty directory for the results.")
    ],
    config_path: Annotated[Path | None, typer.Option("--config", metavar="FILE", help="A YAML parameter file.")] = None,
    fov_deg: FovOption = None,
    height_m: HeightOption = None,
    start_time: StartTimeOption = None,
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="fast (the default) or papers.")] = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="S", help="Omit detections and wakes with a lower score.")
    ] = None,
    fps: Annotated[
        float | None, typer.Option(metavar="N", help="Read images as a sequence, or a video, at this frame rate.")
    ] = None,
    no_pictures: Annotated[bool, typer.Option("--no-pictures", help="Omit annotated.mp4 and report.html.")] = False,
    write_scene_masks: Annotated[
        bool, typer.Option("--scene-masks", help="Write a scene mask for each video frame, as for single images.")
    ] = False,
    write_bag: Annotated[bool, typer.Option("--bag", help="Also write the results as a ROS 2 MCAP bag.")] = False,
    write_nmea: Annotated[bool, typer.Option("--nmea", help="Also write TTM and TLL sentences.")] = False,
    run_separately: Annotated[
        bool, typer.Option("--each", help="Process each input separately, into its own subdirectory of DIR.")
    ] = False,
) -> None:
    """Detect and track vessels in recordings. Several inputs are merged in time order."""
    from marine_perception.config import load_config

    options = {
        "vision.profile": profile,
        "vision.min_score": min_score,
        "outputs.scene_masks": write_scene_masks or None,
        "outputs.bag": write_bag or None,
        "outputs.nmea": write_nmea or None,
    }
    overrides = {name: value for name, value in options.items() if value is not None}
    config = load_config(config_path).with_settings(overrides, "the command line")
    config = apply_camera_options(config, fov_deg, height_m, start_time)
    run_inputs = _run_each_recording if run_separately else run_and_print_summary
    run_inputs(inputs, output_directory, config, fps, not no_pictures)


def run_and_print_summary(
    inputs: list[Path], output_directory: Path, config: "Config", fps: float | None, pictures: bool
) -> None:
    """Call `offline.run` with these arguments and a progress bar, then print its summary."""
    from marine_perception import offline

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `timeout` and systemd leave complete files
    sys.setswitchinterval(_THREAD_SWITCH_INTERVAL_S)
    try:
        with show_progress("Running") as on_progress:
            summary = offline.run(inputs, output_directory, config, fps=fps, pictures=pictures, progress=on_progress)
    except KeyboardInterrupt:
        print(f"interrupted; any partial results are in {output_directory}", file=sys.stderr)
        raise
    except OSError as error:  # ENOSPC may come without a file name
        raise OSError(error.errno, error.strerror or str(error), error.filename or str(output_directory)) from None

    if summary.reports:
        counts = f"{summary.frames:,} frames, {summary.reports:,} reports and {summary.tracks:,} tracks"
    else:
        counts = f"{summary.frames:,} frames and {summary.objects:,} tracked objects"
    print(f"{counts} in {summary.wall_s:.1f} s")
    for network, backend in summary.backends.items():
        print(f"  {network} ran on {backend}")
    for note in summary.notes[:_MAX_PRINTED_NOTE_COUNT]:
        print(f"  {note}".encode(errors="replace").decode())
    if len(summary.notes) > _MAX_PRINTED_NOTE_COUNT:
        print(f"  and {len(summary.notes) - _MAX_PRINTED_NOTE_COUNT} more notes, in summary.json")
    print(f"Results in {output_directory}: {', '.join(sorted(path.name for path in output_directory.iterdir()))}")


def _run_each_recording(
    inputs: list[Path], output_directory: Path, config: "Config", fps: float | None, pictures: bool
) -> None:
    from marine_perception.files import require_empty_directory
    from marine_perception.io.readers.input_discovery import list_recordings
    from marine_perception.io.writers.results import sanitize_filename

    require_empty_directory(output_directory)
    recordings = list_recordings(inputs)
    names = [sanitize_filename(path.resolve().name) for path in recordings]
    failed_paths = []
    for number, (path, name) in enumerate(zip(recordings, names, strict=True), 1):
        print(f"[{number}/{len(recordings)}] {path}", flush=True)
        unique_name = name if names.count(name) == 1 else f"{number}_{name}"
        try:
            run_and_print_summary([path], output_directory / unique_name, config, fps, pictures)
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            failed_paths.append(str(path))
    if failed_paths:
        raise InputError(f"{len(failed_paths)} of {len(recordings)} inputs failed: {', '.join(failed_paths)}")
