"""The three shapes of results say the same, with replays too."""

import json

import msgspec
import numpy as np
import pytest

from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.costs import build_cost_matrix
from breakeven.model.form import Feature, Layer, Model, Network, Spline
from breakeven.model.scorer import Scorer
from breakeven.scoring.batch import LogAnnotations, LogSettings, Replay
from breakeven.scoring.json_records import JsonBatch
from breakeven.scoring.pipeline import Decider
from breakeven.scoring.results.assembly import assemble_columns, assemble_frame, assemble_records
from breakeven.scoring.results.fields import OPTIONAL_FIELDS, CoreResult, layout_of
from breakeven_service.features.scoring.schemas import ScoreResult

FIRST = {
    "action": "flag",
    "probability": 0.25,
    "model_probability": 0.5,
    "threshold": 0.125,
    "expected_cost": 3.0,
    "explored": True,
}


@pytest.fixture
def batch():
    """Three logged records, of which the second is a replay."""
    layer = Layer(np.ones((1, 1)), np.zeros(1))
    spline = Spline(0, np.array([0.0, 1.0]), np.ones((1, 3)), 0.0)
    model = Model((Feature("x", "number"),), (spline,), (Network(np.zeros(1, np.int64), (layer,)),), layer)
    classes = ("0", "1")
    costs = build_cost_matrix({"false_positive": 1.0, "false_negative": 7.0}, classes)
    policy = CompiledPolicy(classes=classes, costs=costs, training_priors=(0.5, 0.5), priors=(0.9, 0.1))
    body = json.dumps({"records": [{"x": 0.1}, {"x": 0.5}, {"x": 0.9}]}).encode()
    batch = JsonBatch(Decider(Scorer(model), policy), body, b"", None, LogSettings(("id",), keeps_records=False))
    batch.annotations = LogAnnotations(["a", "b", "c"], [False] * 3, replays={1: Replay(4, FIRST)})
    return batch


def test_records_lists_and_frames_agree(batch):
    records = msgspec.to_builtins(assemble_records(batch))
    assert records[1] == FIRST | {"revision": 4, "id": "b", "replayed": True, "stored": True}
    assert "revision" not in records[0] and not records[0]["replayed"]
    by_column = {column.name: [record.get(column.name) for record in records] for column in layout_of(batch).columns}
    assert assemble_columns(batch) == by_column
    assert assemble_frame(batch, {}).drop("warning").to_dict(as_series=False) == by_column


def test_a_slice_finds_its_own_replays(batch):
    assert assemble_records(batch, slice(1, 3)) == assemble_records(batch)[1:]


def test_the_api_documents_every_field():
    assert set(ScoreResult.model_fields) == {*CoreResult.__struct_fields__, *(field.name for field in OPTIONAL_FIELDS)}
