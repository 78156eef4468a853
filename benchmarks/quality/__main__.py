"""`python -m benchmarks.quality [FOLDER]` prints the report. Without a folder it runs what needs no files."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import groupby
from pathlib import Path

from benchmarks.quality import product, raw_tables, report
from benchmarks.quality.cases import Case, Prediction, read_folder
from benchmarks.quality.measures import avoidable_cost, real_measures, row_weights
from benchmarks.quality.peers import runner
from benchmarks.quality.peers.runner import AUTOGLUON, PEERS, RAW_PEERS, Peer
from benchmarks.quality.synthetic import PROBLEMS, synthetic_cases
from breakeven.training.options import Effort

PARTS = ("sets", "raw", "synthetic")
OURS = product.TITLES["default"]


def predictions(case: Case, peers: list[Peer], efforts: Collection[Effort] = product.TITLES) -> dict[str, Prediction]:
    print(f"{case.name}, seed {case.seed}", file=sys.stderr)
    ours = {product.TITLES[effort]: product.predict(case, effort) for effort in efforts}
    return ours | {peer.title: prediction for peer, prediction in runner.predict(case, peers).items()}


def run_sets(
    cases: Iterable[Case], peers: list[Peer], efforts: Collection[Effort] = product.TITLES
) -> dict[str, report.SetResults]:
    sets = {}
    for name, group in groupby(cases, key=lambda case: case.name):
        splits = list(group)
        weights = row_weights(name, 1 + max(case.test_rows.max() for case in splits))
        titles = [*(product.TITLES[effort] for effort in efforts), *(peer.title for peer in peers)]
        results: report.SetResults = {title: {} for title in titles}
        for case in splits:
            own = weights[:, case.test_rows]
            for title, prediction in predictions(case, peers, efforts).items():
                results[title][case.seed] = real_measures(case, prediction, own)
        sets[name] = results
    return sets


def run_problems(peers: list[Peer]) -> dict[str, report.ProblemResults]:
    problems: dict[str, report.ProblemResults] = defaultdict(lambda: defaultdict(dict))
    for case in synthetic_cases():
        for title, prediction in predictions(case, peers).items():
            problems[case.name][title][case.seed] = avoidable_cost(case, prediction)
    return problems


def print_sets(cases: list[Case], peers: list[Peer]) -> None:
    sets = run_sets(cases, peers)
    print(report.overall(sets))
    print(report.against_peers(sets, OURS, [peer.title for peer in peers]))
    print(report.by_set(sets, OURS))
    print(report.savings_by_set(sets), flush=True)


def print_raw_tables(folder: Path | None) -> None:
    cases = list(raw_tables.independent_cases(folder))
    for title, names in (("developed on", raw_tables.DEVELOPED_ON), ("untouched", raw_tables.UNTOUCHED)):
        sets = run_sets([case for case in cases if case.name in names], list(RAW_PEERS), efforts=["default"])
        print(report.raw_tables(f"Savings on raw tables, {title}", sets, OURS), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of .csv or .csv.gz files with a label column of 0 and 1")
    parser.add_argument("--peers", nargs="*", choices=[peer.name for peer in PEERS], help="default: all")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    arguments = parser.parse_args()
    folder = arguments.folder
    peers = [peer for peer in PEERS if arguments.peers is None or peer.name in arguments.peers]
    cases = list(read_folder(folder)) if folder else []
    if folder and not cases:
        parser.error(f"{folder} has no .csv or .csv.gz file with a label column")
    product.predict(PROBLEMS[-1].case(0), "default")  # compiles the kernels, which no set's time should carry
    if "sets" in arguments.parts and cases:
        print_sets(cases, peers)
    if "raw" in arguments.parts:
        print_raw_tables(folder / "raw" if folder else None)
    if "synthetic" in arguments.parts:
        print(report.avoidable(run_problems(peers), AUTOGLUON.title))


if __name__ == "__main__":
    main()
