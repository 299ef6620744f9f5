import itertools
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

pytest.importorskip("marine_perception_msgs", reason="the ROS packages are not built: run `make test`")

from marine_perception_msgs.msg import Detections, Visibility, VisionResult, Wakes
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from marine_perception.conversions.codec import build_header, build_message, serialize_message, time_to_seconds
from marine_perception.conversions.vision import from_vision_result_message, to_image_message
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rendering.renderer import Renderer
from marine_perception.simulation.rig import Rig
from marine_perception.vision.pipeline import VisionPipeline

RELIABLE = QoSProfile(depth=100)
BEST_EFFORT = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
IMAGE_STATUS = "vision: camera/image_raw"
FRAME_PERIOD_S = 0.125
STAMPS = (1_600_000_000 + index * FRAME_PERIOD_S for index in itertools.count())


@pytest.fixture(scope="module")
def image():
    scenario = create_encounter_scenario()
    return Renderer(scenario).render(Rig.from_image_size(640, 360).get_posed_camera(scenario, 5.0), 5.0).image


@pytest.fixture(scope="module")
def shared_harness(create_harness, create_node_specs):
    with create_harness() as ros:
        ros.start_node(create_node_specs()["vision"])
        ros.wait_for_cause("vision: state", "active")
        yield ros
        assert not any(ros.stop_nodes().values())


@pytest.fixture
def harness(shared_harness):
    """Yield the harness of the shared vision node, then destroy the test's timers, publishers and subscriptions."""
    node = shared_harness.node
    initial_endpoints = {*node.publishers, *node.subscriptions}
    yield shared_harness
    for timer in list(node.timers):
        node.destroy_timer(timer)
    for publisher in set(node.publishers) - initial_endpoints:
        node.destroy_publisher(publisher)
    for subscription in set(node.subscriptions) - initial_endpoints:
        node.destroy_subscription(subscription)
    shared_harness.wait_for_cause(IMAGE_STATUS, "idle")


def build_image_message(image):
    return to_image_message(image, build_header(next(STAMPS), "camera_optical"))


def start_camera(ros, build, topic="camera/image_raw", message_type=Image, qos=RELIABLE):
    """Publish `build()` every FRAME_PERIOD_S, and return the timer."""
    publisher = ros.node.create_publisher(message_type, topic, qos)
    return ros.node.create_timer(FRAME_PERIOD_S, lambda: publisher.publish(serialize_message(build())))


def test_image_topic_without_publisher_suggests_topics_of_same_type(harness, image):
    harness.collect_messages(Detections, "camera/detections")
    start_camera(harness, lambda: build_image_message(image), "/cam0/image")
    harness.wait_until(lambda: "/cam0/image" in harness.health[IMAGE_STATUS].message)
    expected_message = "/camera/image_raw has no publisher; topics of the same type: /cam0/image"
    assert harness.health[IMAGE_STATUS].message == expected_message


def test_visibility_repeated_image_and_stamp_is_frozen(harness, image):
    visibilities = harness.collect_messages(Visibility, "camera/visibility")
    repeated_message = build_image_message(image[1:])
    start_camera(harness, lambda: repeated_message)
    harness.wait_until(lambda: visibilities and visibilities[-1].condition == "frozen")
    assert visibilities[0].condition != "frozen"


def test_vision_node_without_subscribers_does_not_subscribe_to_images(harness, image):
    start_camera(harness, lambda: build_image_message(image))
    harness.spin_for(1.0)
    assert harness.node.count_subscribers("camera/image_raw") == 0
    assert harness.health[IMAGE_STATUS].cause == "idle"


@pytest.mark.parametrize("publisher_qos", [RELIABLE, BEST_EFFORT])
@pytest.mark.parametrize("subscriber_qos", [RELIABLE, BEST_EFFORT])
def test_vision_node_any_reliability_combination_delivers_detections(harness, image, publisher_qos, subscriber_qos):
    detection_messages = harness.collect_messages(Detections, "camera/detections", subscriber_qos)
    start_camera(harness, lambda: build_image_message(image[::2, ::2]), qos=publisher_qos)
    harness.wait_until(lambda: len(detection_messages) > 2 and "Hz" in harness.health[IMAGE_STATUS].message)


def test_vision_outputs_copy_image_header(harness, image):
    message_types = {
        "results": VisionResult,
        "detections": Detections,
        "wakes": Wakes,
        "scene": Image,
        "visibility": Visibility,
        "image_dehazed": Image,
    }
    outputs = [harness.collect_messages(message_type, f"camera/{name}") for name, message_type in message_types.items()]
    sent_headers = []

    def build_recorded_message():
        message = build_image_message(image)
        sent_headers.append(message.header)
        return message

    start_camera(harness, build_recorded_message)
    harness.wait_until(lambda: all(len(messages) > 1 for messages in outputs))
    # The first message may belong to the previous test's last frame.
    assert all(message.header in sent_headers for messages in outputs for message in messages[1:])


def test_vision_result_matches_library_pipeline(harness, image):
    results = harness.collect_messages(VisionResult, "camera/results")
    start_camera(harness, lambda: build_image_message(image))
    message = harness.wait_until(lambda: next((result for result in results[1:] if result.has_wakes), None))
    actual = from_vision_result_message(message, 0.0)
    expected = VisionPipeline().process_frame(image, 0.0)
    assert expected.detections
    assert np.mean(actual.scene == expected.scene) > 0.99
    actual_boxes = [detection.box for detection in actual.detections]
    for detection in expected.detections:  # the image tracker may reorder detections, and add low-score ones
        assert pytest.approx(detection.box, abs=0.5) in actual_boxes


def test_vision_node_publishes_track_id(harness, image):
    messages = harness.collect_messages(Detections, "camera/detections")
    start_camera(harness, lambda: build_image_message(image))
    harness.wait_until(lambda: len(messages) > 4 and messages[-1].detections[0].track_id > 0)
    track_ids = [detection.track_id for detection in messages[-1].detections if detection.track_id]
    assert len(set(track_ids)) == len(track_ids)


def test_vision_node_silent_raw_topic_falls_back_to_compressed(harness, image):
    jpeg = cv2.imencode(".jpg", image)[1]

    def build_compressed_message():
        return build_message("sensor_msgs/CompressedImage", header=build_header(next(STAMPS)), format="jpeg", data=jpeg)

    harness.node.create_publisher(Image, "camera/image_raw", 1)
    start_camera(harness, build_compressed_message, "camera/image_raw/compressed", CompressedImage)
    results = harness.collect_messages(VisionResult, "camera/results")
    harness.wait_until(lambda: results)
    assert (results[0].width, results[0].height) == (640, 360)


def test_vision_node_unsupported_encoding_is_reported_without_result(harness, image):
    results = harness.collect_messages(VisionResult, "camera/results")
    invalid_headers = []

    def build_invalid_message():
        message = replace(build_image_message(image), encoding="h264")
        invalid_headers.append(message.header)
        return message

    timer = start_camera(harness, build_invalid_message)
    assert "h264" in harness.wait_for_cause(IMAGE_STATUS, "bad_messages").message
    timer.cancel()
    start_camera(harness, lambda: build_image_message(image))
    harness.wait_until(lambda: results)
    assert results[0].header not in invalid_headers


def test_vision_node_frame_burst_drops_backlog_and_processes_latest(harness, image):
    results = harness.collect_messages(VisionResult, "camera/results")
    publisher = harness.node.create_publisher(Image, "camera/image_raw", RELIABLE)

    def has_reliable_subscription():
        subscriptions = harness.node.get_subscriptions_info_by_topic(publisher.topic_name)
        return any(info.qos_profile.reliability == RELIABLE.reliability for info in subscriptions)

    harness.wait_until(has_reliable_subscription)
    harness.wait_until(publisher.get_subscription_count)
    burst = [build_image_message(image[::4, ::4]) for _ in range(100)]
    for message in burst:
        publisher.publish(serialize_message(message))
    harness.wait_until(lambda: results and results[-1].header == burst[-1].header)
    stamps = [time_to_seconds(result.header.stamp) for result in results]
    assert len(stamps) < 50
    assert stamps == sorted(stamps)
    assert all(result.has_detections for result in results)
    harness.wait_until(lambda: re.search(r" [1-9]\d* dropped", harness.health["vision: load"].message))


def test_set_min_score_out_of_range_is_rejected(harness):
    assert "less than or equal to 1" in harness.set_parameter("vision", "vision.min_score", 30).reason


def test_set_min_score_while_active_filters_detections(harness, image):
    detection_messages = harness.collect_messages(Detections, "camera/detections")
    start_camera(harness, lambda: build_image_message(image))
    harness.wait_until(lambda: detection_messages and detection_messages[-1].detections)
    assert harness.set_parameter("vision", "vision.min_score", 1).successful
    harness.wait_until(lambda: not detection_messages[-1].detections)
    assert harness.set_parameter("vision", "vision.min_score", 0.3).successful


def test_detections_2d_box_is_center_and_size_of_detection(harness, image):
    vision_msgs = pytest.importorskip("vision_msgs.msg", reason="the ROS wheels do not include vision_msgs")
    standard_messages = []
    harness.node.create_subscription(vision_msgs.Detection2DArray, "camera/detections_2d", standard_messages.append, 10)
    detection_messages = harness.collect_messages(Detections, "camera/detections")
    start_camera(harness, lambda: build_image_message(image))
    harness.wait_until(lambda: len(standard_messages) > 2 and len(detection_messages) > 2)
    expected = detection_messages[-1].detections[0]
    actual = standard_messages[-1].detections[0]
    left, top, width, height = expected.box
    center = actual.bbox.center.position
    assert (center.x, center.y, actual.bbox.size_x) == pytest.approx((left + width / 2, top + height / 2, width))
    assert actual.results[0].hypothesis.class_id == expected.label


def test_configure_invalid_models_directory_fails_until_corrected(ros, create_node_specs):
    ros.start_node(create_node_specs()["vision"], "-p", "vision.models_directory:=/no/such/models")
    assert "/no/such/models" in ros.wait_for_cause("vision: state", "failed").message
    assert not ros.request_transition("vision", "configure")
    assert ros.set_parameter("vision", "vision.models_directory", "").successful
    assert ros.request_transition("vision", "configure")
    assert ros.request_transition("vision", "activate")
    ros.wait_for_cause("vision: state", "active")


def test_reliable_subscription_best_effort_publisher_reports_qos_mismatch(ros, create_node_specs, image):
    spec = create_node_specs({"ros": {"reliability": "reliable"}})["vision"]
    ros.start_node(spec, "-r", "camera/image_raw:=/mast/image")
    ros.collect_messages(Detections, "camera/detections")
    start_camera(ros, lambda: build_image_message(image), "/mast/image", qos=BEST_EFFORT)
    message = ros.wait_for_cause(IMAGE_STATUS, "qos_mismatch").message
    assert "/mast/image" in message
    assert "Best effort publisher and reliable subscription" in message
