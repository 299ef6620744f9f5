"""Reads ROS 1 and ROS 2 bags as one message stream: SQLite or MCAP, compressed, split or truncated."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from marine_perception.errors import InputError
from marine_perception.io.readers.bag_recovery import (
    MCAP_MAGIC,
    ROS1_MAGIC,
    SQLITE_MAGIC,
    ZSTD_MAGIC,
    Channel,
    Record,
    find_sqlite_journals,
    read_magic,
    recover_records,
    zstd,
)
from marine_perception.io.readers.text_files import sort_paths_naturally

NMEA_SENTENCE_TYPE = "nmea_msgs/msg/Sentence"
NMEA_SENTENCE_DEFINITION = "std_msgs/Header header\nstring sentence"  # bags before Iron contain no definitions
_BAG_FILENAME = re.compile(r"\.(mcap|db3)(\.zstd)?$|\.bag(\.active)?$", re.IGNORECASE)
_COPY_BLOCK_BYTES = 1 << 20

_RosbagsReader = rosbag1.Reader | rosbag2.Reader


@dataclass(frozen=True)
class Topic:
    name: str
    type: str  # such as sensor_msgs/msg/Imu, for ROS 1 too
    count: int


@dataclass(frozen=True)
class _BagFile:
    path: Path
    has_index: bool
    start_ns: int
    end_ns: int
    topics: set[str]


def is_bag(path: Path) -> bool:
    """Return whether `path` is a bag file, or a directory that contains bag files."""
    if path.is_dir():
        return bool(_list_bag_files(path))
    return bool(_BAG_FILENAME.search(path.name)) or read_magic(path).startswith((ROS1_MAGIC, MCAP_MAGIC, SQLITE_MAGIC))


class Bag:
    """An open bag, for use in a `with` block. It does not read metadata.yaml, which is missing after a crash.

    `warnings` describes the corrupt files. Messages are decoded only on request, so other types may be unknown.
    """

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        self.path = path
        self.warnings: list[str] = []
        self.topics: dict[str, Topic] = {}
        self._idle_readers: dict[Path, _RosbagsReader] = {}
        self._temporary_directory = TemporaryDirectory(prefix="marine_perception_")
        try:
            paths = [self._decompress_file(file) for file in (_list_bag_files(path) if path.is_dir() else [path])]
            self._files = sorted(filter(None, map(self._scan_file, paths)), key=lambda file: file.start_ns)
            if not self._files:
                raise InputError(f"{path}: not a ROS bag, or one with no readable message")
        except BaseException:
            self.close()
            raise
        self.is_ros1 = read_magic(self._files[0].path).startswith(ROS1_MAGIC)
        self.start_s = self._files[0].start_ns * 1e-9
        self.end_s = max(file.end_ns for file in self._files) * 1e-9
        self._ros1_typestore = get_typestore(Stores.EMPTY)
        self._ros2_typestore = get_typestore(Stores.ROS2_HUMBLE)

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the files, and delete the decompressed copies."""
        while self._idle_readers:
            self._idle_readers.popitem()[1].close()
        self._temporary_directory.cleanup()

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the serialized messages of `topics` in recorded order."""
        for file in self._files:
            if not any(topic in topics for topic in file.topics):
                continue
            if not file.has_index:
                yield from (record for record in recover_records(file.path) if record.channel.topic in topics)
                continue
            try:
                with self._acquire_reader(file.path) as reader:
                    connections = [connection for connection in reader.connections if connection.topic in topics]
                    channels = {connection.id: _to_channel(connection) for connection in connections}
                    for connection, received_ns, data in reader.messages(connections):
                        yield Record(channels[connection.id], received_ns, data)
            except Exception as error:  # rosbags propagates whatever its decompressors and SQLite raise
                self._add_warning(f"{file.path.name} is corrupt ({error}); the rest of that file is skipped")

    def decode_record(self, record: Record) -> Any:
        """Return the message, which has the same fields as rclpy's. Raise InputError if it is corrupt."""
        message_type = record.channel.type
        try:
            if self.is_ros1:
                _register_type(self._ros1_typestore, record.channel)
                return self._ros1_typestore.deserialize_ros1(record.data, message_type)
            _register_type(self._ros2_typestore, record.channel)
            return self._ros2_typestore.deserialize_cdr(_decompress_message(record.data), message_type)
        except Exception as error:
            raise InputError(f"a message cannot be deserialized as {message_type}") from error

    def to_cdr(self, record: Record) -> bytes:
        """Return the message serialized for ROS 2, without decoding it. Raise InputError if it is corrupt."""
        try:
            if not self.is_ros1:
                return _decompress_message(record.data)
            _register_type(self._ros2_typestore, record.channel)
            return bytes(self._ros2_typestore.ros1_to_cdr(record.data, record.channel.type))
        except Exception as error:
            raise InputError(f"a message cannot be deserialized as {record.channel.type}") from error

    def read_first_messages(self, topic: str, count: int) -> list[tuple[float, Any]]:
        """Return the receive time in seconds and the message of each intact record among the first `count`."""
        messages = []
        for record in islice(self.read_records({topic}), count):
            with suppress(InputError):
                messages.append((record.received_ns * 1e-9, self.decode_record(record)))
        return messages

    @contextmanager
    def _acquire_reader(self, path: Path) -> Iterator[_RosbagsReader]:
        """Yield a reader. One is cached, because opening reads the whole index and the first file is read often."""
        reader = self._idle_readers.pop(path, None)
        if reader is None:
            reader = rosbag1.Reader(path) if read_magic(path).startswith(ROS1_MAGIC) else rosbag2.Reader(path)
            reader.open()
        try:
            yield reader
        finally:
            if self._idle_readers:
                reader.close()
            else:
                self._idle_readers[path] = reader

    def _decompress_file(self, path: Path) -> Path:
        """Return `path`, or a temporary decompressed copy if rosbag2 compressed the whole file."""
        if not read_magic(path).startswith(ZSTD_MAGIC):
            return path
        copy_path = Path(self._temporary_directory.name, path.stem)
        with zstd.open(path) as source, copy_path.open("wb") as target, suppress(EOFError, zstd.ZstdError):
            while block := source.read1(_COPY_BLOCK_BYTES):
                target.write(block)
        return copy_path

    def _scan_file(self, path: Path) -> _BagFile | None:
        """Add the file's message counts to `topics`, and return its description, or None if it has no message."""
        counts: Counter[tuple[str, str]] = Counter()  # by topic and message type
        try:
            if find_sqlite_journals(path):
                raise InputError("the newest messages are in a journal")
            with self._acquire_reader(path) as reader:
                for connection in reader.connections:
                    counts[connection.topic, connection.msgtype] += connection.msgcount
                start_ns = reader.start_time
                end_ns = reader.end_time
            has_index = True
        except Exception:
            counts.clear()
            start_ns = 2**64
            end_ns = 0
            has_index = False
            for record in recover_records(path):
                counts[record.channel.topic, record.channel.type] += 1
                start_ns = min(start_ns, record.received_ns)
                end_ns = max(end_ns, record.received_ns)
            self._add_warning(
                f"{path.name} has no usable index and may be truncated; {counts.total()} messages were recovered"
            )
        for (name, message_type), count in counts.items():
            topic = self.topics.get(name, Topic(name, message_type, 0))
            if count and topic.type == message_type:
                self.topics[name] = Topic(name, message_type, topic.count + count)
        return _BagFile(path, has_index, start_ns, end_ns, {name for name, _ in counts}) if counts.total() else None

    def _add_warning(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def _list_bag_files(directory: Path) -> list[Path]:
    paths = [path for path in directory.iterdir() if _BAG_FILENAME.search(path.name) and path.is_file()]
    # `ros2 bag play` leaves a decompressed copy next to each compressed file.
    return sort_paths_naturally(
        path for path in paths if not (path.suffix == ".zstd" and path.with_suffix("").exists())
    )


def _to_channel(connection: Connection) -> Channel:
    has_msg_definition = connection.msgdef.format == MessageDefinitionFormat.MSG
    return Channel(connection.topic, connection.msgtype, connection.msgdef.data if has_msg_definition else "")


def _register_type(typestore: Typestore, channel: Channel) -> None:
    """Add the channel's message type to `typestore` from the bag's definition, if it is unknown."""
    if channel.type in typestore.fielddefs:
        return
    definition = channel.definition or (NMEA_SENTENCE_DEFINITION if channel.type == NMEA_SENTENCE_TYPE else None)
    if definition is not None:
        types = get_types_from_msg(definition, channel.type)
        typestore.register({name: fields for name, fields in types.items() if name not in typestore.fielddefs})


def _decompress_message(data: bytes) -> bytes:
    """Undo rosbag2's per-message compression. A CDR message starts with a zero byte, so the magic is unambiguous."""
    return zstd.decompress(data) if data[: len(ZSTD_MAGIC)] == ZSTD_MAGIC else data
