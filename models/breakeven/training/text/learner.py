"""Fits the text features on any part of a sample's rows, so that no row's score rests on its own label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.form import Feature, TextModel
from breakeven.model.text import TextScorer, normalise
from breakeven.tables.table import Table
from breakeven.training.text.ngrams import NgramMatrix
from breakeven.training.text.regression import INNER_FOLDS, TextProblem, fit_text_model

# All columns' regressions together are fitted on about this much text. It takes up to 40 bytes for each character.
_MAX_FITTED_CHARACTERS = 12_000_000

Texts = dict[str, list[str]]  # by column, each row's normalised text


def read_texts(table: Table, rows: Ints, features: Sequence[Feature]) -> Texts:
    """The text in these rows, of each column that has a text feature still to fit."""
    names = dict.fromkeys(feature.name for feature in features if feature.type == "text" and feature.text is None)
    return {name: [normalise(value or "") for value in table.columns[name][rows].to_list()] for name in names}


@dataclass(frozen=True)
class TextLabels:
    """What the regressions learn from beside the text, with an entry for each row. See `TrainingSample`."""

    codes: Ints
    targets: list[int]  # the classes that have a score of their own
    weights: Floats
    groups: Ints
    times: Floats | None
    seed: int


@dataclass(frozen=True)
class _Column:
    texts: list[str]
    has_text: Flags
    fitted_rows: Ints  # those that `matrix` has
    matrix: NgramMatrix
    feature_indices: list[int]  # one for each target class


@dataclass
class TextLearner:
    """The text of a sample, hashed once for all its fits. It remembers the scores that it has given."""

    _columns: list[_Column]
    _labels: TextLabels
    _scores_by_rows: dict[bytes, dict[int, Floats]] = field(default_factory=dict)

    @classmethod
    def from_texts(
        cls, texts: Texts, features: Sequence[Feature], labels: TextLabels, draw_rows: Callable[[int], Flags]
    ) -> "TextLearner":
        """`draw_rows(count)` marks about so many rows, and keeps the rare classes whole."""
        columns = []
        for name, column_texts in texts.items():
            lengths = np.array([len(text) for text in column_texts])
            affordable_rows = _MAX_FITTED_CHARACTERS / len(texts) / max(lengths.mean(), 1)
            fitted_rows = np.flatnonzero(draw_rows(int(affordable_rows)) & (lengths > 0))
            matrix = NgramMatrix.from_texts([column_texts[row] for row in fitted_rows])
            indices = [index for index, each in enumerate(features) if each.name == name and each.type == "text"]
            columns.append(_Column(column_texts, lengths > 0, fitted_rows, matrix, indices))
        return cls(columns, labels)

    def fit(self, is_training: Flags, is_scored: Flags) -> dict[int, tuple[TextModel, Floats]]:
        """By feature index: a model of the training rows, and the scores of the rows that `is_scored` marks.

        A row that the model was fitted on has its score from one that was fitted without its group, or its period.
        """
        labels = self._labels
        fits = {}
        for column in self._columns:
            positions = np.flatnonzero(is_training[column.fitted_rows])
            rows = column.fitted_rows[positions]
            matrix = column.matrix.take(positions)
            inner_folds = self._assign_inner_folds(rows)
            is_other = is_scored & column.has_text
            is_other[rows] = False
            other_texts = [column.texts[row] for row in np.flatnonzero(is_other)]
            for index, target in zip(column.feature_indices, labels.targets, strict=True):
                problem = TextProblem(matrix, labels.codes[rows] == target, labels.weights[rows], inner_folds)
                model, cross_fitted = fit_text_model(problem, np.random.default_rng([labels.seed, index]))
                scores = np.full(len(is_scored), np.nan)
                scores[rows] = cross_fitted
                scores[is_other] = TextScorer(model).scores(other_texts)
                fits[index] = model, scores[is_scored]
        return fits

    def scores(self, is_training: Flags, is_scored: Flags) -> dict[int, Floats]:
        """The scores of `fit`. Comparing strategies asks for the same ones again and again."""
        key = np.packbits([is_training, is_scored]).tobytes()
        if key not in self._scores_by_rows:
            fits = self.fit(is_training, is_scored)
            self._scores_by_rows[key] = {index: scores for index, (_, scores) in fits.items()}
        return self._scores_by_rows[key]

    def _assign_inner_folds(self, rows: Ints) -> Ints:
        """Groups stay whole. With a time the folds are periods, since wording comes in bursts."""
        times = self._labels.times
        if times is None:
            return self._labels.groups[rows] % INNER_FOLDS
        _, first_rows, group_of_row = np.unique(self._labels.groups[rows], return_index=True, return_inverse=True)
        group_times = times[rows[first_rows]][group_of_row]
        return np.searchsorted(np.sort(group_times), group_times) * INNER_FOLDS // max(len(rows), 1)
