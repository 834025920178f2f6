"""One call of `open`, which other processes repeat at most once and must find unchanged."""

import os
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

from . import _native
from ._options import StorageOptions, native_options

AnyHandle = _native.Group | _native.Array

_copies: weakref.WeakValueDictionary[str, "Opening"] = weakref.WeakValueDictionary()


class Call(NamedTuple):
    """`function(*arguments, options)` opens the source. The storage options are those that the user passed."""

    function: Callable[..., AnyHandle]
    arguments: tuple[Any, ...]
    storage_options: StorageOptions | None
    allow_outside: bool = False
    allow_incomplete: bool = False


class Stamp(NamedTuple):
    """Hashes of the versions that the first process saw. `is_certain` is false if they may miss a change."""

    digest: int
    is_certain: bool
    referred: dict[int, int]


class Opening:
    """What all the groups and arrays of one `open` share. It has a stamp if it is a copy that came in a pickle."""

    def __init__(self, call: Call, stamp: Stamp | None = None) -> None:
        if call.storage_options is not None and isinstance(call.storage_options, Mapping):
            # The caller may change the mapping afterwards.
            call = call._replace(storage_options=dict(call.storage_options))
        self._call, self._stamp = call, stamp
        self._lock = threading.Lock()
        self._handle: AnyHandle | None = None

    @cached_property
    def token(self) -> str:
        return new_token()

    @property
    def _opening(self) -> Self:
        return self

    @property
    def stamp(self) -> Stamp:
        return self._stamp or Stamp(*self._versions.digest(), self._versions.referred())

    def open(self, *arguments: Any) -> AnyHandle:
        """Takes the arguments as the user gave them, because messages show them."""
        options = native_options(self._call.storage_options, self._call.allow_outside, self._call.allow_incomplete)
        if self._stamp and _is_in_dask_task():
            # Each of the worker's threads runs a task.
            options = options.with_threads(1)
        self._versions = _native.Versions(is_follower=self._stamp is not None)
        self._handle = self._call.function(*arguments, self._versions.watching(options))
        self._versions.end_opening()
        return self._handle

    def handle(self) -> AnyHandle:
        with self._lock:
            return self._handle or self.open(*self._call.arguments)

    def check(self, source: str) -> None:
        """Fails if this process has other versions of the files than the first."""
        if self._stamp:
            self._versions.require(self._stamp.digest, self._stamp.referred, source)

    def __dask_tokenize__(self) -> Any:
        stamp = self.stamp
        return (self._call.arguments, self._call.allow_incomplete, stamp.digest) if stamp.is_certain else self.token

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.token, tuple(self._call), tuple(self.stamp))


def new_token() -> str:
    return os.urandom(12).hex()


def _restore(token: str, call: tuple[Any, ...], hashes: tuple[Any, ...]) -> Opening:
    stamp = Stamp(*hashes)
    opening = _copies.setdefault(token, Opening(Call(*call), stamp))
    opening.token = token
    opening._stamp = stamp._replace(referred=opening.stamp.referred | stamp.referred)
    return opening


def _is_in_dask_task() -> bool:
    worker = sys.modules.get("distributed.worker")
    try:
        return worker is not None and worker.get_worker() is not None
    except ValueError:
        return False
