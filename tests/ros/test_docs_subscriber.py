import re
import sys
from pathlib import Path

import pytest

messages = pytest.importorskip("marine_perception_msgs.msg", reason="the ROS packages are not built: run `make test`")


def test_nodes_page_subscriber_prints_published_track(ros):
    page = (Path(__file__).parents[2] / "docs/nodes.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    ros.start_process("subscriber", [sys.executable, "-c", example])
    publisher = ros.node.create_publisher(messages.Tracks, "tracks", 10)
    tracks = messages.Tracks(tracks=[messages.Track(id=7, label="ship", range_m=420.0, cpa_m=30.0, alarm=True)])
    ros.node.create_timer(0.1, lambda: publisher.publish(tracks))
    ros.wait_until(lambda: "\n" in ros.read_log("subscriber"))
    output = ros.read_log("subscriber")
    ros.stop_nodes("subscriber")  # the example does not handle SIGINT, so its exit status is not 0
    assert output.startswith("7 ship: 420 m, CPA 30 m, alarm True\n")
