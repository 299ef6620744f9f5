"""Score the navigational state on real AIS, through `marine-perception run`, which is causal.

    python benchmarks/solent.py solent_ais.csv.gz [--folds 6]

The bundled model was fitted on these vessels, so each fold of vessels is also run with a model fitted on the others.
That requires PyTorch; `--folds 0` skips it.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from fit_manoeuvres import classify_rates, compute_true_rates, fit_model, group_reports_by_mmsi, read_rows

from marine_perception.fusion.results import KNOWN_STATES

STATES = [state.value for state in KNOWN_STATES[1:]]


def collect_state_pairs(rows: list[dict[str, str]], directory: Path, model: str) -> list[tuple[str, str]]:
    """Return the true and the reported state at each AIS report whose true state is defined."""
    directory.mkdir()
    with (directory / "ais.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    (directory / "config.yaml").write_text(json.dumps({"fusion": {"manoeuvre_model": model}}))
    command = [sys.executable, "-m", "marine_perception", "run", "ais.csv", "--config", "config.yaml"]
    subprocess.run([*command, "--out", "out", "--no-pictures"], cwd=directory, check=True, stdout=subprocess.DEVNULL)
    with (directory / "out" / "tracks.jsonl").open() as file:
        reported_states = {(row["mmsi"], round(row["stamp"], 3)): row["state"] for row in map(json.loads, file)}
    pairs = []
    for mmsi, reports in group_reports_by_mmsi(rows).items():
        rates = compute_true_rates(reports)
        is_defined = np.isfinite(rates[:, 0])
        for stamp, state in zip(reports[is_defined, 0].tolist(), classify_rates(rates[is_defined]), strict=True):
            pairs.append((STATES[state], reported_states.get((mmsi, round(stamp, 3)), "missing")))
    return pairs


def print_f1_scores(title: str, pairs: list[tuple[str, str]]) -> None:
    f1 = {state: 2 * pairs.count((state, state)) / sum(pair.count(state) for pair in pairs) for state in STATES}
    print(f"{title}: macro-F1 {np.mean(list(f1.values())):.3f} over {len(pairs)} reports")
    print("  " + ", ".join(f"{state} {value:.2f}" for state, value in f1.items()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--folds", type=int, default=6)
    arguments = parser.parse_args()
    rows = read_rows(arguments.csv)
    vessels = group_reports_by_mmsi(rows)
    scored_mmsis = [mmsi for mmsi, reports in vessels.items() if np.isfinite(compute_true_rates(reports)).any()]
    with tempfile.TemporaryDirectory() as temporary_directory:
        pairs = []
        for fold in range(arguments.folds):
            held_out = scored_mmsis[fold :: arguments.folds]
            model = Path(temporary_directory, f"{fold}.json")
            fit_model([reports for mmsi, reports in vessels.items() if mmsi not in held_out], model)
            pairs += collect_state_pairs(
                [row for row in rows if int(row["MMSI"]) in held_out], Path(temporary_directory, str(fold)), str(model)
            )
        if pairs:
            print_f1_scores("held-out vessels", pairs)
        print_f1_scores("the bundled model", collect_state_pairs(rows, Path(temporary_directory, "bundled"), ""))


if __name__ == "__main__":
    main()
