"""Recovers the records of a bag file that a power loss truncated, by reading it sequentially without its index.

Each reader yields the records before the first corrupt one, including the complete messages of a partial chunk.
"""

import bz2
import shutil
import sqlite3
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
from rosbags.typesys.msg import normalize_msgtype

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_RECORD_BYTES = 1 << 30
ROS1_MAGIC = b"#ROSBAG V2.0\n"
MCAP_MAGIC = b"\x89MCAP0\r\n"
SQLITE_MAGIC = b"SQLite format 3\0"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

# Opcodes of the ROS bag format 2.0.
_ROS1_MESSAGE_DATA = b"\x02"
_ROS1_CHUNK = b"\x05"
_ROS1_CONNECTION = b"\x07"
# Opcodes and layouts of the MCAP specification.
_MCAP_UNWRITTEN = 0x00  # a file system returns zeros for blocks that were never written
_MCAP_SCHEMA = 0x03
_MCAP_CHANNEL = 0x04
_MCAP_MESSAGE = 0x05
_MCAP_CHUNK = 0x06
_MCAP_DATA_END = 0x0F
_MCAP_RECORD_PREFIX = struct.Struct("<BQ")  # opcode, length
_MCAP_ID_BYTES = 2
_MCAP_CHUNK_COMPRESSION_OFFSET = 28
_MCAP_CHUNK_LENGTH_BYTES = 8
_MCAP_MESSAGE_LOG_TIME_OFFSET = 6
_MCAP_MESSAGE_DATA_OFFSET = 22

_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"bz2": bz2.BZ2Decompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"zstd": zstd.ZstdDecompressor,
}
_CORRUPTION_ERRORS = (
    struct.error,
    KeyError,
    ValueError,
    OSError,
    EOFError,
    RuntimeError,
    zstd.ZstdError,
    sqlite3.Error,
)


class Channel(NamedTuple):
    topic: str
    type: str  # such as sensor_msgs/msg/Imu, for ROS 1 too
    definition: str  # as a .msg file; empty if the bag has none


class Record(NamedTuple):
    channel: Channel
    received_ns: int
    data: bytes


def read_magic(path: Path) -> bytes:
    """Return enough leading bytes of the file to compare with any of the magic numbers."""
    with path.open("rb") as file:
        return file.read(len(SQLITE_MAGIC))


def recover_records(path: Path) -> Iterator[Record]:
    """Yield the intact records of a ROS 1, MCAP or SQLite bag file, in file order."""
    with path.open("rb") as file, suppress(*_CORRUPTION_ERRORS):
        magic = read_magic(path)
        if magic.startswith(ROS1_MAGIC):
            file.seek(len(ROS1_MAGIC))
            yield from _read_ros1_records(file, {}, is_chunk=False)
        elif magic.startswith(MCAP_MAGIC):
            file.seek(len(MCAP_MAGIC))
            yield from _read_mcap_records(file, {}, {}, is_chunk=False)
        elif magic.startswith(SQLITE_MAGIC):
            yield from _read_sqlite_records(path)


def find_sqlite_journals(path: Path) -> list[Path]:
    """Return the non-empty journals of a database that was never closed. They hold its newest messages."""
    candidates = (path.with_name(path.name + suffix) for suffix in ("-wal", "-journal"))
    return [journal for journal in candidates if journal.is_file() and journal.stat().st_size]


def _read_ros1_records(file: BinaryIO, channels: dict[bytes, Channel], is_chunk: bool) -> Iterator[Record]:
    while length_bytes := file.read(4):
        header = _parse_ros1_fields(_read_bytes(file, *struct.unpack("<I", length_bytes)))
        (size,) = struct.unpack("<I", file.read(4))
        if header[b"op"] == _ROS1_CHUNK and not is_chunk:
            # The recorder writes a chunk's size when it closes the chunk, so the last chunk's size is still zero.
            chunk = _decompress_chunk(header[b"compression"], _read_bytes(file, size or MAX_RECORD_BYTES))
            yield from _read_ros1_records(chunk, channels, is_chunk=True)
            continue
        body = _read_bytes(file, size)
        if len(body) < size:
            return
        if header[b"op"] == _ROS1_CONNECTION:
            fields = _parse_ros1_fields(body)
            message_type = normalize_msgtype(fields[b"type"].decode())
            definition = fields[b"message_definition"].decode()
            channels[header[b"conn"]] = Channel(header[b"topic"].decode(), message_type, definition)
        elif header[b"op"] == _ROS1_MESSAGE_DATA:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield Record(channels[header[b"conn"]], seconds * 10**9 + nanoseconds, body)


def _parse_ros1_fields(data: bytes) -> dict[bytes, bytes]:
    fields = {}
    stream = BytesIO(data)
    while stream.tell() < len(data):
        name, value = _read_length_prefixed(stream).split(b"=", 1)
        fields[name] = value
    return fields


def _read_mcap_records(
    file: BinaryIO, schemas: dict[bytes, tuple[str, str]], channels: dict[bytes, Channel], is_chunk: bool
) -> Iterator[Record]:
    while prefix := file.read(_MCAP_RECORD_PREFIX.size):
        opcode, size = _MCAP_RECORD_PREFIX.unpack(prefix)
        body = _read_bytes(file, size)
        fields = BytesIO(body)
        if opcode == _MCAP_CHUNK and not is_chunk:
            fields.seek(_MCAP_CHUNK_COMPRESSION_OFFSET)
            compression = _read_length_prefixed(fields)
            chunk = _decompress_chunk(compression, body[fields.tell() + _MCAP_CHUNK_LENGTH_BYTES :])
            yield from _read_mcap_records(chunk, schemas, channels, is_chunk=True)
        elif len(body) < size or opcode in (_MCAP_UNWRITTEN, _MCAP_DATA_END):
            return
        elif opcode == _MCAP_SCHEMA:
            schema_id = fields.read(_MCAP_ID_BYTES)
            message_type = _read_length_prefixed(fields)
            encoding = _read_length_prefixed(fields)
            definition = _read_length_prefixed(fields)
            schemas[schema_id] = message_type.decode(), definition.decode() if encoding == b"ros2msg" else ""
        elif opcode == _MCAP_CHANNEL:
            channel_id = fields.read(_MCAP_ID_BYTES)
            schema_id = fields.read(_MCAP_ID_BYTES)
            channels[channel_id] = Channel(_read_length_prefixed(fields).decode(), *schemas.get(schema_id, ("", "")))
        elif opcode == _MCAP_MESSAGE:
            (received_ns,) = struct.unpack_from("<Q", body, _MCAP_MESSAGE_LOG_TIME_OFFSET)
            yield Record(channels[body[:_MCAP_ID_BYTES]], received_ns, body[_MCAP_MESSAGE_DATA_OFFSET:])


def _read_sqlite_records(path: Path) -> Iterator[Record]:
    with TemporaryDirectory() as temporary_directory:
        uri = f"{path.resolve().as_uri()}?immutable=1"
        if journals := find_sqlite_journals(path):  # replaying a journal writes to the database, so use a copy
            for file in (path, *journals):
                shutil.copyfile(file, Path(temporary_directory, file.name))
            uri = Path(temporary_directory, path.name).as_uri()
        with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
            database.execute("PRAGMA writable_schema = ON")  # accepts a file shorter than its header says
            topic_rows = database.execute("SELECT id, name, type FROM topics")
            channels = {topic_id: Channel(str(name), str(type_name), "") for topic_id, name, type_name in topic_rows}
            message_rows = database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id")
            for topic_id, received_ns, data in message_rows:
                if isinstance(received_ns, int) and isinstance(data, bytes):
                    yield Record(channels[topic_id], received_ns, data)


def _decompress_chunk(compression: bytes, data: bytes) -> BinaryIO:
    if compression in (b"", b"none"):
        return BytesIO(data)
    return BytesIO(_DECOMPRESSORS[compression]().decompress(data, MAX_RECORD_BYTES))


def _read_length_prefixed(file: BinaryIO) -> bytes:
    return _read_bytes(file, *struct.unpack("<I", file.read(4)))


def _read_bytes(file: BinaryIO, size: int) -> bytes:
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"record size {size} exceeds MAX_RECORD_BYTES = {MAX_RECORD_BYTES}")
    return file.read(size)
