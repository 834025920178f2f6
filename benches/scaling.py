"""Measures what a Dask task costs, and the graphs of a 10 TB job, which is planned and not run.

    python benches/scaling.py

Needs hyperslab with its `dask` extra, and h5py. It starts two worker processes and the slow store on 127.0.0.1.
"""

from __future__ import annotations

import pickle
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch

sys.path.append(str(Path(__file__).resolve().parent.parent / "tools"))

import dask
import distributed
import h5py
import numpy as np
import slow_store

import hyperslab as hs

TASKS = 1000
REPEATS = 3
FRAME = (256, 256)
SCAN = (8735, 8735)  # 10 TB of 16-bit frames


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def nothing(_: int) -> None:
    pass


def overheads(client: distributed.Client, folder: Path) -> None:
    """Each task has one chunk of 4 kB, so its time is all overhead."""
    with h5py.File(folder / "bucket/small.h5", "w") as file:
        file.create_dataset("x", data=np.ones((TASKS, 32, 32), "f4"), chunks=(1, 32, 32))
    with slow_store.serve(folder, latency_ms=0) as store, dask.config.set({"hyperslab.task-size": 4096}):
        local = hs.open(folder / "bucket/small.h5")["x"]
        remote = hs.open(store.s3("bucket/small.h5"), storage_options=store.storage_options)["x"]
        cases = {
            "Dask alone, empty tasks": lambda: client.gather(client.map(nothing, range(TASKS), pure=False)),
            "`sum(axis=0, client=)`, local file": lambda: local.sum(axis=0, client=client),
            "`sum(axis=0, client=)`, loopback S3": lambda: remote.sum(axis=0, client=client),
            "`to_dask().sum(axis=0)`, local file": lambda: local.to_dask("4096B").sum(axis=0).compute(),
        }
        print(f"| {TASKS} blocks | ms per block |\n| --- | --- |")
        for name, work in cases.items():
            print(f"| {name} | {statistics.median(seconds(work) for _ in range(REPEATS)) * 1000 / TASKS:.2f} |")


class PlannedError(Exception):
    """Carries a graph out of a job in place of running it."""


def graph_of(job: Callable[..., Any]) -> Any:
    def refuse(graph: Any, _keys: Any) -> None:
        raise PlannedError(graph)

    try:
        job(client=Mock(get=refuse, asynchronous=False))
    except PlannedError as planned:
        return planned.args[0]


def graphs(folder: Path) -> None:
    with h5py.File(folder / "scan.h5", "w") as file:
        file.create_dataset("x", (*SCAN, *FRAME), "u2", chunks=(1, 16, *FRAME))
    scan, mask = hs.open(folder / "scan.h5")["x"], hs.disk(FRAME, 30)
    rechunk = partial(hs.rechunk, scan, folder / "scan.zarr", chunks=(16, 16, 128, 128))
    cases = {
        "`sum(axis=(0, 1), client=)`": partial(graph_of, partial(scan.sum, axis=(0, 1))),
        "`apply_masks(mask, client=)`": partial(graph_of, partial(scan.apply_masks, mask)),
        "`rechunk(chunks=(16, 16, 128, 128), client=)`": partial(graph_of, rechunk),
        "`to_dask()`": lambda: scan.to_dask().dask,
    }
    print(f"\nThe array has {scan.nbytes / 1e12:.1f} TB, and its pickle {len(pickle.dumps(scan))} bytes.\n")
    print("| Job | Tasks | Pickled graph, kB | Planning, s |\n| --- | --- | --- | --- |")
    for name, plan in cases.items():
        start = time.perf_counter()
        graph = plan()
        elapsed = time.perf_counter() - start
        print(f"| {name} | {len(graph):,} | {len(pickle.dumps(graph)) / 1000:,.0f} | {elapsed:.2f} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, patch.dict("os.environ", NO_PROXY=slow_store.HOST):
        Path(folder, "bucket").mkdir()
        with (
            distributed.LocalCluster(
                n_workers=2,
                threads_per_worker=1,
                host=slow_store.HOST,
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": f"{slow_store.HOST}:0"},
            ) as cluster,
            distributed.Client(cluster) as client,
        ):
            overheads(client, Path(folder))
        graphs(Path(folder))


if __name__ == "__main__":
    main()
