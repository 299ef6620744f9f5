import math
from dataclasses import replace

import pytest

from marine_perception.fusion.engine import Fusion
from marine_perception.geometry.camera import Intrinsics, Mount
from marine_perception.simulation.measurements import SensorNoise, simulate_measurements
from marine_perception.simulation.motion import Motion, WaveMotion
from marine_perception.simulation.scenario import Scenario, Target, TargetType, Transponder
from marine_perception.vision.results import FrameResult

INTRINSICS, MOUNT = Intrinsics.from_field_of_view(1920, 1080, 90), Mount.from_angles((0, 0, 4))
SCENARIO = Scenario(
    Motion(0, 0, 0, 4),
    WaveMotion(math.radians(10), math.radians(3), 0.3),
    (
        Target(
            "FERRY", TargetType.FERRY, 80, 14, Motion(1600, 700, math.pi, 6), Transponder(257000001, antenna_aft_m=20)
        ),
        Target("DARK", TargetType.MOTORBOAT, 12, 4, Motion(480, -360, math.pi / 2, 3)),
    ),
)


def run_encounter():
    fusion = Fusion()
    track_ids = set()
    fusion.set_camera("camera", INTRINSICS, MOUNT)
    for arrival, item in simulate_measurements(SCENARIO, INTRINSICS, MOUNT, 60, 5, SensorNoise()).arrivals:
        if isinstance(item, FrameResult):
            fusion.add_frame("camera", item)
            tracks = fusion.picture(arrival).tracks
            track_ids |= {track.id for track in tracks}
        else:
            fusion.add(item)
    return sorted((replace(track, covariance=None) for track in tracks), key=lambda track: not track.mmsi), track_ids


def test_fusion_noisy_encounter_gives_deterministic_tracks_and_alarm():
    (ferry, non_ais_vessel), track_ids = first = run_encounter()
    assert len(track_ids) == 2
    assert (ferry.mmsi, ferry.sources, ferry.alarm) == (257000001, ("ais", "camera"), False)
    assert ferry.cpa_m == pytest.approx(700, abs=40)
    assert (non_ais_vessel.without_ais, non_ais_vessel.alarm, non_ais_vessel.tcpa_s) == (
        True,
        True,
        pytest.approx(60, abs=2 * non_ais_vessel.tcpa_sigma_s),
    )
    assert run_encounter() == first
