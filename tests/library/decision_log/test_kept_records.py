"""Kept records become a table of bounded size."""

import pytest

from breakeven.decision_log.kept_records import read_kept_records
from breakeven.errors import TooLarge


def test_short_records_of_many_fields_are_refused_before_they_are_read():
    types = {f"field {number}": None for number in range(500)}
    with pytest.raises(TooLarge, match="400,001 kept records of 500 fields"):
        read_kept_records([b"{}"] * 400_001, types, required=(), notations={})
