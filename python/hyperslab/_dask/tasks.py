"""What all jobs on a cluster share: the size of a task, the names of tasks, and running a graph."""

from typing import Any

import dask

from .._errors import ArgumentError
from .._opening import new_token
from .._quantities import to_bytes

Graph = dict[Any, Any]

# A job has this many tasks, as far as their sizes stay within these limits.
_USUAL_TASKS = 256
_SMALLEST_TASK, _LARGEST_TASK = 64 << 20, 1 << 30


def task_size(total: int) -> int:
    """The bytes that one task reads. The cluster has no say, so that no result depends on it."""
    chosen = to_bytes(dask.config.get("hyperslab.task-size", None))
    return chosen or min(max(total // _USUAL_TASKS, _SMALLEST_TASK), _LARGEST_TASK)


def unique_name(step: str) -> str:
    return f"hyperslab-{step}-{new_token()}"


def check_client(client: Any) -> None:
    if not all(hasattr(client, name) for name in ("get", "submit", "nthreads")):
        raise ArgumentError(f"client must be a distributed.Client, not {type(client).__name__}")
    if client.asynchronous:
        raise ArgumentError("client must not be asynchronous")
