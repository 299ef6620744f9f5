"""The samples behind the report's time slider and health strips, within a fixed size."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from marine_perception.fusion.diagnostics import HealthStatus
from marine_perception.fusion.results import OwnShip, Picture, Sector, Track

MAX_SAMPLE_COUNT = 600
MAX_TRACKS_PER_SAMPLE = 80
_INITIAL_INTERVAL_S = 0.5


@dataclass
class TimelineSample:
    """One position of the time slider. `health` holds each input's worst status until the next sample."""

    stamp: float
    own_ship: OwnShip | None = None
    tracks: Sequence[Track] = ()
    track_count: int = 0
    coverage: tuple[Sector, ...] = ()
    health: dict[str, HealthStatus] = field(default_factory=dict)

    def add_status(self, status: HealthStatus) -> None:
        """Keep `status` if it is its input's worst so far. Any fault is worse than an input that was never given."""
        previous = self.health.get(status.input)
        if previous is None or _get_severity(status) > _get_severity(previous):
            self.health[status.input] = status


class Timeline:
    """Sample a run at `interval_s`, which doubles whenever MAX_SAMPLE_COUNT is reached. No fault is lost by that."""

    def __init__(self) -> None:
        self.samples: list[TimelineSample] = []
        self.interval_s = _INITIAL_INTERVAL_S

    def add_fusion_result(self, fusion_result: Picture, riskiest_tracks: Sequence[Track]) -> None:
        """Record the health of `fusion_result`, and its other content if it is the first of its interval."""
        sample = self._get_or_create_sample(fusion_result.stamp)
        for status in fusion_result.health:
            sample.add_status(status)
        if sample.own_ship is None:
            sample.own_ship = fusion_result.own_ship
            sample.coverage = fusion_result.coverage
            sample.tracks = riskiest_tracks
            sample.track_count = len(fusion_result.tracks)

    def add_status(self, stamp: float, status: HealthStatus) -> None:
        """Record the `status` of an input that fusion does not report."""
        self._get_or_create_sample(stamp).add_status(status)

    def _get_or_create_sample(self, stamp: float) -> TimelineSample:
        if not self.samples or abs(stamp - self.samples[-1].stamp) >= self.interval_s:
            if len(self.samples) == MAX_SAMPLE_COUNT:
                self._halve_samples()
            self.samples.append(TimelineSample(stamp))
        return self.samples[-1]

    def _halve_samples(self) -> None:
        for kept, dropped in zip(self.samples[::2], self.samples[1::2], strict=True):
            for status in dropped.health.values():
                kept.add_status(status)
        self.samples = self.samples[::2]
        self.interval_s *= 2


def _get_severity(status: HealthStatus) -> float:
    return 0.5 if status.is_unconfigured else status.level  # between OK and WARNING
