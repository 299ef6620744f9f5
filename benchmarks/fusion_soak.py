"""Simulate a long voyage among 500 vessels, and report memory, step time and non-finite values.

    python benchmarks/fusion_soak.py [--hours 24] [--vessels 500] [--step 5]

Own ship moves at 12 m/s, or over 1,000 km a day, at 70° north and across the antimeridian. Vessels that leave the
AIS range are replaced. Each step adds a fix, an attitude, the AIS reports that are due, and a frame with a false box.
"""

import argparse
import math
import resource
import sys
import time
from dataclasses import fields

import numpy as np

from marine_perception.classes import SHIP
from marine_perception.fusion.engine import Fusion
from marine_perception.fusion.results import Picture
from marine_perception.geometry.camera import Intrinsics, Mount, PosedCamera
from marine_perception.geometry.geodesy import LocalProjection
from marine_perception.geometry.rotations import yaw_to_compass
from marine_perception.navigation.reports import AisClass, AisReport, Attitude, Fix, GroundVelocity, Report
from marine_perception.vision.results import Detection, FrameResult

START_STAMP = 1.75e9
OWN_SPEED_MPS = 12.0
AIS_RANGE_M = 25_000.0
CAMERA_RANGE_M = 3000
OUTPUT_ROW_COUNT = 12
FINITE_CHECK_PERIOD_STEPS = 20
INTRINSICS = Intrinsics.from_field_of_view(1920, 1080, 90)
MOUNT = Mount.from_angles((0, 0, 6))
PROJECTION = LocalProjection(70.0, 170.0)


class Traffic:
    """Vessels in the frame of PROJECTION. One in five reports every 10 s, and the rest every 30 s."""

    def __init__(self, count: int) -> None:
        self.rng = np.random.default_rng(0)
        self.positions = AIS_RANGE_M * np.sqrt(self.rng.random(count)) * np.exp(2j * np.pi * self.rng.random(count))
        self.velocities = self.rng.uniform(2, 9, count) * np.exp(2j * np.pi * self.rng.random(count))
        self.mmsis = 257_000_000 + np.arange(count)
        self.intervals_s = np.where(np.arange(count) % 5, 30.0, 10.0)
        self.next_report_times_s = self.rng.random(count) * self.intervals_s
        self.turn_rates_radps = np.zeros(count)

    def move_vessels(self, step_s: float, own_position: complex) -> None:
        count = len(self.mmsis)
        is_resampled = self.rng.random(count) < step_s / 60
        turn_rates_radps = self.rng.normal(0, 0.02, count)
        is_turning = self.rng.random(count) < 0.1
        self.turn_rates_radps[is_resampled] = np.where(is_turning, turn_rates_radps, 0)[is_resampled]
        self.positions += self.velocities * np.exp(0.5j * self.turn_rates_radps * step_s) * step_s
        self.velocities *= np.exp(1j * self.turn_rates_radps * step_s)
        is_out_of_range = np.abs(self.positions - own_position) > AIS_RANGE_M
        self.positions[is_out_of_range] = own_position - 0.99 * (self.positions[is_out_of_range] - own_position)
        self.mmsis[is_out_of_range] += count

    def create_ais_reports(self, time_s: float) -> list[AisReport]:
        indices = np.flatnonzero(self.next_report_times_s <= time_s)
        ages_s = time_s - self.next_report_times_s[indices]
        self.next_report_times_s[indices] += self.intervals_s[indices]
        noise_m = self.rng.normal(0, 2, (len(indices), 2)) @ (1, 1j)
        positions = self.positions[indices] - ages_s * self.velocities[indices] + noise_m
        latitudes_deg, longitudes_deg, local_rotation_scales = PROJECTION.to_geodetic_with_scale(positions)
        ground_velocities = self.velocities[indices] / local_rotation_scales
        return [
            AisReport(
                START_STAMP + time_s - float(ages_s[row]),
                int(self.mmsis[index]),
                AisClass.B,
                latitude_deg=float(latitudes_deg[row]),
                longitude_deg=float(longitudes_deg[row]),
                speed_mps=float(abs(ground_velocities[row])),
                course_deg=yaw_to_compass(float(np.angle(ground_velocities[row]))),
            )
            for row, index in enumerate(indices)
        ]

    def create_detections(self, own_position: complex) -> tuple[Detection, ...]:
        camera = PosedCamera.from_body(INTRINSICS, MOUNT, (own_position.real, own_position.imag, 0), np.eye(3))
        positions = self.positions[np.abs(self.positions - own_position) < CAMERA_RANGE_M]
        pixels = camera.project(np.column_stack([positions.real, positions.imag, np.zeros(len(positions))]))
        widths_px = 30_000 / np.abs(positions - own_position)
        false_object = (self.rng.uniform((0, 560), (1900, 1000)), 12.0)
        return tuple(
            Detection(SHIP, 0.7, (x - width / 2, y - width / 4, width, width / 4))
            for (x, y), width in [*zip(pixels, widths_px, strict=True), false_object]
            if width < x < INTRINSICS.width - width
        )


def create_own_ship_reports(stamp: float, position: complex) -> list[Report]:
    latitude_deg, longitude_deg, local_rotation_scale = PROJECTION.to_geodetic_with_scale(position)
    yaw_rad = float(-np.angle(local_rotation_scale))
    return [
        Fix(stamp, float(latitude_deg), float(longitude_deg)),
        GroundVelocity(stamp, OWN_SPEED_MPS / float(abs(local_rotation_scale)), yaw_to_compass(yaw_rad)),
        Attitude(stamp, 0, 0, yaw_rad),
    ]


def count_non_finite_values(picture: Picture) -> int:
    values = [getattr(track, field.name) for track in picture.tracks for field in fields(track)]
    numbers = [value for value in values if isinstance(value, float)]
    numbers += [track.covariance.sum() + sum(track.state_probabilities) for track in picture.tracks]
    return sum(not math.isfinite(number) for number in numbers)


def compute_median_error_m(picture: Picture, traffic: Traffic) -> float:
    true_positions = dict(zip(traffic.mmsis.tolist(), traffic.positions, strict=True))
    errors_m = [
        abs(PROJECTION.project(track.latitude_deg, track.longitude_deg)[0] - true_positions[track.mmsi])
        for track in picture.tracks
        if track.mmsi in true_positions and track.latitude_deg is not None and track.longitude_deg is not None
    ]
    return float(np.median(errors_m))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--vessels", type=int, default=500)
    parser.add_argument("--step", type=float, default=5, help="seconds per step, at most 10")
    arguments = parser.parse_args()
    fusion = Fusion()
    fusion.set_camera("camera", INTRINSICS, MOUNT)
    traffic = Traffic(arguments.vessels)
    non_finite_count = 0
    time_s = 0.0
    print(f"{'hour':>6}{'km':>7}{'tracks':>8}{'CPU ms/step':>15}{'peak MB':>9}{'median error m':>16}{'non-finite':>12}")
    for row_number in range(1, OUTPUT_ROW_COUNT + 1):
        step_times_s = []
        while time_s < arguments.hours * 3600 * row_number / OUTPUT_ROW_COUNT:
            time_s += arguments.step
            stamp = START_STAMP + time_s
            own_position = complex(OWN_SPEED_MPS * time_s)
            traffic.move_vessels(arguments.step, own_position)
            reports = [*create_own_ship_reports(stamp, own_position), *traffic.create_ais_reports(time_s)]
            detections = traffic.create_detections(own_position)
            start_s = time.process_time()
            for report in reports:
                fusion.add(report)
            fusion.add_frame("camera", FrameResult(stamp, INTRINSICS.width, INTRINSICS.height, detections=detections))
            picture = fusion.picture(stamp)
            step_times_s.append(time.process_time() - start_s)
            if len(step_times_s) % FINITE_CHECK_PERIOD_STEPS == 1:
                non_finite_count += count_non_finite_values(picture)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{time_s / 3600:6.1f}{own_position.real / 1000:7.0f}{len(picture.tracks):8}"
            f"{1000 * np.median(step_times_s):15.1f}{peak_mb:9.0f}"
            f"{compute_median_error_m(picture, traffic):16.1f}{non_finite_count:12}",
            flush=True,
        )
    sys.exit(non_finite_count > 0)


if __name__ == "__main__":
    main()
