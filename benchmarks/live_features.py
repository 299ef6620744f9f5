"""Run the cases of features.py through the nodes, and print the median latency from capture to tracks, at 10 Hz."""

import argparse
import itertools
import statistics

from features import SIZES, VESSEL_COUNTS, VISIBILITY_M
from live_latency import build_parser, measure_latencies, simulate_messages

FRAME_COUNT = 30
COLUMNS = {"`fast`": [], "`papers`": ["--profile", "papers"]}


def measure_table_cell(options, messages):
    latencies_s, frame_count, _ = measure_latencies(options, messages)
    if not latencies_s:
        return "no tracks"
    count_suffix = f" ({len(latencies_s)} of {frame_count})" if len(latencies_s) < frame_count else ""
    return f"{1000 * statistics.median(latencies_s):.0f}{count_suffix}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    sizes = parser.parse_args().sizes
    parse_options = build_parser().parse_args
    print(f"| Size | Visibility | Vessels | {' | '.join(COLUMNS)} |\n{'| --- ' * (3 + len(COLUMNS))}|")
    for size, visibility, vessel_count in itertools.product(sizes, VISIBILITY_M, VESSEL_COUNTS):
        case = [
            "--size={}x{}".format(*SIZES[size]),
            f"--visibility={VISIBILITY_M[visibility]}",
            f"--vessels={vessel_count}",
        ]
        case.append(f"--frames={FRAME_COUNT}")
        messages = simulate_messages(parse_options(case))
        cells = [measure_table_cell(parse_options(case + extra), messages) for extra in COLUMNS.values()]
        print(f"| {size} | {visibility} | {vessel_count} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
