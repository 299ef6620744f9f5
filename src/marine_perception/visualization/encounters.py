"""The riskiest encounters of a run, within a fixed size."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marine_perception.fusion.results import Track, get_risk_sort_key
from marine_perception.visualization.frame_samples import encode_report_frame

MAX_ENCOUNTER_COUNT = 50
_PRUNE_ABOVE_COUNT = 4 * MAX_ENCOUNTER_COUNT
_FRAME_RISK_RATIO = 1.1  # a frame replaces the stored one only if its risk distance is smaller by this factor


@dataclass
class EncounterRecord:
    """A track at its riskiest, and the annotated frame that shows it best."""

    track: Track
    min_range_m: float = math.inf
    first_alarm_stamp: float | None = None
    jpeg: bytes | None = None
    jpeg_sort_key: tuple[bool, bool, float] = (True, True, math.inf)  # has no alarm, has no name, risk distance in m


class EncounterLog:
    """Collect one record for each track that has a range or an alarm."""

    def __init__(self) -> None:
        self._records: dict[int, EncounterRecord] = {}  # by Track.id

    def get_riskiest(self) -> list[EncounterRecord]:
        """Return up to MAX_ENCOUNTER_COUNT records, the riskiest first."""
        return heapq.nsmallest(
            MAX_ENCOUNTER_COUNT, self._records.values(), key=lambda record: get_risk_sort_key(record.track)
        )

    def add_tracks(self, tracks: Sequence[Track], stamp: float) -> None:
        """Update the records from the `tracks` at `stamp` seconds."""
        for track in tracks:
            if track.range_m is None and not track.alarm:
                continue
            record = self._records.setdefault(track.id, EncounterRecord(track))
            if track.range_m is not None:
                record.min_range_m = min(record.min_range_m, track.range_m)
            is_newly_named = track.name and not record.track.name
            if get_risk_sort_key(track) <= get_risk_sort_key(record.track) or is_newly_named:
                record.track = track
            if track.alarm and record.first_alarm_stamp is None:
                record.first_alarm_stamp = stamp
        if len(self._records) > _PRUNE_ABOVE_COUNT:
            self._records = {record.track.id: record for record in self.get_riskiest()}

    def add_frame(self, annotated: NDArray[np.uint8], detected_tracks: Sequence[Track]) -> None:
        """Store the BGR frame `annotated` for each of its `detected_tracks` that it shows better than before."""
        jpeg = None
        for track in detected_tracks:
            record = self._records.get(track.id)
            has_no_alarm, risk_distance_m = get_risk_sort_key(track)
            if record and (has_no_alarm, not track.name, _FRAME_RISK_RATIO * risk_distance_m) < record.jpeg_sort_key:
                jpeg = jpeg or encode_report_frame(annotated)
                record.jpeg = jpeg
                record.jpeg_sort_key = has_no_alarm, not track.name, risk_distance_m
