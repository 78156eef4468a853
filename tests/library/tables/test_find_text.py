"""Which columns of strings are text."""

import base64
import uuid

import numpy as np
import polars as pl
import pytest

from breakeven.tables.find_text import looks_like_text
from tests.support.claims import made_up_words

WORDS = made_up_words(1000)
RANDOM = np.random.default_rng(0)


def han(count):
    return "".join(map(chr, 0x4E00 + RANDOM.integers(300, size=count)))


TEXT = {
    "sentences that repeat": lambda row: f"the {WORDS[row % 30]} was never sent",
    "names": lambda row: WORDS[row].title(),
    "e-mail addresses": lambda row: f"user{row:04}@{WORDS[row % 5]}.com",
    "URLs": lambda row: f"https://{WORDS[row % 9]}.org/item/{row}",
    "descriptors": lambda row: f"SQ *{WORDS[row % 12].upper()} #{row}",
    "Chinese": lambda row: han(12),
    "Chinese names": lambda row: han(3),
    "Russian": lambda row: "".join(map(chr, 0x430 + RANDOM.integers(32, size=7))),
}
OTHER = {
    "few sentences": lambda row: f"the {WORDS[row % 10]} was never sent",
    "countries": lambda row: f"{WORDS[row % 50]} land",
    "UUIDs": lambda row: str(uuid.UUID(bytes=RANDOM.bytes(16))),
    "hashes": lambda row: f"0x{int(RANDOM.integers(2**62)) >> row % 12:x}",
    "tokens": lambda row: "ch_" + base64.urlsafe_b64encode(RANDOM.bytes(15)).decode(),
    "serial numbers": lambda row: f"{('order', 'refund')[row % 2]}-{row}",
    "numbered labels": lambda row: f"Customer no. {row}",
    "IP addresses": lambda row: f"10.0.{row // 200}.{row % 200}",
    "quantities": lambda row: f"{row} kg",
}


@pytest.mark.parametrize("kind", TEXT | OTHER)
def test_text_is_told_from_categories_and_identifiers(kind):
    value = (TEXT | OTHER)[kind]
    assert looks_like_text(pl.Series([*map(value, range(1000)), None])) == (kind in TEXT)
