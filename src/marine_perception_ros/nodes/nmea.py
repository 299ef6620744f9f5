"""The `nmea` node: decodes NMEA 0183 from a topic, sockets, serial ports and log files into reports for fusion."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from marine_perception_msgs.msg import AisReport, InstrumentReport, RadarContact
from std_msgs.msg import String

from marine_perception.config import Config
from marine_perception.conversions.reports import to_report_message
from marine_perception.conversions.sensors import get_header_stamp, get_nmea_text
from marine_perception.fusion.diagnostics import DiagnosticLevel, HealthStatus
from marine_perception.io.streams.nmea_sources import NmeaSource, open_source
from marine_perception.navigation import reports
from marine_perception.navigation.nmea import NmeaDecoder
from marine_perception.navigation.time_synchronization import TimeSynchronizer
from marine_perception_ros.nodes.base import PerceptionNode
from marine_perception_ros.subscriptions import FAULT_HOLD_S, TopicCandidate
from marine_perception_ros.topics import REPORT_QUEUE_DEPTH

_NMEA_TOPIC = "nmea"
_READ_TIMEOUT_S = 0.2
_MAX_REPORTED_SKIP_REASONS = 3


@dataclass
class _SentenceStream:
    """The decoder of one source, with the monotonic time and the skip count at its latest report."""

    decoder: NmeaDecoder
    last_report_time_s: float = field(default_factory=time.monotonic)
    skipped_count_at_last_report: int = 0


class NmeaNode(PerceptionNode):
    """Reads the `nmea` topic on the executor, and each of `nmea.sources` on its own thread."""

    parameter_groups = ("nmea",)

    def load_resources(self, config: Config) -> None:
        for address in config.nmea.sources:  # an invalid address fails the configure transition
            open_source(address, config).close()

    def create_interfaces(self, config: Config) -> None:
        self._synchronizer = TimeSynchronizer(config.inputs.clock_tolerance_s)
        self._streams = {
            name: _SentenceStream(NmeaDecoder(config.nmea)) for name in (_NMEA_TOPIC, *config.nmea.sources)
        }
        self._target_publishers = {
            reports.AisReport: self.add_publisher(AisReport, "ais/reports", REPORT_QUEUE_DEPTH),
            reports.RadarContact: self.add_publisher(RadarContact, "radar/contacts", REPORT_QUEUE_DEPTH),
        }
        self._instrument_publisher = self.add_publisher(InstrumentReport, "nmea/instruments", REPORT_QUEUE_DEPTH)
        self._sources = [open_source(address, config) for address in config.nmea.sources]
        candidates = [TopicCandidate(_NMEA_TOPIC, message_type) for message_type in _get_sentence_types()]
        self.add_subscription(
            candidates, self._on_sentence, depth=REPORT_QUEUE_DEPTH, raw=False, optional=bool(self._sources)
        )
        self._stop_event = threading.Event()
        self._reader_threads = [
            threading.Thread(target=self._read_source, args=[source], daemon=True) for source in self._sources
        ]
        for thread in self._reader_threads:
            thread.start()

    def destroy_interfaces(self) -> None:
        self._stop_event.set()
        for thread in self._reader_threads:
            thread.join()

    def get_health(self) -> Sequence[HealthStatus]:
        for source, thread in zip(self._sources, self._reader_threads, strict=True):
            if not thread.is_alive():
                raise RuntimeError(f"the reader thread of {source.address} has exited")
        error_messages = {source.address: source.error_message for source in self._sources}
        return [self._get_stream_health(name, error_messages.get(name, "")) for name in self._streams]

    def _get_stream_health(self, name: str, error_message: str) -> HealthStatus:
        input_name = f"sentences from {name}"
        if error_message:
            return HealthStatus(input_name, DiagnosticLevel.ERROR, "source_down", error_message)
        stream = self._streams[name]
        skip_counts = stream.decoder.skipped.copy()  # the reader thread updates the original
        summary = f"{stream.decoder.sentence_count} read"
        for reason, count in skip_counts.most_common(_MAX_REPORTED_SKIP_REASONS):
            summary += f"; {count} skipped: {reason}"
        elapsed_s = time.monotonic() - stream.last_report_time_s
        if skip_counts.total() > stream.skipped_count_at_last_report and elapsed_s > FAULT_HOLD_S:
            message = f"no usable sentence for {elapsed_s:.0f} s (check the baud rate): {summary}"
            return HealthStatus(input_name, DiagnosticLevel.WARNING, "garbage", message)
        return HealthStatus(input_name, DiagnosticLevel.OK, "ok", summary)

    def _on_sentence(self, message: Any) -> None:
        # Without a reference sensor the result is on the node's clock, from which fusion converts it.
        stamp = self._synchronizer.synchronize_sentence(_NMEA_TOPIC, get_header_stamp(message), self.get_time_s())
        self._decode_line(_NMEA_TOPIC, get_nmea_text(message), stamp)

    def _read_source(self, source: NmeaSource) -> None:
        while not self._stop_event.is_set():
            for line in source.read(_READ_TIMEOUT_S):
                self._decode_line(source.address, line, self.get_time_s())
        source.close()

    def _decode_line(self, stream_name: str, line: str, receive_time_s: float) -> None:
        stream = self._streams[stream_name]
        for report in stream.decoder.decode(line, receive_time_s):
            stream.last_report_time_s = time.monotonic()
            stream.skipped_count_at_last_report = stream.decoder.skipped.total()
            publisher = self._target_publishers.get(type(report), self._instrument_publisher)
            publisher.publish_if_subscribed(to_report_message, report)


def _get_sentence_types() -> list[Any]:
    """Return the message types of the `nmea` topic, in order of preference. nmea_msgs is optional."""
    try:
        from nmea_msgs.msg import Sentence
    except ImportError:
        return [String]
    return [Sentence, String]
