"""Static TF tree of own ship's sensors. Accepts messages from rclpy and from bags, and does not depend on tf2."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marine_perception.geometry.rotations import rotation_from_quaternion

MAX_FRAME_COUNT = 1000

_MIN_SQUARED_NORM = 0.8  # of a unit quaternion, allowing for components that were rounded to one decimal
_MAX_SQUARED_NORM = 1.2


def from_quaternion_message(message: Any) -> NDArray[np.float64] | None:
    """Convert a geometry_msgs/Quaternion to a rotation matrix [3, 3].

    Returns None unless its norm is approximately 1. Zeros and NaN indicate that the publisher did not set it.
    """
    x, y, z, w = message.x, message.y, message.z, message.w
    if not _MIN_SQUARED_NORM < x * x + y * y + z * z + w * w < _MAX_SQUARED_NORM:
        return None
    return rotation_from_quaternion(x, y, z, w)


class StaticTransforms:
    """The static transforms received so far. They never expire, so a backward time jump does not clear them."""

    def __init__(self) -> None:
        # By child frame: the parent frame, and the matrix [4, 4] parent from child.
        self._parents: dict[str, tuple[str, NDArray[np.float64]]] = {}

    def add_message(self, message: Any) -> None:
        """Store the transforms of a tf2_msgs/TFMessage. One with an invalid rotation or translation is ignored."""
        for stamped_transform in message.transforms:
            rotation = from_quaternion_message(stamped_transform.transform.rotation)
            translation = stamped_transform.transform.translation
            if rotation is None or not math.isfinite(translation.x + translation.y + translation.z):
                continue
            child_frame = stamped_transform.child_frame_id.lstrip("/")
            if child_frame in self._parents or len(self._parents) < MAX_FRAME_COUNT:
                parent_from_child = np.eye(4)
                parent_from_child[:3, :3] = rotation
                parent_from_child[:3, 3] = translation.x, translation.y, translation.z
                self._parents[child_frame] = stamped_transform.header.frame_id.lstrip("/"), parent_from_child

    def lookup_transform(self, target_frame: str, source_frame: str) -> NDArray[np.float64] | None:
        """Return the matrix [4, 4] that maps points from `source_frame` to `target_frame`; None if not connected."""
        target_root, root_from_target = self._find_root(target_frame.lstrip("/"))
        source_root, root_from_source = self._find_root(source_frame.lstrip("/"))
        return np.linalg.inv(root_from_target) @ root_from_source if target_root == source_root else None

    def _find_root(self, frame: str) -> tuple[str, NDArray[np.float64]]:
        """Return the root of the tree that contains `frame`, and the matrix [4, 4] root from `frame`."""
        transform = np.eye(4)
        visited_frames = set()
        while frame in self._parents and frame not in visited_frames:  # an invalid URDF can contain a cycle
            visited_frames.add(frame)
            frame, parent_from_child = self._parents[frame]
            transform = parent_from_child @ transform
        return frame, transform
