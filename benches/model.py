"""What a benchmark case is made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from fingerprints import Fingerprint
from slow_store import Store
from workloads import Inputs

OURS = "hyperslab"


@dataclass(frozen=True)
class Job:
    """Where one run finds its input and puts its output."""

    inputs: Inputs
    workload: str
    out: Path
    store: Store | None  # serves inputs.root, in the remote cases

    @property
    def folder(self) -> Path:
        return self.inputs.folder / self.workload

    def random(self) -> np.random.RandomState:
        """The legacy generator, because its stream is the same in every environment's NumPy."""
        return np.random.RandomState(self.inputs.seed)


@dataclass(frozen=True)
class Contestant:
    """One program at one setting. `run` is called on a tiny task, which pays for imports and start-up, then timed."""

    name: str
    run: Callable[[Any], Any]
    setting: str = ""
    environment: str = "main"
    slow: bool = False  # known to be far behind the fastest peer

    @property
    def label(self) -> str:
        return f"{self.name} ({self.setting})" if self.setting else self.name


@dataclass(frozen=True)
class Goal:
    ratio: float
    peak_mb: float | None = None
    fetched_share: float | None = None


@dataclass(frozen=True)
class Limit:
    what: str
    seconds: Callable[[Any], float]


@dataclass(frozen=True)
class Case:
    name: str
    workload: str
    goal: Goal
    task: Callable[[Job], Any]  # makes the argument of all the functions below; not timed
    ours: Callable[[Any], Any]
    peers: Sequence[Contestant]
    limit: Limit
    reference: Callable[[Any], Fingerprint]
    fingerprint: Callable[[Any], Fingerprint] | None = None  # of what a contestant returns
    inspect: Callable[[Any, bool], Fingerprint] | None = None  # of what it writes; if told to, also checks sizes
    tolerance: float = 0.0
    remote: bool = False
    environment: str = "main"  # of limit, reference and inspect

    @property
    def contestants(self) -> list[Contestant]:
        return [Contestant(OURS, self.ours), *self.peers]
