"""Sizes, lengths and times as users give them."""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import SupportsIndex

import numpy as np

from . import _native
from ._errors import ArgumentError

Size = int | float | str
Lengths = Mapping[str, SupportsIndex | None] | Iterable[SupportsIndex | None] | SupportsIndex | str
Time = SupportsIndex | float | np.datetime64

_INT64 = np.iinfo(np.int64)


def to_bytes(size: Size | None) -> int | None:
    """A number of bytes, from a number or from text such as "20MB"."""
    return None if size is None else _native.parse_size(str(size))


def to_nanoseconds(time: Time, name: str) -> int:
    """Refuses a float that is too large to hold every nanosecond, since it may have been rounded already."""
    if isinstance(time, np.datetime64) and not np.isnat(time):
        # NumPy wraps a date around that nanoseconds cannot hold.
        micros = int(time.astype("datetime64[us]").astype(np.int64))
        fits = abs(micros) < _INT64.max // 1000
        time = int(time.astype("datetime64[ns]").astype(np.int64)) if fits else micros * 1000
    if isinstance(time, float) and math.isinf(time):
        return _INT64.max if time > 0 else _INT64.min
    if isinstance(time, float) and time.is_integer() and abs(time) < 2**53:
        return int(time)
    if not isinstance(time, SupportsIndex):
        raise ArgumentError(f"{name} must be an integer of nanoseconds, not {time!r}: a float cannot hold each of them")
    return min(max(operator.index(time), _INT64.min), _INT64.max)


def to_lengths(lengths: Lengths | None, name: str) -> str | list[int] | list[tuple[str, int]] | None:
    """Chunk lengths as text, by axis or by dimension name. None, like -1, is the whole axis."""

    def length(value: SupportsIndex | None) -> int:
        return -1 if value is None else min(operator.index(value), _INT64.max)

    try:
        if lengths is None or isinstance(lengths, str):
            return lengths
        if isinstance(lengths, Mapping):
            return [(str(dim), length(value)) for dim, value in lengths.items()] or None
        return [length(value) for value in lengths] if isinstance(lengths, Iterable) else [length(lengths)]
    except TypeError:
        raise ArgumentError(f"{name} takes integers, by dimension name or by axis, not {lengths!r}") from None
