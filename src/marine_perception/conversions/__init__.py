"""Conversions between dataclasses and ROS 2 messages, without rclpy. Nodes and result bags use the same ones."""
