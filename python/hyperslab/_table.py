"""One table from many files."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ._errors import ArgumentError
from ._file_like import is_file_like
from ._frames import PathOrUrl, as_names
from ._group import Group
from ._node import Node
from ._open import open
from ._options import StorageOptions
from ._side_by_side import side_by_side

# Each table holds its filter columns whole, so only a few are read at once: enough to hide a server's round trips.
_AT_ONCE = 16
# Each already decodes on all cores. A second fills the pauses between the first one's steps.
_AT_ONCE_ON_DISK = 2


def table(
    sources: PathOrUrl | Group | Iterable[Any],
    columns: str | Iterable[str],
    where: Mapping[str, Any] | None = None,
    *,
    groups: str | Iterable[str] = ".",
    label: bool = False,
    raw: bool = False,
    decode_times: bool = False,
    storage_options: StorageOptions | None = None,
) -> dict[str, NDArray[Any]]:
    """`Group.table` of each group of each source, read side by side and joined in order.

    >>> hs.table(urls, ["delta_time", "h_ph"], {"lat_ph": (60, 61)}, groups="gt1l/heights", decode_times=True)

    Args:
        sources: What `open` takes or gives, or several such.
        groups: The groups to take from each source. A source that lacks one is an error.
        label: Add the columns "source" and "group", which say where each row is from.
    """
    is_one = isinstance(sources, str | bytes | Node) or is_file_like(sources) or not isinstance(sources, Iterable)
    sources = [sources] if is_one else list(cast(Iterable[Any], sources))
    names, paths = as_names(columns, "columns"), as_names(groups, "groups")
    if not (sources and names and paths):
        raise ArgumentError("a table needs at least one source, one group and one column")
    if label and {"source", "group"} & set(names):
        raise ArgumentError("label=True would hide a column that is named 'source' or 'group'")

    def opened(source: Any) -> Any:
        return source if isinstance(source, Node) else open(source, storage_options=storage_options)

    def read(root: Any, path: str) -> dict[str, NDArray[Any]]:
        group = root[path] if isinstance(root, Group) else root
        if not isinstance(group, Group):
            raise ArgumentError(f"{group._place}: this is an array, not a group")
        part = group.table(names, where, raw=raw, decode_times=decode_times)
        labels = {"source": group.source, "group": group.name} if label else {}
        return part | {name: np.full(len(part[names[0]]), text, object) for name, text in labels.items()}

    is_local = all(isinstance(source, str | os.PathLike) and "://" not in str(source) for source in sources)
    at_once = _AT_ONCE_ON_DISK if is_local else _AT_ONCE
    roots = side_by_side(opened, sources, at_once)
    parts = side_by_side(lambda place: read(*place), [(root, path) for root in roots for path in paths], at_once)
    found = list(parts[0])
    joined = side_by_side(lambda name: _join(name, [part.pop(name) for part in parts]), found, _AT_ONCE_ON_DISK)
    return dict(zip(found, joined, strict=True))


def _join(name: str, parts: list[NDArray[Any]]) -> NDArray[Any]:
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    kinds = sorted({f"{part.dtype}{list(part.shape[1:]) or ''}" for part in parts})
    try:
        joined = np.concatenate(parts)
    except (TypeError, ValueError):
        joined = None
    is_wide = any(part.dtype.kind in "iu" and part.itemsize == 8 for part in parts)
    if joined is None or (is_wide and joined.dtype.kind not in "iu"):
        raise ArgumentError(f"the column {name!r} is {' and '.join(kinds)}, which cannot be joined without rounding")
    return joined
