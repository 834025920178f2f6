"""Reading an ATL03-like granule and an ocean cube, on disk and from a slow object store."""

from __future__ import annotations

import http.client
import itertools
import json
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from fingerprints import Fingerprint, digest, digests
from limits import on_cores
from make_granules import BEAMS, GRID, HEIGHTS, OCEAN, cube_steps, photons
from model import Case, Contestant, Goal, Job, Limit

from cases import hdf5_readers as readers
from cases.hdf5_readers import Listing, Selection, Task

BLOCKS_MIB = (8, 16, 32, 64, 128)
FEWEST_ROUND_TRIPS = 2  # one to learn the object's size and first bytes, one for everything else at once


def task_of(job: Job, selections: Iterable[Selection]) -> Task:
    (path,) = job.folder.iterdir()
    return Task(path, job.store, path.relative_to(job.inputs.root).as_posix(), list(selections))


def whole_groups(job: Job, beams: Iterable[str]) -> Task:
    return task_of(job, ((f"{beam}/heights/{name}", ()) for beam in beams for name in HEIGHTS))


def series_and_map(job: Job) -> Task:
    steps = cube_steps(job.inputs.granule_mb)
    step = int(job.random().randint(steps))
    series = slice(0, steps), *(slice(start, start + 16) for start in OCEAN)
    one_map = slice(step, step + 1), *(slice(0, length) for length in GRID)
    return task_of(job, [("sst", series), ("sst", one_map)])


def small_slices(job: Job) -> Task:
    count = 2000 if job.inputs.scale >= 1 else max(round(2000 * job.inputs.scale), 20)
    starts = job.random().randint(photons("gt1l", job.inputs.granule_mb) - 100, size=count).tolist()
    return task_of(job, (("gt1l/heights/h_ph", (slice(start, start + 100),)) for start in starts))


def one_percent(job: Job) -> Task:
    """The same stretch of the track in every beam, as a bounding box gives."""
    where, selections = job.random().uniform(0, 0.99), []
    for beam in BEAMS:
        count = photons(beam, job.inputs.granule_mb)
        rows = slice(int(where * count), int(where * count) + count // 100)
        selections += [(f"{beam}/heights/{name}", (rows,)) for name in ("delta_time", "h_ph", "lat_ph", "lon_ph")]
    return task_of(job, selections)


def of_arrays(arrays: list[np.ndarray]) -> Fingerprint:
    """Axes of length 1 do not count, since hidefix drops them."""
    return {f"selection {number}": digest([array.squeeze()]) for number, array in enumerate(arrays)}


def of_listing(listing: Listing) -> Fingerprint:
    def plain(value: Any) -> Any:
        return value.decode() if isinstance(value, bytes) else value.tolist()

    return {
        path: json.dumps([shape, readers.plain_attributes(attributes)], sort_keys=True, default=plain)
        for path, (shape, attributes) in listing.items()
    }


def of_dataset(dataset: Any) -> Fingerprint:
    return digests({name: dataset[name].values for name in HEIGHTS})


def inflate_seconds(task: Task) -> float:
    """What libdeflate takes for the chunks that the selections touch, each once and already in memory."""
    import deflate
    import h5py

    chunks: dict[object, tuple[bytes, int]] = {}
    with h5py.File(task.path) as file:
        for path, key in task.selections:
            array = file[path]
            spans = [(part.start, part.stop) for part in key] + [(0, n) for n in array.shape[len(key) :]]
            axes = (range(start // n * n, stop, n) for (start, stop), n in zip(spans, array.chunks, strict=True))
            size = int(np.prod(array.chunks)) * array.dtype.itemsize
            chunks |= {(path, at): (array.id.read_direct_chunk(at)[1], size) for at in itertools.product(*axes)}
    return on_cores(lambda chunk: deflate.zlib_decompress(*chunk), list(chunks.values()))


def remote_seconds(task: Task) -> float:
    assert task.store
    with closing(http.client.HTTPConnection(task.store.url.removeprefix("http://"))) as connection:
        start = time.perf_counter()
        for _ in range(FEWEST_ROUND_TRIPS):
            connection.request("GET", f"/{task.key}", headers={"Range": "bytes=0-7"})
            connection.getresponse().read()
        waited = time.perf_counter() - start
    return waited + (inflate_seconds(task) if task.selections else 0)


def with_blocks(name: str, run: Callable[..., Any], fast: Iterable[int] = (), **settings: Any) -> list[Contestant]:
    """One contestant for each size of s3fs's blocks. Those not named as fast are marked slow."""
    return [
        Contestant(name, partial(run, block_mib=size, **settings), f"{size} MiB blocks", slow=size not in fast)
        for size in BLOCKS_MIB
    ]


def h5coro(run: Callable[..., Any], fast: str = "") -> list[Contestant]:
    return [
        Contestant("h5coro", partial(run, processes=way == "processes"), way, slow=way != fast)
        for way in ("threads", "processes")
    ]


def local_peers(fast: str) -> list[Contestant]:
    peers = [
        Contestant("hidefix", readers.hidefix_read),
        Contestant("h5py", readers.h5py_read, "default chunk cache"),
        Contestant("h5py", partial(readers.h5py_read, chunk_cache_mib=64), "64 MiB chunk cache"),
        Contestant("pyfive", readers.pyfive_read, "serial"),
        Contestant("pyfive", partial(readers.pyfive_read, parallel=True), "threads"),
        *h5coro(readers.h5coro_read),
    ]
    return [replace(peer, slow=peer.name != fast) for peer in peers]


def remote_peers(h5py_fast: Iterable[int] = (), h5coro_fast: str = "") -> list[Contestant]:
    return [
        *with_blocks("h5py", readers.h5py_read, h5py_fast),
        *with_blocks("pyfive", readers.pyfive_read),
        Contestant("pyfive", partial(readers.pyfive_read, block_mib=8, parallel=True), "parallel ranges", slow=True),
        *h5coro(readers.h5coro_read, h5coro_fast),
    ]


def reading(name: str, workload: str, goal: Goal, read: Any = readers.h5py_read, **parts: Any) -> Case:
    """A case whose reference is what `read` gets from the file on disk."""
    remote, fingerprint = name.startswith("s3-"), parts.pop("fingerprint", of_arrays)
    return Case(
        name,
        workload,
        goal,
        limit=Limit("two round trips and libdeflate", remote_seconds)
        if remote
        else Limit("libdeflate", inflate_seconds),
        reference=lambda task: fingerprint(read(replace(task, store=None))),
        fingerprint=fingerprint,
        remote=remote,
        **parts,
    )


CASES = [
    reading(
        "local-group",
        "atl03",
        Goal(2),
        task=partial(whole_groups, beams=("gt1l", "gt2l")),
        ours=readers.hyperslab_plan,
        peers=local_peers(fast="hidefix"),
    ),
    reading(
        "local-slab",
        "cube",
        Goal(2),
        task=series_and_map,
        ours=readers.hyperslab_slices,
        peers=local_peers(fast="hidefix"),
    ),
    reading(
        "local-small",
        "atl03",
        Goal(2),
        task=small_slices,
        ours=readers.hyperslab_slices,
        peers=local_peers(fast="h5py")[:-1],  # h5coro would fork a process for each slice
    ),
    reading(
        "s3-group",
        "atl03",
        Goal(4),
        task=partial(whole_groups, beams=("gt1l",)),
        ours=readers.hyperslab_plan,
        peers=remote_peers(h5py_fast=(16, 32, 64)),
    ),
    reading(
        "s3-subset",
        "atl03",
        Goal(2, fetched_share=0.25),
        task=one_percent,
        ours=readers.hyperslab_plan,
        peers=remote_peers(h5coro_fast="threads"),
    ),
    reading(
        "s3-list",
        "atl03",
        Goal(4),
        read=readers.h5py_list,
        fingerprint=of_listing,
        task=partial(task_of, selections=()),
        ours=readers.hyperslab_list,
        peers=[
            *with_blocks("pyfive", readers.pyfive_list, fast=(64, 128)),
            *with_blocks("h5py", readers.h5py_list, fast=(64, 128)),
        ],  # not h5coro: beside the groups `land` and `land_ice` it invents one named `land/_ice`
    ),
    reading(
        "s3-xarray",
        "atl03",
        Goal(3),
        read=readers.h5netcdf_xarray,
        fingerprint=of_dataset,
        task=partial(whole_groups, beams=("gt1l",)),
        ours=readers.hyperslab_xarray,
        peers=[*with_blocks("h5netcdf", readers.h5netcdf_xarray, fast=(8, 16, 32)), *h5coro(readers.h5coro_xarray)],
    ),
]
