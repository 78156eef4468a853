"""How this project compiles Python with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# No fastmath: it breaks NaN tests, and would let a sum differ between one row and a block.
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compiles on first call, and keeps the result on disk where a folder is writable."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # numba's way to say that no cache folder is writable
        return cast(F, numba.njit(**_OPTIONS)(function))


def step(function: F) -> F:
    """A part of a kernel that allocates nothing, and so is compiled without reference counting.

    numba renews a cached kernel only when the kernel's own file changes: keep its steps in that file.
    """
    return cast(F, numba.njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def for_types_of(function: F, *examples: Any) -> F:
    """A kernel that skips numba's look at its arguments, which for a tuple of arrays takes a microsecond.

    It trusts the caller to pass the types of `examples`, dimensions and layouts included.
    """
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, examples))))
