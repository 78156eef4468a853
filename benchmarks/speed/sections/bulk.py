"""`breakeven score` with a downloaded policy on ten million rows, beside pandas and scikit-learn, on all cores."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import joblib
import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.speed import product, workloads
from benchmarks.speed.load import Timing
from benchmarks.speed.processes import ONE_THREAD, ROOT, BenchmarkError, Command
from benchmarks.speed.tables import at_least, figure, table, under

FILES = 10
ROWS = FILES * 1_000_000
PEER = "pandas + scikit-learn"
SOURCES = {"parquet": "a folder of Parquet", "csv": "one CSV file"}
TARGET = 5
MEMORY_MB = 1000


def measure(timing: Timing) -> dict:
    """The peer takes minutes, so it runs once."""
    found: dict = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        checks = {}
        with product.running() as server:
            for number, contender in enumerate((product.SAME_TREES, product.DEFAULT_MODEL)):
                download = server.call("GET", f"/v1/policies/{server.prepare(contender)}/download")
                (policy := folder / f"{number}.policy").write_bytes(download.content)
                checks[contender] = policy, server.endpoint(contender).check
        _write_inputs(folder)
        for kind in SOURCES:
            source = folder / f"rows.{kind}"
            output = folder / f"out.{kind}"
            job = [sys.executable, "-m", "benchmarks.speed.programs.pandas_job", _peer_model(folder), source, output]
            found[kind][PEER].append(_timed(job))
            for contender, (policy, check) in list(checks.items()) * timing.repeats:
                command = [sys.executable, "-m", "breakeven_service", "score", policy, source, "-o", output]
                found[kind][contender].append(_timed([*command, "--keep", "id"]))
                scan = pl.scan_csv(output) if kind == "csv" else pl.scan_parquet(output)
                last = scan.select("model_probability").slice(ROWS - workloads.LARGE_BATCH).collect().to_series()
                if len(last) != workloads.LARGE_BATCH or not check(last.to_numpy()):
                    raise BenchmarkError("`breakeven score` wrote wrong answers.")
    return found


def _write_inputs(folder: Path) -> None:
    """Fresh rows of the reference kind, and at the end the reference records, by which the answers are checked."""
    (folder / "rows.parquet").mkdir()
    rng = np.random.default_rng(1)
    records = workloads.reference().records
    each = ROWS // FILES
    with (folder / "rows.csv").open("wb") as text:
        for number in range(FILES):
            rows = pl.DataFrame(rng.normal(size=(each, records.width)).round(4), schema=records.columns)
            rows = pl.concat([rows, records]).tail(each).with_row_index("id", number * each)
            rows.write_parquet(folder / "rows.parquet" / f"part-{number}.parquet", compression="snappy")
            rows.write_csv(text, include_header=not number)


def _peer_model(folder: Path) -> Path:
    training = workloads.reference().training
    model = HistGradientBoostingClassifier(learning_rate=0.05, max_iter=300, max_depth=8, early_stopping=False)
    model.fit(training.drop(workloads.TARGET).to_numpy(), training[workloads.TARGET].to_numpy())
    joblib.dump(model, path := folder / "model.joblib")
    return path


def _timed(command: Command) -> tuple[float, float]:
    """Seconds, and peak resident megabytes. GNU time starts it, because a child of ours would inherit our peak."""
    environment = {name: value for name, value in os.environ.items() if name not in ONE_THREAD}
    started = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *command], cwd=ROOT, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return time.perf_counter() - started, int(done.stderr.split()[-1]) * 1024 / 1e6


def tables(result: dict) -> dict[str, str]:
    rows = []
    for kind, runs in result.items():
        for contender, own in runs.items():
            seconds = median(each[0] for each in own)
            memory = max(each[1] for each in own)
            is_peer = contender == PEER
            ratio = runs[PEER][0][0] / seconds
            shown = f"{figure(memory)} MB" if is_peer else under(memory, MEMORY_MB, " MB")
            cells = f"{figure(seconds)} s", "" if is_peer else at_least(ratio, TARGET), shown
            rows.append([f"{contender}, {SOURCES[kind]}", *cells])
    return {"bulk": table([f"{ROWS:,} rows", "time", "against the peer", "peak memory"], rows)}
