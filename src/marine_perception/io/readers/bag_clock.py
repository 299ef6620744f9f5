"""Applies the time-synchronization policy to a bag, and records its faults in the run log."""

import math
from collections.abc import Mapping

from marine_perception.conversions.sensors import get_header_stamp
from marine_perception.io.readers.bag import Bag
from marine_perception.io.readers.bag_topics import BagTopics
from marine_perception.io.run_log import RunLog
from marine_perception.navigation.time_synchronization import (
    MAX_BACKLOG_S,
    OFFSET_WINDOW_LENGTH,
    ClockFaultType,
    TimeSynchronizer,
)


class BagClock:
    """A `TimeSynchronizer` whose local clock is the recorder's."""

    def __init__(
        self, bag: Bag, topics: BagTopics, time_offsets_s: Mapping[str, float], tolerance_s: float, run_log: RunLog
    ) -> None:
        """Estimate the clock of each topic in `time_offsets_s`, which holds what is added to that topic's stamps."""
        self._nmea_topics = topics.nmea
        self._time_offsets_s = time_offsets_s
        self._run_log = run_log
        self._logged_faults: set[tuple[str, ClockFaultType]] = set()
        self._common_time_s = -math.inf
        self._time_shift_s = 0.0  # the sum of the common clock's backward jumps

        navigation_topics = [topic for topic in (topics.ins, topics.fix) if topic]
        # Cameras are references only when there is no other sensor to be out of step with.
        fallback_topics = topics.nmea if navigation_topics or topics.nmea else tuple(time_offsets_s)
        self._synchronizer = TimeSynchronizer(tolerance_s, navigation_topics, fallback_topics)
        self._synchronizer.update_time(bag.start_s)
        for topic, time_offset_s in time_offsets_s.items():
            samples = [
                (receive_time_s, stamp)
                for receive_time_s, message in bag.read_first_messages(topic, OFFSET_WINDOW_LENGTH)
                if (stamp := get_header_stamp(message))
            ]
            self._synchronizer.initialize_sensor(topic, samples, time_offset_s)
        self.latency_spread_s = self._synchronizer.compute_latency_spread_s()

    def synchronize(self, topic: str, message: object, receive_time_s: float) -> float | None:
        """Return the stamp to use for `message`, or None if it must be dropped. Call it in recorded order."""
        synchronizer = self._synchronizer
        header_stamp = get_header_stamp(message)
        stamp: float | None
        if topic in self._nmea_topics:
            stamp = synchronizer.synchronize_sentence(topic, header_stamp, receive_time_s)
        else:
            time_offset_s = self._time_offsets_s[topic]
            stamp = synchronizer.synchronize(topic, header_stamp, receive_time_s, time_offset_s=time_offset_s)
        fault = synchronizer.faults.get(topic)
        if fault and (topic, fault.fault_type) not in self._logged_faults:
            self._logged_faults.add((topic, fault.fault_type))
            self._run_log.add_warning(f"{topic}: {fault.message}")
        self._update_time_shift(synchronizer.update_time(receive_time_s))
        if stamp is None:
            self._run_log.count_skipped(topic, "message with a repeated or outlying stamp")
            return None
        return stamp + self._time_shift_s

    def is_timed_by_arrival(self, topic: str) -> bool:
        """Return whether the latest message of `topic` has an unknown capture time."""
        return self._synchronizer.is_timed_by_arrival(topic)

    def _update_time_shift(self, common_time_s: float) -> None:
        """Keep the result files in time order when the bag was recorded from a looping replay."""
        jump_s = self._common_time_s - common_time_s
        if jump_s > MAX_BACKLOG_S:
            self._time_shift_s += jump_s
            self._run_log.add_warning(f"all stamps jump back by {jump_s:,.0f} s; later ones are shifted by as much")
        self._common_time_s = common_time_s
