"""numba's decorator, with the package's options and with types that mypy can follow."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile on first use, keep the result on disk, and release the GIL while running."""
    return cast(F, njit(cache=True, nogil=True, **_OPTIONS)(function))


def inner(function: F) -> F:
    """Compile for kernels alone to call, which spares the time to build a way in from Python."""
    return cast(F, njit(no_cpython_wrapper=True, **_OPTIONS)(function))
