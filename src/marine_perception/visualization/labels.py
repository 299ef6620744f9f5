"""Draw the objects' labels and their leader lines."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from marine_perception.fusion.results import get_risk_sort_key
from marine_perception.visualization.annotations import ObjectAnnotation, ObjectKey
from marine_perception.visualization.colors import CATEGORY_COLORS, DARK_BLUE, DARK_RED, WHITE
from marine_perception.visualization.drawing import Drawer
from marine_perception.visualization.label_layout import LabelLayout, LabelRequest
from marine_perception.visualization.label_slots import LabelPlacement, Rectangle
from marine_perception.visualization.label_text import build_label_levels
from marine_perception.visualization.text_rendering import render_text_panel

TEXT_PERIOD_S = 0.5  # numbers that change in every frame cannot be read
_LABEL_OPACITY = 0.9


@dataclass(frozen=True)
class _RenderedLabel:
    stamp: float
    identity: tuple[str, str]  # the name and category; a change of either is shown at once
    images: tuple[NDArray[np.uint8], ...]  # one for each level of detail


class LabelRenderer:
    """Draw the labels of one camera's consecutive frames."""

    def __init__(self) -> None:
        self._layout: LabelLayout | None = None
        self._labels: dict[ObjectKey, _RenderedLabel] = {}

    def draw_labels(
        self,
        drawer: Drawer,
        objects: Sequence[tuple[ObjectAnnotation, Rectangle]],
        unlabeled_boxes: Sequence[Rectangle],
        reserved: Sequence[Rectangle],
        stamp: float,
    ) -> None:
        """Label `objects`, each given with its box in the drawer's pixels. See LabelLayout.place_labels."""
        image_size = drawer.width, drawer.height
        if self._layout is None or self._layout.image_size != image_size:
            self._layout = LabelLayout(image_size, drawer.scale)
            self._labels = {}
        objects = sorted(objects, key=lambda pair: _get_priority_sort_key(pair[0]))
        self._labels = {annotation.key: self._render_label(drawer, annotation, stamp) for annotation, _ in objects}
        requests = []
        for annotation, box in objects:
            sizes = tuple((image.shape[1], image.shape[0]) for image in self._labels[annotation.key].images)
            requests.append(LabelRequest(annotation.key, box, sizes, annotation.has_alarm))
        placements = self._layout.place_labels(requests, unlabeled_boxes, reserved, stamp)

        placed = [
            (annotation, box, placements[annotation.key]) for annotation, box in objects if annotation.key in placements
        ]
        for annotation, box, placement in placed:
            _draw_leader(drawer, annotation, box, placement)
        for annotation, _, placement in placed:
            left, top = placement.rectangle[:2]
            drawer.draw_image(self._labels[annotation.key].images[placement.level], int(left), int(top), _LABEL_OPACITY)

    def _render_label(self, drawer: Drawer, annotation: ObjectAnnotation, stamp: float) -> _RenderedLabel:
        identity = annotation.name, annotation.category
        previous = self._labels.get(annotation.key)
        if previous and previous.identity == identity and 0 < stamp - previous.stamp < TEXT_PERIOD_S:
            return previous
        background = DARK_RED if annotation.has_alarm else DARK_BLUE
        title_color = WHITE if annotation.has_alarm else CATEGORY_COLORS[annotation.category]
        images = []
        for title, *details in build_label_levels(annotation):
            lines = (title, title_color), *((line, WHITE) for line in details)
            images.append(render_text_panel(lines, background, drawer.get_font_size_px()))
        return _RenderedLabel(stamp, identity, tuple(images))


def _get_priority_sort_key(annotation: ObjectAnnotation) -> tuple[float, ...]:
    """Sort by collision risk where it is known, then by time to contact, then with the largest box first."""
    risk = get_risk_sort_key(annotation.track) if annotation.track else (True, math.inf)
    return *risk, annotation.time_to_contact_s or math.inf, -annotation.box[2] * annotation.box[3]


def _draw_leader(drawer: Drawer, annotation: ObjectAnnotation, box: Rectangle, placement: LabelPlacement) -> None:
    x, top, _, bottom = placement.leader
    width = drawer.line_width_px
    if placement.slot.side == "above":
        bottom = box[1] - 2 * width
    elif placement.slot.side == "below":
        top = box[3] + 2 * width
    drawer.fill_rectangle((x + width, top, x + 2 * width, bottom), DARK_BLUE)
    drawer.fill_rectangle((x - width, top, x + width, bottom), CATEGORY_COLORS[annotation.category])
