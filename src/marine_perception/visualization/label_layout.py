"""Label positions and levels of detail that stay steady between frames.

A label keeps its slot for as long as that is free, and looks for a better slot or level once in REVIEW_PERIOD_S.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from marine_perception.visualization.label_slots import (
    LabelPlacement,
    LabelSpace,
    Rectangle,
    Size,
    clamp,
    count_overlaps,
)

REVIEW_PERIOD_S = 1.0
RETRY_PERIOD_S = 0.25  # for a label that found no free slot
STATE_TIMEOUT_S = 3.0  # an object that returns within this time gets its earlier slot back
MAX_LABEL_COUNT = 64
MAX_LABELED_FRACTION = 0.06  # of the image's area; less important labels show less detail to stay within it
_BUDGET_HYSTERESIS = 1.4  # a label loses detail only once the budget is exceeded by this factor

_DEAD_BAND_PX = 3.0  # at scale 1; a label ignores smaller movements of its box
_DEAD_BAND_FRACTION = 0.15  # of the box's size, if that is more: a detector's error grows with the box

# In the units of LabelSpace.compute_cost.
_MAX_DETAILED_COST = 8.0  # beyond it, a smaller label nearer to the object is clearer
_MIN_IMPROVEMENT = 4.0  # that justifies leaving a free slot


@dataclass(frozen=True)
class LabelRequest:
    """One object that needs a label."""

    key: Hashable  # identifies the object between frames
    box: Rectangle
    sizes: tuple[Size, ...]  # of each level of detail, the most detailed first
    is_urgent: bool = False  # it displaces other labels, and is exempt from MAX_LABELED_FRACTION


@dataclass
class _LabelState:
    anchor: Rectangle  # the box without its jitter
    last_stamp: float
    review_stamp: float = -math.inf  # when the label next looks for a slot
    placement: LabelPlacement | None = None
    is_urgent: bool = False


class LabelLayout:
    """Place the labels of one camera's consecutive frames, in an image of `image_size` that is drawn at `scale`."""

    def __init__(self, image_size: Size, scale: float) -> None:
        self.image_size = image_size
        self._scale = scale
        self._states: dict[Hashable, _LabelState] = {}

    def place_labels(
        self,
        requests: Sequence[LabelRequest],
        unlabeled_boxes: Sequence[Rectangle],
        reserved: Sequence[Rectangle],
        stamp: float,
    ) -> dict[Hashable, LabelPlacement]:
        """Return a placement for each request that has room, by its key.

        Args:
            requests: The objects, most important first.
            unlabeled_boxes: Objects that get no label but must stay visible.
            reserved: Rectangles that no label may overlap.
            stamp: The frame's time in seconds.
        """
        boxes = [*(request.box for request in requests), *unlabeled_boxes]
        space = LabelSpace(self.image_size, self._scale, boxes, reserved)
        requests = requests[:MAX_LABEL_COUNT]
        self._update_states(requests, stamp)

        for is_urgent in (True, False):
            group = [request for request in requests if request.is_urgent == is_urgent]
            # Labels that can stay go first. Then every other object gets a label before any label grows.
            for request in [request for request in group if not self._keep_slot(space, request)]:
                self._find_new_slot(space, request, group, stamp)
            for request in group:
                if request.key in space.placements and stamp >= self._states[request.key].review_stamp:
                    self._review_placement(space, request, requests)
                    self._states[request.key].review_stamp = stamp + REVIEW_PERIOD_S

        for request in requests:
            self._states[request.key].placement = space.placements.get(request.key)
        return space.placements

    def _update_states(self, requests: Sequence[LabelRequest], stamp: float) -> None:
        self._states = {
            key: state for key, state in self._states.items() if 0 < stamp - state.last_stamp < STATE_TIMEOUT_S
        }
        for request in requests:
            state = self._states.setdefault(request.key, _LabelState(request.box, stamp))
            state.anchor = _follow_box(state.anchor, request.box, _DEAD_BAND_PX * self._scale)
            state.last_stamp = stamp
            if request.is_urgent and not state.is_urgent:
                state.review_stamp = stamp
            state.is_urgent = request.is_urgent

    def _keep_slot(self, space: LabelSpace, request: LabelRequest) -> bool:
        """Place the label in its previous slot, and return whether that is still free."""
        state = self._states[request.key]
        if state.placement is None:
            return False
        level = min(state.placement.level, len(request.sizes) - 1)
        placement = space.build_placement(state.anchor, request.sizes[level], level, state.placement.slot)
        if not space.is_free(placement, state.anchor):
            return False
        space.placements[request.key] = placement
        return True

    def _find_new_slot(
        self, space: LabelSpace, request: LabelRequest, group: Sequence[LabelRequest], stamp: float
    ) -> None:
        """Place a displaced label with at most its previous detail, and a new label with the least detail."""
        state = self._states[request.key]
        last_level = len(request.sizes) - 1
        if state.placement is None and stamp < state.review_stamp:
            return
        first_level = min(state.placement.level, last_level) if state.placement else last_level
        placement = self._search_levels(space, request, range(first_level, last_level + 1))
        if placement is None and self._shrink_neighbors(space, request, group, stamp):
            placement = self._search_levels(space, request, range(last_level, last_level + 1))
        if placement is None:
            state.review_stamp = stamp + RETRY_PERIOD_S
            return
        space.placements[request.key] = placement
        state.review_stamp = stamp + REVIEW_PERIOD_S if state.placement else stamp

    def _shrink_neighbors(
        self, space: LabelSpace, request: LabelRequest, group: Sequence[LabelRequest], stamp: float
    ) -> bool:
        """Reduce the labels of `group` above and below the object to their least detail. Return whether any shrank."""
        center_x = (request.box[0] + request.box[2]) / 2
        width = request.sizes[-1][0]
        column = center_x - width, -math.inf, center_x + width, math.inf
        has_shrunk = False
        for neighbor in group:
            current = space.placements.get(neighbor.key)
            last_level = len(neighbor.sizes) - 1
            if current and current.level < last_level and count_overlaps(column, [current.rectangle]):
                state = self._states[neighbor.key]
                # In the same slot, the smaller label lies within the larger one.
                size = neighbor.sizes[last_level]
                space.placements[neighbor.key] = space.build_placement(state.anchor, size, last_level, current.slot)
                state.review_stamp = stamp + REVIEW_PERIOD_S
                has_shrunk = True
        return has_shrunk

    def _review_placement(self, space: LabelSpace, request: LabelRequest, requests: Sequence[LabelRequest]) -> None:
        """Change the label's level towards what the area budget allows, or else move it to a much better slot."""
        current = space.placements.pop(request.key)
        area_budget = MAX_LABELED_FRACTION * math.prod(self.image_size)
        retained_level = _allocate_levels(requests, _BUDGET_HYSTERESIS * area_budget)[request.key]
        if current.level < retained_level:
            levels = range(retained_level, len(request.sizes))
        else:
            levels = range(_allocate_levels(requests, area_budget)[request.key], current.level)
        placement = self._search_levels(space, request, levels)
        if placement is None:
            max_cost = space.compute_cost(current) - _MIN_IMPROVEMENT
            anchor = self._states[request.key].anchor
            placement = space.find_best_placement(anchor, request.sizes[current.level], current.level, max_cost)
        space.placements[request.key] = placement or current

    def _search_levels(self, space: LabelSpace, request: LabelRequest, levels: range) -> LabelPlacement | None:
        """Return the best placement at the first of `levels` that has one."""
        anchor = self._states[request.key].anchor
        for level in levels:
            is_essential = request.is_urgent or level == len(request.sizes) - 1
            max_cost = math.inf if is_essential else _MAX_DETAILED_COST
            if placement := space.find_best_placement(anchor, request.sizes[level], level, max_cost):
                return placement
        return None


def _allocate_levels(requests: Sequence[LabelRequest], area_budget: float) -> dict[Hashable, int]:
    """Return the most detailed level that each label can have within `area_budget` (px²), the important ones first."""
    remaining_area = area_budget - sum(math.prod(request.sizes[-1]) for request in requests)
    levels = {}
    for request in requests:
        extra_areas = [math.prod(size) - math.prod(request.sizes[-1]) for size in request.sizes]
        level = next(
            level for level, area in enumerate(extra_areas) if request.is_urgent or area <= max(remaining_area, 0)
        )
        levels[request.key] = level
        remaining_area -= extra_areas[level]
    return levels


def _follow_box(anchor: Rectangle, box: Rectangle, min_band_px: float) -> Rectangle:
    """Move each edge of `anchor` only as far as keeps it within a dead band around that edge of `box`.

    Inwards, the top and bottom edges keep the narrow band, or the label would touch the box.
    """
    left, top, right, bottom = box
    band_x = max(min_band_px, _DEAD_BAND_FRACTION * (right - left))
    band_y = max(min_band_px, _DEAD_BAND_FRACTION * (bottom - top))
    return (
        clamp(anchor[0], left - band_x, left + band_x),
        clamp(anchor[1], top - band_y, top + min_band_px),
        clamp(anchor[2], right - band_x, right + band_x),
        clamp(anchor[3], bottom - min_band_px, bottom + band_y),
    )
