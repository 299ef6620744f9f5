"""RT-FogNet's ships and buoys, alone."""

from marine_perception_ros.launching import paper_node


def generate_launch_description():
    return paper_node("detect")
