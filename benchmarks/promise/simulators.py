"""Seeded tables as users have them, each with the rows that come after it. The target is `label`.

In all of them `amount`, `score` and `channel` carry a lasting signal. They differ in what else ties rows together.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import expit

from breakeven._base.arrays import Floats, Ints

TARGET = "label"
ROWS = 8_000
DAYS = 80  # that a training table covers, if it has a time
LATER_MULTIPLE = 20  # later rows for each training row, so that their own sampling error is small

_START = datetime(2024, 1, 1)
_MILLISECONDS_A_DAY = 86_400_000


@dataclass(frozen=True)
class Scenario:
    """A training table and later rows, with the version `settings` and the `prior` that its user would know.

    In a stable scenario, later rows come from the process that gave the training rows.
    """

    train: pl.DataFrame
    later: pl.DataFrame
    settings: dict[str, Any] = field(default_factory=dict)
    prior: float | None = None
    is_stable: bool = True


def independent(rng: Generator, rows: int) -> Scenario:
    """The control: no time, and no entity."""
    features, log_odds = _draw_features(rng, _with_later(rows))
    return _split(_label(rng, features, log_odds), rows)


def bursts(rng: Generator, rows: int) -> Scenario:
    """Cards return for ever. Now and then one is stolen, and most of its payments in the next week are fraud."""
    days = _draw_days(rng, rows)
    card_count = rows // 50
    cards = rng.integers(0, card_count, len(days))
    weeks = ((days + rng.uniform(0, 7, card_count)[cards]) // 7).astype(np.int64)
    is_stolen = (rng.uniform(size=(card_count, weeks.max() + 1)) < 0.04)[cards, weeks]
    features, log_odds = _draw_features(rng, len(days))
    table = features.with_columns(time=_timestamps(days), card=names("c", cards))
    return _split(_label(rng, table, log_odds + np.where(is_stolen, 4.5, -1.5)), rows)


def returning(rng: Generator, rows: int) -> Scenario:
    """Customers return for ever, and each has a lasting risk, which is worth learning."""
    days = _draw_days(rng, rows)
    customers = draw_skewed(rng, rows // 25, len(days))
    features, log_odds = _draw_features(rng, len(days))
    table = features.with_columns(time=_timestamps(days), customer=names("c", customers))
    return _split(_label(rng, table, log_odds + rng.normal(-0.5, 1.3, customers.max() + 1)[customers]), rows)


def turnover(rng: Generator, rows: int) -> Scenario:
    """Customers get serial numbers, and stay for about a week. Their age and income give them away."""
    days = _draw_days(rng, rows)
    arrivals_a_day = rows / DAYS / 8
    customers = ((days + rng.uniform(0, 7, len(days))) * arrivals_a_day).astype(np.int64)
    table, log_odds = _draw_entities(rng, customers)
    table = table.with_columns(time=_timestamps(days), customer_id=pl.Series(100_000 + customers))
    return _split(_label(rng, table, log_odds), rows)


def known_entities(rng: Generator, rows: int) -> Scenario:
    """No time. Requests name a manager, and later ones name the same managers."""
    managers = draw_skewed(rng, rows // 40, _with_later(rows))
    features, log_odds = _draw_features(rng, len(managers))
    table = features.with_columns(manager=names("m", managers))
    return _split(_label(rng, table, log_odds + rng.normal(-0.5, 1.3, managers.max() + 1)[managers]), rows)


def new_entities(rng: Generator, rows: int) -> Scenario:
    """No time. Each applicant has about eight rows, and later rows are of other applicants."""
    applicants = np.cumsum(rng.uniform(size=_with_later(rows)) < 1 / 8)
    table, log_odds = _draw_entities(rng, applicants)
    scenario = _split(_label(rng, table.with_columns(applicant=names("a", applicants)), log_odds), rows)
    return replace(scenario, train=scenario.train[rng.permutation(rows)])


def bad_days(rng: Generator, rows: int) -> Scenario:
    """The rate swings from day to day, for all rows at once, and rows have serial ids."""
    days = _draw_days(rng, rows)
    carry_over = 0.5
    shocks = lfilter([np.sqrt(1 - carry_over**2)], [1, -carry_over], rng.normal(0, 0.8, int(days.max()) + 1))
    features, log_odds = _draw_features(rng, len(days))
    table = features.with_columns(time=_timestamps(days), order_id=pl.Series(500_000 + np.arange(len(days))))
    return _split(_label(rng, table, log_odds - 0.2 + shocks[days.astype(np.int64)]), rows)


def trend(rng: Generator, rows: int) -> Scenario:
    """The odds double over the training table, and go on rising. Later rows are those of the next three weeks."""
    days = np.concatenate([np.sort(rng.uniform(0, DAYS, rows)), np.sort(rng.uniform(DAYS, DAYS + 21, 5 * rows))])
    features, log_odds = _draw_features(rng, len(days))
    table = _label(rng, features.with_columns(time=_timestamps(days)), log_odds + np.log(2) * (days / DAYS - 0.5))
    return replace(_split(table, rows), is_stable=False)


def late_labels(rng: Generator, rows: int) -> Scenario:
    """A positive is reported after 12 to 24 days. Until then the table has it as a negative."""
    days = _draw_days(rng, rows)
    features, log_odds = _draw_features(rng, len(days))
    scenario = _split(_label(rng, features.with_columns(time=_timestamps(days)), log_odds), rows)
    is_reported = days[:rows] + rng.uniform(12, 24, rows) < DAYS
    return replace(
        scenario,
        train=scenario.train.with_columns(pl.col(TARGET) * pl.Series(is_reported)),
        settings={"outcome_delay_days": 24, "labels_as_of": f"{_START + timedelta(days=DAYS):%Y-%m-%dT%H:%M:%SZ}"},
    )


def thinned(rng: Generator, rows: int) -> Scenario:
    """About 1 row in 150 is positive. The table keeps one negative in 40, and its user knows the true rate."""
    source_rows = 8 * rows
    features, log_odds = _draw_features(rng, source_rows + 2 * LATER_MULTIPLE * rows)
    log_odds = 1.5 * log_odds - 1.2
    scenario = _split(_label(rng, features, log_odds), source_rows)
    is_kept = (scenario.train[TARGET] == 1).to_numpy() | (rng.uniform(size=source_rows) < 1 / 40)
    return replace(scenario, train=scenario.train.filter(is_kept), prior=float(expit(log_odds).mean()))


def weighted(rng: Generator, rows: int) -> Scenario:
    """As `thinned`, but a column says how many rows each stands for."""
    scenario = thinned(rng, rows)
    train = scenario.train.with_columns(weight=pl.when(pl.col(TARGET) == 1).then(1.0).otherwise(40.0))
    return Scenario(train, scenario.later, settings={"weight": "weight"})


SIMULATORS: dict[str, Callable[[Generator, int], Scenario]] = {
    simulator.__name__: simulator
    for simulator in (
        independent,
        bursts,
        returning,
        turnover,
        known_entities,
        new_entities,
        bad_days,
        trend,
        late_labels,
        thinned,
        weighted,
    )
}


def simulate(name: str, seed: int, rows: int = ROWS) -> Scenario:
    """One draw of a simulator. A thinned table has about a quarter of `rows`."""
    return SIMULATORS[name](np.random.default_rng([seed, *name.encode()]), rows)


def _with_later(rows: int) -> int:
    return rows * (1 + LATER_MULTIPLE)


def _draw_days(rng: Generator, rows: int) -> Floats:
    """Ascending times, in days: `rows` of them in the first `DAYS`, and the later rows' at the same pace."""
    later = rng.uniform(DAYS, DAYS * (1 + LATER_MULTIPLE), rows * LATER_MULTIPLE)
    return np.sort(np.concatenate([rng.uniform(0, DAYS, rows), later]))


def draw_skewed(rng: Generator, entity_count: int, rows: int) -> Ints:
    """Each row's entity, where some entities are much busier than others."""
    activity = rng.lognormal(0, 0.8, entity_count)
    return rng.choice(entity_count, rows, p=activity / activity.sum())


def _draw_features(rng: Generator, rows: int) -> tuple[pl.DataFrame, Floats]:
    """The columns that every table has, and the log-odds that they give. About 5% of rows come out positive."""
    size, score, noise = rng.normal(size=(3, rows))
    channels = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    features = pl.DataFrame(
        {
            "amount": np.exp(4 + 0.8 * size).round(2),
            "score": score.round(3),
            "noise": noise.round(3),
            "channel": pl.Series(["shop", "web", "phone"]).gather(channels),
        }
    )
    return features, -4.1 + 0.7 * size + 1.2 * score + np.array([0, 0.6, 1.0])[channels]


def _draw_entities(rng: Generator, entities: Ints) -> tuple[pl.DataFrame, Floats]:
    """Features of rows whose entities each have an age, an income and a strong risk that neither explains."""
    count = entities.max() + 1
    features, log_odds = _draw_features(rng, len(entities))
    features = features.with_columns(
        age=pl.Series(rng.integers(18, 80, count)[entities]),
        income=pl.Series(rng.lognormal(10.5, 0.5, count).round()[entities]),
    )
    return features, log_odds + rng.normal(-1.5, 2.2, count)[entities]


def _label(rng: Generator, features: pl.DataFrame, log_odds: Floats) -> pl.DataFrame:
    return features.with_columns(pl.Series(TARGET, rng.uniform(size=len(log_odds)) < expit(log_odds), pl.Int64))


def _split(table: pl.DataFrame, rows: int) -> Scenario:
    return Scenario(table[:rows], table[rows:])


def _timestamps(days: Floats) -> pl.Series:
    milliseconds = (days * _MILLISECONDS_A_DAY).astype(np.int64) // 1000 * 1000
    return pl.Series(np.datetime64(_START, "ms") + milliseconds.astype("timedelta64[ms]"))


def names(prefix: str, entities: Ints) -> pl.Series:
    return prefix + pl.Series(entities).cast(pl.String)
