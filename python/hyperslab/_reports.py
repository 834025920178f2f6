"""What `rechunk` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


class StoreChunk(NamedTuple):
    """A chunk of a rechunked strax store. `start` and `end` are nanoseconds, and `filesize` is 0 in a dry run."""

    start: int
    end: int
    n: int
    nbytes: int
    filesize: int
    oversized: bool


@dataclass(frozen=True)
class StoreReport:
    """A strax store that was written, or would be. `note` tells of stretches that stayed whole for want of a gap."""

    source: str
    dest: Path
    compressor: str
    chunks: list[StoreChunk] = field(repr=False)
    note: str | None
