"""This module has the decorators that declare compiled code.

A *batch loop* is a Numba function that Python calls with a batch of readings. A *kernel* is a function that batch loops
call. Under NUMBA_DISABLE_JIT=1 nothing is compiled, and a debugger can step through all of them.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.typing.templates import infer_global

from argand.model.jit.cache import SourceCache, cache_for
from argand.model.jit.filling import fill_cache

Function = TypeVar("Function", bound=Callable[..., object])

_DISPATCHERS: list[object] = []  # This list keeps them alive, since Numba has only weak references to them.


def _declare(function: Function, counts_references: bool, is_inlined: bool) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    # Numba's `register_jitable` would compile a kernel again for each set of options that its callers have.
    options = {
        "_nrt": counts_references,
        "forceinline": is_inlined,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
    }
    _DISPATCHERS.append(numba.njit(error_model="numpy", **options)(function))
    infer_global(function, numba.typeof(_DISPATCHERS[-1]))
    return function


def kernel(function: Function) -> Function:
    """Compile `function` into the batch loop that calls it. From Python it stays a plain function.

    It counts no references, since each count is an atomic operation, so it cannot create or return an array.
    """
    return _declare(function, counts_references=False, is_inlined=False)


def inlined_kernel(function: Function) -> Function:
    """Declare a kernel so short that a call would cost as much as its work."""
    return _declare(function, counts_references=False, is_inlined=True)


def allocating_kernel(function: Function) -> Function:
    """Declare a kernel that creates arrays, or calls a kernel that returns one."""
    return _declare(function, counts_references=True, is_inlined=False)


def batch_loop(
    *argument_types: Any, allocates: bool = True, is_optional: bool = False
) -> Callable[[Function], Callable[[], Function]]:
    """Declare a loop that Python calls. The decorated name becomes a function that returns the compiled loop.

    That loop bypasses Numba's dispatcher, whose type check costs half as much as learning a row. So nothing checks the
    arguments: each array must be contiguous and have the type and dimensions given here. A loop that few runs need is
    marked `is_optional`, and is compiled alone. The others are all compiled when the first of them is needed.
    """

    def declare(function: Function) -> Callable[[], Function]:
        @cache
        def load() -> Any:
            if numba.config.DISABLE_JIT:
                return _interpreted(function)
            dispatcher = numba.njit(error_model="numpy", _nrt=allocates)(function)
            dispatcher._cache = kept = cache_for(function)
            if (
                not is_optional
                and isinstance(kept, SourceCache)
                and kept.needs_filling(argument_types, dispatcher.targetctx.codegen())
            ):
                fill_cache()
            _DISPATCHERS.append(dispatcher)
            return dispatcher.compile(argument_types)

        return load

    return declare


def _interpreted(function: Callable[..., object]) -> Callable[..., object]:
    """Wrap a loop to run as it would when compiled: a record's fields are attributes, and overflow is silent."""

    def run(*arguments: Any) -> object:
        with np.errstate(all="ignore"):
            return function(*map(_with_attributes, arguments))

    return run


def _with_attributes(argument: Any) -> Any:
    if hasattr(argument, "_make"):  # It is a named tuple of arrays.
        return argument._make(map(_with_attributes, argument))
    return argument.view(np.recarray) if isinstance(argument, np.ndarray) and argument.dtype.names else argument
