"""What a column's name suggests that it holds. A name is only ever a hint, which the values have to bear out."""

import re

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


TIME = _word_set("time timestamp ts date datetime dt at on day week month year period step epoch elapsed when t")
# Dates that never say when a row was decided.
NO_EVENT = _word_set("birth birthday birthdate dob born expiry expires expiration due maturity until")
# Dates that more often describe a customer than say when the row came.
ATTRIBUTE = _word_set(
    "signup signed join joined open opened opening since hire hired registered registration start started first last "
    "member account customer built founded issued updated modified end closed resolved"
)
# A number with one of these is a length of time, or a place in a cycle.
DURATION = _word_set("since age tenure duration until to per of in ago left lead wait spent response survival follow")
SECONDS_BY_UNIT = {
    "second": 1.0,
    "seconds": 1.0,
    "minute": 60.0,
    "minutes": 60.0,
    "hour": 3600.0,
    "hours": 3600.0,
    "day": 86400.0,
    "days": 86400.0,
    "week": 7 * 86400.0,
    "weeks": 7 * 86400.0,
    "month": 30.4375 * 86400.0,
    "months": 30.4375 * 86400.0,
}

IDENTIFIER = _word_set("id key no nr number ref uuid guid")
# Those who come once, with all of their rows.
ONE_OFF_SUBJECT = _word_set("applicant application candidate borrower loan claim claimant participant subject case")
# Those whom a row is about, and who may or may not come again.
SUBJECT = ONE_OFF_SUBJECT | _word_set(
    "customer cust client user patient account card cardholder member person employee student household device "
    "driver policyholder subscriber session entity"
)
PLACE_OR_KIND = _word_set("school role department dept zip postcode postal city region country category type code")
# What many subjects share, and live rows will name again.
SHARED = PLACE_OR_KIND | _word_set(
    "manager mgr merchant shop store terminal branch seller vendor supplier agent doctor lecturer teacher "
    "product item sku article resource"
)
# Entities whose names do not say whether they will come again.
_OTHER_ENTITY = _word_set("machine sensor vehicle host server ip payer payee sender receiver")
_ENTITY = SUBJECT | SHARED | _OTHER_ENTITY


def words_of(name: str) -> list[str]:
    """Splits a name such as `createdAt`, `created_at` or `Created at` into words in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


def has_word(name: str, words: frozenset[str]) -> bool:
    return not words.isdisjoint(words_of(name))


def names_an_entity(name: str) -> bool:
    """Whether the name is like `customer`, `shop_id` or `id_card`, and not like `customer_age`."""
    words = words_of(name)
    if len(words) == 1:
        return words[0] in IDENTIFIER or words[0] in _ENTITY or words[0].removesuffix("id") in _ENTITY
    return bool(words) and (words[-1] in IDENTIFIER or words[0] == "id")
