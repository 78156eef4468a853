"""Calibrates scores that were made elsewhere, by a model or in a column, and keeps their ranking."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import logit

from breakeven._base.arrays import Flags, Floats
from breakeven._base.logits import softmax
from breakeven.errors import InvalidInput, Notice, clip, quote, quote_all
from breakeven.evaluation.metrics import Ranking
from breakeven.model.coarsening import MIN_SHARED_ROWS
from breakeven.model.form import Layer, Model, Network, Transform
from breakeven.model.scorer import Scorer
from breakeven.training.base_learners.logistic_loss import fit_bounded_logistic
from breakeven.training.ensemble.class_order import with_classes_of
from breakeven.training.ensemble.fit_result import FitResult
from breakeven.training.ensemble.temperature import TemperatureScaling, fit_temperature
from breakeven.training.preprocessing.axes import Axis, apply_transform, build_number_axis, drop_missing, normal_scores
from breakeven.training.validation.sample import TrainingSample
from breakeven.training.validation.seen_scores import find_break_warnings, find_fit_warnings, state_assumption

# Slopes stay above 0, so that no two scores come out equal.
_MIN_PLATT_SLOPE = 1e-3
_MIN_SPLINE_SLOPE = 1e-2

# A probability of 0 or 1, as a forest gives, is taken as this far from it.
_MIN_STATED_PROBABILITY = 1e-3

# The spline may bend where the score's rank, as a normal score, has these values.
_BENDS = (-np.inf, 0.0, 1.0, 2.0, np.inf)
# Precisions of the normal prior on the spline's coefficients: of the differences between ramps, and of each one.
_RAMP_DIFFERENCE_PRECISION = 10
_COEFFICIENT_PRECISION = 0.2
# How many knots lie beyond each end of the scores seen, each twice as far out as the last.
_OUTER_KNOTS = 40
# The positive rate of rows with no score is drawn towards the prior, as if by this many rows.
_MISSING_PRIOR_ROWS = 20


@dataclass(frozen=True)
class _LabelledScores:
    """One score for each row, with the row's label and weight."""

    values: Floats
    is_positive: Flags
    weights: Floats

    def select(self, mask: Flags) -> "_LabelledScores":
        return _LabelledScores(self.values[mask], self.is_positive[mask], self.weights[mask])

    def has_both_classes(self) -> bool:
        return bool(self.is_positive.any() and not self.is_positive.all())

    def auc(self) -> float:
        return Ranking.from_scores(self.values, self.is_positive, self.weights).auc()


class _PlattScaling(NamedTuple):
    """A straight line from a model's log-odds to calibrated log-odds."""

    slope: float
    bias: float

    def logits(self, log_odds: Floats) -> Floats:
        return _two_class_logits(self.slope * log_odds + self.bias)


class _CalibrationSpline(NamedTuple):
    """A monotone linear spline from a score to calibrated log-odds."""

    axis: Axis
    profile: Floats

    def logits(self, rows: Floats) -> Floats:
        return _two_class_logits(self.axis.evaluate(self.profile, rows))

    def is_falling(self) -> bool:
        at_knots = self.profile[:-1]
        return bool(at_knots[0] > at_knots[-1])


def calibrate_model(model: Model, sample: TrainingSample, model_classes: Sequence[str] = ()) -> FitResult:
    """Fits a slope and biases to the model's logits, and folds them into its last layer.

    `model_classes` are the labels in the order of its logits, if that is stated.
    """
    reordered = with_classes_of(sample, model, model_classes)
    calibrate = _calibrate_two_classes if sample.n_classes == 2 else _calibrate_more_classes
    fit_result = calibrate(reordered.model, sample)
    fit_result.warnings.extend(reordered.warnings)
    return fit_result


def _calibrate_two_classes(model: Model, sample: TrainingSample) -> FitResult:
    """Platt scaling."""
    scorer = Scorer(model)

    def log_odds(rows: Floats) -> Floats:
        return scorer.logits(rows)[:, 1]

    scores = _LabelledScores(log_odds(sample.rows), sample.codes == 1, sample.weights)
    auc = scores.auc()
    if auc < 0.5:
        positive = sample.labels.classes[1]
        raise InvalidInput(
            "backward_scores",
            f"The model ranks {quote(positive)} below the other class (AUC {auc:.2f}).",
            remedy="Check that the columns are its own. If it was trained to find the other class, name that as "
            "positive, or list the labels in the model's order with ?classes=, that one last.",
            parts={"positive": clip(positive), "auc": round(float(auc), 2)},
            at="/positive",
        )

    platt = _fit_platt(scores)
    scaled_stack = Layer(platt.slope * model.stack.weights, platt.slope * model.stack.bias + platt.bias)
    return FitResult(
        model=replace(model, stack=scaled_stack),
        reference_logits=lambda rows: platt.logits(log_odds(rows)),
        out_of_fold_logits=[
            _fit_platt(scores.select(fold.is_training)).logits(scores.values[fold.is_held_out]) for fold in sample.folds
        ],
        calibrated_on=np.ones(len(sample.rows), np.bool_),
        warnings=find_fit_warnings(auc, platt.slope),
    )


def _calibrate_more_classes(model: Model, sample: TrainingSample) -> FitResult:
    """Temperature scaling, with a bias for each class."""
    scorer = Scorer(model)
    logits = scorer.logits(sample.rows)

    def fit_on(mask: Flags) -> TemperatureScaling:
        return fit_temperature(logits[mask], sample.codes[mask], sample.weights[mask], min_slope=_MIN_PLATT_SLOPE)

    all_rows = np.ones(len(sample.rows), np.bool_)
    scaling = fit_on(all_rows)
    aucs = [
        _LabelledScores(probabilities, sample.codes == code, sample.weights).auc()
        for code, probabilities in enumerate(softmax(logits).T)
    ]
    scaled_stack = Layer(scaling.slope * model.stack.weights, scaling.slope * model.stack.bias + scaling.bias[1:])
    return FitResult(
        model=replace(model, stack=scaled_stack),
        reference_logits=lambda rows: scaling.logits(scorer.logits(rows)),
        out_of_fold_logits=[fit_on(fold.is_training).logits(logits[fold.is_held_out]) for fold in sample.folds],
        calibrated_on=all_rows,
        warnings=find_fit_warnings(float(np.mean(aucs)), scaling.slope),
    )


def calibrate_column(sample: TrainingSample) -> FitResult:
    """Fits a strictly monotone spline of the sample's one feature, which is a score, and makes a model of it."""
    _require_two_classes(sample)
    name = sample.features[0].name
    values = sample.rows[:, 0]
    scores = _LabelledScores(values, sample.codes == 1, sample.weights)
    if len(np.unique(drop_missing(values))) < 2 or not scores.select(~np.isnan(values)).has_both_classes():
        raise InvalidInput(
            "invalid_features",
            f"The score {quote(name)} is constant, or missing for a whole class.",
            remedy="Name a column that scores every row.",
            parts={"column": clip(name)},
            at="/score_column",
        )

    is_probability = bool(np.nanmin(values) >= 0 and np.nanmax(values) <= 1)
    transform: Transform = "logit" if is_probability else "value"
    direction = sample.features[0].monotone
    spline = _fit_spline(scores, transform, direction)
    held_out = [
        _fit_spline(scores.select(fold.is_training), transform, direction).logits(sample.rows[fold.is_held_out])
        for fold in sample.folds
    ]
    warnings = []
    if spline.is_falling() and not direction:
        positive = sample.labels.classes[1]
        warnings.append(
            Notice(
                "reversed_scores",
                f"Low values of {quote(name)} go with {quote(positive)}, so the probability falls as it rises.",
                parts={"column": name, "positive": clip(positive)},
            )
        )

    # The spline is the model's only column, and the base learner and the stack pass it on unchanged.
    identity = Layer(np.ones((1, 1)), np.zeros(1))
    pass_through = Network(np.zeros(1, np.int64), (identity,))
    return FitResult(
        model=Model(sample.features, (spline.axis.to_column(spline.profile),), (pass_through,), identity),
        reference_logits=spline.logits,
        out_of_fold_logits=held_out,
        calibrated_on=np.ones(len(values), np.bool_),
        warnings=warnings + _find_seen_score_warnings(scores, sample, is_probability=is_probability),
    )


def _require_two_classes(sample: TrainingSample) -> None:
    if sample.n_classes != 2:
        raise InvalidInput(
            "too_many_classes",
            f"One score can be calibrated for two classes, and the target has {quote_all(sample.labels.classes)}.",
            parts={"count": sample.n_classes, "limit": 2},
            at="/score_column",
        )


def _two_class_logits(log_odds: Floats) -> Floats:
    return np.column_stack([np.zeros(len(log_odds)), log_odds])


def _fit_platt(scores: _LabelledScores) -> _PlattScaling:
    """Fits the line, with its slope drawn towards 1."""
    slopes, bias = fit_bounded_logistic(
        scores.values[None],
        scores.is_positive,
        scores.weights,
        centre=np.ones(1),
        precision=np.eye(1),
        floors=np.array([_MIN_PLATT_SLOPE]),
    )
    return _PlattScaling(float(slopes[0]), bias)


def _find_seen_score_warnings(scores: _LabelledScores, sample: TrainingSample, *, is_probability: bool) -> list[Notice]:
    """Warns of signs that a column's scores are in-sample, and always says that the figures assume they are not."""
    has_score = ~np.isnan(scores.values)
    known = scores.select(has_score)
    sign = 1 if known.auc() >= 0.5 else -1
    slope = None
    if is_probability:
        log_odds = sign * logit(known.values.clip(_MIN_STATED_PROBABILITY, 1 - _MIN_STATED_PROBABILITY))
        slope = _fit_platt(_LabelledScores(log_odds, known.is_positive, known.weights)).slope
    times = None if sample.times is None else sample.times[has_score]
    signs = find_break_warnings(sign * known.values, known.is_positive, times)
    return [
        *(signs or find_fit_warnings(max(known.auc(), 1 - known.auc()), slope)),
        state_assumption(sample.features[0].name),
    ]


def _fit_spline(scores: _LabelledScores, transform: Transform, direction: int) -> _CalibrationSpline:
    """Fits the log-odds as a line in the score plus ramps in its rank, all with coefficients of one sign.

    That sign is `direction`, or if it is 0, the one that the rows show. A missing score has a rate of its own.
    """
    prior = np.average(scores.is_positive, weights=scores.weights)
    is_missing = np.isnan(scores.values)
    missing_logit = logit(_shrunk_rate(scores.select(is_missing), prior))
    known = scores.select(~is_missing)
    rows = known.values[:, None]
    axis = build_number_axis(0, rows, transform)
    known_values = drop_missing(apply_transform(known.values, transform))
    if axis.knots is None or len(np.unique(known_values)) < 2 or not known.has_both_classes():
        return _CalibrationSpline(axis, np.append(np.full(axis.size, logit(prior)), missing_logit))

    sign = direction or (1 if known.auc() >= 0.5 else -1)
    knots, basis = _monotone_basis(axis.knots, known_values, sign)
    axis = Axis(0, len(knots), knots, transform)
    # Two vectors of 0 and 1 over the basis, which is the line and then the ramps.
    line = np.eye(len(basis))[0]
    ramps = 1 - line
    # The ramps are drawn towards each other, so that few positives give a plain line.
    ramp_differences = np.diag(ramps) - np.outer(ramps, ramps) / (len(basis) - 1)
    coefficients, bias = fit_bounded_logistic(
        axis.evaluate(basis, rows),
        known.is_positive,
        known.weights,
        centre=line,
        precision=_RAMP_DIFFERENCE_PRECISION * ramp_differences + _COEFFICIENT_PRECISION * np.eye(len(basis)),
        floors=_MIN_SPLINE_SLOPE * line,
    )
    # The running maximum undoes rounding, by which two near knots could swap their order.
    at_knots = sign * np.maximum.accumulate(sign * (coefficients @ basis)[:-1]) + bias
    return _CalibrationSpline(axis, np.append(at_knots, missing_logit))


def _shrunk_rate(scores: _LabelledScores, prior: float) -> float:
    """Returns these rows' positive rate, drawn towards the prior. That of a few would give their labels away."""
    if len(scores.values) < MIN_SHARED_ROWS:
        return float(prior)
    positive_weight = scores.weights @ scores.is_positive
    return float((positive_weight + _MISSING_PRIOR_ROWS * prior) / (scores.weights.sum() + _MISSING_PRIOR_ROWS))


def _monotone_basis(knots: Floats, scores: Floats, sign: int) -> tuple[Floats, Floats]:
    """Returns wider knots, and profiles on them that all rise (or, with `sign` -1, fall).

    The first profile is linear over the range seen, and goes on like a logarithm far beyond it. The others are ramps.
    """
    spread = scores.std()
    distances = np.append(0, spread * 2.0 ** np.arange(_OUTER_KNOTS))
    wide_knots = np.unique(np.concatenate([knots[0] - distances, knots, knots[-1] + distances]))
    clipped_knots = wide_knots.clip(knots[0], knots[-1])
    line = sign * ((clipped_knots - scores.mean()) / spread + np.arcsinh((wide_knots - clipped_knots) / spread))
    ranks = sign * normal_scores(clipped_knots, scores)
    ramps = [ranks.clip(low, high) for low, high in pairwise(_BENDS)]
    profiles = np.pad([line, *ramps], ((0, 0), (0, 1)))  # with a 0 for a missing score
    return wide_knots, profiles
