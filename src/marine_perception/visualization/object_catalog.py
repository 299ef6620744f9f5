"""The objects that the cameras confirmed during a run, each with a thumbnail, within a fixed size."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from marine_perception.vision.results import Box, Detection
from marine_perception.visualization.annotations import ObjectAnnotation
from marine_perception.visualization.colors import WHITE
from marine_perception.visualization.drawing import Drawer
from marine_perception.visualization.images import encode_jpeg, letterbox_image, resize_to_fit
from marine_perception.visualization.label_slots import clamp

MAX_OBJECT_COUNT = 120  # listed in the report
MAX_RECORD_COUNT = 400  # held in memory
THUMBNAIL_SIZE = 240, 150
_RECENT_S = 5.0  # an object detected this recently is still growing, so it is pruned last
_CROP_MARGIN_RATIO = 1.5  # of the crop's size to the box's
_MIN_CROP_WIDTH_PX = 64
_MIN_QUALITY_RATIO = 1.2  # of a new thumbnail to the stored one; it bounds how often one is encoded
_TRUNCATED_QUALITY_FACTOR = 0.3
_EDGE_MARGIN_PX = 3  # a box this near the frame's edge is truncated

_RecordKey = tuple[str, str, int]  # the camera's name, which is empty for a fused id, and an ObjectKey


@dataclass
class ObjectRecord:
    """What the report says of one object. Times are positions in the annotated video, in seconds."""

    camera: str  # of the thumbnail
    first_position_s: float
    last_position_s: float
    name: str = ""
    number: int | None = None
    category: str = ""  # the last key in CATEGORY_COLORS, or "alarm" if it ever had one
    first_bearing_deg: float | None = None  # relative to the bow
    last_bearing_deg: float | None = None
    min_time_to_contact_s: float | None = None
    min_range_m: float | None = None
    cpa_m: float | None = None  # the last estimate of a CPA that lay ahead
    max_score: float = 0.0
    thumbnail_jpeg: bytes = field(default=b"", repr=False)
    thumbnail_quality: float = -math.inf

    @property
    def duration_s(self) -> float:
        return self.last_position_s - self.first_position_s

    def update(self, annotation: ObjectAnnotation, score: float, position_s: float) -> None:
        """Add one frame's `annotation`, whose detection has `score`."""
        self.last_position_s = position_s
        self.name = annotation.name
        self.number = annotation.number
        self.max_score = max(self.max_score, score)
        if self.category != "alarm":
            self.category = annotation.category
        if annotation.relative_bearing_deg is not None:
            self.last_bearing_deg = annotation.relative_bearing_deg
            if self.first_bearing_deg is None:
                self.first_bearing_deg = annotation.relative_bearing_deg
        self.min_time_to_contact_s = _get_minimum(self.min_time_to_contact_s, annotation.time_to_contact_s)
        if track := annotation.track:
            self.min_range_m = _get_minimum(self.min_range_m, track.range_m)
            if track.tcpa_s is not None and track.tcpa_s > 0:
                self.cpa_m = track.cpa_m


class ObjectCatalog:
    """Collect one record for each object. Beyond the limits, alarms and then the longest-seen objects are kept."""

    def __init__(self) -> None:
        self._records: dict[_RecordKey, ObjectRecord] = {}
        self._pruned_count = 0

    @property
    def omitted_count(self) -> int:
        """The number of records that `get_listed_objects` leaves out."""
        return self._pruned_count + max(len(self._records) - MAX_OBJECT_COUNT, 0)

    def get_listed_objects(self) -> list[ObjectRecord]:
        """Return up to MAX_OBJECT_COUNT records, alarms first and then in order of appearance."""
        records = heapq.nlargest(MAX_OBJECT_COUNT, self._records.values(), key=_get_importance)
        return sorted(
            records, key=lambda record: (record.category != "alarm", record.first_position_s, record.number or 0)
        )

    def add_frame(
        self, camera: str, image: NDArray[np.uint8], annotations: Sequence[ObjectAnnotation], position_s: float
    ) -> None:
        """Record the `annotations` of the source frame `image` (BGR), which is `position_s` into the video."""
        for annotation in annotations:
            if detection := annotation.detection:
                record = self._get_or_create_record(camera, annotation, detection, position_s)
                record.update(annotation, detection.score, position_s)
                quality = _compute_thumbnail_quality(detection, image.shape[1], image.shape[0])
                if quality > _MIN_QUALITY_RATIO * record.thumbnail_quality:
                    record.camera = camera
                    record.thumbnail_quality = quality
                    record.thumbnail_jpeg = _create_thumbnail(image, detection.box)
        if len(self._records) > MAX_RECORD_COUNT:
            self._prune_records(position_s)

    def _get_or_create_record(
        self, camera: str, annotation: ObjectAnnotation, detection: Detection, position_s: float
    ) -> ObjectRecord:
        series, object_id = annotation.key
        key = "" if series == "fused" else camera, series, object_id
        # The object may have a record under its other id, from when only one of the two trackers had confirmed it.
        earlier_record = None
        if series == "fused" and detection.track_id is not None:
            earlier_record = self._records.pop((camera, "image", detection.track_id), None)
        elif series == "image" and annotation.track:
            earlier_record = self._records.pop(("", "fused", annotation.track.id), None)
        if key not in self._records:
            self._records[key] = earlier_record or ObjectRecord(camera, position_s, position_s)
        return self._records[key]

    def _prune_records(self, position_s: float) -> None:
        """Keep the records that would be listed, and as many recent ones as leave room to grow."""
        keys = sorted(self._records, key=lambda key: _get_importance(self._records[key]), reverse=True)
        recent_keys = [
            key for key in keys[MAX_OBJECT_COUNT:] if position_s - self._records[key].last_position_s < _RECENT_S
        ]
        kept_keys = keys[:MAX_OBJECT_COUNT] + recent_keys[: MAX_RECORD_COUNT // 2]
        self._pruned_count += len(keys) - len(kept_keys)
        self._records = {key: self._records[key] for key in kept_keys}


def _get_importance(record: ObjectRecord) -> tuple[bool, float]:
    return record.category == "alarm", record.duration_s


def _get_minimum(first: float | None, second: float | None) -> float | None:
    return min((value for value in (first, second) if value is not None), default=None)


def _compute_thumbnail_quality(detection: Detection, frame_width: int, frame_height: int) -> float:
    """Return a measure that prefers large, confident detections that the frame's edge does not truncate."""
    x, y, width, height = detection.box
    quality = detection.score * math.sqrt(max(width * height, 0))
    is_truncated = min(x, y, frame_width - x - width, frame_height - y - height) < _EDGE_MARGIN_PX
    return _TRUNCATED_QUALITY_FACTOR * quality if is_truncated else quality


def _create_thumbnail(image: NDArray[np.uint8], box: Box) -> bytes:
    """Return a JPEG of THUMBNAIL_SIZE that shows `box` (x, y, width, height) in its surroundings."""
    x, y, width, height = box
    image_height, image_width = image.shape[:2]
    aspect_ratio = THUMBNAIL_SIZE[0] / THUMBNAIL_SIZE[1]
    requested_width = max(_CROP_MARGIN_RATIO * max(width, aspect_ratio * height), _MIN_CROP_WIDTH_PX)
    crop_width = min(round(requested_width), image_width)
    crop_height = min(round(requested_width / aspect_ratio), image_height)
    left = round(clamp(x + (width - crop_width) / 2, 0, image_width - crop_width))
    top = round(clamp(y + (height - crop_height) / 2, 0, image_height - crop_height))
    drawer = Drawer(resize_to_fit(image[top : top + crop_height, left : left + crop_width], *THUMBNAIL_SIZE).copy())
    scale = drawer.width / crop_width
    corners = np.array([x - left, y - top, x + width - left, y + height - top]) * scale
    drawer.draw_box(corners.tolist(), WHITE)
    return encode_jpeg(letterbox_image(drawer.image, *THUMBNAIL_SIZE))
