"""A group as the netCDF4 package would show it, before any decoding."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import xarray as xr
from xarray.core.indexing import LazilyIndexedArray

from .. import _native
from .._array import Array
from .._attributes import Empty
from .._errors import DataWarning, Error
from .._group import Group
from ._guard import Claim
from ._lazy import LazyArray, ReadAhead

# Without one of these, the decoded values would be wrong.
_CHANGE_VALUES = {"_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned", "units", "calendar"}
# By their numbers in HDF5.
_COMPRESSORS = {1: "zlib", 307: "bzip2", 32015: "zstd"}
_FILTERS = _COMPRESSORS | {2: "shuffle", 3: "fletcher32"}


@dataclass
class StoredVariable:
    array: Array
    dims: tuple[str, ...]
    attrs: dict[str, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape or ()

    @property
    def is_text(self) -> bool:
        """Whether it is text of variable length."""
        return self.array.dtype.metadata == {"vlen": str}

    def lazy(self, read_ahead: ReadAhead, local_path: str | None) -> xr.Variable:
        claim = Claim(local_path, self.array) if local_path else None
        data, chunks, attrs = LazyArray(self.array, read_ahead, claim), self.array.chunks, dict(self.attrs)
        encoding = {
            "dtype": data.dtype,
            "source": self.array.source,
            "original_shape": data.shape,
            "contiguous": chunks is None,
            "chunksizes": chunks,
        }
        if chunks is not None:
            encoding["preferred_chunks"] = dict(zip(self.dims, chunks, strict=True))
        if self.is_text:
            # As with the netcdf4 engine, xarray then reads it at once, to give it a type that Dask can size.
            encoding["dtype"] = str
        elif filters := dict(self.array._handle.filters()):
            encoding |= _compression(filters)
        if data.dtype.metadata and "enum" in data.dtype.metadata:
            name = self.array.name.rpartition("/")[2]
            encoding["dtype"] = np.dtype(data.dtype.str, metadata={**data.dtype.metadata, "enum_name": f"{name}_t"})
        if "least_significant_digit" in attrs:
            encoding["least_significant_digit"] = attrs.pop("least_significant_digit")
        if data.dtype.kind == "S" and isinstance(fill := attrs.get("_FillValue"), str):
            attrs["_FillValue"] = np.bytes_(fill.encode("utf-8", "surrogateescape"))
        return xr.Variable(self.dims, LazilyIndexedArray(data), attrs, encoding, fastpath=True)


@dataclass
class StoredGroup:
    group: Group
    variables: dict[str, StoredVariable]
    attrs: dict[str, Any]
    unlimited_dims: set[str]
    # The names in `variables` of those that lie in other groups.
    foreign_coordinates: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, group: Group) -> Self:
        listed, attrs, unlimited_dims = group._handle.netcdf_view()
        variables = {
            name: StoredVariable(Array(handle, (_variable, (group, name))), tuple(dims), _attributes(own))
            for name, handle, dims, own in listed
            if _is_readable(handle)
        }
        return cls(group, variables, _attributes(attrs), set(unlimited_dims))

    def inherit_time_units(self, decode_times: bool) -> None:
        for attrs in (variable.attrs for variable in self.variables.values() if decode_times):
            units, bounds = attrs.get("units"), attrs.get("bounds")
            if isinstance(units, str) and "since" in units and isinstance(bounds, str) and bounds in self.variables:
                for name in {"units", "calendar"} & attrs.keys():
                    self.variables[bounds].attrs.setdefault(name, attrs[name])


def _compression(filters: dict[int, list[int]]) -> dict[str, Any]:
    """The settings with which `to_netcdf` applies these filters again. It has none that work for the others."""
    settings: dict[str, Any] = {name: number in filters for number, name in _FILTERS.items()}
    settings["complevel"] = 0
    for number in _COMPRESSORS:
        if parameters := filters.get(number):
            # zstd's levels may be negative.
            return settings | {"complevel": (parameters[0] + 2**31) % 2**32 - 2**31}
    return settings


def _variable(group: Group, name: str) -> Array:
    return StoredGroup.of(group).variables[name].array


def _attributes(entries: list[tuple[str, Any]]) -> dict[str, Any]:
    attrs = {}
    for name, value in entries:
        if not isinstance(value, Exception):
            attrs[name] = _as_in_netcdf(value)
        elif name in _CHANGE_VALUES:
            raise value
        else:
            warnings.warn(f"left out the attribute {name!r}: {value}", DataWarning, stacklevel=1)
    return attrs


def _is_readable(handle: _native.Array) -> bool:
    try:
        handle.dtype()
    except Error as error:
        warnings.warn(f"left out: {error}", DataWarning, stacklevel=1)
        return False
    return True


def _as_in_netcdf(value: Any) -> Any:
    """NetCDF attributes have one dimension; one element is a scalar, and several texts are a list."""
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape").decode("utf-8", "replace").replace("\0", "")
    if isinstance(value, Empty):
        return "" if value.dtype.kind in "SUO" else np.empty(0, value.dtype)
    if isinstance(value, np.ndarray):
        values = [_as_in_netcdf(part) for part in value.ravel().tolist()] if value.dtype.kind in "UO" else value.ravel()
        return values[0] if len(values) == 1 else values
    return value
