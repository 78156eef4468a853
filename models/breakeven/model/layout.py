"""The memory layout of a model for scoring: a `Plan`, which `plan.py` writes and `kernels.py` reads.

A plan is a few flat arrays of fixed-size records. Floats of any length lie end to end in one array, the *pool*, and a
record's `start` is an index into it. The pool holds these things, with V for `VECTOR_FLOATS`:

    search tree  (2 ** depth,)            ascending edges as an implicit binary tree: entry 0 is unused, and the
                                          children of entry i are 2i and 2i + 1; spare entries are infinite
    lookup       (categories + 1,)        the value of each category, and last that of a missing one
    spline       (3,)                     its value for a missing one, its first break and its last break; then
                                          a search tree of its inner breaks; then
                 (pieces, 4)              each piece's start and its three coefficients
    code         (3,)                     its numbers of features, bits and hashes; then
                 (features, 2)            each feature, and its entry of `form.closed_category_counts`; then
                 (2 ** depth,)            for each bucket of hashes by their leading bits, where it starts; then
                 (hashes + 1,)            the hashes in order, and infinity
    code sum     (terms, 2)               each term's column, and where in the pool its table starts
    layer        (chunks, 1 + inputs, V)  for each chunk of V outputs, padded with zeros: their biases, then weights
    leaf values  (leaves,)                tree by tree, and each tree's from left to right
    votes        (centres + 1, 2)         as in `form.NearestCentres`
    spheres      (2, spheres)             the squared radii, then the values

Centres are laid out as a layer with one output for each centre. Its coordinates take the place of the weights, and
the height of an RBF feature takes that of the bias.

Trees compare one-byte bins, not floats. A *binning* is a column with up to 254 of the model's own thresholds as edges,
and a value's bin is the number of edges below it, so binning loses nothing. A column with more thresholds has several
binnings. A split sends a row right if `first_bin <= bin < first_bin + bin_count`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Floats, Ints

# A structured array, and one of its elements. The fields depend on the dtype, which mypy cannot follow.
Records = NDArray[Any]
Record = Any


def _record_dtype(**fields: str) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


# The codes for `kind` and `transform` are in `kernels.py`, because they are compiled into its machine code.
COLUMN = _record_dtype(
    kind="u1",
    feature="u4",
    transform="u1",
    start="u8",  # of its lookup, spline, code or code sum
    extent="u8",  # a lookup's number of categories, a code sum's of terms, or a spline's or a code's depth
)

BINNING = _record_dtype(
    column="u4",
    start="u8",  # of the search tree of its edges
    depth="u8",  # of that search tree
)

LAYER = _record_dtype(start="i8", inputs="i8", outputs="i8")

# A node of a tree, for a walk. A leaf is its own left child, with a test that no bin passes.
NODE = _record_dtype(
    left="u4",  # counted from its learner's first node; the right child comes next
    binning="u4",
    leaf="u4",  # a leaf's index among its learner's leaf values
    first_bin="u1",
    bin_count="u1",
)

# A split of a tree, for a sweep. A node goes by the number, within its tree, of the leftmost leaf under it.
# So a left child has its parent's number, and only the rows that go right need to move.
SPLIT = _record_dtype(binning="u4", first_bin="u1", bin_count="u1", node="u1", right_child="u1")

# A base learner. The fields that its kind does not use are zero.
LEARNER = _record_dtype(
    first_index="i8",  # where its entries in `Plan.indices` start
    trees="i8",
    depth="i8",  # of its deepest tree
    first_node="i8",
    values_start="i8",  # of its leaf values, votes or spheres
    can_sweep="?",  # whether a byte can number the leaves of each tree
    smoothing="f8",  # as in `form.Trees`, or 0 for none
    first_layer="i8",
    layers="i8",  # a learner with centres has two: its projection and its centres
    kind="u1",
    group_size="i8",  # the spheres in a set, or one more than the neighbours that vote
    first_score="i8",  # where it writes its scores
    scores_after="i8",  # how many scores there are once it has run
)


class Plan(NamedTuple):
    """A whole model as flat arrays."""

    columns: Records  # of COLUMN
    binnings: Records  # of BINNING
    learners: Records  # of LEARNER
    layers: Records  # of LAYER; the last is the stack
    nodes: Records  # of NODE
    splits: Records  # of SPLIT
    # For trees: where each tree's splits start, and where the last one's end. For other learners: their inputs.
    indices: Ints
    pool: Floats


def new_record(dtype: np.dtype[Any], **fields: float) -> Record:
    """Makes one record, with zero in the fields that are not given."""
    record = np.zeros((), dtype)
    for name, value in fields.items():
        record[name] = value
    return record
