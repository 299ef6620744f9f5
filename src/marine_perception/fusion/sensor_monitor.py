"""Diagnostic state of GNSS, attitude, AIS, radar and the tracker."""

import cmath
import math

from marine_perception.fusion.diagnostics import Diagnosis, DiagnosticLevel, HealthStatus
from marine_perception.geometry.rotations import wrap_angle
from marine_perception.navigation.own_ship import OwnShipHistory
from marine_perception.navigation.reports import Unavailable
from marine_perception.tracking.parameters import FusionParameters
from marine_perception.tracking.pose import Pose
from marine_perception.tracking.track_table import NEVER

# Tuning values. The drift angle is that between the heading and the course over ground.
_MAX_DRIFT_ANGLE_RAD = math.radians(35)
_DRIFT_CHECK_MIN_SPEED_MPS = 1.5
_DRIFT_CHECK_MAX_FIX_AGE_S = 5.0
_DRIFT_WARNING_DELAY_S = 15.0
_TRACK_LIMIT_WARNING_S = 5.0
_MAX_FUTURE_STAMP_S = 3.0


class SensorMonitor:
    """Record when each sensor last reported, and the errors that it reported."""

    def __init__(self) -> None:
        self.radar_stamp: float | None = None
        self.radar_lacks_heading = False
        self.unavailable: dict[str, Unavailable] = {}  # the last one for each quantity
        self._ais_stamp: float | None = None
        self._ais_start_stamp = 0.0
        self._track_limit_stamp = NEVER
        self._deleted_track_count = 0
        self._drift_start_stamp: float | None = None

    def record_ais_report(self, stamp: float, timeout_s: float) -> None:
        """Record a report from another station. A gap longer than `timeout_s` starts a new period of reception."""
        if self._ais_stamp is None or abs(stamp - self._ais_stamp) > timeout_s:
            self._ais_start_stamp = stamp
        self._ais_stamp = stamp

    def get_ais_start_stamp(self, now: float, timeout_s: float) -> float | None:
        """Return the start of the current period of AIS reception, or None if the receiver has timed out."""
        if self._ais_stamp is not None and now - self._ais_stamp <= timeout_s:
            return self._ais_start_stamp
        return None

    def record_track_limit(self, now: float, deleted_count: int) -> None:
        """Record that `deleted_count` tracks were deleted because of `fusion.max_tracks`."""
        self._track_limit_stamp = now
        self._deleted_track_count += deleted_count

    def update_statuses(
        self, now: float, history: OwnShipHistory, pose: Pose, parameters: FusionParameters
    ) -> list[HealthStatus]:
        """Return the status of each applicable input at `now`, when own ship's pose is `pose`."""
        diagnoses = {}
        if parameters.station_latitude_deg is None:
            diagnoses["gnss"] = self._check_gnss(now, history, parameters)
            diagnoses["attitude"] = self._check_attitude(now, history, pose, parameters)
        diagnoses["ais"] = _check_timeout("AIS report", self._ais_stamp, now, parameters, "ais_timeout_s")
        if self.radar_stamp is not None:
            diagnoses["radar"] = self._check_radar(now, parameters)
        diagnoses["tracker"] = self._check_tracker(now, parameters.max_tracks)
        return [HealthStatus(name, *diagnosis) for name, diagnosis in diagnoses.items()]

    def _check_gnss(self, now: float, history: OwnShipHistory, parameters: FusionParameters) -> Diagnosis:
        stamp = history.fix_stamp if history.last_fix else None
        diagnosis = _check_timeout("fix", stamp, now, parameters, "fix_timeout_s")
        has_fix = diagnosis.level is DiagnosticLevel.OK
        if history.rejected_fix and abs(now - history.rejected_fix[0]) < parameters.fix_timeout_s:
            level = DiagnosticLevel.WARNING if has_fix else DiagnosticLevel.ERROR
            return Diagnosis(level, "rejected_fix", f"Fix rejected: {history.rejected_fix[1]}.")
        if has_fix:
            return diagnosis
        return self._get_sensor_error("fix", now, parameters.fix_timeout_s) or diagnosis

    def _check_attitude(
        self, now: float, history: OwnShipHistory, pose: Pose, parameters: FusionParameters
    ) -> Diagnosis:
        if pose.orientation is None or pose.yaw_rad is None:
            stamp = max(history.attitudes.stamps[-1:] + history.headings.stamps[-1:], default=None)
            diagnosis = _check_timeout("attitude or heading", stamp, now, parameters, "attitude_timeout_s")
            if diagnosis.level is DiagnosticLevel.OK:
                diagnosis = Diagnosis(DiagnosticLevel.STALE, "silent", "The attitude history has a gap at this time.")
            return self._get_sensor_error("attitude", now, parameters.attitude_timeout_s) or diagnosis
        velocity = pose.antenna.velocity
        drift_angle_rad = abs(wrap_angle(cmath.phase(velocity) - pose.yaw_rad))
        has_course = (
            abs(velocity) >= _DRIFT_CHECK_MIN_SPEED_MPS and pose.antenna.fix_age_s <= _DRIFT_CHECK_MAX_FIX_AGE_S
        )
        if not has_course or drift_angle_rad < _MAX_DRIFT_ANGLE_RAD:
            self._drift_start_stamp = None
        elif self._drift_start_stamp is None:
            self._drift_start_stamp = now
        elif now - self._drift_start_stamp > _DRIFT_WARNING_DELAY_S:
            message = (
                f"The heading differs from the course over ground by {math.degrees(drift_angle_rad):.0f}°: "
                "check that the orientation is ENU, not NED."
            )
            return Diagnosis(DiagnosticLevel.WARNING, "heading_disagrees", message)
        if pose.orientation.roll_pitch_rad is None:
            return Diagnosis(DiagnosticLevel.WARNING, "heading_only", "Heading received, but no roll and pitch.")
        return Diagnosis(DiagnosticLevel.OK, "ok", "Receiving roll, pitch and heading.")

    def _check_radar(self, now: float, parameters: FusionParameters) -> Diagnosis:
        diagnosis = _check_timeout("radar contact", self.radar_stamp, now, parameters, "radar_timeout_s")
        if diagnosis.level is DiagnosticLevel.OK and self.radar_lacks_heading:
            return Diagnosis(DiagnosticLevel.ERROR, "no_pose", "Radar bearings are relative, and there is no heading.")
        return diagnosis

    def _check_tracker(self, now: float, max_tracks: int) -> Diagnosis:
        if now - self._track_limit_stamp < _TRACK_LIMIT_WARNING_S:
            message = (
                f"fusion.max_tracks = {max_tracks} reached; {self._deleted_track_count} lowest-priority tracks deleted."
            )
            return Diagnosis(DiagnosticLevel.WARNING, "track_limit", message)
        return Diagnosis(DiagnosticLevel.OK, "ok", f"The track count is within fusion.max_tracks = {max_tracks}.")

    def _get_sensor_error(self, quantity: str, now: float, timeout_s: float) -> Diagnosis | None:
        report = self.unavailable.get(quantity)
        if report is None or abs(now - report.stamp) > timeout_s:
            return None
        return Diagnosis(DiagnosticLevel.ERROR, f"no_{quantity}", f"The sensor has no {quantity}: {report.reason}.")


def _check_timeout(
    report_name: str, stamp: float | None, now: float, parameters: FusionParameters, timeout_name: str
) -> Diagnosis:
    """Check the age of the last report, at `stamp`, against the parameter `timeout_name`."""
    timeout_s = getattr(parameters, timeout_name)
    if stamp is None:
        return Diagnosis(DiagnosticLevel.STALE, "no_data", f"No {report_name} received.")
    if stamp - now > _MAX_FUTURE_STAMP_S:
        message = f"The last {report_name} is stamped {stamp - now:.1f} s in the future."
        return Diagnosis(DiagnosticLevel.ERROR, "clock", message)
    if now - stamp > timeout_s:
        message = f"No {report_name} for {now - stamp:.1f} s (fusion.{timeout_name} = {timeout_s})."
        return Diagnosis(DiagnosticLevel.STALE, "silent", message)
    return Diagnosis(DiagnosticLevel.OK, "ok", f"The last {report_name} is within fusion.{timeout_name} = {timeout_s}.")
