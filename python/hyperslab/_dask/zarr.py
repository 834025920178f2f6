"""Writing Zarr on a cluster. The client claims the destination and commits it, and tasks write the blocks."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from .. import _native
from .._array import Array
from .._group import Group
from .._options import StorageOptions, native_options
from .._reports import ZarrReport
from .._settings import configure
from .tasks import Graph, task_size, unique_name

# Where the blocks go, and whether the job is resumed.
Ticket = tuple[Path | tuple[str, bool], bool]


class Job:
    """The arguments from which every process makes the same plan."""

    def __init__(
        self, source: Array | Group, destination: str, keywords: dict[str, Any], storage_options: StorageOptions | None
    ) -> None:
        # The plan depends on the memory, of which a worker may have another default.
        keywords = keywords | {"max_memory": keywords["max_memory"] or configure()["max_memory"]}
        self._arguments = source, destination, keywords, storage_options

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, self._arguments

    @cached_property
    def plan(self) -> _native.ZarrPlan:
        source, destination, keywords, storage_options = self._arguments
        return _native.ZarrPlan(source._handle, destination, keywords, native_options(storage_options))

    def run(self, client: Any) -> ZarrReport:
        source = self._arguments[0]
        for _, member in source._handle.walk() if isinstance(source, Group) else ():
            if isinstance(member, _native.Array):
                member.open_references()
        claim = self.plan.begin()
        try:
            for number, blocks in enumerate(claim.stages()):
                client.get(*self.graph(claim.ticket(), blocks))
                claim.end_stage(number)
            return claim.finish()
        finally:
            claim.release()

    def graph(self, ticket: Ticket, blocks: Sequence[int]) -> tuple[Graph, list[Any]]:
        """The tasks that write these blocks, and their keys."""
        report = self.plan.report()
        written = sum(array.nbytes * (1 + array.spills) for array in report.arrays.values())
        count = max(task_size(written) * report.blocks // max(written, 1), 1)
        job, name = unique_name("job"), unique_name("rechunk")
        shares = (_compact(blocks[n : n + count]) for n in range(0, len(blocks), count))
        tasks = {(name, number): (_write, job, share) for number, share in enumerate(shares)}
        return {job: _Claimed(self, ticket), **tasks}, list(tasks)


class _Claimed:
    def __init__(self, job: Job, ticket: Ticket) -> None:
        self.job, self.ticket = job, ticket


def _compact(ascending: Sequence[int]) -> Sequence[int]:
    whole = range(ascending[0], ascending[-1] + 1)
    return whole if len(whole) == len(ascending) else ascending


def _write(claimed: _Claimed, blocks: Sequence[int]) -> None:
    claimed.job.plan.write(claimed.ticket, blocks)
