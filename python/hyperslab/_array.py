"""One array type for every format."""

import copy
import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import ArgumentError, Error
from ._frames import as_names, word
from ._quantities import Time, to_nanoseconds
from ._reducible import Reducible

_MAY_NAME_FIELDS = (str, list)


class Array(Reducible):
    """An array that is read only when it is indexed.

    Indexing has NumPy's meaning, and gives stored values in native byte order:

    >>> a[10:2000:3]; a[..., -1]; a[[3, 9, 4], :]; a[mask]; a["time"]; np.asarray(a)
    """

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The length of each axis, or None for HDF5's null dataspace."""
        return self._handle.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape or ())

    @property
    def size(self) -> int:
        """The number of elements."""
        return 0 if self.shape is None else math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the whole array in memory."""
        return self.size * self.dtype.itemsize

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The type of what indexing returns."""
        return self._handle.dtype()

    @property
    def chunks(self) -> tuple[int, ...] | None:
        """The shape of the stored chunks, if they form a regular grid."""
        return self._handle.chunks

    @cached_property
    def dims(self) -> tuple[str, ...] | None:
        """The name of each axis, if the source gives names."""
        names = self._handle.dims()
        return None if names is None else tuple(names)

    @cached_property
    def fill_value(self) -> Any:
        """The value that stands where nothing was written, or None."""
        value = self._handle.fill_value()
        return None if value is None else value[()]

    @property
    def view(self) -> "_Views":
        """`a.view[key]` is the part that `a[key]` would read, as an `Array`. It reads nothing."""
        return _Views(self)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, _MAY_NAME_FIELDS):
            if isinstance(key, str):
                return self._handle.field(key).read(())
            if key and all(isinstance(name, str) for name in key):
                return self._read_fields(key)
        return self._handle.read(key)

    def _read_fields(self, names: list[str]) -> NDArray[Any]:
        if len(set(names)) < len(names):
            raise ArgumentError(f"{self._place}: a field is named twice in {names}")
        columns = [(self._handle.field(name), ...) for name in names]
        records = np.empty(self.shape or (), [(name, self.dtype[name]) for name in names])
        if (
            self.shape
            and len(names) > 1
            and all(self.dtype[name].base.kind in "biufc" for name in self.dtype.names or ())
        ):
            # Each field on its own might decode every chunk again. Whole records of numbers cost no more than one.
            for rows in self._slabs(len(self)):
                records[rows] = self[rows][names]
        else:
            for name, column in zip(names, _native.read_many(columns), strict=True):
                records[name] = column
        return records

    def between(
        self, start_ns: Time, end_ns: Time, fields: str | Iterable[str] | None = None, mode: str = "fully_contained"
    ) -> NDArray[Any]:
        """The rows of a strax store from `start_ns` up to `end_ns`.

        Args:
            fields: The fields to keep, in this order. Without it, all.
            mode: As in strax: "fully_contained", "touching", or "skip" for all rows of the chunks in the range.
        """
        names = None if fields is None else as_names(fields, "fields")
        start, end = to_nanoseconds(start_ns, "start_ns"), to_nanoseconds(end_ns, "end_ns")
        return self._handle.between(start, end, names, word(mode, "mode"))

    def to_dask(self, chunks: Any = None) -> Any:
        """A Dask array of the stored values, whose blocks are whole numbers of stored chunks or frames.

        Args:
            chunks: The size of a block, such as "50MB"; by default Dask's `array.chunk-size`. Or exact lengths as Dask
                takes them, in a dict also by dimension name.
        """
        from ._dask.arrays import to_dask

        return to_dask(self, chunks)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError(f"{self._place}: it is not in memory, so it cannot be had without a copy")
        return np.asarray(self[...], dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of an array without axes")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(map(self._handle.read, self._slabs(len(self))))

    def _slabs(self, rows: int) -> Iterator[slice]:
        start = 0
        while start < rows:
            end = self._handle.slab_end(start)
            yield slice(start, end)
            start = end

    def _repr_html_(self) -> str:
        from ._notebook import array_html

        return array_html(self)

    def __repr__(self) -> str:
        try:
            dtype = str(self.dtype)
        except Error:
            dtype = "unreadable"
        return f"<hyperslab.Array {self._place!r}: shape {self.shape}, dtype {dtype}>"


class _Views:
    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, key: Any) -> Array:
        return _view(self._array, key)


def _view(array: Array, key: Any) -> Array:
    handle = array._handle.field(key) if isinstance(key, str) else array._handle.view(key)
    # The caller may change an index array afterwards, and a pickle must still mean this view.
    return Array(handle, (_view, (array, copy.deepcopy(key))))
