"""How each program does the HDF5 tasks, on disk and from the object store."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from limits import CORES
from make_granules import TIME_UNITS
from slow_store import Store

MIB = 1 << 20
# What HDF5 records dimension scales in. A reader may show or hide these, so peers need not read them.
BOOKKEEPING = {"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST"}
Selection = tuple[str, tuple[slice, ...]]
Listing = dict[str, tuple[tuple[int, ...] | None, dict[str, Any]]]  # path: shape, attributes


@dataclass(frozen=True)
class Task:
    path: Path
    store: Store | None
    key: str  # in the store
    selections: list[Selection]

    @property
    def group(self) -> str:
        return self.selections[0][0].rpartition("/")[0]

    @property
    def location(self) -> tuple[str, dict[str, Any]]:
        """What hyperslab is given: the address and its keywords."""
        if self.store:
            return self.store.s3(self.key), {"storage_options": self.store.storage_options}
        return str(self.path), {}


def hyperslab_open(task: Task) -> Any:
    import hyperslab

    address, keywords = task.location
    return hyperslab.open(address, **keywords)


def hyperslab_plan(task: Task) -> list[np.ndarray]:
    wanted = dict(task.selections)
    arrays = hyperslab_open(task).read(wanted if any(wanted.values()) else list(wanted))
    return [arrays[path] for path in wanted]


def hyperslab_slices(task: Task) -> list[np.ndarray]:
    return slice_each(hyperslab_open(task).__getitem__, task)


def hyperslab_list(task: Task) -> Listing:
    return {path: (getattr(node, "shape", None), dict(node.attrs)) for path, node in hyperslab_open(task).walk()}


def hyperslab_xarray(task: Task) -> Any:
    import xarray

    address, keywords = task.location
    return xarray.open_dataset(address, engine="hyperslab", group=task.group, **keywords).load()


def slice_each(find: Any, task: Task) -> list[np.ndarray]:
    """One call for each selection. An array is looked up only once."""
    array = cache(find)
    return [array(path)[key] for path, key in task.selections]


def file_of(task: Task, block_mib: int) -> Any:
    """The local path, or an s3fs file with a block cache that holds all it has fetched."""
    if not task.store:
        return str(task.path)
    import s3fs

    files = s3fs.S3FileSystem(**task.store.storage_options, config_kwargs={"max_pool_connections": 64})
    return files.open(task.key, cache_type="blockcache", block_size=block_mib * MIB, cache_options={"maxblocks": 4096})


def h5py_open(task: Task, block_mib: int = 0, chunk_cache_mib: int | None = None) -> Any:
    import h5py

    chunk_cache = {} if chunk_cache_mib is None else {"rdcc_nbytes": chunk_cache_mib * MIB, "rdcc_nslots": 100_003}
    return h5py.File(file_of(task, block_mib), "r", **chunk_cache)


def h5py_read(task: Task, **settings: int) -> list[np.ndarray]:
    with h5py_open(task, **settings) as file:
        return slice_each(file.__getitem__, task)


def plain_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: attributes[name] for name in attributes if name not in BOOKKEEPING}


def visit(file: Any, **keywords: bool) -> Listing:
    listing: Listing = {}

    def add(_: str, node: Any) -> None:
        listing[node.name] = getattr(node, "shape", None), plain_attributes(node.attrs)

    file.visititems(add, **keywords)
    return listing


def h5py_list(task: Task, block_mib: int = 0) -> Listing:
    with h5py_open(task, block_mib) as file:
        return visit(file)


def h5netcdf_xarray(task: Task, block_mib: int = 0) -> Any:
    import xarray

    return xarray.open_dataset(file_of(task, block_mib), engine="h5netcdf", group=task.group).load()


def hidefix_read(task: Task) -> list[np.ndarray]:
    import hidefix

    index = hidefix.Index(str(task.path))

    def find(path: str) -> Any:
        group, _, name = path.rpartition("/")
        return index.dataset(name, group or None)

    return slice_each(find, task)


def pyfive_read(task: Task, block_mib: int = 0, parallel: bool = False) -> list[np.ndarray]:
    """In parallel it reads with threads from disk, and with one request for each chunk from a store."""
    import pyfive

    file = pyfive.File(file_of(task, block_mib))

    def find(path: str) -> Any:
        array = file[path]
        array.id.set_parallelism(thread_count=CORES * parallel, cat_range_allowed=parallel)
        return array

    return slice_each(find, task)


def pyfive_list(task: Task, block_mib: int) -> Listing:
    import pyfive

    return visit(pyfive.File(file_of(task, block_mib)), noindex=True)


@cache
def boto_session() -> Any:
    import boto3

    return boto3.Session()  # its endpoint and dummy keys come from the store's environment variables


def h5coro_open(task: Task, processes: bool = False) -> Any:
    from h5coro import H5Coro, filedriver, s3driver

    if task.store:
        return H5Coro(task.key, partial(s3driver.S3Driver, session=boto_session()), multiProcess=processes)
    return H5Coro(str(task.path), filedriver.FileDriver, multiProcess=processes)


def h5coro_read(task: Task, processes: bool) -> list[np.ndarray]:
    """All selections in one call, unless an array comes twice, which a call cannot express."""
    file = h5coro_open(task, processes)
    distinct = len(dict(task.selections)) == len(task.selections)
    arrays = []
    for batch in [task.selections] if distinct else [[selection] for selection in task.selections]:
        wanted = [{"dataset": path, "hyperslice": [[part.start, part.stop] for part in key]} for path, key in batch]
        promise = file.readDatasets(wanted, block=True)
        # With processes the values lie in shared memory that goes away with the promise.
        arrays += [np.array(promise[path], copy=processes or None) for path, _ in batch]
    return arrays


def h5coro_xarray(task: Task, processes: bool) -> Any:
    import xarray

    data = xarray.open_dataset(task.key, engine="h5coro", group=task.group, credentials={}, multi_process=processes)
    data = data.load()
    data["delta_time"].attrs["units"] = TIME_UNITS  # h5coro drops attributes
    return xarray.decode_cf(data)
