"""`python -m benchmarks.promise [FOLDER]` prints the report. Without a folder it runs only the simulators."""

import argparse
import json
import os
import sys
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.promise import report
from benchmarks.promise.servers import map_on_servers
from benchmarks.promise.simulators import SIMULATORS, Scenario, simulate
from benchmarks.promise.trial import Result, Trial
from benchmarks.quality.cases import Case
from benchmarks.quality.measures import real_measures
from benchmarks.quality.peers import runner
from benchmarks.quality.raw_tables import STREAMS
from breakeven import Client

SEEDS = 8


class Task(NamedTuple):
    """One run. A stream has its split and its outcome delay; a simulator's rows are drawn when its turn comes."""

    name: str
    seed: int = 0
    case: Case | None = None
    outcome_delay_days: float | None = None

    def prepare(self) -> tuple[Scenario, tuple[float, ...]]:
        """The scenario, and the prices of a miss."""
        if self.case is not None:
            settings = {"outcome_delay_days": self.outcome_delay_days}
            return Scenario(self.case.train, self.case.test, settings, is_stable=False), self.case.ratios
        scenario = simulate(self.name, self.seed)
        # The prices follow the true imbalance, which a thinned table does not show.
        return scenario, Case(self.name, self.seed, scenario.later, scenario.later).ratios


def run_tasks(tasks: list[Task], cores: list[int], first_port: int) -> tuple[report.Results, report.Results]:
    """Runs the tasks on a server for each core. Returns all results, and those of the stable scenarios."""

    def run(client: Client, task: Task) -> tuple[Result, bool]:
        scenario, ratios = task.prepare()
        print(f"{task.name}, seed {task.seed}", file=sys.stderr)
        return Trial(client, f"{task.name}-{task.seed}", scenario, ratios).run(), scenario.is_stable

    results = defaultdict(list)
    stable = defaultdict(list)
    for task, (result, is_stable) in zip(tasks, map_on_servers(run, tasks, cores, first_port), strict=True):
        results[task.name].append(result)
        if is_stable:
            stable[task.name].append(result)
    return results, stable


def measure_peer_savings(case: Case) -> float:
    (prediction,) = runner.predict(case, [runner.AUTOGLUON_ON_STREAM]).values()
    return float(real_measures(case, prediction, np.ones((1, case.test.height), np.float32))["savings"][0])


def parse_arguments() -> argparse.Namespace:
    names = [*(stream.name for stream in STREAMS), *SIMULATORS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.promise", description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, help="that has the streams' .parquet files, or has them in raw/"
    )
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="TABLE", help=", ".join(names))
    parser.add_argument("--seeds", type=int, default=SEEDS, help="of each simulator")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cores", type=int, help="each runs a server; by default all")
    parser.add_argument("--port", type=int, default=18200, help="of the first server")
    parser.add_argument("--no-peers", action="store_true", help="leave AutoGluon out")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="write every figure there, as JSON")
    return parser.parse_args()


def list_tasks(arguments: argparse.Namespace) -> list[Task]:
    """The streams come first, because they take longest."""
    tasks = []
    for stream in STREAMS:
        if stream.name not in arguments.only:
            continue
        case = arguments.folder and (stream.case(arguments.folder) or stream.case(arguments.folder / "raw"))
        if case:
            tasks.append(Task(stream.name, case=case, outcome_delay_days=stream.outcome_delay_days))
        else:
            print(f"{stream.name} is left out: no folder has it", file=sys.stderr)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    return tasks + [Task(name, seed) for name in SIMULATORS if name in arguments.only for seed in seeds]


def main() -> None:
    arguments = parse_arguments()
    tasks = list_tasks(arguments)
    if not tasks:
        sys.exit("There is nothing to run.")
    results, stable = run_tasks(tasks, sorted(os.sched_getaffinity(0))[: arguments.cores], arguments.port)
    if arguments.keep:
        arguments.keep.write_text(json.dumps({name: [asdict(run) for run in runs] for name, runs in results.items()}))
    print(report.savings(results))
    if stable:
        print(report.coverage(stable))
    print(report.constraints(results), flush=True)
    peer_savings = {
        task.name: measure_peer_savings(task.case) for task in tasks if task.case and not arguments.no_peers
    }
    print(report.targets(results, stable, peer_savings))


if __name__ == "__main__":
    main()
