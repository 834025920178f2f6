"""Finds which kind of job a call of `rechunk` is, and runs that on a cluster."""

from typing import Any

from .. import _native
from .._array import Array
from .._group import Group
from .._open import anchored
from .._open import open as open_source
from .._options import StorageOptions, native_options
from . import stores, zarr
from .tasks import check_client


def rechunk(
    client: Any,
    source: Array | Group | str | list[str],
    destination: str | None,
    keywords: dict[str, Any],
    storage_options: StorageOptions | None,
) -> Any:
    """Gives what `_native.rechunk` gives."""
    check_client(client)
    options, destination = native_options(storage_options), None if destination is None else anchored(destination)
    if isinstance(source, str | list):
        paths = anchored(source) if isinstance(source, str) else list(map(anchored, source))
        if (many := _native.find_stores(paths, destination, keywords, options)) is not None:
            return stores.Job(list(many), destination, keywords, storage_options).run(client)
        source = str(paths)
    if destination is not None:
        source = open_source(source, storage_options=storage_options) if isinstance(source, str) else source
        if _native.becomes_zarr(source._handle, keywords, options):
            return zarr.Job(source, destination, keywords, storage_options).run(client)
    (outcome,) = stores.Job([source], destination, keywords, storage_options).run(client)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
