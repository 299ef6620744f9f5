"""Compute the sectors in which the cameras would detect a vessel."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np

from marine_perception.fusion.camera_monitor import CameraMonitor
from marine_perception.fusion.diagnostics import DiagnosticLevel, HealthStatus
from marine_perception.fusion.results import Sector, Sight

# The detection range is where a boat of this size has this width at the detector's input.
_REFERENCE_BOAT_M = 5.0
_REFERENCE_BOAT_PX = 4.0
_BLINDING_HAZE = 0.85


def compute_coverage(cameras: Sequence[tuple[CameraMonitor, HealthStatus]]) -> tuple[Sector, ...]:
    """Partition 360°, clockwise from the bow, into sectors that each have the status of their best camera."""
    camera_sectors = [sector for camera, status in cameras for sector in _generate_camera_sectors(camera, status)]
    edges_deg = {edge_deg % 360 for sector in camera_sectors for edge_deg in (sector.start_deg, sector.end_deg)}
    # A camera without a calibration may be the one that points at the remaining directions.
    uncalibrated = next((status for camera, status in cameras if not (camera.intrinsics and camera.mount)), None)
    if uncalibrated:
        uncovered = Sector(0, 0, Sight.BLIND, uncalibrated.cause, uncalibrated.input, 0.0)
    else:
        uncovered = Sector(0, 0, Sight.BLIND, "no_camera", None, 0.0)
    sectors: list[Sector] = []
    for start_deg, end_deg in pairwise(sorted({0.0, 360.0, *edges_deg})):
        middle_deg = (start_deg + end_deg) / 2
        candidates = [
            sector
            for sector in camera_sectors
            if (middle_deg - sector.start_deg) % 360 < sector.end_deg - sector.start_deg
        ]
        best = max(candidates, key=lambda sector: (sector.sight is Sight.CLEAR, sector.range_m), default=uncovered)
        if sectors and (sectors[-1].camera, sectors[-1].cause) == (best.camera, best.cause):
            start_deg = sectors.pop().start_deg
        sectors.append(Sector(start_deg, end_deg, best.sight, best.cause, best.camera, best.range_m))
    return tuple(sectors)


def compute_detection_range_m(camera: CameraMonitor, status: HealthStatus) -> float:
    """Return the range at which `camera`, in `status`, would detect a small boat; 0 if it is blind."""
    if status.level >= DiagnosticLevel.ERROR or camera.haze >= _BLINDING_HAZE or camera.intrinsics is None:
        return 0.0
    clear_range_m = camera.intrinsics.fx * camera.search_scale * _REFERENCE_BOAT_M / _REFERENCE_BOAT_PX
    return min(clear_range_m * (1 - camera.haze), camera.max_water_range_m)


def _generate_camera_sectors(camera: CameraMonitor, status: HealthStatus) -> Iterator[Sector]:
    """Yield the camera's field of view, split into parts with and without water in the image."""
    if camera.intrinsics is None or camera.mount is None:
        return
    rotation = camera.mount.rotation
    upright_sign = -1 if rotation[2, 1] > 0 else 1
    axis_rad = math.atan2(rotation[1, 2], rotation[0, 2])
    edges_deg = np.degrees(upright_sign * camera.strip_edges_rad - axis_rad).tolist()
    range_m = compute_detection_range_m(camera, status)
    if not range_m:
        sight = Sight.BLIND
    elif status.level is DiagnosticLevel.WARNING and status.cause != "rescaled":
        sight = Sight.DEGRADED
    else:
        sight = Sight.CLEAR
    start_index = 0
    for has_water, strips in groupby(camera.strip_has_water):
        end_index = start_index + len(list(strips))
        start_deg, end_deg = sorted((edges_deg[start_index], edges_deg[end_index]))
        if has_water or not range_m:
            yield Sector(start_deg, end_deg, sight, status.cause, camera.name, range_m)
        else:
            yield Sector(start_deg, end_deg, Sight.BLIND, "no_water", camera.name, 0.0)
        start_index = end_index
