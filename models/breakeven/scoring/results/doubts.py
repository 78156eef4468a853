"""Warnings about values that were scored, though perhaps not as their sender meant them."""

from collections.abc import Iterator

from breakeven._base.arrays import Flags
from breakeven.errors import Notice, clip, quote
from breakeven.model.encode import EncodedTable
from breakeven.model.misspelling import Misspelling
from breakeven.model.records import Misspelt
from breakeven.scoring.pipeline import Decider

_CHECK_THE_SPELLING = "Check the spelling."


def misspelling_warnings(misspelt: Misspelt) -> Iterator[Notice]:
    """A warning for each misspelling in a request's records, which says where it is."""
    for misspelling, records in misspelt.items():
        where = f" in record {records[0]}"
        if len(records) > 1:
            where += f" and {len(records) - 1:,} more"
        yield Notice(
            "misspelt_field",
            _word_misspelling(misspelling, where),
            remedy=_CHECK_THE_SPELLING,
            parts={
                "field": misspelling.field,
                "name": clip(misspelling.name),
                "record": records[0],
                "records": len(records),
            },
        )


def doubts_by_row(decider: Decider, encoded: EncodedTable) -> dict[str, Flags]:
    """Each such warning about a table, with the mask of the rows that it is for."""
    masks = {}
    for misspelling, mask in encoded.misspelt.items():
        masks[f"{_word_misspelling(misspelling)} {_CHECK_THE_SPELLING}"] = mask
    for index, mask in encoded.new_percentages.items():
        if index < decider.model_reader_count:
            name = quote(decider.readers[index].feature.name)
            masks[f"{name} has a percentage, and the version records no such unit; read as hundredths."] = mask
    return masks


def _word_misspelling(misspelling: Misspelling, where: str = "") -> str:
    field = quote(misspelling.field)
    return f"{field} is absent{where}, and {quote(misspelling.name)} is no field; {field} was scored as missing."
