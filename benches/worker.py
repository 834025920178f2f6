"""Does one step of one case in a fresh process: a timed run, the check of its output, the reference or the limit.

Its argument is a folder that holds request.json. It answers there with reply.json and fingerprint.npz.
"""

from __future__ import annotations

import json
import os
import re
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from cases import CASES
from fingerprints import Fingerprint
from model import Case, Contestant, Job
from slow_store import Store
from workloads import Inputs


def peak_bytes(process: Path = Path("/proc/self")) -> int:
    """The peak resident size of a process and its living helpers; 0 without /proc.

    getrusage will not do: its peak survives exec, so it would include the runner's.
    """
    total = 0
    with suppress(OSError):
        total += 1024 * sum(map(int, re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())))
    for children in process.glob("task/*/children"):
        with suppress(OSError):
            total += sum(peak_bytes(Path("/proc", child)) for child in children.read_text().split())
    return total


def timed_run(case: Case, contestant: Contestant, job: Job) -> tuple[dict[str, Any], Fingerprint]:
    contestant.run(case.task(replace(job, inputs=job.inputs.warm_up, out=job.out.with_name("warm-up"))))
    task = case.task(job)
    if job.store:
        job.store.reset()
    start = time.perf_counter()
    result = contestant.run(task)
    reply = {"seconds": time.perf_counter() - start, "peak_mb": peak_bytes() / 1e6}
    if job.store:
        stats = job.store.stats()
        reply |= {name: stats[name] for name in ("requests", "bytes", "chain")}
    return reply, case.fingerprint(result) if case.fingerprint else {}


def answer(request: dict[str, Any], folder: Path) -> tuple[dict[str, Any], Fingerprint]:
    case, step = CASES[request["case"]], request["step"]
    inputs = Inputs(Path(request["data"]), request["seed"], request["scale"])
    job = Job(inputs, case.workload, folder / "out", Store(request["store"]) if request["store"] else None)
    if step == "run":
        return timed_run(case, case.contestants[request["contestant"]], job)
    if step == "limit":
        return {"seconds": case.limit.seconds(case.task(job))}, {}
    if step == "inspect" and case.inspect:
        return {}, case.inspect(case.task(job), request["check_sizes"])
    return {}, case.reference(case.task(job))


def main() -> None:
    folder = Path(sys.argv[1])
    try:
        reply, fingerprint = answer(json.loads((folder / "request.json").read_text()), folder)
        np.savez(folder / "fingerprint.npz", **fingerprint)
    except BaseException as error:  # a Rust panic is not an Exception
        traceback.print_exc()
        reply = {"error": f"{type(error).__name__}: {error}"}
    (folder / "reply.json").write_text(json.dumps(reply))
    sys.stderr.flush()
    os._exit(0)  # some peers' executors never let the interpreter end; the runner stops their processes


if __name__ == "__main__":
    main()
