"""Holds many Python threads on mixed reads, and shows memory and descriptors over time. For Linux.

    python tools/soak.py [--minutes 10] [--threads 16]

It needs hyperslab and what its tests need. It fails if a result is wrong, if memory in the last quarter of the run is
over a tenth above that in the second, or if descriptors or threads are left over when all sources are gone.
"""

import argparse
import gc
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import slow_store
import xarray as xr
from numpy.testing import assert_array_equal

import hyperslab as hs

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from detector_files import random_frames, write_raw
from plain_stores import SPACING, write_store

CUBE = random_frames((400, 64, 64), "<u2", high=50)
WORDS = np.array([f"word {n}" for n in range(len(CUBE))], object)
SAMPLES = 40
MOST_GROWTH = 1.1
# Longer than a connection is kept while it is idle.
SETTLING_SECONDS = 40

Read = Callable[[slice], None]


def write_sources(folder: Path) -> tuple[Path, np.ndarray]:
    """Returns the strax store and its rows."""
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("g/cube", data=CUBE, chunks=(8, 32, 32), compression="gzip", shuffle=True)
        file["words"] = WORDS.astype(h5py.string_dtype())
        file["words"].attrs["note"] = "text"
    with netCDF4.Dataset(folder / "a.nc", "w", format="NETCDF3_64BIT_DATA") as file:
        for name, length in zip("tyx", CUBE.shape, strict=True):
            file.createDimension(name, length)
        file.createVariable("cube", "u2", tuple("tyx"))[:] = CUBE
    (folder / "cut.h5").write_bytes((folder / "a.h5").read_bytes()[:1500])
    write_raw(folder / "frames", CUBE, [1] * len(CUBE), frame_header=13)
    hs.rechunk(hs.open(folder / "a.h5")["g"], folder / "a.zarr", chunks=(16, 32, 64))
    return write_store(folder, "1", [50] * 8)


def mixed_reads(folder: Path, store: Path, rows: np.ndarray, server: slow_store.Store) -> list[Read]:
    """Each reads a part and checks it. Arrays are read both through a shared handle and through a new one."""
    remote = f"{folder.name}/a.h5"
    openers = [
        lambda: hs.open(folder / "a.h5")["g/cube"],
        lambda: hs.open(folder / "a.nc")["cube"],
        lambda: hs.open(folder / "a.zarr")["cube"],
        lambda: hs.open_raw(folder / "frames", "<u2", CUBE.shape[1:], frame_header=13),
        lambda: hs.open(server.http(remote))["g/cube"],
        lambda: hs.open(server.s3(remote), storage_options=server.storage_options)["g/cube"],
    ]

    def of_cube(open_cube: Callable[[], hs.Array]) -> list[Read]:
        shared = open_cube()
        return [
            lambda part: assert_array_equal(open_cube()[part, ::-3], CUBE[part, ::-3]),
            lambda part: assert_array_equal(shared[part, [5, 2]], CUBE[part, [5, 2]]),
            lambda part: assert_array_equal(shared.view[part].sum(axis=0), CUBE[part].sum(axis=0)),
        ]

    def texts(part: slice) -> None:
        with (folder / "a.h5").open("rb") as file:
            words = dict(hs.open(file).walk())["/words"]
            assert (words[part].tolist(), words.attrs["note"]) == (WORDS[part].tolist(), "text")

    def through_xarray(part: slice) -> None:
        with xr.open_dataset(folder / "a.h5", engine="hyperslab", group="g") as dataset:
            assert_array_equal(dataset.cube[part].values, CUBE[part])

    def by_time(part: slice) -> None:
        assert_array_equal(hs.open(store).between(part.start * SPACING, part.stop * SPACING), rows[part])

    def failing(part: slice) -> None:
        for source in (folder / "cut.h5", folder / "absent.h5", server.http(f"{remote}.absent")):
            try:
                hs.open(source)["g/cube"][part]
            except (hs.CorruptError, hs.NotFoundError):
                continue
            raise AssertionError(f"{source} was read")

    return [read for open_cube in openers for read in of_cube(open_cube)] + [texts, through_xarray, by_time, failing]


def usage() -> tuple[float, int, int]:
    """Resident MB, descriptors and threads."""
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return (
        pages * os.sysconf("SC_PAGE_SIZE") / 1e6,
        len(os.listdir("/proc/self/fd")),
        len(os.listdir("/proc/self/task")),
    )


def soak(reads: list[Read], threads: int, seconds: float) -> list[float]:
    """Returns the resident MB at even intervals."""
    stop, counts, memory = threading.Event(), [0] * threads, []

    def work(number: int) -> None:
        rng = np.random.default_rng(number)
        while not stop.is_set():
            start = int(rng.integers(len(CUBE)))
            reads[rng.integers(len(reads))](slice(start, start + int(rng.integers(1, 200))))
            counts[number] += 1

    with ThreadPoolExecutor(threads) as pool:
        workers, began = [pool.submit(work, number) for number in range(threads)], time.monotonic()
        try:
            while len(memory) < SAMPLES and not wait(workers, seconds / SAMPLES, FIRST_EXCEPTION).done:
                resident, descriptors, running = usage()
                memory.append(resident)
                clocks = f"{time.monotonic() - began:5.0f} s {time.process_time():5.0f} CPU s {sum(counts):8} reads"
                print(f"{clocks} {resident:6.0f} MB {descriptors:4} descriptors {running:3} threads", flush=True)
        finally:
            stop.set()
    for worker in workers:
        worker.result()
    return memory


def settled_usage() -> tuple[int, int]:
    gc.collect()
    time.sleep(SETTLING_SECONDS)
    return usage()[1:]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--threads", type=int, default=16)
    options = parser.parse_args()
    lifetime = 60 * options.minutes + 3600
    with (
        tempfile.TemporaryDirectory() as root,
        slow_store.serve(root, latency_ms=2, fail=0.01, cut=0.01, lifetime=lifetime) as server,
    ):
        (folder := Path(root, "bucket")).mkdir()
        store, rows = write_sources(folder)
        # The first use starts the network's threads, which stay.
        hs.open(server.http("bucket/a.h5"))
        before = settled_usage()
        memory = soak(mixed_reads(folder, store, rows, server), options.threads, 60 * options.minutes)
        after = settled_usage()
    early, late = (statistics.median(memory[n * SAMPLES // 4 : (n + 1) * SAMPLES // 4]) for n in (1, 3))
    print(f"memory: {early:.0f} MB in the second quarter, {late:.0f} MB in the last")
    print(f"descriptors and threads: {before} before, {after} after")
    return int(late > MOST_GROWTH * early or after[0] > before[0] or after[1] > before[1])


if __name__ == "__main__":
    sys.exit(main())
