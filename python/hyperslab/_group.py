"""Named groups and arrays, as in an HDF5 file."""

import math
import numbers
import operator
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from . import _native
from ._array import Array
from ._errors import ArgumentError, DataWarning, NoSuchKeyError
from ._frames import as_names, flag, word
from ._node import Node, Recipe


class Group(Node[_native.Group], Mapping[str, Any]):
    """A read-only mapping from paths to groups and arrays, like h5py's. Paths with a leading / are absolute."""

    def __getitem__(self, path: str) -> Any:
        if not isinstance(path, str):
            raise NoSuchKeyError(f"{self._place}: a group is indexed by a path, not by {path!r}")
        return self._member(path, self._handle.get(path))

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and self._handle.contains(path)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def _names(self) -> list[str]:
        return self._handle.keys() if _native.is_zarr(self._handle) else self._fixed_names

    @cached_property
    def _fixed_names(self) -> list[str]:
        """Those of one version of a file are kept, because `list(group)` alone asks twice."""
        return self._handle.keys()

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Group) and (self.source, self.name) == (other.source, other.name)

    def __hash__(self) -> int:
        return hash((self.source, self.name))

    @property
    def dimensions(self) -> dict[str, int]:
        """The length of each named dimension that this group defines."""
        return {name: length for name, length, _ in self._handle.dimensions()}

    def walk(self) -> Iterator[tuple[str, "Group | Array"]]:
        """Every group and array below this group, parents first, with its absolute path.

        One that cannot be read is left out with a `DataWarning`. A link back to an enclosing group is not entered.
        """
        for path, handle in self._handle.walk():
            if isinstance(handle, Exception):
                warnings.warn(f"left out: {handle}", DataWarning, stacklevel=2)
            else:
                yield path, self._member(path, handle)

    def read(self, arrays: Iterable[str] | Mapping[str, Any]) -> dict[str, Any]:
        """Reads many arrays in one plan: whole ones from a list of paths, or parts from `{path: index}`.

        >>> f.read({"gt1l/heights/h_ph": np.s_[:1000], "gt2l/heights/h_ph": np.s_[500:]})
        """
        keys = arrays if isinstance(arrays, Mapping) else dict.fromkeys(as_names(arrays, "arrays"), ...)
        parts = list(zip(self._handle.arrays(as_names(keys, "arrays")), keys.values(), strict=True))
        return dict(zip(keys, _native.read_many(parts), strict=True))

    def table(
        self,
        columns: str | Iterable[str],
        where: Mapping[str, Any] | None = None,
        *,
        raw: bool = False,
        decode_times: bool = False,
    ) -> dict[str, NDArray[Any]]:
        """The rows of some arrays for which other arrays lie within ranges, as `{name: column}`.

        Only the chunks that hold a match are read. Values are physical, with NaN for missing ones, unless `raw`.

        >>> heights.table(["delta_time", "h_ph"], where={"lat_ph": (60, 61)})

        Args:
            columns: Paths of arrays of equal length.
            where: `{path: (low, high)}` keeps `low <= value < high`. None leaves an end open.
            raw: Compare and return stored values.
            decode_times: Return `datetime64[ns]` for columns whose units count from a date. Ranges stay numbers.
        """
        if where is not None and not isinstance(where, Mapping):
            raise ArgumentError(f"where takes a dict such as {{'lat': (60, 61)}}, not {where!r:.100}")
        names = as_names(columns, "columns")
        filters = [(word(name, "where"), *_limits(name, limits)) for name, limits in (where or {}).items()]
        found = self._handle.table(names, filters, flag(raw, "raw"), flag(decode_times, "decode_times"))
        return dict(zip(names, found, strict=True))

    def _member(self, path: str, handle: _native.Group | _native.Array) -> "Group | Array":
        return wrap(handle, (operator.getitem, (self, path)))

    def _repr_html_(self) -> str:
        from ._notebook import group_html

        return group_html(self)

    def __repr__(self) -> str:
        return f"<hyperslab.Group {self._place!r}>"


def wrap(handle: _native.Group | _native.Array, recipe: Recipe) -> Group | Array:
    return Group(handle, recipe) if isinstance(handle, _native.Group) else Array(handle, recipe)


def _limits(name: str, limits: Any) -> tuple[float, float]:
    pair = tuple(limits) if isinstance(limits, Iterable) else ()
    if len(pair) != 2 or not all(limit is None or isinstance(limit, numbers.Real) for limit in pair):
        raise ArgumentError(f"the range for {name!r} must be (low, high) in numbers, not {limits!r}")
    low, high = pair
    return -math.inf if low is None else low, math.inf if high is None else high
