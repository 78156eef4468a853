"""Extrapolates measured costs to more rows than there are, as a floor plus `slope / rows ** power` for each class."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from breakeven._base.arrays import Floats

# The cost falls by the first power while there is structure left to find, and by the second once only sizes are unsure.
_POWERS = (0.5, 1.0)
_BUDGET_STEPS = 100


class _PowerLaw(NamedTuple):
    """A fit to one series of costs, with a slope for each class."""

    power: float
    slopes: Floats
    residuals: Floats


class Forecast:
    """A power law for the measured costs and for each bootstrap draw of them. Each takes the power that fits it best.

    `counts` is (trials, classes), and `costs` is (trials, 1 + draws). The draws hold the luck of the held-out rows.
    That of the training rows is added from the residuals, with random signs (a wild bootstrap).
    """

    def __init__(self, counts: Floats, costs: Floats, rng: np.random.Generator) -> None:
        # Small trials are noisier, and count for less.
        weights = 1 / np.sqrt((1 / counts).sum(axis=1))
        designs = [_centre_and_weight(counts**-power, weights) for power in _POWERS]
        targets = _centre_and_weight(costs, weights)
        residuals = _fit_power_law(designs, targets[:, 0]).residuals
        targets[:, 1:] += residuals[:, None] * rng.choice([-1, 1], targets[:, 1:].shape)
        laws = [_fit_power_law(designs, target) for target in targets.T]
        self._slopes = np.array([law.slopes for law in laws])
        self._powers = np.array([law.power for law in laws])[:, None]

    def gain(self, current_counts: Floats, added_counts: Floats) -> Floats:
        """The fall in cost per record from adding rows: its mean over the draws, and then its value in each."""
        falls = current_counts**-self._powers - (current_counts + added_counts) ** -self._powers
        gain_by_draw = (self._slopes * falls).sum(axis=1)[1:]
        return np.append(gain_by_draw.mean(), gain_by_draw)

    def best_purchase(self, current_counts: Floats, prices: Floats, budget: float) -> Floats:
        """The rows of each class to add. The budget is spent in small steps, each where it then gains most."""
        added_counts = np.zeros(len(current_counts))
        step_by_class = np.diag(budget / _BUDGET_STEPS / prices)

        def merit(label: int) -> tuple[float, float]:
            mean_gain = self.gain(current_counts + added_counts, step_by_class[label])[0]
            # Where no class gains, the scarcest is the best guess.
            return mean_gain, -current_counts[label]

        for _ in range(_BUDGET_STEPS):
            added_counts += step_by_class[max(range(len(current_counts)), key=merit)]
        return added_counts


def _centre_and_weight(values: Floats, weights: Floats) -> Floats:
    """Prepares columns for weighted least squares. Centring them takes the floor out of the fit."""
    return np.asarray(weights[:, None] * (values - np.average(values, axis=0, weights=weights**2)))


def _fit_power_law(designs: list[Floats], target: Floats) -> _PowerLaw:
    """Fits non-negative slopes with each power's design matrix, and keeps the closer fit."""
    fits = [nnls(design, target) for design in designs]
    best = int(np.argmin([residual_norm for _, residual_norm in fits]))
    slopes, _ = fits[best]
    return _PowerLaw(_POWERS[best], slopes, target - designs[best] @ slopes)
