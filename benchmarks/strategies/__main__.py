"""`python -m benchmarks.strategies FOLDER` prints one table of every strategy, with its default options."""

import argparse
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

from benchmarks.quality.cases import read_folder
from benchmarks.quality.measures import row_weights
from benchmarks.strategies.report import Results, table
from benchmarks.strategies.runs import load_run, measures_of, run, save_run
from breakeven.training.catalog.registry import NATURAL, STRATEGIES


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.strategies", description=__doc__)
    parser.add_argument("folder", type=Path, help="of .csv or .csv.gz files with a label column of 0 and 1")
    parser.add_argument("--strategies", nargs="+", choices=STRATEGIES, default=STRATEGIES, help="default: all")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="of the splits, from 0 to 3; default 0")
    parser.add_argument("--keep", type=Path, help="a folder for each run's predictions, to resume from")
    arguments = parser.parse_args()
    cases = [case for case in read_folder(arguments.folder) if case.seed in arguments.seeds]
    if not cases:
        parser.error(f"{arguments.folder} has no .csv or .csv.gz file with a label column, or these seeds no split")
    names = list(dict.fromkeys([NATURAL, *arguments.strategies]))

    @cache
    def warm_up(name: str) -> None:
        """Compiles and imports, which no set's time should carry."""
        run(min(cases, key=lambda case: case.train.height), name)

    results: Results = defaultdict(lambda: defaultdict(list))
    for case in sorted(cases, key=lambda case: (case.seed, case.train.height)):
        print(f"{case.name}, seed {case.seed}", file=sys.stderr)
        rows = 1 + max(each.test_rows.max() for each in cases if each.name == case.name)
        weights = row_weights(case.name, rows)[:, case.test_rows]
        for name in names:
            path = arguments.keep and arguments.keep / f"{case.name}-{case.seed}-{name}.npz"
            if path and path.exists():
                found = load_run(path)
            else:
                warm_up(name)
                found = run(case, name)
                if path:
                    save_run(path, found)
            results[name][case.name].append(measures_of(case, found, weights))
    print(table(results))


if __name__ == "__main__":
    main()
