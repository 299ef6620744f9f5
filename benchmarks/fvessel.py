"""Score the MMSI of each box of an FVessel clip (Guo et al. 2023), from a fixed river camera and past AIS reports.

    python benchmarks/fvessel.py DIRECTORY

The boxes are the ground truth, because the video is not public. With two vessels, this is a regression check.
"""

import argparse
import csv
import json
import math
from collections import defaultdict
from datetime import datetime, timedelta, timezone
from pathlib import Path

from marine_perception.classes import SHIP
from marine_perception.fusion.engine import Fusion
from marine_perception.geometry.camera import Intrinsics, Mount
from marine_perception.navigation.reports import KNOT_MPS, AisClass, AisReport
from marine_perception.tracking.parameters import FusionParameters
from marine_perception.vision.results import Detection, FrameResult

WIDTH = 2560
HEIGHT = 1440
LOCAL_TIME = timezone(timedelta(hours=8))


def read_ais(path: Path) -> list[tuple[float, AisReport]]:
    """Return each report with its receive time."""
    reports = []
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            received = datetime.strptime(row["received"], "%Y_%m_%d_%H_%M_%S").replace(tzinfo=LOCAL_TIME).timestamp()
            speed, course, heading = (float(row[name]) for name in ("speed", "course", "heading"))
            report = AisReport(
                int(row["timestamp"]) / 1000,
                int(row["mmsi"]),
                AisClass.B if row["type"] in ("18", "19") else AisClass.A,
                latitude_deg=float(row["lat"]),
                longitude_deg=float(row["lon"]),
                speed_mps=speed * KNOT_MPS if 0 <= speed < 102.3 else None,
                course_deg=course if 0 <= course < 360 else None,
                heading_deg=heading if 0 <= heading < 360 else None,
            )
            reports.append((received, report))
    return reports


def create_fusion(path: Path) -> Fusion:
    longitude, latitude, heading, tilt, height, _, _, fx, fy, cx, cy = json.loads(path.read_text())
    # Heading and tilt are given in whole degrees.
    parameters = FusionParameters(
        station_latitude_deg=latitude,
        station_longitude_deg=longitude,
        station_heading_deg=heading % 360,
        heading_sigma_deg=1.5,
        tilt_sigma_deg=1.0,
    )
    fusion = Fusion(parameters)
    mount = Mount.from_angles((0, 0, height), pitch_rad=math.radians(-tilt))
    fusion.set_camera("camera", Intrinsics(WIDTH, HEIGHT, fx, fy, cx, cy), mount)
    return fusion


def score_clip(directory: Path) -> tuple[int, int, int]:
    """Count the boxes with the correct MMSI, with an incorrect one, and in total."""
    fusion = create_fusion(directory / "camera_para.txt")
    reports = read_ais(directory / "ais.csv")
    boxes = defaultdict(list)
    for line in next(directory.glob("*_gt_fusion.txt")).read_text().split():
        second, mmsi, *box = map(int, line.split(",")[:6])
        boxes[second].append((mmsi, Detection(SHIP, 1.0, tuple(box))))
    start_stamp = reports[0][0]
    correct_count = 0
    incorrect_count = 0
    for second in range(max(boxes) + 1):
        now = start_stamp + second
        while reports and reports[0][0] <= now:
            fusion.add(reports.pop(0)[1])
        fusion.add_frame("camera", FrameResult(now, WIDTH, HEIGHT, detections=tuple(box for _, box in boxes[second])))
        for track in fusion.picture(now).tracks:
            if track.mmsi and track.sighting and track.sighting.stamp == now:
                if track.mmsi == boxes[second][track.sighting.detection][0]:
                    correct_count += 1
                else:
                    incorrect_count += 1
    return correct_count, incorrect_count, sum(map(len, boxes.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    correct_count, incorrect_count, total = score_clip(parser.parse_args().directory)
    print(
        f"{correct_count} of {total} boxes ({correct_count / total:.1%}) have the correct MMSI,"
        f" and {incorrect_count} an incorrect one"
    )
