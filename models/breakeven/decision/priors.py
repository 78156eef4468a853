"""Corrects for the gap between the training prior and the deployment prior (Elkan 2001; Saerens et al. 2002)."""

from collections.abc import Mapping, Sequence

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.logits import logits_from_probabilities, softmax
from breakeven.errors import InvalidInput, clip_all, pointer, quote_all
from breakeven.model.fitted import class_shares
from breakeven.tables.labels import class_index

Prior = float | Mapping[str, float]  # the positive class's share, or shares by label

_SUM_TOLERANCE = 1e-6


def class_priors(prior: Prior, classes: Sequence[str], base: Floats, *, at: str = "/prior") -> Floats:
    """Every class's share under a prior. Classes that it leaves out share the rest in the proportions of `base`."""
    share_by_label = prior if isinstance(prior, Mapping) else {classes[-1]: prior}
    priors = np.full(len(classes), np.nan)
    for label, share in share_by_label.items():
        index = class_index(label, classes, at=at + pointer(label))
        if not np.isnan(priors[index]):
            raise InvalidInput(
                "invalid_prior",
                f"The prior names one class twice: {quote_all(share_by_label)}.",
                parts={"labels": clip_all(share_by_label)},
                at=at,
            )
        priors[index] = share

    is_left_out = np.isnan(priors)
    total = float(np.nansum(priors))
    is_wrong_total = total >= 1 if is_left_out.any() else abs(total - 1) > _SUM_TOLERANCE
    if is_wrong_total or not share_by_label:
        named_classes = quote_all(share_by_label) if share_by_label else "no class"
        raise InvalidInput(
            "invalid_prior",
            f"The shares of {named_classes} add up to {total:g}.",
            remedy=f"Those of all classes ({quote_all(classes)}) must add up to 1.",
            parts={"labels": clip_all(share_by_label), "total": total, "classes": clip_all(classes)},
            at=at,
        )
    priors[is_left_out] = (1 - total) * base[is_left_out] / base[is_left_out].sum()
    return priors


def logit_shift(training_priors: Floats, priors: Floats) -> Floats:
    """What to add to each class's logit to move it to `priors`. It assumes that each class still looks the same."""
    return np.log(priors) - np.log(training_priors)


def shift_probabilities(probabilities: Floats, training_priors: Floats, priors: Floats) -> Floats:
    """Moves probabilities (..., classes) that hold under `training_priors` to what they are under `priors`."""
    return softmax(logits_from_probabilities(probabilities) + logit_shift(training_priors, priors))


def reweight_to_priors(priors: Floats, labels: Ints, weights: Floats) -> Floats:
    """Row weights that add up to 1 and give each class its share in `priors`."""
    scaled = weights * priors[labels] / class_shares(labels, weights, len(priors))[labels]
    return np.asarray(scaled / scaled.sum())
