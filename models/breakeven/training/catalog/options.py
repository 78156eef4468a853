"""The options of the strategies. Their bounds keep a fit, and the model that it stores, to a bearable size.

The descriptions are part of the API: `GET /v1/strategies` serves them.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from breakeven.model.form import Feature
from breakeven.training.catalog.record_cost import RecordCost, find_feature_index
from breakeven.training.catalog.strategy import OPTIONS_AT, Options

PlainLearnerName = Annotated[
    Literal["boosting", "logistic", "forest", "tree"], Meta(description="The plain learner under it.")
]
TreeCount = Annotated[int, Meta(ge=1, le=500, description="How many trees.")]
MaxLeaves = Annotated[int, Meta(ge=2, le=256, description="The most leaves that a tree may have.")]
LearningRate = Annotated[float, Meta(ge=0.001, le=1, description="How much of each round's step is taken.")]
SamplingRatio = Annotated[float, Meta(ge=0.001, le=1, description="Rare rows for each common row, afterwards.")]
MaxNeighbours = Annotated[
    int, Meta(ge=1, le=512, description="The most neighbours that vote. Held-out rows may pick fewer.")
]
SmoteNeighbours = Annotated[
    int, Meta(ge=1, le=50, description="A synthetic row lies towards one of so many neighbours.")
]
SyntheticRatio = Annotated[float, Meta(ge=0.1, le=20, description="Synthetic rows for each rare row.")]
MaxClusters = Annotated[int, Meta(ge=1, le=16, description="The most clusters in a class.")]
CostOrFormula = Annotated[float, Meta(gt=0, le=1e15)] | str


class BoostingOptions(Options, frozen=True):
    """The size and step of gradient-boosted trees."""

    trees: TreeCount = 100
    leaves: MaxLeaves = 12
    learning_rate: LearningRate = 0.1


class ForestOptions(Options, frozen=True):
    """The size of a forest, for `random_forest` and `balanced_bagging`."""

    trees: TreeCount = 100
    leaves: MaxLeaves = 128


class TreeOptions(Options, frozen=True):
    """The size of a single tree."""

    leaves: MaxLeaves = 32


class NeighboursOptions(Options, frozen=True):
    """The size of a nearest-neighbour vote."""

    neighbours: MaxNeighbours = 128


class WrapperOptions(Options, frozen=True):
    """The plain learner to which a strategy hands its resampled or reweighted rows."""

    learner: PlainLearnerName = "boosting"


class CostWeightsOptions(WrapperOptions, frozen=True):
    """The costs of the two mistakes, by which rows are weighted."""

    false_negative: Annotated[
        CostOrFormula | None,
        Meta(description="What a miss costs: a number, or a formula of features. Default: the imbalance."),
    ] = None
    false_positive: Annotated[CostOrFormula, Meta(description="What a false alarm costs.")] = 1.0

    def check(self, features: Sequence[Feature]) -> None:
        # Constructing a RecordCost parses the formula and looks up its features.
        if self.false_negative is not None:
            RecordCost(self.false_negative, features, at=OPTIONS_AT + "/false_negative")
        RecordCost(self.false_positive, features, at=OPTIONS_AT + "/false_positive")


class SamplingOptions(WrapperOptions, frozen=True):
    """The class ratio that over- or under-sampling aims for."""

    ratio: SamplingRatio = 1.0


class SmoteOptions(SamplingOptions, frozen=True):
    """The class ratio to aim for, and the neighbourhood in which synthetic rows are made."""

    neighbours: SmoteNeighbours = 5


class SmoteUndersampleOptions(SmoteOptions, frozen=True):
    """How far SMOTE goes before under-sampling takes over."""

    synthetic: SyntheticRatio = 2.0


class ClusterOversampleOptions(WrapperOptions, frozen=True):
    """How finely each class is clustered before its clusters are levelled."""

    clusters: MaxClusters = 4


class PartitionOptions(Options, frozen=True):
    """How the common rows are divided, and what learns each part."""

    learner: PlainLearnerName = "tree"
    parts: Annotated[int, Meta(ge=2, le=64, description="The most parts. Fewer are made if they reach 1 : 1.")] = 16


class ExpertsOptions(Options, frozen=True):
    """The models that make up each expert of `mixture_of_experts`."""

    learner: PlainLearnerName = "tree"
    rates: Annotated[int, Meta(ge=1, le=10, description="How many sampling rates each expert has.")] = 5


class AdaBoostOptions(Options, frozen=True):
    """The size and step of AdaBoost and its variants."""

    trees: TreeCount = 60
    depth: Annotated[int, Meta(ge=1, le=8, description="Of each tree.")] = 3
    learning_rate: LearningRate = 0.5


class AdaCostOptions(AdaBoostOptions, frozen=True):
    """AdaBoost's options, and how much dearer a miss is than a false alarm."""

    cost_ratio: Annotated[
        Annotated[float, Meta(ge=1e-6, le=1e6)] | None,
        Meta(description="What a miss costs, in false alarms. Default: the imbalance."),
    ] = None


class SmoteBoostOptions(AdaBoostOptions, frozen=True):
    """AdaBoost's options, and the synthetic rows that each round adds."""

    neighbours: SmoteNeighbours = 5
    synthetic: SyntheticRatio = 2.0


class IsolationForestOptions(Options, frozen=True):
    """The number of isolation trees, and the subsample of each."""

    trees: TreeCount = 100
    rows: Annotated[int, Meta(ge=2, le=1024, description="How many common rows each tree isolates.")] = 256


class InneOptions(Options, frozen=True):
    """The number of iNNE's sets of spheres, and the subsample of each."""

    sets: Annotated[int, Meta(ge=1, le=200, description="How many sets of spheres.")] = 100
    rows: Annotated[int, Meta(ge=2, le=128, description="How many common rows are the centres of a set.")] = 16


class OneClassSvmOptions(Options, frozen=True):
    """Which class the boundary encloses, and how tightly."""

    learns: Annotated[Literal["common", "rare"], Meta(description="The class to draw a boundary around.")] = "common"
    outside: Annotated[float, Meta(ge=0.01, le=0.9, description="The share of it to leave outside: nu.")] = 0.5


class AutoencoderOptions(Options, frozen=True):
    """The width of the bottleneck, and the length of training."""

    units: Annotated[int, Meta(ge=1, le=16, description="Hidden units; at most half the inputs.")] = 3
    epochs: Annotated[int, Meta(ge=1, le=2000, description="Passes over the positive rows.")] = 80


class SubclassesOptions(Options, frozen=True):
    """How finely the positive class is clustered, and what learns each cluster."""

    learner: PlainLearnerName = "logistic"
    clusters: MaxClusters = 3


class SegmentsOptions(Options, frozen=True):
    """How the rows are segmented, and what learns each segment."""

    learner: PlainLearnerName = "logistic"
    segments: Annotated[int, Meta(ge=2, le=32, description="The most segments that get a model.")] = 4
    by: Annotated[str | None, Meta(description="The feature to split by. Default: any that a small tree picks.")] = None

    def find_split_feature(self, features: Sequence[Feature]) -> int | None:
        """The index of the feature that `by` names, or None if it is not set."""
        if self.by is None:
            return None
        return find_feature_index(self.by, features, at=OPTIONS_AT + "/by")

    def check(self, features: Sequence[Feature]) -> None:
        self.find_split_feature(features)


class TreeNeighboursOptions(TreeOptions, frozen=True):
    """The size of the tree, and which of its leaves defer to how many neighbours."""

    neighbours: MaxNeighbours = 128
    small_leaf: Annotated[int, Meta(ge=0, le=10_000, description="A leaf of at most so many rows defers.")] = 50
