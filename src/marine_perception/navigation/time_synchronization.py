"""The time-synchronization policy, for live sensors and for bags.

`TimeSynchronizer` maps each sensor's header stamps to one common clock, using their receive times.
`TimestampValidator` runs afterwards, inside fusion, on stamps alone: it detects outliers and time resets.
"""

import math
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum
from statistics import median
from typing import NamedTuple

from marine_perception.navigation.reports import Attitude, Heading, OwnShipReport

OFFSET_WINDOW_LENGTH = 5  # messages in the median of a sensor's clock offset
MAX_BACKLOG_S = 10.0  # the longest stall of a recorder or an executor that is not treated as a clock fault

_MAX_LATENCY_S = 0.5  # an offset up to this is transport latency, not a different clock
_STEADY_OFFSET_COUNT = 3  # consecutive messages that must share an offset for it to be a clock offset
_MAX_REPEAT_S = 1.5  # above 1 s, because some receivers stamp in whole seconds

_MAX_FORWARD_STEP_S = 3600.0  # a longer step between two stamps needs confirmation
_MAX_STEP_RATIO = 10  # so does a step this many times the previous one, if the stamp is in the future
_MAX_RESET_CONFIRMATION_STEP_S = 60.0  # between a stamp that jumped back and the stamp that confirms it
_MAX_OUTLIER_COUNT = 16


class ClockFaultType(Enum):
    ZERO_STAMP = "zero_stamp"
    REPEATED_STAMP = "repeated_stamp"
    CLOCK_OFFSET = "clock_offset"


class ClockFault(NamedTuple):
    fault_type: ClockFaultType
    message: str


@dataclass
class RepeatedStampTimer:
    """Measures how long a driver has been repeating one stamp."""

    stamp: float = math.nan
    first_receive_time_s: float = math.nan

    def update(self, stamp: float, receive_time_s: float) -> float:
        """Return the seconds since `stamp` was first received, or 0 if it differs from the previous stamp."""
        if stamp != self.stamp:
            self.stamp = stamp
            self.first_receive_time_s = receive_time_s
        return receive_time_s - self.first_receive_time_s


@dataclass
class _SensorState:
    repeat_timer: RepeatedStampTimer = field(default_factory=RepeatedStampTimer)
    offsets_s: deque[float] = field(default_factory=lambda: deque(maxlen=OFFSET_WINDOW_LENGTH))  # stamp - arrival
    last_synchronized_stamp: float = math.inf  # infinite until a stamp is within the tolerance, and after a fault
    backlog_start_s: float | None = None  # receive time of the first message of the current backlog


class TimeSynchronizer:
    """Maps the stamps of several sensors to one common clock.

    Receive times are on the local clock: the node's, or the recorder's for a bag. The common clock is the local clock
    while any sensor agrees with it. Otherwise it is the first reference sensor's clock, as for a bag that is played
    without /clock. All times are in seconds.

    | Stamps of a sensor                                  | Result                                      |
    |-----------------------------------------------------|---------------------------------------------|
    | Within the tolerance of the common clock            | Used                                        |
    | In order, and up to MAX_BACKLOG_S late for a moment | Used, so that a backlog is never made fresh |
    | Zero, or with a steady offset above the tolerance   | Timed by arrival, with an entry in `faults` |
    | Repeated for over 1.5 s                             | As above; dropped for a navigation sensor   |
    | Any other outlier                                   | Dropped                                     |
    """

    def __init__(
        self, tolerance_s: float, navigation_sensors: Sequence[str] = (), fallback_references: Sequence[str] = ()
    ) -> None:
        """Create a synchronizer.

        Args:
            tolerance_s: The parameter `inputs.clock_tolerance_s`.
            navigation_sensors: The INS and the GNSS, which are the reference sensors in that order.
            fallback_references: Further reference sensors, in order of preference.
        """
        self.tolerance_s = tolerance_s
        self.offset_s = 0.0  # common clock minus local clock
        self.faults: dict[str, ClockFault] = {}  # by sensor
        self._navigation_sensors = navigation_sensors
        self._reference_sensors = (*navigation_sensors, *fallback_references)
        self._sensors: dict[str, _SensorState] = {}
        self._median_offsets_s: dict[str, float] = {}
        self._local_time_s = 0.0
        self._common_time_s = 0.0

    def update_time(self, local_time_s: float) -> float:
        """Advance to `local_time_s`, and return the common time. It decreases only by more than the tolerance."""
        has_jumped_back = local_time_s < self._local_time_s - self.tolerance_s
        has_started = local_time_s and not self._local_time_s
        if has_jumped_back or has_started:
            self._sensors.clear()
            self._median_offsets_s.clear()
            self.offset_s = 0.0
        self._local_time_s = local_time_s
        common_time_s = local_time_s + self.offset_s
        if not self._common_time_s - self.tolerance_s <= common_time_s < self._common_time_s:
            self._common_time_s = common_time_s
        return self._common_time_s

    def initialize_sensor(self, sensor: str, samples: Collection[tuple[float, float]], time_offset_s: float) -> None:
        """Estimate a sensor's clock ahead of its messages, so that a recording loses none to the estimate.

        Args:
            sensor: The sensor's name.
            samples: The receive time and the non-zero stamp of each of its first messages.
            time_offset_s: As for `synchronize`.
        """
        state = self._sensors[sensor] = _SensorState()
        receive_times_s = {receive_time_s for receive_time_s, _ in samples}
        stamps = {stamp for _, stamp in samples}
        if len(stamps) == 1 and max(receive_times_s) - min(receive_times_s) > _MAX_REPEAT_S:
            state.repeat_timer = RepeatedStampTimer(stamps.pop(), -math.inf)
        elif samples:
            offset_s = median(stamp + time_offset_s - receive_time_s for receive_time_s, stamp in samples)
            state.offsets_s.extend([offset_s] * OFFSET_WINDOW_LENGTH)
            self._update_offset(sensor, state)

    def synchronize(
        self, sensor: str, stamp: float | None, receive_time_s: float, delay_s: float = 0.0, time_offset_s: float = 0.0
    ) -> float | None:
        """Return the stamp to use for a message, or None if the message must be dropped.

        Args:
            sensor: The sensor's name.
            stamp: The header stamp, or None if it is zero.
            receive_time_s: The local time now.
            delay_s: Processing time between the message's arrival and `receive_time_s`.
            time_offset_s: A camera's parameter. Adding it to the result gives the time on the common clock.
        """
        arrival_s = self.update_time(receive_time_s) - delay_s
        if stamp is None:
            self.faults[sensor] = ClockFault(ClockFaultType.ZERO_STAMP, "stamps are zero; timed by arrival")
            return arrival_s - time_offset_s
        state = self._sensors.get(sensor) or self._sensors.setdefault(sensor, _SensorState())
        if state.repeat_timer.update(stamp, receive_time_s - delay_s) > _MAX_REPEAT_S:
            # A stalled navigation driver repeats its last reading. A stalled camera is detected from its images.
            is_dropped = sensor in self._navigation_sensors
            action = "messages are dropped" if is_dropped else "timed by arrival"
            self.faults[sensor] = ClockFault(ClockFaultType.REPEATED_STAMP, f"repeats stamp {stamp:.3f}; {action}")
            return None if is_dropped else arrival_s - time_offset_s

        capture_time_s = stamp + time_offset_s
        state.offsets_s.append(capture_time_s + delay_s - receive_time_s)
        self._update_offset(sensor, state)
        arrival_s = self.update_time(receive_time_s) - delay_s
        error_s = capture_time_s - arrival_s
        if abs(error_s) <= self.tolerance_s:
            self.faults.pop(sensor, None)
            state.last_synchronized_stamp = stamp
            state.backlog_start_s = None
            if error_s < _MAX_LATENCY_S:
                self._common_time_s = max(self._common_time_s, capture_time_s)
            return stamp

        recent_offsets_s = list(state.offsets_s)[-_STEADY_OFFSET_COUNT:]
        is_steady = (
            len(recent_offsets_s) == _STEADY_OFFSET_COUNT
            and max(recent_offsets_s) - min(recent_offsets_s) <= self.tolerance_s
        )
        if stamp >= state.last_synchronized_stamp and -MAX_BACKLOG_S <= error_s < 0:
            if state.backlog_start_s is None:
                state.backlog_start_s = receive_time_s
            if not is_steady or receive_time_s - state.backlog_start_s <= self.tolerance_s:
                return stamp
        if not is_steady:
            return None
        state.last_synchronized_stamp = math.inf
        direction = "ahead of" if error_s > 0 else "behind"
        self.faults[sensor] = ClockFault(
            ClockFaultType.CLOCK_OFFSET,
            f"stamps are {abs(error_s):,.2f} s {direction} the common clock "
            f"(inputs.clock_tolerance_s = {self.tolerance_s:g}); timed by arrival",
        )
        return arrival_s - time_offset_s

    def synchronize_sentence(self, sensor: str, stamp: float | None, receive_time_s: float) -> float:
        """Return the time of an NMEA message. It may have no stamp, and is never dropped, as it may be a fragment."""
        synchronized_stamp = None if stamp is None else self.synchronize(sensor, stamp, receive_time_s)
        return self.update_time(receive_time_s) if synchronized_stamp is None else synchronized_stamp

    def synchronize_report(self, stamp: float | None, receive_time_s: float) -> float:
        """Return the time of a decoded report, which may be old, and is stamped on the common or the local clock."""
        common_time_s = self.update_time(receive_time_s)
        if stamp is None:
            return common_time_s
        return min(stamp, stamp + self.offset_s, key=lambda candidate_s: abs(candidate_s - common_time_s))

    def is_timed_by_arrival(self, sensor: str) -> bool:
        """Return whether the sensor's latest accepted message has an unknown capture time."""
        return sensor in self.faults

    def compute_latency_spread_s(self) -> float:
        """Return how far arrival order can be from capture order, among the sensors whose stamps are used."""
        latencies_s = [self.offset_s - offset_s for offset_s in self._median_offsets_s.values()]
        latencies_s = [0.0, *(latency_s for latency_s in latencies_s if abs(latency_s) <= self.tolerance_s)]
        return max(latencies_s) - min(latencies_s)

    def _update_offset(self, sensor: str, state: _SensorState) -> None:
        offsets_s = self._median_offsets_s
        offsets_s[sensor] = median(state.offsets_s)
        reference_offsets_s = [offsets_s[name] for name in self._reference_sensors if name in offsets_s]
        agreeing_offsets_s = [
            offset_s for offset_s in (*reference_offsets_s, *offsets_s.values()) if abs(offset_s) <= self.tolerance_s
        ]
        offset_s = next(iter(agreeing_offsets_s or reference_offsets_s), 0.0)
        self.offset_s = 0.0 if abs(offset_s) <= _MAX_LATENCY_S else offset_s


class TimestampStatus(Enum):
    VALID = "valid"
    OUTLIER = "outlier"  # held back until the next report of the same type confirms or refutes it
    TIME_RESET = "time_reset"  # time has jumped back, as when a bag loops


class TimestampValidator:
    """Validates the stamps of each type of own-ship report against the earlier ones and the caller's time."""

    def __init__(self) -> None:
        self.now = -math.inf  # the caller's latest time
        self.outliers: deque[OwnShipReport] = deque(maxlen=_MAX_OUTLIER_COUNT)
        self._latest_stamps: dict[type, float] = {}
        self._latest_steps_s: dict[type, float] = {}
        self._outlier_stamps: dict[type, float] = {}
        self._attitude_stamp: float | None = None
        self._attitude_receive_time_s: float | None = -math.inf  # None if received since the last `update_time`

    def update_time(self, now: float) -> None:
        """Advance the caller's time to `now`."""
        self.now = max(self.now, now)
        if self._attitude_receive_time_s is None:
            self._attitude_receive_time_s = self.now

    def validate_stamp(self, report: OwnShipReport, max_jump_s: float) -> TimestampStatus:
        """Classify `report.stamp`. A jump over `max_jump_s` is an outlier until the next stamp continues from it."""
        report_type = type(report)
        stamp = report.stamp
        latest_stamp = self._latest_stamps.get(report_type, stamp)
        outlier_stamp = self._outlier_stamps.pop(report_type, -math.inf)
        step_s = stamp - latest_stamp
        max_step_s = max(max_jump_s, _MAX_STEP_RATIO * self._latest_steps_s.get(report_type, _MAX_FORWARD_STEP_S))
        is_expected = stamp - self.now <= max_jump_s or step_s <= max_step_s
        if not (is_expected and -max_jump_s <= step_s <= _MAX_FORWARD_STEP_S):
            max_confirmation_step_s = _MAX_RESET_CONFIRMATION_STEP_S if step_s < 0 else _MAX_FORWARD_STEP_S
            if not 0 < stamp - outlier_stamp <= max_confirmation_step_s:
                self._outlier_stamps[report_type] = stamp
                self.outliers.append(report)
                return TimestampStatus.OUTLIER
            if stamp < latest_stamp:
                self.outliers.append(report)
                return TimestampStatus.TIME_RESET
        self._latest_stamps[report_type] = max(latest_stamp, stamp)
        if step_s > 0:
            self._latest_steps_s[report_type] = step_s
        if report_type in (Attitude, Heading):
            self._attitude_stamp = self._latest_stamps[report_type]
            self._attitude_receive_time_s = None
        return TimestampStatus.VALID

    def is_timed_out(self, report_type: type, stamp: float, timeout_s: float) -> bool:
        """Return whether the latest valid report of `report_type` is more than `timeout_s` older than `stamp`."""
        return stamp - self._latest_stamps.get(report_type, -math.inf) > timeout_s

    def get_reference_time(self, now: float | None, timeout_s: float) -> float | None:
        """Return the expected stamp of a frame that arrives now: the attitude's until it times out, then `now`."""
        receive_time_s = self._attitude_receive_time_s
        if receive_time_s is None or 0 <= self.now - receive_time_s <= timeout_s:
            return self._attitude_stamp or now
        return now
