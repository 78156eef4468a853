"""`python -m benchmarks.prior [FOLDER]` prints the report. Without a folder it runs the synthetic problems alone."""

import argparse
import shutil
from pathlib import Path

import numpy as np

from benchmarks.prior import sections
from benchmarks.prior.studies import FOLDER, RARITIES, real_studies, synthetic_studies

SECTIONS = {
    each.__name__: each
    for each in (sections.intervals, sections.costs, sections.power, sections.streams, sections.speed)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.prior", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of .csv or .csv.gz files with a label column of 0 and 1")
    parser.add_argument("--only", nargs="*", choices=SECTIONS, default=list(SECTIONS), help="default: all")
    parser.add_argument(
        "--tuning", action="store_true", help="the data that the constants were chosen on, not the rest"
    )
    parser.add_argument("--retrain", action="store_true", help="forget the cached models, as after a change of recipe")
    arguments = parser.parse_args()
    if arguments.retrain:
        shutil.rmtree(FOLDER, ignore_errors=True)
    groups: sections.Groups = {}
    if arguments.folder:
        groups["real sets"] = [each.subject() for each in real_studies(arguments.folder, tuning=arguments.tuning)]
        if not groups["real sets"]:
            parser.error(f"{arguments.folder} has no .csv or .csv.gz file with a label column to report on")
    for rarity in (None, *RARITIES):
        title = f"synthetic, {rarity.prior:.1%}" if rarity else "synthetic"
        groups[title] = [each.subject() for each in synthetic_studies(rarity, tuning=arguments.tuning)]
    for name in arguments.only:
        print(SECTIONS[name](groups, np.random.default_rng(list(name.encode()))), flush=True)


if __name__ == "__main__":
    main()
