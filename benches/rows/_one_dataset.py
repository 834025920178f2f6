"""What the rows share that read one whole HDF5 dataset: its file, the readers, and the floors."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from limits import CORES, thread_for_each_core

from rows import Floor, Input
from rows._arrays import FILE, median_seconds, read_file

NAME = "data"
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


def decode_seconds(decode: Callable[[np.ndarray, np.ndarray], object], folder: Path) -> float:
    """Reading each chunk, and `decode(stored, output)` into a new array, on all cores. It must release the GIL."""
    dataset, chunks = h5py_dataset(folder), []
    dataset.id.chunk_iter(chunks.append)

    def decode_all() -> np.ndarray:
        result = np.empty((len(chunks), dataset.nbytes // len(chunks)), "u1")

        def share(numbers: np.ndarray) -> None:
            stored = np.empty(max(chunk.size for chunk in chunks), "u1")
            for n in numbers:
                os.preadv(file.fileno(), [stored[: chunks[n].size]], chunks[n].byte_offset)
                decode(stored[: chunks[n].size], result[n])

        with thread_for_each_core() as pool:
            list(pool.map(share, np.array_split(range(len(chunks)), CORES)))
        return result

    with (folder / FILE).open("rb") as file:
        return median_seconds(decode_all)


COPY = Floor("copying the file to new memory", lambda folder: median_seconds(lambda: read_file(folder / FILE)))
