"""What the rows of access patterns and interfaces share: inputs with one array "a", its readers, and floors."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from limits import CORES, on_cores, reclaim_memory, thread_for_each_core

from rows import Floor, Input

FILE = "data.h5"
GZIP = {"compression": "gzip", "shuffle": True}


def field(random: np.random.Generator, *shape: int) -> np.ndarray:
    """Measurements with two decimals: a smooth signal along the last axis, and noise."""
    signal = 280 + 20 * np.sin(np.arange(shape[-1], dtype="f4") / 300)
    return np.round(signal + random.standard_normal(shape, "f4") / 4, 2)


def blocks_of(array: Any) -> list[slice]:
    """libhdf5 slows down when one selection has very many chunks."""
    step = 256 * (array.chunks or array.shape)[0]
    return [slice(start, start + step) for start in range(0, len(array), step)]


def one_array(name: str, rows: int, *others: int, **storage: Any) -> Input:
    """`chunks="one"` makes a single chunk at any scale."""

    def write(folder: Path, scale: float, random: np.random.Generator) -> None:
        import h5py

        values = field(random, round(rows * scale), *others)
        with h5py.File(folder / FILE, "w") as file:
            settings = {name: values.shape if value == "one" else value for name, value in storage.items()}
            array = file.create_dataset("a", values.shape, values.dtype, **settings)
            for block in blocks_of(array):
                array[block] = values[block]

    return Input(name, write)


PLAIN = one_array("plain-table", 8_000, 4_000)
MAP = one_array("gzip-map", 3_000, 4_000, chunks=(200, 250), **GZIP)
SERIES = one_array("gzip-series", 10_000_000, chunks=(50_000,), **GZIP)


def ours(folder: Path) -> Any:
    import hyperslab

    return hyperslab.open(folder / FILE)["a"]


def h5py_array(folder: Path, **settings: int) -> Any:
    import h5py

    return h5py.File(folder / FILE, **settings)["a"]


def h5py_cached(folder: Path) -> Any:
    return h5py_array(folder, rdcc_nbytes=128 << 20, rdcc_nslots=100_003)


def hidefix_all(folder: Path) -> np.ndarray:
    import hidefix

    return hidefix.Index(str(folder / FILE)).dataset("a")[()]


def median_seconds(work: Callable[[], object], before: Callable[[], object] = lambda: None, turns: int = 5) -> float:
    def once() -> float:
        before()
        reclaim_memory()
        start = time.perf_counter()
        _result = work()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(turns))


def read_file(path: Path, cores: int = CORES) -> np.ndarray:
    """Has the system copy a file into new memory."""
    memory = np.empty(path.stat().st_size, "u1")
    share = -(-len(memory) // cores)
    with path.open("rb") as file, thread_for_each_core() as pool:
        list(pool.map(lambda at: os.preadv(file.fileno(), [memory[at : at + share]], at), range(0, len(memory), share)))
    return memory


def sweep_seconds(path: Path) -> float:
    """Has the system copy a file through a buffer that stays in cache, on all cores."""
    buffer = bytearray(256 << 10)
    with path.open("rb") as file:
        return on_cores(lambda at: os.preadv(file.fileno(), [buffer], at), range(0, path.stat().st_size, len(buffer)))


def inflate_seconds(folder: Path, cores: int = CORES) -> float:
    """libdeflate on every chunk of every array in the folder, with the input in memory."""
    import deflate
    import h5py

    chunks = []
    for array in (array for path in folder.glob("*.h5") for array in h5py.File(path).values()):
        found, size = [], int(np.prod(array.chunks)) * array.dtype.itemsize
        array.id.chunk_iter(found.append)
        chunks += [(array.id.read_direct_chunk(chunk.chunk_offset)[1], size) for chunk in found]
    return on_cores(lambda chunk: deflate.zlib_decompress(*chunk), chunks, min(cores, len(chunks)))


def inflate_and(what: str, work: Callable[[np.ndarray], object], cores: int = 1) -> Floor:
    """libdeflate, and work on the decoded array that `cores` could share."""

    def seconds(folder: Path) -> float:
        values = h5py_array(folder)[...]
        return inflate_seconds(folder) + median_seconds(lambda: work(values)) / cores

    return Floor(f"libdeflate and {what}", seconds)


def forget(folder: Path) -> None:
    """Drops the folder's files from the page cache."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
