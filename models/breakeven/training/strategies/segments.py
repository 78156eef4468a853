"""A model for each segment of the rows: the values of a category, or the leaves of a small tree.

Within a segment the rare class may be far less rare, or have other causes. A segment with too few rows of either class,
and any value that is new, goes to a fallback model of all rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from sklearn.tree import DecisionTreeClassifier

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import SegmentsOptions
from breakeven.training.preprocessing.axes import Axis
from breakeven.training.preprocessing.inputs import EncodedRows, LearnerInput
from breakeven.training.strategies.base import draw_seed
from breakeven.training.strategies.mixing import AdditiveScore, gated_sum_of
from breakeven.training.strategies.plain_learners import fit_plain
from breakeven.training.strategies.resampling import take_rows
from breakeven.training.strategies.tree_sum import bin_matrix, wrap_tree

_MIN_ROWS_PER_CLASS = 15
_MIN_LEAF_SHARE = 0.05


class _Segmentation(NamedTuple):
    """A division of rows into `size` segments. Given a value for each, `build_lookup` makes an estimator of it."""

    size: int
    build_lookup: Callable[[Floats], Estimator]

    def assign(self, encoded: EncodedRows) -> Ints:
        """The segment of each row."""
        (segments,) = self.build_lookup(np.arange(self.size, dtype=np.float64)).scores(encoded)
        return np.asarray(segments, np.int64)

    def build_indicator(self, is_marked: Flags) -> Estimator:
        """An estimator that scores 1 in the marked segments, and 0 in the others."""
        return self.build_lookup(is_marked.astype(np.float64))


def fit(problem: BinaryProblem, rng: Generator, options: SegmentsOptions) -> Estimator:
    segmentation = _build_segmentation(problem, rng, options)
    segment_of_row = segmentation.assign(problem.encoded)
    modelled_segments = _choose_segments(segment_of_row, problem.data.is_positive, options.segments)

    all_segments = np.arange(segmentation.size)
    models = []
    mutes = []
    for segment in modelled_segments:
        models.append(fit_plain(options.learner, take_rows(problem, segment_of_row == segment), rng))
        mutes.append(segmentation.build_indicator(all_segments != segment))
    # The fallback is muted wherever a segment has a model of its own.
    models.append(fit_plain(options.learner, problem, rng))
    mutes.append(segmentation.build_indicator(np.isin(all_segments, modelled_segments)))
    return gated_sum_of(models, mutes)


def _choose_segments(segment_of_row: Ints, is_positive: Flags, max_segments: int) -> list[int]:
    """The segments that get a model: those with the most rows of their own rarer class, if they have enough."""
    size = segment_of_row.max() + 1
    positives = np.bincount(segment_of_row[is_positive], minlength=size)
    negatives = np.bincount(segment_of_row[~is_positive], minlength=size)
    rare_counts = np.minimum(positives, negatives)
    largest = np.argsort(-rare_counts, kind="stable")[:max_segments]
    return [segment for segment in largest if rare_counts[segment] >= _MIN_ROWS_PER_CLASS]


def _build_segmentation(problem: BinaryProblem, rng: Generator, options: SegmentsOptions) -> _Segmentation:
    """Segments by category if `options.by` names one, and otherwise by the nodes of a small tree."""
    feature = options.find_split_feature(problem.features)
    if feature is not None and problem.features[feature].type == "category":
        axis = Axis(feature, len(problem.features[feature].categories))
        # One more segment takes the missing and unseen values.
        return _Segmentation(axis.size + 1, lambda values: AdditiveScore([LearnerInput(axis, values, "number")]))

    bins = bin_matrix(problem.encoded)
    if feature is not None:
        # The other features' inputs are made constant, so that the tree cannot split on them.
        is_usable = np.array([learner_input.axis.features == {feature} for learner_input in problem.encoder.inputs])
        bins = np.where(is_usable, bins, 0)
    classifier = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=options.segments,
        min_samples_leaf=_MIN_LEAF_SHARE,
        random_state=draw_seed(rng),
    )
    tree = classifier.fit(bins, problem.data.is_positive, sample_weight=problem.data.weights).tree_
    return _Segmentation(tree.node_count, lambda values: wrap_tree(problem.encoder, tree, values))
