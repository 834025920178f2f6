"""Reading, writing and verifying Zarr stores on a disk."""

from __future__ import annotations

import itertools
import os
import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from limits import CORES, on_cores

from rows import Floor, Input, Row, Work

STORE, COPY = "in.zarr", "out.zarr"
SIDE = 512
PATCH = np.s_[:, 100:164, 200:264]
SERIES, SMALL = (-1, 32, 32), (8, 32, 32)


def maps(count: int, random: np.random.Generator) -> np.ndarray:
    """A smooth field with noise, in hundredths."""
    wave = np.sin(np.arange(SIDE) / 40)
    field = (1000 * np.outer(wave, wave)).astype("i2")
    return field + random.integers(-8, 9, (count, SIDE, SIDE), "i2")


def write_maps(folder: Path, scale: float, random: np.random.Generator, count: int, **layout: Any) -> None:
    """With TensorStore, because zarr-python takes seconds for many chunks."""
    values = maps(max(round(count * scale), 1), random)
    create(folder / STORE, values.shape, sync=False, **layout).write(values).result()


def write_dataset(folder: Path, scale: float, random: np.random.Generator) -> None:
    import xarray

    variables = {f"v{n}": (("t", "y", "x"), maps(max(round(8 * scale), 1), random)) for n in range(20)}
    encoding = {name: {"chunks": (4, 256, 256)} for name in variables}
    xarray.Dataset(variables).to_zarr(folder / STORE, zarr_format=2, encoding=encoding)


def write_texts(folder: Path, scale: float, random: np.random.Generator) -> None:
    import zarr

    texts = random.integers(0, 10**12, round(500_000 * scale)).astype("T")
    zarr.create_array(folder / STORE, data=texts, chunks=(20_000,))


def write_crossing(folder: Path, scale: float, random: np.random.Generator) -> None:
    write_maps(folder, scale, random, 200, chunks=(1, SIDE, SIDE))
    copy_with_tensorstore(folder, chunks=SERIES, sync=False)


def spec(path: Path, sync: bool = True) -> dict[str, Any]:
    return {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}, "context": {"file_io_sync": sync}}


def create(
    path: Path, shape: tuple[int, ...], chunks: tuple[int, ...], shards: tuple[int, ...] = (), sync: bool = True
) -> Any:
    import tensorstore

    chunks = tuple(whole if length < 0 else length for length, whole in zip(chunks, shape, strict=True))
    codecs: list[Any] = [{"name": "bytes"}, {"name": "zstd", "configuration": {"level": 2, "checksum": True}}]
    if shards:
        codecs = [{"name": "sharding_indexed", "configuration": {"chunk_shape": chunks, "codecs": codecs}}]
    grid = {"name": "regular", "configuration": {"chunk_shape": shards or chunks}}
    metadata = {"shape": shape, "data_type": "int16", "chunk_grid": grid, "codecs": codecs}
    return tensorstore.open(spec(path, sync) | {"metadata": metadata}, create=True).result()


def with_tensorstore(path: Path) -> Any:
    import tensorstore

    unchecked = {"recheck_cached_data": False, "context": {"cache_pool": {"total_bytes_limit": 1 << 27}}}
    return tensorstore.open(spec(path) | unchecked, read=True).result()


def ours_read(folder: Path, keys: list[Any]) -> list[np.ndarray]:
    import hyperslab

    array = hyperslab.open(folder / STORE)
    return [array[key] for key in keys]


def zarr_read(folder: Path, keys: list[Any]) -> list[np.ndarray]:
    import zarr

    array = zarr.open_array(folder / STORE, mode="r")
    return [np.asarray(array[key]) for key in keys]


def tensorstore_read(folder: Path, keys: list[Any]) -> list[np.ndarray]:
    import tensorstore

    array = with_tensorstore(folder / STORE) if len(keys) > 1 else tensorstore.open(spec(folder / STORE)).result()
    return [array[key].read().result() for key in keys]


def load_dataset(folder: Path, **keywords: Any) -> Any:
    import xarray

    return xarray.load_dataset(folder / STORE, **keywords)


def ours_dataset(folder: Path) -> Any:
    from hyperslab.xarray import Engine

    return load_dataset(folder, engine=Engine)


def ours_copy(folder: Path, **layout: Any) -> np.ndarray:
    import hyperslab

    remove_copy(folder)
    hyperslab.rechunk(folder / STORE, folder / COPY, **layout)
    return last_row(folder)


def copy_with_tensorstore(folder: Path, **layout: Any) -> np.ndarray:
    """Like hyperslab, it syncs what it writes."""
    import tensorstore

    remove_copy(folder)
    values = tensorstore.open(spec(folder / STORE)).result().read().result()
    create(folder / COPY, values.shape, **layout).write(values).result()
    return last_row(folder)


def last_row(folder: Path) -> np.ndarray:
    import hyperslab

    return np.asarray(hyperslab.open(folder / COPY)[-1, -1, -32:])


def remove_copy(folder: Path) -> None:
    shutil.rmtree(folder / COPY, ignore_errors=True)


def ours_verify(folder: Path, names: tuple[str, ...]) -> int:
    import hyperslab

    return hyperslab.verify(*(folder / name for name in names)).nbytes


def tensorstore_verify(folder: Path, names: tuple[str, ...]) -> int:
    import tensorstore

    first, *others = (tensorstore.open(spec(folder / name)).result().read().result() for name in names)
    assert all(np.array_equal(first, other) for other in others)
    return int(first.nbytes)


def chunk_files(store: Path) -> list[Path]:
    return [path for path in store.rglob("[0-9]*") if path.is_file()]


def decoding_seconds(files: list[Path], is_kept: bool = False, cores: int = CORES, codec: str = "zstd") -> float:
    """Reading and decoding the files, and copying them to new memory if they are kept."""
    import numcodecs
    import zstandard

    decode: Any = zstandard.ZstdDecompressor().decompress if codec == "zstd" else numcodecs.Blosc().decode
    numcodecs.blosc.use_threads = False
    length = len(decode(files[0].read_bytes()))
    sized = [(str(path), path.stat().st_size) for path in files]

    def work(share: list[tuple[str, int]]) -> None:
        kept = np.empty(len(share) * length if is_kept else 0, "u1").data
        for number, (path, size) in enumerate(share):
            descriptor = os.open(path, os.O_RDONLY)
            decoded = decode(os.read(descriptor, size))
            os.close(descriptor)
            if is_kept:
                kept[number * length : (number + 1) * length] = decoded

    return on_cores(work, [sized[core::cores] for core in range(cores)], cores)


def whole_seconds(folder: Path, **how: Any) -> float:
    return decoding_seconds(chunk_files(folder / STORE), is_kept=True, **how)


def verify_seconds(folder: Path, names: tuple[str, ...]) -> float:
    return sum(decoding_seconds(chunk_files(folder / name)) for name in names)


def points_seconds(folder: Path) -> float:
    """Each call waits for its one chunk."""
    cells = {f"c/{t // 8}/{y // 256}/{x // 256}" for t, y, x in NEAR_POINTS}
    return decoding_seconds([folder / STORE / cell for cell in cells], is_kept=True, cores=1)


def cut(values: np.ndarray, shape: tuple[int, int, int]) -> list[bytes]:
    corners = itertools.product(*(range(0, whole, n) for whole, n in zip(values.shape, shape, strict=True)))
    return [values[t : t + shape[0], y : y + shape[1], x : x + shape[2]].tobytes() for t, y, x in corners]


def patch_seconds(folder: Path) -> float:
    """Reading and decoding the patch's chunks, and copying the four ninths of them that it holds to new memory."""
    import zstandard

    decode, length = zstandard.ZstdDecompressor().decompress, 4 * 32 * 32 * 2 * 4 // 9

    def work(share: list[tuple[int, int, int]]) -> None:
        kept = np.empty(len(share) * length, "u1").data
        for number, stored in enumerate(share):
            kept[number * length : (number + 1) * length] = decode(os.pread(*stored))[:length]

    with ExitStack() as stack:
        ranges = []
        for file in (stack.enter_context(path.open("rb")) for path in chunk_files(folder / STORE)):
            index = np.frombuffer(file.read()[-16 * 16**3 - 4 : -4], "<i8").reshape(16, 16, 16, 2)[:, 3:6, 6:9]
            ranges += [(file.fileno(), size, start) for start, size in index.reshape(-1, 2).tolist() if size > 0]
        return on_cores(work, [ranges[core::CORES] for core in range(CORES)])


def copy_seconds(folder: Path) -> float:
    import zstandard

    chunks = cut(ours_read(folder, [...])[0], SMALL)
    compress = zstandard.ZstdCompressor(2, write_checksum=True).compress
    files = {path: path.read_bytes() for path in chunk_files(folder / COPY)}

    def write(share: list[Path]) -> None:
        root = folder / COPY / str(os.getpid())
        for path in share:
            new = root / path.relative_to(folder / COPY)
            os.makedirs(new.parent, exist_ok=True)
            new.write_bytes(files[path])
        os.sync()

    remove_copy(folder)
    writing = on_cores(write, [list(files)[core::CORES] for core in range(CORES)])
    return decoding_seconds(chunk_files(folder / STORE)) + on_cores(compress, chunks) + writing


def text_seconds(folder: Path) -> float:
    """Making the objects, which takes the interpreter's lock."""
    joined = " ".join(ours_read(folder, [...])[0])
    kept: list[list[str]] = []
    return decoding_seconds(chunk_files(folder / STORE)) + on_cores(
        lambda text: kept.append(text.split(" ")), [joined], cores=1
    )


def reading(name: str, work: str, source: Input, keys: list[Any], *peers: str, **more: Any) -> Row:
    known: dict[str, Any] = {"zarr-python": zarr_read, "TensorStore": tensorstore_read}
    rivals: dict[str, Work] = {peer: partial(known[peer], keys=keys) for peer in peers}
    return Row(name, work, source, partial(ours_read, keys=keys), rivals, **more)


def writing(name: str, work: str, source: Input, **layout: Any) -> Row:
    peers = {"TensorStore": partial(copy_with_tensorstore, **layout)}
    return Row(
        name,
        work,
        source,
        partial(ours_copy, **layout),
        peers,
        Floor("zstd and the file system", copy_seconds),
        before=remove_copy,
    )


def verifying(name: str, work: str, source: Input, *names: str) -> Row:
    peers = {"TensorStore and NumPy": partial(tensorstore_verify, names=names)}
    floor = Floor("zstd", partial(verify_seconds, names=names))
    return Row(name, work, source, partial(ours_verify, names=names), peers, floor)


PLAIN = Input("zarr-maps", partial(write_maps, count=200, chunks=(8, 256, 256)))
TINY = Input("zarr-tiny", partial(write_maps, count=20, chunks=(1, 16, 32)))
SHARDED = Input("zarr-shards", partial(write_maps, count=256, chunks=(4, 32, 32), shards=(64, SIDE, SIDE)))
TO_COPY = Input("zarr-to-copy", partial(write_maps, count=64, chunks=(1, SIDE, SIDE)))
POINTS = [tuple(point) for point in np.random.default_rng(0).integers(0, (200, SIDE, SIDE), (1000, 3)).tolist()]
NEAR_POINTS = [(t % 64, y, x) for t, y, x in POINTS]
WHOLE = Floor("files, zstd and new memory", whole_seconds)
BOTH = "zarr-python", "TensorStore"

ROWS = [
    reading(
        "zarr-whole",
        "All of a 105 MB Zarr array in zstd chunks of 1 MB",
        PLAIN,
        [...],
        *BOTH,
        floor=WHOLE,
    ),
    reading("zarr-tiny-chunks", "All of a Zarr array in 10,000 files of 1 kB", TINY, [...], "TensorStore", floor=WHOLE),
    reading(
        "zarr-shard-patch",
        "The series of a 64 x 64 patch, from Zarr shards",
        SHARDED,
        [PATCH],
        *BOTH,
        floor=Floor(WHOLE.what, patch_seconds),
    ),
    reading("zarr-shard-points", "1,000 elements of Zarr shards, a call each", SHARDED, POINTS, "TensorStore"),
    reading(
        "zarr-points",
        "1,000 elements of a Zarr array in chunks of 1 MB, a call each",
        PLAIN,
        NEAR_POINTS,
        "TensorStore",
        floor=Floor("zstd and new memory, on one core", points_seconds),
    ),
    reading(
        "zarr-text",
        "500,000 strings from Zarr",
        Input("zarr-text", write_texts),
        [...],
        "zarr-python",
        floor=Floor("zstd and Python's strings", text_seconds),
        check=lambda ours, theirs: np.testing.assert_equal(ours[0].tolist() == theirs[0].tolist(), True),
    ),
    Row(
        "zarr-xarray",
        "Load 20 variables, 84 MB, from Zarr 2 with Blosc",
        Input("zarr-dataset", write_dataset),
        ours_dataset,
        {"zarr-python": partial(load_dataset, engine="zarr")},
        Floor("Blosc and new memory", partial(whole_seconds, codec="blosc")),
        through="xarray",
        check=lambda ours, theirs: np.testing.assert_equal(ours.identical(theirs), True),
    ),
    writing("zarr-write-small", "34 MB of Zarr to 2,048 chunks of 16 kB", TO_COPY, chunks=SMALL),
    writing(
        "zarr-write-shards", "34 MB of Zarr to 2,048 chunks in 4 shards", TO_COPY, chunks=SMALL, shards=(16, SIDE, SIDE)
    ),
    verifying("verify-one", "`verify` of a 105 MB Zarr array", PLAIN, STORE),
    verifying("verify-two", "`verify` of 105 MB as maps and as series", Input("zarr-two", write_crossing), STORE, COPY),
]
