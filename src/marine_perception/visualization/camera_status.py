"""What the overlay says about a camera: whether it can see, and which missing input would add what."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

from marine_perception.fusion.results import Picture, Sight
from marine_perception.vision.results import FrameResult, VisibilityCondition

SetupHints = Mapping[str, str]  # one line for each diagnostic cause that is a missing input rather than a fault

NO_FUSION = "no_fusion"  # the key in SetupHints for frames that come without a result from fusion
_COMMON_HINTS = {
    "no_heading": "No heading: tracks are relative to own ship",
    "no_tilt": "No horizon or IMU: no range or CPA",
}
FLAG_SUGGESTIONS = {
    "no_calibration": "--fov adds bearing and time to contact, --height adds range and CPA",
    "no_transform": "--height adds range and CPA",
}
COMMAND_LINE_HINTS: SetupHints = {
    "no_calibration": f"Uncalibrated: {FLAG_SUGGESTIONS['no_calibration']}",
    "no_transform": f"No camera height: {FLAG_SUGGESTIONS['no_transform']}",
    **_COMMON_HINTS,
}
ROS_HINTS: SetupHints = {
    "no_calibration": "Uncalibrated: CameraInfo and the camera's transform add bearing, range and CPA",
    "no_transform": "No camera transform: it adds bearing, range and CPA",
    NO_FUSION: "No tracks from fusion: no range, CPA or alarms",
    **_COMMON_HINTS,
}


class Severity(Enum):
    """How far a frame without objects can be trusted."""

    DEGRADED = "degraded"  # vessels may be missed
    UNRELIABLE = "unreliable"  # some vessels are still visible, but coverage is blind
    BLIND = "blind"


@dataclass(frozen=True)
class CameraStatus:
    """The warning and the setup hint for one frame."""

    severity: Severity | None = None  # None without a warning
    warning: str = ""
    hint: str = ""


_IMAGE_WARNINGS = {
    VisibilityCondition.BLINDED: (Severity.BLIND, "BLIND: the image is black, white or covered"),
    VisibilityCondition.FROZEN: (Severity.BLIND, "BLIND: the image is frozen"),
    VisibilityCondition.DARK: (Severity.UNRELIABLE, "DARK: unlit vessels cannot be seen"),
    VisibilityCondition.HAZY: (Severity.DEGRADED, "HAZE: vessels may be missed"),
    VisibilityCondition.GLARE: (Severity.DEGRADED, "GLARE: vessels may be missed"),
}
# For a camera all of whose sectors are blind, by cause. Any other cause is reported as BLIND.
_COVERAGE_WARNINGS = {
    "dark": _IMAGE_WARNINGS[VisibilityCondition.DARK],
    "hazy": (Severity.UNRELIABLE, "THICK FOG: vessels will be missed"),
    "glare": (Severity.UNRELIABLE, "GLARE AND THICK FOG: vessels will be missed"),
    "no_pose": (Severity.UNRELIABLE, "HEADING LOST: no positions, and no coverage"),
}
_SEVERITY_ORDER = list(Severity)


def get_camera_status(
    camera: str, result: FrameResult, fusion_result: Picture | None, hints: SetupHints
) -> CameraStatus:
    """Return the most severe warning from the frame's visibility and from `camera`'s coverage, and any setup hint."""
    warnings = []
    if result.visibility and result.visibility.condition in _IMAGE_WARNINGS:
        warnings.append(_IMAGE_WARNINGS[result.visibility.condition])
    causes = [NO_FUSION]
    if fusion_result:
        sectors = [sector for sector in fusion_result.coverage if sector.camera == camera]
        causes = [status.cause for status in fusion_result.health if status.input == camera]
        causes += [sector.cause for sector in sectors]
        causes_by_sight = {sector.sight: sector.cause for sector in sectors if not sector.is_unconfigured}
        has_open_sector = any(sector.sight is not Sight.BLIND for sector in sectors)
        if Sight.BLIND in causes_by_sight:
            warnings.append(_get_blind_warning(causes_by_sight[Sight.BLIND], has_open_sector))
        elif (cause := causes_by_sight.get(Sight.DEGRADED)) and cause not in hints:
            warnings.append((Severity.DEGRADED, f"{cause.replace('_', ' ').upper()}: vessels may be missed"))
    hint = next((hints[cause] for cause in causes if cause in hints), "")
    if not warnings:
        return CameraStatus(hint=hint)
    severity, warning = max(warnings, key=lambda pair: _SEVERITY_ORDER.index(pair[0]))
    return CameraStatus(severity, warning, hint)


def _get_blind_warning(cause: str, has_open_sector: bool) -> tuple[Severity, str]:
    description = cause.replace("_", " ")
    if has_open_sector:
        return Severity.DEGRADED, f"VIEW PARTLY BLOCKED: {description} in some directions"
    return _COVERAGE_WARNINGS.get(cause, (Severity.BLIND, f"BLIND: {description}"))
