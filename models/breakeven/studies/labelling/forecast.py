"""Measured costs, carried on to more rows than there are: a floor, plus `a / rows ** power` for each class."""

import numpy as np
from scipy.optimize import nnls

from breakeven._base.arrays import Floats

_POWERS = np.array([0.5, 1.0])  # while there is structure left to find; once only its sizes are in doubt
_PARTS = 100


class Forecast:
    def __init__(self, counts: Floats, costs: Floats, rng: np.random.Generator) -> None:
        """`counts` is (trials, classes), and `costs` (trials, 1 + draws). Small trials are noisier, and count for less.

        The draws hold the luck of the held-out rows. That of the training rows is added from the residuals.
        Each draw takes the power that fits it best.
        """
        weights = 1 / np.sqrt((1 / counts).sum(axis=1))

        def centred(values: Floats) -> Floats:
            return np.asarray(weights[:, None] * (values - np.average(values, axis=0, weights=weights**2)))

        def fit(own: Floats) -> tuple[int, Floats]:
            fits = [nnls(each, own) for each in terms]
            best = int(np.argmin([misfit for _, misfit in fits]))
            return best, fits[best][0]

        terms, costs = [centred(counts**-power) for power in _POWERS], centred(costs)
        place, slopes = fit(costs[:, 0])
        costs[:, 1:] += (costs[:, 0] - terms[place] @ slopes)[:, None] * rng.choice([-1, 1], costs[:, 1:].shape)
        places, self._slopes = map(np.array, zip(*map(fit, costs.T), strict=True))
        self._powers = _POWERS[places, None]

    def gain(self, have: Floats, more: Floats) -> Floats:
        """The fall in cost per record: its mean over the draws, and then in each."""
        gains = (self._slopes * (have**-self._powers - (have + more) ** -self._powers)).sum(axis=1)[1:]
        return np.append(gains.mean(), gains)

    def best_purchase(self, have: Floats, prices: Floats, budget: float) -> Floats:
        """The rows of each class that gain most. The budget goes in small parts, each where it then gains most."""
        more, parts = np.zeros(len(have)), np.diag(budget / _PARTS / prices)
        for _ in range(_PARTS):
            # Where no class gains, the scarcest is the best guess.
            more += max(parts, key=lambda part: (self.gain(have + more, part)[0], -have[part.argmax()]))
        return more
