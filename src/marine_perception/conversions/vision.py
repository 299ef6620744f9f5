"""Conversion of vision results to and from messages. The `header` of each message is that of the source image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from marine_perception.conversions.codec import build_message, message_to_dataclass
from marine_perception.vision.results import Box, Detection, FrameResult, Polygon, Visibility, Wake, WakeCues


def to_image_message(image: NDArray[np.uint8], header: Any) -> Any:
    """Convert a BGR `image` [H, W, 3] or a mask [H, W] to a sensor_msgs/Image."""
    height, width = image.shape[:2]
    encoding = "mono8" if image.ndim == 2 else "bgr8"
    return build_message(
        "sensor_msgs/Image",
        header=header,
        height=height,
        width=width,
        encoding=encoding,
        step=image.size // height,
        data=image,
    )


def to_visibility_message(result: FrameResult, header: Any) -> Any:
    """Convert `result.visibility` to a Visibility message."""
    return build_message("Visibility", result.visibility, header=header)


def to_detections_message(result: FrameResult, header: Any) -> Any:
    """Convert `result.detections` to a Detections message."""
    return build_message("Detections", header=header, detections=_to_object_messages("Detection", result.detections))


def to_wakes_message(result: FrameResult, header: Any) -> Any:
    """Convert `result.wakes`, and the detections that they index, to a Wakes message."""
    hulls = _to_object_messages("Detection", result.detections)
    return build_message("Wakes", header=header, wakes=_to_object_messages("Wake", result.wakes), hulls=hulls)


def to_vision_result_message(result: FrameResult, header: Any, delay_s: float = 0.0, hulls_only: bool = False) -> Any:
    """Convert `result` to a VisionResult message. `delay_s` is the latency since the frame was received.

    Set `hulls_only` if the detector did not run, so that `result.detections` holds only the hulls of the wakes.
    """
    return build_message(
        "VisionResult",
        result,
        header=header,
        delay_s=delay_s,
        has_visibility=result.visibility is not None,
        visibility=build_message("Visibility", result.visibility, header=None),
        has_detections=result.detections is not None and not hulls_only,
        detections=_to_object_messages("Detection", result.detections),
        has_wakes=result.wakes is not None,
        wakes=_to_object_messages("Wake", result.wakes),
        scene=None if result.scene is None else to_image_message(result.scene, header),
        ego_mask=_to_outline_messages(result.ego_mask),
    )


def from_vision_result_message(message: Any, stamp: float) -> FrameResult:
    """Convert a VisionResult message, from rclpy or a bag, to a FrameResult at `stamp`.

    Raises ValueError if the image size is 0, a score, box or horizon row is not finite, or `Wake.ship` is out of range.
    """
    detections = tuple(map(_from_detection_message, message.detections))
    wakes = tuple(map(_from_wake_message, message.wakes))
    _validate_vision_result(message, detections, wakes)
    if not np.isfinite(message.background_flow).all():
        raise ValueError("background_flow has a value that is not finite")
    scene = message.scene
    return FrameResult(
        stamp,
        message.width,
        message.height,
        visibility=message_to_dataclass(Visibility, message.visibility) if message.has_visibility else None,
        detections=detections if message.has_detections or message.has_wakes else None,
        wakes=wakes if message.has_wakes else None,
        scene=np.asarray(scene.data, np.uint8).reshape(scene.height, scene.width) if scene.height else None,
        horizon=(float(message.horizon[0]), float(message.horizon[1])) if len(message.horizon) == 2 else None,
        search_scale=float(message.search_scale) if 0 < message.search_scale < 1 else 1.0,
        ego_mask=_from_outline_messages(message.ego_mask),
        background_flow=np.array(message.background_flow, np.float32).reshape(-1, 2, 2),
    )


def array_to_box(values: Any) -> Box:
    """Convert the message field `values` [4] to a tuple of x, y, width and height."""
    x, y, width, height = map(float, values)
    return x, y, width, height


def _validate_vision_result(message: Any, detections: tuple[Detection, ...], wakes: tuple[Wake, ...]) -> None:
    if not (message.width and message.height):
        raise ValueError(f"VisionResult width and height must be positive, got {message.width}x{message.height}")
    detection_values = [value for detection in detections for value in (detection.score, *detection.box)]
    if not np.isfinite([*message.horizon, *detection_values]).all():
        raise ValueError("VisionResult has a horizon row, detection score or detection box that is not finite")
    for wake in wakes:
        if wake.ship is not None and not 0 <= wake.ship < len(detections):
            raise ValueError(f"VisionResult has a wake with ship = {wake.ship}, but {len(detections)} detections")


def _from_detection_message(message: Any) -> Detection:
    return message_to_dataclass(
        Detection,
        message,
        box=array_to_box(message.box),
        polygons=_from_outline_messages(message.polygons),
        track_id=message.track_id or None,
        time_to_contact_s=None,
        relative_bearing_deg=None,
    )


def _from_wake_message(message: Any) -> Wake:
    cues = message_to_dataclass(WakeCues, message.cues)
    return message_to_dataclass(Wake, message, polygons=_from_outline_messages(message.polygons), cues=cues)


def _to_object_messages(message_type: str, objects: tuple[Detection, ...] | tuple[Wake, ...] | None) -> list[Any]:
    return [build_message(message_type, item, polygons=_to_outline_messages(item.polygons)) for item in objects or ()]


def _to_outline_messages(polygons: tuple[Polygon, ...]) -> list[Any]:
    return [build_message("Outline", points=polygon) for polygon in polygons]


def _from_outline_messages(messages: Any) -> tuple[Polygon, ...]:
    return tuple(np.array(message.points, np.float32).reshape(-1, 2) for message in messages)
