"""The stored form of a model: plain data, which opens under any later library and runs no code.

    features -> columns -> each base learner's scores -> the stack -> one logit per class beyond the first

A row is one float64 per feature: a number, a category's position in `Feature.categories`, a time in seconds since
1970 UTC, or a text's score. NaN is a missing value, and so is a position outside the categories. The model's `gaps`
extend the row, and columns and rules number them after the features.

The tags, field names and field order of these structs are the file format, and a model's digest hashes them.
"""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.model.rule_form import Rule
from breakeven.tables.notation import Notation
from breakeven.tables.spelling import key_of

FeatureType = Literal["number", "category", "datetime", "text"]
Transform = Literal["value", "logit", "hour", "weekday", "day", "month"]
Statistic = Literal[
    "count", "total", "over_mean", "above_mean", "known", "positives", "positive_rate", "days_since", "mean", "trend"
]

REACH_EPSILON = 1e-4  # keeps the weights of a `NearestCentres` vote finite when its neighbours coincide
TYPICAL_VALUES = 12  # of each feature and gap, for explanations
MAX_TEXT_KEYS = 2**17
MAX_HISTORY_KEYS = 8
MAX_FIELDS_PER_KEY = 3
MAX_HISTORY_AMOUNTS = 8
MAX_HALF_LIVES = 12
AMOUNT_STATISTICS: tuple[Statistic, ...] = ("total", "over_mean", "above_mean", "mean", "trend")
OUTCOME_STATISTICS: tuple[Statistic, ...] = ("positives", "positive_rate", "known")
OWN_AMOUNT_STATISTICS: tuple[Statistic, ...] = ("over_mean", "above_mean", "trend")  # they rise with the record's
HALF_LIVES_TO_DECAY_AWAY = 20  # which leave a millionth


class TextModel(msgspec.Struct, frozen=True):
    """A linear model of a text's hashed n-grams, which `text_kernels` defines. It holds no text.

    `keys` are ascending uint32s, and `weights` has a float32 for each, all little-endian. They are bytes and not
    arrays, so that features can be compared and hashed.
    """

    keys: bytes = b""
    weights: bytes = b""

    @classmethod
    def from_arrays(cls, keys: NDArray[np.uint32], weights: NDArray[np.float32]) -> Self:
        return cls(keys.astype("<u4").tobytes(), weights.astype("<f4").tobytes())

    def arrays(self) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
        """The keys and the weights."""
        return np.frombuffer(self.keys, "<u4"), np.frombuffer(self.weights, "<f4")


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    """One named input of a model.

    `categories` are keys (see `key_of`). A feature that is a `flag` holds no or yes, and takes any spelling of them.
    `notation` is how its column was written in training, unless that was plain. Where `monotone` is 1, the positive
    class's log-odds never fall as the feature rises, and where it is -1 they never rise.

    A `clock` is a time that moves on with the rows, so that no later row has a value from training. Only its place in
    the day, week, month and year is read. A record may lack a feature that is `optional`, which is then missing.

    A `hashed` category has so many values that new ones are to be expected. Any that is not among `categories` stands
    in a row as a hash of its key. That is negative, and so missing to every column but a `CodePosition`.

    A feature of the type text is the score that its `text` model gives; until it has one, it is a digest of the text.
    One field may be several features: a category and a score, or a score for each class. All but its first then come
    after the first features of all fields.
    """

    name: str
    type: FeatureType
    categories: tuple[str, ...] = ()
    flag: bool = False
    notation: Notation | None = None
    monotone: Literal[-1, 0, 1] = 0
    clock: bool = False
    optional: bool = False
    hashed: bool = False
    text: TextModel | None = None

    @property
    def STORED_FORMAT(self) -> int:
        """The oldest format that holds this feature."""
        return 3 if self.monotone or self.clock or self.optional or self.hashed or self.type == "text" else 1


def record_fields(features: Sequence[Feature]) -> list[Feature]:
    """The first feature of each name, as callers see it: with the type text if any feature of that name has it."""
    fields: dict[str, Feature] = {}
    for feature in features:
        first = fields.setdefault(feature.name, feature)
        if feature.type == "text":
            fields[feature.name] = msgspec.structs.replace(first, type="text")
    return list(fields.values())


class Gap(msgspec.Struct, frozen=True):
    """A number that is derived from a row: the days from the time feature `start` to the time feature `end`.

    With a `day_start`, it counts whole calendar days, which begin that many seconds after midnight UTC. `typical` has
    its typical values, for explanations, with None for a missing one.
    """

    STORED_FORMAT: ClassVar[int] = 3

    start: int
    end: int
    day_start: float | None = None
    typical: tuple[float | None, ...] = ()


def gap_name(start: str, end: str) -> str:
    """What rules and reasons call the gap between the features of these names."""
    return f"days from {start} to {end}"


def with_gap_features(features: Sequence[Feature], gaps: Sequence[Gap]) -> tuple[Feature, ...]:
    """A feature for each number of an extended row: the model's own, and then one for each gap."""
    names = [gap_name(features[gap.start].name, features[gap.end].name) for gap in gaps]
    return (*features, *(Feature(name, "number") for name in names))


class HistoryInput(msgspec.Struct, frozen=True, omit_defaults=True):
    """A field of a record that history reads. A key's feature is a category with no `categories`.

    A time that is a number is multiplied by `seconds_per_unit`. To a key that `holds_numbers`, 3.10 is 3.1 and 07 is 7.
    """

    role: Literal["time", "key", "amount"]
    feature: Feature
    seconds_per_unit: float = 1.0
    holds_numbers: bool = False

    @property
    def identity(self) -> tuple[str, str]:
        """What makes it the same input in another version."""
        return self.role, key_of(self.feature.name)


class HistoryFeature(msgspec.Struct, frozen=True, omit_defaults=True):
    """The model's feature of this `name` is a statistic of an entity's earlier records. The rest are indices."""

    name: str
    key: int
    statistic: Statistic
    half_life: int = 0
    amount: int = 0


class History(msgspec.Struct, frozen=True, kw_only=True):
    """What a model knows of the records before each record. `history/kernels.py` defines the statistics.

    The values of a key's fields name an *entity*. `half_lives` ascend, and they and `outcome_delay` are in seconds.
    With no delay, outcomes are not used.
    """

    STORED_FORMAT: ClassVar[int] = 4

    time: HistoryInput
    keys: tuple[tuple[HistoryInput, ...], ...]
    amounts: tuple[HistoryInput, ...]
    half_lives: tuple[float, ...]
    outcome_delay: float | None
    features: tuple[HistoryFeature, ...]

    @property
    def inputs(self) -> tuple[HistoryInput, ...]:
        """The time, each field of the keys once, and the amounts."""
        return (self.time, *dict.fromkeys(field for key in self.keys for field in key), *self.amounts)

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def horizon(self) -> float:
        """The seconds after which a record has decayed away."""
        return HALF_LIVES_TO_DECAY_AWAY * self.half_lives[-1]


class ValueColumn(msgspec.Struct, frozen=True, tag="value"):
    """A column that is a number or time feature, transformed. Missing stays missing, so only trees can read it.

    `logit` first clips to [1e-300, 1 - 1e-15], and a result y below -34 becomes `-34 - log1p(-34 - y)`: tiny scores
    keep their order, and 0 is no outlier. `hour` is fractional, `weekday` counts from Monday = 0, and `day` and `month`
    count from 1.
    """

    feature: int
    transform: Transform = "value"


class Spline(msgspec.Struct, frozen=True, tag="curve"):
    """A column that is a piecewise quadratic of a transformed number or time feature, and level outside its breaks.

    `breaks` (pieces + 1,) ascend, and `coefficients` is (pieces, 3). From `breaks[i]` on, the column is
    `c0 + d * (c1 + d * c2)`, where `c = coefficients[i]` and `d = x - breaks[i]`. It is `missing` where x has no value.
    """

    feature: int
    breaks: Floats
    coefficients: Floats
    missing: float
    transform: Transform = "value"


class LookupColumn(msgspec.Struct, frozen=True, tag="lookup"):
    """A column that is `table[position]` of a category feature.

    `table` is (categories + 1,), and its last entry is for a missing value.
    """

    feature: int
    table: Floats


class CodePosition(msgspec.Struct, frozen=True, tag="code_position"):
    """A column that finds a *code*: the value of one feature, or the values of several together.

    The values are hashed to `bits` bits (see `kernels.hash_codes`). The column is the position of that hash among
    `hashes`, which ascend, or their number if it is not there. At least `min_rows` training rows had each code.
    """

    STORED_FORMAT: ClassVar[int] = 3

    features: tuple[int, ...]
    bits: int
    hashes: Ints
    min_rows: int


class CodeSum(msgspec.Struct, frozen=True, tag="code_sum"):
    """A column that adds up one entry of a table for each of `columns`, which are earlier `CodePosition`s.

    `tables` holds their tables end to end. Each has an entry for each hash, and a last one for any other code.
    """

    STORED_FORMAT: ClassVar[int] = 3

    columns: Ints
    tables: Floats


Column = ValueColumn | Spline | LookupColumn | CodePosition | CodeSum


def closed_category_counts(features: Sequence[Feature], indices: Sequence[int]) -> Ints:
    """For each of these features of a code: its number of categories if any other value is missing, and else 0."""
    return np.array([0 if features[index].hashed else len(features[index].categories) for index in indices], np.int64)


class TreeNodes(msgspec.Struct, frozen=True):
    """One tree as libraries give it: arrays by node, with the root first and `left` negative at a leaf.

    `Trees` says what the test of a split means.
    """

    left: Ints
    right: Ints
    column: Ints
    low: Floats
    high: Floats
    missing_right: Flags
    value: Floats


class Trees(msgspec.Struct, frozen=True, tag="trees"):
    """A base learner with one score: the sum of the leaves that a row reaches in `count` trees.

    Nodes lie level by level across all trees, so the roots come first and the children of the k-th split are nodes
    `count + 2k` and `count + 2k + 1`. `is_split` has an entry for each node; `column`, `low`, `high` and
    `missing_right` have one for each split; and `values` has one for each leaf. A row goes right if `low < x <= high`,
    or if x is missing and `missing_right` is set, which needs an infinite `high`.

    With a `smoothing` e the sum is a share p, and the score is `log((p + e) / (1 - p + e))`.
    """

    count: int
    is_split: Flags
    column: Ints
    low: Floats
    high: Floats
    missing_right: Flags
    values: Floats
    smoothing: float | None = None

    @classmethod
    def from_nodes(cls, trees: Sequence[TreeNodes], *, smoothing: float | None = None) -> Self:
        """Merges separate trees into the stored order. Raises ValueError unless each of them is a tree."""
        nodes = _concatenate_nodes(trees)
        is_split = nodes.left >= 0
        order = _order_by_level(nodes, tree_sizes=np.array([len(tree.left) for tree in trees]))
        splits = order[is_split[order]]
        leaves = order[~is_split[order]]
        return cls(
            count=len(trees),
            is_split=is_split[order],
            column=nodes.column[splits],
            low=nodes.low[splits],
            high=nodes.high[splits],
            missing_right=nodes.missing_right[splits],
            values=nodes.value[leaves],
            smoothing=smoothing,
        )


def _concatenate_nodes(trees: Sequence[TreeNodes]) -> TreeNodes:
    """Joins the trees' arrays end to end. Children keep their numbers within their own tree."""
    return TreeNodes(
        left=np.concatenate([np.asarray(tree.left, np.int64) for tree in trees]),
        right=np.concatenate([np.asarray(tree.right, np.int64) for tree in trees]),
        column=np.concatenate([np.asarray(tree.column, np.int64) for tree in trees]),
        low=np.concatenate([np.asarray(tree.low, np.float64) for tree in trees]),
        high=np.concatenate([np.asarray(tree.high, np.float64) for tree in trees]),
        missing_right=np.concatenate([np.asarray(tree.missing_right, np.bool_) for tree in trees]),
        value=np.concatenate([np.asarray(tree.value, np.float64) for tree in trees]),
    )


def _order_by_level(nodes: TreeNodes, tree_sizes: Ints) -> Ints:
    """The indices of concatenated nodes, breadth first across all trees. Raises ValueError unless they are trees."""
    is_split = nodes.left >= 0
    children = np.stack([nodes.left, nodes.right], axis=1)
    size_of_own_tree = np.repeat(tree_sizes, tree_sizes)
    if ((children[is_split] < 1) | (children[is_split] >= size_of_own_tree[is_split, None])).any():
        raise ValueError("a node's child is outside its tree")

    roots = np.cumsum(tree_sizes) - tree_sizes
    children += np.repeat(roots, tree_sizes)[:, None]
    parent_counts = np.bincount(children[is_split].ravel(), minlength=1)
    if parent_counts.max() > 1:
        raise ValueError("a node has two parents")

    levels = []
    level = roots
    while len(level):
        levels.append(level)
        parents = level[is_split[level]]
        level = children[parents].ravel()
    return np.concatenate(levels)


class Layer(msgspec.Struct, frozen=True):
    """A dense layer, `inputs @ weights + bias`. `weights` is (inputs, outputs)."""

    weights: Floats
    bias: Floats


class Network(msgspec.Struct, frozen=True, tag="network"):
    """A base learner that is a dense network of `columns`, with a score for each output of its last layer.

    A ReLU lies between layers, so a network of one layer is a linear model.
    """

    columns: Ints
    layers: tuple[Layer, ...]


class RbfFeatures(msgspec.Struct, frozen=True, tag="bumps"):
    """A base learner with one score: a weighted sum of radial basis functions.

    The score is the sum of `heights[m] / (1 + |u - centres[m]|)`, where u is the projection of its columns and the
    distance is Euclidean. `centres` is (centres, the projection's outputs).
    """

    columns: Ints
    projection: Layer
    centres: Floats
    heights: Floats


class SyntheticRbfFeatures(RbfFeatures, frozen=True, tag="synthetic_bumps"):
    """`RbfFeatures` whose centres were drawn at random, and so are no training rows. It scores in the same way."""

    STORED_FORMAT: ClassVar[int] = 2


class NearestCentres(msgspec.Struct, frozen=True, tag="nearest"):
    """A base learner with one score: the log-odds of a vote among the centres nearest to the projection of its columns.

    `neighbours` centres vote. `votes` is (centres + 1, 2): against, and for. Its last row always counts once. A centre
    at squared distance d counts `(r - d) / (r + LEAST_REACH)` times, where the reach r is the squared distance of the
    first centre to be left out. So a vote fades before its centre drops out, and no tie needs breaking.
    """

    columns: Ints
    projection: Layer
    centres: Floats
    votes: Floats
    neighbours: int


class Spheres(msgspec.Struct, frozen=True, tag="spheres"):
    """A base learner with one score: a sum over sets of spheres.

    Each set adds the value of its first sphere that holds the projection of the columns; a point on the surface is
    outside. `radii` and `values` are (sets, spheres), and `centres` has a row for each sphere, set by set.
    """

    columns: Ints
    projection: Layer
    centres: Floats
    radii: Floats
    values: Floats


class Mixer(msgspec.Struct, frozen=True, tag="mixer"):
    """A network over earlier learners' scores.

    It reads the last scores so far, as many as its first layer has inputs, and its outputs take their place.
    """

    layers: tuple[Layer, ...]


LearnerWithCentres = RbfFeatures | NearestCentres | Spheres
BaseLearner = Trees | Network | RbfFeatures | SyntheticRbfFeatures | NearestCentres | Spheres | Mixer


def count_scores(learners: Sequence[BaseLearner]) -> int:
    """How many scores there are once these base learners have run."""
    count = 0
    for learner in learners:
        if isinstance(learner, Network):
            count += learner.layers[-1].bias.size
        elif isinstance(learner, Mixer):
            count += learner.layers[-1].bias.size - len(learner.layers[0].weights)
        else:
            count += 1
    return count


class Model(msgspec.Struct, frozen=True, omit_defaults=True):
    """A whole model: its features, the columns made of them, its base learners (`members`) and their stack.

    `stack` maps the base learners' scores, in order, to the log-odds of each later class against the first.
    `rules` serve only to explain by: the base learners give the scores. The features that `history` names are no
    fields of a record, and are worked out from the records before it.
    """

    features: tuple[Feature, ...]
    columns: tuple[Column, ...]
    members: tuple[BaseLearner, ...]
    stack: Layer
    rules: tuple[Rule, ...] = ()
    gaps: tuple[Gap, ...] = ()
    history: History | None = None

    @property
    def fields(self) -> list[Feature]:
        """What a caller sends: the `record_fields` that are not from history, and then what only history reads."""
        if self.history is None:
            return record_fields(self.features)
        from_history = self.history.feature_names
        fields = {field.name: field for field in record_fields(self.features) if field.name not in from_history}
        for each in self.history.inputs:
            fields[each.feature.name] = msgspec.structs.replace(
                fields.get(each.feature.name, each.feature), optional=False
            )
        return list(fields.values())

    @property
    def extended_features(self) -> tuple[Feature, ...]:
        """What columns and rules read: the features, and then the gaps."""
        return with_gap_features(self.features, self.gaps)

    @property
    def holds_training_rows(self) -> bool:
        """Whether a base learner has centres that are training rows, or means of as few as one.

        Scaling and projecting them does not make them anonymous.
        """
        return any(
            isinstance(learner, LearnerWithCentres) and not isinstance(learner, SyntheticRbfFeatures)
            for learner in self.members
        )
