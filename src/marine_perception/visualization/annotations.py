"""One record for each object in a frame, joined from its detection and its fused track."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from marine_perception.fusion.results import Picture, Sight, Track
from marine_perception.geometry.boxes import compute_iou, xywh_to_xyxy
from marine_perception.vision.results import Box, Detection, FrameResult
from marine_perception.visualization.colors import get_category
from marine_perception.visualization.formatting import format_object_name

ObjectKey = tuple[str, int]  # "image" and a Detection.track_id, "fused" and a Track.id, or "still" and an index

MAX_SIGHTING_AGE_S = 0.6  # live tracks lag the frames
LABEL_HOLD_S = 0.4  # a label stays this long after its object's last detection, so that it does not blink
_MIN_MATCH_DISTANCE_PX = 12.0
_MAX_HELD_IOU = 0.2  # a held object that overlaps a detected one by more is the same object under a new number


@dataclass(frozen=True)
class ObjectAnnotation:
    """What is known of one confirmed object, or of one detection in a still image."""

    key: ObjectKey
    number: int | None  # the one number that users see
    class_label: str
    box: Box  # in source pixels
    detection: Detection | None  # None if this frame's detections miss the object
    track: Track | None = None
    relative_bearing_deg: float | None = None  # clockwise from the bow
    time_to_contact_s: float | None = None

    @property
    def name(self) -> str:
        return format_object_name(self.class_label, self.number, self.track)

    @property
    def category(self) -> str:
        return get_category(self.class_label, self.track)

    @property
    def has_alarm(self) -> bool:
        return self.track is not None and self.track.alarm


class ObjectAnnotator:
    """Join one camera's detections with the fused tracks, and give each object one number.

    An object can have two ids: the image tracker's `Detection.track_id` and fusion's `Track.id`. Only one series is
    ever shown. It is the image tracker's, which needs no sensor, until this camera feeds fusion together with a
    heading. From then on it is fusion's, which is the same in every camera, on the chart and on the `tracks` topic.
    """

    def __init__(self, camera: str) -> None:
        self.uses_fused_ids = False
        self._camera = camera
        self._last_detected: dict[ObjectKey, tuple[float, ObjectAnnotation]] = {}  # with the frame's stamp

    def annotate_frame(self, result: FrameResult, fusion_result: Picture | None) -> list[ObjectAnnotation]:
        """Return the confirmed objects of the next video frame. `fusion_result` is None without fusion."""
        detections = result.detections or ()
        tracks = [
            track
            for track in (fusion_result.tracks if fusion_result else ())
            if track.sighting and track.sighting.camera == self._camera
        ]
        if fusion_result and fusion_result.own_ship.heading_deg is not None:
            has_coverage = any(
                sector.camera == self._camera and sector.sight is not Sight.BLIND for sector in fusion_result.coverage
            )
            self.uses_fused_ids |= has_coverage or bool(tracks)

        tracks_by_index = _match_tracks(detections, tracks)
        annotations = [
            self._annotate_object(detection.box, detection, tracks_by_index.get(index))
            for index, detection in enumerate(detections)
            if detection.track_id is not None or (index in tracks_by_index and self._is_shown(tracks_by_index[index]))
        ]
        annotations += self._hold_missed_objects(annotations, tracks, result.stamp)

        annotated_ids = {annotation.track.id for annotation in annotations if annotation.track}
        for track in tracks:
            box = _get_recent_box(track)
            if box and track.id not in annotated_ids and self.uses_fused_ids:
                annotations.append(self._annotate_object(box, None, track))
        return annotations

    def _is_shown(self, track: Track) -> bool:
        """Return whether `track` is labeled even though the image tracker has not confirmed its detection."""
        return self.uses_fused_ids or track.alarm or track.range_m is not None

    def _annotate_object(self, box: Box, detection: Detection | None, track: Track | None) -> ObjectAnnotation:
        image_id = detection.track_id if detection else None
        fused_id = track.id if track else None
        number = fused_id if self.uses_fused_ids else image_id
        if fused_id is not None and (self.uses_fused_ids or image_id is None):
            key = "fused", fused_id
        else:
            key = "image", image_id or 0

        bearing_deg = detection.relative_bearing_deg if detection else None
        if bearing_deg is None and track:
            bearing_deg = track.relative_bearing_deg
        # Without a bearing, a growing box does not tell a collision course from a vessel that passes.
        time_to_contact_s = detection.time_to_contact_s if detection and bearing_deg is not None else None
        class_label = detection.label if detection else track.label if track else ""
        return ObjectAnnotation(key, number, class_label, box, detection, track, bearing_deg, time_to_contact_s)

    def _hold_missed_objects(
        self, detected: Sequence[ObjectAnnotation], tracks: Sequence[Track], stamp: float
    ) -> list[ObjectAnnotation]:
        """Return the objects that were detected within LABEL_HOLD_S and are missing from `detected`."""
        detected_keys = {annotation.key for annotation in detected}
        detected_ids = {annotation.track.id for annotation in detected if annotation.track}
        detected_boxes = xywh_to_xyxy([annotation.box for annotation in detected])
        self._last_detected = {
            key: (last_stamp, annotation)
            for key, (last_stamp, annotation) in self._last_detected.items()
            if key not in detected_keys
            and 0 < stamp - last_stamp < LABEL_HOLD_S
            and not (annotation.track and annotation.track.id in detected_ids)
            and compute_iou(xywh_to_xyxy(annotation.box), detected_boxes).max(initial=0) <= _MAX_HELD_IOU
        }
        tracks_by_id = {track.id: track for track in tracks}
        held = [
            replace(
                annotation, detection=None, track=tracks_by_id.get(annotation.track.id) if annotation.track else None
            )
            for _, annotation in self._last_detected.values()
        ]
        self._last_detected |= {annotation.key: (stamp, annotation) for annotation in detected}
        return held


def annotate_still(result: FrameResult) -> list[ObjectAnnotation]:
    """Return an unnumbered annotation for every detection of a still image, in which nothing is tracked."""
    return [
        ObjectAnnotation(("still", index), None, detection.label, detection.box, detection)
        for index, detection in enumerate(result.detections or ())
    ]


def get_track_name(track: Track, uses_fused_ids: bool) -> str:
    """Return the name of `track` with the number that the overlay of the camera in its sighting gives it."""
    number = track.id if uses_fused_ids or track.sighting is None else track.image_track_id
    return format_object_name(track.label, number, track)


def _get_recent_box(track: Track) -> Box | None:
    sighting = track.sighting
    return sighting.box if sighting and track.stamp - sighting.stamp < MAX_SIGHTING_AGE_S else None


def _match_tracks(detections: Sequence[Detection], tracks: Sequence[Track]) -> dict[int, Track]:
    """Return each detection's track, by the detection's index.

    A track belongs to the detection that has its image track id. Without one it belongs to the detection nearest to
    its last box, which live is a frame or two old.
    """
    indices_by_id = {detection.track_id: index for index, detection in enumerate(detections) if detection.track_id}
    tracks_by_index: dict[int, Track] = {}
    for track in sorted(tracks, key=lambda track: track.sighting.stamp if track.sighting else 0, reverse=True):
        index = indices_by_id.get(track.image_track_id or 0)
        if index is None and (box := _get_recent_box(track)):
            # Two different image track ids are two different objects.
            candidates = [
                index
                for index, detection in enumerate(detections)
                if index not in tracks_by_index and not (detection.track_id and track.image_track_id)
            ]
            index = _find_nearest_detection(box, detections, candidates)
        if index is not None:
            tracks_by_index.setdefault(index, track)
    return tracks_by_index


def _find_nearest_detection(box: Box, detections: Sequence[Detection], candidates: Sequence[int]) -> int | None:
    """Return the index among `candidates` whose box differs least from `box`, if by less than half its size."""
    distances_px = {index: math.dist(box, detections[index].box) for index in candidates}
    index = min(distances_px, key=distances_px.__getitem__, default=None)
    return index if index is not None and distances_px[index] < max(*box[2:], _MIN_MATCH_DISTANCE_PX) / 2 else None
