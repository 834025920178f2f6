"""Rewriting a source with other chunks."""

import warnings
from collections.abc import Iterable
from typing import Any

from . import _native
from ._array import Array
from ._errors import ArgumentError, DataWarning
from ._frames import PathOrUrl, as_names, flag, path_text, paths_of, word
from ._group import Group
from ._options import StorageOptions, native_options
from ._quantities import Lengths, Size, to_bytes, to_lengths, to_nanoseconds
from ._reports import StoreReport, ZarrReport


def rechunk(
    source: PathOrUrl | Array | Group | Iterable[PathOrUrl],
    dest: PathOrUrl | None = None,
    *,
    chunks: Lengths | None = None,
    target_size: Size | None = None,
    compressor: str | None = None,
    shards: Lengths | None = None,
    zarr_format: int | None = None,
    drop: str | Iterable[str] = (),
    min_gap: int = 1000,
    max_memory: Size | None = None,
    in_place: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    storage_options: StorageOptions | None = None,
    client: Any = None,
) -> Any:
    """Rewrites `source` with other chunks or another compressor. The result appears whole or not at all.

    A strax store stays a strax store. Any other source becomes a Zarr store, and if that job is interrupted, the same
    call resumes it.

    Args:
        source: Any source. A folder, a zip archive, a pattern or a list stands for the strax stores in it.
        dest: The new store. For strax, the folder that will hold it, unless its last part is the store's name.
        chunks: For Zarr, lengths by dimension name or by axis, in which -1 is the whole axis.
        target_size: The most uncompressed bytes in a chunk, such as "20MB". Without it, the boundaries stay.
        compressor: "zstd", "lz4", "blosc" or "bz2"; for Zarr also "gzip", "none", or a level as in "zstd:9".
            Without it, a strax store keeps its own, and Zarr has zstd.
        shards: For Zarr, the part of an array that one file holds: like `chunks`, or a size such as "500MB".
        zarr_format: 3, or 2.
        drop: For Zarr, paths below `source` that are left out. "PATH@NAME" leaves out an attribute.
        min_gap: Cuts go only in gaps between rows that are longer than this many nanoseconds.
        max_memory: The memory budget of the whole job: 1 GiB, unless `configure` has set another.
        in_place: Replace the source, once its new copy is synced and verified.
        overwrite: Replace a store at the destination.
        dry_run: Return the plan, and write nothing.
        storage_options: As for `open`.
        client: A `distributed.Client`, whose workers share the work. `max_memory` is then that of each task.

    Returns:
        A `ZarrReport`, a `StoreReport`, or a list of those for many stores. If some of many fail, the others are still
        done, and then the first error is raised with the rest as its notes.
    """
    if flag(in_place, "in_place") and dest is not None:
        raise ArgumentError("give dest or in_place=True, not both")
    if not in_place and dest is None:
        raise ArgumentError("give dest, or in_place=True to replace the source")
    if in_place and (drop or any(value is not None for value in (chunks, shards, zarr_format))):
        raise ArgumentError("only a strax store is rechunked in place; give dest for Zarr")
    if (gap := to_nanoseconds(min_gap, "min_gap")) < 0:
        raise ArgumentError(f"min_gap cannot be negative, as {min_gap} is")
    keywords = {
        "target_size": to_bytes(target_size),
        "compressor": None if compressor is None else word(compressor, "compressor"),
        "min_gap": gap,
        "max_memory": to_bytes(max_memory),
        "overwrite": flag(overwrite, "overwrite"),
        "dry_run": flag(dry_run, "dry_run"),
        "zarr": {
            "chunks": to_lengths(chunks, "chunks"),
            "shards": to_lengths(shards, "shards"),
            "zarr_format": None if zarr_format is None else str(zarr_format),
            "drop": as_names(drop, "drop"),
        },
    }
    destination = None if dest is None else path_text(dest)
    if client is None or dry_run:
        result = _native.rechunk(_to_native(source), destination, keywords, native_options(storage_options))
    else:
        from ._dask import rechunk as on_cluster

        portable = source if isinstance(source, Array | Group) else paths_of(source)
        result = on_cluster.rechunk(client, portable, destination, keywords, storage_options)
    for note in result.notes if isinstance(result, ZarrReport) else ():
        warnings.warn(note, DataWarning, stacklevel=2)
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
    return paths_of(source)
