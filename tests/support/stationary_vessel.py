"""Simulated sensor topics for the tests of the fusion node."""

import math
import time
from types import SimpleNamespace

import numpy as np
from marine_perception_msgs.msg import VisionResult
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Imu, NavSatFix

from marine_perception.classes import SceneClass
from marine_perception.conversions.codec import build_header, build_message, serialize_message
from marine_perception.conversions.vision import to_vision_result_message
from marine_perception.vision.results import Detection, FrameResult, Visibility, VisibilityCondition

CAMERA_HEIGHT_M = 4.0
CAMERA_FRAME_ID = "camera_optical"
VESSEL_SETTINGS = {"cameras": {"camera": {"height_m": CAMERA_HEIGHT_M}}}

IMAGE_WIDTH = 1280
IMAGE_HEIGHT = 720
FOCAL_LENGTH_PX = 1000.0
PUBLISH_PERIOD_S = 0.1
NORTH_ORIENTATION = SimpleNamespace(x=0.0, y=0.0, z=math.sqrt(0.5), w=math.sqrt(0.5))
# The box's bottom edge is 1000 px * 4 m / 40 m = 100 px below the center row.
BUOY_DETECTION = Detection("buoy", 0.9, (628.0, 428.0, 24.0, 32.0))


class StationaryVessel:
    """Publishes the sensors of a stationary vessel heading north, with a buoy 40 m ahead of a level camera.

    Remove a name from `enabled_sensors` to stop that sensor. `stamp_functions` maps a sensor's name to a function
    from the time of `get_time` to that sensor's stamp.
    """

    def __init__(self, ros, get_time=time.time, camera="camera", info_qos=10):
        self._get_time = get_time
        create_publisher = ros.node.create_publisher
        self._outputs = {
            "imu": (create_publisher(Imu, "ins/imu", 10), self._build_imu),
            "odometry": (create_publisher(Odometry, "ins/odometry", 10), self._build_odometry),
            "fix": (create_publisher(NavSatFix, "gnss/fix", 10), self._build_fix),
            "info": (create_publisher(CameraInfo, f"{camera}/camera_info", info_qos), self._build_camera_info),
            "result": (create_publisher(VisionResult, f"{camera}/results", 10), self._build_vision_result),
        }
        self.reset()
        self.timer = ros.node.create_timer(PUBLISH_PERIOD_S, self._publish_messages)

    def reset(self):
        self.enabled_sensors = {"imu", "fix", "info", "result"}
        self.stamp_functions = {}
        self.is_buoy_visible = True
        self.imu_has_orientation = True

    def _publish_messages(self):
        now_s = self._get_time()
        for sensor, (publisher, build) in self._outputs.items():
            if sensor in self.enabled_sensors:
                stamp = self.stamp_functions.get(sensor, float)(now_s)
                publisher.publish(serialize_message(build(stamp)))

    def _build_imu(self, stamp):
        zero_vector = SimpleNamespace(x=0.0, y=0.0, z=0.0)
        covariance = np.zeros(9)
        covariance[0] = 0 if self.imu_has_orientation else -1
        return build_message(
            "sensor_msgs/Imu",
            header=build_header(stamp, "base_link"),
            orientation=NORTH_ORIENTATION,
            orientation_covariance=covariance,
            angular_velocity=zero_vector,
            linear_acceleration=zero_vector,
        )

    def _build_odometry(self, stamp):
        pose = build_message("geometry_msgs/Pose", orientation=NORTH_ORIENTATION)
        return build_message(
            "nav_msgs/Odometry",
            header=build_header(stamp, "odom"),
            child_frame_id="base_link",
            pose=build_message("geometry_msgs/PoseWithCovariance", pose=pose),
        )

    def _build_fix(self, stamp):
        status = build_message("sensor_msgs/NavSatStatus", status=0)
        return build_message(
            "sensor_msgs/NavSatFix", header=build_header(stamp), status=status, latitude=60.0, longitude=10.0
        )

    def _build_camera_info(self, stamp):
        camera_matrix = [FOCAL_LENGTH_PX, 0, 639.5, 0, FOCAL_LENGTH_PX, 359.5, 0, 0, 1]
        header = build_header(stamp, CAMERA_FRAME_ID)
        return build_message(
            "sensor_msgs/CameraInfo", header=header, width=IMAGE_WIDTH, height=IMAGE_HEIGHT, k=camera_matrix
        )

    def _build_vision_result(self, stamp):
        scene = np.full((180, 320), SceneClass.WATER, np.uint8)
        scene[:90] = SceneClass.SKY
        detections = ()
        if self.is_buoy_visible:
            detections = (BUOY_DETECTION,)
            scene[107:115, 157:163] = SceneClass.BUOY
        visibility = Visibility(VisibilityCondition.CLEAR, 0.1)
        result = FrameResult(stamp, IMAGE_WIDTH, IMAGE_HEIGHT, visibility, detections, (), scene)
        return to_vision_result_message(result, build_header(stamp, CAMERA_FRAME_ID))
