"""Rewrite a ROS 2 bag with the current marine_perception_msgs definitions, so that `ros2 bag play` can publish it.

    python scripts/upgrade_bag.py OLD_BAG NEW_BAG

ROS 2 subscribers cannot decode a message whose definition has gained a field. Each new field is written as "no value":
NaN, 0 or empty. Other message types are copied unchanged. OLD_BAG must contain its definitions, as MCAP bags do.
"""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.interfaces import ConnectionExtRosbag2
from rosbags.rosbag2 import StoragePlugin, Writer, WriterError

from marine_perception.conversions.codec import PACKAGE, build_message, load_typestore, serialize_message


def upgrade_value(value: Any) -> Any:
    """Rebuild each message of PACKAGE in `value` with its current definition."""
    if isinstance(value, list):
        return [upgrade_value(item) for item in value]
    if not getattr(value, "__msgtype__", "").startswith(f"{PACKAGE}/"):
        return value
    _, field_definitions = load_typestore().fielddefs[value.__msgtype__]
    stored_names = {field.name for field in dataclasses.fields(value)}
    fields = {name: upgrade_value(getattr(value, name)) for name, _ in field_definitions if name in stored_names}
    return build_message(value.__msgtype__, **fields)


def upgrade_bag(input_path: Path, output_path: Path) -> None:
    """Write the messages of the bag `input_path` to a new MCAP bag at `output_path`, which must not exist."""
    with AnyReader([input_path]) as reader, Writer(output_path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        output_connections = {}
        for connection, received_ns, data in reader.messages():
            is_own_type = connection.msgtype.startswith(f"{PACKAGE}/")
            if connection.topic not in output_connections:
                assert isinstance(connection.ext, ConnectionExtRosbag2), f"{input_path} is not a ROS 2 bag"
                output_connections[connection.topic] = writer.add_connection(
                    connection.topic,
                    connection.msgtype,
                    typestore=load_typestore() if is_own_type else reader.typestore,
                    offered_qos_profiles=connection.ext.offered_qos_profiles,
                )
            if is_own_type:
                data = serialize_message(upgrade_value(reader.deserialize(data, connection.msgtype)))
            writer.write(output_connections[connection.topic], received_ns, data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old_bag", type=Path)
    parser.add_argument("new_bag", type=Path)
    arguments = parser.parse_args()
    try:
        upgrade_bag(arguments.old_bag, arguments.new_bag)
    except (AnyReaderError, WriterError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
