"""What a fit hands back, and the check that the model's stored form scores as the fitted one does."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from breakeven._base.arrays import Flags, Floats
from breakeven._base.logits import softmax
from breakeven.errors import Notice
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.model.form import Model, Spline, Trees, ValueColumn
from breakeven.model.scorer import Scorer
from breakeven.training.ensemble.fold_scale import SeenLogits, stretch_to_final_scale
from breakeven.training.validation.folds import held_out_mask, number_periods
from breakeven.training.validation.sample import TrainingSample

_TOLERANCE = 1e-9
_PROBE_ROWS = 500
# The chance that a probe's value is swapped for one from a list of awkward values.
_SWAP_CHANCE = 0.25
_MISSING_OR_UNSEEN = [np.nan, -1.0]
_MISSING_OR_OUT_OF_RANGE = [np.nan, -1e9, 1e11]


@dataclass(frozen=True, kw_only=True)
class FitResult:
    """A fitted model with its out-of-fold logits. All logits are (rows, classes), before the sample's `class_shift`."""

    model: Model
    # Computes the model's logits from feature rows with the fitted objects, and not with the scorer.
    reference_logits: Callable[[Floats], Floats]
    # The logits of each fold's held-out rows.
    out_of_fold_logits: list[Floats]
    # Marks the rows of the sample whose class shares the model is calibrated to.
    calibrated_on: Flags
    # The same as `reference_logits` and `out_of_fold_logits`, before a strategy's bias is corrected. None for a
    # calibrated score.
    uncorrected_logits: Callable[[Floats], Floats] | None = None
    uncorrected_out_of_fold_logits: list[Floats] | None = None
    # The logits of all held-out rows under the final stack, in the order of the rows. None for a calibrated score.
    stacked_logits: Floats | None = None
    # Only where the folds run forward, and the model has a rate for each value of some feature.
    seen_logits: SeenLogits | None = None
    warnings: list[Notice] = field(default_factory=list)


def check_stored_form(fit_result: FitResult, rows: Floats) -> None:
    """Checks that the scorer gives the fitted model's logits, on training rows and on awkward variants of them.

    A mismatch raises RuntimeError, since it is a fault of this library and not of the data.
    """
    probes = _draw_probe_rows(fit_result.model, rows)
    stored = Scorer(fit_result.model).logits(probes)
    expected = fit_result.reference_logits(probes)
    if not np.allclose(stored, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
        raise RuntimeError(f"the stored model differs from the fitted one by {np.abs(stored - expected).max():g}")


def _draw_probe_rows(model: Model, rows: Floats) -> Floats:
    """Draws training rows, and copies with values that are missing, unseen, out of range or exactly on a boundary."""
    rng = np.random.default_rng(0)
    plain = rows[rng.integers(len(rows), size=_PROBE_ROWS)]
    awkward = plain.copy()

    def swap_in(feature_index: int, values: list[float]) -> None:
        is_swapped = rng.random(_PROBE_ROWS) < _SWAP_CHANCE
        awkward[is_swapped, feature_index] = rng.choice(values, is_swapped.sum())

    boundaries = find_boundaries(model)
    for index, feature in enumerate(model.features):
        swap_in(index, _MISSING_OR_UNSEEN if feature.type == "category" else _MISSING_OR_OUT_OF_RANGE)
        if boundaries[index]:
            swap_in(index, boundaries[index])
    all_missing = np.full(rows.shape[1], np.nan)
    return np.vstack([plain, awkward, all_missing])


def find_boundaries(model: Model) -> list[list[float]]:
    """Lists, for each feature, the values at which a spline bends or a tree splits."""
    boundaries: list[list[float]] = [[] for _ in model.features]
    forests = [learner for learner in model.members if isinstance(learner, Trees)]
    for index, column in enumerate(model.columns):
        if not isinstance(column, ValueColumn | Spline) or column.transform != "value":
            continue
        if column.feature >= len(model.features):
            continue  # a gap, which no probe can set
        cuts = np.empty(0)
        for forest in forests:
            cuts = np.append(cuts, forest.low[forest.column == index])
        if isinstance(column, Spline):
            # Trees split on the spline's output, so their cuts are mapped back to the feature's own scale.
            values_at_breaks = column.coefficients[:, 0]
            cuts = np.interp(cuts, values_at_breaks, column.breaks[:-1])
            cuts = np.append(cuts, column.breaks)
        boundaries[column.feature] += cuts[np.isfinite(cuts)].tolist()
    return boundaries


def apply_class_shift(fit_result: FitResult, sample: TrainingSample) -> Model:
    """Returns the fitted model with the sample's `class_shift` and `level_shift` added to its logits."""
    stack = fit_result.model.stack
    # The stack gives each later class's log-odds against the first, whose own shift is 0.
    shifted_stack = replace(stack, bias=stack.bias + (sample.class_shift + sample.level_shift)[1:])
    return replace(fit_result.model, stack=shifted_stack)


def in_row_order(values_by_fold: list[Floats], sample: TrainingSample) -> Floats:
    """Joins the values of each fold's held-out rows into one array, in the order of the sample's rows."""
    row_indices = np.concatenate([np.flatnonzero(fold.is_held_out) for fold in sample.folds])
    return np.concatenate(values_by_fold)[np.argsort(row_indices)]


def collect_out_of_fold(fit_result: FitResult, sample: TrainingSample) -> OutOfFoldPredictions:
    """Collects the out-of-fold probabilities of every row that some fold holds out."""
    labels = sample.labels
    is_held_out = held_out_mask(sample.folds)
    logits_by_fold = stretch_to_final_scale(
        fit_result.out_of_fold_logits, fit_result.reference_logits, sample, fit_result.seen_logits
    )
    logits = in_row_order(logits_by_fold, sample) + sample.class_shift + sample.level_shift
    return OutOfFoldPredictions(
        rows=labels.rows[is_held_out],
        labels=labels.codes[is_held_out],
        probabilities=softmax(logits),
        weights=labels.weights[is_held_out],
        folds=np.argmax([fold.is_held_out[is_held_out] for fold in sample.folds], axis=0),
        groups=np.unique(sample.entities[is_held_out], return_inverse=True)[1],
        periods=None if sample.times is None else number_periods(sample.times[is_held_out]),
    )
