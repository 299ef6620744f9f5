"""A simulated own ship with exact sensors that feeds a Fusion."""

import cmath
import math

import numpy as np

from marine_perception.classes import SceneClass
from marine_perception.fusion.engine import Fusion
from marine_perception.geometry.camera import Intrinsics, Mount, PosedCamera
from marine_perception.geometry.geodesy import LocalProjection
from marine_perception.geometry.rotations import rotation_from_rpy, yaw_to_compass
from marine_perception.navigation.reports import AisClass, AisReport, Attitude, Fix, GroundVelocity
from marine_perception.tracking.parameters import FusionParameters
from marine_perception.vision.results import Detection, FrameResult, Visibility, VisibilityCondition

WIDTH_PX = 1920
HEIGHT_PX = 1080


class FusionTestRig:
    """Positions are east + i·north in meters, and times are in seconds since `start_stamp`."""

    start_stamp = 1.7e9
    intrinsics = Intrinsics.from_field_of_view(WIDTH_PX, HEIGHT_PX, 90)

    def __init__(self, velocity=0j, yaw_rad=math.pi / 2, origin=(50.0, -1.0), height_m=4.0, **parameters):
        self.fusion = Fusion(FusionParameters(**parameters))
        self.projection = LocalProjection(*origin)
        self.velocity = velocity
        self.yaw_rad = yaw_rad
        self.yaw_rate_rad_s = 0.0
        self.roll_amplitude_rad = 0.0
        self.mounts = {"camera": Mount.from_angles((0, 0, height_m))}
        self.fusion.set_camera("camera", self.intrinsics, self.mounts["camera"])

    def compute_attitude(self, time_s):
        """Return the true roll, pitch and yaw in radians."""
        return self.roll_amplitude_rad * math.sin(time_s), 0.0, self.yaw_rad + self.yaw_rate_rad_s * time_s

    def add_navigation(self, time_s, fix=True, attitude=True):
        latitude_deg, longitude_deg, rotation_scale = self._to_geodetic(self.velocity * time_s)
        stamp = self.start_stamp + time_s
        if fix:
            speed_mps, course_rad = cmath.polar(self.velocity / rotation_scale)
            self.fusion.add(Fix(stamp, latitude_deg, longitude_deg))
            self.fusion.add(GroundVelocity(stamp, speed_mps, yaw_to_compass(course_rad)))
        if attitude:
            roll_rad, pitch_rad, yaw_rad = self.compute_attitude(time_s)
            self.fusion.add(Attitude(stamp, roll_rad, pitch_rad, yaw_rad - cmath.phase(rotation_scale)))

    def get_posed_camera(self, time_s, camera="camera"):
        position = self.velocity * time_s
        rotation = rotation_from_rpy(*self.compute_attitude(time_s))
        return PosedCamera.from_body(self.intrinsics, self.mounts[camera], (position.real, position.imag, 0), rotation)

    def create_detection(self, time_s, position, width_m=6.0, height_m=2.5, label="ship", camera="camera"):
        """Return the detection of an upright rectangle that faces the camera, or None outside the frame."""
        half_width = 0.5j * width_m * cmath.rect(1, cmath.phase(position - self.velocity * time_s))
        ends = position - half_width, position + half_width
        corners = [(end.real, end.imag, z) for end in ends for z in (0, height_m)]
        pixels = np.clip(self.get_posed_camera(time_s, camera).project(corners), 0, (WIDTH_PX, HEIGHT_PX))
        size = np.ptp(pixels, axis=0)
        return Detection(label, 0.8, (*pixels.min(axis=0), *size)) if size.min() > 1 else None

    def add_frame(self, time_s, *detections, camera="camera", **frame_fields):
        """Add a FrameResult with those `detections` that are not None."""
        frame_fields.setdefault("visibility", Visibility(VisibilityCondition.CLEAR, 0.1))
        detections = tuple(detection for detection in detections if detection)
        result = FrameResult(self.start_stamp + time_s, WIDTH_PX, HEIGHT_PX, detections=detections, **frame_fields)
        self.fusion.add_frame(camera, result)

    def create_ais_report(self, time_s, position, velocity=0j, mmsi=235000001, **report_fields):
        latitude_deg, longitude_deg, rotation_scale = self._to_geodetic(position)
        speed_mps, course_rad = cmath.polar(velocity / rotation_scale)
        fields = {"station": AisClass.A, "speed_mps": speed_mps, "course_deg": yaw_to_compass(course_rad)}
        stamp = self.start_stamp + time_s
        return AisReport(stamp, mmsi, latitude_deg=latitude_deg, longitude_deg=longitude_deg, **fields | report_fields)

    def add_ais_report(self, *arguments, **report_fields):
        self.fusion.add(self.create_ais_report(*arguments, **report_fields))

    def run_steps(self, times_s, create_detections, **frame_fields):
        """At each time, add navigation and a frame with `create_detections(time_s)`. Return the fusion results."""
        results = []
        for time_s in times_s:
            self.add_navigation(time_s)
            self.add_frame(time_s, *create_detections(time_s), **frame_fields)
            results.append(self.get_result(time_s))
        return results

    def get_result(self, time_s):
        return self.fusion.picture(self.start_stamp + time_s)

    def get_position(self, track):
        return complex(self.projection.project(track.latitude_deg, track.longitude_deg)[0])

    def get_status(self, time_s, input_name):
        return next(status for status in self.get_result(time_s).health if status.input == input_name)

    def _to_geodetic(self, position):
        return tuple(value.item() for value in self.projection.to_geodetic_with_scale(position))


def create_open_sea_scene():
    """Return the scene mask of a level camera on open water."""
    scene = np.full((270, 480), SceneClass.WATER, np.uint8)
    scene[:135] = SceneClass.SKY
    return scene
