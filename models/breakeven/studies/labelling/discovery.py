"""Which rows to ask about, to meet one example of each small group in a table with no labels."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from breakeven._base.arrays import Flags
from breakeven._base.deadline import Deadline
from breakeven.errors import InvalidInput, quote_all
from breakeven.model.encode import encode_dataset
from breakeven.studies.labelling.shapes import Proposal
from breakeven.studies.labelling.spots import MOST_ROWS, find_spots
from breakeven.studies.labelling.views import views_of
from breakeven.tables.spelling import key_of
from breakeven.tables.table import Table
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.feature_selection import choose_features, left_out_warnings

_REACH = 1.4  # of a ball's radius: an answer this near speaks for the ball
_DOUBT = 3.0  # a score this far above the log of the rows is as likely real as not
_PENDING = 3.0  # a row that awaits its answer counts as so many ordinary ones, since it may close its spot


class Discovery:
    """The search is done once, on making this. Proposals then follow from the answers so far."""

    def __init__(self, table: Table, options: TrainingOptions, pace: Deadline) -> None:
        """Of `options`, only the choice of columns and the seed count."""
        self.features, left_out = choose_features(table, np.arange(table.rows), options)
        if len(self.features) < 2:
            raise InvalidInput(
                "no_features",
                f"Groups show in two columns or more, and only {quote_all(each.name for each in self.features)} is "
                "usable. Add columns, or name some in features.",
                at="/features",
            )
        rng, is_number = np.random.default_rng(options.seed), np.array([f.type != "category" for f in self.features])
        views = views_of(encode_dataset(table, self.features), is_number, rng)
        self._views, self._spots = [view.points for view in views], find_spots(views, rng, pace)
        self._centres = [view[self._spots.rows] for view in self._views]
        self._spare, self._even = rng.permutation(table.rows), np.log(table.rows) + _DOUBT
        self.warnings = left_out_warnings(left_out) + pace.warnings("the smallest groups were not looked for")
        if table.rows > MOST_ROWS:
            self.warnings.append(
                f"{MOST_ROWS:,} random rows of {table.rows:,} were searched, so a group of under "
                f"{10 * table.rows // MOST_ROWS:,} rows may be missed."
            )

    def propose(self, size: int, answers: Mapping[int, str | None], *, ordinary: str | None = None) -> list[Proposal]:
        """Up to `size` rows that have no answer, the most promising first, and each from another spot if it can be.

        An answer of a rare label closes the spots round its row. The `ordinary` label, or None, only lowers them, by
        the chance of having hit one of the majority's rows there. By default it is the label given most, if twice.
        """
        spots, common = self._spots, _commonest(answers) if ordinary is None else key_of(ordinary)
        # The log of the chance that a spot is real. Among sure ones, the clearer comes first.
        worth = 0.5 * np.log1p(spots.scores) - np.logaddexp(0, self._even - spots.scores)
        miss, is_open = -np.log(spots.contrasts.clip(2, 50)), np.ones(len(worth), np.bool_)

        def account_for(row: int, misses: float) -> None:
            near = self._near(row)
            worth[near] += misses * miss[near]
            worth[spots.rows == row], is_open[near] = -np.inf, False

        for row, label in answers.items():
            account_for(row, 1 if label is None or key_of(label) == common else np.inf)
        proposals: list[Proposal] = []
        while len(proposals) < size and np.isfinite(worth).any():
            best = int(worth.argmax())
            proposals.append(
                Proposal(
                    row=int(spots.rows[best]),
                    group_rows=round(spots.sizes[best]),
                    density_ratio=float(spots.contrasts[best]),
                    confident=bool(spots.is_confident[best] and is_open[best]),
                )
            )
            account_for(proposals[-1].row, _PENDING)
        asked = {*answers, *(each.row for each in proposals)}
        spare = (row for row in self._spare[: size + len(answers)].tolist() if row not in asked)
        return [*proposals, *(Proposal(row=row, group_rows=1, density_ratio=1.0, confident=False) for row in spare)][
            :size
        ]

    def _near(self, row: int) -> Flags:
        """The spots that hold the row, and those inside the group of the best of them."""
        spots = self._spots
        gaps = (centres - view[row] for view, centres in zip(self._views, self._centres, strict=True))
        distances = np.sqrt([np.einsum("ij,ij->i", own, own) for own in gaps])
        near = distances[spots.views, np.arange(len(spots.rows))] <= _REACH * spots.radii
        if (clear := spots.scores * near * (spots.scores > self._even)).any():
            best = clear.argmax()
            near |= distances[spots.views[best]] <= spots.extents[best]
        return np.asarray(near)


def _commonest(answers: Mapping[int, str | None]) -> str | None:
    counts = Counter(key_of(label) for label in answers.values() if label is not None)
    return next((label for label, count in counts.most_common(1) if count > 1), None)
