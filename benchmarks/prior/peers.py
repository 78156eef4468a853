"""QuaPy's estimates, from its own environment. It gets the held-out scores, their labels and the same batches."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from benchmarks.environments import environment
from benchmarks.quality.peers.runner import ONE_THREAD, ROOT
from breakeven._base.arrays import Floats
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.traffic.histogram import BIN_CENTRES

TITLES = ("QuaPy EMQ", "QuaPy PACC")
REQUIREMENTS = Path(__file__).with_name("quapy.txt")


def quapy_estimates(evidence: Sequence[OutOfFoldPredictions], batches: Sequence[Floats]) -> Floats:
    """(batches, methods), for each model's evidence and its (batches, bins) in turn."""
    arrays: dict[str, Any] = {"studies": len(evidence), "bins": expit(BIN_CENTRES)}
    for study, (own, counts) in enumerate(zip(evidence, batches, strict=True)):
        arrays |= {f"held_out_{study}": own.probabilities[:, 1], f"labels_{study}": own.labels}
        arrays[f"batches_{study}"] = counts
    with tempfile.TemporaryDirectory() as folder:
        task = Path(folder) / "task.npz"
        answers = Path(folder) / "answers.npy"
        np.savez(task, **arrays)
        command = [environment(REQUIREMENTS), "-m", "benchmarks.prior.quapy_worker", task, answers]
        subprocess.run([str(part) for part in command], check=True, cwd=ROOT, env=os.environ | ONE_THREAD)
        return np.asarray(np.load(answers))
