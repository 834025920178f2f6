"""An `Array` as a Dask array."""

from typing import Any

import dask
import dask.array
import numpy as np
from dask.base import tokenize

from .._array import Array
from .._errors import ArgumentError
from .._quantities import to_bytes


def to_dask(array: Array, chunks: Any) -> Any:
    blocks = _Blocks(array)
    is_size = isinstance(chunks, str) and chunks != "auto"
    size = to_bytes(chunks if is_size else dask.config.get("array.chunk-size"))
    aligned = tuple(map(tuple, array._handle.blocks(size or 1))) + tuple((n,) for n in array.dtype.shape)
    if chunks is None or isinstance(chunks, str):
        chunks = aligned
    elif isinstance(chunks, dict):
        chosen = {_axis(array, blocks.ndim, axis): length for axis, length in chunks.items()}
        chunks = tuple(chosen.get(axis, lengths) for axis, lengths in enumerate(aligned))
    try:
        chunks = dask.array.core.normalize_chunks(chunks, blocks.shape, dtype=blocks.dtype, previous_chunks=aligned)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{array._place}: these chunks do not fit the shape {blocks.shape}: {error}") from None
    name, meta = f"hyperslab-{tokenize(array, chunks)}", np.empty((0,) * blocks.ndim, blocks.dtype)
    return dask.array.from_array(blocks, chunks, name, meta=meta, fancy=not array.dtype.shape)


def _axis(array: Array, ndim: int, axis: Any) -> int:
    if axis in (array.dims or ()):
        return (array.dims or ()).index(axis)
    if axis in range(-ndim, ndim):
        return int(axis) % ndim
    raise ArgumentError(f"{array._place}: it has no axis {axis!r}, only {array.dims or tuple(range(ndim))}")


class _Blocks:
    """What Dask sees of an array. Nothing here but indexing makes a scheduler or a worker open the source."""

    def __init__(self, array: Array) -> None:
        self._array = array
        # As in NumPy, the axes within an element follow those of the array.
        self.shape, self.dtype = (array.shape or ()) + array.dtype.shape, array.dtype.base
        self.ndim, self._outer = len(self.shape), array.ndim

    def __getitem__(self, key: Any) -> Any:
        key = key if isinstance(key, tuple) else (key,)
        outer, inner = key[: self._outer], key[self._outer :]
        # Without the ellipsis, a scalar of text would lose its type.
        values = self._array[(*outer, ...)]
        return values[(..., *inner, *[slice(None)] * (self.ndim - len(key)))] if inner else values

    def __dask_tokenize__(self) -> Any:
        return self._array.__dask_tokenize__()
