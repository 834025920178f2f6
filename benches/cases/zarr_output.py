"""Rechunking the ocean cube from one map a chunk to time series, as Zarr."""

from __future__ import annotations

import itertools
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from fingerprints import Fingerprint, digests
from limits import on_cores
from make_granules import GRID
from model import Case, Contestant, Goal, Job, Limit

from cases.hdf5 import inflate_seconds, task_of

TILE = 32
LEVEL = 3
NAMES = ("sst", "time", "lat", "lon")
CORNERS = list(itertools.product(*(range(0, length, TILE) for length in GRID)))


def source(job: Job) -> Path:
    return job.folder / "cube.nc"


def destination(job: Job) -> Path:
    return job.out.with_suffix(".zarr")


def ours(job: Job) -> None:
    import hyperslab

    chunks = {"time": -1, "lat": TILE, "lon": TILE}
    hyperslab.rechunk(source(job), destination(job), chunks=chunks, compressor="zstd", max_memory="256MiB")


def xarray_and_dask(job: Job, block: tuple[int, int]) -> None:
    """Each Dask task writes a block of many Zarr chunks. Stored values are copied, not decoded."""
    import xarray
    from zarr.codecs import ZstdCodec

    with xarray.open_dataset(source(job), engine="h5netcdf", decode_cf=False, chunks={}) as data:
        blocks = data.drop_encoding().chunk(time=-1, lat=block[0], lon=block[1])
        encoding = {"sst": {"chunks": (data.sizes["time"], TILE, TILE), "compressors": [ZstdCodec(level=LEVEL)]}}
        blocks.to_zarr(destination(job), encoding=encoding, consolidated=False)


def stored_values(job: Job) -> dict[str, np.ndarray]:
    import h5py

    with h5py.File(source(job)) as file:
        return {name: file[name][()] for name in NAMES}


def tile(cube: np.ndarray, corner: tuple[int, ...]) -> bytes:
    return cube[:, corner[0] : corner[0] + TILE, corner[1] : corner[1] + TILE].tobytes()


def check_layout(array: Any, values: np.ndarray, folder: Path) -> None:
    """The chunks and codec that were asked for, at most 15% larger than level 3 makes a sample of them."""
    import zstandard

    codecs = [codec.to_dict()["name"] for codec in array.metadata.codecs]
    if array.chunks != (len(values), TILE, TILE) or codecs != ["bytes", "zstd"]:
        raise ValueError(f"chunks of {array.chunks} with the codecs {codecs}")
    sample = CORNERS[::11]
    files = [folder / array.metadata.encode_chunk_key((0, y // TILE, x // TILE)) for y, x in sample]
    written = sum(file.stat().st_size for file in files if file.exists())
    expected = sum(len(zstandard.compress(tile(values, corner), LEVEL)) for corner in sample)
    if written > 1.15 * expected:
        raise ValueError(f"chunks are {written / expected:.2f} times as large as at zstd level {LEVEL}")


def inspect(job: Job, check_sizes: bool) -> Fingerprint:
    import zarr

    group: Any = zarr.open_group(destination(job), mode="r")
    values = {name: group[name][...] for name in NAMES}
    if check_sizes:
        check_layout(group["sst"], values["sst"], destination(job) / "sst")
    return digests(values)


def codec_seconds(job: Job) -> float:
    import zstandard

    cube, compressor = stored_values(job)["sst"], zstandard.ZstdCompressor(LEVEL)
    tiles = [tile(cube, corner) for corner in CORNERS]
    return inflate_seconds(task_of(job, [("sst", ())])) + on_cores(compressor.compress, tiles)


CASES = [
    Case(
        "to-zarr",
        "cube",
        Goal(2, peak_mb=400),
        task=lambda job: job,
        ours=ours,
        peers=[
            Contestant("xarray and Dask", partial(xarray_and_dask, block=block), f"tasks of {block}", slow=slow)
            for block, slow in (((32, 1440), False), ((192, 384), False), ((384, 1440), True))
        ],
        limit=Limit("libdeflate and zstd level 3", codec_seconds),
        reference=lambda job: digests(stored_values(job)),
        inspect=inspect,
    )
]
