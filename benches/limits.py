"""Times bare codec and memory work on all cores: what no reader can beat on this machine."""

from __future__ import annotations

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
ENOUGH_SECONDS = 1.0
RECLAIMED = 384 << 20


def thread_for_each_core() -> ThreadPoolExecutor:
    """Left to the system, new threads may share a core for milliseconds, which would make a limit look closer."""
    if not hasattr(os, "sched_getaffinity"):
        return ThreadPoolExecutor(CORES)
    free = list(os.sched_getaffinity(0))
    return ThreadPoolExecutor(CORES, initializer=lambda: os.sched_setaffinity(0, [free.pop()]))


def reclaim_memory() -> None:
    """Has each core use and free some memory.

    A virtual machine gives free pages back to its host, and their next use is then many times as slow. Without this, a
    run would pay for that or not by what ran before it, and on which core.
    """
    with thread_for_each_core() as pool:
        list(pool.map(lambda _: np.ones(RECLAIMED // CORES, "u1").nbytes, range(CORES)))


def on_cores(work: Callable[[Any], object], items: Sequence[Any], cores: int = CORES) -> float:
    """Seconds to do the work for every item, if it were shared evenly. Short work gets the best of three tries."""
    tries: list[float] = []
    while len(tries) < 3 and sum(tries) < ENOUGH_SECONDS:
        tries.append(_mean_busy_time(work, items, cores))
    return min(tries)


def _mean_busy_time(work: Callable[[Any], object], items: Sequence[Any], cores: int) -> float:
    """Processor time, so that other programs on the machine cannot make the limit look closer than it is."""
    context = multiprocessing.get_context("fork")  # not threads: a binding may hold the GIL
    ready, busy = context.Barrier(cores), context.Array("d", cores)

    def share(core: int) -> None:
        ready.wait()
        start = time.process_time()
        for item in items[core::cores]:
            work(item)
        busy[core] = time.process_time() - start

    processes = [context.Process(target=share, args=(core,)) for core in range(cores)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        raise RuntimeError("a process that measures the limit failed")
    return statistics.fmean(busy[:])
