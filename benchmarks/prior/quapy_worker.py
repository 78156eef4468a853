"""`python -m benchmarks.prior.quapy_worker TASK ANSWERS` runs QuaPy, with its defaults, on another model's scores."""

import sys
import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from quapy.method.aggregative import EMQ, PACC  # type: ignore[import-not-found]
from sklearn.base import BaseEstimator, ClassifierMixin


class Given(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A fitted classifier whose one feature is its probability."""

    def __init__(self) -> None:
        self.classes_ = np.array([0, 1])

    def fit(self, scores: NDArray[np.float64], labels: NDArray[np.int64]) -> "Given":
        return self

    def predict_proba(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.column_stack([1 - scores, scores])


def main(task_path: Path, answers_path: Path) -> None:
    warnings.simplefilter("ignore")
    task = np.load(task_path)
    answers = []
    for study in range(int(task["studies"])):
        held_out = task[f"held_out_{study}"]
        labels = task[f"labels_{study}"]
        methods = [
            method(Given(), fit_classifier=False, val_split=None).fit(held_out, labels) for method in (EMQ, PACC)
        ]
        for counts in task[f"batches_{study}"]:
            scores = np.repeat(task["bins"], counts.astype(np.int64))
            answers.append([method.predict(scores)[1] for method in methods])
    np.save(answers_path, answers)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
