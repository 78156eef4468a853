"""The gap between the training prior and the deployment prior (Elkan 2001; Saerens et al. 2002)."""

from collections.abc import Mapping, Sequence

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.logits import logits_from, softmax
from breakeven.errors import InvalidInput, pointer, quote_all
from breakeven.model.fitted import class_shares
from breakeven.tables.labels import class_index

Prior = float | Mapping[str, float]


def class_priors(prior: Prior, classes: Sequence[str], base: Floats, *, at: str = "/prior") -> Floats:
    """Every class's share. A number is the positive class's; classes left out share the rest as in `base`."""
    stated = prior if isinstance(prior, Mapping) else {classes[-1]: prior}
    priors = np.full(len(classes), np.nan)
    for label, share in stated.items():
        index = class_index(label, classes, at=at + pointer(label))
        if not np.isnan(priors[index]):
            raise InvalidInput("invalid_prior", f"The prior names one class twice: {quote_all(stated)}.", at=at)
        priors[index] = share
    rest, total = np.isnan(priors), float(np.nansum(priors))
    if (total >= 1 if rest.any() else abs(total - 1) > 1e-6) or not stated:
        raise InvalidInput(
            "invalid_prior",
            f"The shares of {quote_all(stated) or 'no class'} add up to {total:g}. "
            f"Those of all classes ({quote_all(classes)}) must add up to 1.",
            at=at,
        )
    priors[rest] = (1 - total) * base[rest] / base[rest].sum()
    return priors


def log_shift(training_priors: Floats, priors: Floats) -> Floats:
    """What to add to each class's logit. It assumes that each class still looks the same."""
    return np.log(priors) - np.log(training_priors)


def shifted(probabilities: Floats, training_priors: Floats, priors: Floats) -> Floats:
    """(..., classes) probabilities under `training_priors` -> the same under `priors`."""
    return softmax(logits_from(probabilities) + log_shift(training_priors, priors))


def weights_under(priors: Floats, labels: Ints, weights: Floats) -> Floats:
    """Row weights that add up to 1 and give each class its share in `priors`."""
    scaled = weights * priors[labels] / class_shares(labels, weights, len(priors))[labels]
    return np.asarray(scaled / scaled.sum())
