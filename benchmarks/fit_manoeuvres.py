"""Fit the model that classifies a vessel's maneuvers from its AIS reports. It requires PyTorch, and takes seconds.

    python benchmarks/fit_manoeuvres.py AIS.csv --out MODEL.json

Set fusion.manoeuvre_model to the result. The bundled model was fitted this way on Dstl's Solent reports.
"""

import argparse
import csv
import gzip
import json
from collections import defaultdict
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from marine_perception.geometry.rotations import compass_to_yaw
from marine_perception.navigation.reports import KNOT_MPS
from marine_perception.tracking import ais_maneuver_model
from marine_perception.tracking.ais_maneuver_model import (
    CHANGE_FEATURE_COUNT,
    CONTEXT_FEATURE_COUNT,
    HISTORY_LENGTH,
    RATE_THRESHOLDS,
    Features,
)

HALF_WINDOW_S = 15.0
MIN_SPEED_KN = 2.0
HIDDEN_UNIT_COUNT = 12
STEP_COUNT = 800
WEIGHT_DECAY = 0.01
COPY_COUNT = 4


def read_rows(path: Path) -> list[dict[str, str]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


def group_reports_by_mmsi(rows: list[dict[str, str]]) -> dict[int, np.ndarray]:
    """Return each vessel's reports [N, 3]: stamp, course counterclockwise from east, and speed."""
    vessels = defaultdict(list)
    for row in rows:
        stamp = datetime.fromisoformat(row["Time"]).replace(tzinfo=timezone.utc).timestamp()
        vessels[int(row["MMSI"])].append(
            (stamp, compass_to_yaw(float(row["COG_degrees"])), float(row["SOG_knots"]) * KNOT_MPS)
        )
    return {mmsi: np.array(reports) for mmsi, reports in vessels.items()}


def compute_true_rates(reports: np.ndarray) -> np.ndarray:
    """Fit turn rate and acceleration within 15 s of each report, in units of their thresholds. NaN if undefined."""
    rates = np.full((len(reports), 2), np.nan)
    values = np.column_stack([np.unwrap(reports[:, 1]), reports[:, 2]])
    for index in (reports[:, 2] >= MIN_SPEED_KN * KNOT_MPS).nonzero()[0]:
        offsets_s = reports[:, 0] - reports[index, 0]
        is_in_window = np.abs(offsets_s) <= HALF_WINDOW_S
        if is_in_window.sum() >= 3 and offsets_s[is_in_window].min() < 0 < offsets_s[is_in_window].max():
            rates[index] = np.polyfit(offsets_s[is_in_window], values[is_in_window], 1)[0] / RATE_THRESHOLDS
    return rates


def classify_rates(rates: np.ndarray) -> np.ndarray:
    """Return indices into the moving states."""
    return np.select([rates[:, 0] > 1, rates[:, 0] < -1, rates[:, 1] > 1, rates[:, 1] < -1], [3, 4, 1, 2], 0)


def build_training_set(vessels: list[np.ndarray]) -> tuple[Features, np.ndarray]:
    """Compute features with the tracker's code, for each vessel and for subsampled, time-scaled copies of it."""
    rng = np.random.default_rng(0)
    copies = []
    for reports in (vessel for vessel in vessels if vessel[:, 2].max() >= MIN_SPEED_KN * KNOT_MPS):
        copies.append(reports)
        for _ in range(COPY_COUNT - 1):
            copies.append(reports[rng.random(len(reports)) > 0.15] * (rng.uniform(0.75, 1.3), 1, 1))
    rates = [compute_true_rates(reports) for reports in copies]
    histories = np.full((len(copies), HISTORY_LENGTH, 5), np.nan)
    parts = []
    for index in range(max(map(len, copies))):
        active_indices = [copy_index for copy_index, reports in enumerate(copies) if index < len(reports)]
        history = histories[active_indices]
        features = ais_maneuver_model.push_report(
            history, *np.array([copies[copy_index][index] for copy_index in active_indices]).T
        )
        histories[active_indices] = history
        parts.append((*features, np.array([rates[copy_index][index] for copy_index in active_indices])))
    *features, targets = map(np.concatenate, zip(*parts, strict=True))
    is_defined = np.isfinite(targets[:, 0])
    return Features(*(column[is_defined] for column in features)), targets[is_defined]


def fit_model(vessels: list[np.ndarray], output_path: Path) -> None:
    import torch

    features, targets = build_training_set(vessels)
    columns = list(map(torch.tensor, features))
    rates = torch.tensor(targets)
    states = torch.tensor(classify_rates(targets))
    torch.manual_seed(0)
    shapes = {
        "hidden": (2 * CHANGE_FEATURE_COUNT + CONTEXT_FEATURE_COUNT, HIDDEN_UNIT_COUNT),
        "output": (HIDDEN_UNIT_COUNT, 2 * CHANGE_FEATURE_COUNT + 4),
    }
    shapes |= {
        "hidden_bias": (HIDDEN_UNIT_COUNT,),
        "output_bias": (2 * CHANGE_FEATURE_COUNT + 4,),
        "shares": (2, CHANGE_FEATURE_COUNT),
    }
    weights = {name: (0.1 * torch.randn(shape, dtype=torch.float64)).requires_grad_() for name, shape in shapes.items()}
    groups = [
        {"params": [value], "weight_decay": 0.0 if name == "shares" else WEIGHT_DECAY}
        for name, value in weights.items()
    ]
    optimizer = torch.optim.Adam(groups, 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEP_COUNT)
    for _ in range(STEP_COUNT):
        batch = torch.randint(len(rates), (1024,))
        rate, scale = ais_maneuver_model.predict_rates(weights, Features(*(column[batch] for column in columns)), torch)
        probability = ais_maneuver_model.compute_moving_state_probabilities(rate, scale, torch).gather(
            1, states[batch, None]
        )
        # The rate's Student-t likelihood gives a denser training signal than the class alone.
        rate_loss = scale.log() + 2.5 * torch.log1p(((rates[batch] - rate) / scale) ** 2 / 8)
        optimizer.zero_grad()
        (rate_loss.mean() - (probability + 1e-3).log().mean()).backward()
        optimizer.step()
        schedule.step()
    output_path.write_text(
        json.dumps({name: value.detach().numpy().round(4).tolist() for name, value in weights.items()}) + "\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="with the columns Time, MMSI, COG_degrees and SOG_knots")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    fit_model(list(group_reports_by_mmsi(read_rows(arguments.csv)).values()), arguments.out)
