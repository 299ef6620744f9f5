"""The ROS 2 nodes: thin wrappers around the objects that an offline run uses."""
