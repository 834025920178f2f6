"""Scattered ranges and Zarr stores on the slow object store: 60 ms to a first byte, and 90 MB/s a connection."""

from __future__ import annotations

import http.client
import socket
import time
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import slow_store

from rows import Floor, Input, Row
from rows._arrays import median_seconds
from rows.zarr_stores import PATCH, SHARDED, SIDE, STORE, write_maps

FILE = "column.h5"
LENGTH = 16_000_000
SERVERS = ExitStack()  # each ends with this process


@cache
def server(folder: Path) -> slow_store.Store:
    """The input's folder is its bucket."""
    return SERVERS.enter_context(slow_store.serve(folder.parent))


def write_column(folder: Path, scale: float, random: np.random.Generator) -> None:
    import h5py

    with h5py.File(folder / FILE, "w") as file:
        file["x"] = random.random(round(LENGTH * scale))


def ours_open(folder: Path, name: str) -> Any:
    import hyperslab

    return hyperslab.open(f"s3://{folder.name}/{name}", storage_options=server(folder).storage_options)


def positions(length: int, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(length, count, replace=False))


def ours_points(folder: Path, count: int) -> np.ndarray:
    array = ours_open(folder, FILE)["x"]
    return np.asarray(array[positions(len(array), count)])


def h5py_points(folder: Path, count: int) -> np.ndarray:
    import h5py
    import s3fs

    files = s3fs.S3FileSystem(**server(folder).storage_options, use_listings_cache=False)
    with files.open(f"{folder.name}/{FILE}", cache_type="blockcache", block_size=128 << 20) as stream:
        array = h5py.File(stream)["x"]
        return np.asarray(array[positions(len(array), count)])


def zarr_read(folder: Path, key: Any) -> np.ndarray:
    import zarr

    options = server(folder).storage_options | {"config_kwargs": {"max_pool_connections": 128}}
    with zarr.config.set({"async.concurrency": 128}):
        array = zarr.open_array(f"s3://{folder.name}/{STORE}", mode="r", zarr_format=3, storage_options=options)
        return np.asarray(array[key])


def tensorstore_read(folder: Path, key: Any) -> np.ndarray:
    """Over plain HTTP, for which it signs nothing and looks for no credentials."""
    import tensorstore

    kvstore = {"driver": "http", "base_url": server(folder).http(f"{folder.name}/{STORE}/")}
    spec = {"driver": "zarr3", "kvstore": kvstore, "context": {"http_request_concurrency": {"limit": 128}}}
    return np.asarray(tensorstore.open(spec, read=True).result()[key].read().result())


def round_trips(folder: Path, count: int) -> float:
    with closing(http.client.HTTPConnection(server(folder).url.removeprefix("http://"))) as connection:
        start = time.perf_counter()
        for _ in range(count):
            connection.request("GET", f"/{folder.name}/{STORE}/zarr.json")
            connection.getresponse().read()
        return time.perf_counter() - start


def chunk_requests(folder: Path) -> float:
    """The metadata and then the 100 chunks side by side, over bare sockets that are connected already."""
    host, port = server(folder).url.removeprefix("http://").split(":")
    keys = [f"c/{t}/{y}/{x}" for t in range(25) for y in range(2) for x in range(2)]

    def fetch(keys: list[str]) -> None:
        for key, connection in zip(keys, connections, strict=False):
            connection.sendall(f"GET /{folder.name}/{STORE}/{key} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        for key, connection in zip(keys, connections, strict=False):
            answer, length = b"", sizes[key]
            while len(answer.partition(b"\r\n\r\n")[2]) < length:
                answer += connection.recv(1 << 20)

    keys = [key for key in keys if (folder / STORE / key).exists()]
    sizes = {key: (folder / STORE / key).stat().st_size for key in ["zarr.json", *keys]}
    with ExitStack() as stack:
        connections = [stack.enter_context(socket.create_connection((host, int(port)))) for _ in keys]
        return median_seconds(lambda: [fetch(some) for some in (["zarr.json"], keys)])


def zarr_row(name: str, work: str, source: Input, key: Any, floor: Floor) -> Row:
    peers = {"zarr-python": partial(zarr_read, key=key), "TensorStore": partial(tensorstore_read, key=key)}
    return Row(name, work, source, lambda folder: ours_open(folder, STORE)[key], peers, floor)


ROWS = [
    Row(
        "s3-points",
        "2,000 scattered elements of a 128 MB HDF5 dataset on S3",
        Input("s3-column", write_column),
        partial(ours_points, count=2000),
        {"h5py": partial(h5py_points, count=2000)},
    ),
    zarr_row(
        "s3-zarr-chunks",
        "100 Zarr chunks of 32 kB from S3",
        Input("s3-zarr", partial(write_maps, count=25, chunks=(1, SIDE // 4, SIDE // 4))),
        np.s_[:, :256, :256],
        Floor("the same requests over bare sockets", chunk_requests),
    ),
    zarr_row(
        "s3-zarr-shards",
        "The series of a 64 x 64 patch, from Zarr shards on S3",
        SHARDED,
        PATCH,
        Floor("three round trips", partial(round_trips, count=3)),
    ),
]
