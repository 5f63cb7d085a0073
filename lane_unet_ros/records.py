"""NumPy records, which compiled functions read and write by attribute, and Python by key."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np

Record = Any  # a `np.void`, which is a reference into its array
NO_INDEX = -1


def define_record(**fields: Any) -> np.dtype:
    """Each value is a type, or a type and a shape."""
    return np.dtype(list(fields.items()), align=True)


def get_record_type(dtype: np.dtype) -> Any:
    """Return the Numba type of `dtype`, for a kernel's annotations."""
    return numba.from_dtype(dtype)


def get_buffer_type(dtype: np.dtype) -> Any:
    """Return the Numba type of an array of no dimensions, whose record is `buffer[()]`.

    Python passes such an array to a kernel ten times as fast as the record itself.
    """
    return numba.types.Array(numba.from_dtype(dtype), 0, "C")
