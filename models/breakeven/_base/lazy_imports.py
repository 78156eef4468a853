"""polars, imported when it is first used: a worker that scores only JSON is spared its memory and its start-up."""

import importlib
import warnings
from types import ModuleType
from typing import TYPE_CHECKING, Any

from breakeven.errors import Failure

__all__ = ["is_failure", "load_polars", "pl"]

# polars only warns that it lacks instructions such as AVX2, and then ends the process when it first uses one.
warnings.filterwarnings("error", message="Missing required CPU features", category=RuntimeWarning)


def load_polars() -> ModuleType:
    """Imports polars, unless its build would crash on this processor."""
    try:
        return importlib.import_module("polars")
    except RuntimeWarning:
        raise Failure(
            "unsupported_processor",
            "This processor lacks instructions, such as AVX2, that the usual build of polars needs to read tables.",
            remedy="Install its build for older processors: pip install 'polars[rtcompat]'.",
        ) from None


class _LazyPolars:
    """Stands in for the polars module."""

    def __getattr__(self, name: str) -> Any:
        value = getattr(load_polars(), name)
        setattr(self, name, value)  # so that the next look-up is a plain one
        return value


if TYPE_CHECKING:
    import polars as pl
else:
    pl = _LazyPolars()


def is_failure(error: BaseException) -> bool:
    """Whether `error` is one to answer, and no cancellation or exit. A panic in polars is no Exception."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"
