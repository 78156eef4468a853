"""Calibrates scores that were made elsewhere, and keeps their ranking."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from msgspec.structs import replace
from scipy.special import logit

from breakeven._base.arrays import Flags, Floats
from breakeven.errors import InvalidInput, quote, quote_all
from breakeven.evaluation.metrics import Ranking
from breakeven.model.form import Layer, Model, Network, Transform
from breakeven.model.scorer import Scorer
from breakeven.training.axes import Axis, normal_scores, number_axis, present, transformed
from breakeven.training.fit_result import FitResult
from breakeven.training.sample import TrainingSample
from breakeven.training.stack import fit_weights

_MIN_SLOPE = 1e-3
_BENDS = (-np.inf, 0.0, 1.0, 2.0, np.inf)  # in normal scores
_DOUBLINGS = 40
_MISSING_PRIOR_ROWS = 20


@dataclass(frozen=True)
class _Scores:
    values: Floats
    is_positive: Flags
    weights: Floats

    def __getitem__(self, rows: Flags) -> "_Scores":
        return _Scores(self.values[rows], self.is_positive[rows], self.weights[rows])

    def has_both_classes(self) -> bool:
        return bool(self.is_positive.any() and not self.is_positive.all())

    def auc(self) -> float:
        return Ranking.of(self.values, self.is_positive, self.weights).auc()


def calibrate_model(model: Model, sample: TrainingSample) -> FitResult:
    """Platt scaling of the model's log-odds, folded into its stack."""
    _require_two_classes(sample, at="/target")
    scorer = Scorer(model)
    scores = _Scores(scorer.logits(sample.rows)[:, 1], sample.codes == 1, sample.weights)
    if (auc := scores.auc()) < 0.5:
        raise InvalidInput(
            "backward_scores",
            f"The model ranks {quote(sample.labels.classes[1])} below the other class (AUC {auc:.2f}). "
            "Name as positive the class that it was trained to find, and check that the columns are its own.",
            at="/positive",
        )
    slope, bias = _platt(scores)
    lines = [_platt(scores[fold.train]) for fold in sample.folds]
    return FitResult(
        model=replace(model, stack=Layer(slope * model.stack.weights, slope * model.stack.bias + bias)),
        reference=lambda rows: _two_logits(slope * scorer.logits(rows)[:, 1] + bias),
        held_out=[
            _two_logits(a * scores.values[fold.held] + b) for (a, b), fold in zip(lines, sample.folds, strict=True)
        ],
        calibrated_on=np.ones(len(sample.rows), np.bool_),
        warnings=_training_row_warnings(auc, slope),
    )


def calibrate_column(sample: TrainingSample) -> FitResult:
    """A strictly monotone curve of the sample's one feature."""
    _require_two_classes(sample, at="/score_column")
    name, raw = quote(sample.features[0].name), sample.rows[:, 0]
    scores = _Scores(raw, sample.codes == 1, sample.weights)
    if len(np.unique(present(raw))) < 2 or not scores[~np.isnan(raw)].has_both_classes():
        raise InvalidInput(
            "invalid_features",
            f"The score {name} is constant, or missing for a whole class. Name a column that scores every row.",
            at="/score_column",
        )
    transform: Transform = "logit" if np.nanmin(raw) >= 0 and np.nanmax(raw) <= 1 else "value"
    axis, profile = _curve(scores, transform)
    curves = [_curve(scores[fold.train], transform) for fold in sample.folds]
    identity = Layer(np.ones((1, 1)), np.zeros(1))
    falls = f"Low values of {name} go with {quote(sample.labels.classes[1])}, so the probability falls as it rises."
    return FitResult(
        model=Model(sample.features, (axis.column(profile),), (Network(np.zeros(1, np.int64), (identity,)),), identity),
        reference=lambda rows: _two_logits(axis.values(profile, rows)),
        held_out=[
            _two_logits(own.values(values, sample.rows[fold.held]))
            for (own, values), fold in zip(curves, sample.folds, strict=True)
        ],
        calibrated_on=np.ones(len(raw), np.bool_),
        warnings=[falls] if profile[0] > profile[-2] else [],
    )


def _require_two_classes(sample: TrainingSample, *, at: str) -> None:
    if sample.classes != 2:
        raise InvalidInput(
            "too_many_classes",
            f"One score can be calibrated for two classes, and the target has {quote_all(sample.labels.classes)}.",
            at=at,
        )


def _two_logits(log_odds: Floats) -> Floats:
    return np.column_stack([np.zeros(len(log_odds)), log_odds])


def _platt(scores: _Scores) -> tuple[float, float]:
    one = np.ones(1)
    slope, bias = fit_weights(
        scores.values[None],
        scores.is_positive,
        scores.weights,
        centre=one,
        precision=np.eye(1),
        floors=_MIN_SLOPE * one,
    )
    return float(slope[0]), bias


def _training_row_warnings(auc: float, slope: float) -> list[str]:
    """On its own training rows a model is right more often than it claims, so its log-odds need stretching."""
    if auc < 0.995 and (auc < 0.9 or slope < 1.5):
        return []
    return [
        f"These may be rows that the model was trained on: its AUC is {auc:.3f}, and its log-odds had to be "
        f"multiplied by {slope:.2f}. If so, it is now overconfident: calibrate it on rows that it never saw."
    ]


def _curve(scores: _Scores, transform: Transform) -> tuple[Axis, Floats]:
    """The score itself plus ramps in its rank, all with weights of one sign. A missing score has a rate of its own."""
    is_missing = np.isnan(scores.values)
    prior = np.average(scores.is_positive, weights=scores.weights)
    missing, known = scores[is_missing], scores[~is_missing]
    rate = (missing.weights @ missing.is_positive + _MISSING_PRIOR_ROWS * prior) / (
        missing.weights.sum() + _MISSING_PRIOR_ROWS
    )
    rows = known.values[:, None]
    axis = number_axis(0, rows, transform)
    if axis.knots is None or axis.size < 2 or not known.has_both_classes():
        return axis, np.append(np.full(axis.size, logit(prior)), logit(rate))
    sign = 1 if known.auc() >= 0.5 else -1
    knots, shapes = _shapes(axis.knots, present(transformed(known.values, transform)), sign)
    axis, first = Axis(0, len(knots), knots, transform), np.eye(len(shapes))[0]
    # Ramps are drawn towards each other, so that few positives give a plain line.
    ramps = np.diag(1 - first) - np.outer(1 - first, 1 - first) / (len(shapes) - 1)
    weights, bias = fit_weights(
        axis.values(shapes, rows),
        known.is_positive,
        known.weights,
        centre=first,
        precision=10 * ramps + 0.2 * np.eye(len(shapes)),
        floors=10 * _MIN_SLOPE * first,
    )
    return axis, np.append((weights @ shapes)[:-1] + bias, logit(rate))


def _shapes(knots: Floats, x: Floats, sign: int) -> tuple[Floats, Floats]:
    """Wider knots, and profiles on them that all rise (or, with `sign` -1, fall).

    The first is linear over the range seen, and goes on like a logarithm far beyond it.
    """
    beyond = np.append(0, x.std() * 2.0 ** np.arange(_DOUBLINGS))
    wide = np.unique(np.concatenate([knots[0] - beyond, knots, knots[-1] + beyond]))
    inside = wide.clip(knots[0], knots[-1])
    line = sign * ((inside - x.mean()) / x.std() + np.arcsinh((wide - inside) / x.std()))
    ranks = sign * normal_scores(inside, x)
    ramps = [ranks.clip(low, high) for low, high in pairwise(_BENDS)]
    return wide, np.pad([line, *ramps], ((0, 0), (0, 1)))
