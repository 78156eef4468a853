"""Conversions between logits and probabilities."""

import numpy as np

from breakeven._base.arrays import Floats


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def logits_from(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, 1e-300))
