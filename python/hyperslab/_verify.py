"""Checking a source, or comparing two."""

from collections.abc import Iterable
from typing import NamedTuple

from . import _native
from ._array import Array
from ._frames import PathOrUrl, as_names, path_text
from ._group import Group
from ._options import StorageOptions, native_options
from ._quantities import Size, to_bytes


class Verified(NamedTuple):
    """How many arrays were found sound or the same, and their decoded size."""

    arrays: int
    nbytes: int


def verify(
    source: PathOrUrl | Array | Group,
    other: PathOrUrl | Array | Group | None = None,
    *,
    drop: str | Iterable[str] = (),
    max_memory: Size | None = None,
    storage_options: StorageOptions | None = None,
) -> Verified:
    """Decodes every chunk of `source` and checks its metadata, or compares it with `other`. Raises at the first fault.

    Args:
        source: Any source. A folder, a zip archive or a pattern stands for the strax stores in it.
        other: A source that must have the same arrays, types and values, in any format and with any chunks.
            NaN equals NaN, and attributes are not compared. A `MismatchError` names the first difference.
        drop: Paths below `source` that are left out.
        max_memory: The memory budget of the whole job: 1 GiB, unless `configure` has set another.
        storage_options: As for `open`.
    """
    theirs = None if other is None else _to_native(other)
    options = native_options(storage_options)
    return Verified(*_native.verify(_to_native(source), theirs, as_names(drop, "drop"), to_bytes(max_memory), options))


def _to_native(source: PathOrUrl | Array | Group) -> _native.Array | _native.Group | str:
    return source._handle if isinstance(source, Array | Group) else path_text(source)
