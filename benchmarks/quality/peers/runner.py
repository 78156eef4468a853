"""Fits a peer in the peers' environment, and keeps what it predicted."""

import hashlib
import json
import os
import subprocess
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from benchmarks.environments import CACHE, environment
from benchmarks.quality.cases import TARGET, Case, Prediction

ROOT = Path(__file__).parents[3]
REQUIREMENTS = Path(__file__).with_name("quality.txt")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Peer:
    name: str  # a function in `methods`
    title: str
    synthetic: bool = False  # whether it is also run on the synthetic problems
    seeds: tuple[int, ...] | None = None  # the splits of real sets that it gets, where not all

    def takes(self, case: Case) -> bool:
        if case.truth is not None:
            return self.synthetic
        return self.seeds is None or case.seed in self.seeds


AUTOGLUON = Peer("autogluon", "AutoGluon", synthetic=True, seeds=(3,))
PEERS = (
    AUTOGLUON,
    Peer("plain_stack", "plain stack of boosting, forest and splines", synthetic=True),
    Peer("regularised_hgb_platt", "that stack's boosting alone, Platt-scaled", synthetic=True),
    Peer("balanced_forest_calibrated", "BalancedRandomForest, calibrated"),
    Peer("catboost", "CatBoost"),
    Peer("hgb_calibrated", "HistGradientBoosting, calibrated", synthetic=True),
    Peer("logistic", "logistic regression", synthetic=True),
    Peer("hgb_tuned_threshold", "HistGradientBoosting, tuned threshold"),
    Peer("empulse_csboost", "empulse CSBoost"),
    Peer("smote_hgb_at_half", "SMOTE, HistGradientBoosting cut at 0.5"),
    Peer("hgb_at_half", "HistGradientBoosting cut at 0.5"),
)
RAW_PEERS = (Peer("autogluon_raw", "AutoGluon"), Peer("hand_built", "CatBoost, hand-built"))
AUTOGLUON_ON_STREAM = Peer("autogluon_on_stream", "AutoGluon, without ids and dates")


def cache_folder(case: Case) -> Path:
    """Named by the rows and the pins, so that other data or versions never meet an old result."""
    content = case.train.write_csv() + case.test.write_csv() + REQUIREMENTS.read_text()
    digest = hashlib.sha256(content.encode()).hexdigest()[:12]
    return CACHE / "quality" / "predictions" / f"{case.name}-{case.seed}-{digest}"


def predict(case: Case, peers: list[Peer]) -> dict[Peer, Prediction]:
    """The predictions of those `peers` that take this case, fitting the ones not yet cached."""
    folder = cache_folder(case)
    files = {peer: folder / f"{peer.name}.npz" for peer in peers if peer.takes(case)}
    if absent := [peer.name for peer, path in files.items() if not path.exists()]:
        folder.mkdir(parents=True, exist_ok=True)
        _fit(case, absent, folder)
    return {peer: _read(path) for peer, path in files.items()}


def _fit(case: Case, names: list[str], results: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        task = Path(temporary)
        case.train.select(case.features).write_parquet(task / "train.parquet")
        case.test.select(case.features).write_parquet(task / "test.parquet")
        labels = case.train[TARGET].to_numpy()
        np.savez(task / "task.npz", labels=labels, costs=case.costs(case.train), seed=case.seed)
        (task / "hints.json").write_text(json.dumps(asdict(case.hints)))
        command = [environment(REQUIREMENTS), "-m", "benchmarks.quality.peers.worker", task, results, *names]
        subprocess.run([str(part) for part in command], check=True, cwd=ROOT, env=os.environ | ONE_THREAD)


def _read(path: Path) -> Prediction:
    with np.load(path) as arrays:
        return Prediction(float(arrays["fit_seconds"]), arrays.get("probability"), arrays.get("flags"))
