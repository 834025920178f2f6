"""Coordinates that lie in other groups, found as the CF conventions define."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from .._group import Group
from ._stored import StoredGroup, StoredVariable


def is_phony(dim: str) -> bool:
    return dim.startswith("phony_dim_")


def coordinate_names(variable: StoredVariable) -> list[str]:
    """Mission products often separate the names with commas."""
    names = variable.attrs.get("coordinates")
    return re.findall(r"[^\s,;]+", names) if isinstance(names, str) else []


def add_foreign_coordinates(stored: StoredGroup, wants: Callable[[str], bool]) -> None:
    """Adds the variables of other groups that `coordinates` attributes name."""
    here = stored.group.name

    @cache
    def variables_in(path: str) -> dict[str, StoredVariable]:
        return StoredGroup.of(stored.group[path]).variables

    @cache
    def find(reference: str) -> str | None:
        for path in _candidates(reference, here):
            folder, name = posixpath.split(path)
            if path in stored.group and not isinstance(stored.group[path], Group):
                return path if folder == here or name in variables_in(folder) else None
        return None

    own, added = dict(stored.variables), dict[str, str]()
    for variable in own.values():
        free_axes = list(range(len(variable.dims)))
        for reference in coordinate_names(variable):
            path = posixpath.join(here, reference) if reference in own else find(reference)
            folder, name = posixpath.split(path or "")
            if path is None or not wants(name) or (folder == here and name not in own):
                continue
            if folder == here:
                # xarray takes care of these; here they only settle ties between axes.
                _share_axes(own[name], variable, free_axes)
                continue
            coordinate = variables_in(folder)[name]
            coordinate = replace(coordinate, dims=_share_axes(coordinate, variable, free_axes))
            if path not in added and _fits(coordinate, stored):
                added[path] = name if name not in stored.variables else path.strip("/").replace("/", "_")
                stored.variables.setdefault(added[path], coordinate)
    stored.foreign_coordinates.update(added.values())


def _candidates(reference: str, group: str) -> Iterator[str]:
    """A path names one place. A bare name is looked for in the group, and then in each group above it."""
    yield "/" + posixpath.normpath(posixpath.join(group, reference)).lstrip("/")
    while "/" not in reference and group != "/":
        group = posixpath.dirname(group)
        yield posixpath.join(group, reference)


def _share_axes(coordinate: StoredVariable, variable: StoredVariable, free_axes: list[int]) -> tuple[str, ...]:
    """The coordinate's dimensions. Where scales do not say, each is the variable's first free axis of equal length."""
    dims = []
    for dim, length in zip(coordinate.dims, coordinate.shape, strict=True):
        equal = [axis for axis, other in enumerate(variable.shape) if other == length]
        named = [axis for axis in equal if variable.dims[axis] == dim and not is_phony(dim)]
        unnamed = [axis for axis in equal if is_phony(dim) or is_phony(variable.dims[axis])]
        # Several coordinates may lie along one axis, as time and position do along a track.
        reusable = [axis for axis in unnamed if variable.dims[axis] not in dims]
        axis = next(iter(named or [axis for axis in unnamed if axis in free_axes] or reusable), None)
        if axis in free_axes:
            free_axes.remove(axis)
        dims.append(dim if axis is None else variable.dims[axis])
    return tuple(dims)


def _fits(coordinate: StoredVariable, stored: StoredGroup) -> bool:
    """Whether its dimensions have the lengths that they have in the group. Another group may use a name differently."""
    sizes = {dim: n for other in stored.variables.values() for dim, n in zip(other.dims, other.shape, strict=True)}
    return all(sizes.get(dim, n) == n for dim, n in zip(coordinate.dims, coordinate.shape, strict=True))
