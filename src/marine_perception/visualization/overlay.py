"""Draw one camera's results on its frames. The annotated video and the ROS overlay node both use this."""

import numpy as np
from numpy.typing import NDArray

from marine_perception.fusion.results import Picture
from marine_perception.vision.results import Box, FrameResult
from marine_perception.visualization.annotations import (
    ObjectAnnotation,
    ObjectAnnotator,
    annotate_still,
    get_track_name,
)
from marine_perception.visualization.camera_status import COMMAND_LINE_HINTS, SetupHints, get_camera_status
from marine_perception.visualization.colors import CATEGORY_COLORS, WHITE
from marine_perception.visualization.drawing import Drawer
from marine_perception.visualization.images import resize_to_fit
from marine_perception.visualization.label_slots import Rectangle, Size
from marine_perception.visualization.labels import LabelRenderer
from marine_perception.visualization.plan_view import PlanView
from marine_perception.visualization.scene_layers import draw_scene_layers
from marine_perception.visualization.status_banners import draw_status

_HULL_OPACITY = 0.14
_MAX_UNCONFIRMED_OPACITY = 0.7  # at a score of 1; the opacity is proportional to the score


class OverlayRenderer:
    """Annotate the consecutive frames of `camera`. It keeps the labels steady, so use one for each camera."""

    def __init__(self, camera: str, hints: SetupHints = COMMAND_LINE_HINTS) -> None:
        """`hints` tell the user how to supply a missing calibration."""
        self.annotations: list[ObjectAnnotation] = []  # of the last frame
        self._camera = camera
        self._hints = hints
        self._annotator = ObjectAnnotator(camera)
        self._label_renderer = LabelRenderer()
        self._plan_view = PlanView()

    @property
    def uses_fused_ids(self) -> bool:
        """Whether the labels' numbers are fusion's track ids rather than the image tracker's."""
        return self._annotator.uses_fused_ids

    def draw_frame(
        self,
        image: NDArray[np.uint8],
        result: FrameResult,
        fusion_result: Picture | None = None,
        is_still: bool = False,
        output_size: Size | None = None,
    ) -> NDArray[np.uint8]:
        """Return an annotated copy of a frame.

        Args:
            image: [height, width, 3] BGR. It may have been resized since `result` was computed from it.
            result: The frame's vision result.
            fusion_result: Fusion's result at the frame's time, or None without fusion.
            is_still: The image is not part of a sequence, so its detections are labeled with their class and score.
            output_size: The width and height that the copy is scaled to fit, before anything is drawn on it.
        """
        canvas = resize_to_fit(image, *output_size) if output_size else image
        drawer = Drawer(image.copy() if canvas is image else canvas)
        if is_still:
            self._label_renderer = LabelRenderer()
            self.annotations = annotate_still(result)
        else:
            self.annotations = self._annotator.annotate_frame(result, fusion_result)

        draw_scene_layers(drawer, result)
        reserved = self._plan_view.draw(drawer, fusion_result) if fusion_result else []
        unconfirmed_boxes = self._draw_unconfirmed_detections(drawer, result)
        objects = [(annotation, _scale_box(annotation.box, result, drawer)) for annotation in self.annotations]
        for annotation, box in sorted(objects, key=lambda pair: pair[0].has_alarm):
            _draw_object(drawer, annotation, box, result)

        status = get_camera_status(self._camera, result, fusion_result, self._hints)
        reserved += draw_status(drawer, status, self._list_unlabeled_alarms(fusion_result))
        self._label_renderer.draw_labels(drawer, objects, unconfirmed_boxes, reserved, result.stamp)
        return drawer.image

    def _draw_unconfirmed_detections(self, drawer: Drawer, result: FrameResult) -> list[Rectangle]:
        """Draw the detections without an annotation faintly, and return their boxes."""
        annotated_boxes = {annotation.box for annotation in self.annotations}
        boxes = []
        for detection in result.detections or ():
            if detection.box not in annotated_boxes:
                boxes.append(_scale_box(detection.box, result, drawer))
                drawer.draw_translucent_box(boxes[-1], WHITE, _MAX_UNCONFIRMED_OPACITY * detection.score)
        return boxes

    def _list_unlabeled_alarms(self, fusion_result: Picture | None) -> list[str]:
        """Return the name of each track with an alarm that this frame does not show."""
        annotated_ids = {annotation.track.id for annotation in self.annotations if annotation.track}
        tracks = fusion_result.tracks if fusion_result else ()
        return [
            get_track_name(track, self.uses_fused_ids)
            for track in tracks
            if track.alarm and track.id not in annotated_ids
        ]


def _draw_object(drawer: Drawer, annotation: ObjectAnnotation, box: Rectangle, result: FrameResult) -> None:
    color = CATEGORY_COLORS[annotation.category]
    # Only some frames have a hull outline, so the box is always drawn: switching between the two would flicker.
    if annotation.detection and annotation.detection.polygons:
        source_scale = drawer.width / result.width, drawer.height / result.height
        drawer.fill_polygons(
            [polygon * source_scale for polygon in annotation.detection.polygons], color, _HULL_OPACITY
        )
    drawer.draw_box(box, color, bold=annotation.has_alarm)


def _scale_box(box: Box, result: FrameResult, drawer: Drawer) -> Rectangle:
    """Convert x, y, width and height in source pixels to left, top, right and bottom in the drawer's pixels."""
    x, y, width, height = map(float, box)
    scale_x = drawer.width / result.width
    scale_y = drawer.height / result.height
    return x * scale_x, y * scale_y, (x + width) * scale_x, (y + height) * scale_y
