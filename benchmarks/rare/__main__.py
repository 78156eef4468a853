"""`python -m benchmarks.rare`: what each search finds of planted cases and of noise, and what it takes at scale."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import polars as pl

from breakeven._base.arrays import Flags
from breakeven._base.deadline import Deadline
from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.costs import build_cost_matrix
from breakeven.evaluation.sample import Sample
from breakeven.model.encode import encode_dataset, infer_feature
from breakeven.studies.rare.associations import find_associations
from breakeven.studies.rare.cases import find_cases
from breakeven.studies.rare.items import build_baskets_from_rows
from breakeven.studies.rare.report import rare_case_report
from breakeven.tables.table import Table
from breakeven.training.catalog.rule_options import RULE_STRATEGIES
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.inputs import LabelledRows
from breakeven.training.rule_learners import learners
from breakeven.training.rule_learners.rule_set import rule_fires
from breakeven.training.train import train
from breakeven_service.features.studies.rare.schemas import AssociationsRequest

LEARNERS = {each.name: each for each in RULE_STRATEGIES}
REPORT = "report"
ASSOCIATIONS = "associations"
SEEDS = range(100, 110)
NOISE_SEEDS = range(200, 250)


def planted(rows: int, seed: int, *, is_noise: bool = False) -> tuple[Table, list[Flags]]:
    """Sixteen numbers and four categories. Nine in ten of a case's rows are positive, and 0.5% of the others.

    The cases: two conditions on 2% of rows; three on 0.3%; and 0.3% in a pocket that lies inside two ranges.
    """
    random = np.random.default_rng(seed)
    x = random.random((16, rows))
    kinds = random.integers(0, 10, (4, rows))
    centres = random.uniform(0.2, 0.8, (2, 1))
    cases = [
        (x[0] > 0.8) & (kinds[0] == 0),
        (x[1] > 0.83) & (x[2] < 0.17) & (kinds[1] == 1),
        (np.abs(x[3:5] - centres) < 0.003**0.5 / 2).all(axis=0),
    ]
    labels = random.random(rows) < (0.03 if is_noise else np.where(np.any(cases, axis=0), 0.9, 0.005))
    columns = {f"x{place}": pl.Series(np.exp(5 * own)) for place, own in enumerate(x)}
    columns |= {f"kind{place}": pl.Series(own).cast(pl.String) for place, own in enumerate(kinds)}
    return Table(columns | {"y": pl.Series(labels * 1.0)}), cases


def covers(name: str, table: Table) -> list[Flags]:
    """The rows of each rule that a search gives."""
    features = tuple(infer_feature(each, table) for each in table.columns if each != "y")
    rows = encode_dataset(table, features)
    rng = np.random.default_rng(0)
    data = LabelledRows(rows, table.columns["y"].to_numpy() > 0, np.ones(len(rows)), np.arange(len(rows)))
    if name == REPORT:
        return [each.covered for each in find_cases(features, data, rng, Deadline(), max_cases=12)]
    found = learners.fit(SimpleNamespace(features=features, data=data), rng, LEARNERS[name].options())
    return [rule_fires(rule, rows, features) for rule in found.rules]


def associated(table: Table) -> list:
    request = AssociationsRequest()
    return find_associations(build_baskets_from_rows(table, min_rows=request.min_rows), request, Deadline()).items


def reported(table: Table) -> None:
    labels = table.columns["y"].to_numpy().astype(np.int64)
    classes = ("0", "1")
    logits = np.column_stack([np.zeros(table.rows), np.random.default_rng(0).normal(3 * labels - 4)])
    shares = (1 - labels.mean(), labels.mean())
    rule = CompiledPolicy(
        classes=classes, costs=build_cost_matrix({"ratio": 20}, classes), training_priors=shares, priors=shares
    )
    sample = Sample(np.arange(table.rows), labels, np.ones(table.rows), logits, table)
    rare_case_report(
        sample,
        Chooser(rule),
        [infer_feature(each, table) for each in table.columns if each != "y"],
        deadline=Deadline(),
    )


def at_scale(name: str) -> tuple[float, float]:
    """CPU seconds and the process's peak megabytes, on 100,000 rows."""
    training = partial(train, options=TrainingOptions(target="y", strategy=name))
    work = {REPORT: reported, ASSOCIATIONS: associated}.get(name, training)
    table = planted(100_000, 1)[0]
    start = time.process_time()
    work(table)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    print("| | broad | small | pocket | noise gives a rule | CPU s | peak MB |\n|---|---|---|---|---|---|---|")
    names = [*LEARNERS, REPORT, ASSOCIATIONS]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        costs = list(pool.map(at_scale, names))
    for name, (seconds, megabytes) in zip(names, costs, strict=True):
        search = associated if name == ASSOCIATIONS else partial(covers, name)
        found = np.zeros(3, np.int64)
        for seed in SEEDS if name != ASSOCIATIONS else ():
            table, cases = planted(20_000, seed)
            rules = search(table)
            found += [any((case & own).sum() > 0.5 * (case | own).sum() for own in rules) for case in cases]
        false = sum(bool(search(planted(5000, seed, is_noise=True)[0])) for seed in NOISE_SEEDS)
        cells = [*(found if name != ASSOCIATIONS else [""] * 3), f"{false} of {len(NOISE_SEEDS)}"]
        print(f"| {name} | {' | '.join(map(str, cells))} | {seconds:.1f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    from benchmarks.rare.__main__ import main as importable  # a spawned process must find `at_scale` by name

    importable()
