"""An `Array` as a Dask array."""

from typing import Any

import dask
import dask.array
import numpy as np
from dask.base import tokenize

from .._array import Array
from .._errors import ArgumentError, UnsupportedError
from .._quantities import to_bytes


def to_dask(array: Array, chunks: Any) -> Any:
    if array.dtype.shape:
        raise UnsupportedError(f"{array._place}: a Dask array cannot have elements that are arrays, as {array.dtype}")
    is_size = isinstance(chunks, str) and chunks != "auto"
    size = to_bytes(chunks if is_size else dask.config.get("array.chunk-size"))
    aligned = tuple(map(tuple, array._handle.blocks(size or 1)))
    if chunks is None or isinstance(chunks, str):
        chunks = aligned
    elif isinstance(chunks, dict):
        chosen = {_axis(array, axis): length for axis, length in chunks.items()}
        chunks = tuple(chosen.get(axis, lengths) for axis, lengths in enumerate(aligned))
    try:
        chunks = dask.array.core.normalize_chunks(chunks, array.shape, dtype=array.dtype, previous_chunks=aligned)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{array._place}: these chunks do not fit the shape {array.shape}: {error}") from None
    name, meta = f"hyperslab-{tokenize(array, chunks)}", np.empty((0,) * array.ndim, array.dtype)
    return dask.array.from_array(_Blocks(array), chunks, name, meta=meta)


def _axis(array: Array, axis: Any) -> int:
    if axis in (array.dims or ()):
        return (array.dims or ()).index(axis)
    if axis in range(-array.ndim, array.ndim):
        return int(axis) % array.ndim
    raise ArgumentError(f"{array._place}: it has no axis {axis!r}, only {array.dims or tuple(range(array.ndim))}")


class _Blocks:
    """What Dask sees of an array. Nothing here but indexing makes a scheduler or a worker open the source."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim

    def __getitem__(self, key: Any) -> Any:
        # A scalar of text would lose its type.
        return self._array[(*key, ...) if isinstance(key, tuple) else (key, ...)]

    def __dask_tokenize__(self) -> Any:
        return self._array.__dask_tokenize__()
