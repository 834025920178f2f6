"""Arrays that xarray reads when it needs them, and reading ahead where that saves round trips."""

import threading
import weakref
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from .. import _native
from .._array import Array
from .._errors import Error
from .._settings import configure
from ._guard import Claim


class ReadAhead:
    """The variables of one dataset on a server.

    xarray loads them one after another, and each would wait for its own chain of requests. So the second variable
    that is read whole brings the rest along in the same plan, as far as half of the memory budget allows.
    """

    _everywhere: ClassVar[weakref.WeakSet["ReadAhead"]] = weakref.WeakSet()

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unread: dict[Array, None] = {}
        self._ready: dict[Array, NDArray[Any]] = {}
        self._whole_reads = 0
        self._everywhere.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker that gets one variable has no use for the others.
        return ReadAhead, ()

    def add(self, array: Array) -> None:
        if array._handle.is_remote:
            self._unread[array] = None

    def read_now(self, arrays: Iterable[Array]) -> None:
        """Reads what xarray is about to ask for."""
        self._read_together([array for array in arrays if array in self._unread])

    def peek(self, array: Array) -> NDArray[Any] | None:
        return self._ready.get(array)

    def read_whole(self, array: Array) -> NDArray[Any]:
        with self._lock:
            if array in self._unread:
                self._whole_reads += 1
                self._read_together(self._with_siblings(array) if self._whole_reads > 1 else [array])
            values = self._ready.pop(array, None)
        return array[...] if values is None else values

    def _with_siblings(self, array: Array) -> list[Array]:
        held = sum(values.nbytes for other in list(self._everywhere) for values in list(other._ready.values()))
        room, chosen = configure()["max_memory"] // 2 - held, [array]
        for sibling in self._unread:
            if sibling is not array and sibling.nbytes <= room:
                chosen.append(sibling)
                room -= sibling.nbytes
        return chosen

    def _read_together(self, arrays: list[Array]) -> None:
        for array in arrays:
            del self._unread[array]
        if len(arrays) < 2:
            return
        try:
            self._ready.update(zip(arrays, _native.read_many([(array._handle, ...) for array in arrays]), strict=True))
        except Error:
            # One variable's fault is not the others'. Each is read alone, and the faulty one raises then.
            return


class LazyArray(BackendArray):
    """An `Array` behind xarray's indexing."""

    def __init__(self, array: Array, read_ahead: ReadAhead, claim: Claim | None) -> None:
        self._array, self._read_ahead, self._claim = array, read_ahead, claim
        self.shape = array.shape or ()
        self.dtype = array.dtype
        if self.dtype.metadata == {"vlen": str}:
            self.dtype = np.dtype("O", metadata={"element_type": str})
        read_ahead.add(array)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        if not isinstance(key, indexing.VectorizedIndexer):
            return self._read_outer(key.tuple)
        # Points mean the same as in NumPy. Reading them as such touches no chunk that lacks one.
        if all(isinstance(part, np.ndarray) for part in key.tuple):
            return self._array[(*key.tuple, ...)]
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read_outer)

    def _read_outer(self, key: tuple[Any, ...]) -> Any:
        if all(isinstance(part, slice) and range(n)[part] == range(n) for part, n in zip(key, self.shape, strict=True)):
            return self._read_ahead.read_whole(self._array)
        if (ready := self._read_ahead.peek(self._array)) is not None:
            return np.array(indexing.NumpyIndexingAdapter(ready).oindex[indexing.OuterIndexer(key)])
        # Each list selects along its own axis, whereas NumPy would pair them up.
        handle = self._array._handle
        for axis, part in enumerate(key):
            if isinstance(part, np.ndarray):
                handle = handle.view((*[slice(None)] * axis, part))
        return handle.read((*(slice(None) if isinstance(part, np.ndarray) else part for part in key), ...))
