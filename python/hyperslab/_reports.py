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


class ZarrArray(NamedTuple):
    """An array of a Zarr store, and how it is written.

    `block` is the part that is in memory at once, `reads` how often the source is read, and `spills` whether it goes
    through a temporary copy.
    """

    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    shards: tuple[int, ...] | None
    nbytes: int
    block: tuple[int, ...]
    reads: float
    spills: bool


@dataclass(frozen=True)
class ZarrReport:
    """A Zarr store that was written, or would be. An interrupted run had written `resumed_blocks` of its `blocks`."""

    dest: str
    zarr_format: int
    compressor: str
    arrays: dict[str, ZarrArray]
    blocks: int
    resumed_blocks: int
    notes: list[str]
