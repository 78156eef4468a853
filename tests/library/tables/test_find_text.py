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
    "a few shops with serials": lambda row: f"{('AMZN', 'UBER', 'SHELL')[row % 3]}#{row}",
    "descriptors of one length": lambda row: f"{WORDS[row % 40]:X<8}-{RANDOM.bytes(3).hex()}",
    "descriptors that are mostly digits": lambda row: f"{WORDS[row % 9]} {row:016}",
    "numbered e-mail addresses": lambda row: f"{row:010}@{(126, 139, 163)[row % 3]}.com",
    "shops joined to serials": lambda row: f"{WORDS[row % 6]}{('', '_')[row % 2]}{row:08}",
    "paths": lambda row: f"/{WORDS[row % 5]}/{row}",
    "lists of codes": lambda row: " ".join(f"E{code}" for code in RANDOM.integers(10, 99, 3)),
    "emoji": lambda row: "".join(map(chr, 0x1F600 + RANDOM.integers(60, size=4))),
    "Chinese": lambda row: han(12),
    "Chinese names": lambda row: han(3),
    "Russian": lambda row: "".join(map(chr, 0x430 + RANDOM.integers(32, size=7))),
}
OTHER = {
    "few sentences": lambda row: f"the {WORDS[row % 10]} was never sent",
    "countries": lambda row: f"{WORDS[row % 50]} land",
    "UUIDs": lambda row: str(uuid.UUID(bytes=RANDOM.bytes(16))),
    "hashes": lambda row: f"0x{int(RANDOM.integers(2**62)) >> row % 12:x}",
    "long hashes": lambda row: RANDOM.bytes(64).hex(),
    "MAC addresses": lambda row: RANDOM.bytes(6).hex(":"),
    "number plates": lambda row: f"{''.join(map(chr, RANDOM.integers(65, 91, 3)))}-{row:04}",
    "numbered addresses of one domain": lambda row: f"user{row}@example.com",
    "tokens that start with their time": lambda row: (
        "01HQ" + base64.b32encode(bytes([row // 50 * 8]) + RANDOM.bytes(14)).decode()
    ),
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
