"""Fine-tune the bundled Lookout on a new image domain, and score it before and after. All data are simulated.

The frames are converted to gray and inverted, so that the sky is dark, as in a thermal image.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2

from marine_perception.simulation.synthetic_dataset import write_synthetic_dataset

SEEDS_BY_SPLIT = {"train": range(90_000, 90_120), "val": range(91_000, 91_050)}


def write_split(directory, split):
    write_synthetic_dataset(directory, SEEDS_BY_SPLIT[split], 640, 384)
    for path in directory.rglob("*.jpg"):
        cv2.imwrite(str(path), 255 - cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
    for path in list((directory / "labels").iterdir()):
        path.rename(path.with_name(path.name.replace("train", split)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", default="10")
    minutes = parser.parse_args().minutes
    with TemporaryDirectory() as temporary_directory:
        write_split(Path(temporary_directory, "train_data"), "train")
        write_split(Path(temporary_directory, "val_data"), "val")
        for command in (
            f"train train_data --from shipped --minutes {minutes} --out run",
            "export run --out tuned",
            "evaluate val_data --model shipped --model tuned",
        ):
            subprocess.run(
                [sys.executable, "-m", "marine_perception", *command.split()], cwd=temporary_directory, check=True
            )


if __name__ == "__main__":
    main()
