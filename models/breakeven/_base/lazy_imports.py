"""polars, imported when it is first used: a worker that scores only JSON is spared its memory and its start-up."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["is_failure", "pl"]


class _LazyPolars:
    """Stands in for the polars module."""

    def __getattr__(self, name: str) -> Any:
        value = getattr(importlib.import_module("polars"), name)
        setattr(self, name, value)  # so that the next look-up is a plain one
        return value


if TYPE_CHECKING:
    import polars as pl
else:
    pl = _LazyPolars()


def is_failure(error: BaseException) -> bool:
    """Whether `error` is one to answer, and no cancellation or exit. A panic in polars is no Exception."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"
