"""Tells a column of text from one of categories or of identifiers, by its values alone."""

from __future__ import annotations

from breakeven._base.lazy_imports import pl

_JUDGED_VALUES = 2_000
# With no more different values than this, a column holds categories.
_FEW_VALUES = 20
# Values of so many words, on average, are sentences. In a script with no spaces, two characters count as a word.
_SENTENCE_WORDS = 4
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,2}|\S+"
# Shorter values are text only if there are so many, or if this share of the cells have a value that is rare.
_MANY_VALUES = 500
_RARE_SHARE = 0.1
_RARE_BELOW_ROWS = 5

_MIN_LETTERS = 3
# Dates and quantities have fewer letters than this, and a smaller share of them.
_MANY_LETTERS = 12
_LETTER_SHARE = 1 / 3
# Random identifiers, hashes and serial numbers are made of these.
_TOKEN = r"^[A-Za-z0-9_:#{}+/=-]+$"
_HEXADECIMAL = r"^(?:[A-Za-z]+[_:-]|0x)?[0-9A-Fa-f-]+$"
_NEARLY_ALL = 0.9

# Words, the domains of e-mail addresses, codes such as E11, and emoji. Letters within a longer token are no word: those
# of identifiers that start with their time recur too.
_PART = r"\b[\p{L}\p{M}]{3,}\b|@\S+|\b\p{L}[0-9]{2,3}\b|\p{So}"
_BETWEEN_PARTS = r"_|[0-9]{4,}\b"
_HEXADECIMAL_LETTERS = r"^[A-Fa-f]+$"  # these recur in hashes by chance
_MIN_RECURRING_PARTS = 3


def looks_like_text(column: pl.Series) -> bool:
    """Whether a column of strings holds words, in so many different values that their parts are worth learning."""
    counts = column.drop_nulls().alias("value").value_counts()
    if len(counts) <= _FEW_VALUES:
        return False
    values = counts["value"].sort().gather_every(1 + len(counts) // _JUDGED_VALUES)
    are_words = _has_words(values) and not _are_identifiers(values)
    if not are_words and not _have_recurring_parts(values):
        return False
    if len(counts) >= _MANY_VALUES or are_sentences(values):
        return True
    rows = counts["count"].to_numpy()
    return bool(rows[rows < _RARE_BELOW_ROWS].sum() >= _RARE_SHARE * rows.sum())


def are_sentences(values: pl.Series) -> bool:
    """Whether strings have, on average, more words than a name or an e-mail address has."""
    word_counts = values.drop_nulls().str.count_matches(_WORD)
    return bool(word_counts.sum() >= _SENTENCE_WORDS * len(word_counts))


def _has_words(values: pl.Series) -> bool:
    # A Chinese or Korean character is a syllable, and a name may have only two.
    letters = values.str.count_matches(r"[\p{L}\p{M}]") + values.str.count_matches(r"[\p{Han}\p{Hangul}]")
    mean_letters = float(letters.to_numpy().mean())
    mean_length = float(values.str.len_chars().to_numpy().mean())
    return mean_letters > _MIN_LETTERS and mean_letters >= min(_MANY_LETTERS, _LETTER_SHARE * mean_length)


def _are_identifiers(values: pl.Series) -> bool:
    """Whether the values differ only in their digits, or are tokens of one length, or in hexadecimal."""
    wordings = values.str.replace_all("[0-9]+", "").n_unique()
    if wordings == 1:
        return True
    if values.str.contains(_TOKEN).sum() < _NEARLY_ALL * len(values):
        return False
    commonest_length = values.str.len_chars().unique_counts().to_numpy().max()
    hexadecimal = values.str.contains(_HEXADECIMAL).sum()
    return wordings <= _FEW_VALUES or bool(max(commonest_length, hexadecimal) >= _NEARLY_ALL * len(values))


def _have_recurring_parts(values: pl.Series) -> bool:
    """Whether most values have a part that several others have, but not all: a shop's name before a serial number."""
    parts_by_value = values.str.replace_all(_BETWEEN_PARTS, " ").str.extract_all(_PART).list.unique()
    parts = parts_by_value.alias("part").to_frame().with_row_index("value").explode("part")
    recurring = parts.filter(
        ~pl.col("part").str.contains(_HEXADECIMAL_LETTERS),
        pl.len().over("part").is_between(_RARE_BELOW_ROWS, _NEARLY_ALL * len(values)),
    )
    return recurring["part"].n_unique() >= _MIN_RECURRING_PARTS and recurring["value"].n_unique() >= len(values) / 2
