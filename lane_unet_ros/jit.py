"""Compilation of numeric loops with Numba.

A compiled function cannot use `np.dot`, `@` or `np.linalg`, for which Numba needs SciPy. Indices are not
checked, unless NUMBA_BOUNDSCHECK=1 is set. A division by zero gives inf or NaN, as in NumPy.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin, get_type_hints, overload

import numba
import numpy as np
from numba import types

from lane_unet_ros.jit_cache import MachineCodeCache

# The annotations of a kernel's C-contiguous arrays. Others are declared likewise, where they are used.
Vector = Annotated[np.ndarray, types.float64[::1]]
Matrix = Annotated[np.ndarray, types.float64[:, ::1]]
Tensor3 = Annotated[np.ndarray, types.float64[:, :, ::1]]
IndexVector = Annotated[np.ndarray, types.int64[::1]]
ByteMatrix = Annotated[np.ndarray, types.uint8[:, ::1]]
ByteTensor3 = Annotated[np.ndarray, types.uint8[:, :, ::1]]
Float32Matrix = Annotated[np.ndarray, types.float32[:, ::1]]
Float32Tensor3 = Annotated[np.ndarray, types.float32[:, :, ::1]]

_SCALAR_TYPES = {float: types.float64, int: types.int64, bool: types.boolean}
_Function = TypeVar("_Function", bound=Callable[..., Any])
_unloaded_kernels: list[Any] = []
_load_lock = threading.Lock()


@overload
def compile_function(function: _Function, /) -> _Function: ...
@overload
def compile_function(**options: Any) -> Callable[[_Function], _Function]: ...
def compile_function(function: Any = None, /, **options: Any) -> Any:
    """Compile `function` at its first call with each set of argument types. `options` are `numba.njit`'s."""
    if function is None:
        return partial(compile_function, **options)
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    if not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        dispatcher._cache = MachineCodeCache(dispatcher)
    return dispatcher


@overload
def compile_kernel(function: _Function, /) -> _Function: ...
@overload
def compile_kernel(**options: Any) -> Callable[[_Function], _Function]: ...
def compile_kernel(function: Any = None, /, **options: Any) -> Any:
    """Like `compile_function`, for a function that Python calls during a frame.

    `load_kernels` compiles it for its annotated types. Other types then raise TypeError, so no frame waits
    for the compiler. An annotation is float, int, bool, an array alias, or a tuple or NamedTuple of those.
    """
    if function is None:
        return partial(compile_kernel, **options)
    dispatcher = compile_function(**options)(function)
    if dispatcher is not function:
        _unloaded_kernels.append(dispatcher)
    return dispatcher


def load_kernels() -> None:
    """Load the machine code of every imported kernel, and compile what the cache lacks."""
    with _load_lock:
        for kernel in _unloaded_kernels:
            annotations = get_type_hints(kernel.py_func, include_extras=True)
            annotations.pop("return", None)
            kernel.compile(tuple(map(_convert_annotation, annotations.values())))
        while _unloaded_kernels:  # afterwards, since one kernel may call another with other types
            _unloaded_kernels.pop().disable_compile()


@contextmanager
def load_kernels_concurrently() -> Iterator[None]:
    """Run `load_kernels` on another thread during the block. An error in the block does not wait for it."""
    executor = ThreadPoolExecutor(1)
    loading = executor.submit(load_kernels)
    executor.shutdown(wait=False)
    yield
    loading.result()


def _convert_annotation(annotation: Any) -> types.Type:
    if get_origin(annotation) is Annotated:
        return cast(types.Type, get_args(annotation)[1])
    if get_origin(annotation) is tuple:
        return types.BaseTuple.from_types([_convert_annotation(item) for item in get_args(annotation)])
    if hasattr(annotation, "_fields"):
        fields = get_type_hints(annotation, include_extras=True).values()
        return types.BaseTuple.from_types([_convert_annotation(field) for field in fields], annotation)
    if annotation not in _SCALAR_TYPES:
        raise TypeError(f"a kernel's argument cannot be annotated as {annotation}: use an alias from jit.py")
    return _SCALAR_TYPES[annotation]
