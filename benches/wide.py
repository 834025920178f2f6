"""Times the rows of the wide table beside their peers, checks that results are equal, and prints it, worst first.

Started by `run.py --wide`. Each row has a process of its own. A first, untimed run of each contestant pays for imports
and gives the results to compare. Then they take turns, each opening the input anew, and the median counts.
"""

from __future__ import annotations

import argparse
import fnmatch
import gc
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from environments import Environments, note
from limits import reclaim_memory
from report import machine, table
from rows import Input, Row, Work, all_rows

ENOUGH_SECONDS = 1.2  # short rows take more turns, until they have run this long
MOST_TURNS = 25
FAR_BEHIND = 3  # a peer that is this many times slower than the best one gets one turn
GOAL, NEAR_FLOOR = 2, 1.15
CLOSE = 2.3  # below this ratio, noise could decide the verdict, so the row gets three processes

Figures = dict[str, Any]


def folder_of(source: Input, root: Path, seed: int, scale: float) -> Path:
    """Makes the input unless it is there. It gets its name only when it is complete."""
    folder = root / f"wide-seed{seed}-scale{scale:g}" / source.name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(dir=folder.parent))
        source.write(staging, scale, np.random.default_rng(seed))
        staging.rename(folder)
    return folder


def settle() -> None:
    """Waits for threads that spin after their work, as those of BLAS do: they would slow the next run."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.012)  # other threads' time is counted only at each tick of the clock
        if time.process_time() - before < 0.002:
            return


def timed(row: Row, work: Work, folder: Path) -> float:
    if row.before:
        row.before(folder)
    gc.collect()
    reclaim_memory()
    settle()
    start = time.perf_counter()
    result = work(folder)
    seconds = time.perf_counter() - start
    del result
    return seconds


def race(row: Row, folder: Path, repeat: int, only_ours: bool) -> Figures:
    peers = {} if only_ours else dict(row.peers)
    result = row.ours(folder)
    figures: Figures = {}
    with suppress(OSError):
        figures["peak_mb"] = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3
    for peer in peers.values():
        row.check(result, peer(folder))
    del result
    ours: list[float] = []
    theirs: dict[str, list[float]] = {name: [] for name in peers}
    start = time.perf_counter()
    while len(ours) < repeat or (len(ours) < MOST_TURNS and time.perf_counter() - start < ENOUGH_SECONDS):
        ours.append(timed(row, row.ours, folder))
        for name, peer in peers.items():
            theirs[name].append(timed(row, peer, folder))
        best = min(map(min, theirs.values()), default=0)
        peers = {name: peer for name, peer in peers.items() if min(theirs[name]) < FAR_BEHIND * best}
    figures["ours"] = statistics.median(ours)
    if peers:
        figures["peer"], figures["peer_name"] = min((statistics.median(theirs[name]), name) for name in peers)
    if row.floor and not only_ours:
        figures["floor"] = row.floor.seconds(folder)
    return figures


def ratio(figures: Figures) -> float:
    return float(figures.get("peer", 0) / figures["ours"])


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.{2 if seconds < 0.01 else 1}f} ms"


def cells(row: Row, figures: Figures) -> list[str]:
    """With peers, a row below the goal shows its floor. Without, the process's peak memory is ours alone."""
    start = [f"`{row.name}`", row.work, row.through, duration(figures["ours"])]
    if "peer" not in figures:
        return [*start, f"{figures.get('peak_mb', 0):.0f} MB"]
    floor = ""
    if ratio(figures) < GOAL:
        floor = "**no limit shown**"
        if row.floor:
            above = figures["ours"] / figures["floor"]
            mark = "" if above <= NEAR_FLOOR else "**"
            floor = f"{duration(figures['floor'])}, {row.floor.what} ({mark}{above - 1:+.0%}{mark})"
    return [*start, f"{figures['peer_name']} {duration(figures['peer'])}", f"{ratio(figures):.2f}x", floor]


def run(options: argparse.Namespace, environments: Environments, variables: dict[str, str]) -> int:
    rows, patterns = all_rows(), options.cases or ["*"]
    if unknown := [pattern for pattern in patterns if not fnmatch.filter(rows, pattern)]:
        note(f"no row {', '.join(unknown)}; there are {', '.join(rows)}")
        return 2
    chosen = [name for name in rows if any(fnmatch.fnmatch(name, pattern) for pattern in patterns)]
    request = {key: getattr(options, key) for key in ("seed", "scale", "repeat", "only_ours")}
    measured: dict[str, Figures] = {}
    for name in chosen:
        python = environments.python(rows[name].environment)
        command = [python, __file__, json.dumps(request | {"row": name, "data": str(options.data)})]
        runs: list[Figures] = []
        while not runs or (len(runs) < 3 and 0 < ratio(runs[0]) < CLOSE):
            done = subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True, check=False)
            if done.returncode:
                note(f"{name}: FAILED")
                break
            runs.append(json.loads(done.stdout.splitlines()[-1]))
        else:
            measured[name] = {key: statistics.median_low(run[key] for run in runs) for key in runs[0]}
    header = ["row", "work", "through", "hyperslab"]
    header += ["peak memory"] if options.only_ours else ["fastest peer", "ratio", "limit (hyperslab above it)"]
    worst_first = sorted(measured, key=lambda name: ratio(measured[name]))
    print(f"{machine()}; seed {options.seed}, scale {options.scale:g}.\n")
    print(table(header, (cells(rows[name], measured[name]) for name in worst_first)))
    if options.json:
        options.json.write_text(json.dumps(measured, indent=1))
    return int(len(measured) < len(chosen))


def main() -> None:
    request = json.loads(sys.argv[1])
    row = all_rows()[request["row"]]
    folder = folder_of(row.input, Path(request["data"]), request["seed"], request["scale"])
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # the peak so far may be that of writing the input
    print(json.dumps(race(row, folder, request["repeat"], request["only_ours"])), flush=True)
    os._exit(0)  # some peers' executors never let the interpreter end


if __name__ == "__main__":
    main()
