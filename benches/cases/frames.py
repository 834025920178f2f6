"""Reducing a 4D-STEM scan that lies in one file, in 64 files with odd gaps, or in one MIB file for each frame."""

from __future__ import annotations

import ctypes
import math
import os
import resource
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from environments import ROOT
from limits import CORES, on_cores
from make_frames import MIB_HEADER_BYTES
from model import Case, Contestant, Goal, Job, Limit

SIG = (256, 256)
PIXELS = math.prod(SIG)
FRAME_BYTES = 2 * PIXELS
GAPS = {"scan": (0, 0), "group": (13, 3), "mib": (MIB_HEADER_BYTES, 0)}  # before and after each frame
PIECE_BYTES = 32 << 20


@dataclass(frozen=True)
class Task:
    job: Job
    reduction: str  # sum, masks or com
    masks: np.ndarray  # for com: ones, rows and columns
    roi: np.ndarray | None

    @property
    def nav(self) -> tuple[int, int]:
        return self.job.inputs.nav

    def files(self) -> list[str]:
        """In scan order: their numbers are not padded, so shorter names come first."""
        names = sorted((len(name), name) for name in os.listdir(self.job.folder) if not name.endswith(".hdr"))
        return [os.path.join(self.job.folder, name) for _, name in names]


def task_of(job: Job, reduction: str, roi_share: float) -> Task:
    random = job.random()
    masks = random.random_sample((8, *SIG)) if reduction == "masks" else np.stack([np.ones(SIG), *np.indices(SIG)])
    roi = random.random_sample(job.inputs.nav) < roi_share if roi_share else None
    return Task(job, reduction, masks.astype("f4"), roi)


def ours(task: Task) -> Any:
    import hyperslab

    folder, workload = task.job.folder, task.job.workload
    if workload == "mib":
        scan = hyperslab.open(folder / "scan.hdr")
    else:
        header, footer = GAPS[workload]
        source = str(folder / ("scan.raw" if workload == "scan" else "frame_*.raw"))
        layout = {"dtype": "<u2", "sig_shape": SIG, "nav_shape": task.nav}
        scan = hyperslab.open_raw(source, **layout, frame_header=header, frame_footer=footer)
    if task.reduction == "sum":
        return scan.sum(axis=(0, 1), where=task.roi)
    return scan.apply_masks(task.masks) if task.reduction == "masks" else scan.center_of_mass()


def numpy_blocks(task: Task, frames: int) -> Iterator[np.ndarray]:
    """Blocks of flat frames out of memory maps. Files of one frame are read, which is quicker than mapping them."""
    header, footer = GAPS[task.job.workload]
    for path in task.files():
        if task.job.workload == "mib":
            with open(path, "rb", buffering=0) as file:
                yield np.frombuffer(file.read(), ">u2", offset=header)[None]
            continue
        record = [("header", "u1", header), ("pixels", "<u2", PIXELS), ("footer", "u1", footer)]
        stack = np.asarray(np.memmap(path, record, "r"))["pixels"]
        if task.roi is None:
            yield from (stack[start : start + frames] for start in range(0, len(stack), frames))
        else:
            yield from (stack[at : at + 1] for at in np.flatnonzero(task.roi))


def numpy_reduce(task: Task, frames: int, exact: bool = False) -> np.ndarray:
    """Peers may add in 32 bits, which holds these counts. The reference uses 64."""
    blocks = numpy_blocks(task, frames)
    if task.reduction == "sum":
        total = np.zeros(PIXELS, "u8" if exact else "u4")
        for block in blocks:
            total += block[0] if len(block) == 1 else block.sum(axis=0, dtype=total.dtype)
        return total.reshape(SIG)
    weights = task.masks.reshape(-1, PIXELS).astype("f8" if exact else "f4").T
    sums = np.concatenate([block.astype(weights.dtype) @ weights for block in blocks]).reshape(*task.nav, -1)
    return sums if task.reduction == "masks" else sums[..., 1:] / sums[..., :1]


@cache
def libertem_context(executor: str) -> Any:
    from libertem.api import Context

    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # it keeps all the files of a partition open
    if most != resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return Context.make_with(executor, **({} if executor == "inline" else {"cpus": CORES}))


def libertem_reduce(task: Task, executor: str, backend: str) -> Any:
    from libertem.io.dataset.base import IOBackend
    from libertem.udf.com import CoMUDF
    from libertem.udf.masks import ApplyMasksUDF
    from libertem.udf.sum import SumUDF

    context, folder, masks = libertem_context(executor), task.job.folder, task.masks
    reader = IOBackend.get_cls_by_id(backend)()
    if task.job.workload == "mib":
        scan = context.load("mib", path=str(folder / "scan.hdr"), io_backend=reader)
    else:
        layout = {"dtype": "<u2", "sig_shape": SIG, "nav_shape": task.nav}
        scan = context.load("raw", path=str(folder / "scan.raw"), **layout, io_backend=reader)
    if task.reduction == "com":
        return context.run_udf(scan, CoMUDF.with_params())["raw_com"].data
    dense = {"mask_count": len(masks), "mask_dtype": masks.dtype, "use_sparse": False, "use_torch": False}
    udf = SumUDF() if task.reduction == "sum" else ApplyMasksUDF(lambda: masks, **dense)
    return context.run_udf(scan, udf, roi=task.roi)["intensity"].data


def memory_seconds(task: Task, ways: tuple[str, ...]) -> float:
    """What the fastest of these loops in add_up.c takes for the bytes that the task needs."""
    built = task.job.out.with_suffix(".so")
    flags = ["-O3", "-march=native", "-shared", "-fPIC"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, ROOT / "benches/add_up.c", "-o", built], check=True)
    library, pieces = ctypes.CDLL(str(built)), []
    for path in task.files():
        size = Path(path).stat().st_size
        spans = [(start, min(PIECE_BYTES, size - start)) for start in range(0, size, PIECE_BYTES)]
        if task.roi is not None:
            spans = [(int(at) * FRAME_BYTES, FRAME_BYTES) for at in np.flatnonzero(task.roi)]
        pieces += [(os.fsencode(path), *span) for span in spans]

    def add(loop: Callable[..., int], piece: tuple[bytes, int, int]) -> None:
        if loop(*piece) < 0:
            raise OSError(f"cannot read {piece}")

    loops = [getattr(library, f"add_with_{way}") for way in ways]
    for loop in loops:
        loop.argtypes, loop.restype = [ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64], ctypes.c_int64
    return min(on_cores(partial(add, loop), pieces) for loop in loops)


def numpy_peers(*block_frames: int) -> list[Contestant]:
    return [Contestant("NumPy", partial(numpy_reduce, frames=n), f"{n} frames at a time") for n in block_frames]


def libertem_peers(*fast: str) -> list[Contestant]:
    """Each executor with each back end. Those not named as fast are marked slow."""
    return [
        Contestant(
            "LiberTEM",
            partial(libertem_reduce, executor=executor, backend=backend),
            f"{executor}, {backend}",
            environment="frames",
            slow=f"{executor}, {backend}" not in fast,
        )
        for executor in ("inline", "threads", "dask", "pipelined")
        for backend in ("mmap", "buffered", "direct")
    ]


def case(name: str, workload: str, goal: float, reduction: str, peers: list[Contestant], roi_share: float = 0) -> Case:
    ways = ("pread",) if name == "sum" else ("pread", "mmap")
    return Case(
        name,
        workload,
        Goal(goal),
        task=partial(task_of, reduction=reduction, roi_share=roi_share),
        ours=ours,
        peers=peers,
        limit=Limit(f"a C loop with {' or '.join(ways)}", partial(memory_seconds, ways=ways)),
        reference=lambda task: {reduction: numpy_reduce(task, frames=16, exact=True)},
        fingerprint=lambda result: {reduction: result},
        tolerance=0 if reduction == "sum" else 1e-5,
    )


CASES = [
    case("sum", "scan", 2, "sum", numpy_peers(1, 16, 256) + libertem_peers()),
    case("odd-header", "group", 2, "sum", numpy_peers(1, 16, 256)),  # LiberTEM cannot read such gaps
    case("masks", "scan", 3, "masks", numpy_peers(16, 64, 256) + libertem_peers("pipelined, mmap")),
    case("com", "scan", 4, "com", numpy_peers(16, 64, 256) + libertem_peers("pipelined, mmap")),
    case("roi", "scan", 2, "sum", numpy_peers(1) + libertem_peers(), roi_share=0.05),
    case("many-files", "mib", 4, "sum", numpy_peers(1) + libertem_peers()),
]
