"""`python -m benchmarks.quality.peers.worker TASK RESULTS PEER...` writes one `.npz` file for each peer."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.quality.peers import methods


def main(task_folder: Path, results: Path, names: list[str]) -> None:
    warnings.simplefilter("ignore")
    arrays = np.load(task_folder / "task.npz")
    train, test = (pd.read_parquet(task_folder / f"{part}.parquet") for part in ("train", "test"))
    hints = json.loads((task_folder / "hints.json").read_text())
    task = methods.Task(train, arrays["labels"], arrays["costs"], int(arrays["seed"]), task_folder, **hints)
    for name in names:
        start = time.process_time()
        predict = getattr(methods, name)(task)
        seconds = time.process_time() - start
        partial = results / f"{name}.partial.npz"
        np.savez_compressed(partial, fit_seconds=seconds, **predict(test))
        partial.replace(results / f"{name}.npz")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
