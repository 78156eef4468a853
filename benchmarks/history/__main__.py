"""`python -m benchmarks.history [FOLDER]` prints the report. Without a folder it runs only the simulators."""

import argparse
import json
import os
import sys
import time
from collections import defaultdict
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.history import declined, hand_built, report, skew
from benchmarks.history.replay import ReplayTrial, scenario_of
from benchmarks.history.simulators import SIMULATORS, simulate
from benchmarks.history.streams import PUBLIC, Stream, read_public
from benchmarks.promise import report as promise_report
from benchmarks.promise.servers import map_on_servers
from benchmarks.promise.trial import Trial
from benchmarks.quality.cases import Prediction
from benchmarks.quality.measures import real_measures
from breakeven import Client


def parse_arguments() -> argparse.Namespace:
    names = [*PUBLIC, *SIMULATORS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.history", description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="that has the streams' .parquet files, or has them in raw/")
    add("--only", nargs="+", choices=names, default=names, metavar="STREAM", help=", ".join(names))
    add("--seeds", type=int, default=2, help="of each simulator (default: 2)")
    add("--first-seed", type=int, default=0)
    add("--size", type=float, default=1.0, help="of each simulator, as a multiple of about 100,000 rows")
    add(
        "--declined",
        nargs="*",
        choices=names,
        default=["sellers"],
        metavar="STREAM",
        help="also replay these with no outcomes for declined records (default: sellers)",
    )
    add("--no-plain", action="store_true", help="leave out Breakeven without history")
    add("--cores", type=int, help="each runs a server; by default all")
    add("--port", type=int, default=18200, help="of the first server")
    add("--keep", type=Path, metavar="FILE", help="write every figure there, as JSON")
    return parser.parse_args()


def list_streams(arguments: argparse.Namespace) -> list[Stream]:
    """The public ones come first, because they take longest."""
    streams = []
    for name in PUBLIC:
        if name not in arguments.only:
            continue
        if stream := arguments.folder and read_public(name, arguments.folder):
            streams.append(stream)
        else:
            print(f"{name} is left out: no folder has it", file=sys.stderr)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    simulators = [name for name in SIMULATORS if name in arguments.only]
    return streams + [simulate(name, seed, arguments.size) for name in simulators for seed in seeds]


def run_stream(arguments: argparse.Namespace, client: Client, stream: Stream) -> report.Run:
    started = time.monotonic()
    name, case = f"{stream.name}-{stream.seed}", stream.case
    trial = ReplayTrial(client, name, stream)
    replayed = trial.run()
    without_history = None
    if not arguments.no_plain:
        without_history = Trial(client, f"{name}-plain", scenario_of(stream, history=False), case.ratios).run()
    peer = Prediction(0.0, hand_built.predict(stream))
    peer_savings = float(real_measures(case, peer, np.ones((1, len(case.test)), np.float32))["savings"][0])
    feedback = declined.measure(client, name, stream) if stream.name in arguments.declined and trial.history else {}
    differences = skew.measure(client, name, stream) if trial.history else None
    run = report.Run(replayed, trial.history, differences, without_history, peer_savings, feedback)
    print(f"{stream.name}, seed {stream.seed}, took {time.monotonic() - started:.0f} s", file=sys.stderr)
    return run


def main() -> None:
    arguments = parse_arguments()
    streams = list_streams(arguments)
    if not streams:
        sys.exit("There is nothing to run.")
    cores = sorted(os.sched_getaffinity(0))[: arguments.cores]
    finished = map_on_servers(partial(run_stream, arguments), streams, cores, arguments.port)
    runs = defaultdict(list)
    for stream, run in zip(streams, finished, strict=True):
        runs[stream.name].append(run)
    if arguments.keep:
        arguments.keep.write_text(json.dumps({name: [asdict(run) for run in each] for name, each in runs.items()}))

    replayed = {name: [run.replayed for run in each] for name, each in runs.items()}
    print(report.savings(runs))
    print(report.choices(runs))
    print(report.skew(runs))
    print(promise_report.savings(replayed))
    print(promise_report.constraints(replayed))
    print(promise_report.targets(replayed, {}, {}))
    for name, each in runs.items():
        if measured := [run for run in each if run.declined]:
            print(report.declined(name, measured))


if __name__ == "__main__":
    main()
