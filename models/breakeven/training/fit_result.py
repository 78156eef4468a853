"""What a way of fitting hands back, and the check that its stored form scores as it does."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from breakeven._base.arrays import Flags, Floats
from breakeven.model.form import Model, Spline, Trees, Value
from breakeven.model.scorer import Scorer

_CHECKED_ROWS = 500
_TOLERANCE = 1e-9


@dataclass(frozen=True, kw_only=True)
class FitResult:
    """Logits are (rows, classes), before the sample's `class_shift`.

    `reference` gives the model's logits without the scorer, and `held_out` those of each fold's rows.
    `raw` and `uncorrected` are the same two before any correction, where there is a method of fitting.
    """

    model: Model
    reference: Callable[[Floats], Floats]
    held_out: list[Floats]
    calibrated_on: Flags
    raw: Callable[[Floats], Floats] | None = None
    uncorrected: list[Floats] | None = None
    warnings: list[str] = field(default_factory=list)


def check_stored_form(outcome: FitResult, rows: Floats) -> None:
    """Raises RuntimeError on a mismatch, which is a fault of this library and not of the data."""
    probes = _probes(outcome.model, rows)
    stored, expected = Scorer(outcome.model).logits(probes), outcome.reference(probes)
    if not np.allclose(stored, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
        raise RuntimeError(f"the stored model differs from the fitted one by {np.abs(stored - expected).max():g}")


def _probes(model: Model, rows: Floats) -> Floats:
    """Training rows, and the same with values that are missing, unseen, out of range or exactly on a break or split."""
    rng = np.random.default_rng(0)
    plain = rows[rng.integers(len(rows), size=_CHECKED_ROWS)]
    unusual = [[np.nan, -1.0] if each.type == "category" else [np.nan, -1e9, 1e11] for each in model.features]
    awkward = plain.copy()
    for place, (special, exact) in enumerate(zip(unusual, _boundaries(model), strict=True)):
        for values in (special, exact) if exact else (special,):
            chosen = rng.random(_CHECKED_ROWS) < 0.25
            awkward[chosen, place] = rng.choice(values, chosen.sum())
    return np.vstack([plain, awkward, np.full(rows.shape[1], np.nan)])


def _boundaries(model: Model) -> list[list[float]]:
    """For each feature, its values at which a curve bends or a tree splits."""
    found: list[list[float]] = [[] for _ in model.features]
    forests = [member for member in model.members if isinstance(member, Trees)]
    for index, column in enumerate(model.columns):
        if isinstance(column, Value | Spline) and column.transform == "value":
            cuts = np.concatenate([[], *(forest.low[forest.column == index] for forest in forests)])
            if isinstance(column, Spline):
                cuts = np.append(np.interp(cuts, column.coefficients[:, 0], column.breaks[:-1]), column.breaks)
            found[column.feature] += cuts[np.isfinite(cuts)].tolist()
    return found
