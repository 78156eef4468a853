"""Conversions between logits and probabilities. The classes are along the last axis."""

import numpy as np

from breakeven._base.arrays import Floats

_MIN_PROBABILITY = 1e-300  # so that the logit of 0 is finite


def softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def logits_from_probabilities(probabilities: Floats) -> Floats:
    """Logits whose softmax is `probabilities`."""
    return np.log(np.maximum(probabilities, _MIN_PROBABILITY))
