"""Encodes tracks as a radar's TTM and TLL sentences for a chart plotter, with true references and nautical units."""

import math
import re
from collections import deque

from marine_perception.fusion.results import Picture, Track, get_risk_sort_key
from marine_perception.navigation.parameters import TargetOutputParameters
from marine_perception.navigation.reports import KNOT_MPS, NAUTICAL_MILE_M
from marine_perception.navigation.sentences import compute_checksum

_MAX_SENTENCE_LENGTH = 80  # NMEA 0183: 82 with the line terminator
_RESERVED_CHARACTERS = re.compile(r"[^ -}]|[$!*,\\^]")
_NAME_PLACEHOLDER = "\0"
_ACTIVE_TARGET_RISK_FACTOR = 0.8  # hysteresis, so that two targets of similar risk do not alternate
_MAX_TCPA_MIN = 999.9
_PERIOD_TOLERANCE_S = 1e-3
_MINUTE_STEPS = 10_000  # four decimals
_DEGREE_STEPS = 60 * _MINUTE_STEPS


class TtmEncoder:
    """Assigns target numbers and encodes the sentences.

    A target keeps its number until it is reported lost. The number that has been free the longest is reused first.
    """

    def __init__(self, parameters: TargetOutputParameters) -> None:
        self._parameters = parameters
        self._free_numbers = deque(range(parameters.first_number, parameters.last_number + 1))
        self._max_target_count = min(parameters.max_targets, len(self._free_numbers))
        self._active_targets: dict[int, tuple[int, Track]] = {}  # target number and last reported state, by track ID
        self._last_report_time_s = -math.inf

    def update(self, fusion_result: Picture) -> list[str]:
        """Return the sentences that are due, highest risk first, without line terminators. Call it for every result."""
        if 0 <= fusion_result.stamp - self._last_report_time_s < self._parameters.period_s - _PERIOD_TOLERANCE_S:
            return []
        self._last_report_time_s = fusion_result.stamp
        ranked_tracks = sorted(filter(self._is_reportable, fusion_result.tracks), key=self._get_sort_key)
        selected_tracks = {track.id: track for track in ranked_tracks[: self._max_target_count]}
        sentences = []
        for track in selected_tracks.values():
            if track.id in self._active_targets:
                number = self._active_targets[track.id][0]
            elif self._free_numbers:
                number = self._free_numbers.popleft()
            else:
                continue  # it gets one of the numbers freed below in the next period
            self._active_targets[track.id] = number, track
            status = "Q" if track.stale or track.speed_mps is None else "T"  # query, tracking
            sentences += self._encode_target(number, track, status)
        lost_ids = [track_id for track_id in self._active_targets if track_id not in selected_tracks]
        return sentences + self._report_lost_targets(lost_ids)

    def report_all_lost(self) -> list[str]:
        """Return the sentences that report every target as lost, so that the plotter removes them."""
        return self._report_lost_targets(list(self._active_targets))

    def _report_lost_targets(self, track_ids: list[int]) -> list[str]:
        sentences = []
        for number, track in map(self._active_targets.pop, track_ids):
            self._free_numbers.append(number)
            sentences += self._encode_target(number, track, "L")
        return sentences

    def _is_reportable(self, track: Track) -> bool:
        has_position = (track.range_m is not None and track.bearing_deg is not None) or track.latitude_deg is not None
        is_included = self._parameters.include_ais or "ais" not in track.sources
        return has_position and is_included and track.label != "virtual_aid"

    def _get_sort_key(self, track: Track) -> tuple[bool, float]:
        has_no_alarm, risk_distance_m = get_risk_sort_key(track)
        if track.id in self._active_targets:
            risk_distance_m *= _ACTIVE_TARGET_RISK_FACTOR
        return has_no_alarm, risk_distance_m

    def _encode_target(self, number: int, track: Track, status: str) -> list[str]:
        seconds, hundredths = divmod(round(self._last_report_time_s * 100), 100)
        utc = f"{seconds // 3600 % 24:02d}{seconds // 60 % 60:02d}{seconds % 60:02d}.{hundredths:02d}"
        bodies = {}
        if track.range_m is not None and track.bearing_deg is not None:
            tcpa_s = track.tcpa_s if track.tcpa_s is not None and abs(track.tcpa_s) < _MAX_TCPA_MIN * 60 else None
            bodies["TTM"] = (
                f"{_format_number(track.range_m, NAUTICAL_MILE_M, 3)},{_format_angle(track.bearing_deg)},T,"
                f"{_format_number(track.speed_mps, KNOT_MPS, 1)},{_format_angle(track.course_deg)},T,"
                f"{_format_number(track.cpa_m, NAUTICAL_MILE_M, 3)},{_format_number(tcpa_s, 60, 1)},N,"
                f"{_NAME_PLACEHOLDER},{status},,{utc},A"
            )
        if track.latitude_deg is not None and track.longitude_deg is not None:
            latitude = _format_coordinate(track.latitude_deg, 2, "N", "S")
            longitude = _format_coordinate(track.longitude_deg, 3, "E", "W")
            bodies["TLL"] = f"{latitude},{longitude},{_NAME_PLACEHOLDER},{utc},{status},"
        talker = self._parameters.talker
        return [
            _build_sentence(f"{talker}{sentence_type},{number:02d},{bodies[sentence_type]}", track.name or "")
            for sentence_type in self._parameters.sentences
            if sentence_type in bodies
        ]


def _build_sentence(body: str, name: str) -> str:
    """Insert as much of `name` as fits into `body`, and add the delimiter and the checksum."""
    max_name_length = max(_MAX_SENTENCE_LENGTH - len("$*00") - len(body) + len(_NAME_PLACEHOLDER), 0)
    body = body.replace(_NAME_PLACEHOLDER, _RESERVED_CHARACTERS.sub(" ", name)[:max_name_length].strip())
    return f"${body}*{compute_checksum(body):02X}"


def _format_number(value: float | None, unit: float, decimal_count: int) -> str:
    return "" if value is None else f"{value / unit:.{decimal_count}f}"


def _format_angle(degrees: float | None) -> str:
    return "" if degrees is None else f"{round(degrees, 1) % 360:.1f}"


def _format_coordinate(degrees: float, digit_count: int, positive_hemisphere: str, negative_hemisphere: str) -> str:
    whole_degrees, minute_steps = divmod(round(abs(degrees) * _DEGREE_STEPS), _DEGREE_STEPS)
    hemisphere = negative_hemisphere if degrees < 0 else positive_hemisphere
    return f"{whole_degrees:0{digit_count}d}{minute_steps / _MINUTE_STEPS:07.4f},{hemisphere}"
