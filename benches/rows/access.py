"""Ways to index arrays, and ways to store them, through Python."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from limits import CORES

from rows import Floor, Input, Row, Work
from rows._arrays import (
    FILE,
    GZIP,
    MAP,
    PLAIN,
    SERIES,
    blocks_of,
    field,
    forget,
    h5py_array,
    h5py_cached,
    hidefix_all,
    inflate_and,
    inflate_seconds,
    median_seconds,
    one_array,
    ours,
    read_file,
    sweep_seconds,
)

INFLATE = Floor("libdeflate", inflate_seconds)
INFLATE_ON_ONE = Floor("libdeflate on one core", partial(inflate_seconds, cores=1))
COPY = Floor("`pread` into new memory", lambda folder: median_seconds(lambda: read_file(folder / FILE)))
COLUMNS = ["time", "height", "quality"]


def indexing(name: str, work: str, source: Input, key: Callable[..., Any], floor: Floor | None, *peers: str) -> Row:
    """`key(shape)` is made once. Peers may also read everything and leave the index to NumPy."""
    key_for = cache(lambda folder: key(h5py_array(folder).shape))
    known: dict[str, Work] = {
        "h5py": lambda folder: h5py_array(folder)[key_for(folder)],
        "h5py, all of it": lambda folder: h5py_array(folder)[...][key_for(folder)],
        "hidefix": lambda folder: hidefix_all(folder)[key_for(folder)],
    }
    return Row(name, work, source, lambda folder: ours(folder)[key_for(folder)], {p: known[p] for p in peers}, floor)


def everything(_shape: tuple[int, ...]) -> Any:
    return ...


@cache
def positions(shape: tuple[int, ...], share: float) -> np.ndarray:
    return np.random.default_rng(0).integers(0, shape[0], round(shape[0] * share))


def mask(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).random(shape, "f4") < 0.3


def write_tiny(folder: Path, scale: float, random: np.random.Generator) -> None:
    import h5py

    for number in range(round(500 * scale)):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file["a"] = field(random, 10, 10)


def each_file(folder: Path, program: str) -> list[np.ndarray]:
    import h5py

    import hyperslab

    open_file = hyperslab.open if program == "hyperslab" else h5py.File
    return [open_file(path)["a"][...] for path in names_in(folder)]


@cache
def names_in(folder: Path) -> list[str]:
    return sorted(map(str, folder.iterdir()))


@cache
def points(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    return list(map(tuple, np.random.default_rng(0).integers(0, shape, (20_000, len(shape))).tolist()))


def elements(array: Any) -> np.ndarray:
    return np.array([array[point] for point in points(array.shape)])


def row_starts(rows: Any) -> np.ndarray:
    return np.array([row[0] for row in rows])


def million_in_blocks(folder: Path) -> np.ndarray:
    array = h5py_array(folder)
    values = np.empty(array.shape, array.dtype)
    for block in blocks_of(array):
        values[block] = array[block]
    return values


def ours_on_one_thread(folder: Path) -> np.ndarray:
    import hyperslab

    hyperslab.configure(threads=1)
    return ours(folder)[...]


def write_classic(folder: Path, scale: float, random: np.random.Generator) -> None:
    import netCDF4

    with netCDF4.Dataset(folder / "fixed.nc", "w", format="NETCDF3_64BIT_OFFSET") as file:
        values = field(random, round(4000 * scale), 4000)
        file.createDimension("y", len(values)), file.createDimension("x", 4000)
        file.createVariable("a", "f4", ("y", "x"))[...] = values
    with netCDF4.Dataset(folder / "records.nc", "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.createDimension("time", None), file.createDimension("level", 50)
        for variable in [file.createVariable(name, "f4", ("time", "level")) for name in "abcd"]:
            variable[...] = field(random, round(100_000 * scale), 50)


def classic(name: str, work: str, file: str, floor: Floor | None = None) -> Row:
    def hyperslab_read(folder: Path) -> np.ndarray:
        import hyperslab

        return hyperslab.open(folder / file)["a"][...]

    def netcdf4_read(folder: Path) -> np.ndarray:
        import netCDF4

        with netCDF4.Dataset(folder / file) as opened:
            opened.set_auto_maskandscale(False)
            return opened["a"][...]

    def scipy_read(folder: Path) -> np.ndarray:
        from scipy.io import netcdf_file

        with netcdf_file(folder / file, mmap=True) as opened:
            return opened.variables["a"].data.astype("f4")

    peers = {"netCDF4": netcdf4_read, "SciPy": scipy_read}
    return Row(name, work, Input("classic", write_classic), hyperslab_read, peers, floor)


def write_tracks(folder: Path, scale: float, random: np.random.Generator) -> None:
    import h5py

    rows = round(500_000 * scale)
    for number in range(8):
        columns = [np.arange(rows) / 1e4, field(random, rows), random.integers(0, 5, rows, "i1")]
        with h5py.File(folder / f"{number}.h5", "w") as file:
            for name, values in zip(COLUMNS, columns, strict=True):
                file.create_dataset(name, data=values, chunks=(10_000,), **GZIP)


def ours_table(folder: Path) -> dict[str, np.ndarray]:
    import hyperslab

    return hyperslab.table(names_in(folder), COLUMNS, {"height": (290, 299)})


def peer_table(folder: Path, program: str) -> dict[str, np.ndarray]:
    import h5py
    import hidefix

    parts = []
    for path in names_in(folder):
        find = hidefix.Index(path).dataset if program == "hidefix" else h5py.File(path).get
        columns = {name: find(name)[()] for name in COLUMNS}
        kept = (columns["height"] >= 290) & (columns["height"] < 299)
        parts.append({name: values[kept] for name, values in columns.items()})
    return {name: np.concatenate([part[name] for part in parts]) for name in COLUMNS}


ROWS = [
    Row(
        "tiny-files",
        "Open 500 files and read 100 numbers from each",
        Input("tiny-files", write_tiny),
        partial(each_file, program="hyperslab"),
        {"h5py": partial(each_file, program="h5py")},
    ),
    Row(
        "elements-plain",
        "20,000 random elements of contiguous data, one call each",
        PLAIN,
        lambda folder: elements(ours(folder)),
        {"h5py": lambda folder: elements(h5py_array(folder))},
    ),
    Row(
        "elements-gzip",
        "20,000 random elements of 240 gzip chunks, one call each",
        MAP,
        lambda folder: elements(ours(folder)),
        {"h5py": lambda folder: elements(h5py_cached(folder))},
    ),
    Row(
        "million-chunks",
        "A million chunks of 32 bytes",
        one_array("million-chunks", 1_000_000, 8, chunks=(1, 8)),
        lambda folder: ours(folder)[...],
        {"h5py": million_in_blocks, "hidefix": hidefix_all},
    ),
    indexing(
        "huge-chunk",
        "One gzip chunk of 48 MB",
        one_array("huge-chunk", 3_000, 4_000, chunks="one", **GZIP),
        everything,
        INFLATE_ON_ONE,
        "h5py",
        "hidefix",
    ),
    indexing("plain-whole", "128 MB of contiguous data", PLAIN, everything, COPY, "h5py", "hidefix"),
    indexing("plain-column", "One column of 8,000 contiguous rows", PLAIN, lambda _: np.s_[:, 77], None, "h5py"),
    indexing(
        "plain-steps",
        "`[::3, ::5]` of contiguous data",
        PLAIN,
        lambda _: np.s_[::3, ::5],
        None,
        "h5py",
        "h5py, all of it",
    ),
    indexing("gzip-steps", "`[::2, ::3]` of gzip chunks", MAP, lambda _: np.s_[::2, ::3], INFLATE, "h5py", "hidefix"),
    indexing(
        "list-of-rows",
        "A sorted list of 2,000 contiguous rows",
        PLAIN,
        lambda shape: np.unique(positions(shape, 0.29)),
        None,
        "h5py",
    ),
    indexing(
        "list-unsorted",
        "A million unsorted positions among ten million, gzip",
        SERIES,
        partial(positions, share=0.1),
        inflate_and("random access to memory", lambda values: values.take(positions(values.shape, 0.1)), CORES),
        "h5py, all of it",
        "hidefix",
    ),
    indexing(
        "mask-series", "A random mask over ten million, gzip", SERIES, mask, INFLATE, "h5py, all of it", "hidefix"
    ),
    indexing("mask-map", "A random mask over 3,000 x 4,000, gzip", MAP, mask, INFLATE, "h5py, all of it", "hidefix"),
    Row(
        "iterate-rows",
        "A loop over 100,000 rows, gzip",
        one_array("gzip-rows", 100_000, 100, chunks=(1000, 100), **GZIP),
        lambda folder: row_starts(ours(folder)),
        {
            "h5py, all of it": lambda folder: row_starts(h5py_array(folder)[...]),
            "hidefix": lambda folder: row_starts(hidefix_all(folder)),
        },
        inflate_and("the loop over an array in memory", row_starts),
    ),
    classic(
        "classic-fixed",
        "A classic NetCDF variable of 64 MB",
        "fixed.nc",
        Floor(COPY.what, lambda folder: median_seconds(lambda: read_file(folder / "fixed.nc"))),
    ),
    classic(
        "classic-records",
        "One of four classic NetCDF variables in 100,000 records",
        "records.nc",
        Floor("`pread` of all records", lambda folder: sweep_seconds(folder / "records.nc")),
    ),
    Row(
        "cold-gzip",
        "48 MB in gzip chunks, not in the page cache",
        MAP,
        lambda folder: ours(folder)[...],
        {"h5py": lambda folder: h5py_array(folder)[...], "hidefix": hidefix_all},
        INFLATE,
        before=forget,
    ),
    Row(
        "cold-plain",
        "128 MB of contiguous data, not in the page cache",
        PLAIN,
        lambda folder: ours(folder)[...],
        {"h5py": lambda folder: h5py_array(folder)[...]},
        Floor("the disk", lambda folder: median_seconds(lambda: read_file(folder / FILE), lambda: forget(folder), 3)),
        before=forget,
    ),
    Row(
        "one-thread",
        "48 MB in gzip chunks, on one thread",
        MAP,
        ours_on_one_thread,
        {"h5py": lambda folder: h5py_array(folder)[...]},
        INFLATE_ON_ONE,
    ),
    Row(
        "table",
        "`hs.table`: three columns of 8 files, filtered by one",
        Input("tracks", write_tracks),
        ours_table,
        {program: partial(peer_table, program=program) for program in ("h5py", "hidefix")},
        INFLATE,
    ),
]
