import os
import socket
import time

import pytest

from marine_perception.config import Config
from marine_perception.errors import InputError
from marine_perception.io.streams import nmea_sources

HDT = "$HEHDT,1,T*30"


@pytest.fixture
def open_source(monkeypatch):
    monkeypatch.setattr(nmea_sources, "RETRY_INTERVAL_S", 0.01)
    opened_sources = []

    def open_source(address):
        opened_sources.append(nmea_sources.open_source(address, Config()))
        return opened_sources[-1]

    yield open_source
    for source in opened_sources:
        source.close()


def read_until(source, is_done):
    lines, deadline = [], time.monotonic() + 20
    while not is_done(lines):
        assert time.monotonic() < deadline, (lines, source.error_message)
        lines += source.read(0.01)
    return lines


def test_udp_source_on_loopback_reassembles_sentences(open_source):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    udp = open_source(f"udp://:{port}")
    read_until(udp, lambda _: not udp.error_message)
    assert udp._socket.getsockname() == ("127.0.0.1", port)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for datagram in (HDT, HDT[:5], HDT[5:-1], HDT[-1:], f"\r\n{HDT}\r\n{HDT}\r\n"):
            sender.sendto(datagram.encode(), ("127.0.0.1", port))
    assert read_until(udp, lambda lines: len(lines) == 4) == [HDT] * 4


def test_tcp_source_reconnect_discards_partial_line(open_source):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        tcp = open_source(f"tcp://127.0.0.1:{server.getsockname()[1]}")
        read_until(tcp, lambda _: "refused" in tcp.error_message)
        server.listen()
        for _ in range(2):
            read_until(tcp, lambda _: not tcp.error_message)
            with server.accept()[0] as client:
                client.sendall(f"{HDT}\r\n$HEH".encode())
            assert read_until(tcp, lambda _: "closed" in tcp.error_message) == [HDT]


def test_serial_source_unplugged_device_reconnects(open_source, tmp_path):
    device = tmp_path / "ttyAIS"
    port = open_source(f"serial://{device}?baud=4800")
    for _ in range(2):
        read_until(port, lambda _: "No such file" in port.error_message)
        master_fd, slave_fd = os.openpty()
        device.symlink_to(os.ttyname(slave_fd))
        read_until(port, lambda _: not port.error_message)
        os.write(master_fd, f"{HDT}\r\n".encode())
        assert read_until(port, len) == [HDT]
        device.unlink()
        os.close(master_fd)
        os.close(slave_fd)


def test_replay_source_yields_lines_then_reports_end(open_source, tmp_path):
    (tmp_path / "a.log").write_text(f"1700000000.0 {HDT}\n1700000000.05 $HEHDT,2,T*33\n")
    replay = open_source(f"file://{tmp_path}/a.log")
    assert read_until(replay, lambda _: "ended" in replay.error_message) == [HDT, "$HEHDT,2,T*33"]


@pytest.mark.parametrize("address", ["10110", "udp://:99999", "tcp://:1", "serial:///a?speed=1", "file:///no/such.log"])
def test_open_source_invalid_address_raises_input_error(open_source, address):
    with pytest.raises(InputError, match="NMEA source"):
        open_source(address)
