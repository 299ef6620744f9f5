"""The Fusion facade: reports and frame results in, fusion results out.

Fusion never blocks, reads no clock, and is not thread-safe.
"""

from collections.abc import Mapping
from itertools import count, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from marine_perception.fusion.camera_monitor import CameraMonitor
from marine_perception.fusion.coverage import compute_coverage, compute_detection_range_m
from marine_perception.fusion.diagnostics import DiagnosticLevel
from marine_perception.fusion.obstacles import collect_obstacles
from marine_perception.fusion.relative_tracker import RelativeTracker
from marine_perception.fusion.results import Obstacles, Picture, Sighting, Track
from marine_perception.fusion.sensor_monitor import SensorMonitor
from marine_perception.fusion.track_output import OutputContext, build_own_ship, build_tracks
from marine_perception.geometry.camera import Intrinsics, Mount
from marine_perception.geometry.geodesy import FloatArray, LocalProjection
from marine_perception.geometry.parameters import CameraParameters
from marine_perception.navigation.own_ship import OwnShipHistory
from marine_perception.navigation.reports import (
    AisClass,
    AisReport,
    Fix,
    GroundVelocity,
    Heading,
    OwnShipReport,
    RadarContact,
    Report,
    Unavailable,
    validate_report,
)
from marine_perception.navigation.time_synchronization import TimestampStatus, TimestampValidator
from marine_perception.tracking import track_management
from marine_perception.tracking.ais_maneuver_model import BUNDLED_WEIGHTS_PATH, load_weights
from marine_perception.tracking.parameters import DYNAMIC_PARAMETERS, FusionParameters
from marine_perception.tracking.pose import Pose, interpolate_pose
from marine_perception.tracking.sensors.ais_updater import AisUpdater
from marine_perception.tracking.sensors.camera_measurements import PosedFrame, is_valid_box
from marine_perception.tracking.sensors.camera_updater import update_tracks
from marine_perception.tracking.sensors.radar_updater import RadarUpdater, build_scan
from marine_perception.tracking.sensors.wake_updater import update_wakes
from marine_perception.tracking.track_table import NEVER, Rows, TrackTable
from marine_perception.vision.results import FrameResult, Horizon

_MAX_QUEUE_LENGTH = 2000
_RECENTER_DISTANCE_M = 10_000.0
_MAX_REPORT_AGE_S = 3600.0
_MERGE_PERIOD_S = 1.0
_PRUNE_PERIOD_S = 60.0
_MAX_STATIONS_PER_TRACK = 4
_TRANSPONDER_FIX_SIGMA_M = 5.0
_SAME_FRAME_TOLERANCE_S = 1e-6


class _QueuedFrame(NamedTuple):
    stamp: float  # on own ship's clock
    camera: CameraMonitor
    result: FrameResult
    has_detections: bool  # the detector ran on the frame


_QueueItem = AisReport | RadarContact | _QueuedFrame


class Fusion:
    """One list of tracks from any cameras, AIS and radar. Input is queued, and applied in time order on each query."""

    def __init__(
        self, parameters: FusionParameters | None = None, cameras: Mapping[str, CameraParameters] | None = None
    ) -> None:
        """Create an empty tracker. Each of `cameras` is expected, and is reported as blind until its first frame."""
        self.parameters = parameters or FusionParameters()
        self._cameras = {name: CameraMonitor(name, camera) for name, camera in (cameras or {}).items()}
        self._maneuver_weights = load_weights(Path(self.parameters.manoeuvre_model or BUNDLED_WEIGHTS_PATH))
        self.reset()

    def reset(self) -> None:
        """Discard all state except the cameras' calibration."""
        parameters = self.parameters
        self._history = OwnShipHistory(parameters.attitude_timeout_s)
        if parameters.station_latitude_deg is not None and parameters.station_longitude_deg is not None:
            self._history.projection = LocalProjection(
                parameters.station_latitude_deg, parameters.station_longitude_deg
            )
        self._track_ids = count(1)
        self._table = TrackTable(self._track_ids)
        self._relative_trackers: dict[CameraMonitor, RelativeTracker] = {}
        self._sensor_monitor = SensorMonitor()
        self._ais_updater = AisUpdater(self._table, self._maneuver_weights)
        self._radar_updater = RadarUpdater(self._table)
        self._timestamp_validator = TimestampValidator()
        self._queue: list[_QueueItem] = []
        self._report_tracks: list[Track] = []
        self._merge_stamp = NEVER
        self._last_id_at_merge = 0
        self._prune_stamp = NEVER
        self._relocation_count = 0
        for camera in self._cameras.values():
            camera.reset()

    def update_parameters(self, parameters: FusionParameters) -> None:
        """Copy the DYNAMIC_PARAMETERS from `parameters`, and keep the tracks."""
        changes = {name: getattr(parameters, name) for name in DYNAMIC_PARAMETERS}
        self.parameters = self.parameters.model_copy(update=changes)

    def set_camera(
        self, name: str, intrinsics: Intrinsics | None = None, mount: Mount | None = None, error_message: str = ""
    ) -> None:
        """Set a camera's `intrinsics` and `mount`, or why one is missing. Its CameraParameters take precedence."""
        self._get_camera(name).set_calibration(intrinsics, mount, error_message)

    def add(self, report: Report) -> None:
        """Add a report of any type in `navigation.reports`. Reports may arrive out of time order."""
        if isinstance(report, AisReport):
            # Own ship's transponder reports even with its antenna disconnected, so it does not verify the receiver.
            if report.own_ship or report.mmsi == self.parameters.own_mmsi:
                self._add_own_transponder_report(report)
            else:
                self._sensor_monitor.record_ais_report(report.stamp, self.parameters.ais_timeout_s)
                self._enqueue_item(report)
        elif isinstance(report, RadarContact):
            self._sensor_monitor.radar_stamp = report.stamp
            self._enqueue_item(report)
        elif own_ship_report := validate_report(report):
            self._add_own_ship_report(own_ship_report)

    def add_frame(self, name: str, result: FrameResult, searched: bool = True, timed_by_arrival: bool = False) -> None:
        """Add a vision result from the camera `name`. Stages in separate nodes may each add one with the same stamp.

        Set `searched` to False if the detector did not run, so the detections are only the hulls that the wakes index.
        Set `timed_by_arrival` if the stamp is the time of reception rather than of capture.
        """
        camera = self._get_camera(name)
        camera.is_timed_by_arrival = timed_by_arrival
        has_detections = searched and result.detections is not None
        self._enqueue_item(_QueuedFrame(result.stamp + camera.parameters.time_offset_s, camera, result, has_detections))

    def predict_horizon(self, name: str, stamp: float, width: int, height: int) -> Horizon | None:
        """Return the horizon in a frame of the camera `name` from the attitude, or None without roll and pitch."""
        camera = self._get_camera(name)
        pose = self._interpolate_pose(stamp + camera.parameters.time_offset_s)
        if pose.orientation is None or pose.orientation.roll_pitch_rad is None:
            return None
        posed_camera = camera.build_posed_camera(pose, width, height, self.parameters.origin_height_m)
        return posed_camera.predict_horizon() if posed_camera else None

    def add_relative_bearings(self, name: str, result: FrameResult) -> FrameResult:
        """Return `result` with each detection's `relative_bearing_deg` set, if camera `name` has intrinsics."""
        return self._get_camera(name).add_relative_bearings(result)

    def pop_report_tracks(self) -> list[Track]:
        """Return each track's state at each of its AIS and radar reports since the last query, in time order."""
        self._apply_queue(None, record_report_tracks=True)
        tracks = sorted(self._report_tracks, key=lambda track: track.stamp)
        self._report_tracks = []
        return tracks

    def picture(self, now: float) -> Picture:
        """Apply the queued input, and return the fusion result at `now`, in seconds on the data's clock."""
        pose = self._advance_time(now)
        tracks: list[Track] = []
        for table, table_pose in self._get_tables(pose):
            rows = table.is_confirmed.nonzero()[0]
            rows = rows[np.argsort(table.id[rows])]
            context = self._build_context(now, table_pose)
            tracks += build_tracks(table, rows, np.full(len(rows), now), context, evaluate_alarms=True)
        tracks.sort(key=lambda track: track.id)
        timeout_s = self.parameters.camera_timeout_s
        cameras = [(camera, camera.get_status(now, timeout_s)) for camera in self._cameras.values()]
        statuses = [status for _, status in cameras]
        statuses += self._sensor_monitor.update_statuses(now, self._history, pose, self.parameters)
        own_ship = build_own_ship(self._build_context(now, pose))
        return Picture(now, tuple(tracks), own_ship, compute_coverage(cameras), tuple(statuses))

    def obstacles(self, now: float) -> Obstacles:
        """Apply the queued input, and return the water boundaries and the near tracks' contours at `now`."""
        parts = [
            collect_obstacles(self._get_scenes(table, now), table, now, pose, self.parameters.obstacle_range_m)
            for table, pose in self._get_tables(self._advance_time(now))
            if pose.relative_frame is None or pose.relative_frame.has_scale
        ]
        return Obstacles(
            np.concatenate([part.points_m for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.free_m for part in parts]),
        )

    def _get_camera(self, name: str) -> CameraMonitor:
        if name not in self._cameras:
            self._cameras[name] = CameraMonitor(name, CameraParameters())
        return self._cameras[name]

    def _get_tables(self, map_pose: Pose) -> list[tuple[TrackTable, Pose]]:
        """Return each track table with own ship's pose in its frame, the map's first."""
        relative_tables = [(tracker.table, tracker.pose) for tracker in self._relative_trackers.values()]
        return [(self._table, map_pose), *relative_tables]

    def _get_scenes(self, table: TrackTable, now: float) -> list[tuple[PosedFrame, float]]:
        """Return the last scene and the detection range (m) of each working camera that is posed in `table`'s frame."""
        scenes = []
        for camera in self._cameras.values():
            tracker = self._relative_trackers.get(camera)
            camera_table = tracker.table if tracker else self._table
            scene = camera.get_recent_scene(now, self.parameters.camera_timeout_s)
            status = camera.get_status(now, self.parameters.camera_timeout_s)
            if camera_table is table and scene and status.level < DiagnosticLevel.ERROR:
                scenes.append((scene, compute_detection_range_m(camera, status)))
        return scenes

    def _interpolate_pose(self, stamp: float) -> Pose:
        return interpolate_pose(self._history, self.parameters, stamp)

    def _build_context(self, stamp: float, pose: Pose) -> OutputContext:
        ais_start_stamp = self._sensor_monitor.get_ais_start_stamp(stamp, self.parameters.ais_timeout_s)
        return OutputContext(self.parameters, self._history.projection, pose, stamp, ais_start_stamp)

    def _enqueue_item(self, item: _QueueItem) -> None:
        self._queue.append(item)
        if len(self._queue) >= _MAX_QUEUE_LENGTH:
            self._apply_queue(None, record_report_tracks=True)

    def _add_own_ship_report(self, report: OwnShipReport) -> None:
        status = self._timestamp_validator.validate_stamp(report, self.parameters.clock_jump_s)
        if status is TimestampStatus.TIME_RESET:
            self._reset_after_time_jump(report.stamp)
        elif status is TimestampStatus.OUTLIER:
            return
        elif isinstance(report, Unavailable):
            self._sensor_monitor.unavailable[report.quantity] = report
        elif self.parameters.station_latitude_deg is None:
            self._history.add_report(report)

    def _add_own_transponder_report(self, report: AisReport) -> None:
        """Use own ship's AIS report as a fallback for its position and heading. It creates no track."""
        is_mobile = self.parameters.station_latitude_deg is None and report.station in (AisClass.A, AisClass.B)
        if not is_mobile or report.latitude_deg is None or report.longitude_deg is None:
            return
        validator = self._timestamp_validator
        timeout_s = self.parameters.fix_timeout_s
        if validator.is_timed_out(Fix, report.stamp, timeout_s):
            self._history.add_report(
                Fix(report.stamp, report.latitude_deg, report.longitude_deg, sigma_m=_TRANSPONDER_FIX_SIGMA_M)
            )
            if report.speed_mps is not None:
                self._history.add_report(GroundVelocity(report.stamp, report.speed_mps, report.course_deg))
        if report.heading_deg is not None and validator.is_timed_out(Heading, report.stamp, timeout_s):
            self._history.add_report(Heading(report.stamp, report.heading_deg))

    def _reset_after_time_jump(self, stamp: float) -> None:
        """Reset after time has jumped back to `stamp`, as when a bag loops. Keep the input from after the jump."""
        pending_items = (*self._timestamp_validator.outliers, *self._queue)
        retained_items = [item for item in pending_items if abs(item.stamp - stamp) <= self.parameters.clock_jump_s]
        self.reset()
        for item in retained_items:
            if isinstance(item, _QueuedFrame):
                self._queue.append(item)
            else:
                self.add(item)

    def _advance_time(self, now: float) -> Pose:
        if now < self._timestamp_validator.now - self.parameters.clock_jump_s:
            self._reset_after_time_jump(now)
        self._timestamp_validator.update_time(now)
        self._apply_queue(now, record_report_tracks=False)
        self._report_tracks = []
        pose = self._interpolate_pose(now)
        self._manage_tracks(now, pose)
        if now - self._prune_stamp >= _PRUNE_PERIOD_S:
            self._prune_stamp = now
            self._ais_updater.prune_stations(now, _MAX_STATIONS_PER_TRACK * self.parameters.max_tracks)
        return pose

    def _manage_tracks(self, now: float, map_pose: Pose) -> None:
        tables = self._get_tables(map_pose)
        last_id = max(table.last_id for table, _ in tables)
        is_merge_due = now - self._merge_stamp >= _MERGE_PERIOD_S or last_id > self._last_id_at_merge
        if is_merge_due:
            self._merge_stamp = now
            self._last_id_at_merge = last_id
        for table, pose in tables:
            own_state = pose.position, pose.antenna.velocity
            track_management.delete_timed_out_tracks(table, now, self.parameters.coast_s)
            if is_merge_due:
                track_management.merge_duplicate_tracks(table, now, own_state, pose.antenna.is_georeferenced)
            risk_reference = own_state if pose.antenna.is_georeferenced or pose.orientation else None
            deleted_count = track_management.enforce_track_limit(table, self.parameters.max_tracks, now, risk_reference)
            if deleted_count:
                self._sensor_monitor.record_track_limit(now, deleted_count)

    def _apply_queue(self, now: float | None, *, record_report_tracks: bool) -> None:
        self._update_map_frame()
        queue = self._queue
        self._queue = []
        self._check_camera_clocks(queue, now)
        if now is not None:
            # A report with a future stamp would leave its track's state in the future. Diagnostics report the offset.
            min_stamp = now - _MAX_REPORT_AGE_S
            max_stamp = now + self.parameters.clock_jump_s
            queue = [item for item in queue if isinstance(item, _QueuedFrame) or min_stamp < item.stamp <= max_stamp]
        queue.sort(key=lambda item: item.stamp)
        for item_type, items in groupby(queue, type):
            if item_type is AisReport:
                self._apply_ais_reports([item for item in items if isinstance(item, AisReport)], record_report_tracks)
            elif item_type is RadarContact:
                for _, scan_items in groupby(items, lambda item: item.stamp):
                    contacts = [item for item in scan_items if isinstance(item, RadarContact)]
                    self._apply_radar_contacts(contacts, record_report_tracks)
            else:
                for item in items:
                    if isinstance(item, _QueuedFrame) and item.camera.clock_offset_s is None:
                        self._apply_frame(item)

    def _update_map_frame(self) -> None:
        table = self._table
        history = self._history
        if history.reset_count != self._relocation_count:
            # Tracks without AIS were positioned from a wrong own position. They are initiated again within seconds.
            self._relocation_count = history.reset_count
            table.delete_tracks((table.is_active & (table.mmsi < 0)).nonzero()[0])
        if history.reset_count and abs(history.position) > _RECENTER_DISTANCE_M:
            table.reproject_tracks(*history.recenter_projection())

    def _check_camera_clocks(self, queue: list[_QueueItem], now: float | None) -> None:
        latest_stamps = {item.camera: item.stamp for item in queue if isinstance(item, _QueuedFrame)}
        reference_stamp = self._timestamp_validator.get_reference_time(now, self.parameters.attitude_timeout_s)
        for camera, stamp in latest_stamps.items():
            offset_s = 0.0 if reference_stamp is None else stamp - reference_stamp
            camera.clock_offset_s = offset_s if abs(offset_s) > self.parameters.clock_jump_s else None
            camera.clock_check_stamp = self._timestamp_validator.now

    def _record_report_tracks(self, rows: Rows, stamps: FloatArray) -> None:
        is_confirmed = self._table.is_confirmed[rows]
        if is_confirmed.any():
            stamp = float(stamps.max())
            context = self._build_context(stamp, self._interpolate_pose(stamp))
            self._report_tracks += build_tracks(
                self._table, rows[is_confirmed], stamps[is_confirmed], context, evaluate_alarms=False
            )

    def _apply_ais_reports(self, reports: list[AisReport], record_report_tracks: bool) -> None:
        history = self._history
        for report in reports:
            if history.projection is None and report.latitude_deg is not None and report.longitude_deg is not None:
                history.projection = LocalProjection(report.latitude_deg, report.longitude_deg)
        for rows, stamps in self._ais_updater.update_tracks(reports, history.projection):
            if (self._table.hit_count[rows] == 1).any():
                # Merge before the next frame, or a new AIS track takes the detections of its camera duplicate.
                stamp = float(stamps.max())
                pose = self._interpolate_pose(stamp)
                own_state = pose.position, pose.antenna.velocity
                track_management.merge_duplicate_tracks(self._table, stamp, own_state, pose.antenna.is_georeferenced)
            if record_report_tracks:
                self._record_report_tracks(rows, stamps)

    def _apply_radar_contacts(self, contacts: list[RadarContact], record_report_tracks: bool) -> None:
        pose = self._interpolate_pose(contacts[0].stamp)
        scan = build_scan(contacts, pose, self.parameters)
        self._sensor_monitor.radar_lacks_heading = scan is None
        if scan is None:
            return
        rows = self._radar_updater.update_tracks(scan, _get_associable_rows(self._table, pose))
        if record_report_tracks:
            self._record_report_tracks(rows, np.full(len(rows), scan.stamp))
        if scan.max_range_m:
            track_management.delete_rejected_tracks(self._table)

    def _apply_frame(self, frame: _QueuedFrame) -> None:
        stamp, camera, result, has_detections = frame
        pose = self._interpolate_pose(stamp)
        has_received_heading = bool(self._history.attitudes.stamps or self._history.headings.stamps)
        is_heading_expected = has_received_heading or "attitude" in self._sensor_monitor.unavailable
        camera.register_frame(result, stamp, pose, self.parameters.origin_height_m, is_heading_expected)
        if camera.is_relative:
            # The optical flow is taken from the detector's results only, so that each step is counted once.
            if has_detections:
                self._apply_relative_frame(frame)
            return
        self._relative_trackers.pop(camera, None)
        if posed_frame := camera.pose_by_navigation(result, stamp, pose, self.parameters):
            if has_detections:
                self._apply_detections(self._table, pose, camera, posed_frame)
            update_wakes(self._table, posed_frame, camera.name)

    def _apply_relative_frame(self, frame: _QueuedFrame) -> None:
        camera = frame.camera
        frame_and_attitude = camera.pose_by_visual_attitude(frame.result, frame.stamp, self.parameters)
        if frame_and_attitude is None:
            return
        posed_frame, attitude = frame_and_attitude
        if camera not in self._relative_trackers:
            self._relative_trackers[camera] = RelativeTracker(self._track_ids)
        tracker = self._relative_trackers[camera]
        tracker.update_attitude(attitude, has_height=camera.mount is not None)
        self._apply_detections(tracker.table, tracker.pose, camera, posed_frame)

    def _apply_detections(self, table: TrackTable, pose: Pose, camera: CameraMonitor, posed_frame: PosedFrame) -> None:
        if abs(posed_frame.stamp - camera.detection_stamp) <= _SAME_FRAME_TOLERANCE_S:
            return
        frame = posed_frame.frame
        detections = frame.detections or ()
        valid_indices = [index for index, detection in enumerate(detections) if is_valid_box(detection.box)]
        measurements = camera.measure_detections(
            [detections[index] for index in valid_indices],
            posed_frame,
            pose.antenna.velocity,
            self.parameters.box_sigma_px,
        )
        candidate_rows = _get_associable_rows(table, pose)
        rows, measurement_indices = update_tracks(table, measurements, candidate_rows, self.parameters.confirm_s)
        camera.update_clutter(len(valid_indices) - int(table.is_confirmed[rows].sum()))
        for row, measurement_index in zip(rows.tolist(), measurement_indices.tolist(), strict=True):
            index = valid_indices[measurement_index]
            detection = detections[index]
            table.attributes[row]["sighting"] = Sighting(
                camera.name, frame.stamp, index, detection.box, detection.track_id
            )
        track_management.delete_rejected_tracks(table)


def _get_associable_rows(table: TrackTable, pose: Pose) -> Rows:
    """Return the rows that own ship's sensors can measure: AIS tracks only while own ship is georeferenced."""
    return (table.is_active & (pose.antenna.is_georeferenced | (table.mmsi < 0))).nonzero()[0]
