"""What the labelling studies answer. The API documents these, so they import nothing heavy."""

from dataclasses import dataclass

from breakeven.errors import Notice


@dataclass(frozen=True, kw_only=True)
class Pick:
    """A row of the label queue, with the policy's decision on it.

    `worth` is what its label adds to those before it, where the first adds 1.
    """

    row: int
    probability: float
    threshold: float | None
    action: str
    worth: float


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """A row to ask about, since it may belong to an unseen group.

    About `group_rows` rows lie round `row`, `density_ratio` times as densely as just outside.
    """

    row: int
    group_rows: int
    density_ratio: float
    confident: bool


@dataclass(frozen=True, kw_only=True)
class Range:
    """An estimate, with its 95% interval from `low` to `high`."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Point:
    """One point of a learning curve: the held-out cost of a model that is fitted on these rows of each class."""

    rows: dict[str, int]
    cost_per_record: Range


@dataclass(frozen=True, kw_only=True)
class Curve:
    """A learning curve: the cost per record, from few training rows to all.

    `varies` is the class whose rows are cut down, or null for all classes together.
    """

    varies: str | None
    points: list[Point]


@dataclass(frozen=True, kw_only=True)
class Purchase:
    """Labels to buy, by class, and what they should save.

    `break_even_records` is how many decisions repay the purchase. It is null where the gain may be 0.
    """

    rows: dict[str, int]
    mix: dict[str, float]
    gain_per_record: Range
    break_even_records: int | None


@dataclass(frozen=True, kw_only=True)
class LearningCurves:
    """The result of a learning-curve study.

    `confident` says that the recommendation has a clear gain. There is none where the rows show no signal.
    """

    summary: str
    confident: bool
    rows: dict[str, int]
    cost_per_record: Range
    constant_cost_per_record: float
    budget: float
    recommendation: Purchase | None
    at_random: Purchase | None
    curves: list[Curve]
    progressive_sampling: list[Point]
    warnings: list[str]
    warning_details: list[Notice]
