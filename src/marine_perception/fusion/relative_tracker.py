"""Hold the tracks of a camera whose heading or mount is unknown, in a frame that moves with own ship."""

import math
from collections.abc import Iterator

import numpy as np

from marine_perception.fusion.visual_attitude import VisualAttitude
from marine_perception.navigation.own_ship import Orientation, PositionEstimate
from marine_perception.tracking import imm
from marine_perception.tracking.pose import Pose, RelativeFrame
from marine_perception.tracking.track_table import TrackTable

_ORIGIN = PositionEstimate(0j, 0j, 1 + 0j, 0.0, math.inf)


class RelativeTracker:
    """One camera's track table, and own ship's pose in its frame.

    The frame's origin is own ship. Its axes are stabilized against own yaw by the camera's visual attitude, so a
    target on a steady relative course moves along a straight line. The frames of two cameras drift apart, and none is
    related to north, so these tracks are never associated with another sensor.
    """

    def __init__(self, track_ids: Iterator[int]) -> None:
        """Create an empty table that takes the ids of confirmed tracks from `track_ids`."""
        self.table = TrackTable(track_ids, is_relative=True)
        self.pose = Pose(0j, _ORIGIN, None, None)

    def update_attitude(self, attitude: VisualAttitude, *, has_height: bool) -> None:
        """Set the pose, and add the growth of its yaw error to the covariance of every track."""
        orientation = Orientation(attitude.yaw_rad, 0.0, None, 0.0)
        frame = RelativeFrame(has_height, attitude.unmeasured_yaw_fraction)
        self.pose = Pose(0j, _ORIGIN, orientation, attitude.rotation, frame)
        rows = self.table.get_active_rows()
        sensitivity = np.zeros((len(rows), imm.MODE_COUNT, imm.STATE_SIZE))  # of the state to a rotation about own ship
        imm.view_as_complex(sensitivity)[:] = 1j * imm.view_as_complex(self.table.mean[rows])
        outer_product = sensitivity[..., :, None] * sensitivity[..., None, :]
        self.table.covariance[rows] += attitude.yaw_variance_increment_rad2 * outer_product
