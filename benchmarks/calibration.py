"""Measure how accurately `calibrate` recovers mount and clock errors from simulated bags, with the bundled models."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from marine_perception.calibration.observations import EstimationFailure
from marine_perception.calibration.runner import calibrate_from_bag
from marine_perception.cli.simulate import execute_simulate
from marine_perception.config import load_config
from marine_perception.io.run_log import RunLog

MAX_RESIDUALS = {"roll_deg": 0.1, "pitch_deg": 0.1, "yaw_deg": 0.3, "time_offset_s": 0.02}
MAX_INJECTED_ERRORS = np.array([3.0, 3.0, 6.0, 0.8])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bags", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--config", type=Path, help="parameters, such as another models_directory")
    arguments = parser.parse_args()

    print("Injected error: residual error ± reported standard deviation")
    print("seed", *(f"{name:>26}" for name in MAX_RESIDUALS))
    residuals = []
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.bags):
        injected_errors = np.random.default_rng(seed).uniform(-MAX_INJECTED_ERRORS, MAX_INJECTED_ERRORS)
        with TemporaryDirectory() as directory:
            bag = Path(directory, "bag")
            with redirect_stdout(None):
                execute_simulate(
                    bag,
                    duration_s=40,
                    rate_hz=3,
                    seed=seed,
                    vessel_count=6,
                    mount_error_deg=tuple(injected_errors[:3]),
                    time_offset_s=injected_errors[3],
                )
            result = calibrate_from_bag(bag, Path(directory, "out"), load_config(arguments.config), RunLog())["camera"]
        cells = []
        row = []
        for name, injected_error in zip(MAX_RESIDUALS, injected_errors, strict=True):
            estimate = result.estimates[name]
            if isinstance(estimate, EstimationFailure):
                print(f"{name} failed: {estimate.reason}", file=sys.stderr)
                row.append(np.inf)
                cells.append(f"{injected_error:+.2f}: failed")
            else:
                row.append(estimate.value - result.initial_values[name] - injected_error)
                cells.append(f"{injected_error:+.2f}: {row[-1]:+.3f} ± {estimate.sigma:.3f}")
        residuals.append(row)
        print(f"{seed:4}", *(f"{cell:>26}" for cell in cells), flush=True)
    max_residuals = np.abs(residuals).max(axis=0)
    print(
        " max",
        *(
            f"{f'{error:.3f} (limit {limit:g})':>26}"
            for error, limit in zip(max_residuals, MAX_RESIDUALS.values(), strict=True)
        ),
    )
    return int((max_residuals > list(MAX_RESIDUALS.values())).any())


if __name__ == "__main__":
    sys.exit(main())
