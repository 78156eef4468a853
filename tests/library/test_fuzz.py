"""Seeded mutations of what users send. Each is read, or refused with one of our errors: nothing else may happen.

`make soak` tries far more, with numba's bounds checks on, so that a kernel reading past an array raises.
"""

import random
import warnings
from contextlib import suppress

import lightgbm
import msgspec
import numpy as np
import polars as pl
import pytest
import xgboost

from breakeven._base.serialisation import pack, unpack
from breakeven.errors import InvalidInput, TooLarge
from breakeven.model.form import Model
from breakeven.model.scorer import Scorer
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
from breakeven.tables.table import Table
from breakeven.tables.write import write_table
from breakeven.training.options import TrainingOptions
from breakeven.training.train import train
from tests.support.faults import scale
from tests.support.foreign_models import import_file
from tests.support.loans import loans
from tests.support.stored_format import FIXTURES
from tests.support.validation_data import Payments

REFUSALS = (InvalidInput, TooLarge)
NUMBERS = [0, 1, -1, 2, 255, 256, 65_536, 2**31, 2**62, -(2**62)]
PIECES = [
    *b'" , ; \t \n \r \0 \xff \xef\xbb\xbf { } [ ] : . - e % \\ \\ud800 ( ) ** 1e999 nan null'.split(b" "),
    b"9" * 30,
]
PIECES += [str(number).encode() for number in NUMBERS]


def mutations(data, count, pieces=PIECES):
    chance = random.Random(0)
    for _ in range(count):
        changed = bytearray(data)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(changed) + 1)
            other = chance.randrange(len(changed) + 1)
            new = chance.choice([chance.choice(pieces), chance.randbytes(1), b"", changed[other : other + 20]])
            changed[at : at + chance.choice([0, 1, len(new), 8])] = new
        yield bytes(changed)


def some_pass_and_some_do_not(inputs, read):
    passed = tried = 0
    for tried, each in enumerate(inputs, 1):  # noqa: B007
        with suppress(*REFUSALS):
            read(each)
            passed += 1
    assert 0 < passed < tried


def score_awkward_rows(scorer):
    """By both kernels, with categories that it never saw."""
    values = [np.nan, -1, 0, 1, 2, 300, 1e9, -1e300, 0.5]
    rows = np.random.default_rng(0).choice(values, (40, len(scorer.features)))
    assert len(scorer.logits(rows)) == 40 and len(scorer.logits(rows[:1])) == 1


@pytest.mark.parametrize("kind", ["csv", "tsv", "json", "jsonl", "parquet", "arrow", "xlsx"])
def test_the_table_reader(kind):
    frame = loans(6).with_columns(day=pl.lit("13/04/2026 10:00"), price=pl.lit("1.200,50 €"), note=pl.lit('a "b",\nc'))
    data = write_table(frame, kind)
    options = ReadOptions(max_bytes=2**22, max_cells=10**6)
    count = scale(3, 100) if kind == "xlsx" else scale(100, 5000)
    some_pass_and_some_do_not(
        [data, *mutations(data, count)], lambda each: typed_table(read_file(each, options), options)
    )


def test_the_formula_parser():
    basis = Payments(200)
    words = b"amount country 'DE' if else and or not in min( max( log( == < * / + , __x__ lambda"

    def solve(formula):
        chooser = basis.solve(costs={"false_positive": 1, "false_negative": formula.decode(errors="replace")}).chooser
        rows = np.random.default_rng(0).choice([np.nan, -1, 0, 1, 1e300], (20, len(chooser.readers)))
        assert chooser.choose(np.zeros((20, 2)), rows).shape[1] == 20

    formula = b"min(0.1 * amount + 2, 500) if country in ('DE', 'FR') and not amount < 5 else max(amount, 1) / 2"
    pieces = PIECES + [b" %b " % each for each in words.split()]
    some_pass_and_some_do_not(mutations(formula, scale(1000, 100_000), pieces), solve)


def changed_somewhere(value, chance):
    """One array, number or list inside a stored model, made wrong."""
    if isinstance(value, msgspec.Struct):
        name = chance.choice(value.__struct_fields__)
        return msgspec.structs.replace(value, **{name: changed_somewhere(getattr(value, name), chance)})
    if isinstance(value, tuple) and value:
        at = chance.randrange(len(value))
        new = chance.choice([(), (value[at],) * 2, *[(changed_somewhere(value[at], chance),)] * 6])
        return value[:at] + new + value[at + 1 :]
    if isinstance(value, np.ndarray) and value.size and value.ndim:
        changed = value.copy()
        changed.flat[chance.randrange(value.size)] = chance.choice(
            NUMBERS + [np.nan, np.inf] * (value.dtype.kind == "f")
        )
        return chance.choice(
            [changed, changed, changed, value[1:], value[:0], value[None], value.T, value[::-1].copy()]
        )
    return chance.choice(NUMBERS) if isinstance(value, int | float) else value


@pytest.mark.parametrize("strategy", ["natural", "tree_neighbours", "inne", "ripper"])
def test_an_exports_arrays_are_checked_before_a_kernel_reads_them(strategy):
    """Between them these have every kind of member."""

    class Export(msgspec.Struct):
        model: Model

    model = unpack((FIXTURES / "format-1/model.breakeven").read_bytes(), Export).model
    chance = random.Random(0)
    if strategy != "natural":
        table = typed_table(read_file(loans(600).write_csv().encode(), ReadOptions()), ReadOptions())
        model = train(table, TrainingOptions(target="defaulted", strategy=strategy)).model
    files = (pack(changed_somewhere(model, chance)) for _ in range(scale(150, 5000)))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        some_pass_and_some_do_not(files, lambda file: score_awkward_rows(Scorer(unpack(file, Model))))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_another_librarys_model(library):
    frame = loans(400).to_pandas().astype({"purpose": "category"})
    x = frame[["amount", "purpose"]]
    y = frame["defaulted"]
    if library == "lightgbm":
        settings = {"objective": "binary", "verbose": -1, "num_leaves": 5, "min_data_per_group": 5}
        data = lightgbm.train(settings, lightgbm.Dataset(x, y), 2).model_to_string().encode()
    else:
        rows = xgboost.DMatrix(x, y, enable_categorical=True)
        data = bytes(xgboost.train({"objective": "binary:logistic", "max_depth": 2}, rows, 2).save_raw("json"))
    table = Table({"amount": pl.Series(frame["amount"]), "purpose": pl.Series(frame["purpose"].tolist())})

    def read(file):
        score_awkward_rows(Scorer(import_file(file, table).model))

    some_pass_and_some_do_not(mutations(data, scale(200, 20_000)), read)
