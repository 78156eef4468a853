"""What the rare-case report and the search for associations answer."""

from dataclasses import dataclass
from typing import Literal

from breakeven.errors import Notice

Interval = tuple[float, float]
Trouble = Literal["too_few_positives", "small_share", "no_signal", "neither"]


@dataclass(frozen=True, kw_only=True)
class Trait:
    """A condition that sets a case apart from the other rows.

    `share` of the case's positives meet `condition`, and `share_elsewhere` of the rows outside the case do.
    """

    feature: str
    condition: str
    share: float
    share_elsewhere: float


@dataclass(frozen=True, kw_only=True)
class Catch:
    """How well the model catches a set of positives.

    `model_recall` is the weighted share of `positives` that held-out scores flag; null if there are none.
    """

    positives: int
    missed: int
    model_recall: float | None
    model_recall_interval: Interval | None


@dataclass(frozen=True, kw_only=True)
class _Subgroup:
    """The rule that defines a case, and how rich in positives its rows are."""

    rule: str
    rows: int
    precision: float
    precision_interval: Interval
    confirming_rows: int
    lift: float
    share_of_positives: float


@dataclass(frozen=True, kw_only=True)
class Case(Catch, _Subgroup):
    """A kind of positive that a rule describes, and how well the model catches it.

    `precision` is Laplace-smoothed, and from `confirming_rows` alone, which played no part in choosing the rule.
    """

    features: list[Trait]


@dataclass(frozen=True, kw_only=True)
class Disjuncts:
    """One point of the error-concentration curve.

    It counts the positives whose largest case has `size` positives. The shares are of those at this size or below.
    """

    size: int
    positives: int
    missed: int
    share_of_missed: float
    share_of_caught: float


@dataclass(frozen=True, kw_only=True)
class Suspect:
    """A row whose label looks wrong.

    `row` counts from 0. `probability` is the model's own, held out, of the positive class.
    """

    row: int
    label: str
    probability: float


@dataclass(frozen=True, kw_only=True)
class LabelNoise:
    """The labels that look wrong.

    `positives` and `negatives` count the doubtful labels of each kind, and `rows` lists the most doubtful.
    """

    positives: int
    negatives: int
    rows: list[Suspect]


@dataclass(frozen=True, kw_only=True)
class Rarity:
    """Which kind of rarity, if any, makes the problem hard."""

    trouble: Trouble
    summary: str


@dataclass(frozen=True, kw_only=True)
class RareCaseReport:
    """The kinds of positives in a table, and where the model's misses gather.

    Intervals are at 95%. `flagging` says what counts as caught, and `other_positives` are those of no case.
    """

    positive: str
    rows: int
    prior: float
    flagging: str
    flag_rate: float
    all_positives: Catch
    cases: list[Case]
    other_positives: Catch
    error_concentration: float
    error_concentration_interval: Interval
    disjuncts: list[Disjuncts]
    label_noise: LabelNoise
    rarity: Rarity
    warnings: list[str]
    warning_details: list[Notice]


@dataclass(frozen=True, kw_only=True)
class Association:
    """A rule that says which items come with which.

    `rows` have every item, and are `confidence` of those that have the antecedent: `lift` times as many as chance.

    `value` is `rows` times the sum of the items' values, where any were given.
    """

    rule: str
    antecedent: list[str]
    consequent: list[str]
    rows: int
    support: float
    confidence: float
    lift: float
    value: float | None


@dataclass(frozen=True, kw_only=True)
class Associations:
    """The result of a search for rare associations.

    `rows` counts rows, or baskets. `has_more` says that `size` cut the list short.
    """

    rows: int
    distinct_items: int
    items: list[Association]
    has_more: bool
    warnings: list[str]
    warning_details: list[Notice]
