"""Checks that a contender gives the right answers, made before it is timed.

Each takes probabilities for the leading records of a workload.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit
from scipy.stats import spearmanr

from benchmarks.speed import workloads

Check = Callable[[np.ndarray], bool]


def equals_lightgbm(probabilities: np.ndarray) -> bool:
    """ONNX Runtime compares in float32, so one record in a thousand may take another branch."""
    expected = expit(workloads.reference_log_odds()[: len(probabilities)])
    return bool(np.mean(np.abs(probabilities - expected) < 1e-5) >= 0.999)


def rescales_lightgbm(probabilities: np.ndarray) -> bool:
    """An imported model is calibrated, which puts its log-odds on a rising line through LightGBM's."""
    expected = workloads.reference_log_odds()[: len(probabilities)]
    found = logit(probabilities)
    slope, intercept = np.polyfit(expected, found, 1)
    return bool(slope > 0 and np.abs(slope * expected + intercept - found).max() < 1e-6)


def ranks_like_truth(workload: workloads.Workload) -> Check:
    """A model with trees of its own can only be held to the order of the true probabilities."""
    return lambda found: bool(spearmanr(found, workload.log_odds[: len(found)]).statistic > 0.5)
