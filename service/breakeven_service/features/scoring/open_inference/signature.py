"""A policy's input and output tensors: their names and datatypes."""

from collections.abc import Mapping
from functools import lru_cache

from breakeven.scoring.results.fields import ResultColumn, ResultLayout, ValueType, result_layout
from breakeven_service.features.scoring.loaded_revision import LoadedRevision

_DATATYPES = {ValueType.TEXT: "BYTES", ValueType.NUMBER: "FP64", ValueType.INTEGER: "INT64", ValueType.FLAG: "BOOL"}
# These outputs come last, in this order, which is not that of a table. Callers may take outputs by position.
_LAST_OUTPUTS = ("id", "explored", "replayed", "stored", "revision")


def input_datatypes(loaded: LoadedRevision) -> dict[str, str]:
    """Each field's datatype, in the order of the columns of a single [N, FIELDS] input."""
    datatypes: dict[str, str] = {}
    for reader in loaded.decider.readers[: loaded.decider.decisive_count]:
        datatypes.setdefault(reader.feature.name, "FP64" if reader.feature.type == "number" else "BYTES")
    if loaded.log_settings is not None:
        for name in loaded.log_settings.id_fields:
            datatypes.setdefault(name, "BYTES")
    return datatypes


def output_datatypes(loaded: LoadedRevision) -> Mapping[str, str]:
    """Each output's datatype, in the order of an answer that gives them all."""
    layout = result_layout(
        loaded.decider.compiled_policy, is_explained=False, is_logged=loaded.log_settings is not None
    )
    return _list_outputs(layout)


@lru_cache(maxsize=1024)
def _list_outputs(layout: ResultLayout) -> Mapping[str, str]:
    columns = sorted(layout.columns, key=_output_rank)
    datatypes = {column.name: _DATATYPES[column.type] for column in columns}
    if not layout.has_threshold:
        del datatypes["threshold"]
    return datatypes


def _output_rank(column: ResultColumn) -> int:
    """A key for a stable sort, which leaves all but `_LAST_OUTPUTS` in the layout's order."""
    if column.name in _LAST_OUTPUTS:
        return _LAST_OUTPUTS.index(column.name)
    return -1
