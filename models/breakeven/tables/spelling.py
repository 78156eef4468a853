"""When two spellings mean the same value. Training and scoring both go by these rules."""

import re
import unicodedata
from collections.abc import Iterable

_WHOLE_NUMBER = re.compile(r"(?P<digits>-?(?:0|[1-9]\d*))\.0+")
_NO_AND_YES = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))

TRUTH = {word: value for pair in _NO_AND_YES for value, word in enumerate(pair)}  # 0 for each no, and 1 for each yes
MAX_TRUTH_SPELLINGS = 100  # a column with more different values is not looked at for yes and no


def as_text(value: object) -> str:
    """`value` as it would stand in a clean CSV file; 1.0 becomes "1", and codes keep their zeros."""
    if isinstance(value, bool):
        return "true" if value else "false"
    text = str(value).strip()
    whole = _WHOLE_NUMBER.fullmatch(text) if ".0" in text else None
    return whole["digits"] if whole else text


def key_of(value: object) -> str:
    """What identifies a category, a label or a header: its text, whatever its case, outer spaces and Unicode form."""
    return unicodedata.normalize("NFKC", as_text(value)).casefold()


def is_truth_pair(keys: Iterable[str]) -> bool:
    """Whether `keys` are exactly one way to say no and yes, in any order."""
    return tuple(sorted(keys)) in _NO_AND_YES
