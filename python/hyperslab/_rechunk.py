"""Rewriting a source with other chunks."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

from . import _native
from ._array import Array
from ._errors import ArgumentError, DataWarning
from ._frames import PathOrUrl
from ._group import Group
from ._quantities import Size, to_bytes, to_nanoseconds
from ._reports import StoreReport
from ._storage import StorageOptions, native_options


def rechunk(
    source: PathOrUrl | Array | Group | Iterable[PathOrUrl],
    dest: PathOrUrl | None = None,
    *,
    target_size: Size | None = None,
    compressor: str | None = None,
    min_gap: int = 1000,
    max_memory: Size | None = None,
    in_place: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    storage_options: StorageOptions | None = None,
) -> Any:
    """Rewrites `source` with other chunks or another compressor. The result appears whole or not at all.

    Args:
        source: A strax store. A folder, a zip archive, a pattern or a list stands for the stores in it.
        dest: The new store if its last part is the store's name, and otherwise the folder that will hold it.
        target_size: The most uncompressed bytes in a chunk, such as "20MB". Without it, the boundaries stay.
        compressor: "zstd", "lz4", "blosc" or "bz2". Without it, the source's.
        min_gap: Cuts go only in gaps between rows that are longer than this many nanoseconds.
        max_memory: The memory budget of the whole job: 1 GiB, unless `configure` has set another.
        in_place: Replace the source, once its new copy is synced and verified.
        overwrite: Replace a store at the destination.
        dry_run: Return the plan, and write nothing.
        storage_options: As for `open`.

    Returns:
        A `StoreReport`, or a list of them for many stores. If some of many fail, the others are still done, and then
        the first error is raised with the rest as its notes.
    """
    if in_place and dest is not None:
        raise ArgumentError("give dest or in_place=True, not both")
    if not in_place and dest is None:
        raise ArgumentError("give dest, or in_place=True to replace the source")
    if (gap := to_nanoseconds(min_gap, "min_gap")) < 0:
        raise ArgumentError(f"min_gap cannot be negative, as {min_gap} is")
    keywords = {
        "target_size": to_bytes(target_size),
        "compressor": compressor,
        "min_gap": gap,
        "max_memory": to_bytes(max_memory),
        "overwrite": bool(overwrite),
        "dry_run": bool(dry_run),
    }
    destination = None if dest is None else os.fsdecode(dest)
    result = _native.rechunk(_to_native(source), destination, keywords, native_options(storage_options))
    outcomes = result if isinstance(result, list) else [result]
    for outcome in outcomes:
        if isinstance(outcome, StoreReport) and outcome.note:
            warnings.warn(outcome.note, DataWarning, stacklevel=2)
    if failures := [outcome for outcome in outcomes if isinstance(outcome, Exception)]:
        for line in (f"{len(failures)} of {len(outcomes)} stores failed", *map(str, failures[1:])):
            failures[0].add_note(line)
        raise failures[0]
    return result


def _to_native(
    source: PathOrUrl | Array | Group | Iterable[PathOrUrl],
) -> _native.Array | _native.Group | str | list[str]:
    if isinstance(source, Array | Group):
        return source._handle
    if isinstance(source, str | bytes | os.PathLike):
        return os.fsdecode(source)
    return [os.fsdecode(path) for path in source]
