import numpy as np
import pytest
from fusion_rig import FusionTestRig

from marine_perception.navigation.reports import RadarContact
from marine_perception.tracking import track_management
from marine_perception.tracking.sensors.radar_updater import RadarScan, RadarUpdater
from marine_perception.tracking.track_table import TrackTable


def get_confirmed_positions(create_contacts):
    table = TrackTable()
    radar = RadarUpdater(table)
    for second in range(30):
        radar.update_tracks(
            RadarScan(second, 0j, np.array(create_contacts(second)), 3.0, 0.01, max_range_m=600),
            table.get_active_rows(),
        )
        track_management.delete_rejected_tracks(table)
    return list(table.position[table.is_confirmed])


def test_radar_track_in_clutter_is_confirmed():
    rng = np.random.default_rng(0)
    positions = get_confirmed_positions(lambda time_s: [300j + 4 * time_s, *rng.uniform(-400, 400, (8, 2)) @ (1, 1j)])
    assert positions == pytest.approx([116 + 300j], abs=3)


def test_radar_multipath_return_is_not_confirmed():
    assert get_confirmed_positions(
        lambda time_s: [80j + time_s, *([160j + 2 * time_s] if time_s > 8 else [])]
    ) == pytest.approx([29 + 80j], abs=2)


def test_radar_numbered_target_is_confirmed_immediately_then_merged_with_ais():
    rig = FusionTestRig()
    rig.add_navigation(0)
    rig.fusion.add(RadarContact(rig.start_stamp, 1852, 90, number=3, speed_mps=5, course_deg=0))
    (track,) = rig.get_result(0).tracks
    assert (track.sources, track.speed_mps) == (("radar",), pytest.approx(5, abs=0.1))
    rig.add_ais_report(1, 1860 + 5j, 5j)
    assert [(merged.id, merged.sources) for merged in rig.get_result(1).tracks] == [(track.id, ("ais", "radar"))]


def test_radar_raw_scans_confirm_only_the_vessel():
    rig = FusionTestRig()
    rng = np.random.default_rng(0)
    ids = set()
    for time_s in np.arange(0, 150, 2.5):
        rig.add_navigation(time_s)
        for range_m, bearing_deg in [
            (500 - time_s, 40),
            *zip(600 * rng.random(50) ** 0.5, 360 * rng.random(50), strict=True),
        ]:
            rig.fusion.add(RadarContact(rig.start_stamp + time_s, range_m, bearing_deg))
        tracks = rig.get_result(time_s).tracks
        ids |= {track.id for track in tracks}
    assert len(ids) == 1 and tracks[0].range_m == pytest.approx(500 - time_s, abs=20)


def test_radar_status_relative_bearing_without_heading_is_no_pose():
    rig = FusionTestRig()
    rig.add_navigation(0, attitude=False)
    rig.fusion.add(RadarContact(rig.start_stamp, 500, 10, relative=True))
    assert rig.get_status(0, "radar").cause == "no_pose"
