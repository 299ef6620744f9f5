"""Time each feature through the library and `run`, by frame size, visibility and vessel count, on simulated frames."""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from simulated_video import RATE_HZ, measure_frame_time_ms, render_frames
from speed import measure_run

from marine_perception.config import Config
from marine_perception.simulation.bag import SimulatedSensors, write_bag
from marine_perception.simulation.encounters import create_encounter_scenario
from marine_perception.simulation.rig import Rig
from marine_perception.vision.pipeline import Stage, VisionPipeline

SIZES = {"480p": (854, 480), "1080p": (1920, 1080), "4K": (3840, 2160)}
VISIBILITY_M = {"clear": 40_000.0, "fog": 400.0}
VESSEL_COUNTS = (1, 100)
LIBRARY_FRAME_COUNT = 4
BAG_DURATION_S = 2.0
LIBRARY_CASES = {
    "gate": ({}, Stage.VISIBILITY),
    "gate and WSID": ({"dehaze": "always"}, Stage.VISIBILITY),
    "boxes": ({}, Stage.DETECTION),
    "hulls and wakes": ({}, Stage.WAKES),
    "scene": ({}, Stage.SCENE),
    "`fast`, no band": ({"horizon_band": False}, Stage.ALL),
    "`fast`": ({}, Stage.ALL),
    "`papers`": ({"profile": "papers"}, Stage.ALL),
}
START_UP_SCRIPT = """
import resource
from marine_perception.vision.parameters import VisionParameters
from marine_perception.vision.pipeline import VisionPipeline
VisionPipeline(VisionParameters(models_directory={!r})).warm_up(1920, 1080)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


def measure_start_up(models):
    """Return the seconds until a new process has processed a 1080p frame, and its peak MB, with a warm cache."""
    for _ in range(2):
        start_s = time.perf_counter()
        megabytes = subprocess.check_output([sys.executable, "-c", START_UP_SCRIPT.format(models)], text=True)
    return time.perf_counter() - start_s, int(megabytes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--models", default="", help="a models directory, instead of the bundled weights")
    arguments = parser.parse_args()
    print("Ready in {:.1f} s, in {} MB\n".format(*measure_start_up(arguments.models)))
    config = Config().with_settings({"vision.models_directory": arguments.models})
    pipelines = [
        VisionPipeline(config.vision.model_copy(update=overrides), stages)
        for overrides, stages in LIBRARY_CASES.values()
    ]
    columns = ["Size", "Visibility", "Vessels", *LIBRARY_CASES, "`run --no-pictures`", "`run`"]
    print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    for size, visibility, vessel_count in itertools.product(arguments.sizes, VISIBILITY_M, VESSEL_COUNTS):
        options = {"vessel_count": vessel_count, "has_fog": False, "visibility_m": VISIBILITY_M[visibility]}
        frames = list(render_frames(LIBRARY_FRAME_COUNT, *SIZES[size], **options))
        times_ms = [min(measure_frame_time_ms(vision.process_frame, frames) for _ in range(3)) for vision in pipelines]
        with tempfile.TemporaryDirectory() as temporary_directory:
            bag = Path(temporary_directory) / "bag"
            write_bag(
                bag,
                SimulatedSensors(
                    create_encounter_scenario(**options), Rig.from_image_size(*SIZES[size], rate_hz=RATE_HZ)
                ),
                BAG_DURATION_S,
            )
            times_ms += [measure_run([bag], config, pictures)[0] for pictures in (False, True)]
        print(
            f"| {size} | {visibility} | {vessel_count} | {' | '.join(f'{time_ms:.1f}' for time_ms in times_ms)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
