"""Conversion of detections to vision_msgs. Importing this module requires that package."""

from typing import Any

from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from marine_perception.vision.results import Detection, FrameResult


def to_detection_2d_array(result: FrameResult, header: Any) -> Detection2DArray:
    """Convert the detections of `result`, in source image pixels, and copy the image's `header`."""
    message = Detection2DArray()
    message.header.frame_id = header.frame_id
    message.header.stamp.sec = header.stamp.sec
    message.header.stamp.nanosec = header.stamp.nanosec
    message.detections = [_to_detection_2d(detection, message.header) for detection in result.detections or ()]
    return message


def _to_detection_2d(detection: Detection, header: Any) -> Detection2D:
    left, top, width, height = map(float, detection.box)
    hypothesis = ObjectHypothesisWithPose()
    hypothesis.hypothesis.class_id = detection.label
    hypothesis.hypothesis.score = float(detection.score)
    message = Detection2D(header=header, results=[hypothesis])
    message.id = str(detection.track_id or "")
    message.bbox.center.position.x = left + width / 2
    message.bbox.center.position.y = top + height / 2
    message.bbox.size_x = width
    message.bbox.size_y = height
    return message
