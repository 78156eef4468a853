"""A stream, its split, and what a data scientist knows of it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.quality import raw_tables
from benchmarks.quality.cases import Case


@dataclass(frozen=True)
class Recipe:
    """What the hand-built model is told, and Breakeven is not. A key of two fields is `payer + payee`."""

    keys: tuple[str, ...]
    amounts: tuple[str, ...]
    windows_days: tuple[float, float, float]


@dataclass(frozen=True)
class Stream:
    """`rows` are in time order: the training rows, a gap of one outcome delay, and the test rows."""

    name: str
    seed: int
    rows: pl.DataFrame
    test_from: datetime
    outcome_delay_days: float
    recipe: Recipe
    time: str = "time"
    id: str = "id"

    @property
    def delay(self) -> timedelta:
        return timedelta(days=self.outcome_delay_days)

    @property
    def settings(self) -> dict[str, Any]:
        """What its user states of a version, besides `history`."""
        return {"time": self.time, "outcome_delay_days": self.outcome_delay_days}

    @property
    def case(self) -> Case:
        train = self.between(datetime.min, self.test_from - self.delay)
        return Case(self.name, self.seed, train, self.between(self.test_from, datetime.max))

    def between(self, start: datetime, end: datetime) -> pl.DataFrame:
        """The rows from `start` up to, and without, `end`."""
        return self.rows.filter(pl.col(self.time).is_between(start, end, closed="left"))


# Each public stream's id, and its recipe.
PUBLIC = {
    "card_stream": ("transaction_id", Recipe(("customer_id", "terminal_id"), ("amount",), (1, 7, 30))),
    "no_shows": ("AppointmentID", Recipe(("PatientId", "Neighbourhood"), (), (1, 7, 60))),
}


def read_public(name: str, folder: Path) -> Stream | None:
    """None if neither `folder` nor its `raw` has the table."""
    paths = [path for each in (folder, folder / "raw") if (path := each / f"{name}.parquet").exists()]
    if not paths:
        return None
    (split,) = (stream for stream in raw_tables.STREAMS if stream.name == name)
    rows = pl.read_parquet(paths[0]).with_columns(pl.col(pl.Datetime).dt.cast_time_unit("us"))
    id_column, recipe = PUBLIC[name]
    in_order = rows.sort(split.time, maintain_order=True)
    return Stream(name, 0, in_order, split.test_from, split.outcome_delay_days, recipe, split.time, id_column)
