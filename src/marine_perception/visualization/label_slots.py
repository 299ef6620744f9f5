"""The positions that a label can take around its object, and which of them are free in one frame.

A label stands above or below its object's box, joined to it by a vertical leader line, or inside a large box.
Rectangles are left, top, right and bottom in pixels.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Rectangle = tuple[float, float, float, float]
Size = tuple[int, int]  # width and height in pixels

# Lengths in pixels at scale 1.
_GAP_PX = 9.0  # between a box and the first row of labels
_ROW_STEP_PX = 13.0
_CLEARANCE_PX = 3.5  # around a new position, so that jitter does not displace the label again
_SMALL_OBJECT_SIDE_PX = 110.0  # no label overlaps a box with less area than this square
_MAX_COVERED_FRACTION = 0.08  # nor a larger box, unless the label's area is below this fraction of the box's
_ROW_COUNT = 12

# Costs, in rows of distance from the box.
_ALIGNMENT_COSTS = {0.5: 0.0, 0.15: 0.6, 0.85: 0.7}
_BELOW_COST = 4.5  # the water in front of an object matters more than the sky
_INSIDE_COST = 4.0
_OVERLAP_COST = 3.0  # for each large box that the label overlaps, and each small one that the leader crosses
_CROSSING_COST = 8.0  # for each label that the leader crosses, and each leader that the label covers


@dataclass(frozen=True)
class Slot:
    """A position relative to an object's box."""

    side: Literal["above", "below", "inside"]
    row: int  # counted away from the box's edge
    alignment: float  # where the leader meets the label, as a fraction of the label's width
    cost: float


def _create_slots() -> list[Slot]:
    slots = [Slot("inside", row, 0.5, _INSIDE_COST + row) for row in range(0, _ROW_COUNT, 3)]
    for row in range(_ROW_COUNT):
        for alignment, alignment_cost in _ALIGNMENT_COSTS.items():
            slots.append(Slot("above", row, alignment, row + alignment_cost))
            slots.append(Slot("below", row, alignment, row + alignment_cost + _BELOW_COST))
    return sorted(slots, key=lambda slot: slot.cost)


_SLOTS = _create_slots()


@dataclass(frozen=True)
class LabelPlacement:
    """Where one label is drawn."""

    level: int  # of detail; 0 is the most detailed
    slot: Slot
    rectangle: Rectangle
    leader: Rectangle  # has no width; has no height either if the label is inside the box


class LabelSpace:
    """One frame's objects, reserved areas and placed labels."""

    def __init__(self, image_size: Size, scale: float, boxes: Iterable[Rectangle], reserved: Sequence[Rectangle]):
        """`boxes` are the objects to keep visible. No label overlaps a `reserved` rectangle."""
        self.placements: dict[Hashable, LabelPlacement] = {}
        self._image_size = image_size
        self._scale = scale
        self._reserved = reserved
        self._small_object_area = (_SMALL_OBJECT_SIDE_PX * scale) ** 2
        self._boxes_with_areas = [(box, _compute_area(box)) for box in boxes]

    def build_placement(self, box: Rectangle, size: Size, level: int, slot: Slot) -> LabelPlacement:
        """Return the placement of a label of `size` in `slot` of `box`, shifted sideways to stay in the image."""
        width, height = size
        image_width = self._image_size[0]
        leader_x = round(clamp((box[0] + box[2]) / 2, 0, image_width - 1))
        left = max(min(round(leader_x - slot.alignment * width), image_width - width), 0)
        distance = (_GAP_PX + slot.row * _ROW_STEP_PX) * self._scale
        leader: Rectangle
        if slot.side == "above":
            top = round(box[1] - distance) - height
            leader = leader_x, top + height, leader_x, box[1]
        elif slot.side == "below":
            top = round(box[3] + distance)
            leader = leader_x, box[3], leader_x, top
        else:
            top = round(max(box[1], 0) + distance)
            leader = leader_x, top, leader_x, top
        return LabelPlacement(level, slot, (left, top, left + width, top + height), leader)

    def is_free(self, placement: LabelPlacement, box: Rectangle, clearance_px: float = 0.0) -> bool:
        """Return whether the label of `box` lies in the image and stays `clearance_px` from what it must not cover."""
        left, top, right, bottom = placement.rectangle
        if top < clearance_px or bottom > self._image_size[1] - clearance_px or right > self._image_size[0]:
            return False
        if placement.slot.side == "inside" and bottom > box[3]:
            return False
        min_coverable_area = max(self._small_object_area, _compute_area(placement.rectangle) / _MAX_COVERED_FRACTION)
        obstacles = [other.rectangle for other in self.placements.values()]
        obstacles += [other_box for other_box, area in self._boxes_with_areas if area < min_coverable_area]
        obstacles += self._reserved
        padded = left - clearance_px, top - clearance_px, right + clearance_px, bottom + clearance_px
        return not count_overlaps(padded, obstacles)

    def compute_cost(self, placement: LabelPlacement) -> float:
        """Return the cost of the placement's slot plus that of its overlaps and crossings."""
        others = self.placements.values()
        crossing_count = count_overlaps(placement.leader, [other.rectangle for other in others])
        crossing_count += count_overlaps(placement.rectangle, [other.leader for other in others])
        overlap_count = count_overlaps(placement.rectangle, [box for box, _ in self._boxes_with_areas])
        # The leader's ends are left out, as one of them may lie just inside its own box.
        x, top, _, bottom = placement.leader
        margin = _CLEARANCE_PX * self._scale
        small_boxes = [box for box, area in self._boxes_with_areas if area < self._small_object_area]
        overlap_count += count_overlaps((x, top + margin, x, bottom - margin), small_boxes)
        return placement.slot.cost + _CROSSING_COST * crossing_count + _OVERLAP_COST * overlap_count

    def find_best_placement(self, box: Rectangle, size: Size, level: int, max_cost: float) -> LabelPlacement | None:
        """Return the free placement of least cost for a label of `size`, or None if none costs less than `max_cost`."""
        best = None
        for slot in _SLOTS:
            if slot.cost >= max_cost:
                break
            placement = self.build_placement(box, size, level, slot)
            if self.is_free(placement, box, _CLEARANCE_PX * self._scale):
                cost = self.compute_cost(placement)
                if cost < max_cost:
                    best = placement
                    max_cost = cost
        return best


def count_overlaps(rectangle: Rectangle, others: Iterable[Rectangle]) -> int:
    """Return how many of `others` overlap `rectangle`. Touching is no overlap, and a line with no width can overlap."""
    left, top, right, bottom = rectangle
    return len(
        [other for other in others if left < other[2] and other[0] < right and top < other[3] and other[1] < bottom]
    )


def clamp(value: float, minimum: float, maximum: float) -> float:
    """Return `value` limited to the range from `minimum` to `maximum`."""
    return min(max(value, minimum), maximum)


def _compute_area(rectangle: Rectangle) -> float:
    return (rectangle[2] - rectangle[0]) * (rectangle[3] - rectangle[1])
