"""The decorators with which this project compiles Python with numba.

This module uses private parts of numba: the options `_nrt`, `no_cpython_wrapper` and `no_cfunc_wrapper`, and the entry
point that `Dispatcher.compile` returns. Any release may change them, which is why `pyproject.toml` caps numba and
llvmlite. The only other module that uses numba's internals is `breakeven.model.vectors`.

numba renews a cached kernel only when the kernel's own file changes. So keep a kernel's steps in that file, and after
changing an option here, delete the `*.nbi` and `*.nbc` files under `__pycache__`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# There is no fastmath: it breaks tests for NaN, and would let a sum differ between one row and a block of rows.
# With NumPy's error model, a division by zero gives an infinity or NaN and raises nothing.
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Makes a compiled function that Python can call.

    It is compiled on its first call, and the machine code is kept on disk where a folder is writable.
    """
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # numba's way to say that no cache folder is writable
        compiled = numba.njit(**_OPTIONS)(function)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Makes a compiled function that only a kernel, or another step, can call.

    A step must allocate nothing, because it is compiled without the reference counting that makes passing arrays slow.
    """
    decorator = numba.njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(Function, decorator(function))


def compile_for_types_of(kernel_function: Function, *examples: object) -> Function:
    """Returns an entry point to a kernel that does not look at the types of its arguments.

    That look takes a microsecond for a tuple of arrays. The caller must pass exactly the types of `examples`,
    dimensions and memory layouts included.
    """
    signature = tuple(numba.typeof(example) for example in examples)
    dispatcher: Any = kernel_function  # what `kernel` returns is a numba Dispatcher, which has no type stubs
    return cast(Function, dispatcher.compile(signature))
