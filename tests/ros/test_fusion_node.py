import math
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pynmea2
import pytest
from pyais import encode_dict
from ruamel.yaml import YAML

pytest.importorskip("marine_perception_msgs", reason="the ROS packages are not built: run `make test`")

from geometry_msgs.msg import Quaternion, TransformStamped
from marine_perception_msgs.msg import Coverage, Horizon, Tracks
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2
from stationary_vessel import CAMERA_FRAME_ID, CAMERA_HEIGHT_M, VESSEL_SETTINGS, StationaryVessel
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from marine_perception.conversions.codec import build_message, serialize_message, time_to_seconds, to_time_message

MMSI = 257000001
AIS_FIELDS = {"type": 1, "mmsi": MMSI, "lat": 60.0, "lon": 10.02, "speed": 10, "course": 270}
AIS_SENTENCE = encode_dict(AIS_FIELDS, "AI", "VDM")[0]
AIS_RANGE_M = 1116
BAG_START_S = 1_600_000_000.0
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
COSTMAP_PATH = Path(__file__).parents[2] / "config/nav2_costmap.yaml"


def wait_for_track(ros, track_messages, predicate):
    """Return the first track that satisfies `predicate` in a message received after this call."""
    track_messages.clear()
    return ros.wait_until(lambda: track_messages and next(filter(predicate, track_messages[-1].tracks), None))


def wait_for_buoy(ros, track_messages):
    buoy = wait_for_track(ros, track_messages, lambda track: track.label == "buoy" and track.unseen_s < 0.5)
    assert (buoy.east_m, buoy.north_m) == pytest.approx((0, 40), abs=3)
    return buoy


def get_bow_sight(coverage_messages):
    return coverage_messages[-1].sectors[0].sight if coverage_messages else None


def get_latest_stamp(messages):
    return time_to_seconds(messages[-1].header.stamp)


def get_latest_points(cloud_messages):
    """Return the (N, 3) points of the latest cloud, in meters."""
    if not cloud_messages:
        return np.empty((0, 3))
    return np.frombuffer(cloud_messages[-1].data, "<f4").reshape(-1, 4)[:, :3]


def publish_periodically(ros, message_type, topic, build, period_s=0.5):
    publisher = ros.node.create_publisher(message_type, topic, 10)
    return ros.node.create_timer(period_s, lambda: publisher.publish(build()))


def start_clock_publisher(ros, get_time, period_s=0.02):
    def build_clock_message():
        return serialize_message(build_message("rosgraph_msgs/Clock", clock=to_time_message(get_time())))

    return publish_periodically(ros, Clock, "/clock", build_clock_message, period_s)


@pytest.fixture(scope="module")
def shared_system(create_harness, create_node_specs):
    with create_harness("fleet/usv1") as ros:
        specs = create_node_specs({**VESSEL_SETTINGS, "fusion": {"coast_s": 2}, "nmea_out": {"period_s": 0.2}})
        ros.start_node(specs["fusion"])
        ros.start_node(specs["nmea"])
        publish_periodically(ros, String, "nmea", lambda: String(data=AIS_SENTENCE))
        vessel = StationaryVessel(ros, info_qos=qos_profile_sensor_data)
        yield ros, vessel, ros.collect_messages(Tracks, "tracks"), ros.collect_messages(Coverage, "coverage")
        assert not any(ros.stop_nodes().values())


@pytest.fixture
def system(shared_system):
    """Return the shared fusion and nmea nodes, with every sensor reset and the buoy tracked."""
    ros, vessel, track_messages, _ = shared_system
    vessel.reset()
    wait_for_buoy(ros, track_messages)
    ros.wait_for_cause("fusion: stamps", "ok")
    return shared_system


def test_fusion_node_in_namespace_publishes_ais_track(system):
    ros, _, track_messages, _ = system
    ship = wait_for_track(ros, track_messages, lambda track: track.mmsi == MMSI)
    assert (ship.range_m, ship.bearing_deg) == pytest.approx((AIS_RANGE_M, 90), rel=0.02)


def test_fusion_node_level_camera_publishes_horizon_markers_and_coverage(system):
    ros, _, _, coverage_messages = system
    horizons = ros.collect_messages(Horizon, "camera/horizon")
    markers = ros.collect_messages(MarkerArray, "markers")
    ros.wait_until(lambda: horizons and markers and get_bow_sight(coverage_messages) == "clear")
    assert horizons[-1].rows == pytest.approx([0.5, 0.5], abs=0.01)
    stern_sector = coverage_messages[-1].sectors[1]
    assert (stern_sector.sight, stern_sector.cause) == ("blind", "no_camera")


@pytest.mark.parametrize(("sensor", "input_name"), [("result", "camera"), ("fix", "gnss"), ("imu", "attitude")])
def test_sensor_timeout_is_reported_and_other_inputs_continue(system, sensor, input_name):
    ros, vessel, track_messages, coverage_messages = system
    ros.wait_for_cause(f"fusion: {input_name}", "ok")
    vessel.enabled_sensors.remove(sensor)
    ros.wait_for_cause(f"fusion: {input_name}", "silent")
    wait_for_track(ros, track_messages, lambda track: track.mmsi == MMSI and track.unseen_s < 1)
    if sensor == "fix":
        wait_for_buoy(ros, track_messages)
    else:
        ros.wait_until(lambda: get_bow_sight(coverage_messages) == "blind")


@pytest.mark.parametrize(
    ("stamp_function", "expected_message"), [(lambda now_s: 0.0, "zero"), (lambda now_s: now_s + 37, "s ahead of")]
)
def test_camera_clock_offset_is_reported_and_tracking_continues(system, stamp_function, expected_message):
    ros, vessel, track_messages, _ = system
    vessel.stamp_functions["result"] = stamp_function
    assert expected_message in ros.wait_for_cause("fusion: stamps", "timed_by_arrival").message
    ros.spin_for(0.6)
    wait_for_buoy(ros, track_messages)


def test_imu_without_orientation_falls_back_to_odometry(system):
    ros, vessel, track_messages, _ = system
    vessel.imu_has_orientation = False
    ros.wait_for_cause("fusion: attitude", "no_attitude")
    vessel.enabled_sensors.add("odometry")
    ros.wait_for_cause("fusion: attitude", "ok")
    wait_for_buoy(ros, track_messages)


@pytest.mark.parametrize(
    ("name", "value", "expected_reason"),
    [
        ("fusion.alarm_cpa_m", -5.0, "greater than 0"),
        ("fusion.alarm_cpa_m", math.nan, "finite"),
        ("fusion.alarm_cpa_m", "1 NM", "without a unit"),
        ("fusion.origin_height_m", 1.0, "deactivate and cleanup first"),
    ],
)
def test_set_parameter_invalid_or_static_is_rejected_with_reason(system, name, value, expected_reason):
    ros, *_ = system
    result = ros.set_parameter("fusion", name, value)
    assert not result.successful
    assert expected_reason in result.reason


def test_set_alarm_tcpa_while_active_raises_alarm(system):
    ros, _, track_messages, _ = system
    wait_for_track(ros, track_messages, lambda track: track.mmsi == MMSI and not track.alarm)
    assert ros.set_parameter("fusion", "fusion.alarm_tcpa_s", 3600).successful
    wait_for_track(ros, track_messages, lambda track: track.mmsi == MMSI and track.alarm)


def test_sample_costmap_limits_admit_marking_and_clearing_points(system):
    ros, vessel, _, _ = system
    costmap = YAML(typ="safe").load(COSTMAP_PATH.read_text())["local_costmap"]["local_costmap"]["ros__parameters"]
    layer = costmap["obstacle_layer"]
    marking_source = layer["obstacles"]
    clearing_source = layer["open_water"]
    obstacle_clouds = ros.collect_messages(PointCloud2, marking_source["topic"].lstrip("/"))
    open_water_clouds = ros.collect_messages(PointCloud2, clearing_source["topic"].lstrip("/"))

    ros.wait_until(lambda: len(get_latest_points(obstacle_clouds)))
    x, y, z = get_latest_points(obstacle_clouds).T
    assert np.hypot(x - 40, y).max() < 4
    assert min(marking_source["obstacle_max_range"], costmap["width"] / 2) > 40
    height_margin_m = 8  # 1 m of heave, and 10° of pitch at 40 m
    for limits in (layer, marking_source, clearing_source):  # Nav2 filters by each of them
        assert limits["min_obstacle_height"] < z.min() - height_margin_m
        assert limits["max_obstacle_height"] > z.max() + height_margin_m

    vessel.is_buoy_visible = False
    ros.wait_until(lambda: not len(get_latest_points(obstacle_clouds)))
    ros.spin_for(0.3)
    ray_points = get_latest_points(open_water_clouds)
    ray_ends = ray_points[:, 0] + 1j * ray_points[:, 1]
    for cell in x + 1j * y:
        crosses_cell = np.abs(np.angle(ray_ends / cell)) * abs(cell) < costmap["resolution"] / 2
        assert abs(cell) < np.abs(ray_ends[crosses_cell]).max()
        assert abs(cell) < clearing_source["raytrace_max_range"]


def test_open_water_stops_after_camera_timeout(system):
    ros, vessel, _, _ = system
    obstacle_clouds = ros.collect_messages(PointCloud2, "obstacles")
    open_water_clouds = ros.collect_messages(PointCloud2, "open_water")
    ros.wait_until(lambda: open_water_clouds)
    vessel.enabled_sensors.remove("result")
    ros.wait_for_cause("fusion: camera", "silent")
    ros.spin_for(0.3)
    obstacle_clouds.clear()
    open_water_clouds.clear()
    ros.wait_until(lambda: len(obstacle_clouds) > 2)
    assert not open_water_clouds, "the costmap must become stale while the camera is blind"


def test_deactivate_reports_targets_lost_and_activate_resumes(system):
    ros, _, track_messages, _ = system
    sentences = ros.collect_messages(String, "nmea_out")
    ros.wait_until(lambda: len(sentences) > 4)
    assert ros.request_transition("fusion", "deactivate")
    ros.wait_for_cause("fusion: state", "inactive")

    def get_latest_target_statuses():
        targets = (pynmea2.parse(sentence.data) for sentence in sentences if "TTM" in sentence.data)
        return set({target.target_number: target.status for target in targets}.values())

    ros.wait_until(lambda: get_latest_target_statuses() == {"L"}, 10)
    assert ros.request_transition("fusion", "activate")
    wait_for_buoy(ros, track_messages)


@pytest.mark.parametrize("use_sim_time", [True, False])
def test_looping_bag_resets_tracks_on_each_pass(ros, create_node_specs, use_sim_time):
    ros.start_node(create_node_specs(VESSEL_SETTINGS, use_sim_time=use_sim_time)["fusion"])
    ros.wait_for_cause("fusion: state", "active")
    track_messages = ros.collect_messages(Tracks, "tracks")
    playback = SimpleNamespace(start_time_s=time.monotonic())

    def get_bag_time():
        return BAG_START_S + time.monotonic() - playback.start_time_s

    def delay_single_stamp(now_s):
        del vessel.stamp_functions["imu"]
        return now_s - 0.2

    vessel = StationaryVessel(ros, get_bag_time)
    if use_sim_time:
        start_clock_publisher(ros, get_bag_time)
    for _ in range(2):
        initial_track = wait_for_buoy(ros, track_messages)
        vessel.stamp_functions["imu"] = delay_single_stamp
        ros.wait_until(lambda: get_latest_stamp(track_messages) > BAG_START_S + 4.5)
        assert wait_for_buoy(ros, track_messages).age_s > initial_track.age_s
        playback.start_time_s = time.monotonic()
        ros.wait_until(lambda: get_latest_stamp(track_messages) < BAG_START_S + 3 and not track_messages[-1].tracks)
    assert wait_for_buoy(ros, track_messages).id == initial_track.id


def test_track_age_follows_late_paused_or_slow_sim_clock(ros, create_node_specs):
    ros.start_node(create_node_specs(VESSEL_SETTINGS, use_sim_time=True)["fusion"])
    track_messages = ros.collect_messages(Tracks, "tracks")
    start_time_s = time.monotonic()
    ros.wait_for_cause("fusion: clock", "no_clock")

    def get_bag_time():
        return BAG_START_S + time.monotonic() - start_time_s

    vessel = StationaryVessel(ros, get_bag_time)
    clock_timer = start_clock_publisher(ros, get_bag_time, period_s=0.001)
    wait_for_buoy(ros, track_messages)

    vessel.timer.cancel()
    clock_timer.cancel()
    ros.wait_for_cause("fusion: clock", "clock_stopped")
    paused_track = wait_for_buoy(ros, track_messages)

    pause_stamp = get_latest_stamp(track_messages)
    resume_time_s = time.monotonic()
    playback_rate = 0.2
    start_clock_publisher(ros, lambda: pause_stamp + playback_rate * (time.monotonic() - resume_time_s))
    resumed_track = wait_for_track(ros, track_messages, lambda track: track.age_s > paused_track.age_s + 0.2)
    assert resumed_track.age_s - paused_track.age_s <= playback_rate * (time.monotonic() - resume_time_s) + 1e-3


def test_camera_handover_preserves_single_track(ros, create_node_specs):
    cameras = {name: {"height_m": CAMERA_HEIGHT_M} for name in ("mast", "bow")}
    ros.start_node(create_node_specs({"cameras": cameras})["fusion"])
    track_messages = ros.collect_messages(Tracks, "tracks")
    mast_sensors = StationaryVessel(ros, camera="mast")
    bow_sensors = StationaryVessel(ros, camera="bow")
    bow_sensors.enabled_sensors = set()
    initial_track = wait_for_buoy(ros, track_messages)
    mast_sensors.enabled_sensors = {"imu", "fix"}
    bow_sensors.enabled_sensors = {"info", "result"}
    assert wait_for_track(ros, track_messages, lambda track: track.sighting.camera == "bow").id == initial_track.id
    assert len(track_messages[-1].tracks) == 1


def test_latched_camera_info_published_before_start_is_used(ros, create_node_specs):
    vessel = StationaryVessel(ros, info_qos=LATCHED_QOS)
    ros.spin_for(0.5)
    vessel.enabled_sensors.remove("info")
    ros.start_node(create_node_specs(VESSEL_SETTINGS)["fusion"])
    wait_for_buoy(ros, ros.collect_messages(Tracks, "tracks"))


def test_static_transform_published_before_start_sets_camera_mount(ros, create_node_specs):
    tf2_ros = pytest.importorskip("tf2_ros", reason="tf2_ros is not installed; the ROS wheels do not include it")
    mount = TransformStamped(child_frame_id=CAMERA_FRAME_ID)
    mount.header.frame_id = "base_link"
    mount.transform.translation.z = CAMERA_HEIGHT_M
    mount.transform.rotation = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)  # the optical frame of a level camera
    tf2_ros.StaticTransformBroadcaster(ros.node).sendTransform(mount)
    StationaryVessel(ros)
    ros.start_node(create_node_specs()["fusion"])
    wait_for_buoy(ros, ros.collect_messages(Tracks, "tracks"))


def test_camera_without_mount_reports_missing_transform(ros, create_node_specs):
    StationaryVessel(ros)
    ros.start_node(create_node_specs()["fusion"])
    assert repr(CAMERA_FRAME_ID) in ros.wait_for_cause("fusion: camera", "no_transform").message


def test_udp_nmea_as_only_input_provides_own_ship_and_targets(ros, create_node_specs):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    specs = create_node_specs({"nmea": {"sources": [f"udp://:{port}"]}})
    ros.start_node(specs["fusion"])
    ros.start_node(specs["nmea"])
    valid_sentences = []

    def send_sentences():
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.sendto("\r\n".join(["$GPGGA,junk*00", *valid_sentences, ""]).encode(), ("127.0.0.1", port))

    ros.node.create_timer(0.2, send_sentences)
    ros.wait_for_cause(f"nmea: sentences from udp://:{port}", "garbage")
    fix = pynmea2.GGA("GP", "GGA", ("", "6000.0", "N", "01000.0", "E", "1", "09", "1.0", "0", "M", "0", "M", "", ""))
    valid_sentences += [str(fix), str(pynmea2.HDT("HE", "HDT", ("45.0", "T"))), AIS_SENTENCE]
    track_messages = ros.collect_messages(Tracks, "tracks")
    ship = wait_for_track(ros, track_messages, lambda track: track.mmsi == MMSI and track.range_m > 0)
    assert ship.range_m == pytest.approx(AIS_RANGE_M, rel=0.02)
    ros.wait_until(lambda: track_messages[-1].own_ship.heading_deg == pytest.approx(45))
