"""Run the speed benchmark: `python -m benchmarks.speed --help`."""

import argparse
import json
import os
import platform
import re
import shutil
import sys
import time
from pathlib import Path

from benchmarks.environments import CACHE
from benchmarks.speed import chart, peers, product
from benchmarks.speed.history import batches, entities, features, singles
from benchmarks.speed.history.service import DATABASES
from benchmarks.speed.load import Timing
from benchmarks.speed.processes import CLIENT_CORE, ROOT, SERVER_CORE, BenchmarkError
from benchmarks.speed.sections import (
    bulk,
    decision_log,
    footprint,
    in_process,
    inference,
    interfaces,
    latency,
    many_policies,
    rich_policies,
    shapes,
    text,
    throughput,
)

SECTIONS = {
    "throughput": throughput,
    "in-process": in_process,
    "latency": latency,
    "shapes": shapes,
    "text": text,
    "footprint": footprint,
    "many-policies": many_policies,
    "rich-policies": rich_policies,
    "decision-log": decision_log,
    "interfaces": interfaces,
    "bulk": bulk,
    "inference": inference,
    "history-singles": singles,
    "history-batches": batches,
    "history-entities": entities,
    "history-features": features,
}
# The command's options that a section's `measure` also takes.
OPTIONS = {
    "history-singles": ("databases",),
    "history-batches": ("databases",),
    "history-entities": ("databases", "entities"),
}
PAGE = ROOT / "docs" / "performance.md"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description="Time Breakeven and its peers.")
    add = parser.add_argument
    add("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="the sections to run")
    add("--seconds", type=int, default=2, help="length of one measurement (default: 2)")
    add("--repeats", type=int, default=3, help="measurements of each figure (default: 3)")
    add("--databases", nargs="+", choices=DATABASES, default=DATABASES, help="of the history sections (default: both)")
    add("--entities", type=int, default=10_000_000, help="of history-entities (default: ten million)")
    add("--keep-models", action="store_true", help="reuse Breakeven's models from the last run")
    add("--output", type=Path, default=CACHE / "speed", help="folder for results.json and performance.svg")
    add("--write-docs", action="store_true", help="rewrite these sections' tables, and the chart, in docs/")
    arguments = parser.parse_args()
    if min(arguments.seconds, arguments.repeats) < 1:
        parser.error("--seconds and --repeats must be at least 1")
    if not shutil.which("wrk") or SERVER_CORE == CLIENT_CORE:
        parser.error("the benchmark needs wrk (apt-get install wrk) and two cores")
    return arguments


def setting(timing: Timing) -> str:
    """The hardware, versions and durations behind the figures."""
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.+)", cpu)
    processor = (name[1] if name else platform.machine()) + (" with AVX-512" if "avx512bw" in cpu else "")
    return (
        f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}; {peers.versions()}."
        f" Medians of {timing.repeats} repeats, with `--seconds {timing.seconds}`."
    )


def write_docs(tables: dict[str, str]) -> None:
    page = PAGE.read_text()
    for name, markdown in tables.items():
        start = f"<!-- speed:{name} -->"
        end = "<!-- /speed -->"
        before, found, rest = page.partition(start)
        if not found or end not in rest:
            raise BenchmarkError(f"{PAGE} lacks {start} ... {end}")
        page = f"{before}{start}\n\n{markdown}\n\n{end}{rest.partition(end)[2]}"
    PAGE.write_text(page)


def main() -> None:
    arguments = parse_arguments()
    timing = Timing(arguments.seconds, arguments.repeats)
    if not arguments.keep_models:
        product.forget_models()
    arguments.output.mkdir(parents=True, exist_ok=True)
    tables = {"setting": setting(timing)}
    results: dict[str, object] = dict(tables)
    print(f"# Scoring speed\n\n{tables['setting']}\n")
    for name in arguments.only:
        started = time.monotonic()
        options = {option: getattr(arguments, option) for option in OPTIONS.get(name, ())}
        results[name] = result = SECTIONS[name].measure(timing, **options)
        (arguments.output / "results.json").write_text(json.dumps(results, indent=1))
        section = SECTIONS[name].tables(result)
        print(f"## {name}", *section.values(), sep="\n\n", end="\n\n", flush=True)
        print(f"  {name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
        if arguments.write_docs:
            write_docs(tables | section)
        if name == "throughput":
            folder = PAGE.parent if arguments.write_docs else arguments.output
            (folder / "performance.svg").write_text(chart.svg(result))


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
