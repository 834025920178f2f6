"""What the rows share that read one whole HDF5 dataset: its file, the readers, and the floors."""

from __future__ import annotations

import mmap
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from limits import CORES, on_cores

from rows import Floor, Input

FILE, NAME = "data.h5", "data"
Maker = Callable[[int, np.random.Generator], Any]


def dataset_input(name: str, count: float, make: Maker, options: Callable[[], Any] = dict) -> Input:
    """`make(count, random)` gives the values, and `options()` the keywords of h5py's `create_dataset`."""

    def write(folder: Path, scale: float, random: np.random.Generator) -> None:
        import h5py

        with h5py.File(folder / FILE, "w") as file:
            file.create_dataset(NAME, data=make(round(count * scale), random), **options())

    return Input(name, write)


def ours(folder: Path) -> Any:
    import hyperslab

    return hyperslab.open(folder / FILE)[NAME][...]


def h5py_dataset(folder: Path) -> Any:
    """Without a chunk cache, libhdf5 has one copy less to make."""
    import h5py
    import hdf5plugin  # noqa: F401

    return h5py.File(folder / FILE, rdcc_nbytes=0)[NAME]


def by_h5py(folder: Path) -> Any:
    return h5py_dataset(folder)[...]


def by_hidefix(folder: Path) -> Any:
    import hidefix

    dataset = hidefix.Index(str(folder / FILE)).dataset(NAME)
    return dataset[tuple(slice(0, length) for length in dataset.shape())]


def by_pyfive(folder: Path) -> Any:
    import pyfive

    dataset = pyfive.File(folder / FILE)[NAME]
    dataset.id.set_parallelism(thread_count=CORES, cat_range_allowed=False)
    values = dataset[...]
    return values if dataset.chunks else np.array(values)  # else it is a memory map, and nothing was read yet


def by_netcdf4(folder: Path) -> Any:
    import netCDF4

    with netCDF4.Dataset(folder / FILE) as file:
        file.set_auto_maskandscale(False)
        return file[NAME][...]


def copy_seconds(folder: Path) -> float:
    """The file from the page cache into new memory, on all cores."""
    share = (folder / FILE).stat().st_size // CORES
    with (folder / FILE).open("rb") as file:
        return on_cores(lambda core: os.preadv(file.fileno(), [np.empty(share, "u1")], core * share), range(CORES))


def decode_seconds(decode: Callable[[bytes, int], object], folder: Path) -> float:
    """Getting the result's pages, and reading each chunk and giving it to `decode` with its length, on all cores."""
    dataset, chunks = h5py_dataset(folder), []
    dataset.id.chunk_iter(chunks.append)
    length = dataset.nbytes // len(chunks)

    def share(core: int) -> None:
        result = np.empty(length * len(chunks) // CORES, "u1")
        result[:: mmap.PAGESIZE] = 0
        for chunk in chunks[core::CORES]:
            decode(os.pread(file.fileno(), chunk.size, chunk.byte_offset), length)

    with (folder / FILE).open("rb") as file:
        return on_cores(share, range(CORES))


COPY = Floor("copying the file to new memory", copy_seconds)
