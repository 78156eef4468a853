"""FastAPI, Redis and ONNX Runtime, with 300 LightGBM trees over the payments' numbers and decayed sums."""

import json
import shutil
import socket
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl

from benchmarks.speed import peers
from benchmarks.speed.history import payments
from benchmarks.speed.history.loads import JSON, SINGLES_CONNECTIONS, StreamLoad
from benchmarks.speed.history.payments import Traffic
from benchmarks.speed.load import Endpoint
from benchmarks.speed.processes import SERVER_CORE, BenchmarkError, output_of, pinned
from benchmarks.speed.programs.decayed_sums import HALF_LIVES, SUM_COUNT, model_inputs
from benchmarks.speed.workloads import TARGET

TITLE = "FastAPI + Redis + ONNX Runtime"

_FORMAT = replace(JSON, decode=lambda answer: [json.loads(answer)["probability"]])


@contextmanager
def running(title: str, traffic: Traffic) -> Iterator[StreamLoad]:
    """The app and a new Redis on the server's core, as a load of single records."""
    folder = _train()
    model_file = peers.converted("model.onnx", peer="onnx", folder=folder)
    with (
        _redis() as path,
        peers.uvicorn_with(peers.python("onnx"), "redis_app", model_file, REDIS_SOCKET=str(path)) as server,
    ):
        yield StreamLoad(
            Endpoint(title, server, ["/score"], pl.DataFrame(), bool),
            _FORMAT,
            1,
            SINGLES_CONNECTIONS,
            traffic=traffic,
            check=_equals_lightgbm,
            count_stored=lambda: int(output_of(["redis-cli", "-s", path, "HLEN", "decisions"])),
        )


@contextmanager
def _redis() -> Iterator[Path]:
    """Yields the path of its Unix socket, which is faster than TCP. Its log is on the same disk as our SQLite file."""
    if not shutil.which("redis-server"):
        raise BenchmarkError("The history-singles section needs Redis (apt-get install redis-server).")
    with tempfile.TemporaryDirectory(dir=payments.FOLDER) as data, tempfile.TemporaryDirectory() as short:
        path = Path(short) / "redis"
        command = ["redis-server", "--port", "0", "--unixsocket", path, "--dir", data]
        command += ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        with subprocess.Popen(pinned(SERVER_CORE, command), stdout=subprocess.DEVNULL) as process:
            try:
                while not _accepts(path):
                    if process.poll() is not None:
                        raise BenchmarkError("Redis did not start.")
                    time.sleep(0.01)
                yield path
            finally:
                process.terminate()


def _accepts(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def _train() -> Path:
    """Return the folder with `model.txt`."""
    path = payments.FOLDER / "model.txt"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        settings = {"objective": "binary", "num_leaves": 31, "max_depth": 8, "learning_rate": 0.05}
        repeatable = {"seed": 0, "deterministic": True, "num_threads": 1, "verbose": -1}
        inputs = _compute_inputs(payments.training()).round(4)  # so that no threshold lies between two float32s
        rows = lightgbm.Dataset(inputs, payments.training()[TARGET].to_numpy())
        lightgbm.train(settings | repeatable, rows, num_boost_round=300).save_model(path)
    return path.parent


def _compute_inputs(records: pl.DataFrame) -> np.ndarray:
    """What the app gives its model, for records in time order that are each other's only past."""
    states = defaultdict(lambda: (0.0, np.zeros((len(HALF_LIVES), SUM_COUNT))))
    inputs = []
    for record in records.with_columns(pl.col("time").dt.epoch("ms") / 1e3).iter_rows(named=True):
        seen = []
        for key in payments.KEYS:
            last_time, sums = states[record[key]]
            sums = sums * np.exp2((last_time - record["time"]) / np.array(HALF_LIVES))[:, None]
            seen += sums.ravel().tolist()
            states[record[key]] = record["time"], sums + np.array([1, record["amount"], 0, 0])
        inputs.append(model_inputs([record[name] for name in payments.NUMBERS], seen))
    return np.array(inputs, np.float32)


def _equals_lightgbm(records: pl.DataFrame, probabilities: np.ndarray) -> bool:
    """ONNX Runtime compares in float32, so a rare record may take another branch."""
    expected = lightgbm.Booster(model_file=payments.FOLDER / "model.txt").predict(_compute_inputs(records))
    return bool(np.mean(np.abs(probabilities - expected) < 1e-5) >= 0.98)
