"""The Python client and the command line, on one row and on a million, beside the server's own Arrow rate."""

import json
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import polars as pl

from benchmarks.speed import product
from benchmarks.speed.load import Load, Timing
from benchmarks.speed.processes import CLIENT_CORE, BenchmarkError, Command, output_of, pinned
from benchmarks.speed.product import ARROW, DEFAULT_MODEL
from benchmarks.speed.tables import against, figure, table, under, with_spread
from benchmarks.speed.workloads import LARGE_BATCH

ROWS = 1_000_000
SHARE_OF_SERVER = 0.5
HELP_MILLISECONDS = 300
SERVER = "the server, 50,000 rows a request as Arrow"
HELP = "`breakeven --help`"

_COMMAND = Path(sys.executable).with_name("breakeven")
_TIMER = Path(__file__).parents[1] / "programs" / "client_timer.py"
_CLIENTS = {"dicts": "`Client`, a list of dicts", "polars": "`Client`, polars", "pandas": "`Client`, pandas"}
_FILES = {"parquet": ("Parquet", pl.DataFrame.write_parquet), "csv": ("CSV", pl.DataFrame.write_csv)}

Seconds = dict[str, dict[str, list[float]]]  # by contender, then for "one" row or for "all"


def measure(timing: Timing) -> Seconds:
    found: Seconds = defaultdict(lambda: defaultdict(list))
    with product.running() as breakeven, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        endpoint = breakeven.endpoint(DEFAULT_MODEL)
        policy = breakeven.prepare(DEFAULT_MODEL)
        load = Load(endpoint, ARROW, LARGE_BATCH)
        load.verify()
        sizes = {"one": endpoint.records.head(1), "all": pl.concat([endpoint.records] * (ROWS // LARGE_BATCH))}
        for size, rows in sizes.items():
            for ending, (_, write) in _FILES.items():
                write(rows, folder / f"{size}.{ending}")
        key = endpoint.headers["Authorization"].removeprefix("Bearer ")
        variables = {"BREAKEVEN_URL": str(breakeven.client.base_url), "BREAKEVEN_API_KEY": key}
        for _ in range(timing.repeats):
            found[SERVER]["all"].append(ROWS / load.records_per_second(max(1, timing.seconds // 2)))
            timer = pinned(CLIENT_CORE, [sys.executable, _TIMER, policy, folder / "all.parquet"])
            timed = json.loads(output_of(timer, variables))
            for kind, contender in _CLIENTS.items():
                for size, seconds in timed[kind].items():
                    found[contender][size].append(seconds)
            for ending, (title, _) in _FILES.items():
                for size in sizes if ending == "csv" else ["all"]:
                    command = [_COMMAND, "score", policy, folder / f"{size}.{ending}", "-o", folder / f"out.{ending}"]
                    found[f"`breakeven score`, {title} to {title}"][size].append(_seconds(command, variables))
            found[HELP]["one"].append(_seconds([_COMMAND, "--help"], {}))
        for results in (pl.scan_parquet(folder / "out.parquet"), pl.scan_csv(folder / "out.csv")):
            probabilities = results.select("model_probability").collect().to_series()
            if len(probabilities) != ROWS or not endpoint.check(probabilities[-LARGE_BATCH:].to_numpy()):
                raise BenchmarkError("`breakeven score` wrote wrong answers.")
    return found


def _seconds(command: Command, variables: dict[str, str]) -> float:
    started = time.perf_counter()
    output_of(pinned(CLIENT_CORE, command), variables)
    return time.perf_counter() - started


def tables(result: Seconds) -> dict[str, str]:
    rows = []
    for contender, seconds in result.items():
        one = ""
        rate = ""
        share = ""
        if "one" in seconds:
            milliseconds = 1e3 * median(seconds["one"])
            one = under(milliseconds, HELP_MILLISECONDS, " ms") if contender == HELP else f"{figure(milliseconds)} ms"
        if "all" in seconds:
            rate = with_spread([ROWS / each for each in seconds["all"]])
            part = median(result[SERVER]["all"]) / median(seconds["all"])
            if contender != SERVER:
                share = against(f"{part:.0%}", f"target {SHARE_OF_SERVER:.0%}", met=part >= SHARE_OF_SERVER)
        rows.append([contender, one, rate, share])
    return {"interfaces": table(["", "1 row", "rows a second, of 1,000,000", "of the server's rate"], rows)}
