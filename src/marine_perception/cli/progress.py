"""Progress display for long-running commands."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_TERMINAL_UPDATE_PERIOD_S = 0.2
_LOG_UPDATE_PERIOD_S = 10.0


@contextmanager
def show_progress(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a callback for the completed fraction. It draws a bar on a terminal, and otherwise logs a line."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=1.0)
        period_s = _TERMINAL_UPDATE_PERIOD_S if console.is_terminal else _LOG_UPDATE_PERIOD_S
        last_update_time_s = time.monotonic()

        def on_progress(fraction: float) -> None:
            nonlocal last_update_time_s
            if time.monotonic() - last_update_time_s > period_s:
                last_update_time_s = time.monotonic()
                bar.update(task, completed=fraction)
                if not console.is_terminal:
                    print(f"{title}: {fraction:.0%} done", file=sys.stderr, flush=True)

        yield on_progress
