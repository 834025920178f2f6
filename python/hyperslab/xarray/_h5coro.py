"""The keywords that people bring from h5coro's engine."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from .._errors import ArgumentError
from .._frames import as_names
from ._coordinates import coordinate_names, is_phony
from ._stored import StoredGroup

# These describe the stored values, and would be false of converted ones.
_STORED_ONLY = {"units", "calendar", "dtype", "_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"}


def name_dimensions(stored: StoredGroup, col_coords: Mapping[str, str | Sequence[str]]) -> None:
    """Names the axes of the given variables. An axis that had no true name gets the new one in all that share it."""
    given = {name: tuple(as_names(dims, "col_coords")) for name, dims in col_coords.items() if name in stored.variables}
    renamed: dict[str, str] = {}
    for name, dims in given.items():
        old = stored.variables[name].dims
        if len(dims) != len(old):
            raise ArgumentError(f"col_coords gives {len(dims)} names for {name!r}, which has {len(old)} axes")
        renamed = {before: after for before, after in zip(old, dims, strict=True) if is_phony(before)} | renamed
    for name, variable in stored.variables.items():
        variable.dims = given.get(name) or tuple(renamed.get(dim, dim) for dim in variable.dims)


def cut(stored: StoredGroup, hyperslices: Sequence[Sequence[int | None]]) -> None:
    """Range n cuts axis n of every variable. A coordinate is cut like the axis that it labels."""
    if len(hyperslices) == 0:
        return
    if any(len(bounds) != 2 for bounds in hyperslices):
        raise ArgumentError(f"hyperslices must be [[start, stop], ...], not {hyperslices!r}")
    ranges = [slice(*(None if end is None else max(end, 0) for end in bounds)) for bounds in hyperslices]

    named = {name for variable in stored.variables.values() for name in coordinate_names(variable)}

    def labels_axes(name: str) -> bool:
        return stored.variables[name].dims == (name,) or name in stored.foreign_coordinates | named

    by_dim: dict[str, slice] = {}
    for name in sorted(stored.variables, key=lambda name: (labels_axes(name), -len(stored.variables[name].dims))):
        variable = stored.variables[name]
        key, dims = [], []
        for axis, (dim, length) in enumerate(zip(variable.dims, variable.shape, strict=True)):
            own = ranges[axis] if axis < len(ranges) else slice(None)
            shared = by_dim.setdefault(dim, own)
            key.append(shared if labels_axes(name) else own)
            # Two different parts of a dimension are no longer one dimension.
            dims.append(dim if range(length)[key[-1]] == range(length)[shared] else f"{name}_{axis}")
        variable.array, variable.dims = variable.array.view[tuple(key)], tuple(dims)


def apply_conversion(name: str, variable: xr.Variable, conversion: Callable[[Any], Any]) -> xr.Variable:
    """Calls `conversion` once, on the whole stored column. The result is final."""
    values = np.asanyarray(conversion(variable.values))
    if values.shape != variable.shape:
        raise ArgumentError(f"col_convs turned {name!r} of shape {variable.shape} into shape {values.shape}")
    return xr.Variable(variable.dims, values, {k: v for k, v in variable.attrs.items() if k not in _STORED_ONLY})
