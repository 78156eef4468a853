"""Turns tables into rows for the kernels. Each feature's own type settles how its column is read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from breakeven._base.arrays import Flags, Floats
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, clip, clip_all, quote, quote_all
from breakeven.model.form import Feature, Model
from breakeven.model.misspelling import Misspelling, find_misspellings
from breakeven.model.values import UNSEEN, FeatureReader, expected_number
from breakeven.tables.cells import Cells
from breakeven.tables.missing import MISSING_WORDS, words_to_null
from breakeven.tables.nested_columns import lies_in_null_object
from breakeven.tables.notation import PERCENT, PLAIN, Notation, check_same_unit
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.spelling import is_truth_pair, key_of
from breakeven.tables.table import Table, as_floats

_EXPECTED_BY_TYPE = {"number": "a finite number", "datetime": "a date or time", "category": "a category"}
_MAX_FRACTION_LIMIT = 1e100
_TEXTS_PER_BLOCK = 2_000


@dataclass
class EncodedTable:
    """A table as floats, with one of `columns` for each feature.

    `bad` and `source_text` have an entry, by its index, for each feature with cells that could not be read and are NaN:
    a mask of those cells, and the column as text. `used` is how columns of text were understood (see `Cells`).

    `misspelt` has a mask of the rows for each field that may be absent only by its spelling. `new_percentages` has
    one, by index, for each feature with percentages that its notation does not know of.
    """

    columns: list[Floats] = field(default_factory=list)
    bad: dict[int, Flags] = field(default_factory=dict)
    source_text: dict[int, pl.Series] = field(default_factory=dict)
    used: dict[tuple[str, str], str] = field(default_factory=dict)
    misspelt: dict[Misspelling, Flags] = field(default_factory=dict)
    new_percentages: dict[int, Flags] = field(default_factory=dict)

    def rows(self, start: int = 0, stop: int | None = None) -> Floats:
        """A range of rows, as (rows, features)."""
        return np.stack([column[start:stop] for column in self.columns], axis=1)

    def describe_bad_cell(self, row: int, feature_index: int, feature: Feature) -> str:
        """A sentence about a cell that could not be read."""
        text = self.source_text[feature_index][row]
        has_unit = feature.notation is not None and feature.notation.unit is not None
        expected = expected_number(feature) if has_unit else _EXPECTED_BY_TYPE[feature.type]
        return f"{quote(feature.name)} is {quote(text)}, which is not {expected}."


class _EncodedColumn(NamedTuple):
    """One column as floats. `bad` marks the cells that could not be read; None is a quick way to say none."""

    values: Floats
    bad: Flags | None = None


def infer_feature(name: str, table: Table) -> Feature:
    """The feature that keeps all there is in a column: its type, categories and notation, and if it is a flag."""
    column = table.columns[name].drop_nulls()
    column_type = table.type_of(name)
    notation = notation_of(name, table)
    if column_type == "category":
        keys = tuple(sorted({key_of(value) for value in column.unique()}))
        return Feature(name, column_type, keys, flag=is_truth_pair(keys), notation=notation)
    is_flag = column_type == "number" and column.is_in([0.0, 1.0]).all()
    return Feature(name, column_type, flag=is_flag, notation=notation)


def notation_of(name: str, table: Table) -> Notation | None:
    """A column's notation as a feature has it: for percentages, with the limit on a number that has no sign."""
    notation = table.notations.get(name)
    if notation is None or notation.unit != PERCENT:
        return notation
    sizes = np.abs(as_floats(table.columns[name].drop_nulls()))
    largest = float(sizes.max(initial=0))
    smallest = float(sizes[sizes > 0].min(initial=largest))
    # A lost sign makes a value 100 times too large. The limit is midway, in ratio, between the largest value and the
    # smallest with its sign lost. It leaves some room above the largest, and only that room may pass 100%.
    midway = math.sqrt(largest * 100 * smallest)
    limit = max(1.5 * largest, min(midway, 1.0))
    return replace(notation, max_fraction=float(f"{limit:.2g}") if 0 < limit < _MAX_FRACTION_LIMIT else None)


def with_notations(model: Model, table: Table) -> Model:
    """A model that was made elsewhere, with the notations of the columns that its features are bound to."""
    features = []
    for feature in model.features:
        is_number = feature.type == "number"
        notation = notation_of(feature.name, table) if is_number else table.notations.get(feature.name)
        features.append(replace(feature, notation=notation))
    return replace(model, features=tuple(features))


def encode_dataset(table: Table, features: Sequence[Feature]) -> Floats:
    """Encodes a dataset as (rows, features). A cell that does not fit its feature is an error."""
    return encode_dataset_with_readers(table, [FeatureReader(feature) for feature in features])


def encode_dataset_with_readers(table: Table, readers: Sequence[FeatureReader]) -> Floats:
    """Encodes a dataset with a column for each reader. A cell that does not fit its feature is an error."""
    columns = dict(table.columns)
    names = {key_of(name): name for name in columns}
    readers = list(readers)
    for index, reader in enumerate(readers):
        name = names.get(key_of(reader.feature.name))
        if name is None:
            continue
        if name in table.assumed_spellings:
            _check_trained_by_custom(name, reader.feature)
        if reader.feature.type == "category" and table.type_of(name) != "category":
            columns[name] = _as_categories(table, name, reader)
        elif reader.feature.type == "text" and table.type_of(name) != "category":
            columns[name] = columns[name].cast(pl.String)
        elif reader.feature.type == "number":
            readers[index] = _reader_for_unit_of(table, name, reader)
    encoded = encode_table(RawTable(columns=columns, rows=table.rows, typed=True, decimal="."), readers, ReadOptions())
    if encoded.bad:
        index = min(encoded.bad)
        feature = readers[index].feature
        row = int(encoded.bad[index].argmax())
        raise InvalidInput(
            "invalid_record",
            f"In row {row + 1} of the dataset, {encoded.describe_bad_cell(row, index, feature)}",
            parts={
                "row": row + 1,
                "column": clip(feature.name),
                "value": clip(encoded.source_text[index][row]),
            },
            at="/dataset",
        )
    return encoded.rows()


def encode_table(
    table: RawTable, readers: Sequence[FeatureReader], options: ReadOptions, *, absent_is_missing: bool = False
) -> EncodedTable:
    """Encodes a column for each reader, matching names in any case. Cells that cannot be read are marked as bad."""
    _check_has_columns(table, readers, absent_is_missing)
    column_names = {key_of(name): name for name in table.columns}
    cells = cells_for(table, readers, options)
    encoded = EncodedTable()
    for index, reader in enumerate(readers):
        name = column_names.get(key_of(reader.feature.name))
        if name is None:
            encoded.columns.append(np.full(table.rows, np.nan))
            continue
        column = _encode_column(cells, name, reader)
        encoded.columns.append(column.values)
        if column.bad is not None and column.bad.any():
            encoded.bad[index] = column.bad
            encoded.source_text[index] = cells.text(name)
        if cells.interpretations.get((key_of(name), "unit")) == PERCENT:  # noted only where the notation has no unit
            encoded.new_percentages[index] = np.abs(column.values) > 0
    encoded.used = cells.interpretations
    if absent_is_missing:
        encoded.misspelt = _find_misspelt_rows(table, frozenset(reader.feature.name for reader in readers))
    return encoded


def cells_for(table: RawTable, readers: Sequence[FeatureReader], options: ReadOptions) -> Cells:
    """A table's cells, to be read in the notations of these readers' features."""
    return Cells(table, options, {reader.feature.name: reader.feature.notation or PLAIN for reader in readers})


def _check_trained_by_custom(name: str, feature: Feature) -> None:
    """Refuses a dataset's column that was read with a point or with the day first by custom, unlike in training."""
    notation = feature.notation or PLAIN
    if notation.decimal == ",":
        option, trained, assumed = "decimal", "comma", "point"
    elif notation.date_order == "mdy":
        option, trained, assumed = "date_order", "mdy", "dmy"
    else:
        return
    raise InvalidInput(
        "notation_differs",
        f"The dataset's {quote(name)} can be read in two ways. It was read as {option}={assumed}, and the rows for "
        f"training as {option}={trained}.",
        remedy=f"Upload it under a new name, with ?{option}={trained} or ?{option}={assumed}.",
        parts={"column": clip(name), "option": option, "values": [trained, assumed]},
        at="/dataset",
    )


def _reader_for_unit_of(table: Table, name: str, reader: FeatureReader) -> FeatureReader:
    """The reader for a dataset's column of numbers, whose unit was read when it was uploaded. Refuses another."""
    notation = reader.feature.notation or PLAIN
    check_same_unit(name, notation, table.notations.get(name), at="/dataset")
    if notation.max_fraction is None or table.notations.get(name, PLAIN).unit is None:
        return reader
    return FeatureReader(replace(reader.feature, notation=replace(notation, max_fraction=None)))  # each had its sign


def _as_categories(table: Table, name: str, reader: FeatureReader) -> pl.Series:
    """A dataset's column of numbers or times as text, for a feature that took such cells for categories.

    The cells' own text is gone. So each category is read as the column was, and a value gets the one that gives it.
    """
    column = table.columns[name]
    notation = table.notations.get(name)
    column_reader = FeatureReader(Feature(name, table.type_of(name), notation=notation))
    keys_by_value = {}
    # A key has lost its case, which zł, EUR and Kč need.
    for key, restore_case in product(reader.codes, (str.lower, str.upper, str.title)):
        with suppress(ValueError):
            value = column_reader.read_constant(restore_case(key))
            if value not in keys_by_value or key == key_of(value):
                keys_by_value[value] = key
    keys = pl.Series(as_floats(column)).replace_strict(keys_by_value, default=None, return_dtype=pl.String)
    return keys.zip_with(keys.is_not_null(), column.cast(pl.String))


def _find_misspelt_rows(table: RawTable, fields: frozenset[str]) -> dict[Misspelling, Flags]:
    """The rows that have no value for a field and have one under an unknown name that is like it, by those names."""
    masks = {}
    for misspelling in find_misspellings([name for name in table.columns if name not in fields], fields):
        is_misspelt = table.columns[misspelling.name].is_not_null()
        field_column = find_column(misspelling.field, table.columns)
        if field_column is not None:
            has_field = table.columns[field_column].is_not_null()
            if not table.is_sparse and (is_misspelt & has_field).any():
                continue  # a row has both, so they are two columns and not two spellings
            is_misspelt &= ~has_field
        if is_misspelt.any():
            masks[misspelling] = is_misspelt.to_numpy()
    return masks


def _check_has_columns(table: RawTable, readers: Sequence[FeatureReader], absent_is_missing: bool) -> None:
    """Raises InvalidInput if a feature has no column. With `absent_is_missing`, only if none has."""
    column_keys = {key_of(name) for name in table.columns}
    feature_names = list(dict.fromkeys(reader.feature.name for reader in readers))
    absent = [name for name in feature_names if key_of(name) not in column_keys]
    if not absent:
        return
    other_columns = [name for name in table.columns if name not in feature_names]
    absent = [name for name in absent if not lies_in_null_object(name, table, other_columns)]
    if len(absent) < len(feature_names):
        needed = {reader.feature.name for reader in readers if not (absent_is_missing or reader.feature.optional)}
        absent = [name for name in absent if name in needed]
    if not absent:
        return

    remedy = "Add each, with empty cells for missing values."
    if other_columns:
        remedy += f" Its other columns are {quote_all(other_columns)}."
    raise InvalidInput(
        "absent_feature",
        f"The table has no column {quote_all(absent)}.",
        remedy=remedy,
        parts={"columns": clip_all(absent), "other_columns": clip_all(other_columns)},
    )


def _encode_column(cells: Cells, name: str, reader: FeatureReader) -> _EncodedColumn:
    feature = reader.feature
    if feature.type == "category":
        return _EncodedColumn(_encode_categories(cells, name, reader))
    if feature.type == "text":
        return _EncodedColumn(_encode_texts(cells, name, reader))

    column = cells.table.columns[name]
    takes_any_number = not cells.options.missing and not reader.sentinels and reader.max_plain == math.inf
    if feature.type == "number" and column.dtype.is_numeric() and takes_any_number:
        values = column.cast(pl.Float64).to_numpy()
        is_infinite = np.isinf(values)
        if is_infinite.any():
            return _EncodedColumn(np.where(is_infinite, np.nan, values), bad=is_infinite)
        return _EncodedColumn(values)

    parsed = cells.numbers(name) if feature.type == "number" else cells.times(name)
    values = as_floats(parsed.values)
    if feature.flag and parsed.bad.any():
        # A cell that is no number may be a word for no or yes.
        word_codes = _encode_categories(cells, name, reader)
        is_truth_word = parsed.bad & (word_codes >= 0)
        return _EncodedColumn(np.where(is_truth_word, word_codes, values), bad=parsed.bad & (word_codes == UNSEEN))
    return _EncodedColumn(values, bad=parsed.bad)


def _encode_texts(cells: Cells, name: str, reader: FeatureReader) -> Floats:
    """The score of each cell. Only a block of them at a time become Python's strings."""
    texts = cells.text(name)
    if cells.stated_missing_words(name):
        texts = words_to_null(texts, cells.stated_missing_words(name))
    starts = range(0, max(len(texts), 1), _TEXTS_PER_BLOCK)
    return np.concatenate([reader.read_texts(texts.slice(start, _TEXTS_PER_BLOCK).to_list()) for start in starts])


def _encode_categories(cells: Cells, name: str, reader: FeatureReader) -> Floats:
    """The code of each cell. Each distinct text is looked up only once."""
    missing_keys = {*MISSING_WORDS, *map(key_of, cells.stated_missing_words(name))}

    def code_of(value: str) -> float:
        key = key_of(value)
        if key in reader.codes:
            return reader.codes[key]
        return math.nan if key in missing_keys else reader.code_of_other(key)

    column = cells.table.columns[name]
    text = column if column.dtype == pl.String else cells.text(name)
    distinct = text.unique().drop_nulls()
    codes = [code_of(value) for value in distinct.to_list()]
    codes.append(math.nan)  # for nulls

    indices = text.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32)
    if indices.has_nulls():
        indices = indices.fill_null(len(distinct))
    return np.asarray(np.array(codes)[indices.to_numpy()])
