"""Rechunking and loading a strax store of raw records."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from fingerprints import Fingerprint, digest
from limits import CORES, on_cores
from model import Case, Contestant, Goal, Job, Limit
from workloads import bytes_in

DATA_TYPE = "raw_records"
WINDOWS = 5
WINDOW_NS = 1_000_000
BUFFER_BYTES = 1 << 20
THREADS = max(CORES, 2)


@dataclass(frozen=True)
class Window:
    chunk: int
    start: int
    end: int


@dataclass(frozen=True)
class Task:
    source: Path
    out: Path
    metadata: dict[str, Any]
    target_mb: int
    windows: list[Window]


def metadata_of(store: Path) -> Any:
    (path,) = store.glob("*metadata.json")
    return json.loads(path.read_text())


def task_of(job: Job, target: str = "large") -> Task:
    """The windows lie in chunks spread over the store, one in each fifth of a chunk, so that no seed is an easy one."""
    (source,) = job.folder.glob(f"*-{DATA_TYPE}-*")
    metadata, random, windows = metadata_of(source), job.random(), []
    longest = max(chunk["n"] for chunk in metadata["chunks"])
    full = [chunk for chunk in metadata["chunks"] if chunk["n"] > longest / 2]
    for number, fifth in enumerate(random.permutation(WINDOWS)):
        chunk, depth = full[number * len(full) // WINDOWS], (fifth + random.uniform()) / WINDOWS
        start = chunk["start"] + int(depth * (chunk["end"] - chunk["start"] - WINDOW_NS))
        windows.append(Window(chunk["chunk_i"], start, start + WINDOW_NS))
    return Task(source, job.out, metadata, job.inputs.chunk_mb[target], windows)


def hyperslab_rechunk(task: Task) -> None:
    import hyperslab

    hyperslab.rechunk(task.source, task.out, target_size=f"{task.target_mb}MB")


def hyperslab_load(task: Task) -> Any:
    import hyperslab

    return hyperslab.open(task.source)[:]


def hyperslab_windows(task: Task) -> list[np.ndarray]:
    import hyperslab

    rows: Any = hyperslab.open(task.source)
    return [rows.between(window.start, window.end) for window in task.windows]


def strax_rechunk(task: Task, threads: int) -> None:
    import strax

    parallel = "thread" if threads > 1 else False
    strax.rechunker(
        str(task.source), str(task.out), target_size_mb=task.target_mb, parallel=parallel, max_workers=threads
    )


@cache
def context(folder: Path) -> Any:
    import make_strax

    return make_strax.context(folder)


def strax_load(task: Task, threads: int, **keywords: Any) -> Any:
    """With no threads, straight from the files instead of through a Context."""
    import strax

    if not threads:
        return strax.dry_load_files(str(task.source), disable=True, **keywords)
    how = {"max_workers": threads, "processor": "threaded_mailbox" if threads > 1 else "single_thread"}
    return context(task.source.parent).get_array(
        task.metadata["run_id"], DATA_TYPE, progress_bar=False, **how, **keywords
    )


def strax_windows(task: Task, threads: int) -> list[np.ndarray]:
    return [
        strax_load(task, threads, time_range=(w.start, w.end), **({} if threads else {"chunk_numbers": w.chunk}))
        for w in task.windows
    ]


def chunks_in(folder: Path, task: Task) -> Iterator[np.ndarray]:
    """Each stored chunk's rows, through a Context, which also checks the metadata."""
    for chunk in context(folder).get_iter(task.metadata["run_id"], DATA_TYPE, progress_bar=False):
        yield chunk.data


def source_rows(task: Task) -> Fingerprint:
    return {"rows": digest(chunks_in(task.source.parent, task))}


def of_windows(windows: list[np.ndarray]) -> Fingerprint:
    return {f"window {number}": digest([rows]) for number, rows in enumerate(windows)}


def within_target(rows: np.ndarray, target_bytes: int) -> np.ndarray:
    """Passes on a chunk that fits the target, or has no gap in which it could have been cut."""
    import strax
    from make_strax import GAP_NS

    if rows.nbytes > target_bytes:
        gaps = rows["time"][1:] - np.maximum.accumulate(strax.endtime(rows))[:-1]
        if (gaps > GAP_NS).any():
            raise ValueError(f"a chunk of {rows.nbytes} bytes is over the target and could be cut")
    return rows


def inspect(task: Task, check_sizes: bool) -> Fingerprint:
    chunks, store, target = chunks_in(task.out, task), task.out / task.source.name, task.target_mb * 10**6
    if not check_sizes:
        return {"rows": digest(chunks)}
    written = metadata_of(store)
    fewest = math.ceil(sum(chunk["nbytes"] for chunk in task.metadata["chunks"]) / target)
    if len(written["chunks"]) > math.ceil(1.25 * fewest):
        raise ValueError(f"{len(written['chunks'])} chunks where about {fewest} would do")
    if written["compressor"] != task.metadata["compressor"]:
        raise ValueError(f"the compressor became {written['compressor']}")
    if (growth := bytes_in(store) / bytes_in(task.source)) > 1.03:
        raise ValueError(f"the store grew by {growth - 1:.1%} on disk")
    return {"rows": digest(within_target(rows, target) for rows in chunks)}


def stream(task: Task, chunk: dict[str, Any], recompress: bool = False, stop: float = math.inf) -> None:
    """Decodes a chunk's file as far as byte `stop`, through one small buffer."""
    import lz4.frame
    import zstandard

    is_zstd, buffer = task.metadata["compressor"] == "zstd", memoryview(bytearray(BUFFER_BYTES))
    compress = zstandard.ZstdCompressor(level=3).compressobj().compress if is_zstd else lz4.frame.compress
    with (zstandard if is_zstd else lz4.frame).open(task.source / chunk["filename"], "rb") as file:
        while stop > 0 and (count := file.readinto(buffer)):
            stop -= count
            if recompress:
                compress(buffer[:count])


def codec_seconds(task: Task, recompress: bool) -> float:
    return on_cores(partial(stream, task, recompress=recompress), task.metadata["chunks"])


def window_seconds(task: Task) -> float:
    """On one core, since the windows are asked for in turn and a frame cannot be decoded in parallel."""
    import strax

    stops = []
    for window in task.windows:
        rows = strax.dry_load_files(str(task.source), window.chunk, disable=True)
        stops.append((task.metadata["chunks"][window.chunk], np.searchsorted(rows["time"], window.end) * rows.itemsize))
    return on_cores(lambda item: stream(task, item[0], stop=item[1]), stops, cores=1)


def strax_peers(run: Any, *ways: int, fast: tuple[int, ...]) -> list[Contestant]:
    names = {0: "dry_load_files", 1: "serial"}
    return [
        Contestant("strax", partial(run, threads=n), names.get(n, f"{n} threads"), "strax", slow=n not in fast)
        for n in ways
    ]


def rechunking(name: str, workload: str, target: str, goal: float, codec: str) -> Case:
    return Case(
        name,
        workload,
        Goal(goal, peak_mb=400),
        task=partial(task_of, target=target),
        ours=hyperslab_rechunk,
        peers=strax_peers(strax_rechunk, 1, THREADS, fast=(THREADS,)),
        limit=Limit(codec, partial(codec_seconds, recompress=True)),
        reference=source_rows,
        inspect=inspect,
        environment="strax",
    )


CASES = [
    rechunking("split", "strax-zstd-large", "medium", 2, "zstd level 3"),
    rechunking("merge", "strax-zstd-small", "large", 6, "zstd level 3"),
    rechunking("split-lz4", "strax-lz4-large", "medium", 2, "lz4"),
    Case(
        "load",
        "strax-zstd-large",
        Goal(3),
        task=task_of,
        ours=hyperslab_load,
        peers=strax_peers(strax_load, 0, 1, THREADS, fast=(0, 1, THREADS)),
        limit=Limit("zstd", partial(codec_seconds, recompress=False)),
        reference=source_rows,
        fingerprint=lambda rows: {"rows": digest([rows])},
        environment="strax",
    ),
    Case(
        "window",
        "strax-zstd-large",
        Goal(2.5),
        task=task_of,
        ours=hyperslab_windows,
        peers=strax_peers(strax_windows, 0, 1, THREADS, fast=(0, 1)),
        limit=Limit("zstd on one core, to each range's end", window_seconds),
        reference=lambda task: of_windows(strax_windows(task, threads=1)),
        fingerprint=of_windows,
        environment="strax",
    ),
]
