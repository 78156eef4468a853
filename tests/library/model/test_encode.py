"""A cell means at scoring what it meant in training."""

import csv
import io
import json
from datetime import UTC, datetime
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

from breakeven.errors import InvalidInput
from breakeven.model.encode import encode_dataset, encode_table, infer_feature
from breakeven.model.form import Feature
from breakeven.model.misspelling import Misspelling
from breakeven.model.records import RecordDecoder, respell_keys
from breakeven.model.values import FeatureReader
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
from breakeven.tables.table import Table
from tests.support.spellings import spelled_table
from tests.support.workbooks import workbook


def uploaded(text, **options):
    options = ReadOptions(**options)
    return typed_table(read_file(text.encode(), options), options)


def features_of(table):
    return [infer_feature(name, table) for name in table.columns]


def encoded_file(features, text, absent_is_missing=False, **options):
    options = ReadOptions(**options)
    readers = [FeatureReader(feature) for feature in features]
    return encode_table(read_file(text.encode(), options), readers, options, absent_is_missing=absent_is_missing)


def decoded(features, records, misspelt=None):
    decoder = RecordDecoder([FeatureReader(feature) for feature in features], absent_is_missing=misspelt is not None)
    return decoder.decode(json.dumps({"records": records}).encode(), {}, misspelt)


@pytest.mark.parametrize("seed", range(16))
def test_any_table_that_uploads_is_read_back_as_the_clean_one(seed):
    spelled = spelled_table(np.random.default_rng(seed), rows=24)
    table = uploaded(spelled.text(), **spelled.options)
    clean = uploaded(spelled.clean.write_csv(), types={"branch": "category"})
    assert table.digest() == clean.digest()
    features = features_of(table)
    expected = encode_dataset(clean, features_of(clean))

    np.testing.assert_array_equal(encoded_file(features, spelled.text()).rows(), expected)
    np.testing.assert_array_equal(encoded_file(features, spelled.clean.write_csv()).rows(), expected)
    np.testing.assert_array_equal(decoded(features, spelled.cells.to_dicts()), expected)
    np.testing.assert_array_equal(decoded(features, spelled.clean.to_dicts()), expected)
    np.testing.assert_array_equal(encode_dataset(table, features), expected)
    for row in range(3):
        alone = encoded_file(features, spelled.text(slice(row, row + 1)))
        assert not alone.bad
        np.testing.assert_array_equal(alone.rows(), expected[row : row + 1])


MONEY = "bureau,rate,amount\n700,7.5%,€40\n-999,25%,€9000\n"
RECORD = {"bureau": 700, "rate": 0.075, "amount": 40}


def as_csv(record):
    file = io.StringIO()
    csv.writer(file).writerows([record, record.values()])
    return file.getvalue()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"bureau": -999}, [np.nan, 0.075, 40]),
        ({"amount": "-999.00"}, [700, 0.075, np.nan]),
        ({"rate": -999}, [700, np.nan, 40]),
        ({"rate": "7.5 %", "amount": "40 EUR"}, [700, 0.075, 40]),
        ({"rate": "750%", "amount": "$0"}, [700, 7.5, 0]),
    ],
    ids=str,
)
def test_words_for_no_value_and_units_hold_for_records_and_tables(change, expected):
    features = features_of(uploaded(MONEY, missing=("-999",)))
    np.testing.assert_array_equal(decoded(features, [RECORD | change]), [expected])
    np.testing.assert_array_equal(encoded_file(features, as_csv(RECORD | change)).rows(), [expected])


@pytest.mark.parametrize(
    ("name", "value", "says"),
    [
        ("rate", 7.5, "a fraction of at most 1"),
        ("rate", "7.5", "a percentage with its sign"),
        ("rate", "€0.1", "a percentage with its sign"),
        ("amount", "¥9000", "an amount in €"),
        ("amount", "5%", "an amount in €"),
    ],
)
def test_a_value_in_another_unit_is_refused(name, value, says):
    features = features_of(uploaded(MONEY, missing=("-999",)))
    record = RECORD | {name: value}
    with pytest.raises(InvalidInput, match=f'Record 1: "{name}" .*{says}'):
        decoded(features, [RECORD, record])
    for text in (as_csv(record), json.dumps(record)):
        encoded = encoded_file(features, text)
        [index] = encoded.bad
        assert says in encoded.describe_bad_cell(0, index, features[index])
    with pytest.raises(InvalidInput, match=name):
        encode_dataset(uploaded(as_csv(record)), features)


def test_a_small_percentage_that_lost_its_sign_is_refused_where_training_had_its_like():
    features = features_of(uploaded("rate,y\n0.25%,0\n0%,0\n15%,1\n"))
    assert decoded(features[:1], [{"rate": 0.2}, {"rate": "50%"}]).tolist() == [[0.2], [0.5]]
    with pytest.raises(InvalidInput, match=r"at most 0\.2"):
        decoded(features[:1], [{"rate": 0.5}])


@pytest.mark.parametrize(
    ("trained", "cell", "option", "values"),
    [
        ('"1.100,5"', "2.500", "decimal", {",": 2500, ".": 2.5}),
        ("01.13.1970", "01.02.1970", "date_order", {"mdy": 86400, "dmy": 31 * 86400}),
    ],
)
def test_a_dataset_that_was_read_by_custom_and_unlike_training_is_refused(trained, cell, option, values):
    features = features_of(uploaded(f"x,y\n{trained},1\n"))
    text = f"x,y\n{cell},1\n"
    stored = Table.from_parquet(uploaded(text).to_parquet())
    with pytest.raises(InvalidInput, match=rf"\?{option}="):
        encode_dataset(stored, features)
    for stated, value in values.items():
        assert encode_dataset(uploaded(text, **{option: stated}), features).tolist() == [[value, 1]]


def test_a_dataset_may_have_larger_percentages_than_training_had():
    features = features_of(uploaded(MONEY))
    assert encode_dataset(uploaded("bureau,rate,amount\n1,750%,2\n"), features).tolist() == [[1, 7.5, 2]]


def test_a_batch_that_shows_its_spelling_overrules_that_of_training():
    features = features_of(uploaded("a;b;day\n1.100,5;0,5;13/04/2026\n"))
    april = datetime(2026, 4, 3, tzinfo=UTC).timestamp()
    assert encoded_file(features, "a;b;day\n1.100;2;03/04/2026\n").rows().tolist() == [[1100, 2, april]]
    other = encoded_file(features, "a;b;day\n1.100;0.5;04/03/2026\n1;1;04/13/2026\n")
    assert other.rows()[0].tolist() == [1.1, 0.5, april]
    stated = encoded_file(features, "a;b;day\n1.100;2;04/03/2026\n", decimal=".", date_order="mdy")
    assert stated.rows().tolist() == [[1.1, 2, april]]


@pytest.mark.parametrize("text", ["a,b\n1.125,2\n", '{"a": 1.125, "b": 2}'])
def test_a_format_that_implies_a_point_is_never_read_by_the_comma_of_training(text):
    features = features_of(uploaded("a;b\n1.100,5;0,5\n"))
    with pytest.raises(InvalidInput, match="decimal=point"):
        encoded_file(features, text)
    assert encoded_file(features, text, decimal=".").rows().tolist() == [[1.125, 2]]
    assert decoded(features, [{"a": 1.125, "b": "12.5"}]).tolist() == [[1.125, 12.5]]


@pytest.mark.parametrize(
    "cells", [("1.50", "2.25"), ("2024-01", "2024-02"), ("10%", "20%"), ("5 EUR", "7 EUR"), ("5 zł", "7 zł")]
)
def test_a_stated_category_holds_for_a_dataset_that_took_it_for_another_type(cells):
    text = "x,y\n" + "".join(f"{cell},1\n" for cell in (*cells, ""))
    trained = uploaded(text, types={"x": "category"})
    assert uploaded(text).type_of("x") != "category"
    np.testing.assert_array_equal(
        encode_dataset(uploaded(text), features_of(trained)), encode_dataset(trained, features_of(trained))
    )


def test_a_constant_of_a_policy_is_never_missing_or_too_large():
    bureau, rate, _ = map(FeatureReader, features_of(uploaded(MONEY, missing=("-999",))))
    assert (bureau.read_constant(-999), rate.read_constant(5)) == (-999, 5)


FIELDS = [Feature("amount", "number"), Feature("purpose", "category", ("car",))]


def test_a_misspelt_field_is_found_in_the_records_that_lack_it():
    records = [{"amount": 1, "amout": 1}, {"amout": 1}, {"AMOUNT": 1, "amout": 1}, {"note": 1}, {"amout": 2}]
    for each in (records, [records[0], records[1], records[3], records[3], records[4]]):
        misspelt = {}
        decoded(FIELDS, each, misspelt)
        assert misspelt == {Misspelling("amount", "amout"): [1, 4]}
    lines = "\n".join(map(json.dumps, [records[0], records[1], records[3]]))
    rows_by_text = {
        lines: [False, True, False],
        "amout,purpose\n1,car\n,car\n": [True, False],
        "amount,amout\n1,\n,2\n": [False, True],
    }
    for text, rows in rows_by_text.items():
        masks = encoded_file(FIELDS, text, absent_is_missing=True).misspelt
        assert {key: mask.tolist() for key, mask in masks.items()} == {Misspelling("amount", "amout"): rows}
    assert not encoded_file(FIELDS, "amount,amount2\n,1\n2,2\n", absent_is_missing=True).misspelt


def test_a_record_is_respelt_once_however_many_misspellings_it_has(monkeypatch):
    def count_respellings(record):
        with monkeypatch.context() as patch:
            respell = Mock(wraps=respell_keys)
            patch.setattr("breakeven.model.records.respell_keys", respell)
            misspelt = {}
            decoded(FIELDS, [record], misspelt)
        assert len(misspelt) == len(record)
        return respell.call_count

    assert count_respellings({"amout": 1, "amont": 1, "amounts": 1}) == count_respellings({"amout": 1})


def test_only_one_record_can_spell_a_field_two_ways():
    assert decoded(FIELDS, [{"AMOUNT": 1}, {"Amount": 2}], {})[:, 0].tolist() == [1, 2]
    with pytest.raises(InvalidInput, match='"aMount", "AMOUNT", "Amount"'):
        decoded(FIELDS, [{"amounT": 1}, {"aMount": 1, "AMOUNT": 1, "Amount": 2}], {})


def test_an_infinity_that_stood_for_no_value_still_does():
    [feature] = features_of(uploaded("x\n1\nInfinity\n", missing=("Infinity",)))
    assert np.isnan(decoded([feature], [{"x": "inf"}, {"x": float("inf")}])).all()
    table = read_file(pl.DataFrame({"x": [float("inf")]}).write_ipc_stream(None).getvalue(), ReadOptions())
    assert not encode_table(table, [FeatureReader(feature)], ReadOptions()).bad


def test_a_sheets_numbers_are_as_they_are_and_its_text_is_as_in_training():
    options = ReadOptions(decimal=",")
    trained = typed_table(read_file(workbook([["a", "b"], [0.5, "1.100,5"]]), options), options)
    table = read_file(workbook([["a", "b"], [1.125, "1.100"], [2, 900]]), ReadOptions())
    readers = [FeatureReader(feature) for feature in features_of(trained)]
    assert encode_table(table, readers, ReadOptions()).rows().tolist() == [[1.125, 1100], [2, 900]]
