"""A publisher that builds messages only for topics with subscribers."""

from collections.abc import Callable
from typing import Any

from marine_perception.conversions.codec import serialize_message


class LazyPublisher:
    """Wraps the rclpy publisher `publisher`."""

    def __init__(self, publisher: Any) -> None:
        self.publisher = publisher

    @property
    def has_subscribers(self) -> bool:
        """Whether at least one subscription is matched."""
        return bool(self.publisher.get_subscription_count())

    def publish_if_subscribed(self, build: Callable[..., Any], *arguments: Any) -> None:
        """Publish the codec message `build(*arguments)`. Without subscribers, `build` is not called."""
        if self.has_subscribers:
            self.publisher.publish(serialize_message(build(*arguments)))
