"""Sizes and times as users give them."""

import math
import operator
from typing import SupportsIndex

import numpy as np

from . import _native
from ._errors import ArgumentError

Size = int | float | str
Time = SupportsIndex | float | np.datetime64

_INT64 = np.iinfo(np.int64)


def to_bytes(size: Size | None) -> int | None:
    """A number of bytes, from a number or from text such as "20MB"."""
    return None if size is None else _native.parse_size(str(size))


def to_nanoseconds(time: Time, name: str) -> int:
    """Refuses a float that is too large to hold every nanosecond, since it may have been rounded already."""
    if isinstance(time, np.datetime64) and not np.isnat(time):
        return int(time.astype("datetime64[ns]").astype(np.int64))
    if isinstance(time, float) and math.isinf(time):
        return _INT64.max if time > 0 else _INT64.min
    if isinstance(time, float) and time.is_integer() and abs(time) < 2**53:
        return int(time)
    if not isinstance(time, SupportsIndex):
        raise ArgumentError(f"{name} must be an integer of nanoseconds, not {time!r}: a float cannot hold each of them")
    return min(max(operator.index(time), _INT64.min), _INT64.max)
