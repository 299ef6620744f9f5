"""Options that disable QoS event handlers.

Each handler slows every wake-up of rclpy's executor, and subscriptions.py detects the same incompatibilities.
"""

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks, SubscriptionEventCallbacks

NO_PUBLISHER_EVENTS = {"event_callbacks": PublisherEventCallbacks(use_default_callbacks=False)}
NO_SUBSCRIPTION_EVENTS = {"event_callbacks": SubscriptionEventCallbacks(use_default_callbacks=False)}
