import numpy as np
import pytest

from marine_perception.fusion.diagnostics import DiagnosticLevel, HealthStatus
from marine_perception.fusion.engine import Fusion
from marine_perception.fusion.results import Encounter, NavigationalState, OwnShip, Picture, Sector, Sight, Track
from marine_perception.geometry.parameters import CameraParameters


@pytest.fixture
def create_track():
    def create_track(stamp=0.0, track_id=1, range_m=400.0, **overrides):
        fields = {
            "label": "ship",
            "sources": ("ais",),
            "age_s": 5.0,
            "unseen_s": 0.0,
            "stale": False,
            "latitude_deg": 59 + range_m / 111_400,
            "longitude_deg": 10.0,
            "speed_mps": 4.0,
            "course_deg": 180.0,
            "turn_rate_deg_s": 0.0,
            "covariance": np.eye(4),
            "east_m": 0.0,
            "north_m": range_m,
            "bearing_deg": 0.0,
            "relative_bearing_deg": 0.0,
            "bearing_drift_deg_s": 0.0,
            "cpa_m": range_m / 2,
            "tcpa_s": 60.0,
            "cpa_sigma_m": 5.0,
            "tcpa_sigma_s": 2.0,
            "encounter": Encounter.HEAD_ON,
            "alarm": False,
            "state": NavigationalState.COURSE_KEEPING,
            "state_probabilities": (),
        }
        return Track(stamp=stamp, id=track_id, range_m=range_m, **(fields | overrides))

    return create_track


@pytest.fixture
def create_fusion_result():
    def create_fusion_result(
        stamp, tracks=(), sight=Sight.CLEAR, cause="ok", gnss_level=DiagnosticLevel.OK, own_pose=(59.0, 10.0, 0.0)
    ):
        coverage = (Sector(0, 30, sight, cause, "camera", 900.0),)
        health = (HealthStatus("gnss", gnss_level, "", gnss_level.name),)
        return Picture(stamp, tuple(tracks), OwnShip(*own_pose, 0.0, 0.0), coverage, health)

    return create_fusion_result


@pytest.fixture
def fuse_frame():
    def fuse_frame(result, **camera_parameters):
        """Return the result of a new Fusion that has one frame and no other input."""
        fusion = Fusion(cameras={"camera": CameraParameters(**camera_parameters)})
        fusion.add_frame("camera", result)
        return fusion.picture(result.stamp)

    return fuse_frame
