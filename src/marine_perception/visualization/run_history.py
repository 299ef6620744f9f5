"""All that the report needs of a run. Its size is bounded, however long the run is."""

import heapq

import numpy as np
from numpy.typing import NDArray

from marine_perception.fusion.camera_monitor import CONDITION_DESCRIPTIONS
from marine_perception.fusion.diagnostics import HealthStatus
from marine_perception.fusion.results import Picture, Track, get_risk_sort_key
from marine_perception.vision.results import FrameResult
from marine_perception.visualization.annotations import get_track_name
from marine_perception.visualization.encounters import EncounterLog
from marine_perception.visualization.frame_samples import FrameSampler
from marine_perception.visualization.object_catalog import ObjectCatalog
from marine_perception.visualization.timeline import MAX_TRACKS_PER_SAMPLE, Timeline


class RunHistory:
    """Distribute fusion's results and the annotated frames to the parts of the report."""

    def __init__(self) -> None:
        self.timeline = Timeline()
        self.encounters = EncounterLog()
        self.objects = ObjectCatalog()
        self.frames = FrameSampler()
        self.video_duration_s: float | None = None  # None if there are only stills, or no frames
        self.fused_id_cameras: set[str] = set()  # whose overlay numbers objects by fusion's track ids

    def add_fusion_result(self, fusion_result: Picture) -> None:
        """Record a result of fusion."""
        riskiest_tracks = heapq.nsmallest(MAX_TRACKS_PER_SAMPLE, fusion_result.tracks, key=get_risk_sort_key)
        self.timeline.add_fusion_result(fusion_result, riskiest_tracks)
        self.encounters.add_tracks(riskiest_tracks, fusion_result.stamp)

    def add_frame(
        self,
        camera: str,
        annotated: NDArray[np.uint8],
        result: FrameResult,
        fusion_result: Picture | None,
        position_s: float,
    ) -> None:
        """Record the BGR frame `annotated`, which is `position_s` into the video, with its results."""
        if result.visibility:
            condition = result.visibility.condition
            level = CONDITION_DESCRIPTIONS[condition][0]
            status = HealthStatus(f"{camera} visibility", level, condition.value, condition.value)
            self.timeline.add_status(fusion_result.stamp if fusion_result else position_s, status)
        self.frames.add_frame(annotated, position_s)
        detected_tracks = [
            track
            for track in (fusion_result.tracks if fusion_result else ())
            if track.sighting and (track.sighting.camera, track.sighting.stamp) == (camera, result.stamp)
        ]
        self.encounters.add_frame(annotated, detected_tracks)

    def get_track_name(self, track: Track) -> str:
        """Return the name of `track`, with the same number as in the annotated video."""
        return get_track_name(track, track.sighting is not None and track.sighting.camera in self.fused_id_cameras)
