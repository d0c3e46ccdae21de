"""The one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba

# Every fast-math freedom but the two that assume finite values: kernels must still see NaN.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with Numba: cached on disk, without the GIL, free to reorder arithmetic."""
    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=_FAST_MATH)
    return cast(Function, compile_(function))


def exact_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile like `kernel`, but keep the arithmetic as written, for geometric predicates."""
    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=False)
    return cast(Function, compile_(function))
