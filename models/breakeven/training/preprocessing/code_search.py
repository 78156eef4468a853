"""Finds the whole-number features that are codes, and the combinations of codes and categories that pay.

A candidate is tested on what a rough additive model leaves unexplained: do the other rows with the same code, in the
folds that a row may use, predict that row's residual?
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Feature
from breakeven.training.preprocessing.sparse_logistic import SparseLogistic
from breakeven.training.preprocessing.target_encoding import FoldedLabels

# With more values than this, a column is taken to have rare ones, and to get new ones.
MANY_VALUES = 100

# A whole number is tested as a code if it has this many values, and at most this many for each row.
_MIN_CODE_VALUES = 5
_MAX_VALUES_PER_ROW = 0.9
# With no more values than this, it may join a combination even if it is no code on its own.
_FEW_VALUES = 32
# With more, it must show itself a code in some pair that has this many rows for each possible value.
_MIN_ROWS_PER_POSSIBLE_VALUE = 2

# The rough model cuts a number into bins of equally many values.
_MAX_BINS = 16
_MIN_VALUES_PER_BIN = 8

# The ridge penalties with which a candidate is tried.
_PENALTIES = (1.5, 6.0, 24.0, 96.0)
# How many standard errors a candidate must show. There are more combinations for chance to pick from.
_MIN_CODE_Z = 3.0
_MIN_COMBINATION_Z = 3.5
# Once this many pairs with many-valued codes show that much, the others are taken on trust.
_MIN_PAIRS_TO_TAKE_ALL = 3

# These bound the time to search and to score.
_MAX_CODES = 32
_MAX_MEMBERS = 14
_MAX_HIDDEN_CODE_TESTS = 40
_MAX_PAIRS = 28
_MAX_TRIPLES = 16
_MAX_EXTENDED_PAIRS = 6

_TINY = 1e-300  # keeps a divisor off 0


@dataclass(frozen=True, eq=False)
class Code:
    """One feature, or several together, with each row's value of it numbered from 0 in ascending order."""

    features: tuple[int, ...]
    points: Ints
    size: int
    has_many_values: bool  # whether one of its features has
    z: float = 0.0  # the evidence for it, in standard errors
    penalty: float = _PENALTIES[0]  # the one that suits it best

    @classmethod
    def of_feature(cls, index: int, values: Floats) -> Self:
        distinct, points = np.unique(values, return_inverse=True)
        return cls((index,), points, len(distinct), len(distinct) > MANY_VALUES)

    def joined(self, other: "Code") -> "Code":
        """Returns the combination of two codes."""
        keys = self.points * other.size + other.points
        if self.size * other.size <= 4 * len(keys):  # then counting is quicker than sorting
            points = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        else:
            _, points = np.unique(keys, return_inverse=True)
        features = tuple(sorted(self.features + other.features))
        return Code(features, points, int(points.max()) + 1, self.has_many_values or other.has_many_values)


class FoundCodes(NamedTuple):
    """`singles` are the features to be read as codes. `others` are the remaining members of `combinations`."""

    singles: list[Code]
    others: list[Code]
    combinations: list[Code]


def find_codes(features: Sequence[Feature], rows: Floats, labels: FoldedLabels) -> FoundCodes:
    """Returns the codes that these rows bear out. A hashed feature is always one."""
    candidates = {
        index: Code.of_feature(index, rows[:, index])
        for index, feature in enumerate(features)
        if _can_be_code(feature, rows[:, index])
    }
    candidates = {index: code for index, code in candidates.items() if code.size > 1}
    if not candidates:
        return FoundCodes([], [], [])

    rough_terms = [
        candidates[index] if feature.type == "category" else _bin_number(index, rows[:, index])
        for index, feature in enumerate(features)
        if index in candidates or feature.type != "category"
    ]
    singles, few_valued = _find_singles(features, candidates, rough_terms, labels)
    members = _without_copies([*singles, *few_valued][:_MAX_MEMBERS])
    single_features = {code.features[0] for code in singles}
    amounts = [
        code
        for index, code in candidates.items()
        if features[index].type == "number" and code.size > _FEW_VALUES and index not in single_features
    ]
    hidden = _find_hidden_codes(amounts, members, rough_terms, labels)
    members += hidden
    if len(members) < 2:
        return FoundCodes(singles, [], [])

    terms = rough_terms + [code for code in members if features[code.features[0]].type != "category"]
    found = _find_combinations(members, terms, labels)
    combined = {index for code in found for index in code.features}
    return FoundCodes(singles, [code for code in few_valued + hidden if code.features[0] in combined], found)


def _can_be_code(feature: Feature, values: Floats) -> bool:
    if feature.monotone or feature.clock:
        return False
    if feature.type == "number":
        return bool((np.isnan(values) | (values == np.floor(values))).all())
    return feature.type == "category"


def _bin_number(index: int, values: Floats) -> Code:
    """Returns a number's bins as a code. A missing value has a bin of its own."""
    is_missing = np.isnan(values)
    distinct = np.unique(values[~is_missing])
    n_bins = int(np.clip(len(distinct) // _MIN_VALUES_PER_BIN, 1, _MAX_BINS))
    edges = distinct[np.arange(1, n_bins) * len(distinct) // n_bins]
    points = np.where(is_missing, n_bins, np.searchsorted(edges, values, side="right"))
    return Code((index,), points, n_bins + 1, has_many_values=False)


def _find_singles(
    features: Sequence[Feature], candidates: dict[int, Code], rough_terms: list[Code], labels: FoldedLabels
) -> tuple[list[Code], list[Code]]:
    """Returns the codes, and the other features that may join a combination, each with the best evidence first."""
    residuals = _Residuals.of_model([term for term in rough_terms if not term.has_many_values], labels)
    bins_by_feature = {term.features[0]: term for term in rough_terms}
    from_prior = _Residuals.of_model([], labels)
    singles = []
    few_valued = []
    for index, code in candidates.items():
        if features[index].hashed:
            singles.append(residuals.test(code))
            continue
        is_number = features[index].type == "number"
        if is_number and _MIN_CODE_VALUES <= code.size <= _MAX_VALUES_PER_ROW * len(code.points):
            tested = residuals.less_slopes(code, bins_by_feature[index]).test(code, against_neighbours=True)
            if tested.z >= _MIN_CODE_Z:
                singles.append(tested)
                continue
        if not is_number or code.size <= _FEW_VALUES:
            few_valued.append(from_prior.test(code))
    return _best(singles, _MAX_CODES), _best(few_valued, _MAX_MEMBERS)


def _find_hidden_codes(
    amounts: list[Code], members: list[Code], rough_terms: list[Code], labels: FoldedLabels
) -> list[Code]:
    """Returns those of the seeming `amounts` that are codes within the values of another feature.

    A joined code's points ascend in its second part, so it is that part whose neighbours are compared.
    """
    max_size = len(labels.weights) / _MIN_ROWS_PER_POSSIBLE_VALUE
    joins = [
        (other, amount)
        for other in members + amounts
        for amount in amounts
        if other is not amount and other.size * amount.size <= max_size
    ]
    if not joins:
        return []
    residuals = _Residuals.of_model(rough_terms + members, labels)
    hidden: set[Code] = set()
    for other, amount in joins[:_MAX_HIDDEN_CODE_TESTS]:
        if residuals.test(other.joined(amount), against_neighbours=True).z >= _MIN_COMBINATION_Z:
            hidden |= {other, amount}
    return [amount for amount in amounts if amount in hidden]


def _without_copies(codes: list[Code]) -> list[Code]:
    """Leaves out each code that divides the rows just as an earlier one does, as a title and its number would."""
    kept: list[Code] = []
    for code in codes:
        if not any(code.size == earlier.size == code.joined(earlier).size for earlier in kept):
            kept.append(code)
    return kept


def _find_combinations(members: list[Code], terms: list[Code], labels: FoldedLabels) -> list[Code]:
    """Returns the pairs of `members` that add to a model of `terms`, and then the triples that add to those."""
    best_pairs = _best(_test_joins(combinations(members, 2), _Residuals.of_model(terms, labels)), _MAX_PAIRS)
    clear_pairs = [pair for pair in best_pairs if pair.z >= _MIN_COMBINATION_Z]
    if not clear_pairs:
        return []
    extensions = {
        frozenset(pair.features + member.features): (pair, member)
        for pair in clear_pairs[:_MAX_EXTENDED_PAIRS]
        for member in members
        if member.features[0] not in pair.features
    }
    residuals = _Residuals.of_model(terms + clear_pairs, labels)
    best = best_pairs + _best(_test_joins(extensions.values(), residuals), _MAX_TRIPLES)

    sparse_pairs = [pair for pair in clear_pairs if pair.has_many_values]
    if len(sparse_pairs) < _MIN_PAIRS_TO_TAKE_ALL:
        return [code for code in best if code.z >= _MIN_COMBINATION_Z]
    # The signal is spread over combinations of rare codes, and many that are too weak to show alone add up.
    penalty = sparse_pairs[0].penalty
    return [
        replace(code, penalty=penalty * (len(code.features) - 1)) if code.has_many_values else code
        for code in best
        if code.has_many_values or code.z >= _MIN_COMBINATION_Z
    ]


def _test_joins(joins: Iterable[tuple[Code, Code]], residuals: "_Residuals") -> Iterator[Code]:
    """Yields each combination with its evidence. One that divides the rows no further than a part of it is none."""
    for one, other in joins:
        joined = one.joined(other)
        if joined.size > max(one.size, other.size):
            tested = residuals.test(joined)
            yield replace(tested, z=max(tested.z, residuals.test_frequency(joined)))


def _best(codes: Iterable[Code], count: int) -> list[Code]:
    return heapq.nlargest(count, codes, key=lambda code: code.z)


@dataclass(frozen=True)
class _Residuals:
    """What a model leaves unexplained: each row's weighted gradient and curvature of the log likelihood."""

    gradients: Floats
    curvatures: Floats
    labels: FoldedLabels

    @classmethod
    def of_model(cls, terms: list[Code], labels: FoldedLabels) -> Self:
        """Returns the residuals of an additive model of `terms`, fitted on all rows."""
        logits = np.full(len(labels.weights), logit(labels.prior))
        if terms:
            min_rows = [np.ones(term.size) for term in terms]
            penalties = [term.penalty for term in terms]
            model = SparseLogistic([term.points for term in terms], min_rows, penalties, labels)
            logits += model.fit_table(np.ones(len(logits), np.bool_))[model.points].sum(axis=0)
        probabilities = expit(logits)
        gradients = labels.weights * (labels.is_positive - probabilities)
        return cls(gradients, labels.weights * probabilities * (1 - probabilities), labels)

    def less_slopes(self, number: Code, bins: Code) -> "_Residuals":
        """Returns what is left once a slope in the number's rank is fitted within each of its bins."""

        def sum_in_bin(values: Floats) -> Floats:
            return np.asarray(np.bincount(bins.points, values)[bins.points])

        mean_ranks = sum_in_bin(self.curvatures * number.points) / (sum_in_bin(self.curvatures) + _TINY)
        centred = number.points - mean_ranks
        slopes = sum_in_bin(self.gradients * centred) / (sum_in_bin(self.curvatures * centred**2) + 1)
        return replace(self, gradients=self.gradients - self.curvatures * slopes * centred)

    def test(self, code: Code, *, against_neighbours: bool = False) -> Code:
        """Returns the code with the evidence for it, and its best penalty.

        Against its neighbours, a value must tell more than the two beside it do, which an amount's does not.
        """
        folds = self.labels.folds
        # A table of sums is (points, folds), flattened. Each row reads the entry of its own point and fold.
        gradient_sums = folds.usable_sums(code.points, code.size, self.gradients).ravel()
        curvature_sums = folds.usable_sums(code.points, code.size, self.curvatures).ravel()
        n_folds = len(folds.may_use)
        entries = code.points * n_folds + folds.fold_of_row

        # A row's effect is the Newton step that the other rows with its value give.
        gradients, curvatures = gradient_sums[entries], curvature_sums[entries]
        effects = {penalty: gradients / (curvatures + penalty) for penalty in _PENALTIES}
        best_penalty = max(_PENALTIES, key=lambda penalty: self._likelihood_gain(effects[penalty]))
        predictions = effects[best_penalty]
        if against_neighbours:
            for step in (-n_folds, n_folds):
                beside = (entries + step) % len(gradient_sums)  # the first and last values count as neighbours
                predictions = predictions - gradient_sums[beside] / (curvature_sums[beside] + best_penalty) / 2
        # Unless the folds run forward, two rows each predict the other, and so their product is counted twice.
        z = self._z_score(predictions) / (1 if folds.run_forward else np.sqrt(2))
        return replace(code, z=z, penalty=best_penalty)

    def test_frequency(self, code: Code) -> float:
        """Returns the evidence that it matters how common a row's code is, where that is an input."""
        if not has_frequency(code, self.labels):
            return 0.0
        log_counts = np.log(np.bincount(code.points))[code.points]
        return abs(self._z_score(log_counts - np.average(log_counts, weights=self.curvatures + _TINY)))

    def _likelihood_gain(self, effects: Floats) -> float:
        """How much the log likelihood rises, to second order, if `effects` are added to the rows' log-odds."""
        return float(self.gradients @ effects - self.curvatures @ effects**2 / 2)

    def _z_score(self, predictions: Floats) -> float:
        """The score test for `predictions`. The observed variance guards against a few rows that happen to agree."""
        products = self.gradients * predictions
        variance = max(self.curvatures @ predictions**2, products @ products)
        return float(products.sum() / np.sqrt(variance + _TINY))


def has_frequency(code: Code, labels: FoldedLabels) -> bool:
    """Says whether a code's number of rows is an input. Over time that number only grows, and would be a clock."""
    return code.has_many_values and not labels.folds.run_forward
