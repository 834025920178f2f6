"""The measurements, their verdicts, and their Markdown and JSON forms."""

from __future__ import annotations

import json
import platform
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from limits import CORES
from model import Goal
from workloads import Inputs


@dataclass
class Entry:
    """The runs of one contestant at one setting."""

    name: str
    label: str
    runs: list[dict[str, float]] = field(default_factory=list)
    error: str = ""
    difference: str = ""

    @property
    def fault(self) -> str:
        return f"wrong result: {self.difference}" if self.difference else self.error and f"failed: {self.error}"

    @property
    def counts(self) -> bool:
        return bool(self.runs) and not self.fault

    def median(self, figure: str) -> float:
        return statistics.median(run[figure] for run in self.runs)

    @property
    def seconds(self) -> float:
        return self.median("seconds")

    @property
    def peak_mb(self) -> float:
        return max(run["peak_mb"] for run in self.runs)


@dataclass
class Outcome:
    case: str
    goal: Goal
    limit: str
    limit_seconds: float | None = None
    input_bytes: int = 0
    entries: list[Entry] = field(default_factory=list)  # hyperslab first
    error: str = ""

    @property
    def ours(self) -> Entry | None:
        return next((entry for entry in self.entries[:1] if entry.counts), None)

    @property
    def fastest_peer(self) -> Entry | None:
        """Only settings with the most runs compete, so one lucky run cannot beat a median."""
        peers = [entry for entry in self.entries[1:] if entry.counts]
        return min(peers, key=lambda entry: (-len(entry.runs), entry.seconds), default=None)

    @property
    def ratio(self) -> float | None:
        return self.fastest_peer.seconds / self.ours.seconds if self.ours and self.fastest_peer else None

    @property
    def faults(self) -> list[str]:
        """What makes the run fail. A peer that cannot do the work does not; one with another result does."""
        entries = [entry for at, entry in enumerate(self.entries) if entry.difference or (at == 0 and entry.error)]
        return [*filter(None, [self.error]), *(f"{entry.label}: {entry.fault}" for entry in entries)]

    @property
    def verdict(self) -> str:
        goal, ours = self.goal, self.ours
        if not ours or self.faults:
            return "FAILED"
        misses = {
            "time": self.ratio is not None and self.ratio < goal.ratio,
            "memory": goal.peak_mb and ours.peak_mb > goal.peak_mb,
            "bytes": goal.fetched_share and ours.median("bytes") > goal.fetched_share * self.input_bytes,
        }
        if missed := [name for name, miss in misses.items() if miss]:
            return f"missed: {', '.join(missed)}"
        return "met" if self.ratio else "equal"


def machine() -> str:
    info = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.+)", info.read_text()) if info.exists() else []
    return f"{models[0] if models else platform.machine()}, {CORES} cores, {platform.system()}"


def seconds(value: float) -> str:
    return f"{value:.{3 if value < 1 else 2 if value < 10 else 1}f} s"


def memory(entry: Entry) -> str:
    return f"{entry.peak_mb:,.0f} MB" if entry.peak_mb else ""


def one_line(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")[:300]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    body = list(rows)
    lines = [header, ["---"] * len(header), *body] if body else []
    return "\n".join(f"| {' | '.join(map(one_line, line))} |" for line in lines)


def summary_row(outcome: Outcome) -> list[str]:
    ours, peer, goal = outcome.ours, outcome.fastest_peer, outcome.goal
    wanted = f"{goal.ratio:g}x" + (f", in {goal.peak_mb:g} MB" if goal.peak_mb else "")
    wanted += f", fetching {goal.fetched_share:.0%}" if goal.fetched_share else ""
    return [
        f"`{outcome.case}`",
        *([seconds(ours.seconds), memory(ours)] if ours else ["", ""]),
        *([f"{peer.name} {seconds(peer.seconds)}", memory(peer)] if peer else ["", ""]),
        f"{outcome.ratio:.2f}x" if outcome.ratio else "",
        wanted,
        outcome.verdict,
        f"{seconds(outcome.limit_seconds)}, {outcome.limit}" if outcome.limit_seconds else "",
    ]


def traffic_row(outcome: Outcome, entry: Entry) -> list[str]:
    fetched = entry.median("bytes")
    amount = f"{fetched / 1e6:,.1f} MB ({fetched / outcome.input_bytes:.0%})"
    return [f"`{outcome.case}`", entry.label, f"{entry.median('requests'):.0f}", amount, f"{entry.median('chain'):.0f}"]


def peer_row(outcome: Outcome, entry: Entry) -> list[str]:
    figures = [seconds(entry.seconds), memory(entry)] if entry.counts else [entry.fault, ""]
    return [f"`{outcome.case}`", entry.label, *figures, str(len(entry.runs))]


def best_settings(outcome: Outcome) -> list[Entry]:
    """Each peer at its fastest setting, then every setting that has a fault."""
    best: dict[str, Entry] = {}
    for entry in sorted((e for e in outcome.entries[1:] if e.counts), key=lambda e: (-len(e.runs), e.seconds)):
        best.setdefault(entry.name, entry)
    return [*best.values(), *(entry for entry in outcome.entries[1:] if entry.fault)]


def markdown(outcomes: Sequence[Outcome], inputs: Inputs) -> str:
    summary = ["case", "hyperslab", "peak memory", "fastest peer", "its memory", "ratio", "goal", "verdict", "limit"]
    traffic = [
        traffic_row(outcome, entry)
        for outcome in outcomes
        for entry in (outcome.ours, outcome.fastest_peer)
        if entry and "requests" in entry.runs[0]
    ]
    peers = [peer_row(outcome, entry) for outcome in outcomes for entry in best_settings(outcome)]
    parts = [
        f"{machine()}; seed {inputs.seed}, scale {inputs.scale:g}.",
        table(summary, map(summary_row, outcomes)),
        table(["case", "contestant", "requests", "fetched", "round trips in a row"], traffic),
        table(["case", "peer, at its best setting", "time", "peak memory", "runs"], peers),
        "\n".join(f"- `{outcome.case}`: {one_line(fault)}" for outcome in outcomes for fault in outcome.faults),
    ]
    return "\n\n".join(filter(None, parts))


def as_json(outcomes: Sequence[Outcome], inputs: Inputs) -> str:
    cases = [asdict(outcome) | {"ratio": outcome.ratio, "verdict": outcome.verdict} for outcome in outcomes]
    return json.dumps({"machine": machine(), "seed": inputs.seed, "scale": inputs.scale, "cases": cases}, indent=1)
