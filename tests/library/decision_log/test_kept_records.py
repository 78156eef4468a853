"""Kept records become a table of bounded size."""

import pytest

from breakeven.decision_log.kept_records import read_kept_records
from breakeven.errors import TooLarge


def test_short_records_of_many_fields_are_refused_before_they_are_read():
    types = {f"field {number}": None for number in range(500)}
    with pytest.raises(TooLarge, match="400,001 kept records of 500 fields"):
        read_kept_records([b"{}"] * 400_001, types, required=(), notations={})


def test_an_optional_field_is_missing_where_it_is_absent_or_unreadable():
    records = [b'{"at": "2026-01-02T00:00:00Z"}', b'{"at": "soon"}', b"{}"]
    types = {"at": "datetime", "card": "category"}
    table = read_kept_records(records, types, required=(), optional=types, notations={})
    assert table.columns["at"].is_null().to_list() == [False, True, True]
    assert table.columns["card"].null_count() == 3 and table.warnings == []
