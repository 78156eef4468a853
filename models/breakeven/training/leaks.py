"""Finds a feature that gives the target away, as one does that is filled in after the outcome is known."""

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.errors import quote
from breakeven.evaluation.metrics import Ranking
from breakeven.model.form import Feature
from breakeven.training.axes import Axis, present
from breakeven.training.sample import TrainingSample

_SUSPECT_AUC = 0.98
_SUSPECT_PRECISION, _SUSPECT_RECALL = 0.98, 0.5
_PARTS = 5


def leak_warnings(sample: TrainingSample) -> list[str]:
    """Each feature alone predicts rows that it has not seen: nearly all of them, or half the positives for sure."""
    own = sample.thinned()
    is_positive, parts = sample.codes[own] == sample.classes - 1, sample.groups[own] % _PARTS
    weights = (np.bincount(sample.codes) / np.bincount(sample.codes[own]))[sample.codes[own]]
    warnings = []
    for place, feature in enumerate(sample.features):
        cells = _cells(feature, sample.rows[own, place], is_positive)
        ranking = Ranking.of(_held_out_rates(cells, is_positive, parts), is_positive, weights)
        sure = ranking.recall[ranking.precision >= _SUSPECT_PRECISION].max()
        if ranking.auc() >= _SUSPECT_AUC or sure >= _SUSPECT_RECALL:
            how = f"has an AUC of {ranking.auc():.3f}"
            how += (
                f", and picks out {sure:.0%} of the positives almost without a mistake"
                if sure >= _SUSPECT_RECALL
                else ""
            )
            warnings.append(
                f"POSSIBLE LEAK: the column {quote(feature.name)} gives the target away. Alone it {how}. "
                "If it is not known at the moment of deciding, these metrics are false and the model will fail in use: "
                f'train again with "ignore": [{quote(feature.name)}].'
            )
    return warnings


def _cells(feature: Feature, x: Floats, is_positive: Flags) -> Ints:
    axis = Axis(0, len(feature.categories))
    if feature.type != "category":
        # Quantiles of each class, so that a rare one has cells of its own.
        sides = [own for side in (is_positive, ~is_positive) if len(own := present(x[side]))]
        cuts = [np.quantile(own, np.linspace(0, 1, 2 + min(20, len(own) // 10)), method="nearest") for own in sides]
        knots = np.unique(np.concatenate([*cuts, [0.0]]))
        axis = Axis(0, len(knots), knots)
    return axis.locate(x[:, None])[0]


def _held_out_rates(cells: Ints, is_positive: Flags, parts: Ints) -> Floats:
    def in_other_parts(counted: Floats) -> Floats:
        own = cells * _PARTS + parts
        return np.asarray(np.bincount(cells, counted)[cells] - np.bincount(own, counted)[own])

    return np.asarray(
        (in_other_parts(is_positive.astype(np.float64)) + is_positive.mean())
        / (in_other_parts(np.ones(len(cells))) + 1)
    )
