import math

import numpy as np
import pytest
from fusion_rig import FusionTestRig, create_open_sea_scene

from marine_perception.classes import UNLABELED, SceneClass
from marine_perception.geometry.camera import Mount
from marine_perception.vision.results import Visibility, VisibilityCondition

TIMES_S = np.arange(0, 3, 0.2)


@pytest.mark.parametrize(("haze", "expected_free_range_m"), [(0.8, 240), (0.95, 0)])
def test_obstacles_fog_limits_free_space_to_detection_range(haze, expected_free_range_m):
    rig = FusionTestRig(height_m=10)
    rig.run_steps(
        TIMES_S, lambda time_s: [], scene=create_open_sea_scene(), visibility=Visibility(VisibilityCondition.HAZY, haze)
    )
    assert np.hypot(*rig.fusion.obstacles(rig.start_stamp + 3).free_m.T).max(initial=0) == pytest.approx(
        expected_free_range_m, abs=1
    )


def test_obstacles_dock_is_marked_beyond_free_space():
    rig = FusionTestRig()
    scene = create_open_sea_scene()
    row = round(540 + 960 * 4 / 60) // 4
    scene[120:row, 200:280] = SceneClass.DOCK
    scene[250:, 220:260] = UNLABELED
    rig.run_steps(TIMES_S, lambda time_s: [], scene=scene)
    obstacles = rig.fusion.obstacles(rig.start_stamp + 3)
    assert set(obstacles.classes) == {SceneClass.DOCK}
    assert obstacles.points_m[:, 0] == pytest.approx(60, abs=1)
    assert np.ptp(obstacles.points_m[:, 1]) == pytest.approx(20, abs=1)
    assert obstacles.free_m[np.abs(obstacles.free_m[:, 1]) < 5, 0].max() < 60 < 200 < obstacles.free_m[:, 0].max()
    assert not len(rig.fusion.obstacles(rig.start_stamp + 6).free_m)


def test_obstacles_buoy_under_heave_is_marked_until_it_disappears():
    rig = FusionTestRig(heave_sigma_m=0.7)
    distances = {}
    for time_s in np.arange(0, 25, 0.2):
        rig.mounts["camera"] = Mount.from_angles((0, 0, 4 + math.sin(time_s)))
        rig.run_steps(
            [time_s],
            lambda time_s: [rig.create_detection(time_s, 40j, 1, 1.5, "buoy") if time_s < 12 else None],
            scene=create_open_sea_scene(),
        )
        distances[time_s] = np.hypot(*(rig.fusion.obstacles(rig.start_stamp + time_s).points_m - (40, 0)).T)
    assert all(
        len(distances_m) and distances_m.min() < 8 for time_s, distances_m in distances.items() if 2 < time_s < 12
    )
    assert not len(distances[time_s])
