"""JSON records and tables are read by the model's own types, and alike."""

import json

import numpy as np
import pytest

from breakeven.errors import InvalidInput, TooLarge
from breakeven.model import records
from breakeven.model.encode import encode_table
from breakeven.model.form import Feature
from breakeven.model.values import UNSEEN, FeatureReader
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file

FEATURES = [
    Feature("amount", "number"),
    Feature("insured", "number", flag=True),
    Feature("branch", "category", ("007", "1", "na", "true")),
    Feature("owner", "category", ("no", "yes"), flag=True),
    Feature("at", "datetime"),
]
PLAIN = {"amount": 12.5, "insured": 1, "branch": "1", "owner": "yes", "at": "1970-01-02"}
ROW = [12.5, 1, 1, 1, 86400]


def decoder(features=FEATURES, absent_is_missing=False):
    readers = [FeatureReader(feature) for feature in features]
    return records.RecordDecoder(readers, absent_is_missing=absent_is_missing)


def body(*each):
    return json.dumps({"records": each}).encode()


@pytest.mark.parametrize(
    "change",
    [
        {"amount": "12.5"},
        {"amount": " 1.25e1 "},
        {"insured": True},
        {"insured": "Yes"},
        {"insured": "1.0"},
        {"branch": 1},
        {"branch": 1.0},
        {"branch": " 1.0"},
        {"owner": True},
        {"owner": 1},
        {"owner": " YES "},
        {"owner": "\uff59es"},
        {"at": "1970-01-02T01:00:00+01:00"},
        {"extra": {"deep": [1, {"amount": 3}]}},
    ],
    ids=str,
)
def test_spellings_of_one_record_read_alike_in_json_and_in_a_table(change):
    record = dict(reversed((PLAIN | change).items()))
    assert decoder().decode(body(record), {}).tolist() == [ROW]
    record.pop("extra", None)
    table = read_file(json.dumps(record).encode(), ReadOptions())
    assert encode_table(table, [FeatureReader(feature) for feature in FEATURES], ReadOptions()).rows().tolist() == [ROW]


def test_true_is_not_taken_for_a_remembered_one():
    reading = decoder()
    codes = [reading.decode(body(PLAIN | {"branch": value}), {})[0, 2] for value in (1, True, "007", 7, "NA")]
    assert codes == [1, 3, 0, UNSEEN, 2]


@pytest.mark.parametrize(
    "change",
    [{"amount": value} for value in ("", "nan", "inf", "1_0", "1,5", True, [1], float("nan"), float("inf"), 10**400)]
    + [{"branch": []}, {"branch": float("nan")}, {"insured": "maybe"}, {"at": "03/04/2026"}, {"at": 5}],
    ids=lambda change: str(change)[:30],
)
def test_a_bad_value_is_pointed_at(change):
    with pytest.raises(InvalidInput) as error:
        decoder().decode(body(PLAIN, PLAIN | change), {})
    assert [fault.pointer for fault in error.value.faults] == [f"/records/1/{next(iter(change))}"]


def test_only_null_is_missing_unless_absent_is_too():
    assert np.isnan(decoder().decode(body(dict.fromkeys(PLAIN)), {})).all()
    assert np.isnan(decoder(absent_is_missing=True).decode(body({}), {})).all()
    with pytest.raises(InvalidInput, match=r'"amount" is absent\. Send it'):
        decoder().decode(body({"amounts": 1}), {})


@pytest.mark.parametrize("name", ['say "hi"', "back\\slash", "größe €", "a/b~c", "f1"])
def test_any_name_can_be_a_feature(name):
    reading = decoder([Feature(name, "number"), Feature("f0", "number")])
    assert reading.decode(body({"f0": 2, name: 1}), {}).tolist() == [[1, 2]]


@pytest.mark.parametrize("extra", ["plain", "},{" * 40, [{"a": 1}] * 30])
def test_a_large_body_is_cut_only_between_records(monkeypatch, extra):
    monkeypatch.setattr(records, "PIECE_BYTES", 300)
    many = [
        PLAIN | {"amount": number, "extra": extra, "branch": "new" if number > 150 else "1"} for number in range(200)
    ]
    unseen = {}
    pieces = [rows for _, rows in decoder().decode_in_pieces(body(*many), unseen)]
    assert np.vstack(pieces)[:, 0].tolist() == list(range(200))
    assert unseen == {2: (151, 49)}
    assert extra != "plain" or len(pieces) > 20
    with pytest.raises(InvalidInput, match="Record 200"):
        list(decoder().decode_in_pieces(body(*many, {}), {}))
    with pytest.raises(InvalidInput, match="not JSON"):
        list(decoder().decode_in_pieces(body(*many)[:-1], {}))
    monkeypatch.setattr(records, "MAX_RECORDS", 199)
    with pytest.raises(TooLarge):
        list(decoder().decode_in_pieces(body(*many), {}))


@pytest.mark.parametrize(
    "text",
    [b"", b"[]", b"{}", b'{"records": 1}', b'{"records": [1]}', b"\xff", b"[" * 99999, b'{"records": [], "x": 1}'],
)
def test_a_body_of_another_shape_is_refused(text):
    with pytest.raises(InvalidInput):
        decoder().decode(text, {})


def test_a_huge_record_is_refused_before_it_is_parsed():
    with pytest.raises(TooLarge):
        list(decoder().decode_in_pieces(b'{"records": [%b[]]}' % (b"[]," * 2**21), {}))


def test_new_categories_do_not_grow_memory():
    reader = FeatureReader(FEATURES[2])
    assert {reader[f"new {number}"] for number in range(2000)} == {UNSEEN}
    assert {reader[" " * spaces + "1"] for spaces in range(2000)} == {1}
    assert len(reader) < 300
