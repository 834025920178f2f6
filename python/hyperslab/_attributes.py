"""The attributes of a group or an array."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ._errors import NoSuchKeyError


class Empty(NamedTuple):
    """An attribute that has a type and no value: HDF5's null dataspace."""

    dtype: np.dtype[Any]


class Attributes(Mapping[str, Any]):
    """A read-only mapping. An attribute that cannot be read is listed, and raises only when it is asked for."""

    def __init__(self, owner: str, entries: Iterable[tuple[str, Any]]) -> None:
        self._owner = owner
        self._entries = dict(entries)

    def __getitem__(self, name: str) -> Any:
        if name not in self._entries:
            raise NoSuchKeyError(f"{self._owner}: no attribute {name!r}")
        value = self._entries[name]
        if isinstance(value, Exception):
            raise value.with_traceback(None)
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr(self._entries)
