"""A mean cost and its 95% interval, from strata of decisions of which some or all have an outcome.

Most of the cost of a rare class comes from a few decisions. A sample that lacks them has both a low mean and a low
variance, so the usual interval is too narrow just where it is wrong. Each stratum gets a score interval instead, whose
variance is that at the bound. For one fixed cost of one rare event, that is Wilson's interval. The strata's margins
are added in quadrature (Zou and Donner 2008).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from breakeven.decision_log.totals import Totals

_Z_95 = 1.959964  # the half-width of a 95% normal interval, in standard errors
# The model's probabilities bring in the dear cases that a sample lacks, but they may be wrong, so they get this weight.
_MODEL_WEIGHT = 0.25


@dataclass(frozen=True, kw_only=True)
class Stratum:
    """`population` decisions, and the sums of the costs of a random sample of them.

    `expected` are the totals of decisions of this kind, with or without an outcome, which say what the model expects.
    """

    population: float
    sample_size: float
    sum_of_costs: float
    sum_of_squares: float
    expected: Totals[float]

    @property
    def mean(self) -> float:
        return self.sum_of_costs / self.sample_size

    def squared_margins(self, design_effect: float) -> tuple[float, float]:
        """The squares of how far the population's total cost may be below, and above, its estimate."""
        expected = self.expected
        expected_mean = expected.expected_cost / expected.decisions
        # The variance has two parts: between records, which is known for all, and from the luck of their outcomes.
        between_records = max(expected.expected_cost_squared / expected.decisions - expected_mean**2, 0)
        observed = max(self.sum_of_squares / self.sample_size - self.mean**2 - between_records, 0)
        # How the second part grows with the mean, if the rare outcomes become more common.
        slope = 2 * expected.signed_variance / expected.absolute_deviation if expected.absolute_deviation > 0 else 0.0
        modelled = max(expected.variance / expected.decisions + slope * (self.mean - expected_mean), 0)
        from_outcomes = (1 - _MODEL_WEIGHT) * observed + _MODEL_WEIGHT * modelled

        # A bound is at the distance d from the mean for which d² = scale * (from_outcomes + slope * d).
        scale = _Z_95**2 * design_effect / self.sample_size
        centre = scale * slope / 2
        half_width = math.sqrt(centre**2 + scale * from_outcomes)
        below = (half_width - centre) ** 2 + scale * between_records
        above = (half_width + centre) ** 2 + scale * between_records
        return self.population**2 * below, self.population**2 * above


@dataclass(frozen=True, kw_only=True)
class CostEstimate:
    """An estimate of a total cost. The total is NaN if it is not identified, and then so is that of any sum.

    `weighting_variance` is what a weight adds that was not scaled to the number of decisions. `missing_below` and
    `missing_above` are how far the total would move if the few missing outcomes were all the cheapest, or the dearest.
    """

    total: float = 0.0
    strata: tuple[Stratum, ...] = ()
    weighting_variance: float = 0.0
    missing_below: float = 0.0
    missing_above: float = 0.0

    @classmethod
    def of(cls, strata: Sequence[Stratum]) -> "CostEstimate":
        """The expansion estimator. A stratum with no sample counts for nothing."""
        sampled = tuple(stratum for stratum in strata if stratum.sample_size > 0)
        return cls(total=sum(stratum.population * stratum.mean for stratum in sampled), strata=sampled)

    def __add__(self, other: "CostEstimate") -> "CostEstimate":
        return CostEstimate(
            total=self.total + other.total,
            strata=self.strata + other.strata,
            weighting_variance=self.weighting_variance + other.weighting_variance,
            missing_below=self.missing_below + other.missing_below,
            missing_above=self.missing_above + other.missing_above,
        )

    def mean(self, decisions: float) -> float | None:
        """The cost per decision."""
        if math.isnan(self.total):
            return None
        return self.total / decisions

    def interval_of_mean(self, decisions: float, *, lowest: float, design_effect: float) -> tuple[float, float] | None:
        """The 95% interval of the cost per decision of traffic like this. It goes no lower than `lowest`.

        `design_effect` decisions tell as much as one independent decision.
        """
        if math.isnan(self.total):
            return None
        mean = self.total / decisions
        between_strata = sum(stratum.population * (stratum.mean - mean) ** 2 for stratum in self.strata)
        symmetric = _Z_95**2 * (design_effect * between_strata + self.weighting_variance)
        margins = [stratum.squared_margins(design_effect) for stratum in self.strata]
        below = math.sqrt(symmetric + sum(below for below, _ in margins)) + self.missing_below
        above = math.sqrt(symmetric + sum(above for _, above in margins)) + self.missing_above
        return max(mean - below / decisions, lowest), mean + above / decisions
