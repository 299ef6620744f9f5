"""Run a simulated bag and one ten times as long, and compare their CPU time and peak memory.

python benchmarks/long_recordings.py [--seconds 30] [--config FILE]
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

COMMAND = [sys.executable, "-m", "marine_perception"]


def measure_command(*arguments: object) -> tuple[float, float]:
    """Return the CPU seconds and peak megabytes of one command."""
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="of the shorter bag")
    parser.add_argument("--config", type=Path)
    options = parser.parse_args()
    config = ["--config", options.config] if options.config else []
    usages = []
    with TemporaryDirectory() as directory:
        # The first run also fills the cache of compiled networks, so it is not counted.
        for index, seconds in enumerate((2, options.seconds, 10 * options.seconds)):
            bag = Path(directory, f"bag{index}")
            output_directory = Path(directory, f"out{index}")
            measure_command("simulate", "--out", bag, "--duration", seconds, "--size", "640x360", "--rate", 5)
            usages.append(measure_command("run", bag, "--out", output_directory, *config))
            if index:
                print(f"{seconds:6.0f} s of bag: {usages[-1][0]:6.1f} s of CPU, {usages[-1][1]:4.0f} MB")
    time_ratio, memory_ratio = (long / short for short, long in zip(*usages[1:], strict=True))
    print(f"ten times the bag: {time_ratio:.1f} times the time, {memory_ratio:.2f} times the memory")
    sys.exit(time_ratio > 11 or memory_ratio > 1.15)


if __name__ == "__main__":
    main()
