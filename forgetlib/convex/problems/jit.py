"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Threads run it side by side.

    Fused multiply-add is the only liberty taken with the arithmetic.
    """
    compile_it = numba.njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
    return cast(Function, compile_it(function))
