"""Warnings and counts of skipped input, which become `Summary.notes`."""

from collections import Counter
from dataclasses import dataclass, field

MAX_ENTRY_COUNT = 200  # of warnings, and of skip counts


@dataclass
class RunLog:
    """A log of bounded size: each warning is stored once, and skipped items are counted by source and cause."""

    warnings: list[str] = field(default_factory=list)
    skip_counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add_warning(self, warning: str) -> None:
        """Store `warning`, unless it is a duplicate or the log is full."""
        if warning not in self.warnings and len(self.warnings) < MAX_ENTRY_COUNT:
            self.warnings.append(warning)

    def count_skipped(self, source: str, cause: str, count: int = 1) -> None:
        """Record that `count` items of the file or topic `source` were skipped because of `cause`."""
        key = source, cause
        if key not in self.skip_counts and len(self.skip_counts) >= MAX_ENTRY_COUNT:
            key = "other inputs", "other causes"
        self.skip_counts[key] += count

    def merge_skip_counts(self, source: str, counts_by_cause: Counter[str]) -> None:
        """Call `count_skipped` for each cause."""
        for cause, count in counts_by_cause.items():
            self.count_skipped(source, cause, count)

    def format_lines(self) -> list[str]:
        """Return the warnings, followed by one line for each skip count."""
        skip_lines = [f"{source}: skipped {count:,}: {cause}" for (source, cause), count in self.skip_counts.items()]
        return self.warnings + skip_lines
