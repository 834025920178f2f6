"""Reductions on a cluster: a task for each block of the array, and a tree that combines their running totals."""

import itertools
import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._node import Node
from .._packed import Packed, Subtotal
from ..reductions import _Wanted
from .tasks import Graph, check_client, task_size, unique_name

# How many partial results one task combines.
_FAN_IN = 16


@dataclass(eq=False, repr=False)
class Job:
    """The arguments of one pass. A graph holds them once, and each worker gets them once."""

    array: Node[_native.Array]
    wanted: list[_Wanted]
    region_dark_gain: list[Packed | None]
    raw: bool

    def native(self) -> _native.SharedReductions:
        simd = os.environ.get("HYPERSLAB_SIMD") or None
        return _native.SharedReductions(self.array._handle, self.wanted, self.region_dark_gain, self.raw, simd)

    def run(self, client: Any) -> list[NDArray[Any]]:
        check_client(client)
        native = self.native()
        # Wrong arguments fail here, before there is any task.
        native.combine([])
        return native.finish(client.get(*self.graph()) if all(self.array._handle.shape or ()) else [])

    def graph(self) -> tuple[Graph, Any]:
        """The tasks, and the key of the last."""
        handle = self.array._handle
        lengths = handle.blocks(task_size(math.prod(handle.shape or ()) * handle.dtype().itemsize))
        edges = [np.cumsum([0, *along]) for along in lengths]
        job, name = unique_name("job"), unique_name("reduce")
        keys = [(name, number) for number in range(math.prod(map(len, lengths)))]
        graph: Graph = {job: _Blocks(self, edges), **{key: (_compute, job, key[1]) for key in keys}}
        while len(keys) > 1:
            name, groups = unique_name("combine"), [keys[n : n + _FAN_IN] for n in range(0, len(keys), _FAN_IN)]
            keys = [(name, number) for number in range(len(groups))]
            graph |= {key: (_combine, job, *group) for key, group in zip(keys, groups, strict=True)}
        return graph, keys[0]


class _Blocks:
    def __init__(self, job: Job, edges: list[NDArray[Any]]) -> None:
        self.job, self._edges = job, edges

    def bounds(self, number: int) -> list[tuple[int, int]]:
        place = np.unravel_index(number, [len(along) - 1 for along in self._edges])
        return [(int(along[n]), int(along[n + 1])) for along, n in zip(self._edges, place, strict=True)]


def _compute(blocks: _Blocks, number: int) -> list[Subtotal]:
    return blocks.job.native().compute(blocks.bounds(number))


def _combine(blocks: _Blocks, *parts: list[Subtotal]) -> list[Subtotal]:
    return blocks.job.native().combine(list(itertools.chain(*parts)))
