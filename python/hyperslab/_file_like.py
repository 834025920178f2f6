"""Reads ranges from a Python file object, in the fastest way that is safe for its kind."""

import io
import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeGuard

from . import _native
from ._errors import ArgumentError, StorageError, foreign_errors

# Each read of a remote fsspec file waits for a server.
_FSSPEC_THREADS = 16

# Sources that share a file object take turns at its position. Files share this many locks in each process.
_LOCKS = 1021
_locks: dict[tuple[int, int], threading.Lock] = {}


class FileLike(Protocol):
    """A binary file that is open for reading and can seek."""

    def read(self, size: int, /) -> Any: ...
    def seek(self, offset: int, whence: int = ..., /) -> Any: ...
    def tell(self) -> int: ...


def is_file_like(source: object) -> TypeGuard[FileLike]:
    return hasattr(source, "read") and hasattr(source, "seek") and hasattr(source, "tell")


class Ranges(NamedTuple):
    """`read(start, stop)` gives exactly those bytes, and may be called on up to `threads` threads at once."""

    name: str
    size: int
    threads: int
    read: Callable[[int, int], bytes]


def ranges_of(file: Any) -> Ranges:
    names = (getattr(file, attribute, None) for attribute in ("full_name", "name", "path"))
    name = _native.without_secrets(next((n for n in names if isinstance(n, str)), f"<{type(file).__name__}>"))
    if isinstance(file, io.TextIOBase):
        raise ArgumentError(f"{name}: the file is open as text; open it with mode 'rb'")
    with _lock_of(file), foreign_errors(f"{name}: the file object"):
        position = file.tell()
        file.seek(0, os.SEEK_END)
        size = file.tell()
        file.seek(position)
        if hasattr(file, "_fetch_range") and getattr(getattr(file, "fs", None), "async_impl", False):
            # This is what fsspec's own cache calls. It has no position, and keeps to the version that was opened.
            return Ranges(name, size, _FSSPEC_THREADS, partial(_read_exactly, file._fetch_range))
        if hasattr(os, "pread") and type(file.raw if type(file) is io.BufferedReader else file) is io.FileIO:
            return Ranges(name, size, 1, partial(_read_exactly, partial(_by_offset, file, _version(file))))
    return Ranges(name, size, 1, partial(_read_exactly, partial(_by_seeking, file, os.getpid())))


def _read_exactly(read: Callable[[int, int], bytes], start: int, stop: int) -> bytes:
    parts = []
    while start < stop:
        with foreign_errors("the file object"):
            part = read(start, stop)
        if not part or len(part) > stop - start:
            raise StorageError(f"the file object gave {len(part or b'')} bytes for the range {start} to {stop}")
        parts.append(part)
        start += len(part)
    return b"".join(parts)


def _by_offset(file: Any, version: tuple[int, int], start: int, stop: int) -> bytes:
    """Processes share a descriptor's position after `fork`, so it is not used."""
    part = os.pread(file.fileno(), stop - start, start)
    if _version(file) != version:
        raise StorageError("the file changed after it was opened; open it again")
    return part


def _version(file: Any) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def _by_seeking(file: FileLike, opener: int, start: int, stop: int) -> bytes:
    if os.getpid() != opener and _has_descriptor(file):
        raise StorageError("after fork, processes share this file object's position; open the file again")
    with _lock_of(file):
        file.seek(start)
        part = bytes(file.read(stop - start))
        if file.tell() != start + len(part):
            raise StorageError("something else moved the file object's position during a read")
        return part


def _lock_of(file: FileLike) -> threading.Lock:
    return _locks.setdefault((os.getpid(), id(file) % _LOCKS), threading.Lock())


def _has_descriptor(file: Any) -> bool:
    try:
        file.fileno()
    except (AttributeError, OSError):
        return False
    return True
