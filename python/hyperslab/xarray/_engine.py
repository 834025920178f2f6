"""The entry point: from xarray's arguments to decoded datasets."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import xarray as xr
from xarray.backends import BackendEntrypoint
from xarray.conventions import decode_cf_variables

from .._errors import ArgumentError
from .._frames import as_names
from .._group import Group
from .._open import open
from .._side_by_side import side_by_side
from .._storage import with_credentials
from ._coordinates import add_foreign_coordinates
from ._h5coro import apply_conversion, cut, name_dimensions
from ._lazy import ReadAhead
from ._stored import StoredGroup
from ._times import fast_coders

_DECODERS = ("mask_and_scale", "decode_times", "concat_characters", "decode_coords", "use_cftime", "decode_timedelta")
# Groups on a server are opened this many at a time, so that their round trips overlap.
_GROUPS_AT_ONCE = 32


@dataclass(frozen=True, kw_only=True)
class _Options:
    """Every keyword that the engine takes."""

    group: str | None = None
    storage_options: Mapping[str, Any] | None = None
    allow_outside: bool = False
    allow_incomplete: bool = False
    drop_variables: str | Iterable[str] | None = None

    mask_and_scale: Any = True
    decode_times: Any = True
    concat_characters: Any = True
    decode_coords: Any = True
    use_cftime: Any = None
    decode_timedelta: Any = None

    pick_variables: str | Iterable[str] | None = None
    col_coords: Mapping[str, str | Sequence[str]] | None = None
    col_convs: Mapping[str, Callable[[Any], Any]] | None = None
    hyperslices: Sequence[Sequence[int | None]] | None = None
    credentials: Any = None
    # h5coro's callers pass these, and they change no result.
    multi_process: bool = False
    verbose: bool = False
    log_level: str | int | None = None

    @cached_property
    def _picked_and_dropped(self) -> list[set[str]]:
        given = {"pick_variables": self.pick_variables, "drop_variables": self.drop_variables}
        return [set(() if names is None else as_names(names, keyword)) for keyword, names in given.items()]

    def wants(self, name: str) -> bool:
        picked, dropped = self._picked_and_dropped
        return (not picked or name in picked) and name not in dropped


class Engine(BackendEntrypoint):
    """Opens HDF5, NetCDF and Zarr groups lazily. Its keywords are listed in docs/xarray.md."""

    description = "Read HDF5 and NetCDF files on disk, S3 or HTTP with hyperslab"
    open_dataset_parameters = ("filename_or_obj", *_Options.__dataclass_fields__)
    supports_groups = True

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        # Installing hyperslab must not change which engine other code gets.
        return False

    def open_dataset(self, filename_or_obj: Any, **keywords: Any) -> xr.Dataset:
        options = _Options(**keywords)
        return _decode(_prepare(_open_group(filename_or_obj, options), options), options)

    def open_groups_as_dict(self, filename_or_obj: Any, **keywords: Any) -> dict[str, xr.Dataset]:
        options = _Options(**keywords)
        top = _open_group(filename_or_obj, options)
        groups = [top, *(node for _, node in top.walk() if isinstance(node, Group))]
        at_once = _GROUPS_AT_ONCE if top._handle.is_remote else 1
        prepared = side_by_side(lambda group: _prepare(group, options), groups, at_once)
        # As with the other engines, paths are relative if a group was named.
        above = top.name.rstrip("/")
        names = [g.name[len(above) + 1 :] or "." if options.group else g.name for g in groups]
        return {name: _decode(group, options) for name, group in zip(names, prepared, strict=True)}

    def open_datatree(self, filename_or_obj: Any, **keywords: Any) -> xr.DataTree:
        groups = self.open_groups_as_dict(filename_or_obj, **keywords)
        tree = xr.DataTree.from_dict(groups)
        tree.set_close(next(iter(groups.values())).close)
        return tree


def _open_group(source: Any, options: _Options) -> Group:
    if (
        options.credentials is not None
        and isinstance(source, str)
        and "://" not in source
        and not os.path.isabs(source)
    ):
        source = f"s3://{source}"
    storage_options = with_credentials(options.storage_options, options.credentials)
    root = open(
        source,
        storage_options=storage_options,
        allow_outside=options.allow_outside,
        allow_incomplete=options.allow_incomplete,
    )
    node = root[options.group] if isinstance(root, Group) and options.group else root
    if not isinstance(node, Group):
        raise ArgumentError(f"{node._place}: this is an array; xarray opens groups")
    return node


def _prepare(group: Group, options: _Options) -> tuple[StoredGroup, dict[str, xr.Variable]]:
    """A group's undecoded variables. All waiting for a server is done here."""
    stored = StoredGroup.of(group)
    # A time's bounds take their units from it even if it is left out.
    stored.inherit_time_units(bool(options.decode_times))
    stored.variables = {name: variable for name, variable in stored.variables.items() if options.wants(name)}
    if options.decode_coords:
        add_foreign_coordinates(stored, options.wants)
    if options.col_coords:
        name_dimensions(stored, options.col_coords)
    cut(stored, options.hyperslices if options.hyperslices is not None else ())

    conversions = options.col_convs or {}
    read_ahead, path = ReadAhead(), _local_path(group)
    variables = {name: variable.lazy(read_ahead, path) for name, variable in stored.variables.items()}
    read_ahead.read_now(
        v.array for name, v in stored.variables.items() if v.dims == (name,) or v.is_text or name in conversions
    )
    return stored, variables


def _local_path(group: Group) -> str | None:
    """The group's file or folder on a disk. A file object is known by its name."""
    source = group.source.removeprefix("file://")
    if not os.path.exists(source):
        return None
    return os.path.abspath(source) + (group.name if os.path.isdir(source) else "")


def _decode(prepared: tuple[StoredGroup, dict[str, xr.Variable]], options: _Options) -> xr.Dataset:
    stored, variables = prepared
    for name, conversion in (options.col_convs or {}).items():
        if name in variables:
            variables[name] = apply_conversion(name, variables[name], conversion)
    decoders = {name: getattr(options, name) for name in _DECODERS}
    if options.use_cftime is None and options.decode_times is True:
        decoders |= fast_coders(variables, options.decode_timedelta)
    decoded, attrs, named = decode_cf_variables(variables, stored.attrs, **decoders)

    named = named.union(stored.foreign_coordinates, *{variable.dims for variable in decoded.values()})
    coords_last = dict(sorted(decoded.items(), key=lambda item: item[0] in named))
    # The public constructor would copy and align each variable, which takes as long as reading all the metadata.
    dataset = xr.Dataset._construct_direct(coords_last, named & decoded.keys(), attrs=dict(attrs))
    dataset.encoding = {"source": stored.group.source, "unlimited_dims": stored.unlimited_dims}
    dataset.set_close(stored.group.close)
    return dataset
