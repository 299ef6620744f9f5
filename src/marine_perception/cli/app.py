"""The `marine-perception` command."""

import sys
from collections.abc import Callable

import typer

from marine_perception.cli import calibrate, demo, doctor, evaluate, export, label, run, simulate, train
from marine_perception.errors import InputError

# Each module imports its dependencies inside its function, so that `--help` starts quickly.
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.execute_demo,
    "run": run.execute_run,
    "simulate": simulate.execute_simulate,
    "calibrate": calibrate.execute_calibrate,
    "doctor": doctor.execute_doctor,
    "label": label.execute_label,
    "train": train.execute_train,
    "evaluate": evaluate.execute_evaluate,
    "export": export.execute_export,
}


def build_app() -> typer.Typer:
    """Return the application with all of COMMANDS."""
    app = typer.Typer(
        help="Detect and track vessels from cameras, AIS and GNSS/INS.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    for name, function in COMMANDS.items():
        app.command(name)(function)
    return app


def main() -> None:
    """Run the command line. The exit status is 2 for an invalid input, and 1 for an operating-system error."""
    try:
        build_app()()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # such as a full disk or a read-only directory
        prefix = f"{error.filename}: " if error.filename else ""
        print(f"error: {prefix}{error.strerror or error}", file=sys.stderr)
        sys.exit(1)
