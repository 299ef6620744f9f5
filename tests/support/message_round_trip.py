"""Serialization round trip for the tests of message conversions."""

from marine_perception.conversions.codec import deserialize_message, serialize_message


def round_trip_message(message):
    """Return `message` as a subscriber receives it."""
    return deserialize_message(serialize_message(message), message.__msgtype__)
