"""`python -m benchmarks.quality [FOLDER]` prints the report. Without a folder it runs the synthetic problems alone."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from benchmarks.quality import product, report
from benchmarks.quality.cases import Case, Prediction, read_folder
from benchmarks.quality.measures import avoidable_cost, real_measures, row_weights
from benchmarks.quality.peers import runner
from benchmarks.quality.peers.runner import AUTOGLUON, PEERS, Peer
from benchmarks.quality.synthetic import PROBLEMS, synthetic_cases


def predictions(case: Case, peers: list[Peer]) -> dict[str, Prediction]:
    print(f"{case.name}, seed {case.seed}", file=sys.stderr)
    ours = {title: product.predict(case, effort) for effort, title in product.TITLES.items()}
    return ours | {peer.title: prediction for peer, prediction in runner.predict(case, peers).items()}


def run_sets(cases: Iterable[Case], peers: list[Peer]) -> dict[str, report.SetResults]:
    sets = {}
    for name, group in groupby(cases, key=lambda case: case.name):
        splits = list(group)
        weights = row_weights(name, 1 + max(case.test_rows.max() for case in splits))
        results: report.SetResults = {title: {} for title in (*product.TITLES.values(), *(p.title for p in peers))}
        for case in splits:
            own = weights[:, case.test_rows]
            for title, prediction in predictions(case, peers).items():
                results[title][case.seed] = real_measures(case, prediction, own)
        sets[name] = results
    return sets


def run_problems(peers: list[Peer]) -> dict[str, report.ProblemResults]:
    problems: dict[str, report.ProblemResults] = defaultdict(lambda: defaultdict(dict))
    for case in synthetic_cases():
        for title, prediction in predictions(case, peers).items():
            problems[case.name][title][case.seed] = avoidable_cost(case, prediction)
    return problems


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of .csv or .csv.gz files with a label column of 0 and 1")
    parser.add_argument("--peers", nargs="*", choices=[peer.name for peer in PEERS], help="default: all")
    parser.add_argument("--no-synthetic", action="store_true", help="leave the synthetic problems out")
    arguments = parser.parse_args()
    peers = [peer for peer in PEERS if arguments.peers is None or peer.name in arguments.peers]
    cases = list(read_folder(arguments.folder)) if arguments.folder else []
    if arguments.folder and not cases:
        parser.error(f"{arguments.folder} has no .csv or .csv.gz file with a label column")
    product.predict(PROBLEMS[-1].case(0), "fast")  # compiles the kernels, which no set's time should carry
    if cases:
        sets = run_sets(cases, peers)
        ours = product.TITLES["default"]
        against = report.against_peers(sets, ours, [peer.title for peer in peers])
        print(
            report.overall(sets), against, report.by_set(sets, ours), report.savings_by_set(sets), sep="\n", flush=True
        )
    if not arguments.no_synthetic:
        print(report.avoidable(run_problems(peers), AUTOGLUON.title))


if __name__ == "__main__":
    main()
