"""What all sources in a process share."""

from . import _native
from ._frames import whole
from ._quantities import Size, to_bytes


def configure(*, threads: int | None = None, max_memory: Size | None = None) -> dict[str, int]:
    """Sets the threads and the memory budget for sources that are opened from now on, and returns both.

    The defaults are all cores and 1 GiB. The budget covers buffers and caches, not the results that you ask for.
    """
    threads = None if threads is None else whole(threads, "threads", least=1)
    threads, budget = _native.configure(threads, to_bytes(max_memory))
    return {"threads": threads, "max_memory": budget}


def stats() -> dict[str, int]:
    """The requests made, and the bytes fetched and decoded, by this process so far."""
    return dict(_native.stats())
