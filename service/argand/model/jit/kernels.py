"""How kernels, and the batch loops that call them, are declared.

Under NUMBA_DISABLE_JIT=1 nothing is compiled, and a debugger can step through all of them.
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

_DISPATCHERS: list[object] = []  # Numba holds them only weakly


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
    """Declare a kernel that creates arrays, or is returned some."""
    return _declare(function, counts_references=True, is_inlined=False)


def batch_loop(
    *argument_types: Any, allocates: bool = True, is_optional: bool = False
) -> Callable[[Function], Callable[[], Function]]:
    """Declare a loop that Python calls. In its place stands a function that compiles or loads it, and returns it.

    It is returned without Numba's dispatcher, whose look at the types costs half as much as learning a row.
    Nothing checks the arguments then: each array must be contiguous and have the type and dimensions given here.
    A loop that few runs need `is_optional`, and is compiled alone. The others are all compiled with the first.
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
    """As in compiled code, a record's fields are attributes, and arithmetic overflows in silence."""

    def run(*arguments: Any) -> object:
        with np.errstate(all="ignore"):
            return function(*map(_with_attributes, arguments))

    return run


def _with_attributes(argument: Any) -> Any:
    if hasattr(argument, "_make"):  # It is a named tuple of arrays.
        return argument._make(map(_with_attributes, argument))
    return argument.view(np.recarray) if isinstance(argument, np.ndarray) and argument.dtype.names else argument
