"""The rate that labelled rows really have, and how it stands to the prior that a policy assumes."""

import math

from breakeven.errors import Notice, quote
from breakeven.evaluation.clusters import Z_95, Clusters
from breakeven.evaluation.estimates import Estimate, estimate_shares
from breakeven.evaluation.sample import Sample

_Z_99 = 2.575829  # the standard normal's quantile at 0.995


def estimate_observed_prior(sample: Sample) -> Estimate:
    """The positive class's share of the rows, by their own weights."""
    clusters = Clusters(sample.groups, sample.periods)
    return estimate_shares(sample.is_positive.astype(int), sample.weights, 2, clusters)[1]


def describe_weighting(observed: float, costed: float, positive: str) -> str:
    """A sentence that gives the rows' own rate, and says what rate they were costed at."""
    how = "they were costed as they are"
    if not math.isclose(observed, costed, rel_tol=1e-6):
        how = f"they were weighted to the prior of {_percent(costed)}"
    return f"{_percent(observed)} of the rows are {quote(positive)}, and {how}."


def find_prior_gap_warnings(
    observed: Estimate, assumed: float, positive: str, *, assumed_from_rows: int | None, is_reweighted: bool
) -> list[Notice]:
    """Warns if the observed rate is further from the assumed prior than chance would put it, one time in a hundred.

    A prior that nobody stated is itself the rate of some rows, `assumed_from_rows` of them, and has their error too.
    """
    reach = observed.high - observed.value if assumed > observed.value else observed.value - observed.low
    assumed_error = 0.0 if assumed_from_rows is None else math.sqrt(assumed * (1 - assumed) / assumed_from_rows)
    if abs(observed.value - assumed) <= _Z_99 * math.hypot(reach / Z_95, assumed_error):
        return []
    cause = (
        f"The observed rate of {quote(positive)} in these rows is {_percent(observed.value)}, which differs from the "
        f"prior of {_percent(assumed)} by more than chance."
    )
    if is_reweighted:
        cause += " They were weighted to the prior, so the figures are not what happened on them."
        remedy = 'Unless they are a thinned sample, cost them as they are with "prior": "observed".'
    else:
        cause += " They were costed as they are."
        remedy = (
            "If they are a thinned sample, state the real prior. If the rate has moved, give the policy the new one."
        )
    parts = {"observed_prior": observed.value, "prior": assumed, "is_reweighted": is_reweighted}
    return [Notice("observed_prior_differs", cause, remedy=remedy, parts=parts)]


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
