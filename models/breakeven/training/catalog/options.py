"""The options of the strategies. Their bounds keep a fit, and the model that it stores, to a bearable size."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from breakeven.errors import pointer
from breakeven.model.form import Feature
from breakeven.training.catalog.record_cost import RecordCost, feature_place
from breakeven.training.catalog.strategy import OPTIONS_AT, Options

Learner = Annotated[Literal["boosting", "logistic", "forest", "tree"], Meta(description="The plain learner under it.")]
Trees = Annotated[int, Meta(ge=1, le=500, description="How many trees.")]
Leaves = Annotated[int, Meta(ge=2, le=256, description="The most leaves that a tree may have.")]
Rate = Annotated[float, Meta(ge=0.001, le=1, description="How much of each round's step is taken.")]
Ratio = Annotated[float, Meta(ge=0.001, le=1, description="Rare rows for each common row, afterwards.")]
Voters = Annotated[int, Meta(ge=1, le=512, description="The most neighbours that vote. Held-out rows may pick fewer.")]
Partners = Annotated[int, Meta(ge=1, le=50, description="A synthetic row lies towards one of so many neighbours.")]
Synthetic = Annotated[float, Meta(ge=0.1, le=20, description="Synthetic rows for each rare row.")]
Clusters = Annotated[int, Meta(ge=1, le=16, description="The most clusters in a class.")]
Cost = Annotated[float, Meta(gt=0, le=1e15)] | str


class Boosting(Options, frozen=True):
    trees: Trees = 100
    leaves: Leaves = 12
    learning_rate: Rate = 0.1


class Forest(Options, frozen=True):
    trees: Trees = 100
    leaves: Leaves = 128


class Tree(Options, frozen=True):
    leaves: Leaves = 32


class Neighbours(Options, frozen=True):
    neighbours: Voters = 128


class Wrapper(Options, frozen=True):
    learner: Learner = "boosting"


class CostWeights(Wrapper, frozen=True):
    false_negative: Annotated[
        Cost | None, Meta(description="What a miss costs: a number, or a formula of features. Default: the imbalance.")
    ] = None
    false_positive: Annotated[Cost, Meta(description="What a false alarm costs.")] = 1.0

    def check(self, features: Sequence[Feature]) -> None:
        for name in ("false_negative", "false_positive"):
            if (cost := getattr(self, name)) is not None:
                RecordCost(cost, features, at=OPTIONS_AT + pointer(name))


class Sampling(Wrapper, frozen=True):
    ratio: Ratio = 1.0


class Smote(Sampling, frozen=True):
    neighbours: Partners = 5


class SmoteUndersample(Smote, frozen=True):
    synthetic: Synthetic = 2.0


class Clustered(Wrapper, frozen=True):
    clusters: Clusters = 4


class Partition(Options, frozen=True):
    learner: Learner = "tree"
    parts: Annotated[int, Meta(ge=2, le=64, description="The most parts. Fewer are made if they reach 1 : 1.")] = 16


class Experts(Options, frozen=True):
    learner: Learner = "tree"
    rates: Annotated[int, Meta(ge=1, le=10, description="How many sampling rates each expert has.")] = 5


class Rounds(Options, frozen=True):
    trees: Trees = 60
    depth: Annotated[int, Meta(ge=1, le=8, description="Of each tree.")] = 3
    learning_rate: Rate = 0.5


class AdaCost(Rounds, frozen=True):
    cost_ratio: Annotated[
        Annotated[float, Meta(ge=1e-6, le=1e6)] | None,
        Meta(description="What a miss costs, in false alarms. Default: the imbalance."),
    ] = None


class SmoteBoost(Rounds, frozen=True):
    neighbours: Partners = 5
    synthetic: Synthetic = 2.0


class IsolationForest(Options, frozen=True):
    trees: Trees = 100
    rows: Annotated[int, Meta(ge=2, le=1024, description="How many common rows each tree isolates.")] = 256


class Inne(Options, frozen=True):
    sets: Annotated[int, Meta(ge=1, le=200, description="How many sets of spheres.")] = 100
    rows: Annotated[int, Meta(ge=2, le=128, description="How many common rows are the centres of a set.")] = 16


class OneClassSvm(Options, frozen=True):
    learns: Annotated[Literal["common", "rare"], Meta(description="The class to draw a boundary around.")] = "common"
    outside: Annotated[float, Meta(ge=0.01, le=0.9, description="The share of it to leave outside: nu.")] = 0.5


class Autoencoder(Options, frozen=True):
    units: Annotated[int, Meta(ge=1, le=16, description="Hidden units; at most half the inputs.")] = 3
    epochs: Annotated[int, Meta(ge=1, le=2000, description="Passes over the positive rows.")] = 80


class Subclasses(Options, frozen=True):
    learner: Learner = "logistic"
    clusters: Clusters = 3


class Segments(Options, frozen=True):
    learner: Learner = "logistic"
    segments: Annotated[int, Meta(ge=2, le=32, description="The most segments that get a model.")] = 4
    by: Annotated[str | None, Meta(description="The feature to split by. Default: any that a small tree picks.")] = None

    def place_of_by(self, features: Sequence[Feature]) -> int | None:
        return None if self.by is None else feature_place(self.by, features, at=OPTIONS_AT + "/by")

    def check(self, features: Sequence[Feature]) -> None:
        self.place_of_by(features)


class TreeNeighbours(Tree, frozen=True):
    neighbours: Voters = 128
    small_leaf: Annotated[int, Meta(ge=0, le=10_000, description="A leaf of at most so many rows defers.")] = 50
