"""Runs the chosen cases, each step in a process of its own. Started by run.py, with the same options."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent / "tools"))

import numpy as np
import report
import wide
from cases import CASES
from environments import ROOT, Environments, SetupError, note, source_tree
from fingerprints import Fingerprint, difference
from model import OURS, Case, Contestant
from report import Entry, Outcome
from rows import all_rows
from run import parse_options
from slow_store import Store, serve
from workloads import Inputs, bytes_in

CLOSE_ENOUGH = 1.5  # a peer setting this near to the best one is repeated
STEP_SECONDS = 300  # at scale 1
STORE_LIFETIME_SECONDS = 86_400


class StepError(Exception):
    """A worker raised, died or ran out of time."""


@dataclass
class Bench:
    """What all cases of one invocation share."""

    options: argparse.Namespace
    inputs: Inputs
    environments: Environments
    scratch: Path
    variables: dict[str, str]

    @contextmanager
    def folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as name:
            yield Path(name)


@dataclass
class Contest:
    """One case under way."""

    bench: Bench
    case: Case
    store: Store | None

    def step(self, folder: Path, environment: str, **request: Any) -> dict[str, Any]:
        inputs, reply = self.bench.inputs, folder / "reply.json"
        request |= {"case": self.case.name, "store": self.store and self.store.url}
        request |= {"data": str(inputs.root), "seed": inputs.seed, "scale": inputs.scale}
        (folder / "request.json").write_text(json.dumps(request))
        reply.unlink(missing_ok=True)
        command = [self.bench.environments.python(environment), ROOT / "benches/worker.py", folder]
        variables = self.bench.variables | (self.store.environment if self.store else {})
        with (folder / "log").open("wb") as log:
            worker = subprocess.Popen(command, stdout=log, stderr=log, env=variables, cwd=folder, process_group=0)
        try:
            status = worker.wait(STEP_SECONDS * max(inputs.scale, 1))
        except subprocess.TimeoutExpired as error:
            raise StepError(f"no answer in {error.timeout:.0f} s") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()
        answer: dict[str, Any] = json.loads(reply.read_text()) if reply.exists() else {"error": f"exit status {status}"}
        if "error" in answer:
            note((folder / "log").read_text(errors="replace")[-2000:])
            raise StepError(answer["error"])
        return answer

    def reference(self) -> Fingerprint:
        """The right result. It is kept beside the inputs."""
        kept = self.bench.inputs.folder / f"{self.case.name}.reference.npz"
        if not kept.exists():
            with self.bench.folder() as folder:
                self.step(folder, self.case.environment, step="reference")
                Path(shutil.move(folder / "fingerprint.npz", kept.with_suffix(".part"))).replace(kept)
        return load(kept)

    def limit(self) -> float:
        with self.bench.folder() as folder:
            return float(self.step(folder, self.case.environment, step="limit")["seconds"])

    def run(self, contestant: Contestant, entry: Entry, expected: Fingerprint) -> None:
        """Adds one run to the entry. Reading written output back takes long, so only the first run's is checked."""
        case = self.case
        position = [other.label for other in case.contestants].index(contestant.label)
        try:
            with self.bench.folder() as folder:
                measured = self.step(folder, contestant.environment, step="run", contestant=position)
                if case.inspect and not entry.runs:
                    self.step(folder, case.environment, step="inspect", check_sizes=contestant.name == OURS)
                if case.fingerprint or not entry.runs:
                    entry.difference = difference(expected, load(folder / "fingerprint.npz"), case.tolerance)
                entry.runs.append(measured)
        except StepError as error:
            entry.error = str(error)
        note(f"{case.name}: {entry.label}: {entry.fault or format(entry.runs[-1]['seconds'], '.3f') + ' s'}")

    def hold(self, outcome: Outcome) -> None:
        """Tries everyone once, then repeats hyperslab and the close peers in turns, so that drift hits all alike."""
        options, expected = self.bench.options, self.reference()
        peers = [peer for peer in self.case.peers if options.peers == "all" or not peer.slow]
        field = [self.case.contestants[0], *([] if options.only_ours else peers)]
        outcome.entries = [Entry(contestant.name, contestant.label) for contestant in field]
        self.bench.inputs.fill_page_cache(self.case.workload)
        for turn in range(options.repeat):
            best = outcome.fastest_peer
            for contestant, entry in zip(field, outcome.entries, strict=True):
                if entry.fault:
                    continue
                if turn == 0 or entry.name == OURS or (best and entry.seconds <= CLOSE_ENOUGH * best.seconds):
                    self.run(contestant, entry, expected)
        if not options.only_ours:
            outcome.limit_seconds = self.limit()


def load(path: Path) -> Fingerprint:
    with np.load(path) as arrays:
        return dict(arrays)


def run_case(bench: Bench, case: Case) -> Outcome:
    outcome = Outcome(case.name, case.goal, case.limit.what)
    try:
        for inputs in (bench.inputs, bench.inputs.warm_up):
            inputs.generate(case.workload, bench.environments, bench.variables)
        outcome.input_bytes = bytes_in(bench.inputs.folder / case.workload)
        with ExitStack() as stack:
            server = serve(bench.inputs.root, lifetime=STORE_LIFETIME_SECONDS)
            Contest(bench, case, stack.enter_context(server) if case.remote else None).hold(outcome)
    except (SetupError, StepError) as error:
        outcome.error = str(error)
    return outcome


def main() -> int:
    options = parse_options()
    if options.list:
        print("\n".join(all_rows() if options.wide else CASES))
        return 0
    if not options.wide and (unknown := [name for name in options.cases if name not in CASES]):
        note(f"no case {', '.join(unknown)}; there are {', '.join(CASES)}")
        return 2
    environments = Environments(options.work, dict(options.python))
    inputs = Inputs(options.data, options.seed, options.scale)
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=options.work) as name:
        scratch = Path(name)
        try:
            package = source_tree(scratch) if options.source_tree else [environments.install_hyperslab(scratch)]
        except SetupError as error:
            note(str(error))
            return 1
        # The user's own AWS settings must not reach a contestant.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        variables["PYTHONPATH"] = os.pathsep.join(map(str, [*package, ROOT / "tools"]))
        variables["NUMBA_CACHE_DIR"] = str(options.work / "numba")
        if options.wide:
            return wide.run(options, environments, variables)
        bench = Bench(options, inputs, environments, scratch, variables)
        outcomes = [run_case(bench, CASES[name]) for name in options.cases or CASES]
    print(report.markdown(outcomes, inputs))
    if options.json:
        options.json.write_text(report.as_json(outcomes, inputs))
    return int(any(outcome.faults for outcome in outcomes))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so that workers and scratch files go too
    sys.exit(main())
