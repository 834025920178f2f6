"""Keeps xarray from saving a lazy dataset over a file that it has yet to read.

xarray empties its target before it asks for any value, and tells no engine. A file lock is no help, because libhdf5
truncates first and locks afterwards; it spares only the files that its own copy has open. So the functions through
which xarray writes are wrapped, from when the first local file is opened.
"""

import functools
import inspect
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from xarray.backends import writers

from .._array import Array
from .._errors import AccessError, Error

# Each takes the data and then its target, and these are the modes that remove what is there.
_WRITERS = {"to_netcdf": ("w", "a"), "_datatree_to_netcdf": ("w", "a"), "to_zarr": ("w",), "_datatree_to_zarr": ("w",)}

_lock = threading.Lock()
_claims: weakref.WeakSet["Claim"] = weakref.WeakSet()


class Claim:
    """Protects an array's file and those that it refers to, or its Zarr group, for as long as a variable holds it."""

    def __init__(self, path: str, array: Array) -> None:
        self.path, self.array = path, array
        with _lock:
            _claims.add(self)
            _wrap_writers()

    def __reduce__(self) -> tuple[Any, ...]:
        return Claim, (self.path, self.array)


@functools.cache
def _wrap_writers() -> None:
    for name, modes in _WRITERS.items():
        if write := getattr(writers, name, None):
            setattr(writers, name, _guarded(write, modes))


def _guarded(write: Callable[..., Any], modes: tuple[str, ...]) -> Callable[..., Any]:
    signature = inspect.signature(write)

    @functools.wraps(write)
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        call = signature.bind(*arguments, **keywords)
        call.apply_defaults()
        data, target, *_ = call.arguments.values()
        # zarr's own stores for a folder have it as their `root`.
        target = target if isinstance(target, str | os.PathLike) else getattr(target, "root", None)
        if isinstance(target, str | os.PathLike) and call.arguments.get("mode") in modes and _is_lazy(data):
            path = os.path.expanduser(os.fspath(target).removeprefix("file://"))
            group = call.arguments.get("group") if os.path.isdir(path) else None
            _refuse_if_claimed(os.path.join(path, group.strip("/")) if group else path)
        return write(*arguments, **keywords)

    return guarded


def _is_lazy(data: Any) -> bool:
    nodes = data.subtree if hasattr(type(data), "subtree") else [data]
    return not all(variable._in_memory for node in nodes for variable in node.variables.values())


def _claimed_paths() -> set[Path]:
    with _lock:
        claims = list(_claims)
    paths = {claim.path for claim in claims}
    files, openings = set(filter(os.path.isfile, paths)), set()
    for array in (claim.array for claim in claims if claim.path in files):
        # The sources of a virtual dataset may not be open yet. An array that no longer opens has no values to lose.
        with suppress(Error):
            array._handle.open_references()
            openings.add(array._opening)
    return set(map(Path, paths)).union(*(opening._versions.referred_paths() for opening in openings))


def _refuse_if_claimed(target: str) -> None:
    if not os.path.exists(target):
        return
    for path in _claimed_paths():
        for place in (path, *path.resolve().parents):
            with suppress(FileNotFoundError, NotADirectoryError):
                if place.samefile(target):
                    raise AccessError(
                        f"{target}: a lazy dataset still reads from it, and writing would destroy its values; "
                        "call load() before saving, or save under another name"
                    )
