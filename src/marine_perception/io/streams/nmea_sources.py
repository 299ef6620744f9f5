"""Receives live NMEA from UDP, TCP, a serial port or a replayed log, without ROS."""

import ipaddress
import re
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import serial

from marine_perception.config import Config
from marine_perception.errors import InputError
from marine_perception.io.readers.nmea_log import is_nmea_log, read_timed_sentences
from marine_perception.io.run_log import RunLog
from marine_perception.navigation.sentences import MAX_LINE_LENGTH

RETRY_INTERVAL_S = 1.0
TCP_IDLE_TIMEOUT_S = 60.0  # a server that loses power never closes its connection

_CONNECT_TIMEOUT_S = 1.0
_DEFAULT_PORT = 10110  # IANA's port for NMEA 0183
_DEFAULT_BAUD_RATE = 38_400  # IEC 61162-2, which AIS uses
_MAX_BAUD_RATE = 4_000_000  # Linux termios
_MAX_READ_BYTES = 65_536
_MAX_REPLAY_GAP_S = 30.0
_TRAILING_CHECKSUM = re.compile(rb"\*[0-9A-Fa-f]{2}$")


class NmeaSource(ABC):
    """A source of lines that reconnects by itself. While it is down, `error_message` gives the cause."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.error_message = "not opened yet"
        self._partial_line = b""
        self._next_retry_time_s = 0.0

    def read(self, timeout_s: float) -> list[str]:
        """Return the complete lines received, blocking up to about `timeout_s` for the first. It does not raise."""
        if self.error_message and (retry_delay_s := self._next_retry_time_s - time.monotonic()) > 0:
            time.sleep(min(retry_delay_s, timeout_s))
            return []
        try:
            if self.error_message:
                self._open()
                self.error_message = ""
            data = self._receive_data(timeout_s)
        except OSError as error:
            self.close()
            self.error_message = error.strerror or str(error)
            self._partial_line = b""
            self._next_retry_time_s = time.monotonic() + RETRY_INTERVAL_S
            return []
        *lines, partial_line = re.split(rb"[\r\n]", self._partial_line + data)
        self._partial_line = partial_line[: MAX_LINE_LENGTH + 1]  # a wrong baud rate gives no line terminators
        if len(partial_line) > MAX_LINE_LENGTH:
            lines.append(self._partial_line)
            self._partial_line = b""
        return [line.decode("latin-1") for line in lines if line]

    @abstractmethod
    def close(self) -> None:
        """Release the socket, port or file."""

    @abstractmethod
    def _open(self) -> None: ...

    @abstractmethod
    def _receive_data(self, timeout_s: float) -> bytes: ...


def open_source(address: str, config: Config) -> NmeaSource:
    """Return the source for an entry of `nmea.sources`. Raise InputError if `address` is invalid; `read` connects."""
    try:
        url = urlsplit(address)
        path = unquote(url.netloc + url.path)
        if url.scheme == "udp":
            return _UdpSource(address, url.hostname or "127.0.0.1", url.port or _DEFAULT_PORT)
        if url.scheme == "tcp" and url.hostname:
            return _TcpSource(address, url.hostname, url.port or _DEFAULT_PORT)
        options = parse_qs(url.query)
        baud_rate = int(options.pop("baud", [_DEFAULT_BAUD_RATE])[0])
        if url.scheme == "serial" and path and not options and 0 < baud_rate <= _MAX_BAUD_RATE:
            return _SerialSource(address, path, baud_rate)
    except ValueError as error:
        raise InputError(f"NMEA source {address!r}: {error}") from None
    if url.scheme == "file":
        if not (Path(path).is_file() and is_nmea_log(Path(path))):
            raise InputError(f"NMEA source {address!r}: the file does not exist or has no NMEA sentence")
        return _ReplaySource(address, Path(path), config)
    raise InputError(
        f"NMEA source {address!r}: expected udp://[ADDRESS]:PORT, tcp://HOST:PORT, serial://DEVICE?baud=N or file://PATH"
    )


class _SocketSource(NmeaSource):
    def __init__(self, address: str, host: str, port: int) -> None:
        super().__init__(address)
        host.encode("idna")  # raises ValueError for an invalid host name
        self._host = host
        self._port = port
        self._socket: socket.socket | None = None

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self.error_message = "closed"

    def _read_socket(self, timeout_s: float) -> bytes | None:
        """Return the received bytes, or None on a timeout."""
        assert self._socket
        self._socket.settimeout(timeout_s)
        try:
            return self._socket.recv(_MAX_READ_BYTES)
        except (TimeoutError, BlockingIOError):
            return None


class _UdpSource(_SocketSource):
    def _open(self) -> None:
        family, socket_type, _, _, endpoint = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_DGRAM)[0]
        self._socket = socket.socket(family, socket_type)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # a plotter may receive the same broadcast
        self._socket.bind(endpoint)
        if family == socket.AF_INET and (group := ipaddress.IPv4Address(endpoint[0])).is_multicast:
            self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group.packed + bytes(4))

    def _receive_data(self, timeout_s: float) -> bytes:
        # Some senders omit the line terminator, and serial bridges split sentences at any byte.
        data = self._read_socket(timeout_s) or b""
        ends_with_checksum = _TRAILING_CHECKSUM.search(self._partial_line[-2:] + data[-3:])
        return data + b"\n" if data and ends_with_checksum else data


class _TcpSource(_SocketSource):
    def _open(self) -> None:
        self._socket = socket.create_connection((self._host, self._port), _CONNECT_TIMEOUT_S)
        self._last_receive_time_s = time.monotonic()

    def _receive_data(self, timeout_s: float) -> bytes:
        data = self._read_socket(timeout_s)
        if data == b"":
            raise OSError("the server closed the connection")
        if data:
            self._last_receive_time_s = time.monotonic()
        elif time.monotonic() - self._last_receive_time_s > TCP_IDLE_TIMEOUT_S:
            raise OSError(f"no data from the server for {TCP_IDLE_TIMEOUT_S:g} s")
        return data or b""


class _SerialSource(NmeaSource):
    def __init__(self, address: str, device: str, baud_rate: int) -> None:
        super().__init__(address)
        self._port = serial.Serial(baudrate=baud_rate, exclusive=True)
        self._port.port = device

    def close(self) -> None:
        self._port.close()
        self.error_message = "closed"

    def _open(self) -> None:
        try:
            self._port.open()
        except ValueError as error:  # the port does not support the baud rate
            raise OSError(str(error)) from None

    def _receive_data(self, timeout_s: float) -> bytes:
        if self._port.timeout != timeout_s:
            self._port.timeout = timeout_s
        return self._port.read(1) + self._port.read(self._port.in_waiting)


class _ScheduledLine(NamedTuple):
    elapsed_s: float  # since the replay started
    data: bytes


class _ReplaySource(NmeaSource):
    """Replays a log once, in real time."""

    def __init__(self, address: str, path: Path, config: Config) -> None:
        super().__init__(address)
        self._lines = _schedule_lines(path, config)
        self._next_line = next(self._lines, None)

    def close(self) -> None:
        self._lines = iter(())
        self._next_line = None
        self.error_message = "closed"

    def _open(self) -> None:
        self._start_time_s = time.monotonic()

    def _receive_data(self, timeout_s: float) -> bytes:
        if self._next_line is None:
            raise OSError("the log has ended")
        time.sleep(min(max(self._get_delay_s(self._next_line), 0.0), timeout_s))
        data = b""
        while self._next_line and self._get_delay_s(self._next_line) <= 0 and len(data) < _MAX_READ_BYTES:
            data += self._next_line.data
            self._next_line = next(self._lines, None)
        return data

    def _get_delay_s(self, line: _ScheduledLine) -> float:
        return self._start_time_s + line.elapsed_s - time.monotonic()


def _schedule_lines(path: Path, config: Config) -> Iterator[_ScheduledLine]:
    """Yield each sentence with its replay time. Gaps are limited to _MAX_REPLAY_GAP_S, and time never decreases."""
    elapsed_s = 0.0
    latest_time_s = None
    for clock, sentence in read_timed_sentences(path, config, RunLog()):
        step_s = 0.0 if latest_time_s is None else clock.now_s - latest_time_s
        if not -_MAX_REPLAY_GAP_S < step_s < 0:
            elapsed_s += min(max(step_s, 0.0), _MAX_REPLAY_GAP_S)
            latest_time_s = clock.now_s
        yield _ScheduledLine(elapsed_s, sentence.text.encode() + b"\n")
