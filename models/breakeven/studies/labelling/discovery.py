"""Rare-category discovery: which rows to ask about, to meet one example of each small group in an unlabelled table."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from breakeven._base.arrays import Flags
from breakeven._base.deadline import Deadline
from breakeven.errors import InvalidInput, Notice, clip, quote_all
from breakeven.model.encode import encode_dataset
from breakeven.studies.labelling.dense_spots import MAX_SEARCHED_ROWS, find_spots
from breakeven.studies.labelling.shapes import Proposal
from breakeven.studies.labelling.views import build_views
from breakeven.tables.spelling import key_of
from breakeven.tables.table import Table
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.feature_selection import choose_features, left_out_warnings

# An answer within this many radii of a spot's centre speaks for the spot.
_ANSWER_REACH = 1.4
# A spot whose score is this far above the log of the number of rows is as likely real as not.
_EVEN_ODDS_MARGIN = 3.0
# A row that awaits its answer counts as this many ordinary answers, since it may close its spot.
_PENDING_ANSWERS = 3.0
# A group needs about this many rows in the searched sample to be found.
_MIN_GROUP_ROWS = 10


class Discovery:
    """Searches a table for dense spots once, when it is made. Proposals then follow from the answers so far.

    Of `options`, only the choice of columns and the seed count.
    """

    def __init__(self, table: Table, options: TrainingOptions, deadline: Deadline) -> None:
        self.features, left_out = choose_features(table, np.arange(table.rows), options)
        if len(self.features) < 2:
            names = [feature.name for feature in self.features]
            raise InvalidInput(
                "no_features",
                f"Groups show in two columns or more, and only {quote_all(names)} is usable.",
                remedy="Add columns, or name some in features.",
                parts={"columns": [clip(name) for name in names]},
                at="/features",
            )
        rng = np.random.default_rng(options.seed)
        is_number = np.array([feature.type != "category" for feature in self.features])
        views = build_views(encode_dataset(table, self.features), is_number, rng)
        self._spots = find_spots(views, rng, deadline)
        self._points_by_view = [view.points for view in views]
        self._centres_by_view = [view.points[self._spots.rows] for view in views]
        self._random_rows = rng.permutation(table.rows)
        self._even_odds_score = np.log(table.rows) + _EVEN_ODDS_MARGIN
        self.warnings = left_out_warnings(left_out) + deadline.warnings("the smallest groups were not looked for")
        if table.rows > MAX_SEARCHED_ROWS:
            self.warnings.append(
                Notice(
                    "rows_sampled",
                    f"{MAX_SEARCHED_ROWS:,} random rows of {table.rows:,} were searched, so a group of under "
                    f"{_MIN_GROUP_ROWS * table.rows // MAX_SEARCHED_ROWS:,} rows may be missed.",
                    parts={"rows": table.rows, "limit": MAX_SEARCHED_ROWS},
                )
            )

    def propose(self, size: int, answers: Mapping[int, str | None], *, ordinary: str | None = None) -> list[Proposal]:
        """Up to `size` rows that have no answer, the most promising first, and each from another spot if it can be.

        An answer of a rare label closes the spots around its row. The `ordinary` label, or None, only lowers them, by
        the chance of having hit one of the majority's rows there. By default it is the label given most, if twice.
        """
        spots = self._spots
        ordinary_key = _find_commonest_label(answers) if ordinary is None else key_of(ordinary)
        # The second term is the log of the chance that a spot is real. The first puts the clearer of sure ones first.
        priorities = 0.5 * np.log1p(spots.scores) - np.logaddexp(0, self._even_odds_score - spots.scores)
        log_chance_of_ordinary = -np.log(spots.density_ratios.clip(2, 50))
        is_unvisited = np.ones(len(priorities), np.bool_)

        def lower_spots_near(row: int, ordinary_answers: float) -> None:
            is_near = self._find_spots_near(row)
            priorities[is_near] += ordinary_answers * log_chance_of_ordinary[is_near]
            priorities[spots.rows == row] = -np.inf
            is_unvisited[is_near] = False

        for row, label in answers.items():
            is_ordinary = label is None or key_of(label) == ordinary_key
            lower_spots_near(row, 1 if is_ordinary else np.inf)
        proposals: list[Proposal] = []
        while len(proposals) < size and np.isfinite(priorities).any():
            best = int(priorities.argmax())
            proposal = Proposal(
                row=int(spots.rows[best]),
                group_rows=round(spots.sizes[best]),
                density_ratio=float(spots.density_ratios[best]),
                confident=bool(spots.is_confident[best] and is_unvisited[best]),
            )
            proposals.append(proposal)
            lower_spots_near(proposal.row, _PENDING_ANSWERS)

        # If the spots run out, random rows fill the list.
        used_rows = {*answers, *(proposal.row for proposal in proposals)}
        for row in self._random_rows[: size + len(answers)].tolist():
            if len(proposals) < size and row not in used_rows:
                proposals.append(Proposal(row=row, group_rows=1, density_ratio=1.0, confident=False))
        return proposals

    def _find_spots_near(self, row: int) -> Flags:
        """Marks the spots that hold the row, and those inside the group of the best of them."""
        spots = self._spots
        squared_distances = []
        for points, centres in zip(self._points_by_view, self._centres_by_view, strict=True):
            offsets = centres - points[row]
            squared_distances.append(np.einsum("ij,ij->i", offsets, offsets))
        distances = np.sqrt(squared_distances)  # (views, spots)
        distance_in_own_view = distances[spots.views, np.arange(len(spots.rows))]
        is_near = distance_in_own_view <= _ANSWER_REACH * spots.radii
        is_near_and_real = is_near & (spots.scores > self._even_odds_score)
        if is_near_and_real.any():
            best = np.where(is_near_and_real, spots.scores, 0).argmax()
            is_near |= distances[spots.views[best]] <= spots.extents[best]
        return np.asarray(is_near)


def _find_commonest_label(answers: Mapping[int, str | None]) -> str | None:
    """The key of the label that was given most often, if it was given more than once."""
    counts = Counter(key_of(label) for label in answers.values() if label is not None)
    if not counts:
        return None
    label, count = counts.most_common(1)[0]
    return label if count > 1 else None
