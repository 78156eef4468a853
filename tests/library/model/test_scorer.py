"""The kernels, against the plainest reading of the stored form."""

import gzip
import math
import subprocess
import sys
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from breakeven._base.serialisation import FORMAT, digest_of, pack, unpack
from breakeven.errors import InvalidInput
from breakeven.model.form import (
    Feature,
    Layer,
    LookupColumn,
    Model,
    Network,
    RbfFeatures,
    Spline,
    TreeNodes,
    Trees,
    ValueColumn,
)
from breakeven.model.scorer import Scorer, find_score_for_probability

FEATURES = (Feature("a", "number"), Feature("b", "number"), Feature("c", "category", tuple("vwxyz")))
LINE = Layer(np.ones((1, 1)), np.zeros(1))


def random_tree(random, splits, cuts):
    nodes = [[-1, -1, 0, 0.0, math.inf, False, random.normal()]]
    for _ in range(splits):
        node = nodes[random.choice([place for place, each in enumerate(nodes) if each[0] < 0])]
        column = random.integers(3)
        node[:6] = len(nodes), len(nodes) + 1, column, random.choice(cuts), math.inf, random.random() < 0.5
        if column == 2:  # one category against the rest
            code = random.integers(5)
            node[3:6] = code - 0.5, code + 0.5, False
        nodes += [[-1, -1, 0, 0.0, math.inf, False, random.normal()] for _ in range(2)]
    return TreeNodes(*map(np.array, zip(*nodes, strict=True)))


def slow_tree(tree, columns):
    node = 0
    while tree.left[node] >= 0:
        x = columns[tree.column[node]]
        goes_right = tree.missing_right[node] if math.isnan(x) else tree.low[node] < x <= tree.high[node]
        node = tree.right[node] if goes_right else tree.left[node]
    return tree.value[node]


def slow_column(column, row):
    x = row[column.feature]
    if isinstance(column, LookupColumn):
        return column.table[int(x) if 0 <= x < 5 else -1]
    if isinstance(column, ValueColumn):
        return x
    if math.isnan(x):
        return column.missing
    x = np.clip(x, column.breaks[0], column.breaks[-1])
    piece = min(np.searchsorted(column.breaks, x, "right"), len(column.coefficients)) - 1
    return np.polyval(column.coefficients[piece, ::-1], x - column.breaks[piece])


def random_model(random, *, trees=12, splits=20, cuts=40):
    cuts = np.append(random.normal(size=cuts), [np.inf, -np.inf])
    breaks = np.sort(cuts[: random.integers(2, 12)])
    columns = (
        ValueColumn(0),
        ValueColumn(1),
        LookupColumn(2, np.array([0, 1, 2, 3, 4, np.nan])),
        Spline(0, breaks, random.normal(size=(len(breaks) - 1, 3)), 0.3),
        LookupColumn(2, random.normal(size=6)),
    )
    boosted, bagged = ([random_tree(random, random.integers(splits + 1), cuts) for _ in range(trees)] for _ in range(2))
    layers = [Layer(random.normal(size=shape), random.normal(size=shape[1])) for shape in [(2, 37), (37, 9), (9, 2)]]
    stack = Layer(random.normal(size=(5, 2)), random.normal(size=2))
    bumps = RbfFeatures(np.array([4, 3]), layers[0], random.normal(size=(45, 37)), random.normal(size=45))
    network = Network(np.array([4, 3]), tuple(layers))
    model = Model(
        FEATURES, columns, (Trees.from_nodes(boosted), network, Trees.from_nodes(bagged, smoothing=0.01), bumps), stack
    )

    def slow(row):
        values = [slow_column(column, row) for column in columns]
        units = np.array([values[4], values[3]]) @ layers[0].weights + layers[0].bias
        bumped = bumps.heights @ (1 / (1 + np.linalg.norm(units - bumps.centres, axis=1)))
        for layer in layers[1:]:
            units = np.maximum(units, 0) @ layer.weights + layer.bias
        share = np.clip(sum(slow_tree(tree, values) for tree in bagged), 0, 1)
        scores = [sum(slow_tree(tree, values) for tree in boosted), *units, math.log((share + 0.01) / (1.01 - share))]
        return [0, *([*scores, bumped] @ stack.weights + stack.bias)]

    on_and_beside = np.concatenate(
        [cuts[:-2], np.nextafter(cuts[:-2], 9), [np.nan] * (len(cuts) // 8), [1e300, -1e300]]
    )
    rows = np.column_stack(
        [*random.choice(on_and_beside, (2, 300)), random.choice([0, 1, 2, 3, 4, -1, 5, np.nan], 300)]
    )
    return model, slow, rows


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([(12, 20, 40), (3, 255, 900), (2, 700, 3000), (1, 0, 12), (9, 60, 254)]))
def test_the_kernels_agree_with_the_plain_reading_at_every_batch_size(seed, shape):
    model, slow, rows = random_model(
        np.random.default_rng(seed), **dict(zip(("trees", "splits", "cuts"), shape, strict=True))
    )
    scorer = Scorer(unpack(pack(model), Model))
    together = scorer.logits(rows)
    assert together == pytest.approx(np.array([slow(row) for row in rows]), abs=1e-10)
    for size in (1, 2, 7, 8, 64, 65, 257):
        apart = np.vstack([scorer.logits(rows[start : start + size]) for start in range(0, len(rows), size)])
        assert (apart == together).all()
    assert scorer.logits(rows[:0]).shape == (0, 3)


def identity_of(transform, kind="datetime"):
    curve = Spline(0, np.array([-100.0, 100.0]), np.array([[-100.0, 1, 0]]), -7.0, transform)
    return Scorer(Model((Feature("t", kind),), (curve,), (Network(np.array([0]), (LINE,)),), LINE))


def test_calendar_parts_match_the_standard_library():
    seconds = np.append(np.random.default_rng(0).integers(-4e9, 8e9, 2000), [0, -1, 951782400, 951868799]).astype(float)
    times = [datetime.fromtimestamp(each, UTC) for each in seconds]
    parts = {
        "hour": [each.hour + each.minute / 60 + each.second / 3600 for each in times],
        "weekday": [each.weekday() for each in times],
        "day": [each.day for each in times],
        "month": [each.month for each in times],
    }
    for transform, expected in parts.items():
        assert identity_of(transform).logits(np.append(seconds, np.nan)[:, None])[:, 1] == pytest.approx(
            [*expected, -7]
        )


def test_a_score_threshold_inverts_the_model():
    assert find_score_for_probability(identity_of("logit", "number"), 0.2) == pytest.approx(0.2)
    assert find_score_for_probability(identity_of("value", "number"), 0.2) == pytest.approx(math.log(0.25))
    assert find_score_for_probability(identity_of("value", "number"), 1e-60) is None
    assert (np.diff(identity_of("logit", "number").logits(np.array([[0], [1e-90], [1e-40], [1e-9]]))[:, 1]) > 0).all()


@pytest.mark.parametrize(
    "damage",
    [
        lambda trees: {"column": trees.column + 5},
        lambda trees: {"column": trees.column - 1},
        lambda trees: {"is_split": trees.is_split[::-1]},
        lambda trees: {"count": trees.count + 1},
        lambda trees: {"values": trees.values[:-1]},
        lambda trees: {"values": trees.values * np.nan},
        lambda trees: {"low": trees.low * np.nan},
    ],
)
def test_a_damaged_model_never_reaches_a_kernel(damage):
    model = random_model(np.random.default_rng(0))[0]
    members = (msgspec.structs.replace(model.members[0], **damage(model.members[0])), *model.members[1:])
    with pytest.raises(InvalidInput, match="damaged"):
        Scorer(msgspec.structs.replace(model, members=members))


def test_a_model_is_json_with_a_format_number_and_a_stable_digest():
    model = random_model(np.random.default_rng(0))[0]
    document = msgspec.json.decode(gzip.decompress(pack(model)))
    assert document["format"] == 1
    assert digest_of(unpack(pack(model), Model)) == digest_of(model)
    with pytest.raises(InvalidInput, match=f"format {FORMAT + 1}"):
        unpack(gzip.compress(msgspec.json.encode(document | {"format": FORMAT + 1})), Model)


def test_a_worker_starts_without_the_libraries_of_training_and_tables():
    code = "import sys, breakeven_service.runtime.app as app; app.warm_up(); "
    code += "sys.exit(bool({'sklearn', 'polars', 'pyarrow'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
